package view

import (
	"maps"
	"slices"
	"time"
)

// A node that needs a listing asks one of its holders, which then tells it of the changes too.

const (
	// An answer that is in use is asked for again after refreshAfter, in case a change was lost; after retryAfter, if
	// it names no living owner. One that is only pinned is renewed after renewAfter.
	retryAfter, refreshAfter, renewAfter = 200 * time.Millisecond, 2 * time.Second, 10 * time.Second
	// keepFor is how long an answer outlasts its last use, and tellFor how long a holder remembers who has asked.
	keepFor, tellFor = 10 * time.Second, 30 * time.Second
	// settleAfter is how long after a change of the ring a holder may lack some of its listings.
	settleAfter = 2 * time.Second
	tidyEach    = 10 // ticks
)

// found is a holder's answer. It has no listing if the match has none.
type found struct {
	Match   string   `json:"match"`
	Listing *Listing `json:"listing,omitempty"`
	Owner   string   `json:"owner,omitempty"`
}

func (f found) same(o found) bool {
	return f.Owner == o.Owner && (f.Listing == nil) == (o.Listing == nil) &&
		(f.Listing == nil || f.Listing.Epoch == o.Listing.Epoch && f.Listing.Version == o.Listing.Version)
}

// lookups go by the time of the last tick.
type lookups struct {
	follows map[string]*follow
	pins    map[string]int
	unasked map[string]bool
	asking  int // no fewer than the follows that wait for an answer
	movedAt time.Duration

	audiences map[string]*audience
	untold    map[string]bool
	replies   []reply
}

// follow is a listing that is held elsewhere, and needed here.
type follow struct {
	found
	from        *node // that has answered
	tries       int   // since the last answer
	asked, used time.Duration
}

// audience is those who have asked for a listing that is held here.
type audience struct {
	told      found
	followers []follower
}

type follower struct {
	*node
	until time.Duration
}

type reply struct {
	to *node
	found
}

// Find returns a match's listing of the highest epoch, as far as it is known here. If other nodes hold it, one is
// asked, and the answer comes as a change. Until then it is not known.
func (v *View) Find(match string) (l Listing, listed, known bool) {
	l, listed = v.Local(match)
	f := v.want(match)
	if f == nil {
		return l, listed, true
	}
	f.used = v.ticked
	owner, age := v.nodes[f.Owner], v.ticked-f.asked
	if age >= refreshAfter || age >= retryAfter && (owner == nil || owner.dead || owner.suspect) {
		v.ask(match, f)
	}
	if f.Listing != nil && (!listed || f.Listing.Epoch > l.Epoch) {
		l, listed = *f.Listing, true
	}
	return l, listed, f.from != nil
}

// Unlisted reports whether a match has no listing, with all nodes heard, and none still on its way to a new holder.
func (v *View) Unlisted(now time.Duration, match string) bool {
	_, listed, known := v.Find(match)
	f := v.follows[match]
	return !listed && known && (f == nil || f.tries < 2) && (len(v.current().ring) <= copies || now-v.movedAt >= settleAfter) &&
		!slices.ContainsFunc(v.sorted, func(n *node) bool { return !n.retired && !v.hears(now, n) })
}

// Asking reports whether a question waits for TakeOutput.
func (v *View) Asking() bool { return len(v.unasked) > 0 }

// Pin has a match's listing followed until Unpin, as if Find were called all the time.
func (v *View) Pin(match string) {
	v.pins[match]++
	v.want(match)
}

// Unpin undoes one Pin.
func (v *View) Unpin(match string) {
	if v.pins[match]--; v.pins[match] <= 0 {
		delete(v.pins, match)
	}
}

// want follows a listing, unless this node is its owner or one of its holders.
func (v *View) want(match string) *follow {
	f := v.follows[match]
	if e := v.self.entries[match]; e != nil && !e.superseded {
		return nil
	}
	if f == nil && !v.holds(match) {
		f = &follow{used: v.ticked}
		v.follows[match] = f
		v.ask(match, f)
	}
	return f
}

func (v *View) ask(match string, f *follow) {
	f.asked, v.unasked[match] = v.ticked, true
	v.asking++
}

// reviewLookups acts on a change of the ring.
func (v *View) reviewLookups() {
	v.movedAt = v.ticked
	for _, match := range slices.Sorted(maps.Keys(v.follows)) {
		if f, holders := v.follows[match], v.holders(match); slices.Contains(holders, v.self) {
			delete(v.follows, match)
			v.changed(match)
		} else if !slices.Contains(holders, f.from) {
			v.ask(match, f)
		}
	}
	for match := range v.pins {
		v.want(match)
	}
}

