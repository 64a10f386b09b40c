package bots

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/player"
	"github.com/tickmesh/tickmesh/internal/sim/link"
	"github.com/tickmesh/tickmesh/internal/sim/play"
	"github.com/tickmesh/tickmesh/internal/transport/connection"
)

const (
	// minJudged is the shortest play whose latency is judged. In less, one hiccup would decide.
	minJudged = 5 * time.Second
	// An action may take its round trip, the playout delay, this many ticks and some slack.
	allowedTicks, slack = 3, 30 * time.Millisecond
	// promised is a latency that is never held against a cluster.
	promised = 150 * time.Millisecond
	// Failovers explain a slow p95 once they take failoverShare of the players' time. A gap beyond maxFailover has another cause.
	failoverShare, maxFailover = 0.01, time.Second
)

// A tally is what a run's load is judged by, besides its report. It is safe from any goroutine.
type tally struct {
	mu       sync.Mutex
	refusals []play.Refusal
	kinds    []protocol.Limit // of the refusals
	first    error
	rtt      time.Duration // the longest of the bots' shortest round trips
	waits    time.Duration // the longest that a match's settings make an action wait
	turns    bool
}

// refusal returns the cause of an error, if that is a cluster's having no room.
func refusal(err error) error {
	if e, ok := errors.AsType[*connection.Error](err); ok && e.Reason == protocol.Full {
		return e
	}
	if e, ok := errors.AsType[*api.Error](err); ok && (e.Code == protocol.Full || e.Code == protocol.Busy) {
		return e
	}
	return nil
}

// refuse counts a refusal with those that name the same limit.
func (t *tally) refuse(cause error, count play.Refusal) {
	t.mu.Lock()
	defer t.mu.Unlock()
	kind := api.LimitOf(cause)
	if e, ok := errors.AsType[*connection.Error](cause); ok {
		kind = e.Limit
	}
	i := slices.Index(t.kinds, kind)
	if i < 0 {
		i, t.kinds, t.refusals = len(t.kinds), append(t.kinds, kind), append(t.refusals, play.Refusal{Reason: cause.Error()})
	}
	r := &t.refusals[i]
	r.Matches, r.Players, r.Stranded = r.Matches+count.Matches, r.Players+count.Players, r.Stranded+count.Stranded
	t.first = cmp.Or(t.first, cause)
}

// note takes what a bot has learnt of its link and its match.
func (t *tally) note(shortestRTT time.Duration, info player.Info) {
	t.mu.Lock()
	defer t.mu.Unlock()
	tick := protocol.Micros(info.Spec.GetTick())
	t.rtt, t.turns = max(t.rtt, shortestRTT), t.turns || info.Spec.GetTurns()
	t.waits = max(t.waits, protocol.Micros(info.Spec.GetPlayout())+allowedTicks*tick)
}

// report returns the figures, with the verdict on the load. Nothing else of the run may be going on.
func (r *run) report(completed bool) play.Report {
	report := r.meter.Report()
	report.Load = r.judge(report, r.meter.Lateness(), completed)
	return report
}

func (r *run) judge(report play.Report, lateness play.Percentiles, completed bool) *play.Load {
	t := &r.tally
	rtt, steady := r.usualRTT()
	var limit time.Duration
	var unjudged string
	switch {
	case !completed:
		unjudged = "the run was cut short"
	case r.Duration < minJudged:
		unjudged = fmt.Sprintf("that takes %v of play", minJudged)
	case report.Commands.Issued == 0:
		unjudged = "no bot acted"
	case t.turns:
		unjudged = "a match of turns has no pace to keep"
	case !steady:
		unjudged = "a link loses too many packets to tell the cluster's delays from its own"
	default:
		limit = max(max(rtt, t.rtt)+t.waits+slack, promised)
	}
	load := &play.Load{Refusals: t.refusals, Lateness: lateness}
	load.Judge(report, limit, failoversExplainP95(report, r.Duration), unjudged)
	return load
}

// failoversExplainP95 reports whether failovers have taken enough of a run to explain its slowest commands. A match that
// is handed over has a new epoch too, but no gap.
func failoversExplainP95(report play.Report, played time.Duration) bool {
	var lost float64 // milliseconds, of all players
	for _, m := range report.PerMatch {
		if m.Epoch > 1 && m.LongestGap > play.Millis(promised) {
			lost += float64(m.Players) * float64(m.Epoch-1) * min(m.LongestGap, play.Millis(maxFailover))
		}
	}
	return lost > failoverShare*float64(report.Players)*play.Millis(played)
}

// usualRTT returns the round trip within which the worst link carries 97% of the packets each way, if it carries so many.
func (p *plan) usualRTT() (worst time.Duration, ok bool) {
	const samples = 2000
	for _, l := range p.links {
		var rtt time.Duration
		for _, way := range []link.Direction{link.Up, link.Down} {
			var delays []time.Duration
			path := l.Path(p.Seed, 0)
			for i := range samples {
				if copies := path.Delays(way, l.Length()/samples*time.Duration(i), nil); len(copies) > 0 {
					delays = append(delays, slices.Min(copies))
				}
			}
			if slices.Sort(delays); len(delays) <= samples*97/100 {
				return 0, false
			}
			rtt += delays[samples*97/100]
		}
		worst = max(worst, rtt)
	}
	return worst, true
}
