package sim_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/game/plaza"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/protocol/player"
	"github.com/tickmesh/tickmesh/internal/sim"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

func clusterOf(t *testing.T, config sim.ClusterConfig) *sim.Cluster {
	t.Helper()
	config.Nodes = sim.Nodes
	c, err := sim.NewCluster(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		c.Close()
		if t.Failed() {
			t.Log("the history:\n", c.Log())
		}
	})
	return c
}

// answerTo lets time pass until a request has been answered.
func answerTo[Reply any](t *testing.T, c *sim.Cluster, ask func(done func(Reply, error))) (reply Reply, err error) {
	t.Helper()
	answered := false
	ask(func(r Reply, e error) { reply, err, answered = r, e, true })
	if !c.RunUntil(time.Minute, func() bool { return answered }) {
		t.Fatal("a request has no answer")
	}
	return reply, err
}

// playing makes a match, and has its players play for some seconds.
func playing(t *testing.T, c *sim.Cluster, s api.Settings, players ...sim.Player) *sim.Match {
	t.Helper()
	switch s.Game {
	case arena.Game.Name:
		s.Options = json.RawMessage(endless)
	case plaza.Game.Name:
		s.Options = json.RawMessage(`{"grid":2,"metres":2,"items":2,"trail":true}`)
	}
	m, _ := answerTo(t, c, func(done func(*sim.Match, error)) {
		c.Create(api.Create{ID: fmt.Sprint("m", c.Now().Microseconds()), Settings: s}, func(m *sim.Match) { done(m, nil) })
	})
	for i, p := range players {
		p.Node, p.Link = i, parse(t, usualLink)
		m.Join(p)
	}
	if !m.Started(time.Minute) {
		t.Fatal("the match does not start")
	}
	playAll(m, 3*time.Second)
	m.Run(time.Second)
	return m
}

func upgradeTo(t *testing.T, m *sim.Match, version string) (api.Match, error) {
	t.Helper()
	return answerTo(t, m.Cluster, func(done func(api.Match, error)) { m.Upgrade(version, done) })
}

func runs(t *testing.T, m *sim.Match, version string) {
	t.Helper()
	if all := m.Versions(); slices.ContainsFunc(all, func(v string) bool { return v != version }) || m.Ending() != nil {
		t.Fatalf("the zones have the versions %q and the ending %v, and should run %s", all, m.Ending(), version)
	}
}

var (
	firstArena = api.Settings{Game: arena.Game.Name, Version: arena.Game.Version}
	firstPlaza = api.Settings{Game: plaza.Game.Name, Version: plaza.Game.Version}
)

func TestPlayersFollowAnUpgrade(t *testing.T) {
	eachMode(t, true, func(t *testing.T, config sim.Config) {
		next := sim.Revise(arena.Game, "next", nil)
		next.Reckoning.Heartbeat = 400 * ms
		games := protocol.Games{arena.Game, next}
		s := firstArena
		s.Mode, s.Replication = string(config.Zone.Mode), map[bool]string{true: "state", false: "inputs"}[config.StateReplication]
		var gap time.Duration
		m := playing(t, clusterOf(t, sim.ClusterConfig{Seed: 1, Games: games}), s, sim.Player{}, sim.Player{}, sim.Player{Spectator: true})
		m.Every(ms, func() bool {
			if !m.Master().Ticking() {
				gap += ms
			}
			return m.Upgrades() == 0 || !m.Master().Ticking()
		})
		reply, err := upgradeTo(t, m, "next")
		if err != nil || reply.Upgraded == nil || reply.Upgraded.From != arena.Game.Version || reply.Upgraded.Tick == 0 {
			t.Fatal(reply, err)
		}
		if again, err := upgradeTo(t, m, "next"); err != nil || *again.Upgraded != *reply.Upgraded || again.Epoch != reply.Epoch {
			t.Error("a repeat gives", again, err)
		}
		checked := m.Clients[0].Session.Stats.HashesChecked
		m.Run(2 * time.Second)
		for _, c := range m.Clients {
			if i := c.Session.Info(); i.Spec.GameVersion != "next" || c.Reconnects() > 0 || c.Over() || len(c.Session.View(c.Now())) == 0 {
				t.Errorf("%s has version %s after %d reconnections: %v", c.Name(), i.Spec.GameVersion, c.Reconnects(), c.Session.Refusal())
			}
		}
		if !config.StateReplication && m.Clients[0].Session.Stats.HashesChecked == checked || gap > m.Zone().Tick {
			t.Errorf("no hash was checked after the upgrade, or the zone stood still for %v", gap)
		}
		finish(t, m)
		if state, err := master.ReadState(games, m.Records()); err != nil || !state.Playable() || state.Spec.GameVersion != "next" {
			t.Error("the journal cannot be followed across the upgrade:", err)
		}
		for _, record := range m.Records() { // as a takeover begins
			r := new(pb.Record)
			if state, _ := master.ReadState(games, [][]byte{record}); r.UnmarshalVT(record) == nil && r.Checkpoint != nil && state.Hash != r.Checkpoint.Hash {
				t.Errorf("an epoch that begins at tick %d has another hash than its state", r.Last)
			}
		}
		games[1] = sim.Revise(arena.Game, "other", nil)
		games[1].Version = "next"
		if _, err := master.ReadState(games, m.Records()); !strings.Contains(fmt.Sprint(err), fmt.Sprintf("tick %d has the hash", reply.Upgraded.Tick)) {
			t.Error("another conversion gives", err)
		}
	})
}

