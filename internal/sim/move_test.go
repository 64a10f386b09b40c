package sim_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/plaza"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/protocol/player"
	"github.com/tickmesh/tickmesh/internal/sim"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

const steadyLink = "rtt=60ms,jitter=2ms"

// beside reports whether a client is connected to the node that runs its zone.
func beside(c *sim.Client) bool {
	return c.Gateway() != nil && c.Gateway().Name == membership.NameOf(c.Session.Info().Node)
}

func await(t *testing.T, c *sim.Cluster, what string, limit time.Duration, done func() bool) {
	t.Helper()
	if !c.RunUntil(limit, done) {
		t.Fatalf("waited %v for %s", limit, what)
	}
}

// A gapMeter finds the longest time for which a player got no new tick.
type gapMeter struct {
	shown       game.Tick
	at, longest time.Duration
}

func (g *gapMeter) frame(now time.Duration, _ protocol.Epoch, shown game.Tick) {
	if shown > g.shown {
		g.shown, g.at, g.longest = shown, now, max(g.longest, now-g.at)
	}
}

// The audit at the end finds any action or key event that is lost or repeated.
func TestAPlayerFollowsItsZoneWithoutAGap(t *testing.T) {
	causes := map[string]func(*sim.Match){
		"handover": (*sim.Match).HandOver,
		"failover": func(m *sim.Match) { m.Crash(time.Minute) },
		"drain":    func(m *sim.Match) { m.Owner().Drain(time.Minute) },
	}
	for name, cause := range causes {
		t.Run(name, func(t *testing.T) {
			eachMode(t, true, func(t *testing.T, c sim.Config) {
				var gaps [3]gapMeter
				var players []sim.Player
				for i := range gaps {
					players = append(players, sim.Player{Link: parse(t, steadyLink), Follows: true, Hooks: player.Hooks{Frame: gaps[i].frame}})
				}
				m := start(t, c, players...)
				playAll(m, 4*time.Second)
				m.Run(time.Second)
				first, asked := m.Owner(), false
				m.OnMove = func(_, _ *sim.Node) {
					for i := 0; i < len(gaps) && !asked; i++ {
						gaps[i].longest = 0
					}
					asked = true
				}
				cause(m)
				m.Run(3 * time.Second)
				for i, client := range m.Clients {
					if m.Owner() == first || client.Gateway() != m.Owner() || client.Moves > 1 {
						t.Errorf("%s is on %s after %d moves, and its zone on %s", client.Name(), client.Gateway().Name, client.Moves, m.Owner().Name)
					}
					if asked && gaps[i].longest > m.Zone().Tick*3/2 {
						t.Errorf("%s had no tick for %v", client.Name(), gaps[i].longest)
					}
				}
				if !asked && name == "handover" {
					t.Error("nobody was asked to move")
				}
				finish(t, m)
			})
		})
	}
}

// A crowd has more entities than fit in several updates, and a cosmetic event in each tick.
type crowd struct{ bytes int }

const crowdSize = 300

func (crowd) Step(s *game.Step) {
	s.Emit(game.Event{Kind: "tick", Seat: game.Nobody, Data: binary.BigEndian.AppendUint32(nil, uint32(s.Tick))})
}

func (crowd) View(dst []game.Entity) []game.Entity {
	for i := range int32(crowdSize) {
		dst = append(dst, game.Entity{ID: game.EntityID(i + 1), Owner: game.Nobody, Pos: game.Vec{X: i * 7919, Y: i * 104729}})
	}
	return dst
}

func (c crowd) AppendBinary(b []byte) ([]byte, error) {
	return append(b, make([]byte, c.bytes)...), nil
}
func (crowd) UnmarshalBinary([]byte) error { return nil }

func TestAMoveKeepsEveryEntityAndCosmeticEvent(t *testing.T) {
	g := game.Game{Name: "crowd", Version: "1", New: func(game.Setup) (game.State, error) { return crowd{}, nil }}
	var ticks []uint32
	var gap gapMeter
	hooks := player.Hooks{Frame: gap.frame, Event: func(e *pb.Event) {
		if e.Kind == "tick" {
			ticks = append(ticks, binary.BigEndian.Uint32(e.Data))
		}
	}}
	m := start(t, sim.Config{Game: g, Zone: zones.Config{Mode: zones.Bucket}, StateReplication: true, Budget: 16_000},
		sim.Player{Link: parse(t, steadyLink), Follows: true, Hooks: hooks})
	ann := m.Clients[0]
	m.Run(2 * time.Second)
	m.HandOver()
	await(t, m.Cluster, "the request to move", 3*time.Second, func() bool { return ann.Moves == 1 })
	ticks, gap.longest = nil, 0
	for range 250 {
		m.Run(10 * ms)
		if n := len(ann.Session.View(ann.Now())); n != crowdSize {
			t.Fatalf("the player sees %d of %d entities", n, crowdSize)
		}
	}
	if !beside(ann) || gap.longest > 60*ms || len(ticks) < 60 {
		t.Errorf("it has moved: %v; its longest gap is %v, and it has %d events", beside(ann), gap.longest, len(ticks))
	}
	for i, tick := range ticks {
		if tick != ticks[0]+uint32(i) {
			t.Fatalf("the events are of the ticks %v", ticks)
		}
	}
	finish(t, m)
}

func TestAPlayerIsNotMovedIfItsSnapshotIsLarge(t *testing.T) {
	for size, moves := range map[int]int{16<<10 - 16: 1, 16 << 10: 0} {
		g := game.Game{Name: "crowd", Version: "1", New: func(game.Setup) (game.State, error) { return crowd{size}, nil }}
		m := start(t, sim.Config{Game: g}, sim.Player{Follows: true})
		m.HandOver()
		m.Run(3 * time.Second)
		if got := m.Clients[0].Moves; got != moves {
			t.Errorf("with a state of %d bytes it is asked %d times", size, got)
		}
		finish(t, m)
	}
}

