package player

import (
	"errors"
	"fmt"
	"time"

	"github.com/tickmesh/tickmesh/game"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// takeSetup follows the setups that a connection brings, also in Welcomes that are of no other use: its
// gateway counts them all as delivered.
func (l *GatewayConn) takeSetup(setup *pb.PublicSetup) error {
	switch {
	case setup == nil || len(setup.Level)+len(setup.Options) > 0:
		l.setup = setup
	case setup.Hash != l.setup.GetHash():
		return errors.New("a welcome names a level that the client was not sent")
	}
	return nil
}

// prepare gives the zone's game its level.
func (v *view) prepare(g game.Game, setup *pb.PublicSetup) error {
	g = g.WithLevel(setup.GetLevel())
	public := game.Setup{Tick: v.zone.config.Tick, Zone: v.zone.spec.Zone, Options: setup.GetOptions(), Level: setup.GetLevel()}
	v.move = nil
	if v.zone.spec.StateReplication && v.zone.seat != game.Nobody {
		if err := v.newMove(g, public); err != nil {
			return fmt.Errorf("the game's prediction does not start: %w", err)
		}
	}
	v.game, v.setup, v.public, v.prepared, v.scene, v.globals = g, setup, public, true, nil, game.Globals{}
	return nil
}

func (v *view) newMove(g game.Game, public game.Setup) error {
	defer v.failure.catch("NewMove")
	prepared, err := g.Prepare(public)
	if err != nil {
		return err
	}
	move, err := prepared.NewMove()
	v.move = v.failure.guard(move)
	return err
}

// Setup returns the public setup of the player's zone. Nobody may change its slices.
func (s *Session) Setup() game.Setup { return s.view.public }

// Globals returns the newest that the zone has sent or, under input replication, those of State.
func (s *Session) Globals(now time.Duration) (globals game.Globals) {
	state, _ := s.State(now)
	if state == nil {
		return s.view.globals
	}
	defer func() {
		if cause := recover(); cause != nil { // as if the game had failed in a step
			s.replica.reportDesync(s.zone.shown, fmt.Errorf("%v", cause))
		}
	}()
	return game.GlobalsOf(state)
}

// Entities lends the newest entities that the zone has shown, and their extras.
func (s *Session) Entities() ([]game.Entity, []game.Extras) {
	return s.view.newest, s.view.newestExtras
}
