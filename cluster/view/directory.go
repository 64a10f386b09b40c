package view

import (
	"maps"
	"slices"
	"sort"

	"github.com/cespare/xxhash/v2"

	"github.com/tickmesh/tickmesh/internal/protocol"
)

const (
	// MaxInfo bounds Listing.Info. A larger one is left out.
	MaxInfo = 64 << 10
	// copies is how many nodes hold a listing.
	copies = 3
	// With so many probes, the node that holds most has about a quarter more than the mean.
	probes = 12
	// maxDetour is how many nodes are passed over in search of a holder in another failure domain.
	maxDetour = 32
)

// Listing is a match in the directory. The directory is a hint: only the journal says who owns a match.
type Listing struct {
	Match   string         `json:"match"`
	Game    string         `json:"game"`
	Version string         `json:"version"`
	Region  string         `json:"region,omitempty"` // that it has asked for
	Epoch   protocol.Epoch `json:"epoch"`
	Open    bool           `json:"open,omitempty"`   // it has a free seat, and is not closed
	Queued  bool           `json:"queued,omitempty"` // the queue may send players to it
	Info    []byte         `json:"info,omitempty"`   // opaque; not to be changed once listed
	Owner   string         `json:"-"`                // the address of the node that lists it; the view sets it
}

// brief leaves out what changes as players come and go.
func (l Listing) brief() Listing {
	l.Open, l.Info = false, nil
	return l
}

// directory is the listings that are here: this node's own, and those that their owners have sent.
type directory struct {
	listed    map[string][]*entry // by match
	misplaced bool                // the ring has changed since the listings were registered
}

type entry struct {
	Listing
	owner *node
	// superseded outlasts the listing that caused it, so that a match does not come back when that one ends.
	superseded bool
	sentTo     []*node // if it is this node's
}

func (n *node) lists() bool {
	for _, e := range n.entries {
		if !e.superseded {
			return true
		}
	}
	return false
}

// holders returns the nodes that hold a match's listing, by multi-probe consistent hashing: the id is hashed to several
// points of the ring, and the nodes that follow any of those most closely are chosen. So the nodes hold about equal
// parts, and one that comes or goes does not change the order of the others. They are not all in one failure domain.
func (v *View) holders(match string) []*node {
	ring, key := v.current().ring, xxhash.Sum64String(match)
	var points [probes]uint64
	var next [probes]int
	for p := range points {
		points[p] = mix(key, uint64(p))
		next[p] = sort.Search(len(ring), func(i int) bool { return ring[i].point >= points[p] }) % len(ring)
	}
	holders := make([]*node, 0, copies+1)
	elsewhere := func(n *node) bool { return n.member.Zone != holders[0].member.Zone }
	for detour := 0; detour < maxDetour; {
		nearest := 0
		for p := range points {
			if ring[next[p]].point-points[p] < ring[next[nearest]].point-points[nearest] {
				nearest = p
			}
		}
		n := ring[next[nearest]]
		next[nearest] = (next[nearest] + 1) % len(ring)
		switch {
		case len(holders) == copies && elsewhere(n):
			holders[copies-1] = n
		case len(holders) == copies:
			detour++
		case !slices.Contains(holders, n):
			holders = append(holders, n)
		}
		if len(holders) == len(ring) || len(holders) == copies && (holders[0].member.Zone == "" || slices.ContainsFunc(holders, elsewhere)) {
			break
		}
	}
	return holders
}

func (v *View) holds(match string) bool {
	return len(v.current().ring) <= copies || slices.Contains(v.holders(match), v.self)
}

// Own lists a match as this node's, or updates its listing.
func (v *View) Own(l Listing) {
	if old := v.self.entries[l.Match]; old != nil && old.Epoch > l.Epoch {
		return
	}
	e := v.list(v.self, l)
	v.register(e)
	for _, n := range e.sentTo {
		v.mark(n, l.Match)
	}
	v.changeForLegacy(l.Match)
}

// Disown withdraws this node's listing of a match, unless that is of a later epoch.
func (v *View) Disown(match string, epoch protocol.Epoch) {
	old := v.self.entries[match]
	if old == nil || old.Epoch > epoch {
		return
	}
	v.unlist(v.self, match)
	for _, n := range old.sentTo {
		v.mark(n, match)
	}
	v.changeForLegacy(match)
	delete(v.follows, match)
	if v.pins[match] > 0 {
		v.want(match)
	}
	if match == protocol.QueueKey && v.self.queue != nil {
		v.self.queue = nil
		v.reshape()
		v.publish(v.ticked)
	}
}

// Owned returns this node's listings, in no order.
func (v *View) Owned() []Listing {
	all := make([]Listing, 0, len(v.self.entries))
	for _, e := range v.self.entries {
		if !e.superseded {
			all = append(all, e.Listing)
		}
	}
	return all
}

// Held returns the listings that are here, in no order.
func (v *View) Held() []Listing {
	all := make([]Listing, 0, len(v.listed))
	for match := range v.listed {
		if e := v.find(match); e != nil {
			all = append(all, e.Listing)
		}
	}
	return all
}

// Local returns a match's listing if it is here, and asks nobody.
func (v *View) Local(match string) (l Listing, ok bool) {
	if e := v.find(match); e != nil {
		return e.Listing, true
	}
	return l, false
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

func (v *View) list(n *node, l Listing) *entry {
	e := n.entries[l.Match]
	if e == nil {
		if n.entries == nil {
			n.entries = map[string]*entry{}
		}
		e = &entry{owner: n}
		n.entries[l.Match], v.listed[l.Match] = e, append(v.listed[l.Match], e)
	}
	l.Owner = n.address
	e.Listing, e.superseded = l, e.superseded && e.Epoch == l.Epoch
	for _, other := range v.listed[l.Match] {
		other.superseded = other.superseded || other.Epoch < e.Epoch && !e.superseded
		e.superseded = e.superseded || e.Epoch < other.Epoch && !other.superseded
	}
	for _, other := range v.listed[l.Match] {
		v.tellOwner(other)
	}
	v.changed(l.Match)
	return e
}

func (v *View) unlist(n *node, match string) {
	if n.entries[match] == nil {
		return
	}
	if delete(n.entries, match); len(n.entries) == 0 {
		n.entries = nil
	}
	v.listed[match] = slices.DeleteFunc(v.listed[match], func(e *entry) bool { return e.owner == n })
	if len(v.listed[match]) == 0 {
		delete(v.listed, match)
	}
	v.changed(match)
}

func (v *View) unlistAll(n *node) {
	for _, match := range slices.Sorted(maps.Keys(n.entries)) {
		v.unlist(n, match)
	}
}

func (v *View) changed(match string) {
	v.out.Changed = append(v.out.Changed, match)
	if v.audiences[match] != nil {
		v.untold[match] = true
	}
}
