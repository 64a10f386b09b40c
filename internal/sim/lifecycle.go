package sim

import (
	"context"
	"slices"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/core"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/player"
	"github.com/tickmesh/tickmesh/zones"
)

// kickReason is what Kick tells the player.
const kickReason = "the backend has its reasons"

// Start has a backend start the match, whoever is there.
func (m *Match) Start() {
	Call(m.Cluster, func(ctx context.Context, node *core.Core) (api.Match, error) {
		return node.Matches.Start(ctx, "", api.Ref{ID: m.id, Nonce: m.nonce})
	}, func(_ api.Match, err error) {
		m.Note("backend", "has started %s: %v", m.id, outcome(err))
		if err == nil && !m.main.started || err != nil && m.main.ending == nil {
			m.Fault("a backend starts %s, and is told %v while the journal has it started: %v", m.id, outcome(err), m.main.started)
		}
	})
}

// CanRematch reports whether the audit could tell the journals of a rematch, and its players, from this match's.
func (m *Match) CanRematch() bool {
	return !slices.ContainsFunc(m.zones, func(l *zoneHistory) bool { return !l.closed() }) &&
		!slices.ContainsFunc(m.Clients, func(c *Client) bool { return c.machine == nil && !c.Over() })
}

// Rematch has a backend ask for one, and calls made once it is told so. The clients who follow become its Clients.
func (m *Match) Rematch(made func(*Match)) *Match {
	next := m.addMatch(m.id, m.config)
	m.next = next
	for _, l := range m.zones {
		_, zone := protocol.SplitKey(l.name)
		next.zone(zone).tail.Epoch = l.tail.Epoch
	}
	Call(m.Cluster, func(ctx context.Context, node *core.Core) (api.Match, error) {
		return node.Matches.Rematch(ctx, "", api.Ref{ID: m.id, Nonce: m.nonce})
	}, func(reply api.Match, err error) {
		m.Note("backend", "has asked for a rematch of %s: %v", m.id, outcome(err))
		if err != nil || next.main.spec == nil || reply.RematchOf != m.nonce || next.nonce != "" && next.nonce != reply.Nonce {
			m.Fault("a backend asks for a rematch of %s, and is told %s of %q while the journal has %d records", m.id, outcome(err), reply.Nonce, len(next.main.records))
		} else if next.nonce == "" {
			next.nonce = reply.Nonce
			made(next)
		}
	})
	return next
}

// followRematch leaves what the client has seen so far with the match that is over, for its audit.
func (c *Client) followRematch() {
	c.beginHearing() // one payload may bring its first Welcome, the end and the rematch
	old, before := c.match, *c
	if old.next == nil {
		old.Fault("%s is in a rematch of %s that nobody has asked for", c.name, old.id)
		return
	}
	old.Note(c.name, "goes on in the rematch of %s", old.id)
	before.Session = player.NewSession(nil, 1, player.Hooks{})
	before.Session.Stats = c.Session.Stats
	before.Session.Abandon(0, protocol.Refuse(protocol.Ended, "it has gone on in the rematch"))
	old.Clients[slices.Index(old.Clients, c)] = &before
	c.earlierActions += uint64(len(c.issued))
	c.match, c.observations, old.next.Clients = old.next, observations{}, append(old.next.Clients, c)
}

// auditLifecycle checks what the game of each zone was told of connections and of the end, and what kicked players were.
func (m *Match) auditLifecycle() {
	for _, l := range m.zones {
		lost := map[game.Seat]bool{}
		var ends []game.Tick
		for _, e := range l.entries {
			switch {
			case e.Kind == zones.End:
				ends = append(ends, e.Tick)
			case e.Kind == zones.Disconnect && lost[e.Seat], e.Kind == zones.Reconnect && !lost[e.Seat], e.Kind == zones.Present && lost[e.Seat]:
				m.Fault("in tick %d of %s, seat %d has an entry of kind %d, and its connection was lost: %v", e.Tick, l.name, e.Seat, e.Kind, lost[e.Seat])
			case e.Kind == zones.Disconnect:
				lost[e.Seat] = true
			case e.Kind == zones.Reconnect || e.Kind == zones.Join:
				lost[e.Seat] = false
			}
		}
		var want []game.Tick
		if l.ending.GetReason() == protocol.EndBackend {
			want = append(want, game.Tick(l.final()))
		}
		if !slices.Equal(ends, want) && l.ending.GetReason() != protocol.EndPanic {
			m.Fault("%s has ended as %q at tick %d, and its game had a last step in the ticks %v", l.name, l.ending.GetReason(), l.final(), ends)
		}
	}
	for _, c := range m.Clients {
		// One who also leaves may have done so before the kick arrived.
		if r := c.Session.Refusal(); c.kicked && !c.leaving && r.GetReason() == protocol.Removed && r.Detail != kickReason {
			m.Fault("%s was kicked, and is told %q", c.name, r.Detail)
		}
	}
}
