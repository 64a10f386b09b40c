package player

import (
	"fmt"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/render"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// replica is the client's copy of the game, under input replication.
type replica struct {
	zone    *zoneState
	clock   *matchClock
	actions *actionQueue
	view    *view
	mates   *mateInputs
	hooks   *Hooks
	stats   *Stats

	sim    *zones.Simulation // nil if the client does not run the game, or it has failed
	viewed game.Tick
	desync *pb.Desync // until a Welcome heals it
}

func (r *replica) load(w *pb.Welcome) (err error) {
	r.desync, r.viewed = nil, 0
	// A spectator who is waiting out its delay has no snapshot yet.
	if r.view.game.New == nil || r.zone.spec.StateReplication || len(w.Snapshot) == 0 {
		r.drop()
		return nil
	}
	if r.sim == nil {
		if r.sim, err = protocol.Simulate(r.view.game, r.zone.spec); err != nil {
			r.drop()
			return fmt.Errorf("the game does not start: %w", err)
		}
		r.sim.Cosmetic = func(tick game.Tick, e game.Event) {
			if r.hooks.Event != nil {
				r.hooks.Event(&pb.Event{Tick: uint32(tick), Kind: e.Kind, Seat: uint32(e.Seat), Data: e.Data})
			}
		}
	}
	if err = r.sim.Load(r.zone.sealed, w.Snapshot); err == nil && r.view.scene != nil {
		err = r.sim.Watch(r.view.takeTable)
	}
	if err != nil {
		r.drop()
		return fmt.Errorf("the zone's state does not load: %w", err)
	}
	return nil
}

func (r *replica) drop() {
	r.sim.Release()
	r.sim = nil
}

// Release frees what the game holds. Call it when the session has ended.
func (s *Session) Release() { s.replica.sim.Release() }

// guessing reports whether the client runs ticks that the zone has not shown. In lockstep it takes
// a mesh for that.
func (r *replica) guessing() bool { return r.zone.predicts() || r.mates.mesh != nil }

// complete returns the last tick that the client has run with everybody's actions.
func (r *replica) complete() game.Tick {
	if r.zone.predicts() {
		return r.zone.shown
	}
	return max(r.zone.shown, r.viewed)
}

// guess gives the simulation the actions that the zone has not shown yet.
func (r *replica) guess() {
	var guesses []zones.Entry
	if r.guessing() {
		r.actions.guesses = r.mates.withHints(r.actions.place())
		guesses = r.actions.guesses
	}
	r.sim.Guess(guesses)
}

// seal follows the zone's sealed tick, and checks its hash.
func (r *replica) seal(to game.Tick, hash *uint32) {
	r.zone.sealed = to
	if r.sim == nil {
		return
	}
	r.guess()
	if err := r.sim.Seal(to, nil); err != nil {
		r.reportDesync(to, err)
	} else if hash != nil && r.desync == nil {
		r.stats.HashesChecked++
		if at, own := r.sim.Sealed(); own != *hash || at != to {
			r.reportDesync(to, nil)
		}
	}
}

// reportDesync reports a state that is not the zone's, which a new Welcome will replace. If the game has
// panicked here, it has in the zone too, and the match ends; or else this copy had gone wrong,
// perhaps on a hint that the zone never saw. Hints then stay off, or the next copy would fail too.
func (r *replica) reportDesync(tick game.Tick, fault error) {
	if r.desync == nil {
		r.desync = &pb.Desync{Tick: uint32(tick), Welcomes: r.clock.active.welcomes}
		if fault == nil {
			r.stats.Desyncs++
			if r.hooks.Desync != nil {
				r.hooks.Desync(tick)
			}
		}
	}
	if fault != nil {
		r.view.failure.count(tick, r.zone.sealed, fault)
		r.drop()
		if r.mates.hintUsed {
			r.mates.hints, r.mates.hintsOff = nil, true
		}
	}
}

// viewTick returns the tick to show: the one that an action issued now would go into, so that it
// shows at once. A client that has predicted a whole window ahead waits.
func (r *replica) viewTick(now time.Duration) game.Tick {
	stamp, ok := r.clock.stamp(now)
	if !ok || r.zone.closing || !r.guessing() || !r.zone.running() {
		return r.zone.shown
	}
	ahead := min(r.zone.pace.Place(r.zone.config.TickAt(stamp)), r.zone.shown+r.zone.config.Horizon()+r.zone.pace.Delay)
	if !r.zone.predicts() {
		ahead = r.mates.agreed(r.sim)
	}
	r.viewed = max(r.viewed, ahead, r.zone.shown)
	return r.viewed
}

// State lends the game as the player should see it now, and returns its tick. It is nil before the
// first Welcome, and for a client that does not run the game.
func (s *Session) State(now time.Duration) (game.State, game.Tick) {
	if s.replica.sim == nil {
		return nil, 0
	}
	tick := s.replica.predict(now)
	if s.replica.sim == nil {
		return nil, 0
	}
	s.actions.respond(now, tick, s.replica.guessing())
	return s.replica.sim.State(), tick
}

// predict runs the game up to the tick to show, and returns that.
func (r *replica) predict(now time.Duration) game.Tick {
	r.actions.stampAll(now)
	tick := r.viewTick(now)
	r.guess()
	rollback, err := r.sim.Run(tick)
	if err != nil {
		r.reportDesync(tick, err)
		return 0
	}
	if rollback > 0 {
		r.stats.Rollbacks++
		r.stats.MaxRollback = max(r.stats.MaxRollback, rollback)
	}
	if r.view.scene != nil {
		r.view.flushTables(now, r.complete())
	}
	return tick
}

// rewind returns how many ticks older than an action's own tick the player's picture of the others
// was. A client that draws the predicted State shows everybody in that very tick.
func (r *replica) rewind(stamp time.Duration) uint8 {
	if r.view.scene != nil && !r.zone.config.Turns {
		r.view.setLead(stamp)
		return r.view.scene.Rewind(stamp)
	}
	if r.zone.predicts() || r.zone.config.Turns {
		return 0
	}
	tick := r.zone.pace.Place(r.zone.config.TickAt(stamp))
	return uint8(min(tick-min(tick, r.complete()), 255))
}

// Hash returns the last tick that the client's copy of the game has sealed, and the hash of its state
// there. It reports false for a client that has no copy.
func (s *Session) Hash() (tick game.Tick, hash uint32, ok bool) {
	if s.replica.sim == nil {
		return 0, 0, false
	}
	tick, hash = s.replica.sim.Sealed()
	return tick, hash, true
}

// watch begins to take tables from the client's own simulation. One that never draws is spared that.
func (r *replica) watch() {
	if r.view.scene != nil || r.sim == nil {
		return
	}
	if _, ok := r.sim.State().(game.Viewer); ok {
		// It has no MoveFunc: the whole game predicts the avatar, or in lockstep nothing does.
		r.view.scene = render.New(r.view.game.Reckoning, r.view.timing(), r.zone.seat)
		if err := r.sim.Watch(r.view.takeTable); err != nil {
			r.reportDesync(r.zone.shown, err)
		}
	}
}
