package player

import (
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// brokenModule is a loader whose module is ready once it has been fetched, and fails half way through each move.
type brokenModule struct{ fetched bool }

func (m *brokenModule) Fetched(_, _ []byte) { m.fetched = true }

func (m *brokenModule) Game([]byte) (game.Game, bool) {
	return game.Game{NewMove: func(game.Setup) (game.MoveFunc, error) {
		return func(e *game.Entity, _ *game.Extras, _ game.Controls, _ time.Duration) {
			e.Pos.X++
			panic("trapped")
		}, nil
	}}, m.fetched
}

func awaitingModule(loader ModuleLoader) *Session {
	s := NewSession(nil, 1, Hooks{})
	s.UseModules(loader)
	s.zone.spec, s.zone.config.Mode = &pb.Spec{StateReplication: true, ClientHash: []byte("own")}, zones.Bucket
	s.findGame()
	return s
}

func TestAModuleThatArrivesInAZoneWithNoUseForItIsKept(t *testing.T) {
	loader := new(brokenModule)
	s := awaitingModule(loader)
	s.FetchModule([]byte("own"))
	s.zone.config.Mode = zones.Lockstep
	s.findGame()
	if err := s.takeChunk(new(GatewayConn), &pb.ModuleChunk{Hash: []byte("own"), Last: true}); err != nil || !loader.fetched || s.module.fetch != nil {
		t.Errorf("fetched: %v; still asking for %q; %v", loader.fetched, s.module.fetch, err)
	}
}

func TestAClientTakesAnotherGatewaysModuleOnlyIfItRunsNone(t *testing.T) {
	for _, spec := range []*pb.Spec{{}, {ClientHash: []byte("other")}} {
		if !awaitingModule(new(brokenModule)).offersOther(spec) || awaitingModule(&brokenModule{fetched: true}).offersOther(spec) {
			t.Errorf("for the offer %q", spec.ClientHash)
		}
	}
}

func TestAModulesMoveThatFailsLeavesTheAvatarAlone(t *testing.T) {
	g, _ := awaitingModule(&brokenModule{fetched: true}).findGame()
	move, err := g.NewMove(game.Setup{})
	var avatar game.Entity
	if move(&avatar, new(game.Extras), game.Controls{}, time.Second); err != nil || avatar.Pos.X != 0 {
		t.Errorf("got %+v, %v", avatar.Pos, err)
	}
}