func TestAClientWithoutTheNewVersionIsTold(t *testing.T) {
	unknown := 0
	old := sim.Player{Game: &arena.Game, Hooks: player.Hooks{Action: func(_ time.Duration, p player.Progress) {
		if p.Stage == player.Unknown {
			unknown++
		}
	}}}
	m := playing(t, clusterOf(t, sim.ClusterConfig{Seed: 1, Games: protocol.Games{arena.Game, sim.Revise(arena.Game, "next", nil)}}), firstArena, old,
		sim.Player{Tamper: func(up *pb.Up) { // as in 0.1.0
			for _, g := range up.Hello.GetGames() {
				g.FollowsUpgrades = false
			}
		}})
	if _, err := upgradeTo(t, m, "next"); err != nil {
		t.Fatal(err)
	}
	m.Run(time.Second)
	for _, c := range m.Clients {
		if r := c.Session.Refusal(); r.GetReason() != protocol.WrongGame || !strings.Contains(r.Detail, `upgraded from arena version`) || unknown > 0 {
			t.Errorf("%s is told %v, and not the fate of %d actions", c.Name(), r, unknown)
		}
	}
	finish(t, m)
}

// unreadable cannot read what it writes.
type unreadable struct{ game.State }

func (u unreadable) Upgrade(_ string, state []byte) error  { return u.UnmarshalBinary(state) }
func (u unreadable) AppendBinary(b []byte) ([]byte, error) { return append(b, 1), nil }

func TestAFailedUpgradeLeavesTheMatchAlone(t *testing.T) {
	version := func(name string, g game.Game, change func(*game.Game)) game.Game {
		g.Version, g.UpgradesFrom = name, []string{arena.Game.Version}
		change(&g)
		return g
	}
	games := protocol.Games{arena.Game,
		sim.Revise(arena.Game, "error", func(game.Setup, []byte) error { return errors.New("no \xff such field") }),
		sim.Revise(arena.Game, "panic", func(game.Setup, []byte) error { panic("out of range") }),
		version("stranger", arena.Game, func(g *game.Game) { g.UpgradesFrom = []string{"0"} }),
		version("small", arena.Game, func(g *game.Game) { g.MaxPlayers = 1 }),
		version("step", *arenaWith(func(*game.Step) { panic("in Step") }), func(*game.Game) {}),
		version("new", arena.Game, func(g *game.Game) { g.New = func(game.Setup) (game.State, error) { panic("in New") } }),
		version("level", arena.Game, func(g *game.Game) { g.Level = func(game.Setup) ([]byte, error) { panic("in Level") } }),
		version("unreadable", arena.Game, func(g *game.Game) {
			g.New = func(s game.Setup) (game.State, error) {
				state, err := arena.Game.New(s)
				return unreadable{state}, err
			}
		}),
		version("blind", arena.Game, func(g *game.Game) {
			g.New = func(s game.Setup) (game.State, error) {
				state, err := arena.Game.New(s)
				return struct{ game.State }{state}, err
			}
		})}
	m := playing(t, clusterOf(t, sim.ClusterConfig{Seed: 1, Games: games}), firstArena, sim.Player{})
	for version, cause := range map[string]string{"error": "such field", "panic": "out of range", "stranger": `upgrades from ["0"]`, "small": "room for 1 players",
		"new": "in New", "level": "in Level", "step": "in Step", "unreadable": "UnmarshalBinary", "blind": "entity view", "none": "version:", "": "version:"} {
		if _, err := upgradeTo(t, m, version); api.Code(err) != protocol.Invalid || !strings.Contains(err.Error(), cause) {
			t.Errorf("version %q gives %v", version, err)
		}
	}
	if runs(t, m, arena.Game.Version); m.Frame().Epoch != 1 {
		t.Error("the match was interrupted")
	}
	finish(t, m)
}

