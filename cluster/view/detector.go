package view

import (
	"maps"
	"slices"
	"time"
)

// A node is watched by its neighbours. One that misses it tells all, and each of them then probes it and reaches a
// verdict of its own. So a node that hears badly cannot have another declared dead. Whoever gets an answer tells the
// node that has reported it, which takes that back. So two nodes with no way between them do not give each other up.

const (
	// A node that has been silent for missingAfter is a suspect. It is dead after deadAfter, unless it speaks, or
	// another has heard it within vouchWithin. If NATS has no way to it, as when its process has ended, goneAfter is
	// enough: that only leaves the others time to vouch.
	vouchWithin  = 150 * time.Millisecond
	missingAfter = 200 * time.Millisecond
	goneAfter    = 300 * time.Millisecond
	deadAfter    = 400 * time.Millisecond
	// vouchedFor is how long a node that only others hear is not reported again.
	vouchedFor = time.Second
	// pausedAfter without a tick means that this node stood still, and the others' silence says nothing.
	pausedAfter = 250 * time.Millisecond
	// rejoinGrace lets the others find their way back after this node has, to NATS or across a partition.
	rejoinGrace = 3 * time.Second
	// widenFor is how long a death has its neighbours watch more of the ring.
	widenFor = time.Second
	// StartGrace is how long a new node listens before a silent address is dead; gossipGrace, if gossip knows it.
	StartGrace  = time.Second
	gossipGrace = 10 * time.Second

	// Up to maxProbed lost nodes are probed in every probeFrozenEach ticks. The NATS servers give a silent one up
	// within goneEverywhere of each other.
	maxProbed, probeFrozenEach = 16, 10
	goneEverywhere             = 5 * time.Second

	// rollEach heartbeats that show another view, the two nodes compare their lists.
	rollEach = 5
	// maxDisputed is how many nodes one comparison asks the whole cluster about.
	maxDisputed = 4
)

// liveness is what says whether a node runs.
type liveness struct {
	heard     time.Duration
	excused   time.Duration // its silence counts from here
	watchedAt time.Duration
	suspected time.Duration // since when; in the future if it has been given time
	died      time.Duration
	goneAt    time.Duration
	queriedAt time.Duration
	reporters []*node // that miss it, and are told when it is heard
	watched   bool
	suspect   bool
	reported  bool // this node has told all that it misses it, and has not taken that back
	gone      bool // since it was last heard, NATS has had no way to it
	dead      bool
	retired   bool // it said goodbye, or a later process has its name
}

type detector struct {
	watched      []*node
	suspects     []*node
	queried      []*node // those that a neighbour's list lacks, which are watched until they are heard of
	started      time.Duration
	heardAny     time.Duration
	ignoredUntil time.Duration // silence before this time does not count
}

// neighbours returns the nodes to watch, and the lost ones between them. Each that is missed adds another beyond it,
// so that a partition of any size is measured in a few rounds.
func (v *View) neighbours(now time.Duration) (watch, lost []*node) {
	at, _ := slices.BinarySearchFunc(v.sorted, v.self, ringOrder)
	size, passed := len(v.sorted), 0
	for _, step := range [...]int{1, size - 1} {
		for i, wanted := (at+step)%size, 1; wanted > 0 && passed < size-1; i, passed = (i+step)%size, passed+1 {
			switch n := v.sorted[i]; {
			case n.dead && n.retired, !n.dead && n.legacy != nil:
			case n.dead:
				lost, wanted = append(lost, n), wanted+count(now-n.died < widenFor)
			case n.suspect:
				watch, wanted = append(watch, n), wanted+1
			default:
				watch, wanted = append(watch, n), wanted-1
			}
		}
	}
	return append(watch, v.current().legacy...), lost
}

// watch sends the neighbours their heartbeats, and reports those whose own are missing.
func (v *View) watch(now time.Duration) {
	for _, n := range v.watched {
		if now-max(n.heard, n.excused, n.watchedAt, v.ignoredUntil) >= missingAfter {
			v.suspect(n, now)
		}
	}
	watch, lost := v.neighbours(now)
	for _, n := range v.watched {
		if !slices.Contains(watch, n) {
			n.watched = false
			v.releaseClock(now, n)
		}
	}
	v.watched = watch
	var missing []string
	for _, n := range watch {
		if !n.watched {
			n.watched, n.watchedAt = true, now
		}
		if n.suspect && n.suspected <= now {
			missing, n.reported = append(missing, n.address), true
		} else if !n.suspect && n.legacy == nil {
			v.beatTo(now, n, &beat{Watch: true})
		}
	}
	missing = append(missing, v.watchQueried(now)...)
	for _, n := range v.suspects {
		v.probe(now, n)
	}
	if len(lost) > 0 { // it may be back, and not know that it was given up
		n := lost[v.ticks%len(lost)]
		v.send(Message{To: n.address, Beat: &beat{Sent: now, Missing: []string{n.address}}})
	}
	if len(v.current().legacy) > 0 {
		v.beatForLegacy(now, missing)
	} else if len(missing) > 0 && !v.cutOff(now) {
		v.send(Message{Beat: &beat{Sent: now, Missing: missing}})
	}
}

