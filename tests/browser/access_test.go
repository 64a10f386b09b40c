//go:build browser

package browser

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/tickmesh/tickmesh/client"
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/storage/store"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
	"github.com/tickmesh/tickmesh/internal/transport/secret"
)

// knock sends a first message, and returns how the socket was closed. One that never opened has 1006.
func (t *tab) knock(url string, token []byte) string {
	t.Helper()
	return eval[string](t, `new Promise((resolve) => {
		const socket = new WebSocket(%s);
		socket.onopen = () => socket.send(Uint8Array.from(atob(%s), (c) => c.charCodeAt(0)));
		socket.onclose = (e) => resolve((e.code + " " + e.reason).trim());
	})`, url, token)
}

// status returns what a route answers to a request from a page, which the page itself may not learn.
func status(t *testing.T, method, url string, header http.Header) int {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader("{}"))
	must(t, err)
	request.Header, request.Close = header, true
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	response.Body.Close()
	return response.StatusCode
}

func (d *demo) anotherOrigin(t *testing.T) {
	ours := d.play(t, "name=Ada")
	match := ours.info().Match
	var seat api.Seat
	clitest.Eventually(t, "a token for all three nodes", func() bool {
		seat = nodetest.Insist(t, d.api.Watch, api.Watch{ID: match})
		return len(seat.WebSocket) == 3
	})
	local, foreign := d.blank(t, "127.0.0.1"), d.blank(t, "elsewhere.test")
	if got := local.knock(seat.WebSocket[0], []byte("no token")); got != "4401 invalid" {
		t.Errorf("without a token, a page on loopback gets %q", got)
	}
	if got := foreign.knock(seat.WebSocket[0], seat.Token); got != "1006" {
		t.Errorf("a page from elsewhere gets %q", got)
	}
	routes := d.Inspectors[0] + "api/"
	orders := []string{routes + "matches/" + match + "/kick", routes + "matches/" + match + "/end", routes + "nodes/node-2/drain"}
	for _, page := range []*tab{local, foreign} {
		// A browser sends these without asking the server first, and only hides the answers.
		eval[any](page, `Promise.all([["join", { mode: "timewarp", player: "intruder" }], ["kill", { id: %s }]].map(([route, body]) =>
			fetch(%s + route, { method: "POST", mode: "no-cors", body: JSON.stringify(body) }))).then(() => {})`, match, d.Playground+"api/")
		for _, order := range orders {
			eval[any](page, `Promise.allSettled(["no-cors", "cors"].map((mode) =>
				fetch(%s, { method: "POST", mode, headers: { "Content-Type": "application/json" }, body: '{"player": "Ada"}' }))).then(() => {})`, order)
		}
		if eval[bool](page, `fetch(%s).then(() => true, () => false)`, d.Inspectors[0]+"api/cluster") {
			t.Error("another page has read the inspector's data")
		}
	}
	for _, route := range []string{"/inspect/api/cluster", "/debug/pprof/"} {
		url := strings.Replace(d.Inspectors[0], "/inspect/", route, 1)
		if own, other := status(t, "GET", url, nil), status(t, "GET", url, http.Header{"Sec-Fetch-Site": {"cross-site"}}); own != 200 || other != 403 {
			t.Errorf("%s answers a program with %d, and another page with %d", route, own, other)
		}
	}
	for url, fetch := range map[string]string{d.Inspectors[0]: `fetch("api/cluster")`, d.Playground: `fetch("api/kill", { method: "POST", body: "{}" })`} {
		rebound := d.openTab(t, strings.Replace(url, "127.0.0.1", "rebound.test", 1), false)
		if got := eval[int](rebound, fetch+".then((r) => r.status)"); got != http.StatusForbidden {
			t.Errorf("%s from a name that was rebound to loopback gets %d", fetch, got)
		}
	}
	for _, order := range orders {
		foreign := status(t, "POST", order, http.Header{"Content-Type": {"application/json"}, "Origin": {"http://elsewhere.test"}})
		if form := status(t, "POST", order, http.Header{"Content-Type": {"text/plain"}}); foreign != http.StatusForbidden || form != http.StatusBadRequest {
			t.Errorf("%s gets %d from another origin, and %d as a form", order, foreign, form)
		}
	}
	if n := eval[int](d.open(t, d.Inspectors[0]), `fetch("api/history?kind=operator").then((r) => r.json()).then((h) => h.total)`); n > 0 {
		t.Errorf("the inspector has carried out %d orders", n)
	}
	if got := status(t, "POST", strings.Replace(d.Inspectors[0], "/inspect/", "/api/kill", 1), nil); got != http.StatusNotFound {
		t.Errorf("a node answers the demo's route with %d", got)
	}
	down := eval[bool](ours, `fetch("api/status", { method: "POST", body: JSON.stringify({ id: %s }) }).then((r) => r.json()).then((s) => s.nodes.some((n) => n.down))`, match)
	if m := nodetest.Insist(t, d.api.Get, match); down || m.Status == "ended" || slices.ContainsFunc(m.Players, func(p api.Player) bool { return p.Player == "intruder" }) {
		t.Errorf("another page has killed a node (%v), ended the match, or taken a seat: %+v", down, m)
	}
}

