package sim_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/mates"
	"github.com/tickmesh/tickmesh/internal/protocol/render"
	"github.com/tickmesh/tickmesh/internal/protocol/rendezvous"
	"github.com/tickmesh/tickmesh/internal/sim"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// team makes players who are 100 ms from the cluster, and have a direct link of the spec given.
func team(t testing.TB, n int, direct string) (players []sim.Player) {
	for range n {
		players = append(players, sim.Player{Team: "red", Link: parse(t, "rtt=100ms"), Direct: parse(t, direct)})
	}
	return players
}

func direct(c *sim.Client) (players []string) {
	for _, mate := range c.Mesh.Mates(c.Now()) {
		if mate.Direct {
			players = append(players, mate.Player)
		}
	}
	return players
}

// linkUp waits until every client hears so many mates.
func linkUp(t *testing.T, m *sim.Match, each int, clients ...*sim.Client) {
	t.Helper()
	if !m.RunUntil(30*time.Second, func() bool {
		return !slices.ContainsFunc(clients, func(c *sim.Client) bool { return c.Mesh == nil || len(direct(c)) != each })
	}) {
		t.Fatalf("not everybody has %d links at %v", each, m.Now())
	}
}

func avatarOf(c *sim.Client, seat game.Seat) render.Vec {
	for _, e := range c.Session.View(c.Now()) {
		if e.State.AvatarOf(seat) {
			return e.Pos
		}
	}
	return render.Vec{}
}

// notice returns how long after a client sets off another draws it moving.
func notice(m *sim.Match, mover, watcher *sim.Client) time.Duration {
	m.Every(5*ms, func() bool {
		watcher.Session.View(watcher.Now())
		return !watcher.Over()
	})
	mover.Input(arena.Controls(50, 0, 0, false))
	m.Run(500 * ms)
	mover.Input(arena.Controls(0, 0, 0, false))
	m.Run(2 * time.Second)
	from, began := avatarOf(watcher, mover.Seat()), m.Now()
	mover.Input(arena.Controls(-50, 0, 0, false))
	m.RunUntil(time.Second, func() bool { return avatarOf(watcher, mover.Seat()).Distance(from) > 3 })
	return m.Now() - began
}

func TestMatesSeeEachOtherSooner(t *testing.T) {
	eachMode(t, true, func(t *testing.T, c sim.Config) {
		c.Mesh = true
		m := start(t, c, team(t, 3, "rtt=20ms")...)
		linkUp(t, m, 2, m.Clients...)
		mesh := notice(m, m.Clients[0], m.Clients[1])
		m.Clients[0].CutDirect(time.Hour)
		star := notice(m, m.Clients[0], m.Clients[1])
		t.Logf("%v over the mesh, %v through the cluster", mesh, star)
		if mesh > star/2 || star >= time.Second {
			t.Error("the mesh does not halve the wait")
		}
		finish(t, m)
	})
}

// The audit compares every client's sealed hashes and every action's fate with the journal.
func TestAMeshUnderFaultsChangesNoOutcome(t *testing.T) {
	eachMode(t, true, func(t *testing.T, c sim.Config) {
		for c.Seed = 1; c.Seed <= 3; c.Seed++ {
			c.Mesh = true
			m := start(t, c, team(t, 4, "rtt=30ms,jitter=14ms,loss=10%,dup=5%")...)
			m.Network.Loss = 0.01
			playAll(m, 25*time.Second)
			for _, fault := range []func(*sim.Client){
				func(c *sim.Client) { c.CutDirect(4 * time.Second) },
				func(c *sim.Client) { c.Cut(1200 * ms) },
				func(*sim.Client) { m.Crash(time.Second) },
				(*sim.Client).Move,
				func(*sim.Client) { m.Command("k", []byte("x")) },
				func(*sim.Client) { m.HandOver() },
			} {
				m.Run(m.Between(3*time.Second, 4*time.Second))
				fault(m.Clients[m.Rand().IntN(4)])
			}
			m.Run(5 * time.Second)
			linkUp(t, m, 3, m.Clients...)
			for _, client := range m.Clients {
				if s := client.Mesh.Stats; client.Session.Stats.Desyncs > 0 || s.Positions+s.Inputs < 300 {
					t.Errorf("seed %d: %d desyncs, and %+v", c.Seed, client.Session.Stats.Desyncs, s)
				}
			}
			finish(t, m)
		}
	})
}

