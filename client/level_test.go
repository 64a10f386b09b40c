package client_test

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/tickmesh/tickmesh/client"
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/protocol/entity/entitytest"
)

func TestSetupGlobalsAndExtras(t *testing.T) {
	for _, replication := range []string{"inputs", "state"} {
		t.Run(replication, func(t *testing.T) {
			t.Parallel()
			r := rigOn(t, nodetest.Start(t, 1, node.Config{}, entitytest.Corridor), api.Settings{Game: "corridor", Seed: new(uint64(5)),
				Scheme: api.Scheme{Replication: replication}, Options: json.RawMessage(`{"speed": 50, "code": 7}`)})
			own := entitytest.Corridor
			own.Level = nil // a client never makes it
			ann := r.connect(r.token("ann"), client.Options{Games: []game.Game{own}})
			if s := ann.Setup(); entitytest.Wall(s.Level) != 205 || string(s.Options) != `{"speed":50}` || s.Seed != 0 {
				t.Fatalf("the setup is %+v", s)
			}
			must(ann.Input(game.Controls{Buttons: 1}))(t)
			r.await("the wall", func() bool {
				return ann.Globals().Fields.At(1) == 205 && slices.ContainsFunc(ann.View(nil), func(e client.Drawn) bool {
					return e.Extras.Text == "ann" && e.Extras.More.At(20) == 'a' && e.Extras.Private == game.NumbersOf(5, 7, 'a')
				})
			})
		})
	}
}

func TestAnUpgradeBringsItsLevel(t *testing.T) {
	t.Parallel()
	next := entitytest.Corridor.WithLevel([]byte{250, 0})
	next.Version, next.UpgradesFrom = "0", []string{"1"} // the lower, so that no new match gets it
	c := nodetest.Start(t, 1, node.Config{}, entitytest.Corridor, next)
	r := rigOn(t, c, api.Settings{Game: "corridor", Seed: new(uint64(5)), Options: json.RawMessage(`{"speed": 50}`)})
	ann := r.connect(r.token("ann"), client.Options{Games: []game.Game{entitytest.Corridor, next}})
	must(ann.Input(game.Controls{Buttons: 1}))(t)
	reaches := func(wall int32) {
		r.await("the wall", func() bool {
			return entitytest.Wall(ann.Setup().Level) == wall && ann.Globals().Fields.At(1) == wall &&
				slices.ContainsFunc(ann.View(nil), func(e client.Drawn) bool { return e.State.Avatar && e.State.Pos.X == wall })
		})
	}
	reaches(205)
	nodetest.Insist(t, c.Upgrade, api.Upgrade{ID: "m", Version: "0"})
	reaches(250)
}
