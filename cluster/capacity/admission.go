package capacity

import (
	"fmt"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// Ticks start late once bursts run into each other, near a load of 1. A node acts well before that, in steps, and
// ends each step only well below its start, so that it does not swing.
const (
	// NewUpTo is the forecast up to which a node takes new matches and players.
	NewUpTo   = 0.6
	fullUntil = 0.55
	// DrainUpTo is that up to which it takes the zones of a node that drains.
	DrainUpTo = 0.75
	// Above a measured load of shedAbove, it sends its players less.
	shedAbove, shedUntil = 0.8, 0.65
	// idleBelow is the load of a node that takes any one match, however large.
	idleBelow = 0.1
	// FewSeats cost too little for a refusal to help. A node that is full with so few is so for its games' own work.
	FewSeats = 32
	// promisedUpTo is the forecast up to which it seats the first player of a match that it has admitted.
	promisedUpTo = 0.65
	// A node that is being filled takes no more than this at a time from those that only even out their load.
	maxArriving = 8
	maxUnseen   = 0.1
)

// refuseAbove returns a refusal if some more work would take a forecast over a limit.
func (l *Ledger) refuseAbove(limit, now float64, work time.Duration) *pb.Refusal {
	const lacks = "node %s has no CPU to spare: it needs %.0f%% for the %d players that it has or expects"
	switch more := l.LoadOf(work); {
	case l.shedding || l.full && limit <= NewUpTo:
		return protocol.RefuseFull(protocol.LimitCPU, fmt.Sprintf(lacks, l.name, 100*max(now, l.short.load), l.seats))
	case now+more > limit && now >= idleBelow:
		return protocol.RefuseFull(protocol.LimitCPU, fmt.Sprintf(lacks+", this would add %.1f%%, and its limit is %.0f%%", l.name, 100*now, l.seats, 100*more, 100*limit))
	}
	return nil
}

// AdmitMatch sets CPU aside for the seats of a new match, or refuses it. It is seated if it begins with players.
func (l *Ledger) AdmitMatch(now time.Duration, key string, kind Kind, seats int, seated bool) *pb.Refusal {
	z := &zone{Usage: Usage{Key: key, Kind: kind}, heldSeats: seats, heldUntil: now + holdFor}
	work := l.workOf(z, seats)
	if refusal := l.refuseAbove(NewUpTo, l.forecast(), work); refusal != nil {
		return refusal
	}
	// Only players bring cost, so they are what waits. A match waits too at first, since it is better refused than they are.
	if seated || !l.trusts(now, kind, seats, false) {
		if refusal := l.mustWait(now, kind, seats, seated, work, l.forecast(), l.doubt); refusal != nil {
			return refusal
		}
	}
	if z.doubtUntil = now + probeFor; seated {
		z.Seats = seats
	}
	l.add(now, z)
	return nil
}

func (l *Ledger) add(now time.Duration, z *zone) {
	l.Release(z.Key)
	l.zones[z.Key] = z
	l.count(now, z)
}

// AdmitPlayer counts a new player of a zone, which will then have so many Seats, or refuses it. It reports whether the
// zone is on this node.
func (l *Ledger) AdmitPlayer(now time.Duration, key string, seats int) (refusal *pb.Refusal, here bool) {
	z := l.zones[key]
	if z == nil {
		return nil, false
	}
	first, inPlay := z.Seats == 0 && !z.Measured, max(l.forecast()-l.LoadOf(l.empty.work), 0)
	switch {
	case l.seats-z.seats+seats <= FewSeats:
	case seats > z.seats:
		refusal = l.refuseAbove(NewUpTo, l.forecast(), l.workOf(z, seats)-z.work)
	case first:
		// Its seats were counted, but the matches may have turned out to cost more. Then those without players give way.
		if refusal = l.refuseAbove(promisedUpTo, inPlay, z.work); refusal != nil {
			z.heldSeats = 0
		}
	case l.shedding:
		refusal = l.refuseAbove(NewUpTo, l.forecast(), 0)
	}
	if refusal == nil && first {
		all := max(seats, z.seats)
		if refusal = l.mustWait(now, z.Kind, all, true, l.workOf(z, all), inPlay, l.doubt-l.empty.doubt); refusal == nil {
			z.doubtUntil = now + probeFor
		}
	}
	if refusal == nil {
		z.Seats = max(z.Seats, seats)
	}
	l.count(now, z)
	return refusal, true
}

// AdmitMove sets CPU aside for a zone that another node is about to hand over, unless that would take the forecast
// over a limit.
func (l *Ledger) AdmitMove(now time.Duration, key string, work time.Duration, limit float64) *pb.Refusal {
	if z := l.zones[key]; z != nil && z.here {
		return protocol.Refuse(protocol.Conflict, "the match is here already")
	}
	l.Release(key)
	refusal := l.refuseAbove(limit, l.forecast(), work)
	if refusal == nil {
		l.add(now, &zone{Usage: Usage{Key: key}, heldWork: max(work, 1), heldUntil: now + holdFor})
		l.arriving++
	}
	return refusal
}

// Filling reports whether the node has taken so much lately that more should wait until that has been measured.
func (l *Ledger) Filling() bool {
	return l.arriving >= maxArriving || l.share(l.work.Seconds()-l.short.work) > maxUnseen
}

// LoadOf returns the load that a zone's work would add here.
func (l *Ledger) LoadOf(work time.Duration) float64 { return l.share(work.Seconds()) }
