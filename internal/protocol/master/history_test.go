package master_test

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/sim"
	"github.com/tickmesh/tickmesh/internal/sim/link"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// talkative starts a match in which a player sends a command of some size in every second tick.
func talkative(t *testing.T, g game.Game, size int) (m *sim.Match, listener *sim.Client) {
	t.Helper()
	m, err := sim.New(sim.Config{Game: g})
	if err != nil {
		t.Fatal(err)
	}
	l, _ := link.Parse("rtt=20ms")
	talker, listener := m.Join(sim.Player{Link: l}), m.Join(sim.Player{Link: l})
	if !m.Started(5 * time.Second) {
		t.Fatal("the match has not started")
	}
	m.Every(80*time.Millisecond, func() bool { return talker.Command(bytes.Repeat([]byte{7}, size), false) || !talker.Over() })
	return m, listener
}

// welcomeFrom asks as a spectator, of whom a zone keeps nothing.
func welcomeFrom(t *testing.T, m *sim.Match, from game.Tick) (w *pb.Welcome) {
	t.Helper()
	if !m.RunUntil(5*time.Second, func() bool {
		zone := m.Master()
		w = zone.Attach(m.Now(), &pb.Attach{Nonce: zone.State.Spec.Nonce, Seat: uint32(game.Nobody),
			Hello: &pb.Hello{Resumed: true, HistoryFrom: uint32(from)}}).GetWelcome()
		return w != nil
	}) {
		t.Fatal("no Welcome has come")
	}
	return w
}

func TestAWelcomeOfRelayHasTheTicksThatAPlayerMissed(t *testing.T) {
	for name, fault := range map[string]func(*sim.Match){
		"in one epoch":     func(*sim.Match) {},
		"after a crash":    func(m *sim.Match) { m.Crash(time.Second) },
		"after a handover": (*sim.Match).HandOver,
	} {
		t.Run(name, func(t *testing.T) {
			m, listener := talkative(t, relay.Game, 4)
			m.Run(3 * time.Second)
			from := m.Master().State.Final + 1
			listener.Cut(40 * time.Second)
			m.Run(25 * time.Second) // past two checkpoints
			fault(m)
			m.Run(3 * time.Second)
			w := welcomeFrom(t, m, from)
			m.Run(2 * time.Second)
			want := slices.DeleteFunc(m.History(), func(e zones.Entry) bool { return e.Tick < from || e.Tick > game.Tick(w.Sealed) })
			if len(want) < 300 || w.History.GetFrom() != uint32(from) ||
				!bytes.Equal(w.History.GetEntries(), protocol.AppendEntries(nil, game.Tick(w.Sealed), want)) {
				t.Errorf("%d bytes from tick %d, want %d entries from tick %d", len(w.History.GetEntries()), w.History.GetFrom(), len(want), from)
			}
		})
	}
}

func TestTheHistoryIsBounded(t *testing.T) {
	m, _ := talkative(t, relay.Game, 1000)
	m.Run(30 * time.Second)
	if h := welcomeFrom(t, m, 1).History; h.From < 100 || len(h.Entries) < 240<<10 || len(h.Entries) > 260<<10 {
		t.Errorf("%d bytes from tick %d", len(h.Entries), h.From)
	}
	m, _ = talkative(t, relay.Game, 1)
	m.Run(100 * time.Second)
	if w := welcomeFrom(t, m, 1); (w.Sealed-w.History.From)/25 != 70 {
		t.Errorf("the ticks from %d to %d are kept", w.History.From, w.Sealed)
	}
	m, _ = talkative(t, arena.Game, 1)
	m.Run(time.Second)
	if h := welcomeFrom(t, m, 1).History; h != nil {
		t.Errorf("a game with a state of its own sends %v", h)
	}
}
