//go:build soak && linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/sim/link"
	"github.com/tickmesh/tickmesh/internal/transport/connection"
)

// kinds are the matches that the soak makes, in turn. A row's game must be in nodeGames and safeGames.
var kinds = []struct {
	name     string
	settings api.Settings
}{
	{"relay, timewarp", api.Settings{Game: "relay", Scheme: api.Scheme{Mode: "timewarp"}}},
	{"relay, bucket", api.Settings{Game: "relay", Scheme: api.Scheme{Mode: "bucket"}}},
	{"relay, trailing", api.Settings{Game: "relay", Scheme: api.Scheme{Mode: "trailing"}}},
	{"relay, lockstep", api.Settings{Game: "relay", Scheme: api.Scheme{Mode: "lockstep"}}},
	{"arena, timewarp", api.Settings{Game: "arena", Scheme: api.Scheme{Mode: "timewarp", Replication: "inputs"}, Options: endless}},
	{"arena, timewarp, state", api.Settings{Game: "arena", Scheme: api.Scheme{Mode: "timewarp", Replication: "state"}, Options: endless}},
	{"arena, bucket, state", api.Settings{Game: "arena", Scheme: api.Scheme{Mode: "bucket", Replication: "state"}, Options: endless}},
	{"arena, trailing, state", api.Settings{Game: "arena", Scheme: api.Scheme{Mode: "trailing", Replication: "state"}, Options: endless}},
	{"plaza, four zones", api.Settings{Game: "plaza", Options: []byte(`{"grid":2,"metres":2,"trail":true}`)}},
}

var links = []string{"rtt=10ms", "rtt=60ms,jitter=5ms,loss=1%", "rtt=120ms,jitter=20ms,loss=5%,dup=2%", "rtt=250ms,jitter=40ms,loss=15%,dup=5%"}

// abandons are the ways to give a join up. Each returns once the node has no more to say.
var abandons = []struct {
	name    string
	abandon func(token []byte) error
}{
	{"token never used", func([]byte) error { return nil }},
	{"UDP handshake begun", func(token []byte) error { return fallSilent(token, false) }},
	{"UDP connected, then silent", func(token []byte) error { return fallSilent(token, true) }},
	{"WebSocket handshake begun", func(token []byte) error { return freeze(token, false) }},
	{"WebSocket connected, then silent", func(token []byte) error { return freeze(token, true) }},
}

const (
	shortMatch = time.Second
	// One match in longEvery outlasts the seat of its abandoned join, and meets a fault. The number is
	// prime, so that every kind has its turn.
	longEvery = 151
	longMatch = protocol.SeatHold + 10*time.Second
)

// insist repeats a request as the manual tells a backend to.
func insist[Request, Reply any](c *cluster, call func(api.Client, context.Context, Request) (Reply, error), r Request) (reply Reply, err error) {
	_ = within(patience, func() error {
		if reply, err = try(c, call, r); api.Code(err) != "" && api.Code(err) != protocol.Full && !api.Transient(err) {
			return nil
		}
		return err
	})
	return reply, err
}

// join takes any gateway if the one that it names is down.
func (s *soak) join(r api.Join) (api.Seat, error) {
	seat, err := insist(s.cluster, api.Client.Join, r)
	if api.Code(err) == protocol.NotFound && r.Via != "" {
		r.Via = ""
		return s.join(r)
	}
	return seat, err
}

// run is the life of the nth match: two players, and a third join that is abandoned.
func (s *soak) run(id string, n int, counted bool) {
	kind, random := kinds[n%len(kinds)], rand.New(rand.NewPCG(*seed, uint64(n+1)))
	what := fmt.Sprintf("%s (%s)", id, kind.name)
	m := &match{cluster: s.cluster, id: id, warmUp: !counted}
	m.life, m.stop = context.WithCancel(s.life)
	defer m.stop()
	kind.settings.MinPlayers = new(0)
	if _, err := insist(s.cluster, api.Client.Create, api.Create{ID: id, Settings: kind.settings}); s.breach(what+": create", err) {
		return
	}
	s.playing.Go(m.command)
	if counted {
		via := s.nodes[random.IntN(3)].name
		seat, err := s.join(api.Join{ID: id, Player: "guest", Via: via})
		if how := abandons[random.IntN(len(abandons))]; !s.breach(what+": a guest's join", err) {
			s.count("joins abandoned: "+how.name, 1)
			s.guests.Go(func() { s.breach(what+": "+how.name, how.abandon(seat.Token)) })
		}
	}
	for range 2 {
		s.breach(what+": a player's join", s.seat(m, random))
	}
	if time.Sleep(shortMatch); counted && n%longEvery == longEvery/2 {
		s.count("matches of over a minute", 1)
		time.Sleep(longMatch)
	}
	s.breach(what+": play", within(patience, m.played))
	if _, err := insist(s.cluster, api.Client.End, id); s.breach(what+": end", err) {
		return
	}
	m.endsFor = protocol.EndBackend
	t := testimony{match: m}
	for _, b := range m.bots {
		err := within(patience, func() error { return unless(b.ended() != nil, "it plays on") })
		if err == nil && b.unsupplied() {
			s.count(unsupplied, 1)
			t.bots = append(t.bots, b.testimony().excused())
			continue
		} else if err == nil && b.ended().Reason != protocol.Ended {
			err = b.ended()
		}
		s.breach(fmt.Sprintf("%s: the end of %s, on %T", what, b.name, b.conn), err)
		t.bots = append(t.bots, b.testimony())
	}
	if t.orders, _ = m.answered(); counted {
		s.count("matches made and ended", 1)
		s.count("matches: "+kind.name, 1)
	}
	s.ended <- t
}

