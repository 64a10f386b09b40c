//go:build linux

package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/sim/play"
	"github.com/tickmesh/tickmesh/internal/tools/bots"
)

const (
	warmUp  = 5 * time.Second
	idleFor = 3 * time.Second
	// settleFor lets a new cluster finish its elections before it is taken to be idle.
	settleFor = 3 * time.Second
	// admitWithin covers the rounds in which a new node lets its first matches start.
	admitWithin = 7 * time.Second
	usualTick   = 40 * time.Millisecond
	// One bot in seven runs the game, as with Colyseus, up to a number that leaves the nodes their CPU.
	simulateOneIn, maxSimulated = 7, 57
)

type runCmd struct {
	Load
	Nodes       int             `default:"1" help:"1, or 3 and more."`
	MatchSize   int             `default:"8"`
	Options     string          `placeholder:"JSON" help:"For arena."`
	Direct      bool            `help:"Connect players to their match's node, and not to all nodes in turn."`
	Mode        string          `default:"timewarp"`
	Replication string          `default:"inputs"`
	Tick        time.Duration   `default:"40ms"`
	Link        []string        `sep:"none" placeholder:"SPEC-or-FILE"`
	At          []time.Duration `help:"Measure when the matches are this old; several may be given (default: 5s)."`
	Profile     string          `placeholder:"PREFIX" help:"Save the first node's CPU and heap profiles, which itself costs a little."`
	Binary      string          `type:"existingfile" placeholder:"FILE" help:"The tickmesh to measure (default: one built from this tree)."`

	game      game.Game // arena, perhaps under a module's name
	serveArgs []string
}

// usual is a run with the defaults of the flags.
func usual(load Load) *runCmd {
	return &runCmd{Load: load, Nodes: 1, MatchSize: matchSize, Mode: "timewarp", Replication: "inputs", Tick: usualTick, game: arena.Game}
}

func (c *runCmd) once(ctx context.Context, binary string) (Result, error) {
	results, err := c.measure(ctx, binary)
	return append(results, Result{})[0], err
}

func (c *runCmd) Run(ctx context.Context) error {
	if c.Binary == "" {
		var err error
		if c.Binary, err = build(ctx); err != nil {
			return err
		}
	}
	c.game = arena.Game
	results, err := c.measure(ctx, c.Binary)
	for _, r := range results {
		err = errors.Join(err, json.NewEncoder(os.Stdout).Encode(r))
		if !r.held(c.Tick) {
			err = errors.Join(err, errors.New("the run did not hold its tick rate, and does not count"))
		}
	}
	return err
}

