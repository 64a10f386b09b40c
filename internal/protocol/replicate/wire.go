// Package replicate keeps one player's copy of an entity table up to date over a link that loses,
// repeats and reorders packets. A Sender and a Receiver belong to one connection.
//
// The player holds, for each entity, a record: its values at some tick, from which it coasts. An
// update replaces some records. Its numbers are differences from the base, which is what the player
// held after the newest update that it has acknowledged. The acknowledgement also says which
// updates before that one were missed, so the sender knows the base exactly and need not repeat
// what is still on its way: a large world flows at a budget an update, whatever the round trip.
//
// An update is a string of bits, each byte filled from its lowest. u(n) is n bits. g(k) is a number
// v as an Exp-Golomb code: with w = v + 2^k of n+1 bits, n-k zeros, a one, and w's lower n bits.
//
//	u(16)  its number
//	g(2)   its number less the base's, less 1
//	u(1)   whole: the base is an empty table, and the player drops what it held up to then
//	       if whole, u(4) the version, u(8) the most ticks that a record coasts, u(32) the tick
//	       if not, g(2) the tick less the base's
//	       for each record, in rising order of ID:
//	g(3)     its ID less the one before, which starts at -1
//	u(1)     gone; if so, nothing follows
//	u(5)     which of the first five entity.Values differ from the base's record, coasted to the tick
//	u(1)     whether any others do, and if so u(15), which
//	g(k)     each difference, zigzagged, less 1; k is 7 for X and Y, 6 for their velocities,
//	         11 for the angle, 4 for Z, its velocity and the accelerations, and 2 for the rest
//	g(3)   0
//	u(32)  the hash of the base with these records in it, plus the tick
//
// An entity that the base lacks is compared with one that is all zeros and has no owner.
package replicate

import (
	"math/bits"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol/entity"
)

const version = 1

// Window is how far an update may be from its base. A sender that has heard nothing for that many
// updates starts again with a whole state.
const Window = 64 - ackMissedShift

// An acknowledgement is 0 for none. Else it has these flags, the 16 bits of an update's number, and
// a bit for each update before that, back to its base, which is set if it was missed.
const (
	ackValid       = 1 << 0
	ackWantWhole   = 1 << 1
	ackNumberShift = 2
	ackMissedShift = 18
)

const (
	sentValues   = entity.Priority
	commonValues = entity.Angle + 1

	maxHeaderBytes = 16 // with the end mark and the hash
	trailerBits    = 4 + 32
)

var orders = [sentValues]uint{
	entity.X: 7, entity.Y: 7, entity.VelX: 6, entity.VelY: 6, entity.Angle: 11,
	entity.Z: 4, entity.VelZ: 4, entity.AccX: 4, entity.AccY: 4, entity.AccZ: 4,
	entity.Kind: 2, entity.Owner: 2, entity.Teleports: 2, entity.Avatar: 2,
	entity.Field0: 2, 2, 2, 2, 2, 2,
}

// record is what a player holds of one entity. Priority and visibility stay with the gateway.
type record struct {
	game.Entity
	tick game.Tick
	live bool // else the player holds nothing under this ID
}

func newRecord(e *game.Entity, tick game.Tick) record {
	r := record{*e, tick, true}
	r.Priority, r.Secret, r.SeenBy = 0, false, game.Seats{}
	return r
}

// at returns the entity as the player takes it to be at a tick.
func (r *record) at(tick game.Tick, maxAge uint8) game.Entity {
	if !r.live {
		return game.Entity{Owner: game.Nobody}
	}
	e := r.Entity
	e.Coast(uint16(min(tick-r.tick, game.Tick(maxAge))))
	return e
}

// hash is summed over a table, so that a change costs the same however large the table is.
func (r *record) hash() uint32 {
	if !r.live {
		return 0
	}
	var v entity.Values
	v.Load(&r.Entity)
	h := uint32(0x811C9DC5)
	mix := func(x uint32) { h = bits.RotateLeft32((h^x)*0x9E3779B1, 15) }
	mix(uint32(r.ID))
	mix(uint32(r.tick))
	for _, x := range v[:sentValues] {
		mix(uint32(x))
	}
	return h
}

// writeRecord writes what follows a record's ID. A nil entity is gone.
func writeRecord(w *writer, base, e *game.Entity) {
	w.flag(e == nil)
	if e == nil {
		return
	}
	var from, diff entity.Values
	from.Load(base)
	diff.Load(e)
	var mask uint64
	for i := range sentValues {
		if diff[i] -= from[i]; diff[i] != 0 {
			mask |= 1 << i
		}
	}
	// These two wrap around at 16 bits, so the short way round will do.
	diff[entity.Angle], diff[entity.Owner] = int32(int16(diff[entity.Angle])), int32(int16(diff[entity.Owner]))
	w.bits(mask%(1<<commonValues), commonValues)
	w.flag(mask>>commonValues != 0)
	if mask>>commonValues != 0 {
		w.bits(mask>>commonValues, sentValues-commonValues)
	}
	for ; mask != 0; mask &= mask - 1 {
		i := bits.TrailingZeros64(mask)
		w.golomb(uint64(uint32(diff[i]<<1^diff[i]>>31))-1, orders[i])
	}
}

// readRecord turns e from the base into the new entity, and returns false if it is gone.
func readRecord(r *reader, e *game.Entity) bool {
	if r.flag() {
		return false
	}
	mask := r.bits(commonValues)
	if r.flag() {
		mask |= r.bits(sentValues-commonValues) << commonValues
	}
	var v entity.Values
	v.Load(e)
	for ; mask != 0; mask &= mask - 1 {
		i := bits.TrailingZeros64(mask)
		z := uint32(r.golomb(orders[i]) + 1)
		v[i] += int32(z>>1) ^ -int32(z&1)
	}
	v.Store(e)
	return true
}