// failsAfterTrial passes the trial in a zone, and then fails there.
func failsAfterTrial(g game.Game, version, zone string) game.Game {
	tries := 0
	return sim.Revise(g, version, func(s game.Setup, _ []byte) error {
		if s.Zone == zone {
			if tries++; tries > 1 {
				return errors.New("not this tick")
			}
		}
		return nil
	})
}

func TestAnUpgradeThatFailsAfterItsTrialChangesNoZone(t *testing.T) {
	zones, err := plaza.Game.Zones(game.Setup{Options: []byte(`{"grid":2}`)})
	if err != nil {
		t.Fatal(err)
	}
	for zone, s := range map[string]api.Settings{"": firstArena, game.MainZone: firstPlaza, zones[len(zones)-1].Name: firstPlaza} {
		t.Run(s.Game+zone, func(t *testing.T) {
			g := map[string]game.Game{firstArena.Game: arena.Game, firstPlaza.Game: plaza.Game}[s.Game]
			games := protocol.Games{g, failsAfterTrial(g, "bad", zone), sim.Revise(g, "good", nil)}
			m := playing(t, clusterOf(t, sim.ClusterConfig{Seed: 1, Games: games}), s, sim.Player{}, sim.Player{})
			if _, err := upgradeTo(t, m, "bad"); api.Code(err) != protocol.Invalid || !strings.Contains(err.Error(), "not this tick") {
				t.Fatal(err)
			}
			m.Run(time.Second)
			if runs(t, m, g.Version); !m.Master().Ticking() || m.Frame().Epoch != 2 {
				t.Fatal("the match has not gone on in the next epoch")
			}
			if _, err := upgradeTo(t, m, "good"); err != nil {
				t.Fatal(err)
			}
			runs(t, m, "good")
			finish(t, m)
		})
	}
}

func TestAnUpgradeOutlivesACrashAtAnyMoment(t *testing.T) {
	for _, s := range []api.Settings{firstArena, firstPlaza} {
		for i := range 18 {
			t.Run(fmt.Sprint(s.Game, i), func(t *testing.T) {
				games := protocol.Games{arena.Game, plaza.Game, sim.Revise(arena.Game, "next", nil), sim.Revise(plaza.Game, "next", nil)}
				m := playing(t, clusterOf(t, sim.ClusterConfig{Seed: uint64(i), Games: games}), s, sim.Player{}, sim.Player{})
				victim, step := m.Owner(), 600*time.Microsecond
				if s.Game == plaza.Game.Name {
					victim, step = m.Nodes[i%len(m.Nodes)], 3*ms
				}
				m.After(time.Duration(i)*step, func() { victim.Crash(2*time.Second, i%2 == 0) })
				if _, err := upgradeTo(t, m, "next"); err != nil {
					t.Fatal(err)
				}
				m.Run(3 * time.Second)
				if runs(t, m, "next"); m.Upgrades() != 1 {
					t.Error(m.Upgrades(), "upgrades")
				}
				finish(t, m)
			})
		}
	}
}

func TestOnlyANodeWithTheNewVersionTakesOver(t *testing.T) {
	next := sim.Revise(arena.Game, "next", nil)
	have := []protocol.Games{{arena.Game, next}, {arena.Game, next}, {arena.Game, next}}
	c := clusterOf(t, sim.ClusterConfig{Seed: 1, Games: have[0], GamesOf: func(node int) protocol.Games { return have[node] }})
	s := firstArena
	s.MinPlayers = new(0)
	m := playing(t, c, s)
	owner := int(m.Owner().Host)
	older, newer := c.Nodes[(owner+1)%3], c.Nodes[(owner+2)%3]
	have[older.Host], have[newer.Host] = have[0][:1], have[0][1:]
	for _, n := range []*sim.Node{older, newer} {
		n.Crash(ms, false)
		c.Run(2 * time.Second)
	}
	c.OnClaim = func(n *sim.Node) {
		if n == older {
			t.Error("a node without the version has claimed the match")
		}
	}
	// The owner dies before the directory has heard of the upgrade.
	m.Upgrade("next", func(api.Match, error) {})
	c.RunUntil(time.Second, func() bool { return m.Upgrades() > 0 })
	m.Crash(time.Hour)
	if !c.RunUntil(10*time.Second, func() bool { return m.Owner() == newer && m.Master().Ticking() }) {
		t.Fatal("the match has not gone to the node that has its version")
	}
	finish(t, m)
}
