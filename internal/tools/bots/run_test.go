package bots

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/game/plaza"
	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/runtime/retry"
	"github.com/tickmesh/tickmesh/internal/sim/play"
	"github.com/tickmesh/tickmesh/internal/testkit"
)

func TestMain(m *testing.M) { testkit.MainWithoutLeaks(m) }

var games = []game.Game{arena.Game, plaza.Game, relay.Game}

func single(t *testing.T) *nodetest.Cluster {
	t.Parallel()
	return nodetest.Start(t, 1, node.Config{}, games...)
}

// begin is Run, but waits while no node has CPU to spare for a new match.
func begin(ctx context.Context, c *nodetest.Cluster, o Options, progress func(Progress)) (r play.Report, err error) {
	o.NATS, o.Games = c.Conn, games
	if o.Match == "" {
		o.Settings.MaxDefer = "10s" // a busy machine must not make a command stale
	}
	full := func(err error) bool { return api.Code(err) == protocol.Full }
	err = retry.Policy{Every: time.Second, For: testkit.Patience, If: full}.Do(ctx, func() (err error) {
		r, err = Run(ctx, o, progress)
		return err
	})
	return r, err
}

// sound runs bots, and demands that they played without a fault.
func sound(t *testing.T, c *nodetest.Cluster, o Options, progress func(Progress)) play.Report {
	o.Duration = max(o.Duration, 2*time.Second)
	r, err := begin(t.Context(), c, o, progress)
	if err = errors.Join(err, r.Err()); err != nil || r.Commands.Executed == 0 {
		t.Errorf("%+v: %v\n%v", o.Settings, err, r)
	}
	return r
}

// soundUntil is sound, in arena, for as long as it takes the bots to measure something.
func soundUntil(t *testing.T, c *nodetest.Cluster, o Options, enough func(Progress) bool) play.Report {
	o.Duration = testkit.Patience
	finished := false
	r := sound(t, c, o, func(p Progress) {
		if !enough(p) || p.Stage != Playing || p.Report.Commands.Executed == 0 || finished {
			return
		}
		finished = true
		for _, id := range p.Report.Matches {
			if _, err := nodetest.Try(t, c.Command, api.Command{ID: id, Key: "finish", Data: []byte(arena.CommandFinish)}); err != nil {
				t.Error(err)
			}
		}
	})
	if !finished {
		t.Errorf("%+v: the bots never measured enough:\n%v", o.Settings, r)
	}
	return r
}

func TestEveryModeOnThreeNodes(t *testing.T) {
	t.Parallel()
	c := nodetest.Start(t, 3, node.Config{}, games...)
	var runs sync.WaitGroup
	for _, s := range []api.Scheme{{Mode: "bucket", Replication: "inputs"}, {Mode: "timewarp", Replication: "inputs"},
		{Mode: "trailing", Replication: "inputs"}, {Mode: "lockstep"}, {}} {
		runs.Go(func() {
			var stages []Stage
			r := soundUntil(t, c, Options{Matches: 2, Players: 3, Settings: api.Settings{Scheme: s}, Links: []string{"rtt=60ms,jitter=5ms,loss=1%"}},
				func(p Progress) bool {
					stages = append(stages, p.Stage)
					l := p.Report.Latency
					return p.Played > time.Second && l.Remote.Count > 0 && l.Response.Count > 0 && p.Report.HashesChecked > 0
				})
			l := r.Latency
			// No confirmation can beat the link's least round trip.
			if r.Connected != 6 || r.Elsewhere == 0 || l.Confirm.P50 < 50 || l.Remote.P50 < 50 || l.Response.Count == 0 ||
				l.KeyEvent.Count == 0 || r.Bytes.Up == 0 || r.Bytes.Down == 0 || r.HashesChecked == 0 ||
				slices.ContainsFunc(r.PerMatch, func(m play.MatchReport) bool { return m.Ended != "over" }) {
				t.Errorf("%+v:\n%v", s, r)
			}
			if !slices.IsSorted(stages) || !slices.Contains(stages, Playing) {
				t.Errorf("%+v: the stages were %v", s, stages)
			}
		})
	}
	runs.Wait()
	// A client passes over a node that is slow to answer it. Without Direct, two of these would be elsewhere every time.
	testkit.Await(t, "a run with every player on its match's node", func() bool {
		r := sound(t, c, Options{Players: 3, Direct: true, Simulate: -1}, nil)
		if r.HashesChecked > 0 || len(r.PerMatch) != 1 || r.PerMatch[0].Ended != "over" {
			t.Errorf("direct and blind:\n%v", r)
		}
		return r.Elsewhere == 0 || t.Failed()
	})
}

