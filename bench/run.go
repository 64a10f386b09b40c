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
	"github.com/tickmesh/tickmesh/internal/bots"
	"github.com/tickmesh/tickmesh/internal/bots/play"
)

const (
	warmUp  = 5 * time.Second
	idleFor = 3 * time.Second
)

type runCmd struct {
	Load
	Nodes       int             `default:"1" help:"1, or 3 and more."`
	Direct      bool            `help:"Connect players to their match's node, and not to all nodes in turn."`
	Mode        string          `default:"timewarp"`
	Replication string          `default:"inputs"`
	Tick        time.Duration   `default:"40ms"`
	Link        []string        `sep:"none" placeholder:"SPEC-or-FILE"`
	At          []time.Duration `help:"Measure when the matches are this old; several may be given (default: 5s)."`
	Profile     string          `placeholder:"PREFIX" help:"Save the first node's CPU and heap profiles, which itself costs a little."`
}

func (c *runCmd) Run(ctx context.Context) error {
	binary, err := build(ctx)
	if err != nil {
		return err
	}
	results, err := c.measure(ctx, binary)
	for _, r := range results {
		if err = errors.Join(err, json.NewEncoder(os.Stdout).Encode(r)); !r.held(c.Tick) {
			err = errors.Join(err, errors.New("the run did not hold its tick rate, and does not count"))
		}
	}
	return err
}

// measure runs the bots in this process, and the nodes in their own.
func (c *runCmd) measure(ctx context.Context, binary string) (results []Result, err error) {
	cluster, err := startNodes(ctx, binary, c.Nodes)
	if err != nil {
		return nil, err
	}
	defer cluster.stop()
	conn, err := nats.Connect(cluster.natsURL)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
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
		// One bot in seven runs the game, as with Colyseus, so that the bots leave the server a core.
		report, playErr = bots.Run(ctx, bots.Options{NATS: conn, Games: []game.Game{arena.Game}, Matches: c.Players / matchSize, Players: matchSize,
			Settings: api.Settings{Mode: c.Mode, Replication: c.Replication, Tick: c.Tick.String()}, Seed: 1, Inputs: c.Inputs, Links: c.Link,
			Duration: ages[len(ages)-1] + c.Duration + 2*time.Second + time.Duration(c.Players)*2*time.Millisecond, Simulate: c.Players / 7, Direct: c.Direct},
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
		played := to.at.Sub(from.at).Seconds() * float64(c.Players)
		results = append(results, Result{
			CPU: (to.cpu - from.cpu) * 1e6 / played, Memory: (to.resident - idle.resident) / 1000 / float64(c.Players),
			Down: (to.sentBytes - from.sentBytes) / played, Hz: (to.timed - from.timed) * matchSize / played,
			OnTime: 100 * (to.onTime - from.onTime) / (to.timed - from.timed), Allocations: (to.allocations - from.allocations) / played,
			Journal: (to.disk - from.disk) / played, IdleCPU: 100 * (idle.cpu - rest.cpu) / idleFor.Seconds() / float64(c.Nodes),
		})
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
