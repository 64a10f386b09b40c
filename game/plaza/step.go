package plaza

import (
	"bytes"
	"encoding/json"
	"hash/crc32"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
)

const (
	pickUpWithin = Metre
	handOnWithin = 3 * Metre
	// overstep is how far past a border a player goes before changing zones, so that walking along
	// one does not mean a transfer with every step.
	overstep = Metre / 2
	// shadowFor is how long a zone still shows a player whom it has sent on. It covers the time until
	// the next zone does, so that onlookers see no gap.
	shadowFor = 400 * time.Millisecond
	// restFor is how long an item that was put down cannot be picked up.
	restFor = 2 * time.Second
	// Once a tick has maxEvents events, anything that would emit another waits for the next tick.
	maxEvents = 200
)

type state struct {
	rules
	rand    game.Rand
	walkers []walker // in seat order
	shadows []walker
	ground  []item
}

// A walker is a player. It is also what the player carries to another zone.
type walker struct {
	body
	seat    game.Seat
	visitor uint32
	team    uint8 // 0 for none
	jumps   uint8
	wait    uint16 // ticks: until a shadow fades, or a duellist can strike again
	moves   uint32
	held    uint8
	bag     [MaxBag]uint16
}

type item struct {
	id   uint16
	rest uint16 // ticks
	pos  point
}

func (s *state) ticks(d time.Duration) uint16 { return uint16(max(d/s.tick, 1)) }

func (s *state) anywhere(a game.Area) point {
	return point{a.MinX + int32(s.rand.IntN(int(a.MaxX-a.MinX))), a.MinY + int32(s.rand.IntN(int(a.MaxY-a.MinY)))}
}

func (s *state) find(seat game.Seat) (int, bool) {
	return slices.BinarySearchFunc(s.walkers, seat, func(w walker, seat game.Seat) int { return int(w.seat) - int(seat) })
}

func (s *state) Step(step *game.Step) {
	s.fade()
	for _, seat := range step.Leaves {
		if i, ok := s.find(seat); ok {
			for w := &s.walkers[i]; w.held > 0; {
				s.putDown(w)
			}
			s.walkers = slices.Delete(s.walkers, i, i+1)
		}
	}
	for _, j := range step.Joins {
		s.join(step, j)
	}
	for _, in := range step.Inputs {
		if i, ok := s.find(in.Seat); ok {
			w := &s.walkers[i]
			w.walk(in.Controls, s.tick, s.edge)
			w.wait -= min(w.wait, 1)
			if len(step.Events) >= maxEvents {
				continue
			}
			s.pickUp(step, w)
			if in.Buttons&ButtonFire != 0 && s.zone == duelZone && w.wait == 0 {
				s.strike(step, w)
			}
		}
	}
	// Those who leave go last, so that all that they did in this tick counts here.
	var duellists game.Seats
	stock := false
	for _, c := range step.Commands {
		switch i, ok := s.find(c.Seat); {
		case c.Seat == game.Nobody && bytes.HasPrefix(c.Data, []byte(CommandStock)):
			stock = true
		case ok && string(c.Data) == CommandGive && len(step.Events) < maxEvents:
			s.give(step, &s.walkers[i])
		case ok && string(c.Data) == CommandDuel && s.Duel && s.zone != "":
			duellists.Add(c.Seat)
		}
	}
	if stock {
		s.takeStock(step)
	}
	s.walkers = slices.DeleteFunc(s.walkers, func(w walker) bool { return s.sendOn(step, w, duellists.Has(w.seat)) })
}

func (s *state) fade() {
	for i := range s.shadows {
		w := &s.shadows[i]
		w.pos, w.wait = point{w.pos.x + w.vel.x, w.pos.y + w.vel.y}, w.wait-min(w.wait, 1)
	}
	s.shadows = slices.DeleteFunc(s.shadows, func(w walker) bool { return w.wait == 0 })
	for i := range s.ground {
		s.ground[i].rest -= min(s.ground[i].rest, 1)
	}
}

func (s *state) join(step *game.Step, j game.Join) {
	var w walker
	if j.From != "" {
		w.code(&codec{reading: true, bytes: j.Data})
		w.moves++
	} else {
		w.angle = game.Angle(s.rand.Uint64())
		if j.Team != "" {
			w.team = uint8(crc32.ChecksumIEEE([]byte(j.Team))%255 + 1)
		}
	}
	switch {
	case j.From == "" || j.From == duelZone || s.zone == duelZone:
		w.pos, w.jumps = s.anywhere(s.area), w.jumps+1
	case j.TurnedAway:
		w.pos, w.angle = w.pos.within(s.area), w.angle+1<<15
	}
	w.seat, w.visitor, w.wait = j.Seat, j.Visitor, 0
	i, _ := s.find(j.Seat)
	s.walkers = slices.Insert(s.walkers, i, w)
	s.shadows = slices.DeleteFunc(s.shadows, func(o walker) bool { return o.visitor == w.visitor })
	if s.Trail {
		tell(step, "arrived", w.seat, w.moves, w.bag[:w.held]...)
	}
}

