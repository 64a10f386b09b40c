package client_test

import (
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/client"
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/wasm"
	"github.com/tickmesh/tickmesh/internal/wasm/abi"
	"github.com/tickmesh/tickmesh/internal/wasm/wasmtest"
)

func gameOf(t *testing.T, r wasmtest.Rules) game.Game {
	return must(wasm.Compile(r.Module()))(t).Game()
}

// In each case the node's game is sound, and the client's module fails.
func TestAModuleThatFailsEndsTheClient(t *testing.T) {
	failing := func(c abi.Call, more abi.Features) wasmtest.Rules {
		return wasmtest.Rules{Features: more, Errors: map[abi.Call]string{c: "broken"}}
	}
	view := func(c *client.Client) { c.View(nil) }
	for name, c := range map[string]struct {
		rules wasmtest.Rules
		draw  func(*client.Client)
		want  string
	}{
		"view":    {failing(abi.View, 0), view, "broken"},
		"globals": {failing(abi.Globals, abi.HasGlobals), func(c *client.Client) { c.Globals() }, "broken"},
		"state": {failing(abi.View, 0), func(c *client.Client) {
			c.State(func(s game.State, _ game.Tick) { s.(game.Viewer).View(nil) })
		}, "broken"},
		"step": {wasmtest.Rules{Rule: wasmtest.Trap, From: 5}, view, "trapped (unreachable) in step, at rule"},
		"move": {wasmtest.Rules{Features: abi.HasMove, Rule: wasmtest.Trap}, view, "Move failed: the module trapped"},
		"new_move": {wasmtest.Rules{Features: abi.HasNewMove, Edit: func(s map[byte][]byte) { // its reply has an unknown status
			at := strings.Index(string(s[11]), "\x01\x00\x00\x00\x06\x00\x00\x00broken")
			s[11][at] = 7
		}, Errors: map[abi.Call]string{abi.NewMove: "broken"}}, view, "NewMove failed"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			served, own, replication := gameOf(t, wasmtest.Rules{}), gameOf(t, c.rules), "inputs"
			if own.NewMove != nil {
				served, replication = arena.Game, "state"
				own.Name = served.Name
			}
			r := rigOn(t, nodetest.Start(t, 1, node.Config{}, served), api.Settings{Game: served.Name, Scheme: api.Scheme{Replication: replication}})
			ann, err := client.Connect(r.ctx, r.token("ann"), client.Options{Games: []game.Game{own}})
			for err == nil && r.ctx.Err() == nil {
				c.draw(ann)
				select {
				case <-ann.Done():
					err = ann.Err()
				case <-time.After(10 * time.Millisecond):
				}
			}
			if err == nil {
				ann.Close()
				t.Fatal("the client goes on")
			} else if text := err.Error(); !strings.HasPrefix(text, string(client.GameFailed)) || !strings.Contains(text, c.want) {
				t.Errorf("got %q, want %q", text, c.want)
			}
		})
	}
}
