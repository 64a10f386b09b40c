package sim_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/sim"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

func TestAPlayerWhoIsAwayForFiveSecondsIsAbsentAndReturns(t *testing.T) {
	eachMode(t, true, func(t *testing.T, c sim.Config) {
		for name, trouble := range map[string]func(*sim.Client, time.Duration){"held": (*sim.Client).Hold, "cut": (*sim.Client).Cut} {
			m := start(t, c, sim.Player{}, sim.Player{})
			away, other := m.Clients[0], m.Clients[1]
			playAll(m, 10*time.Second)
			m.Run(time.Second)
			trouble(away, 5*time.Second)
			m.Run(4 * time.Second)
			if now, _ := m.Time(); now-m.Zone().End(other.Session.Info().Shown) > 200*ms {
				t.Errorf("%s: at %v the other player is at tick %d", name, now, other.Session.Info().Shown)
			}
			m.Run(5 * time.Second)
			finish(t, m)
			n, actions := counts(m, away), m.Actions(away)
			if n[zones.Absent] != 1 || n[zones.Disconnect] != 1 || n[zones.Reconnect] != 1 || n[zones.Leave] > 0 || n[zones.Dropped] == 0 || actions[len(actions)-1].Kind == zones.Dropped {
				t.Errorf("%s: the player's entries are %v", name, n)
			}
			if counts(m, other)[zones.Dropped] > 0 || m.Master().Stats.Cheats > 0 {
				t.Errorf("%s: the other's entries are %v, and the zone has %+v", name, counts(m, other), m.Master().Stats)
			}
		}
	})
}

func TestASeatIsHeldForAMinute(t *testing.T) {
	m := start(t, sim.Config{}, sim.Player{}, sim.Player{})
	play(m, m.Clients[0], 2*time.Second)
	m.Run(time.Second)
	m.Clients[0].Cut(protocol.SeatHold - 5*time.Second)
	m.Clients[1].Cut(protocol.SeatHold + 5*time.Second)
	m.Run(protocol.SeatHold + 2*time.Second)
	heir := m.Join(sim.Player{Link: parse(t, usualLink)})
	m.Run(10 * time.Second)
	if m.Clients[0].Over() || m.Clients[1].Session.Refusal().GetReason() != protocol.Unavailable || heir.Seat() != 1 {
		t.Errorf("they are told %v and %v, and the next player has seat %d", m.Clients[0].Session.Refusal(), m.Clients[1].Session.Refusal(), heir.Seat())
	}
	finish(t, m)
}

// heavy is relay with a megabyte of ballast in its state.
type heavy struct {
	game.State
	ballast []byte
}

func (h *heavy) AppendBinary(b []byte) ([]byte, error) {
	return h.State.AppendBinary(append(b, h.ballast...))
}

func (h *heavy) UnmarshalBinary(b []byte) error {
	return h.State.UnmarshalBinary(b[copy(h.ballast, b):])
}

func TestALateJoinerLoadsAMegabyteOverALossyLink(t *testing.T) {
	eachMode(t, false, func(t *testing.T, c sim.Config) {
		c.Game = game.Game{Name: "heavy", New: func(setup game.Setup) (game.State, error) {
			state, err := relay.Game.New(setup)
			return &heavy{state, make([]byte, 1<<20)}, err
		}}
		m := start(t, c)
		m.Run(time.Second)
		late, joinedAt := m.Join(sim.Player{Link: parse(t, "rtt=60ms,jitter=5ms,loss=5%"), Node: 1}), m.Now()
		if !m.RunUntil(3*time.Second, func() bool { return late.Session.Stats.HashesChecked > 0 }) || late.Bytes[1] > 1<<20*5/4 {
			t.Errorf("after %v and %d bytes: %+v", m.Now()-joinedAt, late.Bytes[1], late.Session.Stats)
		}
		t.Log(m.Now()-joinedAt, late.Bytes)
		play(m, late, time.Second)
		m.Run(time.Second)
		finish(t, m)
		if counts(m, late)[zones.Input] == 0 {
			t.Error("the late joiner has not played")
		}
	})
}

func TestAHandOverVoidsNothing(t *testing.T) {
	eachMode(t, true, func(t *testing.T, c sim.Config) {
		var last *pb.Frame
		c.OnFrame = func(f *pb.Frame) {
			if last != nil && f.Epoch > last.Epoch && f.Final != last.Shown {
				t.Errorf("epoch %d goes on from tick %d, and %d was shown", f.Epoch, f.Final, last.Shown)
			}
			last = f
		}
		m := start(t, c, sim.Player{}, sim.Player{})
		playAll(m, 4*time.Second)
		for range 3 {
			m.Run(time.Second)
			m.HandOver()
			m.Clients[0].Move()
		}
		m.Run(time.Second)
		finish(t, m)
		if last.Epoch != 4 || counts(m, m.Clients[0])[zones.Dropped]+counts(m, m.Clients[1])[zones.Absent] > 0 {
			t.Errorf("epoch %d, with the entries %v and %v", last.Epoch, counts(m, m.Clients[0]), counts(m, m.Clients[1]))
		}
	})
}

