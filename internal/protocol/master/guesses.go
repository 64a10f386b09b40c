package master

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/entity"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// maxConfirmedBytes is the size of a frame's Confirmed entities from which no further ones are added.
const maxConfirmedBytes = 1 << 20

// A guessFilter keeps from each player what the zone's guess of that player's own input has led to.
//
// Timewarp and trailing show ticks for which a player's input has not come, and take them back when
// it does. A player who held its packets back could so look around a corner for free. So a player
// gets the entities, globals and cosmetic events of the last tick for which its input is confirmed, and only
// their movement from the shown tick.
type guessFilter struct {
	timeline *timeline
	move     game.MoveFunc

	first      game.Tick   // of executions
	executions []execution // from the last frame's sealed tick on
	oldest     game.Tick   // no seat's confirmed tick is before this
	tables     [][]game.Entity

	confirmed                   []game.Tick // by seat, for the frame that is being made
	ticks                       []game.Tick
	to                          []uint32
	changed                     []game.Entity
	avatars                     []game.Entity
	changedExtras, avatarExtras []game.Extras
	steered                     game.Extras
	encoder                     entity.Encoder
}

// An execution is what the latest run of a tick has left.
type execution struct {
	table    []game.Entity // only from the filter's oldest tick on
	extras   []game.Extras
	globals  game.Globals
	inputs   []game.Input
	controls []byte // that the inputs point into
	events   []cosmetic
}

// A cosmetic event outlasts the executions that do not emit it, so that nobody gets it twice.
type cosmetic struct {
	game.Event
	emitted       bool
	audience, got game.Seats
}

// filterGuesses makes the guessFilter, if the zone needs one and has none yet.
func (m *Master) filterGuesses() error {
	t, sim := &m.ticks, m.State.sim
	rollsBack := t.config.Mode == zones.Timewarp || t.config.Mode == zones.Trailing
	if m.guesses != nil || !rollsBack || !m.State.Spec.StateReplication {
		return nil
	}
	if _, err := sim.Run(t.shown); err != nil { // the journal has moved only trailing's last copy on
		return err
	}
	move, err := sim.NewMove()
	if err != nil {
		return err
	}
	f := &guessFilter{timeline: t, move: move, first: t.shown, oldest: t.shown}
	m.guesses = f
	return sim.Watch(func(tick game.Tick, state game.State) { f.executed(tick, state, sim.Step()) })
}

func (f *guessFilter) at(tick game.Tick) *execution {
	for n := len(f.executions); n <= int(tick-f.first); n++ {
		f.executions = slices.Grow(f.executions, 1)[:n+1] // forget leaves buffers there
	}
	return &f.executions[tick-f.first]
}

func (f *guessFilter) executed(tick game.Tick, state game.State, step game.Step) {
	x := f.at(tick)
	for i := range x.events {
		x.events[i].emitted = false
	}
	if tick < f.oldest && len(step.Events) == 0 {
		return
	}
	if n := len(f.tables); x.table == nil && n > 0 {
		x.table, f.tables = f.tables[n-1], f.tables[:n-1]
	}
	x.table, x.extras, x.globals = state.(game.Viewer).View(x.table[:0]), game.ExtrasOf(state, x.extras[:0]), game.GlobalsOf(state)
	if err := cmp.Or(game.CheckView(x.table), game.CheckExtras(x.table, x.extras), game.CheckGlobals(x.globals)); err != nil {
		panic(err) // the Simulation makes it the game's Fault
	}
	x.inputs, x.controls = x.inputs[:0], x.controls[:0]
	for _, in := range step.Inputs {
		x.controls = append(x.controls, in.Data...)
		in.Data = slices.Clip(x.controls[len(x.controls)-len(in.Data):])
		x.inputs = append(x.inputs, in)
	}
	for _, e := range step.Events {
		if !e.Key && e.To.Everybody() && checkEvent(e) == nil {
			x.note(e)
		}
	}
}

