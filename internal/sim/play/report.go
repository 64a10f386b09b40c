package play

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
)

// Report is the result of a run. It has no MarshalJSON, so a struct that embeds it can add fields.
type Report struct {
	Figures
	Matches     []string       `json:"matches"`
	DropReasons map[string]int `json:"drop_reasons"`
	KeyEvents   KeyEvents      `json:"key_events"`
	Cheats      map[string]int `json:"cheat_reports"` // by reason
	Failures    map[string]int `json:"failures"`      // players who did not get in or lost their seats, by reason
	PerMatch    []MatchReport  `json:"per_match"`
	PerLink     []LinkReport   `json:"per_link,omitempty"`
	Load        *Load          `json:"load,omitempty"` // of real bots
}

// Figures is what is measured of any group of players.
type Figures struct {
	Players       int       `json:"players"`
	Connected     int       `json:"connected"`
	Elsewhere     int       `json:"on_another_node"` // than their match, when they joined
	Commands      Commands  `json:"commands"`
	Latency       Latency   `json:"latency_ms"`
	Rollbacks     Rollbacks `json:"rollbacks"`
	HashesChecked int       `json:"hashes_checked"`
	Desyncs       int       `json:"desyncs"`
	Reconnects    int       `json:"reconnects"`
	Transfers     int       `json:"transfers,omitempty"` // between zones
	LongestGap    float64   `json:"longest_gap_ms,omitzero"`
	Bytes         Bytes     `json:"bytes_per_player_s"`
}

// Commands counts changes of the controls and single acts.
type Commands struct {
	Issued      int `json:"issued"`
	Executed    int `json:"executed"` // and final
	Dropped     int `json:"dropped"`
	Duplicated  int `json:"duplicated"`
	Unaccounted int `json:"unaccounted"`
}

// Latency is measured from an action's recorded time, or from a key event's tick.
type Latency struct {
	Response Percentiles `json:"response"`
	Confirm  Percentiles `json:"confirm"`
	Remote   Percentiles `json:"remote"` // until another player draws it, for up to 8 of the zone; it counts for the sender's link
	KeyEvent Percentiles `json:"key_event"`
}

// Rollbacks is those of the clients.
type Rollbacks struct {
	Count    int `json:"count"`
	MaxDepth int `json:"max_depth"`
}

// Bytes is UDP payload a second, for each player, while its match runs. It is zero if none has run.
type Bytes struct {
	Up   float64 `json:"up,omitzero"`
	Down float64 `json:"down,omitzero"`
}

// KeyEvents counts once for each player who gets one.
type KeyEvents struct {
	Received   int `json:"received"`
	Repeated   int `json:"repeated"`     // its number was not above the one before
	OutOfOrder int `json:"out_of_order"` // its number skipped some
	Differing  int `json:"differing"`    // another player got something else under its number
}

// MatchReport is one match's part.
type MatchReport struct {
	Match      string  `json:"match"`
	Players    int     `json:"players"`
	Ticks      uint32  `json:"ticks"`
	Epoch      uint32  `json:"epoch"`
	KeyEvents  uint64  `json:"key_events"`
	LongestGap float64 `json:"longest_gap_ms,omitzero"`
	Ended      string  `json:"ended,omitempty"` // the reason
}

// LinkReport is the part of the players on one link.
type LinkReport struct {
	Link string `json:"link"`
	Figures
}

// Err names every promise that was broken, or is nil. Latency and drops are figures, not faults.
func (r Report) Err() error {
	var faults []string
	for _, f := range []struct {
		what string
		n    int
	}{
		{"desyncs", r.Desyncs},
		{"duplicated commands", r.Commands.Duplicated},
		{"unaccounted commands", r.Commands.Unaccounted},
		{"repeated key events", r.KeyEvents.Repeated},
		{"key events out of order", r.KeyEvents.OutOfOrder},
		{"key events that differ between players", r.KeyEvents.Differing},
		{"players who never connected", r.Players - r.Connected},
	} {
		if f.n != 0 {
			faults = append(faults, fmt.Sprintf("%s: %d", f.what, f.n))
		}
	}
	if len(r.Failures) > 0 {
		faults = append(faults, "players who failed: "+list(r.Failures))
	}
	if faults == nil {
		return nil
	}
	return errors.New(strings.Join(faults, "; "))
}

