package sim_test

import (
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/internal/sim"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// veiled is arena in which an avatar is hidden from all the others while hide says so.
type veiled struct {
	game.State
	hide *bool
}

func (v veiled) View(dst []game.Entity) []game.Entity {
	dst = v.State.(game.Viewer).View(dst)
	for i := range dst {
		if e := &dst[i]; e.Avatar && *v.hide {
			e.Secret = true
			e.SeenBy.Add(e.Owner)
		}
	}
	return dst
}

func TestASecretAvatarIsNotSentToMates(t *testing.T) {
	g, hide, positions := arena.Game, false, 0
	g.New = func(setup game.Setup) (game.State, error) {
		state, err := arena.Game.New(setup)
		return veiled{state, &hide}, err
	}
	players := team(t, 2, "rtt=20ms")
	players[0].Forge = func(d *pb.Direct) {
		if d.Position != nil {
			positions++
		}
	}
	m := start(t, sim.Config{Game: g, Mesh: true, StateReplication: true}, players...)
	linkUp(t, m, 1, m.Clients...)
	for _, hide = range []bool{false, true, false} {
		m.Run(200 * ms)
		positions = 0
		m.Run(2 * time.Second)
		if hide != (positions == 0) {
			t.Errorf("with hidden %v, %d positions were sent", hide, positions)
		}
	}
}
