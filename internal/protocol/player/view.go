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

// picture is what View draws from.
type picture struct {
	game       game.Game     // without its functions, for a client that does not have it
	scene      *render.Scene // under input replication, nil until the first View
	newest     []game.Entity // the last table that the zone has shown
	newestTick game.Tick
	predicted  []game.Entity // for Avatar
	drawn      []render.Entity
	tables     []table // of the client's own simulation, by tick, from just before the shown one
	stepped    bool    // some have changed
}

type table struct {
	tick     game.Tick
	entities []game.Entity
	fresh    bool // the scene lacks it
}

// View lends the entities as the player should see them now, in rising order of ID, under either
// kind of replication and at any frame rate. The player's avatar is predicted, and the others are
// drawn a little in the past, for which commands are then compensated. It is empty before the first
// entities, and for a game without an entity view.
func (s *Session) View(now time.Duration) []render.Entity {
	if s.spec == nil {
		return nil
	}
	if s.spec.StateReplication {
		s.stampAll(now)
		s.handControls()
		s.respondToEntities(now)
	} else if s.watch(); s.sim != nil {
		s.State(now)
	}
	if s.scene == nil {
		return nil
	}
	at, flowing := s.sceneTime(now)
	if !flowing {
		return s.still()
	}
	s.lead(at)
	if s.drawn = s.scene.View(s.drawn[:0], at); s.shortcut != nil {
		s.shortcut.Draw(now, s.drawn)
	}
	return s.drawn
}

func (s *Session) still() []render.Entity {
	s.drawn = s.drawn[:0]
	for i := range s.newest {
		s.drawn = append(s.drawn, render.Still(&s.newest[i]))
	}
	return s.drawn
}

// ViewStats returns how far behind match time the others are drawn, and what has been corrected.
func (s *Session) ViewStats() (time.Duration, render.Stats) {
	if s.scene == nil {
		return 0, render.Stats{}
	}
	return s.scene.Delay(), s.scene.Stats()
}

// sceneTime returns the match time, and whether ticks follow it. If not, the picture stands still.
func (s *Session) sceneTime(now time.Duration) (time.Duration, bool) {
	at, ok := s.Time(now)
	return at, ok && !s.config.Turns && s.status.GetPhase() == pb.Phase_PHASE_RUNNING
}

func (s *Session) lead(at time.Duration) {
	issued := s.config.TickAt(at)
	s.scene.SetLead(s.config.End(s.pace.Place(issued) - issued))
}

// setStage readies the picture for a Welcome.
func (s *Session) setStage(w *pb.Welcome, newEpoch bool) {
	if g, ok := s.games.Find(s.spec.Game, s.spec.GameVersion); ok {
		s.game = g
	} else {
		s.game = game.Game{Reckoning: protocol.ReckoningOf(w.Reckoning)}
	}
	if s.scene == nil && s.spec.StateReplication {
		s.scene = render.New(s.game, s.config.Tick, s.seat)
	}
	if s.tables = s.tables[:0]; newEpoch && s.scene != nil {
		s.scene.Reset()
		s.track, s.applied = s.track[:0], 0
	}
}

// show gives the scene a table that the zone has shown.
func (s *Session) show(now time.Duration, tick game.Tick, entities []game.Entity) {
	if tick >= s.shown || s.spec.StateReplication {
		s.newest, s.newestTick = append(s.newest[:0], entities...), tick
	}
	if at, flowing := s.sceneTime(now); flowing {
		s.scene.Add(tick, at, entities)
	}
}

// watch begins to take tables from the client's own simulation. One that never draws is spared that.
func (s *Session) watch() {
	if s.scene != nil || s.sim == nil {
		return
	}
	if _, ok := s.sim.State().(game.Viewer); ok {
		g := s.game
		g.Move = nil // the whole game predicts the avatar, or in lockstep nothing does
		s.scene = render.New(g, s.config.Tick, s.seat)
		if err := s.sim.Watch(s.takeTable); err != nil {
			s.spoil(s.shown, err)
		}
	}
}

func (s *Session) takeTable(tick game.Tick, state game.State) {
	i, found := slices.BinarySearchFunc(s.tables, tick, func(t table, tick game.Tick) int { return cmp.Compare(t.tick, tick) })
	if !found {
		s.tables = slices.Grow(s.tables, 1)
		spare := s.tables[:len(s.tables)+1][len(s.tables)].entities // dropTables leaves buffers there
		s.tables = slices.Insert(s.tables, i, table{tick: tick, entities: spare})
	}
	t := &s.tables[i]
	t.entities, t.fresh, s.stepped = state.(game.Viewer).View(t.entities[:0]), true, true
}

// handTables gives the scene the others as far as the zone has shown, and the avatar beyond that.
func (s *Session) handTables(now time.Duration) {
	old := 0
	for i := range s.tables {
		t := &s.tables[i]
		if t.fresh && t.tick <= s.complete() {
			t.fresh = false
			s.show(now, t.tick, t.entities)
		}
		if t.tick+1 < s.shown {
			old++
		} else if s.stepped && s.predicts() && s.seat != game.Nobody {
			s.scene.Predict(t.tick, t.entities)
		}
	}
	s.stepped = false
	s.dropTables(old)
}

// dropTables moves the first n tables beyond the end, where their buffers wait to be used again.
func (s *Session) dropTables(n int) {
	slices.Reverse(s.tables[:n])
	slices.Reverse(s.tables[n:])
	slices.Reverse(s.tables)
	s.tables = s.tables[:len(s.tables)-n]
}
