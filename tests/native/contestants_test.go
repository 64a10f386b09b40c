//go:build browser

package native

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
	"sync"
	"testing"

	"github.com/tickmesh/tickmesh/client"
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
)

// A contestant is a player with any of the clients.
type contestant interface {
	// act sets the stick, and sends a key command.
	act(x, y int8, word string)
	report() report
	keyEvents() []string
	gone() bool
}

func (p *cPlayer) act(x, y int8, word string) {
	p.order("input", 0, x, y)
	p.order("say", word)
}

type goPlayer struct {
	t      *testing.T
	client *client.Client
	mu     sync.Mutex
	events []string
}

func connect(t *testing.T, token []byte) *goPlayer {
	p := &goPlayer{t: t}
	var err error
	p.client, err = client.Connect(t.Context(), token, client.Options{ModuleDir: t.TempDir(), Listen: badLink(t), OnEvent: func(e client.Event) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if e.Key {
			p.events = append(p.events, fmt.Sprint(e.Seq, " ", e.Tick, " ", e.Kind, " ", string(e.Data)))
		}
	}})
	check(t, err)
	t.Cleanup(func() { _ = p.client.Close() })
	return p
}

func (p *goPlayer) act(x, y int8, word string) {
	_, err := p.client.Input(game.Controls{Data: []byte{byte(x), byte(y)}})
	check(p.t, err)
	_, err = p.client.KeyCommand([]byte(word))
	check(p.t, err)
}

func (p *goPlayer) report() report {
	i := p.client.Info()
	r := report{
		State: stateConnected, Phase: phaseRunning, Seat: int(i.Seat), Epoch: int(i.Epoch), Sealed: int(i.Sealed), Pending: i.Pending,
		Reconnects: i.Reconnects, Desyncs: i.Desyncs, RTT: i.RTT.Seconds(),
	}
	for _, d := range p.client.View(nil) {
		e := d.State
		r.View = append(r.View, entity{ID: int(e.ID), Owner: int(e.Owner), X: int(e.Pos.X), Y: int(e.Pos.Y), Field: int(e.Fields[0])})
	}
	return r
}

func (p *goPlayer) keyEvents() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.events)
}

func (p *goPlayer) gone() bool {
	select {
	case <-p.client.Done():
		return true
	default:
		return false
	}
}

// A page is one tab of Chromium, behind the browser tests' driver. It holds a player for each match.
type page struct {
	mu      sync.Mutex
	calls   *json.Encoder
	replies *json.Decoder
}

func openPage(t *testing.T) *page {
	chromium := cmp.Or(os.Getenv("TICKMESH_CHROMIUM"), "chromium")
	web, err := filepath.Abs("../../web")
	check(t, err)
	need(t, "node", chromium, web+"/node_modules/.bin/esbuild")
	chromium, err = exec.LookPath(chromium)
	check(t, err)
	site := httptest.NewServer(http.FileServer(http.Dir("testdata/page")))
	t.Cleanup(site.Close)
	driver := exec.Command("node", "../browser/driver.mjs", web, chromium)
	driver.Stderr = t.Output()
	in, err := driver.StdinPipe()
	check(t, err)
	out, err := driver.StdoutPipe()
	check(t, err)
	check(t, driver.Start())
	t.Cleanup(func() {
		_ = in.Close()
		_ = driver.Wait() // a failure has shown in a call
	})
	p := &page{calls: json.NewEncoder(in), replies: json.NewDecoder(out)}
	p.call(t, nil, "open", site.URL)
	p.call(t, nil, "load", 0, "src/index.ts", "tickmesh")
	return p
}

func (p *page) call(t *testing.T, value any, call ...any) {
	t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	reply := struct {
		Value any
		Error string
	}{Value: value}
	check(t, p.calls.Encode(call))
	check(t, p.replies.Decode(&reply))
	if reply.Error != "" {
		t.Fatalf("%.200v: %s", call, reply.Error)
	}
}

type pagePlayer struct {
	t     *testing.T
	page  *page
	match string
}

func (p *page) connect(t *testing.T, match string, seat api.Seat) *pagePlayer {
	player := &pagePlayer{t, p, match}
	player.do(nil, "join", seat)
	return player
}

// do calls a function of the page.
func (p *pagePlayer) do(value any, function string, args ...any) {
	p.t.Helper()
	list, err := json.Marshal(append([]any{p.match}, args...))
	check(p.t, err)
	p.page.call(p.t, value, "eval", 0, fmt.Sprintf("%s(...%s)", function, list))
}

func (p *pagePlayer) act(x, y int8, word string) { p.do(nil, "act", x, y, word) }

func (p *pagePlayer) report() (r report) {
	p.do(&r, "report")
	return r
}

func (p *pagePlayer) keyEvents() (list []string) {
	p.do(&list, "keyEvents")
	return list
}

func (p *pagePlayer) gone() (yes bool) {
	p.do(&yes, "gone")
	return yes
}
