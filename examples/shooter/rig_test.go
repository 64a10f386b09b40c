package shooter_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/client"
	"github.com/tickmesh/tickmesh/examples/shooter/rules"
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
)

// A rig is three nodes with the rules compiled in, and the backend as a process.
type rig struct {
	*testing.T
	*nodetest.Cluster
	program, results string
	port             int
	env              []string
	backends         []*clitest.Process // the last one runs
}

func newRig(t *testing.T) *rig {
	dir := t.TempDir()
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s", "-o", dir, "./backend").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	r := &rig{T: t, Cluster: nodetest.Start(t, 3, node.Config{}, rules.Game), program: filepath.Join(dir, "backend"), results: t.TempDir(), port: testkit.FreePort(t)}
	var urls []string
	for _, n := range r.Nodes {
		urls = append(urls, n.NATSURL())
	}
	r.Conn = testkit.DialNATS(t, strings.Join(urls, ","))
	r.env = []string{"NATS_URL=" + strings.Join(urls, ","), fmt.Sprint("PORT=", r.port), "RESULTS=" + r.results}
	r.startBackend()
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) await(what string, holds func() bool) {
	r.Helper()
	testkit.Await(r.T, what, holds)
}

func (r *rig) startBackend() {
	r.backends = append(r.backends, clitest.StartProgram(r.T, r.program, r.env))
}

func (r *rig) killBackend() {
	r.must(r.backends[len(r.backends)-1].Kill())
	r.backends[len(r.backends)-1].Exits(-1)
}

// post repeats a request as the page does, until it is answered or refused. The status is 0 if it never is.
func (r *rig) post(path string) (int, []byte) {
	for limit := time.Now().Add(testkit.Patience); time.Now().Before(limit) && r.Context().Err() == nil; time.Sleep(50 * time.Millisecond) {
		reply, err := http.Post(fmt.Sprintf("http://127.0.0.1:%d/%s", r.port, path), "", nil)
		if err != nil {
			continue
		}
		body, err := io.ReadAll(reply.Body)
		reply.Body.Close()
		if err == nil && (reply.StatusCode == http.StatusOK || reply.StatusCode == http.StatusBadRequest) {
			return reply.StatusCode, body
		}
	}
	return 0, nil
}

// queue has a player ask for a match, and returns what waits for the reply.
func (r *rig) queue(ticket, name, hero string) func() (int, []byte) {
	reply := sync.OnceValues(func() (int, []byte) {
		return r.post(fmt.Sprintf("play?ticket=%s&player=%s&hero=%s", ticket, name, hero))
	})
	go reply()
	return reply
}

func (r *rig) seat(status int, body []byte) (seat api.Seat) {
	r.Helper()
	if status != http.StatusOK || json.Unmarshal(body, &seat) != nil {
		r.Fatalf("the backend replies %d %s", status, body)
	}
	return seat
}

// A player is a client, or a spectator, with all the events that it has got.
type player struct {
	*client.Client
	name string

	mu        sync.Mutex
	events    []client.Event
	rematches int
}

func (r *rig) connect(name string, seat api.Seat) *player {
	r.Helper()
	p := &player{name: name}
	c, err := client.Connect(r.Context(), seat.Token, client.Options{
		Games:       []game.Game{rules.Game},
		RematchWait: 5 * time.Minute,
		OnEvent: func(e client.Event) {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.events = append(p.events, e)
		},
		OnRematch: func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.rematches++
		},
	})
	r.must(err)
	r.Cleanup(func() { c.Close() })
	p.Client = c
	return p
}

// got returns the data of the events of one kind.
func (p *player) got(kind string) (data []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, e := range p.events {
		if e.Kind == kind {
			data = append(data, string(e.Data))
		}
	}
	return data
}

func (p *player) inRematch() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.rematches > 0
}

// sees returns the avatar of the player with a name, if it is in this one's view.
func (p *player) sees(name string) (client.Drawn, bool) {
	view := p.View(nil)
	if i := slices.IndexFunc(view, func(d client.Drawn) bool { return d.Extras.Text == name }); i >= 0 {
		return view[i], true
	}
	return client.Drawn{}, false
}
