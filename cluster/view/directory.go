package view

import (
	"maps"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
)

// MaxInfo bounds Listing.Info. A larger one is left out.
const MaxInfo = 64 << 10

const (
	// partBytes keeps a message, in base64, under the 1 MB that an outside NATS takes by default.
	partBytes   = 256 << 10
	resendEvery = 300 * time.Millisecond
)

// Listing is a match in the directory. The directory is a hint: only the journal says who owns a match.
type Listing struct {
	Match   string         `json:"match"`
	Game    string         `json:"game"`
	Version string         `json:"version"`
	Region  string         `json:"region,omitempty"` // that it has asked for
	Epoch   protocol.Epoch `json:"epoch"`
	Open    bool           `json:"open,omitempty"` // it has a free seat, and is not closed
	Info    []byte         `json:"info,omitempty"` // opaque; not to be changed once listed
	Owner   string         `json:"-"`              // the address of the node that lists it; the view sets it
}

// table is the listings of one node. Only that node changes them, so a revision number is an exact digest.
type table struct {
	entries map[string]*entry
	rev     uint64
	askAt   time.Duration
	partial *changes // a full copy that is still arriving
}

type entry struct {
	Listing
	owner *node
	// superseded outlasts the listing that caused it, so that a match does not come back when that one ends.
	superseded bool
}

func (t *table) lists() bool {
	for _, e := range t.entries {
		if !e.superseded {
			return true
		}
	}
	return false
}

// Own lists a match as this node's, or updates its listing.
func (v *View) Own(l Listing) {
	if old := v.self.entries[l.Match]; old == nil || old.Epoch <= l.Epoch {
		v.list(v.self, l)
		v.unsent[l.Match] = true
	}
}

// Disown withdraws this node's listing of a match, unless that is of a later epoch.
func (v *View) Disown(match string, epoch protocol.Epoch) {
	if old := v.self.entries[match]; old != nil && old.Epoch <= epoch {
		v.unlist(v.self, match)
		v.unsent[match] = true
	}
}

// Find returns a match's listing of the highest epoch.
func (v *View) Find(match string) (l Listing, ok bool) {
	if e := v.find(match); e != nil {
		return e.Listing, true
	}
	return l, false
}

// Listings returns what Find would for every match. They are in no order, so that the caller can sort them outside its lock.
func (v *View) Listings() []Listing {
	all := make([]Listing, 0, len(v.listed))
	for match := range v.listed {
		if l, ok := v.Find(match); ok {
			all = append(all, l)
		}
	}
	return all
}

func (v *View) find(match string) *entry {
	var best *entry
	for _, e := range v.listed[match] {
		if !e.superseded && (best == nil || best.owner.dead && !e.owner.dead) {
			best = e
		}
	}
	return best
}

func (v *View) list(n *node, l Listing) {
	e := n.entries[l.Match]
	if e == nil {
		e = &entry{owner: n}
		n.entries[l.Match], v.listed[l.Match] = e, append(v.listed[l.Match], e)
	}
	l.Owner = n.address
	e.Listing, e.superseded = l, e.superseded && e.Epoch == l.Epoch
	for _, other := range v.listed[l.Match] {
		other.superseded = other.superseded || other.Epoch < e.Epoch && !e.superseded
		e.superseded = e.superseded || e.Epoch < other.Epoch && !other.superseded
	}
	v.out.Changed = append(v.out.Changed, l.Match)
}

func (v *View) unlist(n *node, match string) {
	if n.entries[match] == nil {
		return
	}
	delete(n.entries, match)
	v.listed[match] = slices.DeleteFunc(v.listed[match], func(e *entry) bool { return e.owner == n })
	if len(v.listed[match]) == 0 {
		delete(v.listed, match)
	}
	v.out.Changed = append(v.out.Changed, match)
}

// flush announces what has changed in this node's listings.
func (v *View) flush() {
	if len(v.unsent) == 0 {
		return
	}
	for _, c := range v.split(slices.Sorted(maps.Keys(v.unsent))) {
		v.self.rev++
		c.Rev = v.self.rev
		v.send(Message{Changes: c})
	}
	clear(v.unsent)
}

func (v *View) sendAll(to string) {
	v.flush()
	parts := v.split(slices.Sorted(maps.Keys(v.self.entries)))
	for i, c := range parts {
		c.Rev, c.Part, c.Parts = v.self.rev, i, len(parts)
		v.send(Message{To: to, Changes: c})
	}
}

func (v *View) split(matches []string) []*changes {
	c, size := &changes{}, 0
	parts := []*changes{c}
	for _, match := range matches {
		if size > partBytes {
			c, size = &changes{}, 0
			parts = append(parts, c)
		}
		size += len(match) + 100
		if e := v.self.entries[match]; e != nil {
			c.Set, size = append(c.Set, e.Listing), size+len(e.Game)+len(e.Version)+len(e.Info)
		} else {
			c.Gone = append(c.Gone, match)
		}
	}
	return parts
}

func (v *View) apply(n *node, c *changes) {
	if c.Rev < n.rev {
		return
	}
	if c.Parts > 0 {
		c = n.assemble(c)
		if c == nil {
			return
		}
		n.rev = c.Rev
	} else if c.Rev == n.rev+1 {
		n.rev++
	}
	// Changes after a gap are still news. The revision stays behind, so that the next heartbeat starts a repair.
	for _, l := range c.Set {
		v.list(n, l)
	}
	for _, match := range c.Gone {
		v.unlist(n, match)
	}
}

// assemble collects a full copy, and at its last part returns it as changes to t.
func (t *table) assemble(c *changes) *changes {
	all := t.partial
	t.partial = nil
	switch {
	case c.Part == 0:
		all = &changes{Rev: c.Rev}
	case all == nil || all.Rev != c.Rev || all.Part+1 != c.Part:
		return nil
	}
	all.Part, all.Set = c.Part, append(all.Set, c.Set...)
	if c.Part+1 < c.Parts {
		t.partial = all
		return nil
	}
	gone := maps.Clone(t.entries)
	for _, l := range all.Set {
		delete(gone, l.Match)
	}
	all.Gone = slices.Sorted(maps.Keys(gone))
	return all
}

func (v *View) repair(now time.Duration, n *node, digest uint64) {
	if digest > n.rev && (n.askAt == 0 || now >= n.askAt) {
		n.askAt = now + resendEvery
		v.send(Message{To: n.address, Resend: true})
	}
}
