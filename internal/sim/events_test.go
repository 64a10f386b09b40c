package sim_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/player"
	"github.com/tickmesh/tickmesh/internal/sim"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// A listener keeps every byte that reaches a client, and the lines that its game is given.
type listener struct {
	*sim.Client
	wire  []byte
	lines []string
}

func listen(t *testing.T, m *sim.Match, p sim.Player) *listener {
	l := new(listener)
	p.Link, p.Node = parse(t, usualLink), len(m.Clients)
	p.Tap = func(payload []byte) { l.wire = append(l.wire, payload...) }
	p.Hooks = player.Hooks{Event: func(e *pb.Event) {
		if len(e.Data) > 0 {
			l.lines = append(l.lines, string(e.Data[1:]))
		}
	}}
	l.Client = m.Join(p)
	if !m.RunUntil(10*time.Second, func() bool { return l.Session.Info().Spec != nil }) {
		t.Fatalf("%s is not welcomed: %v", l.Name(), l.Session.Refusal())
	}
	m.Run(time.Second)
	return l
}

func (l *listener) say(to byte, line string, key bool) { l.Command(append([]byte{to}, line...), key) }

// got demands the lines in any order, and that no other secret has come in any form.
func (l *listener) got(t *testing.T, secrets []string, want ...string) {
	t.Helper()
	if !slices.Equal(slices.Sorted(slices.Values(l.lines)), slices.Sorted(slices.Values(want))) {
		t.Errorf("%s has got %q, want %q", l.Name(), l.lines, want)
	}
	for _, secret := range secrets {
		if bytes.Contains(l.wire, []byte(secret)) != slices.Contains(want, secret) {
			t.Errorf("%s has been sent %q: %v", l.Name(), secret, !slices.Contains(want, secret))
		}
	}
}

// fromTheStart has a client claim that it is back, and has had no key event.
func fromTheStart(up *pb.Up) {
	if h := up.Hello; h != nil {
		h.Resumed, h.LastEvent, h.Heard = true, 0, make([]uint64, len(h.Heard))
	}
}

func TestAPrivateEventReachesOnlyItsAudience(t *testing.T) {
	for _, mode := range []zones.Mode{zones.Bucket, zones.Timewarp, zones.Trailing} {
		t.Run(string(mode), func(t *testing.T) {
			m := create(t, sim.Config{Game: sim.Chat, Zone: zones.Config{Mode: mode}, StateReplication: true, Mesh: true, Seed: 1})
			direct := parse(t, "rtt=10ms")
			ann, bob := listen(t, m, sim.Player{Team: "red", Direct: direct}), listen(t, m, sim.Player{Team: "blue"})
			cy, dee := listen(t, m, sim.Player{Team: "red", Direct: direct}), listen(t, m, sim.Player{Team: "blue"})
			live, late := listen(t, m, sim.Player{Spectator: true}), listen(t, m, sim.Player{Spectator: true, Delay: 2 * time.Second})
			ann.say(sim.ToTeam, "red's plan", true)
			ann.say(sim.ToTeam, "red's ping", false)
			bob.say(sim.ToNextSeat, "cy's hand", true)
			bob.say(sim.ToNextSeat, "cy's hint", false)
			m.Run(2 * time.Second)

			// Both an addressee and an outsider catch up, and then the zone fails over.
			cy.Cut(3 * time.Second)
			dee.Cut(3 * time.Second)
			ann.say(sim.ToTeam, "red's retreat", true)
			ann.say(sim.ToAll, "good luck", true)
			m.Run(time.Second)
			m.Crash(time.Second)
			m.Run(10 * time.Second)

			m.Kick(cy.Client)
			m.Run(3 * time.Second)
			ann.say(sim.ToTeam, "red's gossip", true)
			m.Run(2 * time.Second)
			next := listen(t, m, sim.Player{Team: "red", Tamper: fromTheStart})
			if next.Seat() != cy.Seat() {
				t.Fatalf("the next player has seat %d", next.Seat())
			}
			bob.say(sim.ToNextSeat, "a new hand", true)
			m.Run(2 * time.Second)
			finish(t, m)

			// A sender is sent its own commands.
			red, dealt := []string{"red's plan", "red's ping", "red's retreat", "red's gossip"}, []string{"cy's hand", "cy's hint", "a new hand"}
			all := slices.Concat(red, dealt)
			ann.got(t, all, append(red, "good luck")...)
			bob.got(t, red, "good luck")
			cy.got(t, all, "red's plan", "red's ping", "red's retreat", "cy's hand", "cy's hint", "good luck")
			next.got(t, all, "a new hand")
			for _, outsider := range []*listener{dee, live, late} {
				outsider.got(t, all, "good luck")
			}
			if !bytes.Contains(next.wire, []byte("good luck")) {
				t.Error("the next player's claim has brought it no earlier event, so it tests nothing")
			}
		})
	}
}

