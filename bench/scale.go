//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/sim/play"
	"github.com/tickmesh/tickmesh/internal/tools/bots"
)

// scaleCmd plays on a lone node and on a cluster at the same time, so that a machine whose speed varies slows both.
type scaleCmd struct {
	Series
	Nodes   int    `default:"3" help:"Of the cluster: 3 or more."`
	Players int    `default:"152" help:"On each node: a multiple of 8."`
	Runs    int    `default:"3" help:"Of each way to connect."`
	Only    string `enum:",direct,in-turn" default:"" help:"Measure one way to connect: direct or in-turn."`
	Binary  string `type:"existingfile" placeholder:"FILE" help:"The tickmesh to measure (default: one built from this tree)."`
	Profile string `placeholder:"PREFIX" help:"Save the profiles of the cluster's first node, which itself costs a little."`
}

// A side is the lone node, or the cluster.
type side struct {
	nodes      *nodes
	conn       *nats.Conn
	run        *runCmd
	rest, idle sample
}

// A pair is one run of both sides.
type pair struct{ lone, cluster Result }

func (c *scaleCmd) Run(ctx context.Context) (err error) {
	switch {
	case c.Nodes < 3:
		return fmt.Errorf("nodes: a cluster has 3 or more, not %d", c.Nodes)
	case c.Players < 1 || c.Players%matchSize != 0:
		return fmt.Errorf("players: %d do not make whole matches of %d", c.Players, matchSize)
	case c.Runs < 1 || c.Duration < time.Second:
		return errors.New("it takes at least one run, of at least a second")
	case c.Binary == "":
		if c.Binary, err = build(ctx); err != nil {
			return err
		}
	}
	var sides []*side
	for _, count := range []int{1, c.Nodes} {
		s := &side{run: c.with(count * c.Players)}
		if s.nodes, err = startNodes(ctx, c.Binary, count); err != nil {
			return err
		}
		defer s.nodes.stop()
		if s.conn, err = nats.Connect(s.nodes.natsURL); err != nil {
			return err
		}
		defer s.conn.Close()
		s.run.Nodes, sides = count, append(sides, s)
	}
	_ = pause(ctx, settleFor) // the window reports an interruption
	if err := together(sides, func(_ int, s *side) (err error) {
		s.rest, s.idle, err = window(ctx, s.nodes, idleFor)
		return err
	}); err != nil {
		return err
	}
	pairs := map[string][]pair{}
	for range c.Runs {
		for _, way := range []string{"direct", "in-turn"} {
			if c.Only != "" && c.Only != way {
				continue
			}
			sides[1].run.Direct = way == "direct"
			if c.Profile != "" {
				sides[1].run.Profile = c.Profile + "." + way
			}
			p, err := c.playBoth(ctx, sides)
			if err != nil {
				return err
			}
			fmt.Fprintf(os.Stderr, "%s: %.0f µs against %.0f on one node, at %.1f and %.1f ticks a second\n", way, p.cluster.CPU, p.lone.CPU, p.cluster.Hz, p.lone.Hz)
			pairs[way] = append(pairs[way], p)
		}
	}
	return c.print(pairs)
}

func together(sides []*side, step func(int, *side) error) error {
	var all errgroup.Group
	for i, s := range sides {
		all.Go(func() error { return step(i, s) })
	}
	return all.Wait()
}

