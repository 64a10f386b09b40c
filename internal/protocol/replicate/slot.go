package replicate

import (
	"cmp"
	"math"
	"slices"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol/entity"
)

// goneWeight is above any entity's, so that what has vanished or hidden does not linger.
const goneWeight = 1 << 9

// nearWeight is how much sooner a near entity gets into a full packet than a far one.
const nearWeight = 4

// globalsPriority is the Priority of the globals, once the player has them. Until then they go first.
const globalsPriority = 15

const (
	// patience is for how many updates an entity waits that does not fit beside the avatar even in
	// MaxUpdate bytes. It then goes in the avatar's place.
	patience = 8
	// needStep is by how much Need at least rises while it is not met, since an entity's size varies.
	needStep = 32
)

// slot is what a sender knows about one ID.
type slot struct {
	key   uint64 // the ID, or globalsKey
	acked record // what the base has
	sent  record // what the player has if the last update with this ID arrives

	sentIn    uint64 // that update
	changedIn uint64 // the last that had news of it, and not a repeat
	unsure    bool   // nothing from changedIn on is acknowledged
	lost      bool   // sentIn was missed
	waited    uint64 // its weight, summed over the updates that it has been due

	// For the update that is being made.
	now    *game.Entity // nil if it is gone or hidden
	extras *extras      // those of now that the player may have
	due    bool
	rank   uint64
}

// survey brings the slots in line with the table, and picks all that are worth sending. This is the
// only place that reads the table and its extras, so what it skips as hidden or private cannot reach the bytes.
func (s *Sender) survey(table []game.Entity, list []game.Extras, seat game.Seat) {
	old := s.slots
	s.slots, s.spare, s.picked, s.pickedExtras = s.spare[:0], s.slots, s.picked[:0], false
	var globals *slot
	if n := len(old) - 1; n >= 0 && old[n].key == globalsKey {
		old, globals = old[:n], old[n]
	} else if !s.noExtras && s.globals != (extras{}) {
		globals = s.newSlot(globalsKey)
	}
	for i := range table {
		e := &table[i]
		if !e.VisibleTo(seat) {
			continue
		}
		for ; len(old) > 0 && old[0].key < uint64(e.ID); old = old[1:] {
			s.consider(old[0], nil, false)
		}
		var sl *slot
		if len(old) > 0 && old[0].key == uint64(e.ID) {
			sl, old = old[0], old[1:]
		} else {
			sl = s.newSlot(uint64(e.ID))
		}
		for len(list) > 0 && list[0].ID < e.ID {
			list = list[1:]
		}
		if len(list) == 0 || list[0].ID != e.ID {
			sl.extras = nil
		} else if x := &list[0]; e.OwnedBy(seat) {
			sl.extras = sl.extras.replace(extras{x.More, x.Private, x.Text})
		} else {
			sl.extras = sl.extras.replace(extras{more: x.More, text: x.Text})
		}
		s.consider(sl, e, e.AvatarOf(seat))
	}
	for _, sl := range old {
		s.consider(sl, nil, false)
	}
	if globals != nil {
		globals.extras, s.globalsEntity = globals.extras.replace(s.globals), game.Entity{Everywhere: true, Priority: globalsPriority}
		if !globals.sent.live {
			s.globalsEntity.Priority = math.MaxUint8
		}
		s.consider(globals, &s.globalsEntity, false)
	}
}

func (s *Sender) newSlot(key uint64) *slot {
	if len(s.free) == 0 {
		return &slot{key: key}
	}
	sl := s.free[len(s.free)-1]
	s.free, *sl = s.free[:len(s.free)-1], slot{key: key}
	return sl
}