func TestAPlayerWhoseLinkIsOutAtFirstAndAtTheEnd(t *testing.T) {
	path := filepath.Join(t.TempDir(), "outages.csv")
	if err := os.WriteFile(path, []byte("t_ms,up_ms,down_ms\n0,900,900\n300,600,600\n600,300,300\n900,5,5\n"+
		"2700,1500,1500\n3000,1200,1200\n3300,900,900\n3600,600,600\n3900,300,300\n4200,5,5\n60000,5,5\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	r := sound(t, single(t), Options{Players: 2, Duration: 2 * time.Second, Settings: api.Settings{Game: "relay"}, Links: []string{path, "rtt=10ms"}}, nil)
	if len(r.PerLink) != 2 || r.PerMatch[0].Ended != "backend" {
		t.Errorf("got\n%v", r)
	}
}

func TestBotsLeaveAMatchThatIsNotTheirs(t *testing.T) {
	c := single(t)
	nodetest.Insist(t, c.Create, api.Create{ID: "theirs", Settings: api.Settings{Game: "arena", Scheme: api.Scheme{MaxDefer: "10s"}, MinPlayers: new(0)}})
	sound(t, c, Options{Match: "theirs", Players: 2}, nil)
	testkit.Await(t, "the match to run on without players", func() bool {
		m := nodetest.Insist(t, c.Get, "theirs")
		return m.Status == "running" && len(m.Players) == 0
	})
	if _, err := Run(t.Context(), Options{NATS: c.Conn, Match: "nobodys"}, nil); api.Code(err) != "not_found" {
		t.Errorf("a match that does not exist gave %v", err)
	}
}

func TestAKickedBotFailsTheRun(t *testing.T) {
	c := single(t)
	var kick sync.Once
	// The run lasts until the match is ended here, after the bot has been told and has gone.
	r, err := begin(t.Context(), c, Options{Players: 2, Duration: testkit.Patience}, func(p Progress) {
		if p.Stage >= Playing {
			kick.Do(func() {
				m := nodetest.Insist(t, c.Get, p.Report.Matches[0])
				m = nodetest.Kick(t, c.Client, m.ID, m.Players[0].Player)
				testkit.Await(t, "the bot to go", func() bool {
					status, err := c.Status(t.Context()) // its count of peers is some ticks old
					return err == nil && status.Nodes[0].Peers == 1 && nodetest.Insist(t, c.Get, m.ID).Final > m.Final+25
				})
				nodetest.Insist(t, c.End, m.ID)
			})
		}
	})
	if err != nil || r.Failures["removed"] != 1 || r.Err() == nil || r.Commands.Unaccounted != 0 {
		t.Errorf("got %v\n%v", err, r)
	}
}

func TestACancelledRunEndsItsMatches(t *testing.T) {
	c := single(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	r, err := begin(ctx, c, Options{Players: 2, Duration: time.Hour}, func(p Progress) {
		if p.Report.Commands.Executed > 0 {
			cancel()
		}
	})
	if !errors.Is(err, context.Canceled) || r.Commands.Executed == 0 {
		t.Fatalf("got %v\n%v", err, r)
	}
	testkit.Await(t, "the end", func() bool {
		m, _ := c.Get(t.Context(), r.Matches[0])
		return m.Status == "ended"
	})
}

func TestBadOptionsAreNamed(t *testing.T) {
	for want, o := range map[string]Options{
		"players: 300": {Players: 300},
		"matches: -1":  {Matches: -1},
		"duration":     {Duration: -1},
		"match: ":      {Match: "m", Settings: api.Settings{Scheme: api.Scheme{Mode: "bucket"}}},
		"mode":         {Settings: api.Settings{Scheme: api.Scheme{Mode: "warp"}}},
		"not JSON":     {Settings: api.Settings{Options: json.RawMessage("{")}},
		"an object":    {Settings: api.Settings{Options: json.RawMessage("[1]")}},
		"none.csv":     {Inputs: []string{"none.csv"}},
		"rtt":          {Links: []string{"rtt=fast"}},
	} {
		if err := o.Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q in it", err, want)
		}
	}
}

func TestSimulateIsExact(t *testing.T) {
	for limit, want := range map[int]int{-1: 0, 0: 35, 1: 1, 8: 8, 34: 34, 99: 35} {
		p, got := plan{Options: Options{Matches: 5, Players: 7, Simulate: limit}}, 0
		for n := range 35 {
			if p.simulates(n) {
				got++
			}
		}
		if got != want {
			t.Errorf("with a limit of %d, %d bots run the game", limit, got)
		}
	}
}

func TestBotsCrossZones(t *testing.T) {
	r, err := begin(t.Context(), single(t), Options{Players: 12, Teams: 3, Simulate: 4, Duration: 3 * time.Second,
		Settings: api.Settings{Game: "plaza", Options: []byte(`{"grid": 2, "metres": 3, "trail": true}`)}}, nil)
	if err = errors.Join(err, r.Err()); err != nil || r.Transfers == 0 || r.KeyEvents.Received <= r.Players || r.HashesChecked == 0 ||
		r.Commands.Executed == 0 || r.Latency.Remote.Count == 0 {
		t.Errorf("%v\n%v", err, r)
	}
}