// note takes an event for the first of its kind and seat that an earlier execution has left.
func (x *execution) note(e game.Event) {
	i := slices.IndexFunc(x.events, func(o cosmetic) bool { return !o.emitted && o.Kind == e.Kind && o.Seat == e.Seat })
	if i < 0 && len(x.events) == protocol.MaxEvents {
		return
	} else if i < 0 {
		i, x.events = len(x.events), append(x.events, cosmetic{})
	}
	c := &x.events[i]
	c.Event, c.emitted = e, true
	if avatar := avatarOf(x.table, e.Seat); avatar != nil && avatar.Secret {
		c.audience = avatar.SeenBy
		return
	}
	for word := range c.audience {
		c.audience[word] = ^uint64(0)
	}
}

func avatarOf(table []game.Entity, seat game.Seat) *game.Entity {
	for i := range table {
		if table[i].AvatarOf(seat) {
			return &table[i]
		}
	}
	return nil
}

// fill adds to a frame its Confirmed and PlayerEvents, if it is watched.
func (f *guessFilter) fill(frame *pb.Frame, seq uint64, seats []occupant, watched bool) (err error) {
	shown := f.timeline.shown
	defer func() {
		if cause := recover(); cause != nil {
			frame.Confirmed, err = nil, fmt.Errorf("the game's Move failed in tick %d: %v", shown, cause)
		}
	}()
	f.confirmed, f.ticks, f.oldest = f.confirmed[:0], f.ticks[:0], shown
	for seat := range seats {
		tick := f.timeline.zone.Confirmed(game.Seat(seat))
		f.confirmed = append(f.confirmed, tick)
		if tick < shown && !slices.Contains(f.ticks, tick) {
			f.ticks, f.oldest = append(f.ticks, tick), min(f.oldest, tick)
		}
	}
	if watched {
		size := 0
		for i := range f.ticks { // each goes first in turn, in case there is no room for all
			c := next(&frame.Confirmed)
			f.confirm(c, f.ticks[(seq+uint64(i))%uint64(len(f.ticks))], shown, size >= maxConfirmedBytes)
			size += len(c.Changed) + len(c.Avatars) + 5*len(c.Added)
		}
		f.deliver(frame, seats)
	}
	f.forget(f.timeline.sealed)
	return nil
}

// next lengthens a list by a message, which is one that the list held before if there is such.
func next[T any](list *[]*T) *T {
	n := len(*list)
	if *list = slices.Grow(*list, 1)[:n+1]; (*list)[n] == nil {
		(*list)[n] = new(T)
	}
	return (*list)[n]
}

func (f *guessFilter) confirm(c *pb.Confirmed, tick, shown game.Tick, omitted bool) {
	*c = pb.Confirmed{Seats: c.Seats[:0], Centres: c.Centres[:0], Changed: c.Changed[:0], Added: c.Added[:0], Avatars: c.Avatars[:0], Omitted: omitted}
	c.Guessed = uint32(shown - tick)
	for seat := range f.confirmed {
		if f.confirmed[seat] == tick {
			c.Seats = append(c.Seats, uint32(seat))
		}
	}
	if omitted {
		return
	}
	f.changed, f.avatars, f.changedExtras, f.avatarExtras = f.changed[:0], f.avatars[:0], f.changedExtras[:0], f.avatarExtras[:0]
	extrasThen, extrasNow := f.at(tick).extras, f.at(shown).extras
	then, now := f.at(tick).table, f.at(shown).table
	for i := range then {
		e := &then[i]
		for ; len(now) > 0 && now[0].ID < e.ID; now = now[1:] {
			c.Added = append(c.Added, uint32(now[0].ID))
		}
		var latest *game.Entity
		if len(now) > 0 && now[0].ID == e.ID {
			latest, now = &now[0], now[1:]
		}
		changed := latest == nil || entity.MovedAs(*e, latest) != *latest
		x := game.Extras{ID: e.ID}
		if len(extrasThen)+len(extrasNow) > 0 {
			x = game.FindExtras(extrasThen, e.ID)
			changed = changed || x != game.FindExtras(extrasNow, e.ID)
			if changed {
				f.changedExtras = append(f.changedExtras, x)
			}
		}
		if changed {
			f.changed = append(f.changed, *e)
			f.changed[len(f.changed)-1].Coast(uint16(shown - tick))
		}
		if e.Avatar && int(e.Owner) < len(f.confirmed) && f.confirmed[e.Owner] == tick {
			c.Centres = append(c.Centres, int32(e.Owner), e.Pos.X, e.Pos.Y)
			f.avatars = append(f.avatars, *e)
			last := len(f.avatars) - 1
			f.steered = x
			f.steer(&f.avatars[last], &f.steered, tick, shown)
			if id := f.avatars[last].ID; id != e.ID {
				panic(fmt.Errorf("it has changed the ID of entity %d to %d", e.ID, id)) // fill makes it Move's failure
			}
			if !changed && f.avatars[last] == *latest && f.steered == x {
				f.avatars = f.avatars[:last]
			} else if !f.steered.Empty() {
				f.steered.ID = e.ID
				f.avatarExtras = append(f.avatarExtras, f.steered)
			}
		}
	}
	for i := range now {
		c.Added = append(c.Added, uint32(now[i].ID))
	}
	f.encode(c, tick, shown)
}

