//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/tickmesh/tickmesh/internal/transport/ports"
)

type compareCmd struct {
	Load
	Runs int    `default:"3" help:"Of each contestant; the median counts."`
	Plot string `placeholder:"FILE.svg" help:"Draw the result."`
}

type contestant struct {
	name    string
	run     func(context.Context, Load) (Result, error)
	results []Result
}

type column struct {
	title string
	of    func(Result) float64
}

var columns = []column{
	{"CPU, µs per player-second", func(r Result) float64 { return r.CPU }},
	{"added memory, kB per player", func(r Result) float64 { return r.Memory }},
	{"bytes a second to a player", func(r Result) float64 { return r.Down }},
	{"confirm p99, ms", func(r Result) float64 { return r.P99 }},
}

func (c *contestant) median(col column) float64 {
	var values []float64
	for _, r := range c.results {
		values = append(values, col.of(r))
	}
	slices.Sort(values)
	return (values[len(values)/2] + values[(len(values)-1)/2]) / 2
}

func (c *compareCmd) Run(ctx context.Context) error {
	binary, err := build(ctx)
	if err := errors.Join(err, installColyseus(ctx)); err != nil {
		return err
	}
	tickmesh := func(replication string) func(context.Context, Load) (Result, error) {
		return func(ctx context.Context, load Load) (Result, error) {
			run := usual(load)
			run.Replication = replication
			return run.once(ctx, binary)
		}
	}
	all := []*contestant{{name: "Colyseus", run: runColyseus}, {name: "tickmesh, inputs", run: tickmesh("inputs")},
		{name: "tickmesh, state", run: tickmesh("state")}, {name: "floor", run: runFloor}}
	if err := takeTurns(ctx, all, c.Runs, c.Load); err != nil {
		return err
	}
	if len(all[0].results) == 0 {
		return errors.New("no run of Colyseus held its tick rate, so there is nothing to compare with")
	}
	all = slices.DeleteFunc(all, func(c *contestant) bool { return len(c.results) == 0 })
	printTable(all)
	printCounts(all)
	if c.Plot != "" {
		return os.WriteFile(c.Plot, plot(all), 0o644)
	}
	return nil
}

// takeTurns runs each contestant several times, and keeps the runs that count.
func takeTurns(ctx context.Context, all []*contestant, runs int, load Load) error {
	for range runs {
		for _, who := range all {
			r, err := who.run(ctx, load)
			if err != nil {
				return fmt.Errorf("%s: %w", who.name, err)
			}
			fmt.Fprintf(os.Stderr, "%-17s %+v\n", who.name, r)
			if r.held(usualTick) {
				who.results = append(who.results, r)
			} else {
				fmt.Fprintln(os.Stderr, "  that run did not hold its tick rate, and does not count")
			}
		}
	}
	return nil
}

func printTable(all []*contestant) {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	defer w.Flush()
	fmt.Fprint(w, "median (share of Colyseus's)\truns")
	for _, col := range columns {
		fmt.Fprint(w, "\t", col.title)
	}
	for _, who := range all {
		fmt.Fprintf(w, "\n%s\t%d", who.name, len(who.results))
		for _, col := range columns {
			fmt.Fprintf(w, "\t%.1f (%.2f)", who.median(col), who.median(col)/all[0].median(col))
		}
	}
	fmt.Fprintln(w)
}

// counts explain the CPU's figure. Only tickmesh has those after the first three.
var counts = []column{
	{"packets up", func(r Result) float64 { return r.PacketsUp }},
	{"packets down", func(r Result) float64 { return r.PacketsDown }},
	{"wake-ups", func(r Result) float64 { return r.WakeUps }},
	allocations,
	{"bytes allocated", func(r Result) float64 { return r.Allocated }},
	{"ticks executed again", func(r Result) float64 { return r.Repeated }},
	{"journal appends", func(r Result) float64 { return r.Appends }},
}

func printCounts(all []*contestant) {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	defer w.Flush()
	fmt.Fprint(w, "\nfor each player-second")
	for _, col := range counts {
		fmt.Fprint(w, "\t", col.title)
	}
	for _, who := range all {
		fmt.Fprint(w, "\n", who.name)
		for _, col := range counts {
			if n := who.median(col); n == 0 {
				fmt.Fprint(w, "\t-")
			} else {
				fmt.Fprintf(w, "\t%.1f", n)
			}
		}
	}
	fmt.Fprintln(w)
}

// plot draws a panel of bars for each column.
func plot(all []*contestant) []byte {
	const panelW, row, label, longest = 400, 24, 115, 215
	panelH := 44 + row*len(all)
	var b strings.Builder
	fmt.Fprintf(&b, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="13"><rect width="100%%" height="100%%" fill="#fff"/>`+"\n", 2*panelW, 2*panelH)
	for i, col := range columns {
		x, y, most := i%2*panelW+12, i/2*panelH+22, 0.0
		for _, who := range all {
			most = max(most, who.median(col))
		}
		fmt.Fprintf(&b, `<text x="%d" y="%d" font-weight="bold">%s</text>`+"\n", x, y, col.title)
		for _, who := range all {
			y += row
			width, colour := max(who.median(col), 0)/most*longest, "#9aa3ad"
			if strings.HasPrefix(who.name, "tickmesh") {
				colour = "#1769d1"
			}
			fmt.Fprintf(&b, `<text x="%d" y="%d">%s</text><rect x="%d" y="%d" width="%.1f" height="16" fill="%s"/><text x="%.1f" y="%d">%.0f</text>`+"\n",
				x, y, who.name, x+label, y-13, width, colour, float64(x+label+6)+width, y, who.median(col))
		}
	}
	return []byte(b.String() + "</svg>\n")
}

const colyseusDir = "bench/colyseus"

func installColyseus(ctx context.Context) error {
	cmd := exec.CommandContext(ctx, "npm", "install", "--no-audit", "--no-fund", "--no-package-lock", "--ignore-scripts", "--loglevel=error")
	cmd.Dir, cmd.Stderr = colyseusDir, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("npm install in %s: %w", colyseusDir, err)
	}
	return nil
}

// runColyseus measures Colyseus with 16-bit fields, which is its smallest state.
func runColyseus(ctx context.Context, load Load) (Result, error) {
	free, release, err := ports.Reserve(1)
	if err != nil {
		return Result{}, err
	}
	defer release()
	cmd := exec.CommandContext(ctx, "node", "load.mjs", strconv.Itoa(load.Players), strconv.Itoa(int(load.Duration.Seconds())))
	cmd.Dir, cmd.Stderr, cmd.Env = colyseusDir, os.Stderr, append(os.Environ(), "INT16=1", "PORT="+free[0])
	out, err := cmd.Output()
	if err != nil {
		return Result{}, fmt.Errorf("colyseus: %w", err)
	}
	var r struct {
		CPU     float64 `json:"cpu_us_per_player_s"`
		RSS     float64 `json:"rss_mb"`
		IdleRSS float64 `json:"idle_rss_mb"`
		Down    float64 `json:"down_bytes_per_player_s"`
		P99     float64 `json:"p99_ms"`
		Hz      float64 `json:"out_hz"`
		Up      float64 `json:"in_hz"`
		WakeUps float64 `json:"wake_ups"`
	}
	err = json.Unmarshal(out, &r)
	return Result{CPU: r.CPU, Memory: (r.RSS - r.IdleRSS) * (1 << 20) / 1000 / float64(load.Players), Down: r.Down, P99: r.P99, Hz: r.Hz,
		PacketsUp: r.Up, PacketsDown: r.Hz, WakeUps: r.WakeUps}, err
}
