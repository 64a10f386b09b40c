//go:build browser

package browser

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"sync"
	"testing"

	"github.com/tickmesh/tickmesh/client"
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/storage/store"
	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
)

// A demo is `tickmesh demo --play`, with a collector for its traces, and a browser.
type demo struct {
	Playground string
	Inspectors []string
	NATS       string

	*browser
	api api.Client

	mu     sync.Mutex
	traces []byte // every export, as it came
}

func (d *demo) start(t *testing.T, flags ...string) *clitest.Process {
	process := clitest.Start(t, nil, append([]string{"demo", "--play", "--json"}, flags...)...).Says("Ctrl-C")
	clitest.Eventually(t, "the addresses", func() bool { return json.Unmarshal([]byte(process.Stdout()), d) == nil })
	conn, err := store.Connect(d.NATS, nil)
	must(t, err)
	t.Cleanup(conn.Close)
	d.api = api.Client{Conn: conn}
	return process
}

func TestPlayground(t *testing.T) {
	t.Parallel()
	d := &demo{browser: launch(t)}
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		d.mu.Lock()
		defer d.mu.Unlock()
		d.traces = append(d.traces, body...)
	}))
	t.Cleanup(collector.Close)
	port := fmt.Sprint(testkit.FreePort(t))
	process := d.start(t, "--otlp", collector.URL, "--port", port)

	t.Run("another origin", d.anotherOrigin)
	t.Run("a key press", d.keyPress)
	t.Run("the controls and the address", d.controlsAndAddress)
	t.Run("a phone", d.onAPhone)
	t.Run("the page's measures are plaza's", d.plazasMeasures)
	t.Run("lockstep and spectators", d.lockstepAndSpectators)
	t.Run("a name of HTML", d.nameOfHTML)
	t.Run("links and traces", d.linksAndTraces)
	t.Run("two tabs and a bot, through a freeze and a kill", d.oneMatch)
	t.Run("Firefox", func(t *testing.T) {
		d := &demo{Playground: d.Playground, Inspectors: d.Inspectors, NATS: d.NATS, api: d.api, browser: launchFirefox(t)}
		t.Run("the controls and the address in Firefox", d.controlsAndAddress)
		t.Run("the inspector in Firefox", d.inspectorsMainPath)
		t.Run("a spectator kills a node", d.spectatorKills) // last, as the node stays down for a while
	})

	if runtime.GOOS == "windows" { // it has no signal to send
		return
	}
	t.Run("a stop and a start", func(t *testing.T) {
		tab := d.play(t, "name=Ada&mode=bucket&rtt=80&loss=2")
		must(t, process.Signal(os.Interrupt))
		process.Exits(0)
		tab.says([]string{"The demo has stopped", "unknown", "measured –"}, "ready", "runs the match", "Reconnecting", "fetch")
		tab.until(`document.querySelector("#kill").disabled`)
		screenshot(tab, "stopped")
		process = d.start(t, "--port", port, "--game", "plaza")
		testkit.Await(t, "the page to reload itself", func() bool {
			var loads int
			d.call(t, &loads, "loads", tab.id)
			return loads == 2
		})
		tab.has("bucket", 80, 2)
		tab.moves()
		tab.do("goto", d.Playground+"icon.svg") // plaza needs the CPU

		t.Run("plaza on a phone, while a node ends", d.plazaOnAPhone)
		t.Run("plaza", func(t *testing.T) { d.plaza(t, process) })
	})
}

func (d *demo) traced(id []byte) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return bytes.Contains(d.traces, id)
}

// info is the part of the TypeScript client's Info that the tests read.
type info struct {
	Match, Mode, Node  string
	Seat, Epoch, Shown uint32
	Desyncs            int
}

// play opens the playground, and waits until its ship is drawn.
func (d *demo) play(t *testing.T, query string) *tab {
	t.Helper()
	tab := d.open(t, d.Playground+"?"+query)
	tab.until("globalThis.playground?.own && playground.status.match")
	return tab
}

// info waits for the page to be in a match.
func (t *tab) info() info {
	t.Helper()
	var i *info
	t.await("a session", func() bool { i = eval[*info](t, "playground.session?.seat.info() ?? null"); return i != nil })
	return *i
}

type keyEvent struct {
	Seq, Tick, Seat uint64
	Kind            string
}

// udpBot joins a match, and spins and shoots. It returns the key events that it has had so far.
func (d *demo) udpBot(t *testing.T, match string) func() []keyEvent {
	var mu sync.Mutex
	var events []keyEvent
	seat := nodetest.Insist(t, d.api.Join, api.Join{ID: match, Player: "udp"})
	bot, err := client.Connect(t.Context(), seat.Token, client.Options{Games: []game.Game{arena.Game}, OnEvent: func(e client.Event) {
		mu.Lock()
		defer mu.Unlock()
		if e.Key {
			events = append(events, keyEvent{e.Seq, uint64(e.Tick), uint64(e.Seat), e.Kind})
		}
	}})
	must(t, err)
	t.Cleanup(func() { _ = bot.Close() })
	_, err = bot.Input(arena.Controls(20, 0, 2, true))
	must(t, err)
	return func() []keyEvent {
		mu.Lock()
		defer mu.Unlock()
		return events
	}
}

// keyEvents returns those that the page lists, oldest first.
func (t *tab) keyEvents() []keyEvent {
	return eval[[]keyEvent](t, `[...document.querySelectorAll("#events li")].reverse()
		.map(({ dataset: e }) => ({ seq: +e.seq, tick: +e.tick, seat: +e.seat, kind: e.kind }))`)
}
