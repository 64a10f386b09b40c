package tests

import (
	"testing"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
)

func TestRequestsAsOtherLanguagesWriteThem(t *testing.T) {
	t.Parallel()
	r := startCluster(t, 1, node.Config{})
	r.run("numbers and empty tables", func(r *rig) {
		for language, request := range map[string]string{
			"GDScript":    `{"game":"arena","max_players":4.0,"options":{"frags":3.0},"seed":"18446744073709551615"}`,
			"Lua, cjson":  `{"game":"arena","max_players":4,"zones":{},"delays":{},"options":{},"seed":"18446744073709551615"}`,
			"Lua, dkjson": `{"game":"arena","max_players":4.0,"options":[],"seed":"18446744073709551615"}`,
			"Python":      `{"game": "arena", "max_players": 4.0, "options": {"seconds": 6e1}, "seed": 18446744073709551615}`,
			"C#":          "\ufeff" + `{"Game":"arena","Max_Players":4,"Mode":null,"Options":null,"Seed":18446744073709551615}`,
		} {
			reply := r.request("match.create", "%s", request)
			if codeOf(reply) != "" {
				r.Errorf("%s: %s", language, reply.Data)
			} else if m := parse[api.Match](r, reply); *m.MaxPlayers != 4 || *m.Seed != 1<<64-1 {
				r.Errorf("%s: %s", language, reply.Data)
			}
		}
		ask := func(player, settings string) string {
			return parse[api.Seat](r, r.request("match.join", `{"game": "arena", "player": %q, "settings": %s}`, player, settings)).Match
		}
		if ask("ann", `{"max_players": 2, "options": {"frags": 3}}`) != ask("bob", `{"max_players": 2.0, "options": {"frags": 3.0}}`) {
			r.Error("backends in two languages have a queue each")
		}
		r.refused(r.request("match.create", `{"game": "arena", "max_players": 4.5}`), "invalid", "whole number")
		r.refused(r.request("match.create", `{"game": "arena", "seed": 1.8446744073709e+19}`), "invalid", "string of digits")
	})
	r.run("two ids are never one player", func(r *rig) {
		r.create("ids", "relay", quick)
		for player, mention := range map[string]string{
			`"ann\ud83d"`: "surrogate", `"ann\udcff"`: "surrogate", `76561198012345678`: "give a string", `"7.6561198012346e+16"`: "lost digits",
			`"76561198012345680.0"`: "lost digits", `"9007199254740992.0"`: "lost digits", `"7.656119801234568E16"`: "lost digits",
		} {
			r.refused(r.request("match.join", `{"id": "ids", "player": %s}`, player), "invalid", mention)
		}
		r.join("ids", "76561198012345678")
		r.join("ids", "1e21") // hexadecimal
		r.refused(r.request("match.command", `{"id": "ids", "key": "1e+21"}`), "invalid", "lost digits")
		r.refused(r.request("match.join", `{"id": "ids", "player": "ann", "team": "1.0977524091235e+17"}`), "invalid", "team: ")
		r.refused(r.request("match.create", `{"id": "new", "game": "relay", "key": "1e+21"}`), "invalid", "lost digits")
		if escaped := parse[api.Seat](r, r.request("match.join", `{"id": "ids", "player": "\uD83D\uDE00"}`)); escaped.Seat != r.join("ids", "😀").Seat {
			r.Error("two spellings of a character are two players")
		}
	})
	r.run("ticks", func(r *rig) {
		for tick, want := range map[string]string{"16.666666ms": "16.666666ms", "60Hz": "16.666666ms", "128 hz": "7.8125ms", "1Hz": "1s"} {
			if m := parse[api.Match](r, r.request("match.create", `{"game": "arena", "tick": %q}`, tick)); m.Tick != want {
				r.Errorf("%s gives %s", tick, m.Tick)
			}
		}
	})
}
