// Package capacity forecasts the CPU that a node's zones will need once all of their seats are in play, and decides by
// that whether the node has room for more. Measured CPU alone comes too late: a hundred matches can be created before
// the first has a player. It is a pure state machine.
//
// A load is a share of all of the node's cores, from 0 to 1.
package capacity

import (
	"cmp"
	"slices"
	"time"
)

const (
	// UpdateEvery is how often Update should be called.
	UpdateEvery = 250 * time.Millisecond
	// One slow moment is no overload, so readings are averaged: briefly to refuse work, and for longer to move it.
	shortMemory, longMemory = 2 * time.Second, 15 * time.Second
	// holdFor is how long CPU is set aside for seats that nobody has taken, and for a zone that is on its way here.
	holdFor = 10 * time.Second
	// maxKinds bounds the games whose cost is remembered.
	maxKinds = 1024
	// maxOverhead is the most that a process is taken to use for each second of its loop, over a short time. What is
	// beyond that, such as compiling a module, does not come from the matches, and passes.
	maxOverhead = 3
	// Estimates are scaled to the measured load, by up to maxScale, once they are large enough to be compared with it.
	scaleFrom, maxScale = 0.1, 2
)

// Reading is the load since the last one.
type Reading struct {
	Cores   int
	Loop    float64 // the time that packets and ticks have taken, with any wait for a core
	Process float64 // the CPU of the whole process, or 0 if that is unknown
}

// Usage is what a zone says of itself, about once a second.
type Usage struct {
	Key string
	Kind
	Region string
	Seats  int // that are taken, or that it needs in order to start, once any is
	// Measured says that it is running, with Playing connected players, and that its ticks take Ticks of each second.
	Measured bool
	Playing  int
	Ticks    time.Duration
}

type zone struct {
	Usage
	here  bool // it has reported
	since time.Duration

	// Until heldUntil, it counts as having at least heldSeats, and as needing at least heldWork.
	heldSeats           int
	heldWork, heldUntil time.Duration

	doubtUntil time.Duration // its cost is not known before

	total // its part of the ledger's
	empty bool
}

// A total is what some zones are expected to need.
type total struct {
	seats       int
	work, doubt time.Duration
}

func (t *total) add(o total, sign int) {
	t.seats, t.work, t.doubt = t.seats+sign*o.seats, t.work+time.Duration(sign)*o.work, t.doubt+time.Duration(sign)*o.doubt
}

// An average is the measured load, and the work that zones were reckoned to do meanwhile.
type average struct{ load, work float64 }

func (a *average) add(load float64, work, memory time.Duration) {
	weight := UpdateEvery.Seconds() / memory.Seconds() // a process that was stopped has one long reading, which counts as any other
	a.load += (min(load, 1) - a.load) * weight
	a.work += (work.Seconds() - a.work) * weight
}

// Ledger is one node's zones and its CPU.
type Ledger struct {
	name  string
	cores int
	zones map[string]*zone
	kinds map[Kind]sample // the last of each
	// probing says since when matches have been waiting for a kind's first measurement.
	probing map[probe]time.Duration

	short, long, shown average
	total
	empty          total // of the matches that have no player yet
	arriving       int
	full, shedding bool
}

// NewLedger returns that of a node without zones.
func NewLedger(name string, cores int) *Ledger {
	return &Ledger{name: name, cores: max(cores, 1), zones: map[string]*zone{}, kinds: map[Kind]sample{}, probing: map[probe]time.Duration{}}
}

// Update takes a reading.
func (l *Ledger) Update(now time.Duration, r Reading) {
	l.cores, l.arriving = max(r.Cores, 1), 0
	samples, current := map[Kind]sample{}, time.Duration(0)
	for _, z := range l.zones {
		if z.Measured {
			current += z.Ticks + z.overhead(z.Playing)
		}
		if z.Measured && now >= z.doubtUntil {
			samples[z.Kind] = samples[z.Kind].with(z)
		}
	}
	if len(l.kinds)+len(l.probing) > maxKinds {
		clear(l.kinds)
		clear(l.probing)
	}
	for kind, s := range samples {
		l.kinds[kind] = s
	}
	for key, z := range l.zones {
		l.count(now, z)
		if !z.here && now >= z.heldUntil {
			l.Release(key)
		} else if !z.here && z.heldWork > 0 {
			l.arriving++
		}
	}
	used := max(r.Loop, r.Process)
	l.short.add(min(used, maxOverhead*r.Loop), current, shortMemory)
	l.long.add(used, current, longMemory)
	l.shown.add(used, current, shortMemory)
	l.shedding = l.short.load > shedAbove || l.shedding && l.short.load > shedUntil
	l.full = l.shedding || l.forecast() > NewUpTo || l.full && l.forecast() > fullUntil
}