func TestBackendCommandsSurviveCrashesOnce(t *testing.T) {
	eachMode(t, false, func(t *testing.T, c sim.Config) {
		c.Game = relay.Game
		m := start(t, c, sim.Player{})
		for i := range 40 {
			m.Command(fmt.Sprint(i), []byte{byte(i)})
			if i%8 == 7 {
				m.Crash(100 * ms)
			}
			m.Run(m.Between(0, 100*ms))
		}
		m.Run(2 * time.Second)
		finish(t, m)
		var got []byte
		for _, e := range m.Published() {
			got = append(got, e.Data...)
		}
		slices.Sort(got)
		if len(got) != 40 || len(slices.Compact(got)) != 40 {
			t.Errorf("the commands that took effect are %v", got)
		}
	})
}

func TestAZoneTicksOnWithoutItsJournalAndThenPauses(t *testing.T) {
	m := start(t, sim.Config{}, sim.Player{}, sim.Player{})
	c := m.Clients[1]
	playAll(m, 25*time.Second)
	m.Run(time.Second)
	m.CutJournal(20 * time.Second)
	m.Run(14 * time.Second)
	if i := c.Session.Info(); i.Shown < 370 || i.Final > 25 {
		t.Errorf("after 14 s: shown %d, final %d", i.Shown, i.Final)
	}
	m.Run(3 * time.Second)
	if s := c.Session.Info().Status; s.Phase != pb.Phase_PHASE_PAUSED || s.Reason != protocol.EndJournal {
		t.Errorf("after 17 s: %v", s)
	}
	m.Run(7 * time.Second)
	if i := c.Session.Info(); i.Status.Phase != pb.Phase_PHASE_RUNNING || i.Epoch != 2 {
		t.Errorf("with the journal back: epoch %d, %v", i.Epoch, i.Status)
	}
	finish(t, m)
}

func TestANewSessionTakesTheSeatOver(t *testing.T) {
	for _, crash := range []bool{false, true} {
		unaudited := func(*pb.Up) {} // the audit takes a seat to have one session
		m := start(t, sim.Config{Game: relay.Game}, sim.Player{Name: "ann", Tamper: unaudited})
		old := m.Clients[0]
		old.Input(game.Controls{Buttons: 1})
		m.Run(time.Second)
		next := m.Join(sim.Player{Name: "ann", Link: parse(t, usualLink), Node: 1, Tamper: unaudited})
		next.Hold(120 * ms) // it gets its token while the journal works, and connects once that is cut
		m.Run(20 * ms)
		m.CutJournal(time.Second)
		old.Command([]byte("a"), false) // which a crash makes void
		m.Run(600 * ms)
		next.Command([]byte("b"), false)
		if crash {
			m.Crash(time.Second)
		}
		m.Run(3 * time.Second)
		finish(t, m)
		var got string
		for _, e := range m.Actions(next) {
			got += fmt.Sprintf("%d%s ", e.Buttons, e.Data)
		}
		if want := map[bool]string{false: "1 0a 0 0b ", true: "1 0 0b "}[crash]; got != want || old.Session.Refusal().Reason != protocol.Replaced {
			t.Errorf("the history is %q, want %q; the old session is told %v", got, want, old.Session.Refusal())
		}
	}
}

func TestReconnectingInAStallDoesNotSpoilTheClock(t *testing.T) {
	m := start(t, sim.Config{}, sim.Player{Clock: sim.Clock{Drift: 200e-6}})
	c := m.Clients[0]
	m.Run(5 * time.Second)
	c.Move()
	m.After(150*ms, func() { c.Hold(2 * time.Second) }) // so the new link's first exchanges are lopsided
	m.RunUntil(30*time.Second, func() bool {
		truth, _ := m.Time()
		if own, known := c.Session.Time(c.Now()); !known || (own-truth).Abs() > 5*ms {
			t.Fatalf("at %v the client makes it %v", truth, own)
		}
		return false
	})
	finish(t, m)
	if c.Reconnects() == 0 || c.Session.Stats.Welcomes < 2 {
		t.Errorf("it has stayed on its link: %+v", c.Session.Stats)
	}
}

// The player's token names one node, and is spent on it. The node is drained at each moment of the first second.
func TestAPlayerWhoHasJustConnectedOutlivesTheLastNodesDrain(t *testing.T) {
	connected := 0
	for after := time.Duration(0); after < time.Second; after += 20 * ms {
		t.Run(fmt.Sprint(after), func(t *testing.T) {
			m := create(t, sim.Config{Game: relay.Game, Nodes: 1, Seed: uint64(after)})
			c := m.Join(sim.Player{Link: parse(t, "rtt=150ms,jitter=30ms,loss=5%")})
			m.Run(after)
			connected += m.Nodes[0].Peers()
			if m.Nodes[0].Peers() == 0 {
				return
			}
			m.Nodes[0].Drain(time.Second)
			m.Run(10 * time.Second)
			if c.Over() {
				t.Fatalf("the player is told %v", c.Session.Refusal())
			}
			finish(t, m)
		})
	}
	if connected < 20 {
		t.Errorf("the player had connected in only %d runs", connected)
	}
}
