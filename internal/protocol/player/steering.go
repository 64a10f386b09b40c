package player

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol/replicate"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// steering is what predicts the player's avatar under state replication.
type steering struct {
	zone    *zoneState
	actions *actionQueue
	view    *view

	applied uint32     // how many of this seat's actions the newest entities include
	track   []avatarAt // as it will be once the zone has every action, by tick
	secret  bool       // the zone hides the avatar from some
}

type avatarAt struct {
	game.Entity
	extras game.Extras
	tick   game.Tick
}

// receiveEntities takes an update. Every connection's Receiver must follow its Sender, also while what it
// brings is of no use.
func (s *Session) receiveEntities(now time.Duration, l *GatewayConn, d *pb.Down) error {
	tick, table, err := l.entities.Decode(d.Entities)
	switch {
	case errors.Is(err, replicate.ErrMalformed):
		return fmt.Errorf("the gateway sent malformed entities: %w", err)
	case l != s.clock.active || d.Welcomes != l.welcomes || s.view.scene == nil || errors.Is(err, replicate.ErrStale):
		return nil
	case err != nil:
		s.replica.reportDesync(tick, nil)
		return nil
	}
	s.Stats.HashesChecked++
	s.steering.applied, s.steering.secret, s.view.globals = d.Applied, d.Secret, l.entities.Globals()
	extras := l.entities.Extras()
	if i := slices.IndexFunc(table, func(e game.Entity) bool { return e.AvatarOf(s.zone.seat) }); i >= 0 && s.steering.moves() {
		s.steering.replayPending(tick, &table[i], game.FindExtras(extras, table[i].ID))
	}
	s.view.show(now, tick, table, extras)
	s.entitiesArrived(now, tick, d.Guessed, true)
	return nil
}

func (st *steering) reset() { st.track, st.applied = st.track[:0], 0 }

// moves reports whether the avatar is predicted with the game's MoveFunc.
func (st *steering) moves() bool { return st.view.move != nil && st.zone.predicts() }

// replayPending adds to the zone's avatar what the actions still on their way will do to it. Timewarp
// puts those into ticks that it has shown already, so without this every change of the controls
// would look like an error for a round trip.
func (st *steering) replayPending(tick game.Tick, e *game.Entity, x game.Extras) {
	st.actions.place()
	st.track = slices.DeleteFunc(st.track, func(a avatarAt) bool { return a.tick >= tick })
	for len(st.track) > 1 && (st.track[1].tick <= st.zone.sealed || len(st.track) > maxLeap) {
		st.track = slices.Delete(st.track, 0, 1)
	}
	known := min(max(int(st.applied)-int(st.actions.first)+1, 0), len(st.actions.pending))
	if known < len(st.actions.pending) && st.actions.pending[known].stamped && st.actions.pending[known].Tick <= tick {
		from := len(st.track) - 1
		for from > 0 && st.track[from].tick >= st.actions.pending[known].Tick {
			from--
		}
		if from >= 0 && st.track[from].Teleports == e.Teleports && tick-st.track[from].tick <= maxLeap {
			without, with := st.steer(st.track[from], tick, st.actions.pending[:known]), st.steer(st.track[from], tick, st.actions.pending)
			e.Pos, e.Vel, e.Acc = shift(e.Pos, without.Pos, with.Pos), shift(e.Vel, without.Vel, with.Vel), shift(e.Acc, without.Acc, with.Acc)
			e.Angle += with.Angle - without.Angle
		}
	}
	st.track = append(st.track, avatarAt{*e, x, tick})
}

func shift(v, from, to game.Vec) game.Vec {
	return game.Vec{X: v.X + to.X - from.X, Y: v.Y + to.Y - from.Y, Z: v.Z + to.Z - from.Z}
}

// steer moves an avatar on to a tick, under some of the pending actions.
func (st *steering) steer(a avatarAt, to game.Tick, actions []action) game.Entity {
	held := st.actions.held
	for t := a.tick + 1; t <= to; t++ {
		var pressed uint32
		for ; len(actions) > 0 && actions[0].stamped && actions[0].Tick <= t; actions = actions[1:] {
			if in := &actions[0]; in.steers() {
				held = in.controls()
				if in.Tick == t {
					pressed |= in.Buttons
				}
			}
		}
		st.view.move(&a.Entity, &a.extras, game.Controls{Buttons: held.Buttons | pressed, Data: held.Data}, st.zone.config.Tick)
	}
	return a.Entity
}

// flushControls gives the scene the controls of each tick, as the zone will execute them.
func (st *steering) flushControls() {
	if st.actions.steered || !st.moves() {
		return
	}
	st.actions.place()
	st.view.scene.Control(0, st.actions.held)
	var tick game.Tick
	var pressed uint32
	for i := range st.actions.pending {
		if a := &st.actions.pending[i]; a.steers() && (a.stamped || i < st.actions.confirmed) {
			if a.Tick != tick {
				tick, pressed = a.Tick, 0
			}
			pressed |= a.Buttons
			st.view.scene.Control(tick, game.Controls{Buttons: pressed, Data: a.Data})
			if pressed != a.Buttons {
				st.view.scene.Control(tick+1, a.controls())
			}
		}
	}
	st.actions.steered = true
}

// respond notes the actions that the view shows: inputs once they are predicted, and the
// rest once the zone's entities include them.
func (st *steering) respond(now time.Duration, upTo game.Tick) {
	for i := range st.actions.pending {
		a := &st.actions.pending[i]
		predicted := a.Kind == zones.Input && st.moves() && a.stamped && a.Tick <= upTo
		if predicted || st.actions.first+uint32(i) <= st.applied {
			st.actions.respondTo(now, a)
		}
	}
}

func (a *action) steers() bool            { return a.Kind == zones.Input && a.dropped == 0 }
func (a *action) controls() game.Controls { return game.Controls{Buttons: a.Buttons, Data: a.Data} }