// within returns the nearest point of an area.
func (p point) within(a game.Area) point {
	return point{min(max(p.x, a.MinX), a.MaxX-1), min(max(p.y, a.MinY), a.MaxY-1)}
}

// sendOn reports whether a player has gone to another zone.
func (s *state) sendOn(step *game.Step, w walker, duel bool) bool {
	to := ""
	switch {
	case duel && s.zone == duelZone:
		to = game.MainZone
	case duel:
		to = duelZone
	case !w.pos.near(w.pos.within(s.area), overstep):
		if i := slices.IndexFunc(s.zones, func(z game.Zone) bool { return z.Name != s.zone && z.Area.Contains(w.pos.vec()) }); i >= 0 {
			to, w.wait = s.zones[i].Name, s.ticks(shadowFor)
			s.shadows = append(s.shadows, w)
		}
	}
	if to != "" {
		var carry codec
		w.code(&carry)
		step.Send(w.seat, to, carry.bytes)
	}
	return to != ""
}

func (s *state) pickUp(step *game.Step, w *walker) {
	for i := 0; i < len(s.ground) && w.held < MaxBag; i++ {
		if it := s.ground[i]; it.rest == 0 && it.pos.near(w.pos, pickUpWithin) {
			s.ground = slices.Delete(s.ground, i, i+1)
			w.take(it.id)
			tell(step, "took", w.seat, 0, it.id)
			return
		}
	}
}

func (w *walker) take(id uint16) { w.bag[w.held], w.held = id, w.held+1 }

func (w *walker) release() (id uint16) {
	w.held--
	id, w.bag[w.held] = w.bag[w.held], 0
	return id
}

func (s *state) putDown(w *walker) uint16 {
	it := item{id: w.release(), pos: w.pos.within(s.inner), rest: s.ticks(restFor)}
	s.ground = append(s.ground, it)
	return it.id
}

// nearby returns another player within reach who passes a test, or nil.
func (s *state) nearby(w *walker, test func(*walker) bool) *walker {
	for i := range s.walkers {
		if o := &s.walkers[i]; o != w && o.pos.near(w.pos, handOnWithin) && test(o) {
			return o
		}
	}
	return nil
}

func (w *walker) sidesWith(o *walker) bool { return w.team != 0 && w.team == o.team }

func (s *state) give(step *game.Step, w *walker) {
	if w.held == 0 {
		return
	}
	if mate := s.nearby(w, func(o *walker) bool { return w.sidesWith(o) && o.held < MaxBag }); mate != nil {
		s.pass(step, w, mate)
	} else {
		tell(step, "gave", w.seat, 0, s.putDown(w))
	}
}

func (s *state) strike(step *game.Step, w *walker) {
	w.wait = s.ticks(time.Second)
	if foe := s.nearby(w, func(o *walker) bool { return !w.sidesWith(o) && o.held > 0 }); foe != nil && w.held < MaxBag {
		s.pass(step, foe, w)
	}
}

func (*state) pass(step *game.Step, from, to *walker) {
	id := from.release()
	to.take(id)
	tell(step, "gave", from.seat, 0, id)
	tell(step, "took", to.seat, 0, id)
}

func (s *state) takeStock(step *game.Step) {
	const fits = 600 // in one event
	var ids []uint16
	for i := range s.walkers {
		ids = append(ids, s.walkers[i].bag[:s.walkers[i].held]...)
	}
	for _, it := range s.ground {
		ids = append(ids, it.id)
	}
	for ; len(ids) > fits; ids = ids[fits:] {
		tell(step, "stock", game.Nobody, 0, ids[:fits]...)
	}
	tell(step, "stock", game.Nobody, 0, ids...)
}

func tell(step *game.Step, kind string, seat game.Seat, moves uint32, items ...uint16) {
	data, _ := json.Marshal(Holding{Moves: moves, Items: append([]uint16{}, items...)}) // it has only numbers
	step.Emit(game.Event{Kind: kind, Seat: seat, Data: data, Key: true})
}
