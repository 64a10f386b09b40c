package sim_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/sim"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

func TestTheGameIsToldOfLostConnectionsAndOfTheEnd(t *testing.T) {
	eachKind(t, func(t *testing.T, s api.Settings) {
		m := newClub(t, api.Create{Settings: s})
		ann, bob, cy := m.enter(sim.Player{Name: "ann"}), m.enter(sim.Player{Name: "bob"}), m.enter(sim.Player{Name: "cy"})
		m.awaitSaid("joined", "ann", "bob", "cy")
		if err := m.seat("never comes", ""); err != nil {
			t.Fatal(err)
		}
		m.failOver()
		m.HandOver()
		ann.Move()
		cy.Leave()
		m.Run(9 * time.Second)
		m.awaitSaid("lost")

		bob.Cut(12 * time.Second)
		m.awaitSaid("lost", "bob")
		m.failOver()
		m.awaitSaid("back", "bob")
		m.awaitSaid("lost", "bob")
		m.awaitSaid("left", "cy")

		play(m.Match, ann, time.Second) // it predicts beyond the last step
		m.Run(500 * ms)
		m.End()
		m.Run(3 * ms)
		m.Crash(time.Second)
		if err := m.Finish(); err != nil {
			t.Fatal(err)
		}
		if got := len(m.said("result")); got != len(s.Zones)+1 || m.Ending().Reason != protocol.EndBackend {
			t.Errorf("the game has given %d results, and the match has ended as %v", got, m.Ending())
		}
	})
}

func TestAPlayerWhoThinksHasNotLostItsConnection(t *testing.T) {
	m := newClub(t, api.Create{Settings: api.Settings{Scheme: api.Scheme{Mode: "lockstep", Turns: true, Timeout: "5s"}, MinPlayers: new(2)}})
	ann, bob := m.enter(sim.Player{Name: "ann"}), m.enter(sim.Player{Name: "bob"})
	m.Every(time.Second, func() bool {
		ann.Session.EndTurn()
		return !ann.Over()
	})
	m.awaitSaid("joined", "ann", "bob")
	m.Run(10 * time.Second)
	m.awaitSaid("lost")
	bob.Cut(7 * time.Second)
	m.awaitSaid("lost", "bob")
	m.awaitSaid("back", "bob")
	finish(t, m.Match)
}

func TestALongerSeatHoldIsOnlyForThoseWhoHavePlayed(t *testing.T) {
	m := newClub(t, api.Create{Settings: api.Settings{Scheme: api.Scheme{Tick: "500ms"}, Waits: api.Waits{SeatHold: "90s"}}})
	ann := m.enter(sim.Player{Name: "ann"})
	m.awaitSaid("joined", "ann")
	if err := m.seat("never comes", ""); err != nil {
		t.Fatal(err)
	}
	ann.Session.Abandon(ann.Now(), protocol.Refuse("closed", ""))
	m.Run(85 * time.Second)
	if players := m.get().Players; len(players) != 1 || players[0].Player != "ann" {
		t.Errorf("the players are %+v", players)
	}
	m.Run(10 * time.Second)
	if left := m.said("left"); len(left) != 1 {
		t.Errorf("%q have left", left)
	}
}

func TestAMatchThatDoesNotRunGetsItsLastStep(t *testing.T) {
	for name, s := range map[string]api.Settings{
		"waiting": {MinPlayers: new(2)},
		"stalled": {Scheme: api.Scheme{Mode: "lockstep", Turns: true}},
		"paused":  {},
	} {
		t.Run(name, func(t *testing.T) {
			m := newClub(t, api.Create{Settings: s})
			m.enter(sim.Player{Name: "ann"})
			m.Run(2 * time.Second)
			if name == "paused" {
				m.Store.Loss = 1
				m.await("a pause", func() bool { return m.Frame().Status.Phase == pb.Phase_PHASE_PAUSED })
				m.After(time.Second, func() { m.Store.Loss = 0 })
			}
			if err := m.Finish(); err != nil {
				t.Fatal(err)
			}
			m.awaitSaid("joined", "ann")
			m.awaitSaid("result", "")
		})
	}
}

