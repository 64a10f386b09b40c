//go:build faults && linux

package faults

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/client"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
)

const gamelessPage = `<!doctype html><script type="module">
import { connect } from "/tickmesh.js";
window.finals = 0;
const client = await connect(await (await fetch("/join")).json(), { onOutcome: ({ fate }) => (finals += fate === "final") });
window.report = () => ({ ...client.info(), finals, drawn: client.view().some((e) => e.state.avatar && e.state.owner === client.info().seat), error: client.error?.message });
window.fetched = client.info().received;
let n = 0;
setInterval(() => client.error || client.input({ data: Uint8Array.of(50, 0, n++ % 7) }), 100);
</script>`

// gameless is two players of arena who have nothing but the module that they fetch: one in Go, and one in Chromium.
type gameless struct {
	*match
	client  *client.Client
	calls   *json.Encoder // to tests/browser/driver.mjs, or nil without Chromium
	replies *json.Decoder
}

func (m *match) addGameless(t *testing.T) *gameless {
	g := &gameless{match: m}
	var err error
	g.client, err = client.Connect(m.life, must(m.cluster, api.Client.Join, api.Join{ID: m.id, Player: "go"}).Token, client.Options{ModuleDir: t.TempDir()})
	m.check(err)
	t.Cleanup(func() { _ = g.client.Close() })

	chromium, err := exec.LookPath(cmp.Or(os.Getenv("TICKMESH_CHROMIUM"), "chromium"))
	if err == nil {
		_, err = os.Stat("../../web/node_modules/playwright-core")
	}
	if err != nil {
		t.Run("Chromium", func(t *testing.T) { clitest.Skip(t, err.Error()) })
		return g
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/{$}", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, gamelessPage) })
	mux.Handle("/tickmesh.js", http.FileServer(http.Dir("../../internal/observe/pages/dist")))
	mux.HandleFunc("/join", func(w http.ResponseWriter, _ *http.Request) {
		_ = within(patience, func() error { // without a seat, the page never plays
			seat, err := try(m.cluster, api.Client.Join, api.Join{ID: m.id, Player: "chromium"})
			if err == nil {
				_ = json.NewEncoder(w).Encode(seat)
			}
			return err
		})
	})
	site := httptest.NewServer(mux)
	t.Cleanup(site.Close)
	web, err := filepath.Abs("../../web")
	m.check(err)
	driver := exec.Command("node", "../browser/driver.mjs", web, chromium, m.nodes[0].ip, m.nodes[1].ip, m.nodes[2].ip)
	driver.Stderr = t.Output()
	in, err := driver.StdinPipe()
	m.check(err)
	out, err := driver.StdoutPipe()
	m.check(cmp.Or(err, driver.Start()))
	t.Cleanup(func() {
		in.Close()
		defer time.AfterFunc(patience, func() { _ = driver.Process.Kill() }).Stop()
		_ = driver.Wait() // a failure has shown in a call
	})
	g.calls, g.replies = json.NewEncoder(in), json.NewDecoder(out)
	g.call(nil, "open", site.URL)
	return g
}

func (g *gameless) call(value any, call ...any) {
	g.t.Helper()
	reply := struct {
		Value any
		Error string
	}{Value: value}
	if g.check(cmp.Or(g.calls.Encode(call), g.replies.Decode(&reply))); reply.Error != "" {
		g.t.Fatalf("%v: %s", call, reply.Error)
	}
}

// play waits until both act, draw their avatar and agree with the zone's hashes in a version.
func (g *gameless) play(version string) {
	g.t.Helper()
	checked, turn := 0, int8(0)
	await(g.t, "play in Go", func() error {
		turn++
		_, err := g.client.Input(arena.Controls(50, 0, turn, false))
		info := g.client.Info()
		if err != nil || info.Desyncs > 0 {
			g.t.Fatalf("%v, %+v", err, info)
		}
		if info.Version != version || checked == 0 {
			checked = info.HashesChecked
		}
		drawn := slices.ContainsFunc(g.client.View(nil), func(e client.Drawn) bool { return e.State.AvatarOf(info.Seat) })
		return unless(drawn && info.HashesChecked > checked+5, "%+v", info)
	})
	if g.calls == nil {
		return
	}
	type status struct {
		Version, Error                 string
		Drawn                          bool
		Finals, HashesChecked, Desyncs int
	}
	var from status
	await(g.t, "play in Chromium", func() error {
		var s status
		if g.call(&s, "eval", 0, "window.report?.()"); s.Error != "" || s.Desyncs > 0 {
			g.t.Fatalf("%+v", s)
		}
		if from.Version != version {
			from = s
		}
		return unless(s.Drawn && s.Finals > from.Finals && s.HashesChecked > from.HashesChecked+5, "%+v", s)
	})
}

// reload checks that a page which is loaded again takes its module from the browser's cache.
func (g *gameless) reload(version string) {
	g.t.Helper()
	if g.calls == nil {
		return
	}
	await(g.t, "a module in the cache", func() error {
		var n int
		g.call(&n, "eval", 0, "caches.open('tickmesh-modules').then((c) => c.keys()).then((keys) => keys.length)")
		return unless(n > 0, "it is empty")
	})
	var first, again int
	g.call(&first, "eval", 0, "fetched")
	g.call(nil, "reload", 0)
	g.play(version)
	if g.call(&again, "eval", 0, "fetched"); first < 500_000 || again > first/2 {
		g.t.Errorf("the page received %d bytes before it could play, and %d after a reload", first, again)
	}
}
