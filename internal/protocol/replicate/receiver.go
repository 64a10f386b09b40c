package replicate

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol/entity"
)

var (
	// ErrStale is the error for an update that is of no use, and no fault: a repeat, one that a
	// newer has overtaken, or one that comes while the receiver waits for a whole state.
	ErrStale = errors.New("entities: the update is out of date")
	// ErrMismatch is the error for a receiver that does not hold what the sender thinks it does.
	// Its Ack then asks for a whole state.
	ErrMismatch = errors.New("entities: the hash differs from the sender's")
	// ErrMalformed is the error for bytes that are not an update. They change nothing.
	ErrMalformed = errors.New("entities: the update is malformed")
)

// maxHeld leaves room for entities whose removal is still on its way.
const maxHeld = 2 * game.MaxEntities

// Receiver is the player's end. The zero value is ready to use.
type Receiver struct {
	started bool
	number  uint16 // of the last update applied
	missed  uint64 // bit n is for the update n+1 before it
	maxAge  uint8
	ack     uint64

	held    []held // after each update that may yet be a base, oldest first
	changes []record
	free    [][]record
}

type held struct {
	number  uint16
	tick    game.Tick
	records []record // by ID
}

type header struct {
	number, back uint16
	whole        bool
	maxAge       uint8
	tick         game.Tick // less the base's, unless whole
}

// Ack returns what to give the sender's Ack, in every packet. It needs all 64 bits, but takes 3
// bytes as a varint while nothing is lost. It is 0 before the first update.
func (r *Receiver) Ack() uint64 { return r.ack }

// Reset readies the receiver for another Sender.
func (r *Receiver) Reset() { *r = Receiver{} }

// Decode applies an update. It returns the update's tick, and all that the player may see as of that
// tick, in a new slice. With ErrMismatch it returns the tick too, if it knows it.
func (r *Receiver) Decode(update []byte) (game.Tick, []game.Entity, error) {
	in := reader{in: update}
	h, err := readHeader(&in)
	if err != nil {
		return 0, nil, err
	}
	ahead := h.number - r.number
	if r.started && int16(ahead) <= 0 {
		return 0, nil, ErrStale
	}
	// A whole state goes on over several updates. This is the first of them to arrive if nothing
	// has been applied since its base.
	restart := h.whole && (!r.started || h.back <= ahead)
	if r.ack&ackWantWhole != 0 && !restart {
		r.wantWhole(h.number)
		return 0, nil, ErrStale
	}
	var base []record
	oldest, found := 0, h.whole
	if !h.whole {
		oldest = slices.IndexFunc(r.held, func(t held) bool { return t.number == h.number-h.back })
		if found = oldest >= 0; found {
			base, h.tick, h.maxAge = r.held[oldest].records, r.held[oldest].tick+h.tick, r.maxAge
		}
	}
	hash := r.readChanges(&in, &h, base)
	want := uint32(in.bits(32))
	if !in.done() {
		hash += r.readExtras(&in, h.tick, base)
	}
	switch {
	case !in.done():
		return 0, nil, ErrMalformed
	case !found:
		r.wantWhole(h.number)
		return 0, nil, fmt.Errorf("%w: the base of update %d is not held", ErrMismatch, h.number)
	case hash != want || !restart && len(r.newest())+len(r.changes) > maxHeld:
		r.wantWhole(h.number)
		return h.tick, nil, fmt.Errorf("%w at tick %d", ErrMismatch, h.tick)
	}

	if restart {
		oldest, ahead = len(r.held), h.back
	}
	r.forget(oldest)
	r.held = append(r.held, held{h.number, h.tick, r.merge(r.newest())})
	r.forget(max(len(r.held)-Window-1, 0))
	r.missed = (r.missed<<ahead | (1<<(ahead-1) - 1)) & (1<<(h.back-1) - 1)
	r.started, r.number, r.maxAge = true, h.number, h.maxAge
	r.ack = ackValid | uint64(h.number)<<ackNumberShift | r.missed<<ackMissedShift

	return h.tick, r.table(h.tick), nil
}