func TestAMatchStopsWaiting(t *testing.T) {
	for name, c := range map[string]struct {
		api.Waits
		public, nobody, uninvited bool
		after                     time.Duration
		want                      string
	}{
		"short-handed":               {Waits: api.Waits{StartTimeout: "10s"}, after: 10 * time.Second, want: "running"},
		"no show":                    {Waits: api.Waits{StartTimeout: "10s", NoShow: "end"}, after: 10 * time.Second, want: "ended no_show"},
		"nobody at all":              {Waits: api.Waits{StartTimeout: "10s"}, nobody: true, after: 10 * time.Second, want: "ended no_show"},
		"by default":                 {after: time.Minute, want: "running"},
		"no show without a timeout":  {Waits: api.Waits{NoShow: "end"}, after: time.Minute, want: "ended no_show"},
		"never":                      {Waits: api.Waits{StartTimeout: "never"}, after: time.Minute, want: "waiting"},
		"quick play finds another":   {public: true, after: time.Minute, want: "waiting"},
		"still looking for a player": {uninvited: true, after: time.Minute, want: "waiting"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newClub(t, api.Create{Settings: api.Settings{MinPlayers: new(2), Waits: c.Waits, Public: &c.public}})
			began := m.Now()
			if !c.nobody {
				m.enter(sim.Player{Name: "ann"})
			}
			if !c.uninvited && m.seat("never comes", "") != nil {
				t.Fatal("no seat")
			}
			if c.after < time.Minute { // the time that has passed counts in the next epoch
				m.Run(5 * time.Second)
				m.failOver()
			}
			m.Run(began + c.after - time.Second - m.Now())
			early := m.get()
			m.Run(5 * time.Second)
			if late := m.get(); early.Status != "waiting" || strings.TrimSpace(late.Status+" "+late.Reason) != c.want || late.Waits != c.Waits && c.StartTimeout != "10s" {
				t.Fatalf("it is %s, and then %s %s, with %+v", early.Status, late.Status, late.Reason, late.Waits)
			}
			if c.want == "waiting" {
				m.Start()
				m.awaitSaid("joined", "ann")
			}
			if err := m.Finish(); err != nil {
				t.Fatal(err)
			}
		})
	}
}

func TestTheGameAndTheBackendDecideWhoPlays(t *testing.T) {
	eachKind(t, func(t *testing.T, s api.Settings) {
		m := newClub(t, api.Create{Settings: s, Seated: []*pb.Member{{Player: "ann", Team: "red", Data: []byte("mage")}, {Player: "bob"}}})
		m.refused(m.seat("dan", "mage"), protocol.Refused, "refused: that hero is taken")
		ann, bob, cy := m.enter(sim.Player{Name: "ann"}), m.enter(sim.Player{Name: "bob"}), m.enter(sim.Player{Name: "cy"})
		m.awaitSaid("joined", "ann red mage", "bob", "cy")

		ann.Command([]byte("ban bob"), false)
		cy.Cut(1500 * ms) // so it has to ask for its reason
		if err := m.kick(api.Kick{Player: "cy", Reason: "be nice"}); err != nil {
			t.Fatal(err)
		}
		m.await("their ends", func() bool { return bob.Over() && cy.Over() })
		if a, b := bob.Session.Refusal(), cy.Session.Refusal(); a.Reason != protocol.Removed || a.Detail != "foul play" || b.Detail != "be nice" {
			t.Errorf("they are told %v and %v", a, b)
		}
		m.awaitSaid("left", "bob", "cy")
		if err := m.kick(api.Kick{Player: "eve", Ban: true}); err != nil {
			t.Fatal(err)
		}
		m.refused(m.kick(api.Kick{Player: "ann", Reason: strings.Repeat("x", game.MaxReason+1)}), protocol.Invalid, "reason: 257 bytes")

		ann.Command([]byte("close"), false)
		m.await("the match to close", func() bool { return m.Master().State.Admission() == pb.Admission_ADMISSION_CLOSED })
		m.Run(time.Second)
		m.failOver()
		m.refused(m.seat("cy", ""), protocol.Closed, "closed match m")
		if l := m.open(); m.get().Admission != "closed" || len(l) != 0 || m.seat("ann", "") != nil {
			t.Errorf("the match is %s, the open ones are %v, or a player cannot come back", m.get().Admission, l)
		}

		ann.Command([]byte("backfill"), false)
		m.Run(2 * time.Second)
		if l := m.open(); len(l) != 1 || l[0].Admission != "backfill" || m.seat("cy", "") != nil {
			t.Errorf("the open matches are %+v, or one who was only kicked cannot come back", l)
		}
		m.refused(m.seat("bob", ""), protocol.Banned, "player: ")
		m.refused(m.seat("eve", ""), protocol.Banned, "player: ")
		finish(t, m.Match)
	})
}

