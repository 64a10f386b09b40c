package lab

import (
	"context"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/tickmesh/tickmesh/internal/sim/play"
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
			p := of(r)
			return play.Figure(p.Count > 0, "%.0f/%.0f/%.0f", p.P50, p.P95, p.P99)
		})
	}
	// Nothing is known of a match that has not started.
	played := func(r *Run, format string, args ...any) string {
		return play.Figure(r.Snapshots.States > 0, format, args...)
	}
	row("", (*Run).name)
	latency("response", func(r *Run) Percentiles { return r.Latency.Response })
	latency("confirm", func(r *Run) Percentiles { return r.Latency.Confirm })
	latency("remote", func(r *Run) Percentiles { return r.Latency.Remote })
	latency("sealed", func(r *Run) Percentiles { return r.Sealed })
	latency("key event", func(r *Run) Percentiles { return r.Latency.KeyEvent })
	row("commands dropped", func(r *Run) string { return played(r, "%d of %d", r.dropped(), r.Commands.Issued) })
	row("stalled, ms", func(r *Run) string { return played(r, "%.0f", r.Stalled) })
	row("longest gap, ms", func(r *Run) string { return play.Figure(r.LongestGap > 0, "%.0f", r.LongestGap) })
	row("rollbacks in clients (deepest)", func(r *Run) string { return played(r, "%d (%d)", r.Rollbacks.Count, r.Rollbacks.MaxDepth) })
	row("rollbacks in the zone", func(r *Run) string { return played(r, "%d", r.ZoneRollbacks) })
	row("position error (present/drawn)", func(r *Run) string {
		if e := r.PositionError; e != nil {
			return fmt.Sprintf("%.1f/%.1f", e.Present, e.Drawn)
		}
		return play.Missing
	})
	row("jerk (position/degrees)", func(r *Run) string {
		if j := r.Jerk; j != nil {
			return fmt.Sprintf("%.1f/%.2f", j.Position, j.Degrees)
		}
		return play.Missing
	})
	row("bytes a second (up/down)", func(r *Run) string { return play.Figure(r.Bytes.Up > 0, "%.0f/%.0f", r.Bytes.Up, r.Bytes.Down) })
	if r.plan.Mesh {
		row("bytes a second to mates", func(r *Run) string { return play.Figure(r.Topology == "mesh", "%s", played(r, "%.0f", r.MeshBytes)) })
	}
	row("states in the zone (bytes)", func(r *Run) string { return played(r, "%d (%d)", r.Snapshots.States, r.Snapshots.Bytes) })
	row("clock error, ms (p99)", func(r *Run) string { return play.Figure(r.ClockError.Count > 0, "%.1f", r.ClockError.P99) })
	row("desyncs", func(r *Run) string { return play.Figure(r.HashesChecked > 0, "%d", r.Desyncs) })
	return rows
}

// String returns the settings, the table and the advice, for people to read.
func (r *Result) String() string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 3, ' ', 0)
	for _, s := range r.Settings {
		fmt.Fprintf(w, "%s\t%s\n", s.Name, s.Value)
	}
	fmt.Fprintln(w)
	for _, row := range r.rows() {
		fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	_ = w.Flush() // a strings.Builder does not fail
	fmt.Fprintf(&b, "\n%s\n", strings.Join(r.Advice.Reasons, "\n"))
	for _, warning := range r.Advice.Warnings {
		fmt.Fprintln(&b, "Warning:", warning)
	}
	return b.String()
}

//go:embed page.html
var pageText string

// WriteHTML writes one page, which needs no other file, with the advice, the settings, the table and the Plots.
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
	return page.Execute(w, map[string]any{"Game": r.plan.Game.Name, "Settings": r.Settings, "Advice": r.Advice,
		"Faults": r.Err(), "Head": rows[0], "Rows": rows[1:], "Plots": plots})
}