func TestAMatesCommandIsGuessedOnceAndEarly(t *testing.T) {
	eachMode(t, false, func(t *testing.T, c sim.Config) {
		c.Mesh = true
		players, ran := team(t, 2, "rtt=20ms"), map[game.Tick]int{}
		players[1].Game = arenaWith(func(s *game.Step) {
			if len(s.Commands) > 0 {
				ran[s.Tick] = max(ran[s.Tick], len(s.Commands))
			}
		})
		m := start(t, c, players...)
		linkUp(t, m, 1, m.Clients...)
		m.Run(time.Second)
		watcher := m.Clients[1]
		m.Every(5*ms, func() bool { watcher.Session.State(watcher.Now()); return !watcher.Over() })
		for n := 1; n <= 20; n++ {
			m.Clients[0].Command([]byte{byte(n)}, false)
			if !m.RunUntil(70*ms, func() bool { return len(ran) == n }) {
				t.Fatalf("command %d has not run before the cluster could bring it: %v", n, ran)
			}
			m.Run(m.Between(50*ms, 300*ms))
		}
		finish(t, m)
		for _, e := range m.History() {
			if e.Kind == zones.Command {
				ran[e.Tick]--
			}
		}
		for tick, more := range ran {
			if more != 0 {
				t.Errorf("tick %d was run with %d commands more than it has", tick, more)
			}
		}
	})
}

func TestLockstepRunsAheadOnlyWithEverybodysInputs(t *testing.T) {
	c := sim.Config{Zone: zones.Config{Mode: zones.Lockstep}, Seed: 1, Mesh: true}
	m := start(t, c, team(t, 3, "rtt=20ms,jitter=8ms,loss=5%")...)
	linkUp(t, m, 2, m.Clients...)
	playAll(m, 12*time.Second)
	me := m.Clients[0]
	ahead := func() game.Tick {
		_, tick := me.Session.State(me.Now())
		return tick - me.Session.Info().Shown
	}
	m.Run(5 * time.Second)
	if ahead() == 0 {
		t.Error("the client waits for the zone")
	}
	m.Clients[2].CutDirect(time.Hour)
	m.Run(time.Second)
	if ahead() != 0 {
		t.Error("the client runs ahead without one player's inputs")
	}
	m.Run(6 * time.Second)
	if me.Session.Stats.Rollbacks > 0 {
		t.Errorf("%d rollbacks, where the zone had nothing to add", me.Session.Stats.Rollbacks)
	}
	finish(t, m)
}

func TestATurnRunsOnceAllHaveEndedIt(t *testing.T) {
	m := start(t, sim.Config{Zone: zones.Config{Mode: zones.Lockstep, Turns: true}, Seed: 1, Mesh: true}, team(t, 2, "rtt=20ms")...)
	linkUp(t, m, 1, m.Clients...)
	for range 4 {
		before := m.Clients[0].Session.Info().Shown
		for i, c := range m.Clients {
			c.Command([]byte("move"), false)
			c.Session.EndTurn()
			c.Flush()
			m.Run(40 * ms)
			if _, tick := m.Clients[0].Session.State(m.Clients[0].Now()); before > 0 && tick != before+game.Tick(i) { // the first turn seats the players
				t.Fatalf("tick %d, when %d players have ended the turn after %d", tick, i+1, before)
			}
		}
		m.Run(time.Second)
	}
	finish(t, m)
	if counts(m, m.Clients[0])[zones.Command] != 4 {
		t.Error("the turns have not run")
	}
}

func TestFalsePositionsAreIgnored(t *testing.T) {
	for name, forge := range map[string]func(*pb.Position){
		"far away":         func(p *pb.Position) { p.X += 30 * arena.Metre },
		"after a teleport": func(p *pb.Position) { p.Teleports++ },
		"another's avatar": func(p *pb.Position) { p.Entity = 0 },
	} {
		t.Run(name, func(t *testing.T) {
			players := team(t, 3, "rtt=20ms")
			players[0].Direct = nil
			players[1].Forge = func(d *pb.Direct) {
				if d.Position != nil {
					forge(d.Position)
				}
			}
			m := start(t, sim.Config{StateReplication: true, Seed: 1, Mesh: true}, players...)
			liar, watcher := m.Clients[1], m.Clients[2]
			linkUp(t, m, 1, liar, watcher)
			notice(m, liar, watcher)
			liar.Input(arena.Controls(0, 0, 0, false))
			m.Run(2 * time.Second)
			if s := watcher.Mesh.Stats; s.Positions > 0 || s.Implausible < 50 || liar.Mesh.Stats.Implausible > 0 || liar.Mesh.Stats.Positions < 50 {
				t.Errorf("the liar's mate counts %+v, and the liar %+v", s, liar.Mesh.Stats)
			}
			if off := avatarOf(watcher, liar.Seat()).Distance(avatarOf(liar, liar.Seat())); off > arena.Metre/10 {
				t.Errorf("the liar is drawn %.0f from where it is", off)
			}
		})
	}
}

