package lab

import (
	"context"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
)

// rows returns the table: a heading, and then a row for each figure, with a column for each run.
func (r *Result) rows() (rows [][]string) {
	row := func(name string, cell func(*Run) string) {
		cells := []string{name}
		for _, run := range r.all() {
			cells = append(cells, cell(run))
		}
		rows = append(rows, cells)
	}
	latency := func(name string, of func(*Run) Percentiles) {
		row(name+", ms (p50/p95/p99)", func(r *Run) string {
			if p := of(r); p.Count > 0 {
				return fmt.Sprintf("%.0f/%.0f/%.0f", p.P50, p.P95, p.P99)
			}
			return "-"
		})
	}
	row("", (*Run).name)
	latency("response", func(r *Run) Percentiles { return r.Latency.Response })
	latency("confirm", func(r *Run) Percentiles { return r.Latency.Confirm })
	latency("remote", func(r *Run) Percentiles { return r.Latency.Remote })
	latency("key event", func(r *Run) Percentiles { return r.Latency.KeyEvent })
	row("commands dropped", func(r *Run) string { return fmt.Sprintf("%d of %d", r.dropped(), r.Commands.Issued) })
	row("stalled, ms", func(r *Run) string { return fmt.Sprintf("%.0f", r.Stalled) })
	row("longest gap, ms", func(r *Run) string { return fmt.Sprintf("%.0f", r.LongestGap) })
	row("rollbacks in clients (deepest)", func(r *Run) string { return fmt.Sprintf("%d (%d)", r.Rollbacks.Count, r.Rollbacks.MaxDepth) })
	row("rollbacks in the zone", func(r *Run) string { return fmt.Sprint(r.ZoneRollbacks) })
	row("position error (present/drawn)", func(r *Run) string {
		if e := r.PositionError; e != nil {
			return fmt.Sprintf("%.1f/%.1f", e.Present, e.Drawn)
		}
		return "-"
	})
	row("bytes a second (up/down)", func(r *Run) string { return fmt.Sprintf("%.0f/%.0f", r.Bytes.Up, r.Bytes.Down) })
	if r.plan.Mesh {
		row("bytes a second to mates", func(r *Run) string { return fmt.Sprintf("%.0f", r.MeshBytes) })
	}
	row("states in the zone (bytes)", func(r *Run) string { return fmt.Sprintf("%d (%d)", r.Snapshots.States, r.Snapshots.Bytes) })
	row("clock error, ms (p99)", func(r *Run) string { return fmt.Sprintf("%.1f", r.ClockError.P99) })
	row("desyncs", func(r *Run) string { return fmt.Sprint(r.Desyncs) })
	return rows
}

// setting says what was played.
func (r *Result) setting() string {
	p, replication := r.plan, "inputs"
	if p.StateReplication {
		replication = "state"
	}
	links := strings.Join(slices.Compact(slices.Clone(p.Links)), " and ")
	if p.Mesh {
		links += ", with " + p.MateLink + " between mates"
	}
	return fmt.Sprintf("%s with %s replicated, %d x %d players for %v, seed %d, on %s",
		p.Game.Name, replication, p.Matches, p.Players, p.Duration, p.Seed, links)
}

// String returns the table and the advice, for people to read.
func (r *Result) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s\n\n", r.setting())
	w := tabwriter.NewWriter(&b, 0, 0, 3, ' ', 0)
	for _, row := range r.rows() {
		fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	_ = w.Flush() // a strings.Builder does not fail
	fmt.Fprintf(&b, "\n%s\n", strings.Join(r.Advice.Reasons, "\n"))
	return b.String()
}

//go:embed page.html
var pageText string

// WriteHTML writes one page, which needs no other file, with the advice, the table and the Plots.
func (r *Result) WriteHTML(ctx context.Context, w io.Writer) error {
	plots, err := r.Plots(ctx)
	if err != nil {
		return err
	}
	// A chart escapes every text that it draws.
	page, err := template.New("").Funcs(template.FuncMap{"svg": func(p Plot) template.HTML { return template.HTML(p.SVG) }}).Parse(pageText)
	if err != nil {
		return err
	}
	rows := r.rows()
	return page.Execute(w, map[string]any{"Game": r.plan.Game.Name, "Setting": r.setting(), "Advice": r.Advice,
		"Faults": r.Err(), "Head": rows[0], "Rows": rows[1:], "Plots": plots})
}