func TestAChosenGatewayAndSpectatorsStay(t *testing.T) {
	m := start(t, sim.Config{}, sim.Player{}, sim.Player{})
	m.Join(sim.Player{Link: parse(t, steadyLink), Spectator: true, Follows: true})
	m.Run(time.Second)
	m.HandOver()
	m.Run(300 * ms)
	m.HandOver()
	m.Run(7 * time.Second)
	for _, c := range m.Clients {
		if c.Moves+c.Reconnects() > 0 || beside(c) {
			t.Errorf("%s was asked to move %d times, and is on %s", c.Name(), c.Moves, c.Gateway().Name)
		}
	}
	finish(t, m)
}

func TestAPlayerWhoCannotReachItsZonesNodeTriesEverMoreSeldom(t *testing.T) {
	var gap gapMeter
	m := start(t, sim.Config{}, sim.Player{Link: parse(t, steadyLink), Follows: true, Hooks: player.Hooks{Frame: gap.frame}})
	ann := m.Clients[0]
	m.Nodes[1].CutPlayers(30 * time.Second)
	m.Nodes[2].CutPlayers(30 * time.Second)
	m.HandOver()
	playAll(m, 12*time.Second)
	m.Run(500 * ms)
	gap.longest = 0
	m.Run(30 * time.Second)
	if ann.Moves != 2 || ann.Reconnects() != 2 || ann.Gateway() != m.Nodes[0] || gap.longest > 60*ms {
		t.Errorf("after %d moves and %d new connections it is on %s, and its longest gap is %v", ann.Moves, ann.Reconnects(), ann.Gateway().Name, gap.longest)
	}
	await(t, m.Cluster, "the third move", time.Minute, func() bool { return beside(ann) })
	m.HandOver()
	m.Run(500 * ms)
	await(t, m.Cluster, "a move after the usual wait", 2*time.Second, func() bool { return beside(ann) })
	finish(t, m)
}

func TestAPlayerOutlivesEitherNodeOfItsMove(t *testing.T) {
	for _, victim := range []int{0, 1} {
		for after := 20 * ms; after < 300*ms; after += 50 * ms {
			t.Run(fmt.Sprint(victim, "-", after), func(t *testing.T) {
				m := start(t, sim.Config{StateReplication: true}, sim.Player{Follows: true})
				ann := m.Clients[0]
				playAll(m, 3*time.Second)
				m.HandOver()
				await(t, m.Cluster, "the request to move", 3*time.Second, func() bool { return ann.Moves == 1 })
				m.Run(after)
				m.Nodes[victim].Crash(time.Minute, true)
				m.Run(2 * time.Second)
				if behind := m.Frame().Shown - uint32(ann.Session.Info().Shown); ann.Over() || behind > 5 {
					t.Errorf("it is %d ticks behind, and its refusal is %v", behind, ann.Session.Refusal())
				}
				finish(t, m)
			})
		}
	}
}

// A town has an item on every square metre, and each zone is within sight of the others.
func newTown(t *testing.T) *sim.Match {
	c, err := sim.NewCluster(sim.ClusterConfig{Seed: 1, Games: protocol.Games{plaza.Game}, Nodes: 3})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		c.Close()
		if t.Failed() {
			t.Log("the history:\n", c.Log())
		}
	})
	made := false
	m := c.Create(api.Create{ID: "m", Settings: api.Settings{Game: plaza.Game.Name, Options: json.RawMessage(`{"grid":2,"metres":6,"items":36,"duel":true}`)}},
		func(*sim.Match) { made = true })
	await(t, c, "the match", time.Second, func() bool { return made })
	c.Run(2 * time.Second)
	return m
}

func TestAPlayerWhoGoesToAndFroStaysUntilItSettles(t *testing.T) {
	m := newTown(t)
	ann := m.Join(sim.Player{Link: parse(t, steadyLink), Follows: true, Zone: game.MainZone})
	cross := func() {
		from := ann.Session.Info().Visit
		ann.Command([]byte(plaza.CommandDuel), false)
		await(t, m.Cluster, "the next zone", 2*time.Second, func() bool { return ann.Session.Info().Visit > from })
	}
	m.Run(time.Second)
	cross()
	if beside(ann) { // the duel shares the main zone's node
		cross()
		m.HandOver()
		m.Run(time.Second)
		await(t, m.Cluster, "the player to follow the main zone", 7*time.Second, func() bool { return beside(ann) })
		cross()
	}
	moves := ann.Moves
	for range 4 {
		m.Run(3 * time.Second)
		cross()
	}
	if beside(ann) || ann.Moves != moves {
		t.Fatalf("it was asked to move %d times", ann.Moves-moves)
	}
	await(t, m.Cluster, "the move", 7*time.Second, func() bool { return beside(ann) })
	finish(t, m)
}

func TestAMoveKeepsTheEntitiesOfNeighbouringZones(t *testing.T) {
	m := newTown(t)
	ann := m.Join(sim.Player{Link: parse(t, steadyLink), Follows: true, Zone: game.MainZone})
	m.Run(2 * time.Second)
	m.HandOver()
	await(t, m.Cluster, "the request to move", 7*time.Second, func() bool { return ann.Moves == 1 })
	var seen []int
	for range 250 {
		m.Run(10 * ms)
		seen = append(seen, len(ann.Session.View(ann.Now())))
	}
	if !beside(ann) || seen[0] < 3*36 || slices.Min(seen) != seen[0] {
		t.Errorf("it has moved: %v; it saw %v entities in turn", beside(ann), slices.Compact(seen))
	}
	finish(t, m)
}
