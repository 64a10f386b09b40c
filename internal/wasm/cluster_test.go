package wasm_test

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/game/plaza"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/sim"
	"github.com/tickmesh/tickmesh/internal/sim/link"
	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/internal/wasm/wasmtest"
	"github.com/tickmesh/tickmesh/zones"
)

// watched is a game with a view, whose states tell of their steps and of their release.
type watched struct {
	game.State
	game.Viewer
	stepped, released func()
}

func (w watched) Step(s *game.Step) { w.stepped(); w.State.Step(s) }
func (w watched) ReleaseState()     { w.released(); game.Release(w.State) }

// counted returns a game that counts its states which have not been released.
func counted(g game.Game, live *atomic.Int32) game.Game {
	inner := g.New
	g.New = func(setup game.Setup) (game.State, error) {
		s, err := inner(setup)
		if err != nil {
			return nil, err
		}
		live.Add(1)
		return watched{s, s.(game.Viewer), func() {}, func() { live.Add(-1) }}, nil
	}
	return g
}

// playOn has players act for some seconds, with a crash of the match's node and a handover in between. It returns
// a digest of all that happened in the cluster.
func playOn(t *testing.T, m *sim.Match, control func(r *game.Rand) game.Controls) uint64 {
	defer m.Close()
	for i := range 3 {
		l, _ := link.Parse("rtt=60ms,jitter=5ms,loss=1%")
		m.Join(sim.Player{Node: i, Link: l})
	}
	if !m.Started(time.Minute) {
		t.Fatal("the match does not start")
	}
	r, end := game.Rand(1), m.Now()+9*time.Second
	m.Every(60*time.Millisecond, func() bool {
		for _, c := range m.Clients {
			c.Input(control(&r))
			c.Session.View(c.Now())
		}
		return m.Now() < end
	})
	m.Run(2 * time.Second)
	m.Crash(time.Second)
	m.Run(5 * time.Second)
	m.HandOver()
	m.Run(3 * time.Second)
	if err := m.Finish(); err != nil {
		t.Fatal(err)
	}
	return m.Digest()
}

func TestAClusterCannotTellAModuleFromAGameThatIsCompiledIn(t *testing.T) {
	module := goModule(t, "game/arena")
	for _, mode := range []zones.Mode{zones.Bucket, zones.Timewarp, zones.Trailing, zones.Lockstep} {
		for _, state := range []bool{false, true} {
			if state && mode == zones.Lockstep {
				continue
			}
			t.Run(fmt.Sprint(mode, " state=", state), func(t *testing.T) {
				var live atomic.Int32
				var digests [2]uint64
				for i, g := range []game.Game{arena.Game, module} {
					m, err := sim.New(sim.Config{Game: counted(g, &live), Options: string(endless.Options), Zone: zones.Config{Mode: mode},
						StateReplication: state, MinPlayers: 3, Seed: 1})
					if err != nil {
						t.Fatal(err)
					}
					digests[i] = playOn(t, m, func(r *game.Rand) game.Controls {
						return arena.Controls(int8(r.IntN(3)*25), int8(r.IntN(3)*40-40), int8(r.IntN(9)-4), r.IntN(3) == 0)
					})
				}
				if digests[0] != digests[1] || live.Load() != 0 {
					t.Errorf("the digests are %x, and %d states were never released", digests, live.Load())
				}
			})
		}
	}
}

func TestAModuleOfManyZonesIsTheSameToo(t *testing.T) {
	var digests [2]uint64
	for i, g := range []game.Game{plaza.Game, goModule(t, "game/plaza")} {
		c, err := sim.NewCluster(sim.ClusterConfig{Seed: 1, Nodes: sim.Nodes, Games: []game.Game{g}})
		if err != nil {
			t.Fatal(err)
		}
		made := false
		settings := api.Settings{Game: g.Name, Options: []byte(`{"grid":2,"metres":2,"items":2}`)}
		m := c.Create(api.Create{ID: "world", Settings: settings}, func(*sim.Match) { made = true })
		if !c.RunUntil(time.Minute, func() bool { return made }) || !m.ManyZones() {
			t.Fatal("the match was not made with its zones: ", c.Err())
		}
		digests[i] = playOn(t, m, func(r *game.Rand) game.Controls { return game.Controls{Data: []byte{50, 0, byte(r.IntN(9))}} })
	}
	if digests[0] != digests[1] {
		t.Errorf("the digests are %x", digests)
	}
}

