package tests

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tickmesh/tickmesh/client"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
)

func wrongRequests(r *rig) {
	for _, name := range []string{"match.create", "match.get", "match.list", "match.join", "match.watch", "match.command",
		"match.kick", "match.start", "match.end", "match.rematch", "cluster.status", api.NodeDrain, api.ClusterRebalance} {
		r.refused(r.request(name, `{"colour": 1}`), "invalid", `unknown field "colour"`)
		r.refused(r.request(name, `{"id":`), "invalid", "JSON")
	}
	for name, rest := range map[string]string{"get": "", "end": "", "watch": "", "join": `, "player": "p"`, "kick": `, "player": "p"`, "command": `, "key": "k"`} {
		r.refused(r.request("match."+name, `{"id": "none"%s}`, rest), "not_found", "none")
		for _, id := range []string{"", "a.b", "*", ">", "é"} {
			r.refused(r.request("match."+name, `{"id": %q%s}`, id, rest), "invalid", "id:")
		}
	}
	for settings, mention := range map[string]string{
		`"game": ""`: "game:", `"game": "chess"`: `there are ["arena" "relay"]`, `"mode": "fast"`: "mode:",
		`"tick": 40`: "tick:", `"tick": "40"`: "tick:", `"tick": "0s"`: "tick:", `"window": "-1s"`: "window:",
		`"late": "never"`: "late:", `"playout": "80ms"`: "playout:", `"turns": true`: "turns:", `"delays": ["0s", "1s"]`: "delays:",
		`"replication": "all"`: "replication:", `"replication": "state"`: "entity view", `"budget": 2000`: "budget:",
		`"topology": "ring"`: "topology:", `"seed": -1`: "seed:", `"min_players": "2"`: "min_players:",
		`"min_players": 3, "max_players": 2`: "max_players:", `"options": {"colour": 1}`: `"colour"`, `"options": 3`: "options:",
	} {
		r.refused(r.request("match.create", `{"game": "relay", %s}`, settings), "invalid", mention)
	}
	r.refused(r.request("match.join", `{"id": "m"}`), "invalid", "player:")
	r.refused(r.request("match.join", `{"id": "m", "game": "relay", "player": "p"}`), "invalid", "either")
	r.refused(r.request("match.join", `{"game": "chess", "player": "p"}`), "invalid", "game:")
	r.refused(r.request("match.join", `{"id": "m", "player": "p", "data": "?"}`), "invalid", "data:")
	r.refused(r.request("match.command", `{"id": "m"}`), "invalid", "key:")
	r.refused(r.request("match.list", `{"status": "asleep"}`), "invalid", "status:")
	r.lists(``)
}

