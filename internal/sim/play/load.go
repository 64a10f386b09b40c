package play

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

const (
	// maxLateness is how late bots may act, at p95, before they count as short of CPU.
	maxLateness = 10 * time.Millisecond
	// maxDropped is the share of commands that a load which is held may lose.
	maxDropped = 0.01
)

// Load says whether a cluster held the load that the bots offered.
type Load struct {
	// Held is absent if nobody was refused and the latency could not be judged.
	Held     *bool     `json:"held,omitempty"`
	Reasons  []string  `json:"reasons,omitempty"` // why it was not held, or not judged
	Refusals []Refusal `json:"refusals,omitempty"`
	// Limit is the most that `confirm` may be.
	Limit float64 `json:"confirm_limit_ms,omitzero"`
	// Lateness is how long after their time the bots themselves acted. It is part of every latency.
	Lateness   Percentiles `json:"bots_late_ms"`
	ShortOfCPU bool        `json:"bots_short_of_cpu"`
}

// Refusal counts what a cluster has turned away for one reason.
type Refusal struct {
	Reason  string `json:"reason"` // as it was first given
	Matches int    `json:"matches"`
	Players int    `json:"players"`
	// Stranded counts the other players of matches that could not start without those.
	Stranded int `json:"stranded"`
}

// Judge completes a Load that has its Refusals and Lateness. The limit is for confirm at p95, or else for its median.
// Without one, unjudged says why.
func (l *Load) Judge(r Report, limit time.Duration, median bool, unjudged string) {
	l.ShortOfCPU = l.Lateness.P95 > Millis(maxLateness)
	for _, refusal := range l.Refusals {
		l.Reasons = append(l.Reasons, refusal.String())
	}
	if limit > 0 {
		l.Limit = Millis(limit)
		l.judgePlay(r, median)
	}
	if limit > 0 || len(l.Reasons) > 0 {
		l.Held = new(len(l.Reasons) == 0)
	} else {
		l.Reasons = []string{unjudged}
	}
}

func (l *Load) judgePlay(r Report, median bool) {
	confirm, name := r.Latency.Confirm.P95, "p95"
	if median {
		confirm, name = r.Latency.Confirm.P50, "p50"
	}
	if confirm > l.Limit {
		l.Reasons = append(l.Reasons, fmt.Sprintf("confirm took %.0f ms at %s, and these links and settings explain %.0f", confirm, name, l.Limit))
	}
	// What comes late is dropped only if the match asks for that.
	lost := r.DropReasons["stale"] + r.DropReasons["backlog"] + r.Commands.Unaccounted
	if float64(lost) > maxDropped*float64(r.Commands.Issued) {
		l.Reasons = append(l.Reasons, fmt.Sprintf("%d of %d commands were not executed in time", lost, r.Commands.Issued))
	}
}

func (r Refusal) String() string {
	text := fmt.Sprintf("%d matches with %d players were refused", r.Matches, r.Players)
	if r.Matches == 0 {
		text = fmt.Sprintf("%d players were refused", r.Players)
	}
	if r.Stranded > 0 {
		text += fmt.Sprintf(", and %d more could not start without them", r.Stranded)
	}
	return text + " (" + r.Reason + ")"
}

// Err is nil unless the load is known not to have been held.
func (l *Load) Err() error {
	if l == nil || l.Held == nil || *l.Held {
		return nil
	}
	text := "the load was not held: " + strings.Join(l.Reasons, "; ")
	if l.ShortOfCPU {
		text += "; the bots were short of CPU themselves"
	}
	return errors.New(text)
}

// String returns the verdict for people to read.
func (l *Load) String() string {
	var text string
	switch {
	case l.Held == nil:
		text = "The load was not judged: " + strings.Join(l.Reasons, "; ") + ".\n"
	case *l.Held:
		text = "The load was held.\n"
	default:
		text = "The load was NOT held:\n  " + strings.Join(l.Reasons, "\n  ") + "\n"
	}
	switch {
	case l.ShortOfCPU:
		text += fmt.Sprintf("The bots were short of CPU: they acted %.0f ms late at p95, so the latencies are partly their own.\n"+
			"Give them cores that the nodes do not use, or lower --simulate.\n", l.Lateness.P95)
	case l.Lateness.Count > 0:
		text += fmt.Sprintf("The bots had enough CPU: they acted %.1f ms late at p95.\n", l.Lateness.P95)
	}
	return text
}
