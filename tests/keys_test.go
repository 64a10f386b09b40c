package tests

import (
	"fmt"
	"sync"
	"testing"

	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/api"
)

func TestACommandsKeyIsRememberedForAsLongAsItsMatchIsKept(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	quiet := relay.Game
	quiet.Name = "quiet"
	r := nodeOn(t, folder, quiet)
	r.create("m", "quiet", `"min_players": 0, "mode": "bucket"`)
	paid := r.command("m", "pay-1", "10 gold")
	const senders, each = 200, 22
	var sending sync.WaitGroup
	for i := range senders {
		sending.Go(func() {
			for j := range each {
				if reply := r.request("match.command", "%s", commandBody("m", fmt.Sprint(i, "-", j), "")); codeOf(reply) != "" {
					t.Errorf("a command gets %s", reply.Data)
				}
			}
		})
	}
	sending.Wait()
	latest := r.command("m", "pay-2", "20 gold")
	check := func(when string) {
		for key, want := range map[string]struct {
			data string
			tick uint32
		}{"pay-1": {"10 gold", paid}, "pay-2": {"20 gold", latest}} {
			if again := parse[api.Executed](r, r.request("match.command", "%s", commandBody("m", key, want.data))); again.Tick != want.tick {
				t.Errorf("%s, %s of tick %d is executed again in tick %d", when, key, want.tick, again.Tick)
			}
			r.refused(r.request("match.command", "%s", commandBody("m", key, "99 gold")), "conflict", "other data")
		}
	}
	check("at first")

	// A drain writes a checkpoint, so the next owner does not read the first command's record.
	if err := r.nodes[0].Drain(r.ctx); err != nil {
		t.Fatal(err)
	}
	for _, when := range []string{"after a drain", "after a failure"} {
		r.closeNode()
		r = nodeOn(t, folder, quiet)
		check(when)
		r.command("m", when, "")
	}
	r.end("m")
	check("at the end")
	r.closeNode()
	r = nodeOn(t, folder, quiet)
	check("after the end")
	r.refused(r.request("match.command", "%s", commandBody("m", "late", "")), "ended", "over")
}