// split returns the newest records of entities, and the extras of the globals.
func (r *Receiver) split() (entities []record, globals extras) {
	records := r.newest()
	if n := len(records) - 1; n >= 0 && records[n].key == globalsKey {
		return records[:n], records[n].extras.get()
	}
	return records, extras{}
}

func (r *Receiver) table(tick game.Tick) []game.Entity {
	records, _ := r.split()
	table := make([]game.Entity, len(records))
	var v entity.Values
	for i := range records {
		c, e := &records[i], &table[i]
		c.at(&v, tick, r.maxAge)
		v.Store(e)
		e.ID = game.EntityID(c.key)
	}
	return table
}

// Extras returns those of the last table that are not empty, in a new slice.
func (r *Receiver) Extras() (list []game.Extras) {
	records, _ := r.split()
	for i := range records {
		if x := records[i].extras; x != nil {
			list = append(list, game.Extras{ID: game.EntityID(records[i].key), More: x.more, Private: x.private, Text: x.text})
		}
	}
	return list
}

// Globals returns those of the last update that was applied.
func (r *Receiver) Globals() game.Globals {
	_, x := r.split()
	return game.Globals{Fields: x.more, Text: x.text}
}

func readHeader(in *reader) (h header, err error) {
	h.number = uint16(in.bits(16))
	back := in.golomb(2) + 1
	var tick uint64
	if h.whole = in.flag(); h.whole {
		if v := in.bits(4); v != version {
			return h, fmt.Errorf("%w: it has version %d, want %d", ErrMalformed, v, version)
		}
		h.maxAge, tick = uint8(in.bits(8)), in.bits(32)
	} else {
		tick = in.golomb(2)
	}
	if in.failed || back > Window || tick > math.MaxUint32 {
		return h, ErrMalformed
	}
	h.back, h.tick = uint16(back), game.Tick(tick)
	return h, nil
}

// readChanges fills r.changes, and returns the hash that the update should end with. It hashes the
// whole base anew, since the point is to notice that something has happened to it.
func (r *Receiver) readChanges(in *reader, h *header, base []record) (hash uint32) {
	r.changes = r.changes[:0]
	var after uint64 // the last ID, plus 1
	for gap := in.golomb(3); gap != 0; gap = in.golomb(3) {
		if after += gap; after > 1<<32 || len(r.changes) == maxHeld {
			in.failed = true
			break
		}
		id := after - 1
		for ; len(base) > 0 && base[0].key < id; base = base[1:] {
			hash += base[0].hash()
		}
		var c record
		if len(base) > 0 && base[0].key == id {
			c, base = base[0], base[1:]
		}
		c.at(&c.values, h.tick, h.maxAge)
		c.key, c.tick = id, h.tick
		c.live = readRecord(in, &c.values)
		hash += c.hash()
		r.changes = append(r.changes, c)
	}
	for i := range base {
		hash += base[i].hash()
	}
	return hash + uint32(h.tick)
}

// merge returns the old records with r.changes applied.
func (r *Receiver) merge(old []record) (records []record) {
	if n := len(r.free); n > 0 {
		records, r.free = r.free[n-1][:0], r.free[:n-1]
	}
	for i := range r.changes {
		c := &r.changes[i]
		for ; len(old) > 0 && old[0].key <= c.key; old = old[1:] {
			if old[0].key < c.key {
				records = append(records, old[0])
			}
		}
		if c.live {
			records = append(records, *c)
		}
	}
	return append(records, old...)
}

func (r *Receiver) newest() []record {
	if len(r.held) == 0 {
		return nil
	}
	return r.held[len(r.held)-1].records
}

// forget drops the n oldest tables. A sender's base only moves forward.
func (r *Receiver) forget(n int) {
	for _, t := range r.held[:n] {
		r.free = append(r.free, t.records)
	}
	r.held = slices.Delete(r.held, 0, n)
}

// wantWhole names the update, so that the sender can tell a new request from the echo of an old one.
func (r *Receiver) wantWhole(number uint16) {
	r.ack = ackValid | ackWantWhole | uint64(number)<<ackNumberShift
}
