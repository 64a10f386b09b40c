package demo

import (
	"maps"
	"slices"

	"github.com/tickmesh/tickmesh/internal/bots/play"
)

// Report is the bots' report of all matches together, and of each mode. Percentiles do not add up, so
// each of the whole is the highest among the modes: the true one is never above it.
type Report struct {
	play.Report
	Runs []Run    `json:"runs"`
	Kill *Killing `json:"kill,omitempty"`
}

// Run is one mode's part.
type Run struct {
	Mode string `json:"mode"`
	play.Report
}

// Killing is what followed the kill of a node.
type Killing struct {
	Node      string     `json:"node"`
	Takeovers []Takeover `json:"takeovers"`
}

// Takeover is a match that has gone on at another node.
type Takeover struct {
	Match string  `json:"match"`
	Node  string  `json:"node"`
	Epoch uint32  `json:"epoch"`
	After float64 `json:"after_ms"`       // from the kill to the new epoch's first frame
	Gap   float64 `json:"longest_gap_ms"` // of its players; known only in the Report
}

func newReport(reports []play.Report, kill *Killing) Report {
	r := Report{Kill: kill}
	for i, part := range reports {
		r.Report, r.Runs = sum(r.Report, part), append(r.Runs, Run{Modes[i], part})
	}
	if kill == nil {
		return r
	}
	for i, t := range kill.Takeovers {
		if m := slices.IndexFunc(r.PerMatch, func(m play.MatchReport) bool { return m.Match == t.Match }); m >= 0 {
			kill.Takeovers[i].Gap = r.PerMatch[m].LongestGap
		}
	}
	return r
}

// sum leaves out the figures by link, which each Run has.
func sum(a, b play.Report) play.Report {
	counts := func(a, b map[string]int) map[string]int {
		all := map[string]int{}
		maps.Copy(all, a)
		for word, n := range b {
			all[word] += n
		}
		return all
	}
	j, k := a.KeyEvents, b.KeyEvents
	return play.Report{
		Figures: sumFigures(a.Figures, b.Figures),
		Matches: slices.Concat(a.Matches, b.Matches), PerMatch: slices.Concat(a.PerMatch, b.PerMatch),
		DropReasons: counts(a.DropReasons, b.DropReasons), Cheats: counts(a.Cheats, b.Cheats), Failures: counts(a.Failures, b.Failures),
		KeyEvents: play.KeyEvents{Received: j.Received + k.Received, Repeated: j.Repeated + k.Repeated,
			OutOfOrder: j.OutOfOrder + k.OutOfOrder, Differing: j.Differing + k.Differing},
	}
}

func sumFigures(a, b play.Figures) play.Figures {
	higher := func(p, q play.Percentiles) play.Percentiles {
		return play.Percentiles{P50: max(p.P50, q.P50), P95: max(p.P95, q.P95), P99: max(p.P99, q.P99), Max: max(p.Max, q.Max), Count: p.Count + q.Count}
	}
	mean := func(x, y float64) float64 {
		return (x*float64(a.Connected) + y*float64(b.Connected)) / float64(max(a.Connected+b.Connected, 1))
	}
	c, d, l, m := a.Commands, b.Commands, a.Latency, b.Latency
	return play.Figures{
		Players: a.Players + b.Players, Connected: a.Connected + b.Connected, Elsewhere: a.Elsewhere + b.Elsewhere,
		Commands: play.Commands{Issued: c.Issued + d.Issued, Executed: c.Executed + d.Executed, Dropped: c.Dropped + d.Dropped,
			Duplicated: c.Duplicated + d.Duplicated, Unaccounted: c.Unaccounted + d.Unaccounted},
		Latency: play.Latency{Response: higher(l.Response, m.Response), Confirm: higher(l.Confirm, m.Confirm),
			Remote: higher(l.Remote, m.Remote), KeyEvent: higher(l.KeyEvent, m.KeyEvent)},
		Rollbacks:     play.Rollbacks{Count: a.Rollbacks.Count + b.Rollbacks.Count, MaxDepth: max(a.Rollbacks.MaxDepth, b.Rollbacks.MaxDepth)},
		HashesChecked: a.HashesChecked + b.HashesChecked, Desyncs: a.Desyncs + b.Desyncs, Reconnects: a.Reconnects + b.Reconnects,
		LongestGap: max(a.LongestGap, b.LongestGap),
		Bytes:      play.Bytes{Up: mean(a.Bytes.Up, b.Bytes.Up), Down: mean(a.Bytes.Down, b.Bytes.Down)},
	}
}
