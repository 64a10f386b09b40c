package replicate

import (
	"sync/atomic"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol/entity"
)

const (
	// recentBits is the logarithm of how many records a Workspace remembers.
	recentBits = 8
	// maxFree bounds the records that it keeps for reuse.
	maxFree = 1024
)

// A Workspace is the memory in which an update is made. Senders that take turns with one also share their work: most
// viewers of a zone need the same change of an entity in the same tick, so its record is made, hashed and encoded for the
// first, and only copied for the rest. A record is found by its whole content, so sharing changes no byte of any update.
//
// The zero value shares nothing. A Workspace is for one goroutine at a time, and a Sender may change from one to another.
type Workspace struct {
	recent *[1 << recentBits]recent // by a hash of the ID
	free   []*shared

	slots         []slot
	picks         []pick
	picked        []*pick
	pickedExtras  bool // some of the picked slots have extras, or had
	globalsEntity game.Entity
	scratch, tail []byte
	touched       uint64
}

// NewWorkspace returns a Workspace for many Senders.
func NewWorkspace() *Workspace { return &Workspace{recent: new([1 << recentBits]recent)} }

// A shared is a live record that never changes while it has holders. Nil stands for a record that is not live. The count
// only allows reuse: the records of a Sender or Workspace that is dropped are left to the collector.
type shared struct {
	record
	sum     uint32 // the record's hash
	holders atomic.Int32
}

var notLive record

func (r *shared) get() *record {
	if r == nil {
		return &notLive
	}
	return &r.record
}

func (r *shared) hash() uint32 {
	if r == nil {
		return 0
	}
	return r.sum
}

func (r *shared) hold() *shared {
	if r != nil {
		r.holders.Add(1)
	}
	return r
}

// replace lets go of the record in a place, and puts one there that the caller has held.
func (w *Workspace) replace(place **shared, r *shared) {
	if old := *place; old != nil && old.holders.Add(-1) == 0 && len(w.free) < maxFree {
		w.free = append(w.free, old)
	}
	*place = r
}

// touch reads the slots' records in a loop that has nothing else to do, so that the CPU waits for all of them at once.
func (w *Workspace) touch(slots []slot) {
	for i := range slots {
		r := slots[i].sent.get()
		w.touched += r.key + uint64(r.tick)
	}
}

// recent is a record, with its latest encoding.
type recent struct {
	record, base *shared
	maxAge       uint8
	code         writer // empty if there is none
}

func (w *Workspace) recentFor(key uint64) *recent {
	if w.recent == nil {
		return nil
	}
	return &w.recent[uint32(key)*0x9E3779B1>>(32-recentBits)]
}

// intern returns a pick's record, and holds it for the pick. A player's own avatar often differs from what the others
// see of it, so it does not take the place of that.
func (w *Workspace) intern(p *pick, tick game.Tick) *shared {
	if p.record != nil || p.now == nil {
		return p.record
	}
	var values entity.Values
	values.Load(p.now)
	clear(values[sentValues:])
	c := w.recentFor(p.key)
	if c != nil {
		if r := c.record; r != nil && r.key == p.key && r.tick == tick && r.values == values && r.extras.equal(p.extras) {
			p.record = r.hold()
			return r
		}
	}
	var r *shared
	if n := len(w.free) - 1; n >= 0 {
		r, w.free = w.free[n], w.free[:n]
	} else {
		r = new(shared)
	}
	r.key, r.values, r.tick, r.live, r.extras = p.key, values, tick, true, p.extras
	r.sum, p.record = r.record.hash(), r.hold()
	if c != nil && !p.own {
		w.replace(&c.record, r.hold())
		c.code = writer{out: c.code.out[:0]}
	}
	return r
}

// write is writeRecord for the difference of two records.
func (w *Workspace) write(out *writer, base, r *shared, maxAge uint8) {
	if r == nil {
		writeRecord(out, nil, nil)
		return
	}
	var from entity.Values
	c := w.recentFor(r.key)
	if c == nil || c.record != r {
		base.get().at(&from, r.tick, maxAge)
		writeRecord(out, &from, &r.values)
		return
	}
	if c.code.len() == 0 || c.base != base || c.maxAge != maxAge {
		w.replace(&c.base, base.hold())
		c.code, c.maxAge = writer{out: c.code.out[:0]}, maxAge
		base.get().at(&from, r.tick, maxAge)
		writeRecord(&c.code, &from, &r.values)
	}
	out.append(&c.code)
}