func (v *View) renewLookups() {
	tidy := v.ticks%tidyEach == 0
	if v.asking == 0 && !tidy {
		return
	}
	v.asking = 0
	for match, f := range v.follows {
		switch pinned := v.pins[match] > 0; {
		case !pinned && v.ticked-f.used > keepFor, v.self.entries[match] != nil && !v.self.entries[match].superseded:
			delete(v.follows, match)
		case f.tries > 0 || pinned && v.ticked-f.asked >= renewAfter:
			v.ask(match, f)
		}
	}
	for match, a := range v.audiences {
		if !tidy {
			break
		}
		a.followers = slices.DeleteFunc(a.followers, func(f follower) bool { return v.ticked > f.until })
		if len(a.followers) == 0 {
			delete(v.audiences, match)
		}
	}
}

func (v *View) answerFor(match string) found {
	if e := v.find(match); e != nil {
		return found{match, new(e.brief()), e.Owner}
	}
	return found{Match: match}
}

func (v *View) receiveLookup(n *node, m Message) {
	for _, match := range m.Follow {
		a := v.audiences[match]
		if a == nil {
			a = &audience{told: v.answerFor(match)}
			v.audiences[match] = a
		}
		a.followers = slices.DeleteFunc(a.followers, func(f follower) bool { return f.node == n })
		a.followers = append(a.followers, follower{n, v.ticked + tellFor})
		v.replies = append(v.replies, reply{n, v.answerFor(match)})
	}
	for _, answer := range m.Found {
		v.takeAnswer(n, answer)
	}
}

func (v *View) takeAnswer(from *node, answer found) {
	match, f := answer.Match, v.follows[answer.Match]
	if l := answer.Listing; l != nil {
		l.Match, l.Owner = match, answer.Owner
		for _, e := range v.listed[match] {
			if e.Epoch >= l.Epoch || e.superseded || e.owner != v.self && (!e.owner.dead || v.holds(match)) {
				continue
			}
			e.superseded = true
			if f == nil {
				f = &follow{asked: v.ticked, used: v.ticked}
				v.follows[match] = f
			}
			f.from = nil
		}
	}
	if f == nil || f.from != nil && f.from != from && f.tries == 0 {
		return
	}
	if f.from == nil || !f.same(answer) {
		v.changed(match)
	}
	f.found, f.from, f.tries = answer, from, 0
}

// tellOwner lets a node know that a later epoch of its match runs elsewhere.
func (v *View) tellOwner(e *entry) {
	if n := e.owner; e.superseded && n != v.self && !n.dead && n.legacy == nil && v.find(e.Match) != nil {
		v.replies = append(v.replies, reply{n, v.answerFor(e.Match)})
	}
}

func (v *View) tellSuperseded(n *node) {
	for _, match := range slices.Sorted(maps.Keys(n.entries)) {
		v.tellOwner(n.entries[match])
	}
}

func (v *View) flushLookups() {
	if len(v.unasked)+len(v.untold)+len(v.replies) == 0 {
		return
	}
	var questions batches[string]
	for _, match := range slices.Sorted(maps.Keys(v.unasked)) {
		if f, holders := v.follows[match], without(v.holders(match), v.self); f != nil && len(holders) > 0 {
			first := max(slices.Index(holders, f.from), 0)
			first += count(holders[first].suspect)
			questions.add(holders[(first+f.tries)%len(holders)], match)
			f.tries++
		}
	}
	questions.send(keySize, func(to *node, part []string) { v.send(Message{To: to.address, Follow: part}) })

	var answers batches[found]
	for _, r := range v.replies {
		answers.add(r.to, r.found)
	}
	for _, match := range slices.Sorted(maps.Keys(v.untold)) {
		a, answer := v.audiences[match], v.answerFor(match)
		if a == nil || answer.same(a.told) || !v.holds(match) {
			continue
		}
		a.told = answer
		for _, f := range a.followers {
			answers.add(f.node, answer)
		}
	}
	answers.send(func(f found) int { return 2 * keySize(f.Match) }, func(to *node, part []found) { v.send(Message{To: to.address, Found: part}) })
	clear(v.unasked)
	clear(v.untold)
	v.replies = nil
}

// batches collects what goes to each of some nodes, in a fixed order.
type batches[T any] struct {
	nodes []*node
	items map[*node][]T
}

func (b *batches[T]) add(to *node, items ...T) {
	if b.items == nil {
		b.items = map[*node][]T{}
	}
	if _, ok := b.items[to]; !ok {
		b.nodes = append(b.nodes, to)
	}
	b.items[to] = append(b.items[to], items...)
}

func (b *batches[T]) send(size func(T) int, send func(to *node, part []T)) {
	for _, to := range b.nodes {
		for _, part := range inParts(b.items[to], size) {
			send(to, part)
		}
	}
}