// measure runs the bots in this process, and the nodes in their own.
func (c *runCmd) measure(ctx context.Context, binary string) (results []Result, err error) {
	switch {
	case c.MatchSize < 1 || c.Players < 1 || c.Players%c.MatchSize != 0:
		return nil, fmt.Errorf("players: %d do not make whole matches of %d", c.Players, c.MatchSize)
	case c.Nodes < 1 || c.Nodes == 2:
		return nil, fmt.Errorf("nodes: a cluster has 1, or 3 and more, not %d", c.Nodes)
	case c.Duration < time.Second:
		return nil, fmt.Errorf("duration: %v is less than a second", c.Duration)
	}
	cluster, err := startNodes(ctx, binary, c.Nodes, c.serveArgs...)
	if err != nil {
		return nil, err
	}
	defer cluster.stop()
	conn, err := nats.Connect(cluster.natsURL)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if c.Nodes > 1 {
		_ = pause(ctx, settleFor) // the window reports an interruption
	}
	rest, idle, err := window(ctx, cluster, idleFor)
	if err != nil {
		return nil, err
	}
	ages := c.At
	if len(ages) == 0 {
		ages = []time.Duration{warmUp}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var report play.Report
	var playErr error
	playing, over := make(chan struct{}), make(chan struct{})
	begin := sync.OnceFunc(func() { close(playing) })
	go func() {
		defer close(over)
		defer begin()
		report, playErr = bots.Run(ctx, bots.Options{NATS: conn, Games: []game.Game{c.game}, Matches: c.Players / c.MatchSize, Players: c.MatchSize,
			Settings: api.Settings{Game: c.game.Name, Version: c.game.Version, Scheme: api.Scheme{Mode: c.Mode, Replication: c.Replication, Tick: c.Tick.String()}, Options: []byte(c.Options)}, Seed: 1, Inputs: c.Inputs, Links: c.Link,
			Duration: ages[len(ages)-1] + c.Duration + admitWithin + time.Duration(c.Players)*2*time.Millisecond, Simulate: min(c.Players/simulateOneIn+1, maxSimulated), Direct: c.Direct, OwnSockets: true},
			func(p bots.Progress) {
				if p.Stage >= bots.Playing {
					begin()
				}
			})
		cancel(cmp.Or(playErr, errors.New("the bots stopped early")))
	}()
	<-playing
	began := time.Now()
	for _, age := range ages {
		if err = pause(ctx, age-time.Since(began)); err != nil {
			break
		}
		go c.profile(cluster)
		var from, to sample
		if from, to, err = window(ctx, cluster, c.Duration); err != nil {
			break
		}
		results = append(results, c.result(rest, idle, from, to))
	}
	if err != nil {
		cancel(err)
	}
	<-over
	for i := range results {
		results[i].P99, results[i].RemoteP99, results[i].Elsewhere = report.Latency.Confirm.P99, report.Latency.Remote.P99, report.Elsewhere
	}
	return results, cmp.Or(err, playErr, report.Err())
}

// result takes the samples around a time without players, and around one with them.
func (c *runCmd) result(rest, idle, from, to sample) Result {
	seconds, players := to.at.Sub(from.at).Seconds(), float64(c.Players)
	each := func(of func(sample) float64) float64 { return (of(to) - of(from)) / seconds / players }
	idly := func(of func(sample) float64) float64 { return (of(idle) - of(rest)) / idle.at.Sub(rest.at).Seconds() }
	net := func(of func(sample) float64) float64 { return each(of) - idly(of)/players }
	cpu := func(s sample) float64 { return s.cpu }
	return Result{
		CPU: each(cpu) * 1e6, NetCPU: net(cpu) * 1e6, IdleCPU: 100 * idly(cpu) / float64(c.Nodes),
		BotCPU:       each(func(s sample) float64 { return s.botCPU }) * 1e6,
		Memory:       (to.resident - idle.resident) / 1000 / players,
		Down:         each(func(s sample) float64 { return s.sentBytes }),
		PacketsUp:    each(func(s sample) float64 { return s.packetsUp }),
		PacketsDown:  each(func(s sample) float64 { return s.packetsDown }),
		WakeUps:      each(func(s sample) float64 { return s.wakeUps }),
		Repeated:     each(func(s sample) float64 { return s.repeated }),
		Allocated:    net(func(s sample) float64 { return s.allocated }),
		Hz:           each(func(s sample) float64 { return s.timed }) * float64(c.MatchSize),
		OnTime:       100 * (to.onTime - from.onTime) / max(to.timed-from.timed, 1),
		Allocations:  net(func(s sample) float64 { return s.allocations }),
		Messages:     net(func(s sample) float64 { return s.messages }),
		MessageBytes: net(func(s sample) float64 { return s.messageBytes }),
		Appends:      each(func(s sample) float64 { return s.appends }),
		Journal:      each(func(s sample) float64 { return s.disk }),
	}
}

func window(ctx context.Context, cluster *nodes, d time.Duration) (from, to sample, err error) {
	if from, err = cluster.sample(); err == nil {
		err = pause(ctx, d)
	}
	if err == nil {
		to, err = cluster.sample()
	}
	return from, to, err
}

func (c *runCmd) profile(cluster *nodes) {
	if c.Profile == "" {
		return
	}
	for _, kind := range []string{fmt.Sprintf("profile?seconds=%.0f", c.Duration.Seconds()), "heap"} {
		profile, err := fetch(cluster.http[0] + "/debug/pprof/" + kind)
		if name, _, _ := strings.Cut(kind, "?"); err == nil {
			err = os.WriteFile(c.Profile+"."+name, profile, 0o644)
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, "no profile:", err)
		}
	}
}