// Spare tokens follow the Welcome by a round trip or more. A player whose gateway dies in between has
// no way back but through its backend.
const unsupplied = "players whose gateway failed before their spares came"

func (b *bot) unsupplied() bool {
	reason := b.ended().Reason
	b.mu.Lock()
	defer b.mu.Unlock()
	return reason == protocol.Unavailable && b.stats.Welcomes == 1 && b.lastHeard-b.firstHeard < 2*time.Second
}

// played complains until the backend and each player that is still there have had an action become final.
func (m *match) played() error {
	for _, b := range m.bots {
		if err := b.progressed(1); err != nil && b.ended() == nil {
			return fmt.Errorf("%s: %w", b.name, err)
		}
	}
	orders, refusal := m.answered()
	return errors.Join(refusal, unless(len(orders) > 0, "the backend has no answer"))
}

// seat adds a bot with a transport, a gateway and a link of its own.
func (s *soak) seat(m *match, random *rand.Rand) error {
	way, err := link.Parse(links[random.IntN(len(links))])
	if err != nil {
		return err
	}
	b, config := m.newBot()
	join, overUDP, linkSeed := api.Join{ID: m.id, Player: b.name, Via: s.nodes[random.IntN(3)].name}, random.IntN(3) > 0, random.Uint64()
	shape := func() func(link.Direction, []time.Duration) []time.Duration {
		linkSeed++
		path := way.Path(linkSeed, 0)
		return func(d link.Direction, to []time.Duration) []time.Duration { return path.Delays(d, 0, to) }
	}
	config.Listen = func() (net.PacketConn, error) {
		conn, err := connection.ListenUDP()
		if err != nil {
			return nil, err
		}
		return link.Wrap(conn, shape()), nil
	}
	name := map[bool]string{true: "UDP", false: "WebSocket"}[overUDP]
	err = within(patience, func() error {
		seat, err := s.join(join)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(m.life, patience)
		defer cancel()
		if overUDP {
			b.conn, err = connection.Dial(ctx, seat.Token, config)
		} else {
			b.conn, err = dialTab(ctx, seat.Token, config, shape())
		}
		if err != nil {
			s.count("joins that needed another token: "+name, 1)
		}
		return err
	})
	if err == nil {
		if m.drive(b, rand.New(rand.NewPCG(random.Uint64(), 0))); !m.warmUp {
			s.count("joins that played: "+name, 1)
		}
	}
	return err
}

// A gagged socket sends only connection requests, which begin with a zero.
type gagged struct {
	net.PacketConn
	on       *atomic.Bool
	answered func()
}

func (g gagged) WriteTo(packet []byte, to net.Addr) (int, error) {
	if packet[0] != 0 && g.on.Load() {
		g.answered()
		return len(packet), nil
	}
	return g.PacketConn.WriteTo(packet, to)
}

// fallSilent goes away without a goodbye, once it is challenged or once it is welcomed.
func fallSilent(token []byte, connect bool) error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	var on atomic.Bool
	on.Store(!connect)
	conn, err := connection.Dial(ctx, token, connection.Config{Listen: func() (net.PacketConn, error) {
		conn, err := connection.ListenUDP()
		return gagged{conn, &on, cancel}, err
	}})
	if on.Store(true); err == nil { // a fault, or the match's end, may have come first
		conn.Close()
	}
	return nil
}

// freeze is a page that answers pings and says nothing, before its token or after its Welcome. The node
// must hang up.
func freeze(token []byte, connect bool) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	socket := knock(ctx, token)
	if socket == nil {
		return nil
	}
	defer func() { _ = socket.CloseNow() }()
	if connect && socket.Write(ctx, websocket.MessageBinary, token) == nil {
		t := newTab(connection.Config{}, func(_ link.Direction, to []time.Duration) []time.Duration { return append(to, 0) })
		t.frozen = true
		t.serve(ctx, socket)
	}
	for {
		if _, _, err := socket.Read(ctx); err != nil {
			return unless(ctx.Err() == nil, "the node has kept a silent WebSocket open for %v", patience)
		}
	}
}
