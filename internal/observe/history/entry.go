// Package history keeps what has happened to a cluster's nodes and matches in a stream of its own, so that any node can
// show it. It is for operators: nothing waits for it, and nothing depends on it.
package history

import (
	"cmp"
	"slices"
	"time"
)

// The kinds of Entry.
const (
	Joined   = "joined"   // Node has come into service
	Draining = "draining" // Node has begun to drain
	Drained  = "drained"  // Node has finished that, after Millis
	Lost     = "lost"     // Node has fallen silent
	Returned = "returned" // the same process is heard again
	Takeover = "takeover" // Node has taken a zone over, From a node that failed
	Handover = "handover" // likewise, From one that gave it up
	Ended    = "ended"    // a match has ended on Node
	Operator = "operator" // somebody has used the inspector on Node to change something
)

// Entry is one thing that has happened.
type Entry struct {
	At    time.Time `json:"at"`
	Kind  string    `json:"kind"`
	Node  string    `json:"node"`
	From  string    `json:"from,omitempty"`
	Match string    `json:"match,omitempty"`
	Zone  string    `json:"zone,omitempty"`
	// Millis is how long a drain took. In a takeover or a handover it is the gap from the old owner's last record
	// until the zone ran again. It is missing if it was not measured.
	Millis *int64 `json:"ms,omitempty"`
	Reason string `json:"reason,omitempty"`
	Detail string `json:"detail,omitempty"`
}

// Each topic has a subject, and so a limit, of its own: many matches do not push the nodes' entries out.
var topics = [...]string{"nodes", "moves", "ends"}

func (e Entry) topic() int {
	switch e.Kind {
	case Takeover, Handover:
		return 1
	case Ended:
		return 2
	}
	return 0
}

// arrange puts the newest entry first. Several nodes report that one is lost or has returned, and the first is kept.
func arrange(entries []Entry) []Entry {
	slices.SortStableFunc(entries, func(a, b Entry) int { return cmp.Compare(a.At.UnixNano(), b.At.UnixNano()) })
	latest := map[string]string{}
	entries = slices.DeleteFunc(entries, func(e Entry) bool {
		if e.topic() != 0 || e.Kind == Operator {
			return false
		}
		again := latest[e.Node] == e.Kind && (e.Kind == Lost || e.Kind == Returned)
		latest[e.Node] = e.Kind
		return again
	})
	slices.Reverse(entries)
	return entries
}