// query checks on a node that another does not know. That is no sign of silence, so it has as long as a neighbour.
func (v *View) query(now time.Duration, n *node) {
	if !slices.Contains(v.queried, n) {
		n.queriedAt, v.queried = now, append(v.queried, n)
		v.probe(now, n)
	}
}

// watchQueried returns the addresses of those that are missing.
func (v *View) watchQueried(now time.Duration) (missing []string) {
	v.queried = slices.DeleteFunc(v.queried, func(n *node) bool { return n.dead || n.watched || n.excused >= n.queriedAt })
	for _, n := range v.queried {
		if now-max(n.queriedAt, v.ignoredUntil) >= missingAfter {
			v.suspect(n, now)
		}
		if !n.suspect {
			v.probe(now, n)
		} else if n.suspected <= now {
			missing, n.reported = append(missing, n.address), true
		}
	}
	return missing
}

// suspect reports whether the suspicion is new.
func (v *View) suspect(n *node, since time.Duration) bool {
	if n.suspect || n.dead || n == v.self {
		return false
	}
	n.suspect, n.suspected, v.suspects = true, since, append(v.suspects, n)
	return true
}

func (v *View) acquit(n *node) {
	if n.suspect {
		n.suspect, v.suspects = false, without(v.suspects, n)
	}
}

// doubt checks on a node that another does not hear.
func (v *View) doubt(now time.Duration, n *node) {
	if v.suspect(n, now) {
		v.probe(now, n)
	}
}

func (v *View) probe(now time.Duration, n *node) {
	v.send(Message{To: n.address, Probe: true, Beat: &beat{Sent: now, Have: n.version, Ask: true}})
}

// hear takes any message as a sign of life.
func (v *View) hear(now time.Duration, n *node) {
	if now-max(v.heardAny, v.ignoredUntil) >= missingAfter && now-v.ticked <= pausedAfter && v.cutOff(now) {
		v.ignoreSilence(now + min(now-v.heardAny, rejoinGrace))
	}
	if n.dead && !n.retired {
		// A partition heals one link at a time, so whoever else was lost in it gets another chance.
		for _, other := range v.current().dead {
			if !other.retired && other != n && (other.died-n.died).Abs() < rejoinGrace {
				v.revive(other)
				v.suspect(other, now+rejoinGrace)
			}
		}
	}
	if n.dead {
		v.revive(n)
	}
	v.acquit(n)
	v.heardAny, n.heard, n.excused, n.gone = now, now, now, false
	for _, reporter := range n.reporters {
		v.send(Message{To: reporter.address, Reached: n.address})
	}
	n.reporters = nil
}

// retract takes a report back, since another node has reached the one that was missed. That reaches all who had the report.
func (v *View) retract(now time.Duration, address string) {
	if n := v.nodes[address]; n != nil && n.reported {
		n.reported = false
		v.excuse(now, n)
		v.send(Message{Beat: &beat{Sent: now, Vouch: []string{address}}})
	}
}

// excuse takes another's word that a node runs.
func (v *View) excuse(now time.Duration, n *node) {
	if n == v.self || n.retired {
		return
	}
	if n.dead {
		v.revive(n)
	}
	v.acquit(n)
	if now-n.heard >= missingAfter {
		n.excused = now + vouchedFor
	}
}

func (v *View) revive(n *node) {
	n.dead, n.retired = false, false
	v.reshape()
	v.tellSuperseded(n)
}

func (v *View) bury(now time.Duration, n *node) {
	if !n.dead {
		v.acquit(n)
		n.dead, n.died, n.reporters = true, now, nil
		v.reshape()
		v.urgent = true
	}
}

// hearsay takes what another node says of third ones.
func (v *View) hearsay(now time.Duration, from *node, b *beat) {
	for _, address := range b.Vouch {
		if n := v.nodes[address]; n != nil {
			v.excuse(now, n)
		}
	}
	// Two nodes that cannot hear each other would otherwise take each other's matches for ever.
	var vouch []string
	for _, address := range b.Missing {
		switch n := v.nodes[address]; {
		case n == v.self:
			v.refute(now)
		case n == nil || n.dead:
		case now-n.heard < vouchWithin && (n.watched || from.legacy != nil):
			vouch = append(vouch, address)
		case from.legacy == nil:
			n.reporters = append(without(n.reporters, from), from)
			v.doubt(now, n)
		}
	}
	if vouch != nil { // it goes at once, and so is there before the verdict
		v.send(Message{Beat: &beat{Sent: now, Vouch: vouch}})
	}
}

