package sim

import (
	"bytes"
	"slices"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// heardEvents is the key events that a client's game was given. The audit judges them by the journal's names and teams,
// and not by the numbers that nodes go by.
type heardEvents struct {
	by    map[*zoneHistory][]uint64
	from  map[*zoneHistory]int // how many each journal had at the client's first Welcome
	ended bool
}

// mayHear reports whether an event is public, or addressed to the client.
func (c *Client) mayHear(e *pb.Event) bool {
	return e.To == nil || !c.config.Spectator && (slices.Contains(e.To.Players, c.name) || e.To.Team != "" && e.To.Team == c.config.Team)
}

// isOwed reports whether a client must get an event of a zone's journal.
func (c *Client) isOwed(l *zoneHistory, e *pb.Event) bool {
	switch {
	case !c.mayHear(e) || e.Zone != "" && c.match.zone(e.Zone) != l:
		return false
	case c.match.ManyZones() && c.dismissed && e.To.GetTeam() != "": // it may have left the team by then
		return false
	case c.match.ManyZones():
		return e.Kind != protocol.EventEnded && (e.To != nil || e.Seat == uint32(game.Nobody) || e.Player == c.name)
	}
	// A team is the players who were in the game at the time.
	return e.To == nil || slices.Contains(e.To.Players, c.name) || c.match.inGame(c, game.Tick(e.Tick))
}

// noteWelcome notes where the client begins.
func (c *Client) noteWelcome() {
	if c.Session.Info().Spec != nil {
		c.beginHearing()
	}
}

func (c *Client) beginHearing() {
	if c.heard.from != nil {
		return
	}
	c.heard.from = map[*zoneHistory]int{}
	for _, l := range c.match.zones {
		c.heard.from[l] = len(l.events)
	}
}

// witness checks an event at the moment when a client is given it. The journal must have a key event already.
func (c *Client) witness(e *pb.Event) {
	if team := e.To.GetTeam(); e.To != nil && c.config.Spectator || e.Seq == 0 && team != "" && team != c.config.Team {
		c.match.Fault("%s is given a private event that is not for it: %v", c.name, e)
	}
	if e.Seq == 0 {
		return
	}
	l := c.match.zone(e.Zone)
	if e.Seq > uint64(len(l.events)) {
		c.match.Fault("%s is given a key event that the journal does not have: %v", c.name, e)
		return
	}
	want, had := l.events[e.Seq-1], c.heard.by[l]
	switch {
	case e.Tick != want.Tick || e.Kind != want.Kind || e.Player != want.Player || !bytes.Equal(e.Data, want.Data) || e.Reason != want.Reason ||
		e.Detail != want.Detail || e.Seat != want.Seat && e.ZoneSeq == 0 || (e.To == nil) != (want.To == nil):
		c.match.Fault("%s is given a key event that the journal does not have: %v", c.name, e)
	case !c.mayHear(want):
		c.match.Fault("%s is given a private event that is not for it: %v", c.name, want)
	case c.heard.ended || len(had) > 0 && e.Seq <= had[len(had)-1]:
		c.match.Fault("%s is given key event %d of %s after %v; after the end: %v", c.name, e.Seq, l.name, had[max(len(had)-3, 0):], c.heard.ended)
	}
	if c.heard.by == nil {
		c.heard.by = map[*zoneHistory][]uint64{}
	}
	c.heard.by[l], c.heard.ended = append(had, e.Seq), e.Kind == protocol.EventEnded
}

// auditEvents demands that a client has every key event that it is owed: up to the last that it has of a zone, and all
// of them if it has stayed to the end.
func (m *Match) auditEvents(c *Client) {
	stayed := c.Session.Refusal().GetReason() == protocol.Ended && c.heard.from != nil && (!c.dismissed || !m.ManyZones())
	for _, l := range m.zones {
		had := c.heard.by[l]
		from, to := c.heard.from[l], 0
		if n := len(had); n > 0 && c.dismissed && m.ManyZones() && l.events[had[n-1]-1].Kind == protocol.EventEnded {
			had = had[:n-1] // one who is out may be told of the end, and is not owed all that came before
		}
		if len(had) > 0 {
			to = int(had[len(had)-1])
		}
		if len(had) > 0 && !m.ManyZones() {
			from = min(from, int(had[0]))
		}
		if stayed {
			to = len(l.events)
		}
		for _, e := range l.events[min(from, to):to] {
			if _, found := slices.BinarySearch(had, e.Seq); !found && c.isOwed(l, e) {
				m.Fault("%s lacks a key event of %s: %v", c.name, l.name, e)
				break
			}
		}
	}
}
