package view

import (
	"maps"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol/membership"
)

// A match may have no listing at all, as after a restart of the whole cluster. So the nodes take turns to list the
// journals, and each passes what it finds to the holders.

const (
	// SweepEvery is the time between two sweeps in the cluster, or sweepPerNode for each node if that is longer and
	// none has died.
	SweepEvery   = 3 * time.Second
	sweepPerNode = 60 * time.Millisecond
	// sweepTurns fit in that time. The next node sweeps a turn after one that has failed to.
	sweepTurns = 3
	// unlistedGrace covers a match that is between its first record and its listing, or between two nodes.
	unlistedGrace = 500 * time.Millisecond
)

// swept is the matches that the journal may hold open, and whose listings the receiver should have.
type swept struct {
	Keys    []string `json:"keys,omitempty"`
	Partial bool     `json:"partial,omitempty"` // a stream could not be listed
}

type sweeps struct {
	sweptAt time.Duration
	sweeper *node // nil before the first sweep
	partial bool
	urgent  bool // a node has died since
}

// SweepDue reports whether it is this node's turn to call Sweep, given when it came into service.
func (v *View) SweepDue(now, ready time.Duration) bool {
	ring := v.current().ring
	every := max(SweepEvery, sweepPerNode*time.Duration(len(ring)))
	due, after, turn := ready+StartGrace/2, 0, every/sweepTurns
	if v.sweeper != nil {
		if v.urgent {
			every = SweepEvery
		}
		if due = v.sweptAt + every; v.partial {
			due = v.sweptAt + min(every, turn)
		}
		at, exact := slices.BinarySearchFunc(ring, v.sweeper, ringOrder)
		after = at + count(exact)
	}
	for i := 0; now >= due; i++ {
		n := ring[(after+i)%len(ring)]
		if n == v.self {
			return n.member.Status == membership.Ready
		}
		due += turn * time.Duration(count(n.member.Status == membership.Ready))
	}
	return false
}

// Sweep takes the matches that the journal may hold open.
func (v *View) Sweep(now time.Duration, keys []string, complete bool) {
	var shares batches[string]
	for _, n := range v.current().ring {
		shares.add(n) // everybody learns whose turn is next
	}
	for _, match := range keys {
		holders := v.holders(match)
		first := slices.IndexFunc(holders, func(n *node) bool { return n.member.Status != membership.Starting })
		shares.add(holders[max(first, 0)], match)
	}
	shares.send(func(match string) int { return len(match) + 4 }, func(to *node, part []string) {
		share := &swept{Keys: part, Partial: !complete}
		if to == v.self {
			v.takeSwept(now, to, share)
		} else {
			v.send(Message{To: to.address, Swept: share})
		}
	})
}

func (v *View) takeSwept(now time.Duration, from *node, share *swept) {
	v.sweeps = sweeps{sweptAt: now, sweeper: from, partial: share.Partial}
	for _, match := range share.Keys {
		if v.find(match) == nil && v.orphans[match] == nil && v.holds(match) {
			v.orphans[match] = &orphan{next: now + unlistedGrace}
		}
	}
}

// Orphans returns the matches that nobody has taken in their first turn. The driver asks the journal about them now and
// then, since they may have ended.
func (v *View) Orphans(now time.Duration) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(v.orphans)), func(match string) bool {
		from := v.orphans[match].from
		return from != nil && now-from.owner.died < firstTurn
	})
}

// Ended says that the journal did not hold a match open when it was asked, at a time.
func (v *View) Ended(asked time.Duration, match string) {
	delete(v.orphans, match)
	for _, e := range slices.Clone(v.listed[match]) {
		n := e.owner
		if !n.dead || n.heard > asked {
			continue
		}
		// Should the node come back, it is asked for everything.
		if v.unlist(n, match); n.legacy != nil {
			n.legacy.rev = 0
		} else {
			v.await(n)
		}
	}
}
