package tests

import (
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/game/plaza"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
)

func TestSettingsMakeAQueueOfTheirOwn(t *testing.T) {
	t.Parallel()
	r := startCluster(t, 1, node.Config{}, plaza.Game)
	ask := func(game, player, settings string) *nats.Msg {
		return r.request("match.join", `{"game": %q, "player": %q, "settings": %s}`, game, player, settings)
	}
	join := func(game, player, settings string) string {
		return parse[api.Seat](r, ask(game, player, settings)).Match
	}

	const duel = `{"replication": "state", "max_players": 2, "options": {"frags": 3}}`
	first, plain := join("arena", "bob", duel), join("arena", "ann", "null")
	if m := r.get(first); first == plain || m.Replication != "state" || *m.MaxPlayers != 2 {
		t.Errorf("beside %s, the settings give %+v", plain, m)
	}
	if other := join("arena", "cy", `{"replication": "state"}`); other == first || other == plain {
		t.Errorf("other settings give %s too", other)
	}
	if second := join("arena", "di", `{"options": { "frags": 3 }, "max_players": 2, "replication": "state"}`); second != first {
		t.Errorf("the same settings give %s, and then %s", first, second)
	}
	if third := join("arena", "ed", duel); third == first || *r.get(third).MaxPlayers != 2 {
		t.Errorf("one player too many is put in %+v", r.get(third))
	}
	if a, b := join("plaza", "ann", `{"options": {"grid": 2, "items": 1}}`), join("plaza", "bob", `{"options": {"items": 1, "grid": 2}}`); a != b {
		t.Errorf("with many zones, the same settings give %s and %s", a, b)
	}

	r.refused(ask("arena", "flo", `{"tick": "1ms"}`), "invalid", "tick: 1ms")
	r.refused(ask("arena", "flo", `{"tick": 40}`), "invalid", "settings.tick: a JSON number")
	r.refused(ask("arena", "flo", `{"game": "relay"}`), "invalid", "settings: ")
	r.refused(r.request("match.join", `{"id": %q, "player": "flo", "settings": {}}`, plain), "invalid", "settings: ")
}