// count brings a zone's part of the totals up to date.
func (l *Ledger) count(now time.Duration, z *zone) {
	seats, work := z.Seats, time.Duration(0)
	if now < z.heldUntil {
		seats, work = max(seats, z.heldSeats), z.heldWork
	}
	l.tally(z, -1)
	z.total, z.empty = total{seats: seats, work: max(work, l.workOf(z, seats))}, z.Seats == 0 && !z.Measured && z.heldWork == 0
	if now < z.doubtUntil {
		if z.Measured { // its first ticks are often its cheapest
			z.work = max(z.work, z.estimate(l.kinds[z.Kind], seats))
		}
		z.doubt = l.doubtOf(now, z.Kind, seats, !z.empty, z.work)
	}
	l.tally(z, 1)
}

func (l *Ledger) tally(z *zone, sign int) {
	l.total.add(z.total, sign)
	if z.empty {
		l.empty.add(z.total, sign)
	}
}

func (l *Ledger) workOf(z *zone, seats int) time.Duration {
	switch {
	case z.Measured:
		return z.estimate(sample{}.with(z), seats)
	case seats == 0:
		return 0
	}
	return z.estimate(l.kinds[z.Kind], seats)
}

// Report takes a zone's usage.
func (l *Ledger) Report(now time.Duration, u Usage) {
	z := l.zones[u.Key]
	if z == nil {
		z = new(zone)
		l.zones[u.Key] = z
	}
	if !z.here {
		z.here, z.since = true, now
	}
	if u.Measured && !z.Measured && z.heldSeats > 0 {
		z.doubtUntil = now + settleFor
	}
	if z.Measured && u.Measured && u.Playing <= z.Playing && now >= z.doubtUntil {
		u.Ticks = z.Ticks + (u.Ticks-z.Ticks)/3
	}
	z.Usage = u
	l.count(now, z)
}

// Release forgets a zone that has left the node, or has not come.
func (l *Ledger) Release(key string) {
	if z := l.zones[key]; z != nil {
		l.tally(z, -1)
		delete(l.zones, key)
	}
}

// share returns the load that some work adds.
func (l *Ledger) share(work float64) float64 {
	scale, reckoned := 1.0, l.short.work/float64(l.cores)
	if reckoned >= scaleFrom {
		scale = min(max(l.short.load/reckoned, 1), maxScale)
	}
	return scale * work / float64(l.cores)
}

// ahead corrects an average by the work that has come or gone, and that it does not show yet.
func (l *Ledger) ahead(a average) float64 { return max(a.load+l.share(l.work.Seconds()-a.work), 0) }

func (l *Ledger) forecast() float64 { return max(l.ahead(l.short), l.ahead(l.long)) }

// Status is how a node stands.
type Status struct {
	Cores        int
	Measured     float64
	Load         float64 // over a longer time, and with the seats that are not in play yet
	Zones, Seats int     // with those that are on their way
	Full         bool    // it takes no new match, and no player without a seat
	Shedding     bool    // it is short of CPU for those that it has
}

// Status returns how the node stands.
func (l *Ledger) Status() Status {
	return Status{Cores: l.cores, Measured: l.shown.load, Load: l.ahead(l.long), Zones: len(l.zones), Seats: l.seats, Full: l.full, Shedding: l.shedding}
}

// Zone is one that runs on the node.
type Zone struct {
	Usage
	Age  time.Duration // since it came here
	Work time.Duration // the CPU that it needs in a second
	Load float64       // the same, on this node
}

// Zone returns one of the node's zones.
func (l *Ledger) Zone(now time.Duration, key string) (Zone, bool) {
	z := l.zones[key]
	if z == nil || !z.here {
		return Zone{}, false
	}
	return Zone{Usage: z.Usage, Age: now - z.since, Work: z.work, Load: l.share(z.work.Seconds())}, true
}

// Zones returns the node's zones, the most expensive first.
func (l *Ledger) Zones(now time.Duration) (all []Zone) {
	for key := range l.zones {
		if z, ok := l.Zone(now, key); ok {
			all = append(all, z)
		}
	}
	slices.SortFunc(all, func(a, b Zone) int { return cmp.Or(cmp.Compare(b.Work, a.Work), cmp.Compare(a.Key, b.Key)) })
	return all
}
