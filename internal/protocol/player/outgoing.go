package player

import "github.com/tickmesh/tickmesh/zones"

// place puts each unconfirmed action into the tick that the zone is expected to give it.
func (q *actionQueue) place() []zones.Entry {
	floor := q.zone.sealed + 1
	if q.confirmed > 0 {
		floor = max(floor, q.pending[q.confirmed-1].Tick)
	}
	q.guesses = q.guesses[:0]
	for i := q.confirmed; i < len(q.pending) && q.pending[i].stamped; i++ {
		a := &q.pending[i]
		floor = max(floor, q.zone.pace.Place(q.zone.config.TickAt(a.sent)))
		a.Tick = floor
		q.guesses = append(q.guesses, a.Entry)
	}
	return q.guesses
}

// sentCount returns how many of the pending actions have gone to the zone, and so no longer change.
func (q *actionQueue) sentCount() int {
	n := q.confirmed
	for n < len(q.pending) && q.pending[n].stamped && q.pending[n].transmitted {
		n++
	}
	return n
}

// hasUnsent reports whether an action has not been sent yet.
func (q *actionQueue) hasUnsent() bool {
	n := len(q.pending)
	return n > q.confirmed && !q.pending[n-1].transmitted
}

// fit returns the end of the actions from `from` on that surely fit in so many bytes.
func (q *actionQueue) fit(from, room int) int {
	const overhead = 14 // the most that an action takes beside its data
	for ; from < len(q.pending); from++ {
		if room -= overhead + len(q.pending[from].Data); room < 0 {
			break
		}
	}
	return from
}
