package tests

import (
	"testing"

	"github.com/tickmesh/tickmesh/client"
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
)

func TestWhatAGameHidesIsNotReplicatedByDefault(t *testing.T) {
	t.Parallel()
	r := startCluster(t, 1, node.Config{})
	r.run("a game with a view replicates state", func(r *rig) {
		for settings, want := range map[string]string{
			`"game": "arena"`: "state", `"game": "arena", "mode": "bucket", "budget": 2000`: "state",
			`"game": "arena", "replication": "inputs"`: "inputs", `"game": "arena", "mode": "lockstep"`: "inputs", `"game": "relay"`: "inputs",
		} {
			if m := parse[api.Match](r, r.request("match.create", "{%s}", settings)); m.Replication != want {
				r.Errorf("%s replicates %s", settings, m.Replication)
			}
		}
		r.create("zoned", "arena", `"zones": [{"name": "a"}, {"name": "b", "mode": "lockstep"}, {"name": "c", "replication": "inputs"}]`)
		r.await("each zone to have its own kind", func() bool {
			kinds := ""
			for _, z := range r.get("zoned").Zones {
				kinds += z.Replication + " "
			}
			return kinds == "state state inputs inputs "
		})
	})
	r.run("a zone of inputs does not tell the others' seed", func(r *rig) {
		const seed = 1234567
		for id, c := range map[string]struct{ zone, settings string }{
			"outlying": {"lobby", `"replication": "state", "zones": [{"name": "lobby", "replication": "inputs"}]`},
			"main":     {"main", `"replication": "inputs", "zones": [{"name": "vault", "replication": "state"}]`},
		} {
			if m := r.create(id, "arena", `"seed": 1234567, `+c.settings); *m.Seed != seed {
				r.Errorf("%s: the backend is told the seed %d", id, *m.Seed)
			}
			told, spy := make(chan uint64, 100), arena.Game
			spy.New = func(s game.Setup) (game.State, error) {
				told <- s.Seed
				return arena.Game.New(s)
			}
			seat := parse[api.Seat](r, r.request("match.join", `{"id": %q, "player": "p", "zone": %q}`, id, c.zone))
			p := must(client.Connect(r.ctx, seat.Token, client.Options{Games: []game.Game{spy}, Listen: loopback}))
			r.await("hashes", func() bool { return p.Info().HashesChecked > 0 })
			_ = p.Close()
			if <-told == seed || p.Info().Desyncs > 0 {
				r.Errorf("%s: the player has the match's seed, or a wrong one: %+v", id, p.Info())
			}
		}
	})
}
