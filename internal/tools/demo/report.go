package demo

import (
	"slices"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/sim/play"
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
	Match string         `json:"match"`
	Node  string         `json:"node"`
	Epoch protocol.Epoch `json:"epoch"`
	After float64        `json:"after_ms"`       // from the kill to the new epoch's first frame
	Gap   float64        `json:"longest_gap_ms"` // of its players; known only in the Report
}

func newReport(reports []play.Report, kill *Killing) Report {
	r := Report{Kill: kill}
	for i, part := range reports {
		r.Report, r.Runs = play.Sum(r.Report, part), append(r.Runs, Run{Modes[i], part})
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
