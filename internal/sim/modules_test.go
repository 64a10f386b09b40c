package sim_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/core"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/sim"
	"github.com/tickmesh/tickmesh/internal/storage/registry"
)

var (
	arenaA = sim.Revise(arena.Game, "a", nil)
	arenaB = sim.Revise(arena.Game, "b", nil, "a")
)

func withModules(t *testing.T, seed uint64) *sim.Cluster {
	return clusterOf(t, sim.ClusterConfig{Seed: seed, Games: protocol.Games{arena.Game}, Modules: protocol.Games{arenaA, arenaB, arena.Game},
		CompileTime: 2 * time.Second, AnyNode: true})
}

func pushFile(t *testing.T, c *sim.Cluster, file []byte) (api.GameVersion, error) {
	t.Helper()
	return answerTo(t, c, func(done func(api.GameVersion, error)) { c.Push(file, done) })
}

func push(t *testing.T, c *sim.Cluster, g game.Game) {
	t.Helper()
	if v, err := pushFile(t, c, sim.ModuleOf(g)); err != nil || !v.Default || v.Nodes != len(c.Nodes) {
		t.Fatal(v, err)
	}
}

func request[Reply any](t *testing.T, c *sim.Cluster, r sim.Request[Reply]) (Reply, error) {
	t.Helper()
	return answerTo(t, c, func(done func(Reply, error)) { sim.Call(c, r, done) })
}

func remove(t *testing.T, c *sim.Cluster, g game.Game) {
	t.Helper()
	v, err := request(t, c, func(ctx context.Context, n *core.Core) (api.GameVersion, error) {
		return n.Games.Remove(ctx, "", api.GameRef{Game: g.Name, Version: g.Version})
	})
	if err != nil || v.Status != "removed" {
		t.Fatal(v, err)
	}
}

func newMatchesGet(t *testing.T, c *sim.Cluster, g game.Game) {
	t.Helper()
	for range 6 {
		m, _ := answerTo(t, c, func(done func(*sim.Match, error)) {
			c.Create(api.Create{ID: strings.ReplaceAll(c.Now().String(), ".", "-"), Settings: api.Settings{Game: g.Name}}, func(m *sim.Match) { done(m, nil) })
		})
		runs(t, m, g.Version)
		m.End()
	}
}

func TestNewMatchesGetTheLastPushAtOnce(t *testing.T) {
	c := withModules(t, 1)
	push(t, c, arenaB)
	newMatchesGet(t, c, arenaB)
	m := playing(t, c, api.Settings{Game: arena.Game.Name}, sim.Player{})
	c.Push(sim.ModuleOf(arenaA), func(api.GameVersion, error) {})
	c.RunUntil(time.Minute, func() bool { return slices.ContainsFunc(c.Nodes, func(n *sim.Node) bool { return n.Has(arenaA) }) })
	newMatchesGet(t, c, arenaB) // the other nodes are still compiling
	push(t, c, arenaA)
	newMatchesGet(t, c, arenaA)
	push(t, c, arenaB)
	newMatchesGet(t, c, arenaB)
	remove(t, c, arenaB)
	newMatchesGet(t, c, arenaA)
	remove(t, c, arenaA)
	newMatchesGet(t, c, arena.Game)
	runs(t, m, arenaB.Version)
	finish(t, m)
}

func TestOneOfTwoRacingPushesWins(t *testing.T) {
	for seed := range uint64(10) {
		c := withModules(t, seed)
		codes := map[string]string{}
		for _, build := range []string{"first", "second"} {
			c.Push(append(sim.ModuleOf(arenaA), build...), func(_ api.GameVersion, err error) { codes[build] = api.Code(err) })
		}
		c.After(c.Between(0, 5*time.Second), func() { c.Nodes[seed%3].Crash(time.Second, false) })
		c.RunUntil(time.Minute, func() bool { return len(codes) == 2 })
		loser := map[string]string{protocol.Conflict + "/": "first", "/" + protocol.Conflict: "second"}[codes["first"]+"/"+codes["second"]]
		if loser == "" || c.Err() != nil {
			t.Fatal(codes, c.Err())
		}
		remove(t, c, arenaA)
		for _, file := range [][]byte{append(sim.ModuleOf(arenaA), loser...), sim.ModuleOf(arena.Game)} {
			if _, err := pushFile(t, c, file); api.Code(err) != protocol.Conflict {
				t.Errorf("%q gives %v", file, err)
			}
		}
	}
}

func TestATakeoverNeverWaitsForTheCompiler(t *testing.T) {
	c := withModules(t, 1)
	push(t, c, arenaA)
	m := playing(t, c, api.Settings{Game: arena.Game.Name}, sim.Player{})
	remove(t, c, arenaA) // the match still needs it
	for range 4 {
		dead, at := m.Owner(), c.Now()
		m.Crash(100 * ms)
		if !c.RunUntil(800*ms, func() bool { return m.Owner() != dead && m.Master().Ticking() }) {
			t.Fatal("the match has stood still for", c.Now()-at)
		}
		if c.RunUntil(time.Minute, dead.Serving); !dead.Has(arenaA) {
			t.Fatal("a node is in service before it has compiled the game")
		}
		c.Run(3 * time.Second)
	}
	finish(t, m)
}

