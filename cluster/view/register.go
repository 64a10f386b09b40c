package view

import (
	"maps"
	"slices"
	"time"
)

// An owner sends each listing to the nodes that hold it, and repeats that until they have acknowledged it. While
// nothing changes, nothing is sent.

const (
	// An update is repeated after firstPatience ticks, and then ever later.
	firstPatience, maxPatience = 3, 24
	// maxQueueGames is how many games the queue names. With so many, it is sent the matches of all.
	maxQueueGames = 64
)

// update is the present state of some of the sender's listings.
type update struct {
	Seq   uint64    `json:"seq"`
	Set   []Listing `json:"set,omitempty"`
	Gone  []string  `json:"gone,omitempty"`
	Whole bool      `json:"whole,omitempty"` // it ends the answer to a Resend
}

// queueNeeds says which listings the queue's node wants: those that are Queued, and all of some games.
type queueNeeds struct {
	Games []string `json:"games,omitempty"`
}

type registrations struct {
	linked  []*node // those that have a link
	awaited []*node // those that are incomplete
	seq     uint64
}

// A link is what another node has yet to acknowledge.
type link struct {
	pending          map[string]uint64 // by match, the update that has carried it, or 0
	unsent, whole    bool
	waited, patience int
}

func (q *queueNeeds) include(l Listing) bool {
	return l.Queued || len(q.Games) >= maxQueueGames || slices.Contains(q.Games, l.Game)
}

// register brings the nodes that have one of this node's listings in line with those that should.
func (v *View) register(e *entry) {
	to := v.holders(e.Match)
	for _, n := range v.current().queues {
		if n.queue.include(e.Listing) && !slices.Contains(to, n) {
			to = append(to, n)
		}
	}
	to = without(to, v.self)
	for _, n := range slices.Concat(to, e.sentTo) {
		if slices.Contains(to, n) != slices.Contains(e.sentTo, n) {
			v.mark(n, e.Match)
		}
	}
	e.sentTo = to
}

func (v *View) registerAll() {
	for _, match := range slices.Sorted(maps.Keys(v.self.entries)) {
		v.register(v.self.entries[match])
	}
}

func (v *View) linkTo(n *node) *link {
	if n.link == nil {
		n.link, v.linked = &link{pending: map[string]uint64{}, patience: firstPatience}, append(v.linked, n)
	}
	n.link.unsent = true
	return n.link
}

// mark has the state of a listing sent to a node.
func (v *View) mark(n *node, match string) { v.linkTo(n).pending[match] = 0 }

func (v *View) resendTo(n *node) {
	for match, e := range v.self.entries {
		if slices.Contains(e.sentTo, n) {
			v.mark(n, match)
		}
	}
}

func (v *View) flushUpdates() {
	for _, n := range v.linked {
		if n.link.unsent && !n.dead {
			v.sendUpdates(n, n.link)
		}
	}
	v.linked = slices.DeleteFunc(v.linked, func(n *node) bool {
		if len(n.link.pending) == 0 && !n.link.unsent {
			n.link = nil
		}
		return n.link == nil
	})
}

func (v *View) sendUpdates(n *node, l *link) {
	var unsent []Listing // without an Owner if the node is not to have it
	for _, match := range slices.Sorted(maps.Keys(l.pending)) {
		switch e := v.self.entries[match]; {
		case l.pending[match] != 0:
		case e == nil || !slices.Contains(e.sentTo, n):
			unsent = append(unsent, Listing{Match: match})
		default:
			unsent = append(unsent, e.Listing)
		}
	}
	parts := inParts(unsent, listingSize)
	for i, part := range parts {
		v.seq++
		u := &update{Seq: v.seq, Whole: l.whole && i == len(parts)-1}
		u.Set, u.Gone = setOrGone(part)
		for _, listing := range part {
			l.pending[listing.Match] = u.Seq
		}
		v.send(Message{To: n.address, Update: u})
	}
	l.unsent, l.whole = false, false
}

func listingSize(l Listing) int { return keySize(l.Match) + len(l.Info) }

func setOrGone(listings []Listing) (set []Listing, gone []string) {
	for _, l := range listings {
		if l.Owner == "" {
			gone = append(gone, l.Match)
		} else {
			set = append(set, l)
		}
	}
	return set, gone
}

func (v *View) receiveRegistration(n *node, m Message) {
	if u := m.Update; u != nil {
		for _, l := range u.Set {
			v.list(n, l)
		}
		for _, match := range u.Gone {
			v.unlist(n, match)
		}
		if u.Whole && n.incomplete {
			n.incomplete, v.awaited = false, without(v.awaited, n)
		}
		v.send(Message{To: n.address, Ack: u.Seq})
	}
	if l := n.link; m.Ack != 0 && l != nil {
		before := len(l.pending)
		maps.DeleteFunc(l.pending, func(_ string, seq uint64) bool { return seq == m.Ack })
		if len(l.pending) < before {
			l.patience = firstPatience
		}
	}
	if m.Resend {
		v.resendTo(n)
		v.linkTo(n).whole = true
	}
}

func (v *View) repeatUpdates(now time.Duration) {
	for _, n := range v.linked {
		l := n.link
		if l.waited++; n.dead || l.waited >= l.patience {
			l.waited, l.patience, l.unsent = 0, min(2*l.patience, maxPatience), true
			for match := range l.pending {
				l.pending[match] = 0
			}
		}
		if n.dead {
			l.patience = firstPatience
		}
	}
	for _, n := range v.awaited {
		if v.ticks%firstPatience == 0 {
			v.askForAll(now, n)
		}
	}
}

// await has a node asked for its listings, until it has sent them.
func (v *View) await(n *node) {
	if !n.incomplete {
		n.incomplete, v.awaited = true, append(v.awaited, n)
	}
}

func (v *View) askForAll(now time.Duration, n *node) {
	if !n.dead {
		v.send(Message{To: n.address, Resend: true, Beat: v.described(&beat{Sent: now})})
	}
}

// Gather says that the queue runs here, until it is disowned. The others then send their listings that are Queued,
// and all those of some more games.
func (v *View) Gather(now time.Duration, games ...string) {
	var all []string
	if v.self.queue != nil {
		all = v.self.queue.Games
	}
	all = slices.Compact(slices.Sorted(slices.Values(slices.Concat(all, games))))
	all = all[:min(len(all), maxQueueGames)]
	if v.self.queue != nil && len(all) == len(v.self.queue.Games) {
		return
	}
	v.self.queue = &queueNeeds{all}
	v.publish(now)
	for _, n := range v.current().ring {
		if n != v.self {
			v.await(n)
			v.askForAll(now, n)
		}
	}
}

// Gathered reports whether all the nodes that are heard have answered.
func (v *View) Gathered(now time.Duration) bool {
	return !slices.ContainsFunc(v.awaited, func(n *node) bool { return v.hears(now, n) })
}