// playBoth measures once the bots of both sides have warmed up.
func (c *scaleCmd) playBoth(ctx context.Context, sides []*side) (pair, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var playing, over sync.WaitGroup
	var reports [2]play.Report
	var failures [2]error
	var results [2]Result
	// The first match may begin well before the last, and must play to the end of the window.
	duration := warmUp + c.Duration + admitWithin + time.Duration(c.Nodes*c.Players)*4*time.Millisecond
	for i, s := range sides {
		playing.Add(1)
		over.Go(func() {
			begin := sync.OnceFunc(playing.Done)
			defer begin()
			reports[i], failures[i] = s.play(ctx, duration, begin)
			if failures[i] != nil {
				cancel(failures[i])
			}
		})
	}
	playing.Wait()
	_ = pause(ctx, warmUp)
	err := together(sides, func(i int, s *side) error {
		go s.run.profile(s.nodes)
		from, to, err := window(ctx, s.nodes, c.Duration)
		results[i] = s.run.result(s.rest, s.idle, from, to)
		return err
	})
	if err != nil {
		cancel(err)
	}
	over.Wait()
	for i, r := range reports {
		results[i].P99, results[i].Elsewhere = r.Latency.Confirm.P99, r.Elsewhere
		err = cmp.Or(err, failures[i], r.Err())
	}
	return pair{results[0], results[1]}, err
}

func (s *side) play(ctx context.Context, duration time.Duration, begin func()) (play.Report, error) {
	r := s.run
	return bots.Run(ctx, bots.Options{NATS: s.conn, Games: []game.Game{r.game}, Matches: r.Players / matchSize, Players: matchSize,
		Settings: api.Settings{Game: r.game.Name, Scheme: api.Scheme{Mode: r.Mode, Replication: r.Replication, Tick: r.Tick.String()}},
		Seed:     1, Inputs: r.Inputs, Duration: duration, Simulate: r.Players/simulateOneIn + 1, Direct: r.Direct, OwnSockets: true},
		func(p bots.Progress) {
			if p.Stage >= bots.Playing {
				begin()
			}
		})
}

var scaleColumns = []column{
	{"CPU, µs", func(r Result) float64 { return r.CPU }}, netCPU, confirm,
	{"wake-ups", func(r Result) float64 { return r.WakeUps }},
	{"NATS messages", func(r Result) float64 { return r.Messages }},
	{"their bytes", func(r Result) float64 { return r.MessageBytes }},
	{"journal appends", func(r Result) float64 { return r.Appends }}, journal,
	{"an idle node, % of a core", func(r Result) float64 { return r.IdleCPU }},
}

// print leaves out the runs in which either side missed its tick rate. A ratio is the median of the runs' own ratios.
func (c *scaleCmd) print(pairs map[string][]pair) (err error) {
	fmt.Print("Costs and counts are per player-second.\n\n| nodes | on another node than their match | CPU against one node |")
	rule := "|---|---|---|"
	for _, col := range scaleColumns {
		fmt.Printf(" %s |", col.title)
		rule += "---|"
	}
	fmt.Println("\n" + rule)
	for _, way := range []string{"direct", "in-turn"} {
		held := slices.DeleteFunc(slices.Clone(pairs[way]), func(p pair) bool { return !p.lone.held(usualTick) || !p.cluster.held(usualTick) })
		if missed := len(pairs[way]) - len(held); missed > 0 {
			err = errors.Join(err, fmt.Errorf("%s: %d of %d runs missed their tick rate, and do not count", way, missed, len(pairs[way])))
		}
		if len(held) == 0 {
			continue
		}
		printSide("1", held, c.Players, func(p pair) Result { return p.lone })
		printSide(fmt.Sprintf("%d, %s", c.Nodes, way), held, c.Nodes*c.Players, func(p pair) Result { return p.cluster })
	}
	return err
}

func printSide(name string, pairs []pair, players int, of func(pair) Result) {
	median := func(value func(pair) float64) float64 {
		var values []float64
		for _, p := range pairs {
			values = append(values, value(p))
		}
		slices.Sort(values)
		return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
	}
	fmt.Printf("| %s | %.0f%% | %.2f |", name, median(func(p pair) float64 { return 100 * float64(of(p).Elsewhere) / float64(players) }),
		median(func(p pair) float64 { return of(p).CPU / p.lone.CPU }))
	for _, col := range scaleColumns {
		value, digits := median(func(p pair) float64 { return col.of(of(p)) }), 2
		if value >= 100 {
			digits = 0
		} else if value >= 10 {
			digits = 1
		}
		fmt.Printf(" %.*f |", digits, value)
	}
	fmt.Println()
}
