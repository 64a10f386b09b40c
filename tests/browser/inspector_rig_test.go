//go:build browser

package browser

import (
	"bytes"
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/client"
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/game/plaza"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/sim/link"
	"github.com/tickmesh/tickmesh/internal/storage/store"
	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/internal/tools/bots"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
	"github.com/tickmesh/tickmesh/internal/transport/secret"
)

// An operated cluster is three processes with a secret, a collector for their traces, and an operator's browser.
type operated struct {
	*browser
	owner  *testing.T // of the processes
	api    api.Client
	flags  []string // that take a command to node-1
	secret *secret.Secret
	nodes  map[string]*operatedNode
	traces testkit.Buffer
}

type operatedNode struct {
	*clitest.Process
	arguments []string
	inspector string
}

func operate(t *testing.T) *operated {
	c := &operated{browser: launch(t), owner: t, secret: secret.New(), nodes: map[string]*operatedNode{}}
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(&c.traces, r.Body) }))
	t.Cleanup(collector.Close)
	port := func() string { return fmt.Sprint(testkit.FreePort(t)) }
	gossip, nats, file := []string{port(), port(), port()}, []string{port(), port(), port()}, clitest.File(t, "secret", c.secret.Reveal())
	for i := range 3 {
		name, web := fmt.Sprint("node-", i+1), port()
		c.nodes[name] = &operatedNode{inspector: "http://127.0.0.1:" + web + "/inspect/", arguments: []string{"serve", "--name", name, "--data", t.TempDir(),
			"--expect", "3", "--join", "127.0.0.1:" + strings.Join(gossip, ",127.0.0.1:"), "--secret-file", file, "--max-store", "256MiB",
			"--region", "eu", "--zone", fmt.Sprint("rack-", i+1), "--otlp", collector.URL, "--jaeger-url", "http://127.0.0.1:16686",
			"--udp-port", "0", "--route-port", "0", "--http-port", web, "--gossip-port", gossip[i], "--nats-port", nats[i]}}
		c.start(name)
	}
	for _, n := range c.nodes {
		clitest.Eventually(t, "a node to be ready", n.ready)
	}
	conn, err := store.Connect("nats://127.0.0.1:"+nats[0], c.secret)
	must(t, err)
	t.Cleanup(conn.Close)
	c.api, c.flags = api.Client{Conn: conn}, []string{"--server", "nats://127.0.0.1:" + nats[0], "--secret-file", file}
	return c
}

func (c *operated) start(name string) {
	c.nodes[name].Process = clitest.Start(c.owner, []string{"OTEL_BSP_SCHEDULE_DELAY=200"}, c.nodes[name].arguments...)
}

func (n *operatedNode) ready() bool { return ready(n.inspector) }

// ready reports whether the node that serves an inspector is.
func ready(inspector string) bool {
	response, err := http.Get(strings.TrimSuffix(inspector, "inspect/") + "readyz")
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}

func (c *operated) create(t *testing.T, id string, s api.Settings) {
	t.Helper()
	s.IdleTimeout = "1h"
	nodetest.Insist(t, c.api.Create, api.Create{ID: id, Settings: s})
}

// bots play in a match until the function is called, or the cluster's test ends.
func (c *operated) bots(match string, players int, links ...string) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { // the page shows whether they play
		_, _ = bots.Run(ctx, bots.Options{NATS: c.api.Conn, Games: []game.Game{arena.Game, plaza.Game}, Match: match, Players: players, Links: links,
			Simulate: -1, Duration: time.Hour, Seed: uint64(players)}, nil)
	})
	stop = func() { cancel(); running.Wait() }
	c.owner.Cleanup(stop)
	return stop
}

// player joins a match over a link with a delay each way.
func (c *operated) player(t *testing.T, match, name string, delay time.Duration) (*client.Client, game.Seat) {
	t.Helper()
	seat := nodetest.Insist(t, c.api.Join, api.Join{ID: match, Player: name})
	p, err := client.Connect(t.Context(), seat.Token, client.Options{Listen: func() (net.PacketConn, error) {
		socket, err := net.ListenPacket("udp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		return link.Wrap(socket, func(_ link.Direction, dst []time.Duration) []time.Duration { return append(dst, delay) }), nil
	}})
	must(t, err)
	t.Cleanup(func() { _ = p.Close() })
	return p, seat.Seat
}

func (c *operated) logIn(page *tab) *tab {
	page.Helper()
	page.do("fill", "#token", c.secret.AdminToken())
	page.do("click", "#login button")
	page.until(`!document.querySelector("#main").hidden`)
	return page
}

// desktop opens a node's inspector, at the part of its address from the #.
func (c *operated) desktop(t *testing.T, node, address string) *tab {
	t.Helper()
	page := c.open(t, c.nodes[node].inspector+address)
	page.do("resize", 1280, 860)
	return c.logIn(page)
}

// traced reports whether the collector has the trace that a link leads to.
func (c *operated) traced(t *testing.T, href string) bool {
	id, err := hex.DecodeString(path.Base(href))
	if err != nil || len(id) != 16 {
		t.Fatalf("the link is %s", href)
	}
	return bytes.Contains([]byte(c.traces.String()), id)
}

func (t *tab) visit(address string) { eval[any](t, "location.hash = %s", address) }

// rows returns the texts of a table's cells.
func (t *tab) rows(table string) [][]string {
	return eval[[][]string](t, `[...document.querySelectorAll(%s)].map((row) => [...row.cells].map((cell) => cell.textContent))`, table+" tbody tr")
}

// column returns one of those, by its heading.
func (t *tab) column(table, heading string) []string {
	return eval[[]string](t, `[...document.querySelectorAll(%s)].map((cell) => cell.textContent)`, fmt.Sprintf("%s td[data-label=%q]", table, heading))
}

// drawsAvatars waits until the entity view has some, and pixels to show for it.
func (t *tab) drawsAvatars() {
	t.Helper()
	t.until(`((c) => /of which [1-9]/.test(c.ariaLabel) && !document.querySelector("#curtain").textContent &&
		c.getContext("2d").getImageData(0, 0, c.width, c.height).data.some((v) => v))(document.querySelector("#stage"))`)
}

// seeks drags the entity view to a tick, once that is final.
func (t *tab) seeks(tick int) {
	t.Helper()
	t.until(`+document.querySelector("#seek").max > %s`, tick)
	t.do("fill", "#seek", fmt.Sprint(tick))
	t.until(`document.querySelector("#position").textContent.endsWith(%s)`, fmt.Sprint("tick ", tick))
}