func (s *Sender) consider(sl *slot, e *game.Entity, own bool) {
	sl.now = e
	weight := uint64(goneWeight)
	if e != nil {
		weight = uint64(e.Priority) + 1
		// The far ones take their turns in different updates, so that packets stay even.
		f := &s.focus
		far := f.Every > 1 && !e.Everywhere && entity.Distance(e.Pos, f.Centre) > int64(f.Near)
		rests := far && (s.number+uint64(e.ID))%f.Every != 0 && s.tick-sl.sent.tick < game.Tick(s.heartbeat)*3/2
		sl.due = sl.lost || !sl.sent.live || !rests && (!sl.extras.equal(sl.sent.extras) || s.strayed(&sl.sent, e, own))
		if f.Every > 1 && !far {
			weight = min(weight*nearWeight, goneWeight-1)
		}
	} else if sl.due = sl.lost || sl.sent.live; !sl.due && sl.sentIn <= s.base {
		s.free = append(s.free, sl)
		return
	}
	s.slots = append(s.slots, sl)

	// The avatar is repeated until it is acknowledged, so it is exact in whichever update arrives.
	repeat := sl.unsure && (own || s.whole() || s.lossy > 0 && sl.sentIn == sl.changedIn)
	if !sl.due && !repeat {
		return
	}
	sl.rank = 0
	if sl.due {
		sl.waited += weight
		sl.rank = sl.waited
	}
	if own {
		sl.rank = math.MaxUint64
	}
	s.picked = append(s.picked, sl)
	s.pickedExtras = s.pickedExtras || sl.extras != nil || sl.acked.extras != nil || sl.key == globalsKey
}

// strayed reports whether the player's dead reckoning from a record has gone too far from e.
func (s *Sender) strayed(r *record, e *game.Entity, exact bool) bool {
	var v entity.Values
	r.at(&v, s.tick, s.maxAge())
	if [game.EntityFields]int32(v[entity.Field0:]) != e.Fields || uint8(v[entity.Teleports]) != e.Teleports ||
		uint16(v[entity.Kind]) != e.Kind || game.Seat(v[entity.Owner]) != e.Owner || (v[entity.Avatar] != 0) != e.Avatar {
		return true
	}
	pos := game.Vec{X: v[entity.X], Y: v[entity.Y], Z: v[entity.Z]}
	vel := game.Vec{X: v[entity.VelX], Y: v[entity.VelY], Z: v[entity.VelZ]}
	acc := game.Vec{X: v[entity.AccX], Y: v[entity.AccY], Z: v[entity.AccZ]}
	angle := game.Angle(v[entity.Angle])
	beat := s.tick-r.tick >= game.Tick(s.heartbeat)
	if beat && (vel != game.Vec{} || acc != game.Vec{}) {
		return true
	}
	if exact || beat {
		return pos != e.Pos || vel != e.Vel || acc != e.Acc || angle != e.Angle
	}
	off := max(entity.Distance(pos, e.Pos), entity.Apart(pos.Z, e.Pos.Z))
	return off > int64(s.reckoning.Threshold) || entity.Apart(angle.Sub(e.Angle), 0) > int64(s.reckoning.Turn)
}

// choose cuts the picked slots down to those of the highest rank that fit a number of bits, which is what
// a budget leaves for them. It sets the need.
func (s *Sender) choose(room, budget int) {
	slices.SortFunc(s.picked, func(a, b *slot) int { return cmp.Or(cmp.Compare(b.rank, a.rank), cmp.Compare(a.key, b.key)) })
	urgent := 1 // how many must get in: the avatar, and what has waited longest
	if len(s.picked) > 1 && s.picked[0].rank == math.MaxUint64 && s.picked[1].due {
		urgent = 2
		if s.blocked >= patience && budget >= MaxUpdate {
			s.picked[0], s.picked[1], urgent = s.picked[1], s.picked[0], 1
		}
	}
	const maxMisses = 8 // by then the update is as good as full
	chosen, misses, lacking := s.picked[:0], 0, -room
	for i, sl := range s.picked {
		// An ID costs most when it is the first, so this never counts too little.
		w := writer{out: s.scratch[:0]}
		s.writeSlot(&w, sl, 0)
		size := w.len()
		if s.pickedExtras {
			size += s.extrasBits(s.picked[i : i+1])
		}
		if i < urgent {
			lacking += size
		}
		if size <= room {
			chosen, room = append(chosen, sl), room-size
		} else if misses++; misses == maxMisses {
			break
		}
	}
	if lacking > 0 {
		s.need, s.blocked = min(max(budget+(lacking+7)/8, s.need)+needStep, MaxUpdate), s.blocked+1
	} else {
		s.need, s.blocked = 0, 0
	}
	slices.SortFunc(chosen, func(a, b *slot) int { return cmp.Compare(a.key, b.key) })
	s.picked = chosen
}
