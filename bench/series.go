//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"
)

// Series is what every row of a table has in common.
type Series struct {
	Duration    time.Duration `default:"10s" help:"How long each row is measured."`
	Replication string        `default:"inputs"`
	Inputs      []string      `type:"existingfile" placeholder:"FILE" help:"Recorded controls (default: a model of a player)."`
}

func (s Series) with(players int) *runCmd {
	run := usual(Load{Players: players, Duration: s.Duration, Inputs: s.Inputs})
	run.Replication = s.Replication
	return run
}

var (
	netCPU      = column{"CPU less idle, µs", func(r Result) float64 { return r.NetCPU }}
	memory      = column{"added memory, kB", func(r Result) float64 { return r.Memory }}
	allocations = column{"allocations", func(r Result) float64 { return r.Allocations }}
	journal     = column{"journal bytes, all replicas", func(r Result) float64 { return r.Journal }}
	onTime      = column{"ticks within 5 ms, %", func(r Result) float64 { return r.OnTime }}
	confirm     = column{"`confirm` p99, ms", func(r Result) float64 { return r.P99 }}
)

// A table prints Markdown, each row as soon as it is measured.
type table []column

func newTable(first string, columns ...column) table {
	rule := "|---|"
	fmt.Printf("Costs and counts are per player-second, and memory is per player.\n\n| %s |", first)
	for _, c := range columns {
		fmt.Printf(" %s |", c.title)
		rule += "---|"
	}
	fmt.Println("\n" + rule)
	return columns
}

func (t table) row(name string, r Result) {
	if !r.held(usualTick) {
		name += fmt.Sprintf(" (only %.1f ticks a second: does not count)", r.Hz)
	}
	fmt.Printf("| %s |", name)
	for _, c := range t {
		digits := 1
		if c.of(r) >= 100 {
			digits = 0
		}
		fmt.Printf(" %.*f |", digits, c.of(r))
	}
	fmt.Println()
}

// rows goes on after a run that fails, as the largest may on a small machine.
func (t table) rows(ctx context.Context, sizes []int, shape func(size int) *runCmd) error {
	binary, err := build(ctx)
	if err != nil {
		return err
	}
	for _, size := range sizes {
		r, failure := shape(size).once(ctx, binary)
		if failure == nil {
			t.row(strconv.Itoa(size), r)
			continue
		}
		err = errors.Join(err, fmt.Errorf("with %d: %w", size, failure))
		if ctx.Err() != nil {
			break
		}
	}
	return err
}

type growthCmd struct {
	Series
	Players []int `default:"200,400,1000"`
}

func (c *growthCmd) Run(ctx context.Context) error {
	return newTable("players", netCPU, memory, allocations, onTime, confirm,
		column{"the bots' CPU, µs", func(r Result) float64 { return r.BotCPU }}).rows(ctx, c.Players, c.with)
}

type ageCmd struct {
	Series
	Players int             `default:"200"`
	At      []time.Duration `default:"1m,30m" help:"The ages at which to measure."`
}

func (c *ageCmd) Run(ctx context.Context) error {
	binary, err := build(ctx)
	if err != nil {
		return err
	}
	run := c.with(c.Players)
	run.At = slices.Sorted(slices.Values(c.At))
	results, err := run.measure(ctx, binary)
	t := newTable("age of the matches", netCPU, memory, allocations, onTime)
	for i, r := range results {
		t.row(run.At[i].String(), r)
	}
	return err
}

type pgoCmd struct {
	Series
	Players int    `default:"400"`
	Runs    int    `default:"3" help:"Of each build, in turn."`
	Out     string `default:"bin/default.pgo" help:"Where the profile goes. As cmd/tickmesh/default.pgo, every build uses it."`
}

func (c *pgoCmd) Run(ctx context.Context) error {
	plain, err := buildAs(ctx, "tickmesh-plain", "off")
	if err != nil {
		return err
	}
	merge := []string{"tool", "pprof", "-proto", "-output", c.Out}
	for _, replication := range []string{"inputs", "state"} {
		run := c.with(c.Players)
		run.Replication, run.Profile = replication, filepath.Join("bin", replication)
		_ = os.Remove(run.Profile + ".profile") // an old one must not stand in for one that fails
		if _, err := run.measure(ctx, plain); err != nil {
			return err
		}
		merge = append(merge, run.Profile+".profile")
	}
	if err := goTool(ctx, merge...); err != nil {
		return err
	}
	guided, err := buildAs(ctx, "tickmesh-pgo", c.Out)
	if err != nil {
		return err
	}
	t := newTable("build", netCPU, memory, confirm)
	for range c.Runs {
		for _, binary := range []string{plain, guided} {
			r, err := c.with(c.Players).once(ctx, binary)
			if err != nil {
				return err
			}
			t.row(filepath.Base(binary), r)
		}
	}
	return nil
}
