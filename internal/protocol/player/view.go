package player

import (
	"cmp"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/render"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// A view holds what View draws from.
type view struct {
	zone  *zoneState
	clock *matchClock
	hooks *Hooks

	pictures pictures

	game         game.Game     // without its functions, for a client that does not have it
	move         game.MoveFunc // nil unless it is what predicts the avatar
	failure      gameFailure
	prepared     bool // the game is that of the player's zone
	setup        *pb.PublicSetup
	public       game.Setup
	globals      game.Globals  // the newest, under state replication
	scene        *render.Scene // under input replication, nil until the first View
	newest       []game.Entity // the last table that the zone has shown
	newestExtras []game.Extras
	newestTick   game.Tick
	static       bool          // drawn is the newest table, and not from the scene
	predicted    []game.Entity // for Avatar
	drawn        []render.Entity
	tables       []table // of the client's own simulation, by tick, from just before the shown one
	stepped      bool    // some have changed
}

type table struct {
	tick     game.Tick
	entities []game.Entity
	extras   []game.Extras
	fresh    bool // the scene lacks it
}

// View lends the entities as the player should see them now, in rising order of ID, under either
// kind of replication and at any frame rate. The player's avatar is predicted, and the others are
// drawn a little in the past, for which commands are then compensated. It is empty before the first
// entities, and for a game without an entity view.
func (s *Session) View(now time.Duration) []render.Entity {
	if s.zone.spec == nil {
		return nil
	}
	if s.zone.spec.StateReplication {
		s.actions.stampAll(now)
		s.steering.flushControls()
		s.steering.respond(now, s.replica.viewTick(now))
	} else {
		s.replica.watch()
		s.State(now)
	}
	if s.AwaitsGame() { // the picture stands still through an upgrade
		return s.view.staticView()
	} else if s.view.scene == nil {
		return nil
	}
	at, flowing := s.clock.sceneTime(now)
	s.view.static = !flowing
	if !flowing {
		return s.view.staticView()
	}
	s.view.setLead(at)
	s.view.drawn = s.view.scene.View(s.view.drawn[:0], at)
	if s.mates.mesh != nil {
		s.mates.mesh.Draw(now, s.view.drawn)
	}
	return s.view.drawn
}

// Extras returns those of an entity that View has just returned.
func (s *Session) Extras(e *game.Entity) game.Extras {
	if s.view.static || s.view.scene == nil {
		return game.FindExtras(s.view.newestExtras, e.ID)
	}
	return s.view.scene.Extras(e)
}

func (v *view) staticView() []render.Entity {
	v.drawn = v.drawn[:0]
	for i := range v.newest {
		v.drawn = append(v.drawn, render.Still(&v.newest[i]))
	}
	return v.drawn
}

// ViewStats returns how far behind match time the others are drawn, and what has been corrected.
func (s *Session) ViewStats() (time.Duration, render.Stats) {
	if s.view.scene == nil {
		return 0, render.Stats{}
	}
	return s.view.scene.Delay(), s.view.scene.Stats()
}

func (v *view) timing() render.Timing {
	return render.TimingOf(v.zone.config.Mode, v.zone.config.Tick, v.zone.spec.StateReplication)
}

func (v *view) setLead(at time.Duration) {
	issued := v.zone.config.TickAt(at)
	v.scene.SetLead(v.zone.config.End(v.zone.pace.Place(issued) - issued))
}

// welcome readies the view for a Welcome.
func (v *view) welcome(w *pb.Welcome) {
	if v.scene == nil && v.zone.spec.StateReplication {
		v.scene = render.New(v.game.Reckoning, v.timing(), v.zone.seat)
		v.scene.SetMove(v.move)
	}
	v.tables = v.tables[:0]
	if protocol.Epoch(w.Epoch) != v.zone.epoch {
		v.pictures = pictures{}
	}
	if protocol.Epoch(w.Epoch) != v.zone.epoch && v.scene != nil {
		v.scene.Reset()
	}
}

// show gives the scene a table that the zone has shown.
func (v *view) show(now time.Duration, tick game.Tick, entities []game.Entity, extras []game.Extras) {
	if tick >= v.zone.shown || v.zone.spec.StateReplication {
		v.newest, v.newestExtras, v.newestTick = append(v.newest[:0], entities...), append(v.newestExtras[:0], extras...), tick
	}
	if at, flowing := v.clock.sceneTime(now); flowing {
		v.scene.Add(tick, at, entities, extras...)
	}
}

func (v *view) takeTable(tick game.Tick, state game.State) {
	i, found := slices.BinarySearchFunc(v.tables, tick, func(t table, tick game.Tick) int { return cmp.Compare(t.tick, tick) })
	if !found {
		v.tables = slices.Grow(v.tables, 1)
		spare := v.tables[:len(v.tables)+1][len(v.tables)] // dropTables leaves buffers there
		v.tables = slices.Insert(v.tables, i, table{tick: tick, entities: spare.entities, extras: spare.extras})
	}
	t := &v.tables[i]
	t.entities, t.fresh, v.stepped = state.(game.Viewer).View(t.entities[:0]), true, true
	t.extras = game.ExtrasOf(state, t.extras[:0])
	rest := t.entities
	for i := range t.extras { // so that a game is drawn alike under both kinds of replication
		for len(rest) > 1 && rest[0].ID < t.extras[i].ID {
			rest = rest[1:]
		}
		if len(rest) == 0 || !rest[0].OwnedBy(v.zone.seat) {
			t.extras[i].Private = game.Numbers{}
		}
	}
}

// flushTables gives the scene the others as far as the zone has shown, and the avatar beyond that.
func (v *view) flushTables(now time.Duration, complete game.Tick) {
	old := 0
	for i := range v.tables {
		t := &v.tables[i]
		if t.fresh && t.tick <= complete {
			t.fresh = false
			v.show(now, t.tick, t.entities, t.extras)
			v.announce(now, t.tick, t.tick, true, true)
		}
		if t.tick+1 < v.zone.shown {
			old++
		} else if v.stepped && v.zone.predicts() && v.zone.seat != game.Nobody {
			v.scene.Predict(t.tick, t.entities, t.extras...)
		}
	}
	v.stepped = false
	v.dropTables(old)
}

// dropTables moves the first n tables beyond the end, where their buffers wait to be used again.
func (v *view) dropTables(n int) {
	slices.Reverse(v.tables[:n])
	slices.Reverse(v.tables[n:])
	slices.Reverse(v.tables)
	v.tables = v.tables[:len(v.tables)-n]
}
