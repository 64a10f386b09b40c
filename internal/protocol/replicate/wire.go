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
//
// An update that changes no game.Extras and no game.Globals ends here, with zeros to fill its last byte.
// Any other goes on:
//
//	u(1)   1
//	u(1)   whether the globals follow, as a change whose More is their Fields
//	       for each of the records above whose extras differ from the base's, in rising order of ID:
//	g(3)     its ID less the one before, which starts at -1, and then a change
//	g(3)   0
//
// A change is:
//
//	       for More, and then for Private:
//	         for each number that differs, g(0) its index less the one before, which starts at -1,
//	         and g(2) the difference, zigzagged, less 1
//	g(0)     0
//	u(1)   whether the text differs, and if so g(3) its length, and u(8) each byte
//
// For the hash, the globals are one more record, with the ID 0 and all values 0, once they have been sent.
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

// MaxUpdate is the largest budget that a Sender ever needs. The largest entity takes under 800 bytes.
const MaxUpdate = 1000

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
	key    uint64        // the ID, or globalsKey
	values entity.Values // only the first sentValues count
	tick   game.Tick
	live   bool // else the player holds nothing under this ID
	extras *extras
}

// at sets v to the values that the player takes the entity to have at a tick. It coasts as game.Entity does.
func (r *record) at(v *entity.Values, tick game.Tick, maxAge uint8) {
	if !r.live {
		*v = entity.Values{entity.Owner: int32(game.Nobody)}
		return
	}
	*v = r.values
	t := int32(min(tick-r.tick, game.Tick(maxAge)))
	v[entity.X], v[entity.VelX] = coast(v[entity.X], v[entity.VelX], v[entity.AccX], t)
	v[entity.Y], v[entity.VelY] = coast(v[entity.Y], v[entity.VelY], v[entity.AccY], t)
	v[entity.Z], v[entity.VelZ] = coast(v[entity.Z], v[entity.VelZ], v[entity.AccZ], t)
}

// coast returns a position and a velocity after t ticks.
func coast(pos, vel, acc, t int32) (_, _ int32) { return pos + vel*t + acc*(t*(t+1)/2), vel + acc*t }

func mix(h, x uint32) uint32 { return bits.RotateLeft32((h^x)*0x9E3779B1, 15) }

// hash is summed over a table, so that a change costs the same however large the table is.
func (r *record) hash() uint32 {
	if !r.live {
		return 0
	}
	h := mix(mix(0x811C9DC5, uint32(r.key)), uint32(r.tick))
	for _, x := range r.values[:sentValues] {
		h = mix(h, uint32(x))
	}
	if r.extras != nil {
		return r.extras.hash(h)
	}
	return h
}

// writeRecord writes what follows a record's ID. Without values, the entity is gone.
func writeRecord(w *writer, base, now *entity.Values) {
	w.flag(now == nil)
	if now == nil {
		return
	}
	diff := *now
	var mask uint64
	for i := range sentValues {
		diff[i] -= base[i]
		if diff[i] != 0 {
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
		w.difference(diff[i], orders[i])
	}
}

// readRecord turns v from the base's values into the new ones, and returns false if the entity is gone.
func readRecord(r *reader, v *entity.Values) bool {
	if r.flag() {
		return false
	}
	mask := r.bits(commonValues)
	if r.flag() {
		mask |= r.bits(sentValues-commonValues) << commonValues
	}
	for ; mask != 0; mask &= mask - 1 {
		i := bits.TrailingZeros64(mask)
		v[i] += r.difference(orders[i])
	}
	// Each wraps around as its field of game.Entity does.
	v[entity.Angle], v[entity.Kind], v[entity.Owner] = v[entity.Angle]&0xFFFF, v[entity.Kind]&0xFFFF, v[entity.Owner]&0xFFFF
	v[entity.Teleports] &= 0xFF
	if v[entity.Avatar] != 0 {
		v[entity.Avatar] = 1
	}
	return true
}