func TestTheZoneWinsOverFalseInputs(t *testing.T) {
	eachMode(t, false, func(t *testing.T, c sim.Config) {
		c.Mesh = true
		players := team(t, 2, "rtt=20ms")
		players[0].Forge = func(d *pb.Direct) {
			if in := d.Inputs; in != nil {
				in.Base, in.Consent = in.Sealed+6, in.Sealed+1000
				in.Entries = protocol.AppendEntry(nil, game.Tick(in.Base), &zones.Entry{Tick: game.Tick(in.Base), Kind: zones.Command, Data: []byte(arena.CommandBeam), Key: true})
			}
		}
		m := start(t, c, players...)
		linkUp(t, m, 1, m.Clients...)
		play(m, m.Clients[1], 5*time.Second)
		m.Run(5 * time.Second)
		if c := m.Clients[1]; c.Mesh.Stats.Inputs < 50 || c.Session.Stats.Desyncs > 0 || c.Session.Stats.HashesChecked < 50 {
			t.Errorf("%+v, %+v", c.Mesh.Stats, c.Session.Stats)
		}
		finish(t, m)
		if counts(m, m.Clients[0])[zones.Command] > 0 {
			t.Error("the history has a command that went only to a mate")
		}
	})
}

func TestThePictureDoesNotJumpWhenALinkBreaks(t *testing.T) {
	m := start(t, sim.Config{StateReplication: true, Seed: 1, Mesh: true}, team(t, 2, "rtt=20ms,jitter=5ms")...)
	linkUp(t, m, 1, m.Clients...)
	mover, watcher := m.Clients[0], m.Clients[1]
	mover.Input(arena.Controls(50, 0, 4, false))
	m.Run(time.Second)
	m.After(time.Second, func() { mover.CutDirect(time.Second) })
	const frame, usual = 10 * ms, 6 * arena.Metre / 100
	for last, end := avatarOf(watcher, mover.Seat()), m.Now()+4*time.Second; m.Now() < end; {
		m.Run(frame)
		at := avatarOf(watcher, mover.Seat())
		if step := at.Distance(last); step > 3*usual {
			t.Fatalf("a step of %.0f in one frame, where running makes %d", step, usual)
		}
		last = at
	}
}

func TestOnlyWillingTeamMatesAreIntroduced(t *testing.T) {
	players := team(t, 8, "rtt=20ms")
	players[2].Team, players[3].Team, players[4].Team, players[5].Direct = "blue", "", "", nil
	players[6].Mates = mates.Config{Accept: func(player string) bool { return player != "player0" }}
	signals := make([]int, len(players))
	for i := range players {
		players[i].Tap = func(payload []byte) {
			var down pb.Down
			var mesh pb.MeshDown
			if down.UnmarshalVT(payload) == nil && mesh.UnmarshalVT(down.Mesh) == nil && len(mesh.Mates) > 0 {
				signals[i]++
				if i == 0 && mesh.Mates[0].Player == "player6" && (mesh.Signal.GetOffer() != nil || mesh.Signal.GetAnswer() != nil) {
					t.Error("a player who is refused has been given addresses")
				}
			}
		}
	}
	m := start(t, sim.Config{Seed: 1, Mesh: true}, players...)
	m.Run(5 * time.Second)
	m.Kick(m.Clients[7])
	m.Run(10 * time.Second)
	for i, want := range []string{"[player1]", "[player0 player6]", "[]", "[]", "[]", "", "[player1]"} {
		if c := m.Clients[i]; c.Mesh != nil && fmt.Sprint(direct(c)) != want || len(want) <= 2 && signals[i] > 0 {
			t.Errorf("player%d has had %d messages about mates, and should have links with %s", i, signals[i], want)
		}
	}
}

func TestALargeTeamHasFewLinksEach(t *testing.T) {
	m := start(t, sim.Config{StateReplication: true, Budget: 16_000, Seed: 1, Mesh: true}, team(t, 30, "rtt=20ms")...)
	for _, c := range m.Clients {
		c.Input(arena.Controls(50, 0, int8(m.Rand().IntN(3)), false))
	}
	m.Every(100*ms, func() bool {
		if slices.ContainsFunc(m.Clients, func(c *sim.Client) bool { return c.Links() > rendezvous.MaxLinks }) {
			t.Fatal("a player has too many links")
		}
		return true
	})
	m.Run(15 * time.Second)
	links := 0
	for _, c := range m.Clients {
		links += len(direct(c))
		if c.Discarded > 0 {
			t.Errorf("%d honest messages were discarded", c.Discarded)
		}
	}
	if links < 6*len(m.Clients) {
		t.Errorf("%d players have only %d links", len(m.Clients), links)
	}
}