// gossip is how neighbours make up for news that one of them has missed.
func (v *View) gossip(n *node, digest uint32) {
	s := v.current()
	if n.differs++; digest == s.digest {
		n.differs = 0
	}
	if n.differs%rollEach != rollEach/2+1 {
		return
	}
	roll := make(map[string]uint64, len(s.ring))
	for _, other := range s.ring {
		roll[other.address] = other.version
	}
	v.send(Message{To: n.address, Roll: roll})
}

// compare takes a neighbour's list. Wherever that differs, the node in question is asked itself.
func (v *View) compare(now time.Duration, from *node, roll map[string]uint64) {
	var disputed []string
	for _, address := range slices.Sorted(maps.Keys(roll)) {
		switch n := v.nodes[address]; {
		case n == nil && validAddress(address):
			v.send(Message{To: address, Beat: &beat{Sent: now, Ask: true}})
		case n == nil || n == v.self:
		case n.dead || n.version < roll[address]:
			v.probe(now, n)
			if n.dead && !n.retired && len(disputed) < maxDisputed {
				disputed, n.reported = append(disputed, address), true
			}
		}
	}
	for _, n := range v.current().ring {
		if _, ok := roll[n.address]; !ok && n != from && n != v.self && !n.watched {
			v.query(now, n)
		}
	}
	if disputed != nil {
		v.send(Message{Beat: &beat{Sent: now, Missing: disputed}})
	}
}

// Unreachable takes NATS's answer to a probe: nobody subscribes for the process with this token.
func (v *View) Unreachable(now time.Duration, process string) {
	for _, nodes := range [...][]*node{v.suspects, v.current().dead} {
		for _, n := range nodes {
			if !n.gone && Token(n.address) == process {
				n.gone, n.goneAt = true, now
			}
		}
	}
}

// Frozen reports whether NATS may still be giving requests to a node that has been lost.
func (v *View) Frozen(now time.Duration) bool {
	return slices.ContainsFunc(v.current().dead, func(n *node) bool {
		return !n.retired && (!n.gone || n.goneAt > n.died && now-n.goneAt < goneEverywhere)
	})
}

// probeFrozen finds out when NATS has given such nodes up.
func (v *View) probeFrozen(now time.Duration) {
	if v.ticks%probeFrozenEach != 0 {
		return
	}
	frozen := slices.DeleteFunc(slices.Clone(v.current().dead), func(n *node) bool { return n.retired || n.gone })
	for i := range min(len(frozen), maxProbed) {
		v.probe(now, frozen[(v.ticks/probeFrozenEach*maxProbed+i)%len(frozen)])
	}
}

// Disconnected says that this node has no connection to NATS, or a new one.
func (v *View) Disconnected(now time.Duration) { v.ignoreSilence(now + rejoinGrace) }

// ignoreSilence voids the others' silence up to a time, which may be in the future.
func (v *View) ignoreSilence(until time.Duration) { v.ignoredUntil = max(v.ignoredUntil, until) }

// cutOff reports whether several nodes are watched and none is heard: then the fault is more likely here.
func (v *View) cutOff(now time.Duration) bool {
	if now-v.heardAny < missingAfter {
		return false
	}
	silent := 0
	for _, n := range v.watched {
		silent += count(!n.dead)
	}
	return silent > 1
}

// verdictAt returns when a suspect is overdue.
func (v *View) verdictAt(n *node, cutOff bool) time.Duration {
	limit := deadAfter
	if cutOff {
		limit = rejoinGrace
	} else if n.gone {
		limit = goneAfter
	}
	return max(n.suspected-missingAfter, v.ignoredUntil) + limit
}

// Deadline returns when the first suspect is overdue, if there is any. The driver then makes a round trip to NATS, which
// shows that NATS delivers and brings in all that was on its way, and calls Judge.
func (v *View) Deadline(now time.Duration) (at time.Duration, ok bool) {
	cutOff := v.cutOff(now)
	for _, n := range v.suspects {
		if due := v.verdictAt(n, cutOff); !ok || due < at {
			at, ok = due, true
		}
	}
	return at, ok
}

// Judge declares those dead who were overdue when a round trip began, and have not been heard since. It returns
// their addresses.
func (v *View) Judge(began, now time.Duration, delivered bool) (dead []string) {
	if !delivered || now-v.ticked > pausedAfter {
		v.ignoreSilence(now)
	}
	cutOff := v.cutOff(began)
	for _, n := range slices.Clone(v.suspects) {
		if v.verdictAt(n, cutOff) <= began {
			v.bury(now, n)
			dead = append(dead, n.address)
		}
	}
	return dead
}

// hears reports whether a node's heartbeats are arriving, here or at its neighbours.
func (v *View) hears(now time.Duration, n *node) bool {
	switch {
	case n == v.self:
		return true
	case n.dead || now-v.heardAny >= deadAfter || n.watched && now-max(n.heard, n.watchedAt) >= deadAfter:
		return false
	}
	return !n.suspect || n.suspected <= now && now-n.suspected < deadAfter-missingAfter
}