// certificate writes one for loopback, and its key.
func certificate(t *testing.T) (cert, key string) {
	donor := httptest.NewUnstartedServer(nil)
	donor.TLS = new(tls.Config)
	donor.StartTLS()
	defer donor.Close()
	private, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	must(t, err)
	return clitest.File(t, "cert", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}))),
		clitest.File(t, "key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})))
}

func startNode(t testing.TB, config node.Config, s *secret.Secret) (*node.Node, api.Client) {
	config.Name, config.Data, config.Log = "n1", t.TempDir(), slog.New(slog.DiscardHandler)
	n, err := node.Start(t.Context(), config, []game.Game{arena.Game})
	must(t, err)
	t.Cleanup(func() { _ = n.Close() })
	conn, err := store.Connect(n.NATSURL(), s)
	must(t, err)
	t.Cleanup(conn.Close)
	backend := api.Client{Conn: conn}
	nodetest.Insist(t, backend.Create, api.Create{ID: "m", Settings: api.Settings{Game: "arena", Scheme: api.Scheme{Replication: "state"}, IdleTimeout: "1h",
		MinPlayers: new(0), MaxPlayers: new(1)}})
	return n, backend
}

func TestANodeWithASecretAndTLS(t *testing.T) {
	t.Parallel()
	b, s := launch(t), secret.New()
	config := node.Config{SecretFile: clitest.File(t, "secret", s.Reveal()), Origins: []string{"http://game.test:*"}}
	config.TLSCert, config.TLSKey = certificate(t)
	n, backend := startNode(t, config, s)
	join := func() api.Seat { return nodetest.Insist(t, backend.Join, api.Join{ID: "m", Player: "Ada"}) }
	url := "wss://" + n.HTTPAddr() + "/play"

	page, unlisted := b.blank(t, "game.test"), b.blank(t, "127.0.0.1")
	page.do("load", "src/index.ts", "tickmesh")
	seat := join()
	if got := unlisted.knock(url, seat.Token); got != "1006" || !slices.Equal(seat.WebSocket, []string{url}) {
		t.Errorf("a page that is not listed gets %q from %v", got, seat.WebSocket)
	}
	// The match's one seat is taken, and a spectator gets in all the same.
	eval[any](page, `Promise.all(%s.map((ticket) => tickmesh.connect(ticket))).then((all) => { globalThis.clients = all; })`,
		[]api.Seat{seat, nodetest.Insist(t, backend.Watch, api.Watch{ID: "m"})})
	page.until("clients.every((c) => c.entities().some((e) => e.avatar))")
	if got := page.knock(url, seat.Token); got != "4401 reused" {
		t.Errorf("a token that has been used gets %q", got)
	}

	inspector := b.open(t, "https://"+n.HTTPAddr()+"/#m")
	inspector.shows("#login", "Admin token")
	inspector.do("fill", "#token", secret.New().AdminToken())
	inspector.do("click", "#login button")
	inspector.shows("#wrong", "not this cluster's")
	if got := eval[int](inspector, `fetch("api/matches/m").then((r) => r.status)`); got != http.StatusUnauthorized {
		t.Errorf("without the token a match gets %d", got)
	}
	inspector.do("fill", "#token", s.AdminToken())
	inspector.do("click", "#login button")
	inspector.shows("#spectators", "1 of 1 seats · 1 watching")

	seat = join()
	bot, err := client.Connect(t.Context(), seat.Token, client.Options{})
	must(t, err)
	defer bot.Close()
	if got := page.knock(url, seat.Token); got != "4401 reused" {
		t.Errorf("a token that has been used over UDP gets %q", got)
	}
}
