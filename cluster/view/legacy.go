package view

import (
	"maps"
	"slices"
	"time"
)

// A node of 0.1.0 sends its heartbeats and all its listings to everybody, and expects the same. While one is alive, as
// in a rolling upgrade, it gets them. It has no place on the ring, and chooses for itself which matches to adopt.

const (
	resendEvery  = 300 * time.Millisecond
	describeEach = 10 // heartbeats
	maxEchoes    = 3
)

// changes take the sender's listings to revision Rev: from the one before, or, if Parts is set, from nothing.
type changes struct {
	Rev   uint64    `json:"rev"`
	Part  int       `json:"part,omitempty"`
	Parts int       `json:"parts,omitempty"`
	Set   []Listing `json:"set,omitempty"`
	Gone  []string  `json:"gone,omitempty"`
}

// legacyTable says how far such a node's listings have arrived.
type legacyTable struct {
	rev     uint64
	askAt   time.Duration
	partial *changes // a full copy that is still arriving
	greeted bool
}

// legacyPeers is what such nodes have been sent.
type legacyPeers struct {
	rev    uint64
	unsent map[string]bool
}

// changeForLegacy leaves a gap in the revisions if nobody is told, so that a node which comes later asks for all.
func (v *View) changeForLegacy(match string) {
	if len(v.current().legacy) == 0 {
		v.legacy.rev++
	} else {
		v.legacy.unsent[match] = true
	}
}

func (v *View) beatForLegacy(now time.Duration, missing []string) {
	b, nodes := &beat{Sent: now, Digest: v.legacy.rev, Missing: missing}, v.current().legacy
	describe := v.unsent || v.ticks%describeEach == 0
	for i := range nodes {
		n := nodes[(v.ticks*maxEchoes+i)%len(nodes)]
		if i < maxEchoes {
			b.Echoes = append(b.Echoes, n.clock.takeEcho(n.address)...)
		}
		describe, n.legacy.greeted = describe || !n.legacy.greeted, true
	}
	if describe {
		v.described(b)
	}
	v.send(Message{Beat: b})
}

func (v *View) flushLegacy() {
	if len(v.legacy.unsent) == 0 {
		return
	}
	for _, c := range v.split(slices.Sorted(maps.Keys(v.legacy.unsent))) {
		v.legacy.rev++
		c.Rev = v.legacy.rev
		v.send(Message{Changes: c})
	}
	clear(v.legacy.unsent)
}

func (v *View) split(matches []string) (parts []*changes) {
	listings := make([]Listing, len(matches))
	for i, match := range matches {
		listings[i].Match = match
		if e := v.self.entries[match]; e != nil {
			listings[i] = e.Listing
		}
	}
	for _, part := range inParts(listings, listingSize) {
		c := new(changes)
		c.Set, c.Gone = setOrGone(part)
		parts = append(parts, c)
	}
	return parts
}

func (v *View) receiveLegacy(now time.Duration, n *node, m Message) {
	t := n.legacy
	if m.Changes != nil {
		v.apply(n, m.Changes)
	}
	if m.Resend {
		v.flushLegacy()
		parts := v.split(slices.Sorted(maps.Keys(v.self.entries)))
		for i, c := range parts {
			c.Rev, c.Part, c.Parts = v.legacy.rev, i, len(parts)
			v.send(Message{To: n.address, Changes: c})
		}
	}
	if m.Beat != nil && m.Beat.Digest > t.rev && (t.askAt == 0 || now >= t.askAt) {
		t.askAt = now + resendEvery
		v.send(Message{To: n.address, Resend: true})
	}
}

func (v *View) apply(n *node, c *changes) {
	t := n.legacy
	if c.Rev < t.rev {
		return
	}
	if c.Parts > 0 {
		if c = n.assemble(c); c == nil {
			return
		}
		t.rev = c.Rev
	} else if c.Rev == t.rev+1 {
		t.rev++
	}
	// Changes after a gap are still news. The revision stays behind, so that the next heartbeat starts a repair.
	for _, l := range c.Set {
		v.list(n, l)
	}
	for _, match := range c.Gone {
		v.unlist(n, match)
	}
}

// assemble collects a full copy, and at its last part returns it as changes to the node's listings.
func (n *node) assemble(c *changes) *changes {
	all := n.legacy.partial
	n.legacy.partial = nil
	switch {
	case c.Part == 0:
		all = &changes{Rev: c.Rev}
	case all == nil || all.Rev != c.Rev || all.Part+1 != c.Part:
		return nil
	}
	all.Part, all.Set = c.Part, append(all.Set, c.Set...)
	if c.Part+1 < c.Parts {
		n.legacy.partial = all
		return nil
	}
	gone := maps.Clone(n.entries)
	for _, l := range all.Set {
		delete(gone, l.Match)
	}
	all.Gone = slices.Sorted(maps.Keys(gone))
	return all
}