// In the game "draw", the lowest seat that sends a command in the first tick with any gets the card.
type draw struct {
	game.State
	game.Viewer
	drawn bool
	runs  *[]game.Seat
}

func (d *draw) Step(s *game.Step) {
	if len(s.Commands) > 0 && !d.drawn {
		d.drawn, *d.runs = true, append(*d.runs, s.Commands[0].Seat)
		s.Emit(game.Event{Kind: "card", Seat: game.Nobody, Data: []byte(" the ace"), To: game.ToSeats(s.Commands[0].Seat)})
	}
}

func (d *draw) AppendBinary(b []byte) ([]byte, error) { return fmt.Append(b, d.drawn), nil }

func (d *draw) UnmarshalBinary(b []byte) error {
	d.drawn = string(b) == "true"
	return nil
}

func TestARollbackThatChangesTheAudienceRevealsNothing(t *testing.T) {
	for _, mode := range []zones.Mode{zones.Timewarp, zones.Trailing} {
		var runs []game.Seat
		g := game.Game{Name: "draw", New: func(setup game.Setup) (game.State, error) {
			empty, err := sim.Chat.New(setup)
			return &draw{Viewer: empty.(game.Viewer), runs: &runs}, err
		}}
		m := create(t, sim.Config{Game: g, Zone: zones.Config{Mode: mode}, StateReplication: true, Seed: 1})
		slow, fast := listen(t, m, sim.Player{}), listen(t, m, sim.Player{})
		m.Run(3 * time.Second)
		slow.Hold(250 * ms)
		slow.Command(nil, false)
		m.Run(60 * ms)
		fast.Command(nil, false)
		m.Run(2 * time.Second)
		finish(t, m)
		if len(runs) < 2 || runs[0] != fast.Seat() {
			t.Fatalf("in %s the card went to the seats %v, so no rollback changed its audience", mode, runs)
		}
		slow.got(t, []string{"the ace"}, "the ace")
		fast.got(t, []string{"the ace"})
	}
}

func TestAPrivateEventEndsAMatchThatReplicatesInputs(t *testing.T) {
	g := arenaWith(func(s *game.Step) {
		if s.Tick == 20 {
			s.Emit(game.Event{Kind: "whisper", To: game.Audience{Team: "red"}})
		}
	})
	m := start(t, sim.Config{Game: *g, Options: endless, Zone: zones.Config{Mode: zones.Timewarp}, Seed: 1}, sim.Player{Hooks: player.Hooks{Event: func(e *pb.Event) {
		if e.Kind == "whisper" {
			t.Error("the client has shown the event")
		}
	}}})
	m.RunUntil(5*time.Second, func() bool { return m.Ending() != nil })
	if e := m.Ending(); e.GetReason() != protocol.EndPanic || !strings.Contains(e.Detail, `tick 20, the game addressed the event "whisper"`) || !strings.Contains(e.Detail, `"replication": "state"`) {
		t.Errorf("the match's end is %v", e)
	}
}