func TestARematchKeepsItsPlayersAndTheirConnections(t *testing.T) {
	eachKind(t, func(t *testing.T, s api.Settings) {
		m := newClub(t, api.Create{Settings: s})
		const wait = 6 * time.Second
		ann := m.enter(sim.Player{Name: "ann", Team: "red", Data: []byte("mage"), RematchWait: wait})
		old := m.enter(sim.Player{Name: "old"})
		bob := m.enter(sim.Player{Name: "bob", Team: "blue", RematchWait: wait})
		m.awaitSaid("joined", "ann red mage", "bob blue", "old")
		_, err := m.rematch(m.made.Nonce)
		m.refused(err, protocol.Conflict, "has not ended")
		_, err = m.rematch("")
		m.refused(err, protocol.Invalid, "nonce: ")
		if err := m.kick(api.Kick{Player: "eve", Ban: true}); err != nil {
			t.Fatal(err)
		}
		if len(s.Zones) > 0 {
			bob.Command([]byte("go yard"), false)
		}

		for round := range 2 {
			play(m.Match, ann, time.Second)
			play(m.Match, bob, time.Second)
			m.Run(1200 * ms)
			m.End()
			m.await("the end", func() bool { return m.CanRematch() && old.Over() })
			m.Run(500 * ms)
			if ann.Over() || ann.Command(nil, false) || ann.Session.Info().Status.Phase != pb.Phase_PHASE_ENDED {
				t.Fatalf("between the matches ann is at %v, with %v", ann.Session.Info().Status, ann.Session.Refusal())
			}
			if round == 1 { // its gateway drains meanwhile
				bob.Move()
				m.Run(time.Second)
			}
			var next clubMatch
			m.Rematch(func(made *sim.Match) { next = clubMatch{Match: made, t: t} })
			m.await("the rematch", func() bool { return next.Match != nil })
			next.made = next.get()
			next.awaitSaid("joined", "ann red mage", "bob blue")
			if again, err := m.rematch(m.made.Nonce); err != nil || again.Nonce != next.made.Nonce || *again.Seed == *m.made.Seed || again.Replication != m.made.Replication {
				t.Errorf("a repeat gives %+v, %v", again, err)
			}
			if err := m.Finish(); err != nil {
				t.Fatal(err)
			}
			m = next
		}
		m.refused(m.seat("eve", ""), protocol.Banned, "player: ")
		if ann.Reconnects() != 0 || bob.Reconnects() != 1 || !slices.Contains(m.Clients, bob) {
			t.Errorf("they have reconnected %d and %d times", ann.Reconnects(), bob.Reconnects())
		}
		m.failOver() // their spare tokens are for this match
		play(m.Match, ann, time.Second)
		finish(t, m.Match)
		if r := ann.Session.Refusal(); r.Reason != protocol.Ended {
			t.Errorf("with no further rematch ann is told %v", r)
		}
	})
}

func TestTeamMatesStayLinkedInARematch(t *testing.T) {
	m := newClub(t, api.Create{Settings: api.Settings{Topology: "mesh", Scheme: api.Scheme{Replication: "inputs"}}})
	mate := func(name string) *sim.Client {
		return m.enter(sim.Player{Name: name, Team: "red", Direct: parse(t, "rtt=10ms"), RematchWait: 2 * time.Second})
	}
	ann, bob := mate("ann"), mate("bob")
	hints := func(m clubMatch) {
		m.Run(6 * time.Second) // a mate whom the node does not name is forgotten by then
		before := ann.Mesh.Stats.Inputs
		play(m.Match, bob, time.Second)
		m.Run(time.Second)
		if mates := ann.Mesh.Mates(ann.Now()); len(mates) != 1 || mates[0].Seat != bob.Seat() || ann.Mesh.Stats.Inputs == before {
			t.Errorf("ann has the mates %+v, and %+v", mates, ann.Mesh.Stats)
		}
	}
	hints(m)
	m.End()
	m.await("the end", m.CanRematch)
	next := clubMatch{Match: m.Rematch(func(*sim.Match) {}), t: t}
	next.awaitSaid("joined", "ann red", "bob red")
	hints(next)
	finish(t, next.Match)
}

func TestAQueuesMatchDoesNotWaitForAKickedPlayer(t *testing.T) {
	for noShow, want := range map[string]string{"start": "running", "end": "ended"} {
		m := newClub(t, api.Create{Settings: api.Settings{MinPlayers: new(2), Waits: api.Waits{NoShow: noShow}}, Pool: 1,
			Seated: []*pb.Member{{Player: "ann"}, {Player: "bob"}}})
		if err := m.kick(api.Kick{Player: "bob"}); err != nil {
			t.Fatal(err)
		}
		m.enter(sim.Player{Name: "ann"})
		m.Run(5 * time.Second)
		if got := m.get().Status; got != want {
			t.Errorf("with no_show %q, the match is %s", noShow, got)
		}
	}
}

func TestAPlayerWhoComesAfterAnotherSeatHasLapsedDoesNotWait(t *testing.T) {
	m := newClub(t, api.Create{Settings: api.Settings{MinPlayers: new(2)}, Seated: []*pb.Member{{Player: "never comes"}}})
	m.Run(30 * time.Second)
	if err := m.seat("ann", ""); err != nil {
		t.Fatal(err)
	}
	m.Run(40 * time.Second)
	m.Crash(time.Second) // the next owner knows of the lapse too
	m.Run(2 * time.Second)
	m.enter(sim.Player{Name: "ann"})
	if !m.Started(5 * time.Second) {
		t.Error("the match still waits")
	}
}
