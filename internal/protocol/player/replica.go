package player

import (
	"fmt"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// replica is the client's copy of the game, under input replication.
type replica struct {
	sim     *zones.Simulation // nil if the client does not run the game, or it has failed
	viewed  game.Tick
	desync  *pb.Desync // until a Welcome heals it
	entries []zones.Entry
	guesses []zones.Entry
}

func (s *Session) load(w *pb.Welcome) (err error) {
	s.desync, s.viewed = nil, 0
	// A spectator who is waiting out its delay has no snapshot yet.
	if s.game.New == nil || s.spec.StateReplication || len(w.Snapshot) == 0 {
		s.sim = nil
		return nil
	}
	if s.sim == nil {
		if s.sim, err = protocol.Simulate(s.game, s.spec); err != nil {
			s.sim = nil
			return fmt.Errorf("the game does not start: %w", err)
		}
		s.sim.Cosmetic = func(tick game.Tick, e game.Event) {
			if s.hooks.Event != nil {
				s.hooks.Event(&pb.Event{Tick: uint32(tick), Kind: e.Kind, Seat: uint32(e.Seat), Data: e.Data})
			}
		}
	}
	if err = s.sim.Load(s.sealed, w.Snapshot); err == nil && s.scene != nil {
		err = s.sim.Watch(s.takeTable)
	}
	if err != nil {
		s.sim = nil
		return fmt.Errorf("the zone's state does not load: %w", err)
	}
	return nil
}

// predicts reports whether the player's view runs ahead of the zone.
func (s *Session) predicts() bool { return s.config.Mode != zones.Lockstep }

// guessing reports whether the client runs ticks that the zone has not shown. In lockstep it takes
// a mesh for that.
func (s *Session) guessing() bool { return s.predicts() || s.shortcut != nil }

// complete returns the last tick that the client has run with everybody's actions.
func (s *Session) complete() game.Tick {
	if s.predicts() {
		return s.shown
	}
	return max(s.shown, s.viewed)
}

// guess puts each unconfirmed action into the tick that the zone is expected to give it.
func (s *Session) guess() []zones.Entry {
	floor := s.sealed + 1
	if s.confirmed > 0 {
		floor = max(floor, s.pending[s.confirmed-1].Tick)
	}
	s.guesses = s.guesses[:0]
	for i := s.confirmed; s.guessing() && i < len(s.pending) && s.pending[i].stamped; i++ {
		a := &s.pending[i]
		floor = max(floor, s.pace.Place(s.config.TickAt(a.sent)))
		a.Tick = floor
		s.guesses = append(s.guesses, a.Entry)
	}
	return s.guesses
}

// seal follows the zone's sealed tick, and checks its hash.
func (s *Session) seal(to game.Tick, hash *uint32) {
	if s.sealed = to; s.sim == nil {
		return
	}
	s.sim.Guess(s.withHints(s.guess()))
	if err := s.sim.Seal(to, nil); err != nil {
		s.spoil(to, err)
	} else if hash != nil && s.desync == nil {
		s.Stats.HashesChecked++
		if at, own := s.sim.Sealed(); own != *hash || at != to {
			s.spoil(to, nil)
		}
	}
}

// spoil reports a state that is not the zone's, which a new Welcome will replace. If the game has
// panicked here, it has in the zone too, and the match ends; or else this copy had gone wrong,
// perhaps on a hint that the zone never saw. Hints then stay off, or the next copy would fail too.
func (s *Session) spoil(tick game.Tick, fault error) {
	if s.desync == nil {
		s.desync = &pb.Desync{Tick: uint32(tick), Welcomes: s.active.welcomes}
		if fault == nil {
			s.Stats.Desyncs++
			if s.hooks.Desync != nil {
				s.hooks.Desync(tick)
			}
		}
	}
	if fault != nil {
		if s.sim = nil; s.hinted {
			s.hints, s.wary = nil, true
		}
	}
}

// viewTick returns the tick to show: the one that an action issued now would go into, so that it
// shows at once. A client that has predicted a whole window ahead waits.
func (s *Session) viewTick(now time.Duration) game.Tick {
	stamp, ok := s.stamp(now)
	if !ok || s.parting || !s.guessing() || s.status.GetPhase() != pb.Phase_PHASE_RUNNING {
		return s.shown
	}
	ahead := min(s.pace.Place(s.config.TickAt(stamp)), s.shown+s.config.Horizon()+s.pace.Delay)
	if !s.predicts() {
		ahead = s.agreed()
	}
	s.viewed = max(s.viewed, ahead, s.shown)
	return s.viewed
}

// State lends the game as the player should see it now, and returns its tick. It is nil before the
// first Welcome, and for a client that does not run the game.
func (s *Session) State(now time.Duration) (game.State, game.Tick) {
	if s.sim == nil {
		return nil, 0
	}
	tick := s.predict(now)
	if s.sim == nil {
		return nil, 0
	}
	s.respond(now, tick, s.guessing())
	return s.sim.State(), tick
}

// predict runs the game up to the tick to show, and returns that.
func (s *Session) predict(now time.Duration) game.Tick {
	s.stampAll(now)
	tick := s.viewTick(now)
	s.sim.Guess(s.withHints(s.guess()))
	rollback, err := s.sim.Run(tick)
	if err != nil {
		s.spoil(tick, err)
		return 0
	}
	if rollback > 0 {
		s.Stats.Rollbacks++
		s.Stats.MaxRollback = max(s.Stats.MaxRollback, rollback)
	}
	if s.scene != nil {
		s.handTables(now)
	}
	return tick
}

// rewind returns how many ticks older than an action's own tick the player's picture of the others
// was. A client that draws the predicted State shows everybody in that very tick.
func (s *Session) rewind(stamp time.Duration) uint8 {
	if s.scene != nil && !s.config.Turns {
		s.lead(stamp)
		return s.scene.Rewind(stamp)
	}
	if s.predicts() || s.config.Turns {
		return 0
	}
	tick := s.pace.Place(s.config.TickAt(stamp))
	return uint8(min(tick-min(tick, s.complete()), 255))
}

// States returns how many copies of the game's state the client is keeping.
func (s *Session) States() int {
	if s.sim == nil {
		return 0
	}
	return s.sim.States()
}

// Hash returns the last tick that the client's copy of the game has sealed, and the hash of its state
// there. It reports false for a client that has no copy.
func (s *Session) Hash() (tick game.Tick, hash uint32, ok bool) {
	if s.sim == nil {
		return 0, 0, false
	}
	tick, hash = s.sim.Sealed()
	return tick, hash, true
}
