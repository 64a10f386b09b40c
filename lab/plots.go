package lab

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/internal/sim"
	"github.com/tickmesh/tickmesh/internal/sim/link"
	"github.com/tickmesh/tickmesh/internal/sim/play"
)

// Plot is one picture of the report.
type Plot struct {
	Name    string // usable as a file name
	Caption string
	SVG     string
}

const (
	sweepFor = 15 * time.Second
	// In the timeline, one player's packets are held back from outageFrom to outageTo.
	outageFrom, outageTo, timelineFor = 2 * time.Second, 4 * time.Second, 8 * time.Second
)

var sweep = []int{20, 60, 100, 150, 200, 300, 400} // round trips, in milliseconds

// Plots draws the distributions of the runs' latencies, and plays further matches for a sweep over
// the round-trip time and for the timeline of an outage.
// It leaves out a plot for which nothing was measured.
func (r *Result) Plots(ctx context.Context) ([]Plot, error) {
	remote := func(r *Run) *play.Histogram { return r.remote }
	swept, err := r.plan.sweep(ctx)
	if err != nil {
		return nil, err
	}
	outage, err := r.plan.outage(ctx)
	return slices.Concat(
		distribution(r.Runs, "response", "Response latency", "From an action to the player's own view of it.", func(r *Run) *play.Histogram { return r.response }),
		distribution(r.Runs, "confirm", "Confirmation latency", "From an action to the frame that shows its player the result.", func(r *Run) *play.Histogram { return r.confirm }),
		distribution(r.Runs, "remote", "Remote latency", "From an action until another player draws it.", remote),
		distribution(r.MeshRuns, "remote-mesh", "Remote latency with the mesh", "From an action until a team-mate draws it, whichever way it came.", remote),
		swept, outage), err
}

func distribution(runs []Run, name, title, caption string, of func(*Run) *play.Histogram) []Plot {
	c := chart{title: title, x: "milliseconds", y: "% of actions within that time"}
	for i := range runs {
		l, h := line{mode: runs[i].Mode}, of(&runs[i])
		for percent := 0; percent < 100 && h.Percentiles().Count > 0; percent++ {
			l.points = append(l.points, [2]float64{play.Millis(h.Quantile(float64(percent) / 100)), float64(percent)})
		}
		c.lines = append(c.lines, l)
	}
	return c.plot(name, caption+" The lines end at p99.")
}

func (p *plan) sweep(ctx context.Context) ([]Plot, error) {
	const x, caption = "round trip of every player, ms", "On a model link with 5 ms of jitter and 1% loss. A line ends where its scheme drops over 5% of the commands."
	response := chart{title: "Response by round trip", x: x, y: "p95, ms"}
	remote := chart{title: "Remote latency by round trip", x: x, y: "p95, ms"}
	position := chart{title: "Position error by round trip", x: x, y: "mean, in the game's unit"}
	q := *p
	q.Matches, q.Duration = 1, min(p.Duration, sweepFor)
	for _, mode := range p.Modes {
		a, b, c := line{mode: mode}, line{mode: mode}, line{mode: mode}
		for _, rtt := range sweep {
			l, err := link.Parse(fmt.Sprintf("rtt=%dms,jitter=5ms,loss=1%%", rtt))
			if err != nil {
				return nil, err
			}
			q.links = []*link.Link{l}
			run, err := q.run(ctx, mode, nil)
			if err != nil {
				return nil, err
			}
			if run.unfit() != "" { // what is left of its commands would flatter it
				continue
			}
			if p := run.Latency.Response; p.Count > 0 {
				a.points = append(a.points, [2]float64{float64(rtt), p.P95})
			}
			if p := run.Latency.Remote; p.Count > 0 {
				b.points = append(b.points, [2]float64{float64(rtt), p.P95})
			}
			if run.PositionError != nil {
				c.points = append(c.points, [2]float64{float64(rtt), run.PositionError.Drawn})
			}
		}
		response.lines, remote.lines, position.lines = append(response.lines, a), append(remote.lines, b), append(position.lines, c)
	}
	return slices.Concat(response.plot("sweep-response", caption), remote.plot("sweep-remote", caption),
		position.plot("sweep-position", "How far the others are drawn from where they were at the moment drawn. "+caption)), nil
}

func (p *plan) outage(ctx context.Context) ([]Plot, error) {
	if p.Players == 1 {
		return nil, nil
	}
	const look, window = 5 * time.Millisecond, 80 * time.Millisecond
	c := chart{title: "One player's outage, as another feels it", x: "seconds of the match", y: "age of the newest tick, ms",
		from: outageFrom.Seconds(), to: outageTo.Seconds()}
	q := *p
	q.Matches, q.Duration = 1, timelineFor
	for _, mode := range p.Modes {
		l := line{mode: mode}
		_, err := q.run(ctx, mode, func(m *sim.Match) {
			begun, _ := m.Time()
			m.After(outageFrom-begun, func() { m.Clients[len(m.Clients)-1].Hold(outageTo - outageFrom) })
			var worst time.Duration
			m.Every(look, func() bool {
				now, running := m.Time()
				worst = max(worst, now-m.Zone().End(m.Clients[0].Session.Info().Shown))
				if now%window < look {
					l.points, worst = append(l.points, [2]float64{now.Seconds(), play.Millis(worst)}), 0
				}
				return running && now < timelineFor-window
			})
		})
		if err != nil {
			return nil, err
		}
		c.lines = append(c.lines, l)
	}
	return c.plot("outage", "The last player's packets are held back during the shaded time. The lines are the first player's."), nil
}
