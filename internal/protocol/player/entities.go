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
	applied uint32        // how many of this seat's actions the newest entities include
	track   []avatarAt    // as it will be once the zone has every action, by tick
	held    game.Controls // after the last action that is final
	steered bool          // the scene has the latest controls
	secret  bool          // the zone hides the avatar from some
}

type avatarAt struct {
	game.Entity
	tick game.Tick
}

// receiveEntities takes an update. Every link's Receiver must follow its Sender, also while what it
// brings is of no use.
func (s *Session) receiveEntities(now time.Duration, l *GatewayConn, d *pb.Down) error {
	tick, table, err := l.entities.Decode(d.Entities)
	switch {
	case errors.Is(err, replicate.ErrMalformed):
		return fmt.Errorf("the gateway sent malformed entities: %w", err)
	case l != s.active || d.Welcomes != l.welcomes || s.scene == nil || errors.Is(err, replicate.ErrStale):
		return nil
	case err != nil:
		s.spoil(tick, nil)
		return nil
	}
	s.Stats.HashesChecked++
	s.applied, s.secret = d.Applied, d.Secret
	if i := slices.IndexFunc(table, func(e game.Entity) bool { return e.AvatarOf(s.seat) }); i >= 0 && s.moves() {
		s.anticipate(tick, &table[i])
	}
	s.show(now, tick, table)
	return nil
}

// moves reports whether the avatar is predicted with Game.Move.
func (s *Session) moves() bool { return s.game.Move != nil && s.predicts() }

// anticipate adds to the zone's avatar what the actions still on their way will do to it. Timewarp
// puts those into ticks that it has shown already, so without this every change of the controls
// would look like an error for a round trip.
func (s *Session) anticipate(tick game.Tick, e *game.Entity) {
	s.guess()
	s.track = slices.DeleteFunc(s.track, func(a avatarAt) bool { return a.tick >= tick })
	for len(s.track) > 1 && (s.track[1].tick <= s.sealed || len(s.track) > maxLeap) {
		s.track = slices.Delete(s.track, 0, 1)
	}
	known := min(max(int(s.applied)-int(s.first)+1, 0), len(s.pending))
	if known < len(s.pending) && s.pending[known].stamped && s.pending[known].Tick <= tick {
		from := len(s.track) - 1
		for from > 0 && s.track[from].tick >= s.pending[known].Tick {
			from--
		}
		if from >= 0 && s.track[from].Teleports == e.Teleports && tick-s.track[from].tick <= maxLeap {
			without, with := s.steer(s.track[from], tick, s.pending[:known]), s.steer(s.track[from], tick, s.pending)
			e.Pos, e.Vel, e.Acc = shift(e.Pos, without.Pos, with.Pos), shift(e.Vel, without.Vel, with.Vel), shift(e.Acc, without.Acc, with.Acc)
			e.Angle += with.Angle - without.Angle
		}
	}
	s.track = append(s.track, avatarAt{*e, tick})
}

func shift(v, from, to game.Vec) game.Vec {
	return game.Vec{X: v.X + to.X - from.X, Y: v.Y + to.Y - from.Y, Z: v.Z + to.Z - from.Z}
}

// steer moves an avatar on to a tick, under some of the pending actions.
func (s *Session) steer(a avatarAt, to game.Tick, actions []action) game.Entity {
	held := s.held
	for t := a.tick + 1; t <= to; t++ {
		var pressed uint32
		for ; len(actions) > 0 && actions[0].stamped && actions[0].Tick <= t; actions = actions[1:] {
			if in := &actions[0]; in.steers() {
				if held = in.controls(); in.Tick == t {
					pressed |= in.Buttons
				}
			}
		}
		s.game.Move(&a.Entity, game.Controls{Buttons: held.Buttons | pressed, Data: held.Data}, s.config.Tick)
	}
	return a.Entity
}

// handControls gives the scene the controls of each tick, as the zone will execute them.
func (s *Session) handControls() {
	if s.steered || !s.moves() {
		return
	}
	s.guess()
	s.scene.Control(0, s.held)
	var tick game.Tick
	var pressed uint32
	for i := range s.pending {
		if a := &s.pending[i]; a.steers() && (a.stamped || i < s.confirmed) {
			if a.Tick != tick {
				tick, pressed = a.Tick, 0
			}
			pressed |= a.Buttons
			if s.scene.Control(tick, game.Controls{Buttons: pressed, Data: a.Data}); pressed != a.Buttons {
				s.scene.Control(tick+1, a.controls())
			}
		}
	}
	s.steered = true
}

// respondToEntities notes the actions that the view shows: inputs once they are predicted, and the
// rest once the zone's entities include them.
func (s *Session) respondToEntities(now time.Duration) {
	upTo := s.viewTick(now)
	for i := range s.pending {
		a := &s.pending[i]
		predicted := a.Kind == zones.Input && s.moves() && a.stamped && a.Tick <= upTo
		if predicted || s.first+uint32(i) <= s.applied {
			s.respondTo(now, a)
		}
	}
}

func (a *action) steers() bool            { return a.Kind == zones.Input && a.dropped == 0 }
func (a *action) controls() game.Controls { return game.Controls{Buttons: a.Buttons, Data: a.Data} }
