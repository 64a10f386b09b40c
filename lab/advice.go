package lab

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tickmesh/tickmesh/internal/sim/link"
	"github.com/tickmesh/tickmesh/internal/sim/play"
	"github.com/tickmesh/tickmesh/zones"
)

// Advice says which of the schemes compared suits an action game on these links.
type Advice struct {
	// Mode is empty if every run has a fault, or drops over 5% of its commands.
	Mode zones.Mode `json:"mode"`
	// TooClose lists the schemes that another seed may favour, Mode among them. It is empty if the choice is clear.
	TooClose []zones.Mode `json:"too_close,omitempty"`
	// Reasons has a sentence for each scheme, the chosen one first.
	Reasons []string `json:"reasons"`
	// Warnings says what is wrong even with the chosen scheme, or that none is fit.
	Warnings []string `json:"warnings,omitempty"`
}

const (
	// A choice that holds with margins wide times smaller and larger is beyond the noise of a modelled link. Any other
	// must hold with furtherSeeds more seeds, each with margins narrow times smaller and larger.
	wide, narrow = 4, 1.5
	furtherSeeds = 2
)

// contenders returns the schemes that some margins within a factor would choose.
func contenders(runs []Run, duration time.Duration, factor float64) map[zones.Mode]bool {
	modes := map[zones.Mode]bool{}
	for _, leniency := range []float64{1 / factor, 1, factor} {
		left, _ := eliminate(runs, duration, leniency)
		for _, r := range left {
			modes[r.Mode] = true
		}
	}
	return modes
}

// tooClose returns the schemes among which the choice depends on the seed, if it does.
func (p *plan) tooClose(ctx context.Context, runs []Run) ([]zones.Mode, error) {
	// Drops and a recording's outages come in bursts, so one seed says little about the next.
	bursts := slices.ContainsFunc(runs, func(r Run) bool { return r.dropped() > 0 }) ||
		slices.ContainsFunc(p.links, func(l *link.Link) bool { return l.Length() > 0 })
	if n := len(contenders(runs, p.Duration, wide)); len(runs) == 1 || n == 0 || n == 1 && !bursts {
		return nil, nil
	}
	modes, q := contenders(runs, p.Duration, narrow), *p
	for seed := 0; seed < furtherSeeds && len(modes) == 1; seed++ {
		q.Seed += uint64(p.Matches)
		if err := q.load(); err != nil {
			return nil, err
		}
		again := make([]Run, len(p.Modes))
		for i, mode := range p.Modes {
			var err error
			if again[i], err = q.run(ctx, mode, nil); err != nil {
				return nil, err
			}
		}
		for mode := range contenders(again, p.Duration, narrow) {
			modes[mode] = true
		}
	}
	if len(modes) == 1 {
		return nil, nil
	}
	return slices.DeleteFunc(slices.Clone(p.Modes), func(m zones.Mode) bool { return !modes[m] }), nil
}

// advise takes what tooClose has returned.
func (r *Result) advise(tooClose []zones.Mode) Advice {
	left, reasons := eliminate(r.Runs, r.plan.Duration, 1)
	a := Advice{TooClose: tooClose}
	for i := range r.Runs {
		if run := &r.Runs[i]; len(left) == 0 || run != left[0] {
			a.Reasons = append(a.Reasons, fmt.Sprintf("%s %s.", run.Mode, cmp.Or(reasons[run.Mode], "does about as well"+merit(run))))
		}
	}
	if len(left) == 0 {
		a.Warnings = []string{"No scheme that was played suits these links and settings." + remedy(r.Runs...)}
		return a
	}
	best := left[0]
	verdict := fmt.Sprintf("%s suits best", best.Mode)
	if len(r.Runs) == 1 {
		verdict = fmt.Sprintf("Only %s was played", best.Mode)
	} else if tooClose != nil {
		names := make([]string, len(tooClose))
		for i, mode := range tooClose {
			names[i] = string(mode)
		}
		verdict = fmt.Sprintf("It is too close to call between %s. This seed favours %s", strings.Join(names, " and "), best.Mode)
	}
	a.Mode, a.Warnings = best.Mode, r.warnings(best)
	a.Reasons = slices.Insert(a.Reasons, 0, verdict+": "+r.describe(best))
	return a
}

func (r *Result) describe(run *Run) string {
	var text string
	if p := run.Latency.Response; p.Count > 0 {
		text += fmt.Sprintf("players see their own actions after %.0f ms (p95), ", p.P95)
	}
	if p := run.Latency.Remote; p.Count > 0 {
		text += fmt.Sprintf("the others draw them after %.0f ms (p95), ", p.P95)
	}
	text += "and it " + run.drops() + "."
	for i := range r.MeshRuns {
		if mesh := &r.MeshRuns[i]; mesh.Mode == run.Mode && mesh.unfit() == "" && mesh.Latency.Remote.Count > 0 {
			text += fmt.Sprintf(" With the mesh, team-mates draw them after %.0f ms (p50), against %.0f ms.", mesh.Latency.Remote.P50, run.Latency.Remote.P50)
		}
	}
	if run.cutShort > 0 {
		text += fmt.Sprintf(" The game ended after %v, of the %v asked for.", run.cutShort.Round(100*time.Millisecond), r.plan.Duration)
	}
	return text
}

// warnings judges a run by itself, since the best of several may still be bad.
func (r *Result) warnings(run *Run) (all []string) {
	if run.droppedPercent() > 1 {
		all = append(all, fmt.Sprintf("%s %s.%s", run.Mode, run.drops(), remedy(*run)))
	}
	if run.Stalled > 0.05*play.Millis(r.plan.Duration) {
		all = append(all, fmt.Sprintf("%s stands still for everybody for %.1f s of %v.", run.Mode, run.Stalled/1000, r.plan.Duration))
	}
	if p := run.Latency.Remote; p.P95 > onTime {
		all = append(all, fmt.Sprintf("With %s, the others draw an action only after %.0f ms (p95), which is over %d ms.", run.Mode, p.P95, onTime))
	}
	return all
}

func remedy(runs ...Run) string {
	if slices.ContainsFunc(runs, func(r Run) bool { return r.DropReasons["late"] > 0 }) {
		return " Commands come too late for their ticks: defer them, or lengthen the playout delay or the window."
	}
	return ""
}