func TestARemovedModuleStaysWhileItIsNeeded(t *testing.T) {
	c := withModules(t, 1)
	stored := func(g game.Game) bool {
		_, err := request(t, c, func(ctx context.Context, n *core.Core) (found bool, err error) {
			_, err = n.Games.Module(ctx, registry.HashOf(sim.ModuleOf(g)).Bytes())
			if errors.Is(err, registry.ErrNotFound) {
				return false, api.Errorf(protocol.NotFound, "")
			}
			return true, err
		})
		return err == nil
	}
	push(t, c, arenaB)
	push(t, c, arenaA)
	settings := api.Settings{Game: arena.Game.Name, Version: arenaA.Version, MinPlayers: new(0), Options: []byte(endless)}
	m := playing(t, c, settings)
	remove(t, c, arenaA)
	remove(t, c, arenaB)
	if _, err := upgradeTo(t, m, arenaB.Version); api.Code(err) != protocol.Invalid || !strings.Contains(err.Error(), "removed") {
		t.Error("an upgrade to a removed version gives", err)
	}
	for _, n := range c.Nodes { // only the journal knows of the match now
		n.Crash(time.Second, false)
	}
	c.Run(time.Minute)
	if n := m.Owner(); !n.Serving() || !n.Has(arenaA) || n.Has(arenaB) || m.Ending() != nil {
		t.Fatal("after a restart, the match does not run, or a version is loaded that nothing needs")
	}
	finish(t, m)
	c.Run(time.Minute)
	if again, err := request(t, c, func(ctx context.Context, n *core.Core) (api.Match, error) {
		return n.Matches.Create(ctx, "", api.Create{ID: m.ID(), Settings: settings})
	}); err != nil || again.Status != "ended" {
		t.Error("a repeat of the request that made the match gives", again, err)
	}
	c.Run(6 * time.Minute)
	if slices.ContainsFunc(c.Nodes, func(n *sim.Node) bool { return n.Has(arenaA) }) || !stored(arenaA) || stored(arenaB) {
		t.Errorf("a version is still loaded, or the journal's is stored: %v, or the unused one is: %v", stored(arenaA), stored(arenaB))
	}
	push(t, c, arenaB)
	newMatchesGet(t, c, arenaB)
}

func TestAModuleCannotTakeTheNameOfAWaitingMatchsGame(t *testing.T) {
	have := protocol.Games{arena.Game, arenaA}
	c := clusterOf(t, sim.ClusterConfig{Seed: 1, Games: have, GamesOf: func(int) protocol.Games { return have }, Modules: protocol.Games{arenaA}, AnyNode: true})
	restart := func(games ...game.Game) {
		have = games
		for _, n := range c.Nodes {
			n.Crash(time.Second, false)
		}
		c.Run(10 * time.Second)
	}
	m := playing(t, c, api.Settings{Game: arena.Game.Name, Version: arenaA.Version, MinPlayers: new(0)})
	restart(arena.Game)
	if _, err := pushFile(t, c, sim.ModuleOf(arenaA)); api.Code(err) != protocol.Conflict {
		t.Fatal("a push gives", err)
	}
	restart(arena.Game, arenaA)
	runs(t, m, arenaA.Version)
	finish(t, m)
}

func TestAnUpgradeDoesNotTakeTheModuleFromPlayersWhoRunIt(t *testing.T) {
	c := withModules(t, 1)
	_, err := request(t, c, func(ctx context.Context, n *core.Core) (api.GameVersion, error) {
		return n.Games.Provide(ctx, api.Module{Code: sim.ModuleOf(arenaA), Public: true})
	})
	if err != nil {
		t.Fatal(err)
	}
	push(t, c, arenaB)
	for _, want := range []struct{ replication, code, version string }{{"inputs", protocol.Invalid, arenaA.Version}, {"state", "", arenaB.Version}} {
		m := playing(t, c, api.Settings{Game: arena.Game.Name, Version: arenaA.Version, Scheme: api.Scheme{Replication: want.replication}, MinPlayers: new(0)})
		if _, err := upgradeTo(t, m, arenaB.Version); api.Code(err) != want.code {
			t.Errorf("under %s replication an upgrade gives %v", want.replication, err)
		}
		runs(t, m, want.version)
		m.End()
	}
}

func TestANodeThatHasNotReadTheRegistryDeniesNoVersion(t *testing.T) {
	c := withModules(t, 1)
	push(t, c, arenaA)
	alone := c.Nodes[2]
	alone.Crash(time.Second, false)
	c.Partition(15*time.Second, alone.Host)
	c.Run(15*time.Second + time.Millisecond)
	if !alone.Serving() || alone.Has(arenaA) {
		t.Fatal("the node does not serve, or has read the registry")
	}
	var errs []error
	for i := range 12 {
		sim.Call(c, func(ctx context.Context, n *core.Core) (api.Match, error) {
			return n.Matches.Create(ctx, "", api.Create{ID: string(rune('a' + i)), Settings: api.Settings{Game: "arena", Version: "a"}})
		}, func(_ api.Match, err error) { errs = append(errs, err) })
	}
	if !c.RunUntil(time.Minute, func() bool { return len(errs) == 12 }) || errors.Join(errs...) != nil {
		t.Error(errs)
	}
}
