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

// slot is what a sender knows about one ID.
type slot struct {
	id    game.EntityID
	acked record // what the base has
	sent  record // what the player has if the last update with this ID arrives

	sentIn    uint64 // that update
	changedIn uint64 // the last that had news of it, and not a repeat
	unsure    bool   // nothing from changedIn on is acknowledged
	lost      bool   // sentIn was missed
	waited    uint64 // its weight, summed over the updates that it has been due

	// For the update that is being made.
	now  *game.Entity // nil if it is gone or hidden
	due  bool
	rank uint64
}

// survey brings the slots in line with the table, and picks all that are worth sending. This is the
// only place that reads the table, so what it skips as hidden cannot reach the bytes.
func (s *Sender) survey(table []game.Entity, seat game.Seat) {
	old := s.slots
	s.slots, s.spare, s.picked = s.spare[:0], s.slots, s.picked[:0]
	for i := range table {
		e := &table[i]
		if !e.VisibleTo(seat) {
			continue
		}
		for ; len(old) > 0 && old[0].id < e.ID; old = old[1:] {
			s.consider(old[0], nil, false)
		}
		if len(old) > 0 && old[0].id == e.ID {
			s.consider(old[0], e, e.AvatarOf(seat))
			old = old[1:]
		} else {
			s.consider(s.newSlot(e.ID), e, e.AvatarOf(seat))
		}
	}
	for _, sl := range old {
		s.consider(sl, nil, false)
	}
}

func (s *Sender) newSlot(id game.EntityID) *slot {
	if len(s.free) == 0 {
		return &slot{id: id}
	}
	sl := s.free[len(s.free)-1]
	s.free, *sl = s.free[:len(s.free)-1], slot{id: id}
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
		sl.due = sl.lost || !sl.sent.live || !rests && s.strayed(&sl.sent, e, own)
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
}

// strayed reports whether the player's dead reckoning from a record has gone too far from e.
func (s *Sender) strayed(r *record, e *game.Entity, exact bool) bool {
	if r.Fields != e.Fields || r.Teleports != e.Teleports || r.Kind != e.Kind || r.Owner != e.Owner || r.Avatar != e.Avatar {
		return true
	}
	beat := s.tick-r.tick >= game.Tick(s.heartbeat)
	if beat && (r.Vel != game.Vec{} || r.Acc != game.Vec{}) {
		return true
	}
	guess := r.at(s.tick, s.maxAge())
	if exact || beat {
		return guess.Pos != e.Pos || guess.Vel != e.Vel || guess.Acc != e.Acc || guess.Angle != e.Angle
	}
	off := max(entity.Distance(guess.Pos, e.Pos), entity.Apart(guess.Pos.Z, e.Pos.Z))
	return off > int64(s.reckoning.Threshold) || entity.Apart(guess.Angle.Sub(e.Angle), 0) > int64(s.reckoning.Turn)
}

// choose cuts the picked slots down to those of the highest rank that fit a number of bits.
func (s *Sender) choose(room int) {
	slices.SortFunc(s.picked, func(a, b *slot) int { return cmp.Or(cmp.Compare(b.rank, a.rank), cmp.Compare(a.id, b.id)) })
	const maxMisses = 8 // by then the update is as good as full
	chosen, misses := s.picked[:0], 0
	for _, sl := range s.picked {
		// An ID costs most when it is the first, so this never counts too little.
		w := writer{out: s.scratch[:0]}
		s.writeSlot(&w, sl, 0)
		if w.len() <= room {
			chosen, room = append(chosen, sl), room-w.len()
		} else if misses++; misses == maxMisses {
			break
		}
	}
	slices.SortFunc(chosen, func(a, b *slot) int { return cmp.Compare(a.id, b.id) })
	s.picked = chosen
}