// maxListed is how many matches the text form lists.
const maxListed = 16

// String returns the report for people to read.
func (r Report) String() string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	line := func(format string, args ...any) { fmt.Fprintf(w, format+"\n", args...) }
	c, k := r.Commands, r.KeyEvents
	line("players\t%d of %d connected, %d on another node than their match, %d reconnects", r.Connected, r.Players, r.Elsewhere, r.Reconnects)
	line("commands\t%d issued, %d executed, %d dropped, %d duplicated, %d unaccounted", c.Issued, c.Executed, c.Dropped, c.Duplicated, c.Unaccounted)
	line("key events\t%d received, %d repeated, %d out of order, %d differing", k.Received, k.Repeated, k.OutOfOrder, k.Differing)
	if r.HashesChecked > 0 {
		line("state\t%d hashes checked, %d desyncs, %d rollbacks of at most %d ticks", r.HashesChecked, r.Desyncs, r.Rollbacks.Count, r.Rollbacks.MaxDepth)
	} else {
		line("state\tno hash was checked")
	}
	if r.Transfers > 0 {
		line("transfers\t%d between zones", r.Transfers)
	}
	line("longest gap\t%s", gap(r.LongestGap))
	line("bytes\t%s", Figure(r.Bytes != Bytes{}, "%.0f up and %.0f down, per player and second", r.Bytes.Up, r.Bytes.Down))
	for i, counts := range []map[string]int{r.DropReasons, r.Cheats, r.Failures} {
		if len(counts) > 0 {
			line("%s\t%s", [...]string{"dropped", "cheat reports", "failures"}[i], list(counts))
		}
	}
	line("\nlatency, ms\tp50\tp95\tp99\tmax\tcount")
	for i, p := range []Percentiles{r.Latency.Response, r.Latency.Confirm, r.Latency.Remote, r.Latency.KeyEvent} {
		name := [...]string{"response", "confirm", "remote", "key event"}[i]
		line("%s\t%s\t%s\t%s\t%s\t%d", name, p.text(p.P50), p.text(p.P95), p.text(p.P99), p.text(p.Max), p.Count)
	}
	if len(r.PerLink) > 0 {
		line("\nlink\tplayers\tconfirm p50\tp99\tdropped\treconnects\tlongest gap")
	}
	for _, l := range r.PerLink {
		p := l.Latency.Confirm
		line("%s\t%d\t%s\t%s\t%d of %d\t%d\t%s", l.Link, l.Players, p.text(p.P50), p.text(p.P99),
			l.Commands.Dropped, l.Commands.Issued, l.Reconnects, gap(l.LongestGap))
	}
	line("\nmatch\tplayers\tticks\tepoch\tkey events\tlongest gap\tended")
	for _, m := range r.PerMatch[:min(len(r.PerMatch), maxListed)] {
		line("%s\t%d\t%d\t%d\t%d\t%s\t%s", m.Match, m.Players, m.Ticks, m.Epoch, m.KeyEvents, gap(m.LongestGap), cmp.Or(m.Ended, "-"))
	}
	if more := len(r.PerMatch) - maxListed; more > 0 {
		line("and %d more", more)
	}
	_ = w.Flush() // a strings.Builder does not fail
	if r.Load != nil {
		b.WriteString("\n" + r.Load.String())
	}
	return b.String()
}

func (p Percentiles) text(ms float64) string { return Figure(p.Count > 0, "%.1f", ms) }

func gap(ms float64) string { return Figure(ms > 0, "%.0f ms", ms) }

func list(counts map[string]int) string {
	var parts []string
	for _, word := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%d %s", counts[word], word))
	}
	return strings.Join(parts, ", ")
}