// encode writes what confirm has gathered.
func (f *guessFilter) encode(c *pb.Confirmed, tick, shown game.Tick) {
	c.Globals = f.at(tick).globals != f.at(shown).globals
	if c.Globals {
		f.encoder.SetGlobals(f.at(tick).globals)
	}
	if len(f.changed) > 0 || c.Globals {
		c.Changed = append(c.Changed, f.encoder.Encode(f.changed, true, f.changedExtras...)...)
		f.encoder.SetGlobals(game.Globals{})
	}
	if len(f.avatars) > 0 {
		if err := game.CheckExtras(f.avatars, f.avatarExtras); err != nil {
			panic(err) // fill makes it Move's failure
		}
		c.Avatars = append(c.Avatars, f.encoder.Encode(f.avatars, true, f.avatarExtras...)...)
	}
}

// steer moves an avatar on as its player's client would, so that nothing hidden can stop or push it.
func (f *guessFilter) steer(avatar *game.Entity, x *game.Extras, from, to game.Tick) {
	if f.move == nil {
		avatar.Coast(uint16(to - from))
		return
	}
	var held game.Controls
	for tick := from; tick <= to; tick++ {
		inputs := f.at(tick).inputs
		if i, ok := slices.BinarySearchFunc(inputs, avatar.Owner, func(in game.Input, s game.Seat) int { return cmp.Compare(in.Seat, s) }); ok {
			held = inputs[i].Controls
		}
		if tick > from {
			f.move(avatar, x, held, f.timeline.config.Tick)
		}
	}
}

// deliver gives each player the cosmetic events of its confirmed ticks that it has not had.
func (f *guessFilter) deliver(frame *pb.Frame, seats []occupant) {
	for i := range f.executions {
		tick := f.first + game.Tick(i)
		for j := range f.executions[i].events {
			e := &f.executions[i].events[j]
			if !e.emitted || len(frame.PlayerEvents) == protocol.MaxEvents {
				continue
			}
			to := f.to[:0]
			for n, confirmed := range f.confirmed {
				if seat := game.Seat(n); seats[n].joined && seats[n].joinedAt < tick && tick <= confirmed && e.audience.Has(seat) && !e.got.Has(seat) {
					e.got.Add(seat)
					to = append(to, uint32(n))
				}
			}
			if f.to = to; len(to) > 0 {
				p := next(&frame.PlayerEvents)
				if p.Event == nil {
					p.Event = new(pb.Event)
				}
				p.Seats = append(p.Seats[:0], to...)
				*p.Event = pb.Event{Tick: uint32(tick), Kind: e.Kind, Seat: uint32(e.Seat), Data: e.Data}
			}
		}
	}
}

// forget lets go of the tables that no seat needs any more, and of all from before the sealed tick.
func (f *guessFilter) forget(sealed game.Tick) {
	for tick := f.first; tick < f.oldest; tick++ {
		if x := f.at(tick); x.table != nil {
			f.tables, x.table = append(f.tables, x.table), nil
		}
	}
	for ; f.first < sealed; f.first++ {
		x, last := f.executions[0], len(f.executions)-1
		clear(x.events)
		copy(f.executions, f.executions[1:])
		f.executions[last] = execution{extras: x.extras[:0], inputs: x.inputs[:0], controls: x.controls[:0], events: x.events[:0]}
		f.executions = f.executions[:last]
	}
}