var runaways = []struct {
	name   string
	rule   code
	detail string
}{
	{"spin", wasmtest.Spin, "ran out of work in step, at rule"},
	{"recurse", wasmtest.Recurse, "ran out of stack in step, at rule"},
	{"allocate", wasmtest.Allocate, "ran out of memory in step, at rule"},
	{"trap", wasmtest.Trap, "trapped (unreachable) in step, at rule"},
}

// startWithRunaways starts a node with these games too. Each runs away in its fifth step.
func startWithRunaways(t testing.TB, games ...game.Game) *nodetest.Cluster {
	for _, r := range runaways {
		games = append(games, compile(t, rules{Game: game.Game{Name: r.name}, Rule: r.rule, From: 5}.Module()).Game())
	}
	return nodetest.Start(t, 1, node.Config{}, games...)
}

func create(t testing.TB, c *nodetest.Cluster, name, tick string) api.Match {
	return nodetest.Insist(t, c.Create, api.Create{Settings: api.Settings{Game: name, MinPlayers: new(0), Scheme: api.Scheme{Tick: tick}}})
}

func awaitEnd(t testing.TB, c *nodetest.Cluster, m api.Match) api.Match {
	testkit.Await(t, "the match to end", func() bool {
		m = nodetest.Insist(t, c.Get, m.ID)
		return m.Reason != ""
	})
	return m
}

func TestARunawayModuleEndsOnlyItsOwnMatch(t *testing.T) {
	var live atomic.Int32
	c := startWithRunaways(t, counted(compile(t, wasmtest.Counter("counter", "1")).Game(), &live))
	neighbour := create(t, c, "counter", "20ms")
	for _, r := range runaways {
		m := awaitEnd(t, c, create(t, c, r.name, "20ms"))
		wantWords(t, m.Reason+": "+m.Detail, "panic: the game failed in tick 5", r.detail)
	}
	if m := nodetest.Insist(t, c.Get, neighbour.ID); m.Reason != "" || live.Load() == 0 {
		t.Errorf("the neighbour has %d states, and is %+v", live.Load(), m)
	}
	nodetest.Insist(t, c.End, neighbour.ID)
	testkit.Await(t, "its states to be released", func() bool { return live.Load() == 0 })
}

// BenchmarkGap reports the longest time between two steps in any of 50 matches, while other matches run away one
// after another and the garbage collector runs. An undisturbed match has a gap of one tick.
func BenchmarkGap(b *testing.B) {
	const tick = 16 * time.Millisecond
	var mu sync.Mutex
	var longest time.Duration
	g := arena.Game
	g.New = func(setup game.Setup) (game.State, error) {
		s, err := arena.Game.New(setup)
		var last time.Time
		return watched{s, s.(game.Viewer), func() {
			mu.Lock()
			defer mu.Unlock()
			if now := time.Now(); last.IsZero() {
				last = now
			} else {
				longest, last = max(longest, now.Sub(last)), now
			}
		}, func() {}}, err
	}
	c := startWithRunaways(b, g)
	for range 50 {
		create(b, c, g.Name, tick.String())
	}
	for _, name := range []string{"trap", "spin", "recurse", "allocate"} { // a trap takes no time, so it is the baseline
		b.Run(name, func(b *testing.B) {
			mu.Lock()
			longest = 0
			mu.Unlock()
			for b.Loop() {
				m := create(b, c, name, tick.String())
				time.Sleep(7 * tick)
				runtime.GC()
				awaitEnd(b, c, m)
			}
			mu.Lock()
			defer mu.Unlock()
			b.ReportMetric(float64(longest)/float64(tick), "ticks-gap")
		})
	}
}