func limits(r *rig) {
	r.create("limits", "relay", quick)
	name := func(n int) string { return text(strings.Repeat("x", n)) }
	data := func(n int) string { return text(make([]byte, n)) }
	options := func(n int) string { return "{" + strings.Repeat(" ", n-2) + "}" }
	padding := func(n int) string { return strings.Repeat(" ", n-2) }
	const create, join, command = `{"game": "relay", `, `{"id": "limits", "player": "p", `, `{"id": "limits", "key": "k", `
	for _, l := range []struct{ name, body, field, at, past string }{
		{"create", create + `"id": %s}`, "id:", name(64), name(65)},
		{"create", create + `"tick": %q}`, "tick:", "7812us", "7811us"},
		{"create", create + `"tick": %q}`, "tick:", "128Hz", "129Hz"},
		{"create", create + `"tick": %q}`, "tick:", "1Hz", "0.9Hz"},
		{"create", create + `"tick": %q}`, "tick:", "1s", "1001ms"},
		{"create", create + `"window": %q}`, "window:", "2s", "2001ms"},
		{"create", create + `"mode": "bucket", "playout": %q}`, "playout:", "2s", "2001ms"},
		{"create", create + `"max_defer": %q}`, "max_defer:", "10s", "10001ms"},
		{"create", create + `"max_rewind": %q}`, "max_rewind:", "1s", "1001ms"},
		{"create", create + `"timeout": %q}`, "timeout:", "100ms", "99ms"},
		{"create", create + `"timeout": %q}`, "timeout:", "10s", "10001ms"},
		{"create", create + `"mode": "lockstep", "turns": true, "timeout": %q}`, "timeout:", "1h", "3601s"},
		{"create", create + `"mode": "trailing", "delays": ["0s", "1ms", "2ms", "3ms", "4ms", "5ms", "6ms", %s]}`, "delays:", `"1s"`, `"1s", "2s"`},
		{"create", create + `"idle_timeout": %q}`, "idle_timeout:", "1m", "59s"},
		{"create", create + `"idle_timeout": %q}`, "idle_timeout:", "24h", "24h1s"},
		{"create", create + `"min_players": %s}`, "min_players:", "0", "-1"},
		{"create", create + `"min_players": %s}`, "min_players:", "256", "257"},
		{"create", create + `"max_players": %s}`, "max_players:", "1", "0"},
		{"create", create + `"max_players": %s}`, "max_players:", "256", "257"},
		{"create", create + `"options": %s}`, "options:", options(16 << 10), options(16<<10 + 1)},
		{"create", `{"game": "arena", "replication": "state", "budget": %s}`, "budget:", "1000", "999"},
		{"create", `{"game": "arena", "replication": "state", "budget": %s}`, "budget:", "128000", "128001"},
		{"join", `{"id": "limits", "player": %s}`, "player:", name(128), name(129)},
		{"join", join + `"team": %s}`, "team:", name(128), name(129)},
		{"join", join + `"data": %s}`, "data:", data(1024), data(1025)},
		{"command", `{"id": "limits", "key": %s}`, "key:", name(128), name(129)},
		{"command", command + `"data": %s}`, "data:", data(1000), data(1001)},
		{"watch", `{"id": "limits", "delay": %q}`, "delay:", "2m", "121s"},
		{"list", `{"limit": %s}`, "limit:", "500", "501"},
		{"list", `{%s}`, "65536", padding(64 << 10), padding(64<<10 + 1)},
	} {
		r.refused(r.request("match."+l.name, l.body, l.past), "invalid", l.field)
		if reply := parse[api.Ref](r, r.request("match."+l.name, l.body, l.at)); l.name == "create" {
			r.end(reply.ID)
		}
	}
	r.end("limits")
}

func TestAFullNodeRefusesAndPlaysOn(t *testing.T) {
	t.Parallel()
	r := startCluster(t, 1, node.Config{MaxMatches: 2, MaxPeers: 1})
	r.create("a", "relay", quick)
	r.create("b", "relay", quick)
	r.full(r.send("match.create", `{"id": "c", "game": "relay"}`, nil), "max-matches", "")
	r.create("b", "relay", quick) // a repeat needs no room
	r.end("b")
	r.create("c", "relay", quick)

	ada := r.connect(r.join("a", "ada"), loopback)
	if _, err := client.Connect(r.ctx, r.join("a", "bob").Token, client.Options{Listen: loopback}); !errors.Is(err, client.Full) {
		t.Errorf("one player too many got %v", err)
	}
	r.echo(ada, "still here")
	if r.metric(`refusals_total{reason="full"}`) == 0 {
		t.Error("the refusal was not counted")
	}
}

func TestTooManyCommandsAreRefusedAndNoneIsLost(t *testing.T) {
	t.Parallel()
	const sent = 400 // and 256 may wait for their tick to be sealed, which takes the window
	r := startCluster(t, 1, node.Config{})
	r.create("m", "relay", `"min_players": 0, "mode": "trailing", "window": "2s"`)
	var requests sync.WaitGroup
	var busy atomic.Int64
	// A busy machine may take longer than the window over a burst, so there may have to be another.
	rounds := 0
	for ; busy.Load() == 0 && rounds < 5; rounds++ {
		for i := range sent {
			key := fmt.Sprint(rounds*sent + i)
			requests.Go(func() {
				reply := r.send("match.command", commandBody("m", key, key), nil)
				if codeOf(reply) == "busy" {
					r.refused(reply, "busy", "waiting")
					busy.Add(1)
				}
				if codeOf(reply) != "" {
					r.request("match.command", "%s", commandBody("m", key, key))
				}
			})
		}
		requests.Wait()
	}
	r.end("m")
	events, seen := r.history("m"), map[string]bool{}
	for _, e := range events[:len(events)-1] {
		seen[string(e.Data)] = true
	}
	if busy.Load() == 0 || len(seen) != rounds*sent || len(events) != rounds*sent+1 {
		t.Errorf("of %d commands %d were refused at first, and %d gave %d events", rounds*sent, busy.Load(), len(seen), len(events)-1)
	}
}
