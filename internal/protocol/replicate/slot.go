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
	key    uint64  // the ID, or globalsKey
	acked  *shared // what the base has
	sent   *shared // what the player has if the last update with this ID arrives
	extras *extras // the latest that the player may have

	sentIn    uint64 // that update
	changedIn uint64 // the last that had news of it, and not a repeat
	waited    uint64 // its weight, summed over the updates that it has been due
	unsure    bool   // nothing from changedIn on is acknowledged
	lost      bool   // sentIn was missed
}

// A pick is a slot that is worth sending in the update that is being made.
type pick struct {
	*slot
	index    int          // of the slot
	now      *game.Entity // nil if it is gone or hidden
	record   *shared      // of now, once it has been needed
	rank     uint64
	due, own bool
}

// survey brings the slots in line with the table, and picks all that are worth sending. This is the
// only place that reads the table and its extras, so what it skips as hidden or private cannot reach the bytes.
func (s *Sender) survey(table []game.Entity, list []game.Extras, seat game.Seat) {
	w, old := s.work, s.slots
	w.slots, w.picks, w.picked, w.pickedExtras = w.slots[:0], w.picks[:0], w.picked[:0], false
	w.touch(old)
	var fresh slot
	globals := slot{key: globalsKey}
	hasGlobals := !s.noExtras && s.globals != (extras{})
	if n := len(old) - 1; n >= 0 && old[n].key == globalsKey {
		old, globals, hasGlobals = old[:n], old[n], true
	}
	for i := range table {
		e := &table[i]
		if !e.VisibleTo(seat) {
			continue
		}
		for ; len(old) > 0 && old[0].key < uint64(e.ID); old = old[1:] {
			s.consider(&old[0], nil, false)
		}
		sl := &fresh
		if len(old) > 0 && old[0].key == uint64(e.ID) {
			sl, old = &old[0], old[1:]
		} else {
			fresh = slot{key: uint64(e.ID)}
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
	for i := range old {
		s.consider(&old[i], nil, false)
	}
	if hasGlobals {
		globals.extras, s.work.globalsEntity = globals.extras.replace(s.globals), game.Entity{Everywhere: true, Priority: globalsPriority}
		if globals.sent == nil {
			s.work.globalsEntity.Priority = math.MaxUint8
		}
		s.consider(&globals, &s.work.globalsEntity, false)
	}
	if n := len(w.slots); n > cap(s.slots) { // append would leave up to half of each player's unused
		s.slots = make([]slot, 0, n+n/4+2)
	}
	s.slots = append(s.slots[:0], w.slots...)
	for i := range w.picks {
		p := &w.picks[i]
		p.slot, w.picked = &s.slots[p.index], append(w.picked, p)
	}
}

// consider copies a slot to the workspace's, unless it is needed no more, and perhaps picks it.
func (s *Sender) consider(sl *slot, e *game.Entity, own bool) {
	var due bool
	sent := sl.sent.get()
	weight := uint64(goneWeight)
	if e != nil {
		weight = uint64(e.Priority) + 1
		// The far ones take their turns in different updates, so that packets stay even.
		f := &s.focus
		far := f.Every > 1 && !e.Everywhere && entity.Distance(e.Pos, f.Centre) > int64(f.Near)
		rests := far && (s.number+uint64(e.ID))%f.Every != 0 && s.tick-sent.tick < game.Tick(s.heartbeat)*3/2
		due = sl.lost || sl.sent == nil || !rests && (!sl.extras.equal(sent.extras) || s.strayed(sent, e, own))
		if f.Every > 1 && !far {
			weight = min(weight*nearWeight, goneWeight-1)
		}
	} else if due = sl.lost || sl.sent != nil; !due && sl.sentIn <= s.base {
		s.work.replace(&sl.acked, nil)
		return
	}

	// The avatar is repeated until it is acknowledged, so it is exact in whichever update arrives.
	repeat := sl.unsure && (own || s.whole() || s.lossy > 0 && sl.sentIn == sl.changedIn)
	w := s.work
	if due || repeat {
		p := pick{index: len(w.slots), now: e, due: due, own: own}
		if due {
			sl.waited += weight
			p.rank = sl.waited
		}
		if own {
			p.rank = math.MaxUint64
		}
		w.picks = append(w.picks, p)
		w.pickedExtras = w.pickedExtras || sl.extras != nil || sl.acked.get().extras != nil || sl.key == globalsKey
	}
	w.slots = append(w.slots, *sl)
}

// strayed reports whether the player's dead reckoning from a live record has gone too far from e.
func (s *Sender) strayed(r *record, e *game.Entity, exact bool) bool {
	v := &r.values
	if *(*[game.EntityFields]int32)(v[entity.Field0:]) != e.Fields || uint8(v[entity.Teleports]) != e.Teleports ||
		uint16(v[entity.Kind]) != e.Kind || game.Seat(v[entity.Owner]) != e.Owner || (v[entity.Avatar] != 0) != e.Avatar {
		return true
	}
	t := int32(min(s.tick-r.tick, game.Tick(s.maxAge())))
	var pos, vel game.Vec
	acc := game.Vec{X: v[entity.AccX], Y: v[entity.AccY], Z: v[entity.AccZ]}
	pos.X, vel.X = coast(v[entity.X], v[entity.VelX], acc.X, t)
	pos.Y, vel.Y = coast(v[entity.Y], v[entity.VelY], acc.Y, t)
	pos.Z, vel.Z = coast(v[entity.Z], v[entity.VelZ], acc.Z, t)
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
	slices.SortFunc(s.work.picked, func(a, b *pick) int { return cmp.Or(cmp.Compare(b.rank, a.rank), cmp.Compare(a.key, b.key)) })
	urgent := 1 // how many must get in: the avatar, and what has waited longest
	if len(s.work.picked) > 1 && s.work.picked[0].rank == math.MaxUint64 && s.work.picked[1].due {
		urgent = 2
		if s.blocked >= patience && budget >= MaxUpdate {
			s.work.picked[0], s.work.picked[1], urgent = s.work.picked[1], s.work.picked[0], 1
		}
	}
	const maxMisses = 8 // by then the update is as good as full
	chosen, misses, lacking := s.work.picked[:0], 0, -room
	for i, sl := range s.work.picked {
		// An ID costs most when it is the first, so this never counts too little.
		w := writer{out: s.work.scratch[:0]}
		s.writeSlot(&w, sl, 0)
		size := w.len()
		if s.work.pickedExtras {
			size += s.extrasBits(s.work.picked[i : i+1])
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
	slices.SortFunc(chosen, func(a, b *pick) int { return cmp.Compare(a.key, b.key) })
	s.work.picked = chosen
}
