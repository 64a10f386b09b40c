package sim_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/sim"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// next waits for the end of the match, and returns its rematch.
func (m clubMatch) next() (next clubMatch) {
	m.t.Helper()
	m.await("the end", m.CanRematch)
	m.Rematch(func(made *sim.Match) { next = clubMatch{Match: made, t: m.t} })
	m.await("the rematch", func() bool { return next.Match != nil })
	return next
}

func TestSpectatorsFollowARematch(t *testing.T) {
	eachKind(t, func(t *testing.T, s api.Settings) {
		m := newClub(t, api.Create{Settings: s})
		const wait = 5 * time.Second
		zone := ""
		if len(s.Zones) > 0 {
			zone = "hall"
		}
		m.enter(sim.Player{Name: "ann", RematchWait: wait})
		var watchers []*sim.Client
		joins := map[time.Duration]int{}
		for _, delay := range []time.Duration{0, 2 * time.Second} {
			p := sim.Player{Name: fmt.Sprint("watcher ", delay), Spectator: true, Zone: zone, Delay: delay, RematchWait: wait}
			p.Hooks.Event = func(e *pb.Event) {
				if e.Kind == "joined" && e.Player == "bob" {
					joins[delay]++
				}
			}
			watchers = append(watchers, m.enter(p))
		}
		m.End()
		next := m.next()
		m.await("the spectators", func() bool {
			return slices.Contains(next.Clients, watchers[0]) && slices.Contains(next.Clients, watchers[1])
		})
		next.enter(sim.Player{Name: "bob"})
		m.await("bob's join", func() bool { return joins[0] > 0 })
		m.Run(time.Second)
		if len(joins) > 1 {
			t.Error("the rematch is shown without the delay")
		}
		m.await("bob's delayed join", func() bool { return len(joins) > 1 })
		for _, c := range watchers {
			if spec := c.Session.Info().Spec; c.Reconnects() > 0 || spec.Zone != zone {
				t.Errorf("%s has reconnected %d times, and watches %q", c.Name(), c.Reconnects(), spec.Zone)
			}
		}
		if err := m.Finish(); err != nil {
			t.Fatal(err)
		}
		next.failOver() // their spare tokens are for this match
		finish(t, next.Match)
	})
}

func TestAPlayerWhoIsBannedInTheLastStepIsNotInTheRematch(t *testing.T) {
	for _, zone := range []string{"", "main", "hall"} {
		for _, end := range []string{"backend", "game"} {
			t.Run(zone+"/"+end, func(t *testing.T) {
				var s api.Settings
				if zone != "" {
					s.Zones = []api.Zone{{Name: "hall"}}
				}
				m := newClub(t, api.Create{Settings: s})
				ann := m.enter(sim.Player{Name: "ann", Zone: zone, RematchWait: 5 * time.Second})
				bob := m.enter(sim.Player{Name: "bob", Zone: zone, RematchWait: 5 * time.Second})
				m.awaitSaid("joined", "ann", "bob")
				ann.Command([]byte("doom bob"), false)
				m.Run(time.Second)
				if end == "game" {
					ann.Command([]byte("quit"), false)
				} else {
					m.End()
				}
				next := m.next()
				if players := next.get().Players; len(players) != 1 || players[0].Player != "ann" {
					t.Fatalf("the rematch has the players %+v", players)
				}
				next.refused(next.seat("bob", ""), protocol.Banned, "player: ")
				m.await("bob's end", bob.Over)
				if r := bob.Session.Refusal(); r.Reason != protocol.Removed || r.Detail != "the loser is out" {
					t.Errorf("bob is told %v", r)
				}
				if err := m.Finish(); err != nil {
					t.Fatal(err)
				}
				finish(t, next.Match)
			})
		}
	}
}

func TestARematchDoesNotWaitForAPlayerWhoLeavesIt(t *testing.T) {
	m := newClub(t, api.Create{Settings: api.Settings{MinPlayers: new(3)}})
	m.enter(sim.Player{Name: "ann", RematchWait: 5 * time.Second})
	m.enter(sim.Player{Name: "bob"})
	m.enter(sim.Player{Name: "cy"})
	m.awaitSaid("joined", "ann", "bob", "cy")
	m.End()
	next := m.next()
	next.enter(sim.Player{Name: "bob"}).Leave()
	if next.Started(5 * time.Second) {
		t.Fatal("it has started without cy, who has a seat")
	}
	next.enter(sim.Player{Name: "cy"})
	if !next.Started(5 * time.Second) {
		t.Fatal("it waits, though all who have a seat are there")
	}
	finish(t, next.Match)
}
