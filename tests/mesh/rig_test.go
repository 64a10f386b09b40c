//go:build faults && linux

package mesh

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/storage/store"
	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
	"github.com/tickmesh/tickmesh/internal/transport/secret"
)

// A rig is a node on the internet, with one match that is named after its game.
type rig struct {
	api.Client
	t     *testing.T
	match string
}

func newRig(t *testing.T, s api.Settings) *rig {
	if unfit != nil {
		clitest.Skip(t, unfit.Error())
	}
	t.Parallel()
	key := secret.New()
	n := must(node.Start(t.Context(), node.Config{Name: "n", Data: t.TempDir(), Bind: serverIP, Origins: []string{"*"},
		ClientModule: []string{"../../internal/tools/demo/moves/arena.wasm"},
		SecretFile:   clitest.File(t, "secret", key.Reveal()), Log: testkit.Logger(t, slog.LevelWarn)}, games))
	t.Cleanup(func() { _ = n.Close() })
	r := &rig{api.Client{Conn: must(store.Connect(n.NATSURL(), key))}, t, s.Game}
	t.Cleanup(r.Conn.Close)
	// A busy machine must not make a command stale.
	s.Topology, s.MaxDefer = "mesh", "10s"
	if s.Game == "arena" {
		s.Options = json.RawMessage(`{"frags": 0}`)
	}
	nodetest.Insist(t, r.Create, api.Create{ID: r.match, Settings: s})
	return r
}

// A player is a program on a home's machine.
type player struct {
	home
	t     *testing.T
	name  string
	input io.Closer
	ended chan struct{}

	mu   sync.Mutex
	last report
}

func (r *rig) start(name string, h home, program ...string) *player {
	ticket := must(json.Marshal(nodetest.Insist(r.t, r.Join, api.Join{ID: r.match, Player: name, Team: "red"})))
	cmd := exec.Command("ip", slices.Concat([]string{"netns", "exec", h.machine}, program, []string{string(ticket)})...)
	cmd.Env, cmd.Stderr, cmd.WaitDelay = append(os.Environ(), roleVariable+"=player"), r.t.Output(), 5*time.Second
	p := &player{home: h, t: r.t, name: name, input: must(cmd.StdinPipe()), ended: make(chan struct{})}
	lines := json.NewDecoder(must(cmd.StdoutPipe()))
	must(0, cmd.Start())
	go func() {
		defer close(p.ended)
		for next := new(report); lines.Decode(next) == nil; next = new(report) {
			p.mu.Lock()
			p.last = *next
			p.mu.Unlock()
		}
		if err := cmd.Wait(); err != nil {
			r.t.Errorf("%s: %v", name, err)
		}
	}()
	r.t.Cleanup(func() {
		defer time.AfterFunc(testkit.Patience, func() { _ = cmd.Process.Kill() }).Stop()
		p.input.Close()
		<-p.ended
	})
	return p
}

func (r *rig) goPlayer(name, nat string) *player {
	return r.start(name, newHome(nat), must(os.Executable()))
}

// built is a folder for the npm packages.
var built string

var buildPackages = sync.OnceValue(func() error {
	if out, err := exec.Command("node", "../../web/build.mjs", built).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
})

func (r *rig) browser(name, nat string) *player {
	web := must(filepath.Abs("../../web"))
	chromium, err := exec.LookPath(cmp.Or(os.Getenv("TICKMESH_CHROMIUM"), "chromium"))
	if err == nil {
		_, err = os.Stat(filepath.Join(web, "node_modules", "playwright-core"))
	}
	if err != nil {
		clitest.Skip(r.t, fmt.Sprint("the test needs Chromium, and `npm ci` in web/: ", err))
	}
	must(0, buildPackages())
	site := &httptest.Server{Listener: must(net.Listen("tcp", serverIP+":0")), Config: &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<!doctype html><title>blank</title>") })}}
	site.Start()
	r.t.Cleanup(site.Close)
	return r.start(name, newHome(nat), "node", "player.mjs", web, built, chromium, site.URL)
}

func (p *player) report() report {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.last
}

func (p *player) await(what string, holds func(report) bool) {
	p.t.Helper()
	for limit := time.Now().Add(testkit.Patience); !holds(p.report()); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(limit) || p.t.Failed() {
			p.t.Fatalf("%s gave up waiting for %s: %+v", p.name, what, p.report())
		}
	}
}

// gains waits for a count to rise by some amount.
func (p *player) gains(what string, by int, count func(report) int) {
	p.t.Helper()
	want := count(p.report()) + by
	p.await(what, func(r report) bool { return count(r) >= want })
}

func playing(r report) bool { return r.Final > 0 }

func positions(r report) int { return r.Positions }
func inputs(r report) int    { return r.Inputs }
func moves(r report) int     { return r.Moves }
func ahead(r report) int     { return r.Ahead }

// hears waits until the player has direct links with just these.
func (p *player) hears(want ...string) {
	p.t.Helper()
	p.await(fmt.Sprint("links with ", want), func(r report) bool {
		var got []string
		for _, m := range r.Mates {
			if m.Direct {
				got = append(got, m.Player)
			}
		}
		return slices.Equal(got, want)
	})
}

// finish stops the players, and demands that all their actions have been executed.
func finish(players ...*player) {
	for _, p := range players {
		p.input.Close()
	}
	for _, p := range players {
		p.await("its actions", func(report) bool {
			select {
			case <-p.ended:
				return true
			default:
				return false
			}
		})
		r := p.report()
		p.t.Logf("%s: %+v", p.name, r)
		if r.Issued == 0 || r.Final != r.Issued || r.Lost+r.Desyncs > 0 || r.Hashes == 0 {
			p.t.Errorf("%s has lost an action, or its state", p.name)
		}
	}
}
