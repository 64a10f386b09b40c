package standby

import "time"

const (
	// The log remembers at least so many requests that NATS gave to a node, and that a node took in another's place.
	// The first are asked about within a moment, and the second whenever the silent node comes back.
	keepReceived = 8 << 10
	keepCovered  = 128 << 10

	// A node that has stood still for pausedAfter may have been taken for dead. It asks before it serves for
	// doubtFor, in which it reads all that has waited for it.
	pausedAfter = 300 * time.Millisecond
	doubtFor    = 5 * time.Second
	// staleAfter is the age at which a copy or a promise is no longer acted on.
	staleAfter = 2 * time.Second
)

// A requestLog is what one node knows of who serves which request.
type requestLog struct {
	received recent[struct{}]
	covered  recent[time.Duration] // by this node, or with its consent
	// asking has the copies that this node is asking about, and whether it owes the request itself a decision.
	asking map[uint64]bool

	looked     time.Duration
	doubtUntil time.Duration
	staleUntil time.Duration // until then, copies may be from before a long pause
}

func newRequestLog(now time.Duration) requestLog {
	return requestLog{received: recent[struct{}]{keep: keepReceived}, covered: recent[time.Duration]{keep: keepCovered}, asking: map[uint64]bool{}, looked: now}
}

// look is called every lookEvery, and so notices a pause.
func (l *requestLog) look(now time.Duration, alone bool) {
	pause := now - l.looked
	l.looked = now
	if alone || pause > pausedAfter {
		l.doubtUntil = now + doubtFor
	}
	if pause > staleAfter {
		l.staleUntil = now + staleAfter
	}
}

// receive notes a request that NATS gave this node, and says whether to serve it, and to ask the others first.
func (l *requestLog) receive(now time.Duration, id uint64) (mine, doubt bool) {
	l.look(now, false)
	// Much later, the same id is another request, from a client that has one reply subject for all.
	if at, ok := l.covered.get(id); ok && now-at < staleAfter {
		return false, false
	}
	l.received.put(id, struct{}{})
	// The others would refuse a second question, having promised the request to this node. The first one decides.
	if _, asking := l.asking[id]; asking && now < l.doubtUntil {
		l.asking[id] = true
		return false, false
	}
	return true, now < l.doubtUntil
}

// open reports whether a copy is worth asking about. If so, decide must follow.
func (l *requestLog) open(now time.Duration, id uint64) bool {
	l.look(now, false)
	if _, asking := l.asking[id]; asking || l.known(id) || now < l.staleUntil {
		return false
	}
	l.asking[id] = false
	return true
}

// decide takes the others' answers about a copy, and says whether to serve it.
func (l *requestLog) decide(now time.Duration, id uint64, refused, unanswered bool) bool {
	owed := l.asking[id]
	delete(l.asking, id)
	// A node that does not answer, as one of 0.1.0 does not, may have the request, unless NATS gave it to this one.
	return !refused && (owed || !unanswered && l.cover(now, id))
}

func (l *requestLog) known(id uint64) bool {
	_, received := l.received.get(id)
	_, covered := l.covered.get(id)
	return received || covered
}

// cover gives a request to the first node that wants to stand in, unless a live node has it.
func (l *requestLog) cover(now time.Duration, id uint64) bool {
	if l.known(id) {
		return false
	}
	l.covered.put(id, now)
	return true
}

// concede leaves a request to the node that NATS gave it to, unless another has stood in.
func (l *requestLog) concede(id uint64) bool {
	if _, covered := l.covered.get(id); covered {
		return false
	}
	l.received.put(id, struct{}{})
	return true
}

// recent holds the latest entries: at least keep, and at most twice as many.
type recent[V any] struct {
	keep       int
	young, old map[uint64]V
}

func (r *recent[V]) put(id uint64, v V) {
	if r.young == nil || len(r.young) == r.keep {
		r.young, r.old = map[uint64]V{}, r.young
	}
	r.young[id] = v
}

func (r *recent[V]) get(id uint64) (V, bool) {
	if v, ok := r.young[id]; ok {
		return v, true
	}
	v, ok := r.old[id]
	return v, ok
}