func threeZones(t *testing.T, seed uint64) (m *sim.Match) {
	c, err := sim.NewCluster(sim.ClusterConfig{Seed: seed, Games: protocol.Games{sim.Chat}, Nodes: 3})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	c.Create(api.Create{ID: "world", Settings: api.Settings{Game: "chat", Zones: []api.Zone{{Name: "east"}, {Name: "west", Scheme: api.Scheme{Mode: "bucket"}}}}},
		func(made *sim.Match) { m = made })
	if !c.RunUntil(10*time.Second, func() bool { return m != nil }) {
		t.Fatal(c.Err())
	}
	c.Run(2 * time.Second)
	return m
}

func TestKeyEventsCrossZones(t *testing.T) {
	m := threeZones(t, 1)
	ann, bob := listen(t, m, sim.Player{Team: "red", Zone: "east"}), listen(t, m, sim.Player{Team: "red", Zone: "west"})
	cy, near := listen(t, m, sim.Player{Team: "blue"}), listen(t, m, sim.Player{Team: "blue", Zone: "east"})
	gone := listen(t, m, sim.Player{Team: "red", Zone: "east", Tamper: func(up *pb.Up) {
		if up.Hello.GetResumed() {
			fromTheStart(up)
		}
	}})
	late := listen(t, m, sim.Player{Spectator: true, Delay: 3 * time.Second})
	gone.Cut(8 * time.Second)
	m.Kick(gone.Client)
	m.Run(3 * time.Second)
	ann.say(sim.ToTeam, "red's plan", true)
	ann.say(sim.AboutSender, "a pick-up", true)
	ann.say(sim.ToAll, "the boss is down", true)
	m.Run(2 * time.Second)
	if len(cy.lines) != 1 || len(late.lines) != 0 {
		t.Errorf("after 2 s a player has %q, and a spectator who is 3 s behind has %q", cy.lines, late.lines)
	}
	m.Run(10 * time.Second)
	finish(t, m)
	secrets := []string{"red's plan"}
	bob.got(t, secrets, "red's plan", "the boss is down")
	near.got(t, secrets, "a pick-up", "the boss is down")
	cy.got(t, secrets, "the boss is down")
	late.got(t, secrets, "the boss is down")
	if bytes.Contains(gone.wire, []byte("red's plan")) || gone.Session.Refusal().GetReason() != protocol.Removed {
		t.Errorf("a player who was kicked has %q, and ends with %v", gone.lines, gone.Session.Refusal())
	}
}

// The audit demands each event once and in order. The match ends while the players still talk and travel.
func TestKeyEventsFollowTravellersThroughFaults(t *testing.T) {
	for seed := range uint64(8) {
		m := threeZones(t, seed)
		var all []*listener
		for i := range 4 {
			all = append(all, listen(t, m, sim.Player{Team: []string{"red", "blue"}[i%2]}))
		}
		for i, l := range all {
			m.Every(m.Between(60*ms, 150*ms), func() bool {
				l.say(byte(m.Rand().IntN(5)), "", true)
				return !l.Over()
			})
			m.After(m.Between(0, 6*time.Second), []func(){l.Move, func() { l.Cut(m.Between(0, 3*time.Second)) }}[min(i, 1)])
		}
		m.After(m.Between(0, 5*time.Second), func() { m.Nodes[seed%3].Crash(time.Second, false) })
		m.Run(6 * time.Second)
		untravelled := func(l *listener) bool { return len(l.lines) < 20 || l.Session.Info().Visit < 2 }
		m.RunUntil(5*time.Second, func() bool { return !slices.ContainsFunc(all, untravelled) })
		if err := m.Finish(); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		for _, l := range all {
			if untravelled(l) {
				t.Errorf("seed %d: %s has had %d lines on %d visits", seed, l.Name(), len(l.lines), l.Session.Info().Visit+1)
			}
		}
	}
}
