//go:build browser

package browser

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
	"github.com/tickmesh/tickmesh/internal/transport/secret"
)

// startNginx runs the manual's own configuration, on loopback.
func startNginx(t *testing.T, listen, upstream string) {
	nginx, err := exec.LookPath("nginx")
	if err != nil {
		clitest.Skip(t, fmt.Sprint("the test needs nginx: ", err))
	}
	manual, err := os.ReadFile("../../docs/guides/browser.md")
	must(t, err)
	_, site, _ := strings.Cut(string(manual), "```nginx\n")
	site, _, _ = strings.Cut(site, "```")
	cert, key := certificate(t)
	for from, to := range map[string]string{"listen 443": "listen " + listen, "10.0.0.1:7451": upstream, "/etc/ssl/example.pem": cert, "/etc/ssl/example.key": key} {
		if !strings.Contains(site, from) {
			t.Fatalf("the manual's configuration lacks %q:\n%s", from, site)
		}
		site = strings.ReplaceAll(site, from, to)
	}
	dir, paths := t.TempDir(), ""
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		paths += fmt.Sprintf("%s_temp_path %s;\n", kind, filepath.Join(dir, kind))
	}
	config := clitest.File(t, "nginx.conf", "daemon off; master_process off; pid nginx.pid; events {}\nhttp { access_log off;\n"+paths+site+"}")
	proxy := exec.CommandContext(t.Context(), nginx, "-p", dir, "-c", config, "-e", "stderr")
	proxy.Stderr = t.Output()
	must(t, proxy.Start())
	t.Cleanup(func() { _ = proxy.Wait() }) // the end of the test kills it
	testkit.Await(t, "nginx", func() bool {
		conn, err := net.Dial("tcp", listen)
		return err == nil && conn.Close() == nil
	})
}

func TestBehindNginxWithTLSAndAPrefix(t *testing.T) {
	t.Parallel()
	b, s, port := launch(t), secret.New(), testkit.FreePort(t)
	site := fmt.Sprint("https://games.test:", port)
	n, backend := startNode(t, node.Config{SecretFile: clitest.File(t, "secret", s.Reveal()), PublicURL: site + "/eu-1"}, s)
	startNginx(t, fmt.Sprint("127.0.0.1:", port), n.HTTPAddr())

	page := b.openTab(t, site+"/", false) // any page of the proxy's origin
	page.do("load", "src/index.ts", "tickmesh")
	seat := nodetest.Insist(t, backend.Join, api.Join{ID: "m", Player: "Ada"})
	if want := fmt.Sprintf("wss://games.test:%d/eu-1/play", port); !slices.Equal(seat.WebSocket, []string{want}) {
		t.Fatalf("the seat names %v", seat.WebSocket)
	}
	eval[any](page, `tickmesh.connect(%s).then((c) => { globalThis.client = c; })`, seat)
	page.until("client.entities().some((e) => e.avatar)")
	if got := b.blank(t, "elsewhere.test").knock(seat.WebSocket[0], seat.Token); got != "1006" {
		t.Errorf("a page from elsewhere gets %q", got)
	}
	for _, route := range []string{"metrics", "debug/pprof/"} {
		if got := eval[int](page, `fetch(%s).then((r) => r.status)`, "/eu-1/"+route); got != http.StatusNotFound {
			t.Errorf("through the proxy, %s gets %d", route, got)
		}
	}

	var inspector *tab
	for _, typed := range []string{"/eu-1", "/eu-1/", "/eu-1/inspect", "/eu-1/inspect/index.html", "/eu-1/inspect/"} {
		inspector = b.open(t, site+typed+"#m")
		if at := eval[string](inspector, "location.href"); at != site+"/eu-1/inspect/#m" {
			t.Fatalf("%s leads to %s", typed, at)
		}
	}
	inspector.shows("#login", "Admin token")
	inspector.do("fill", "#token", s.AdminToken())
	inspector.do("click", "#login button")
	inspector.shows("#players tr", "WebSocket")
}

// By default nginx puts the node's own address in Host, so its requests look like this one.
func TestANodeWithoutASecretKeepsItsInspectorFromAProxy(t *testing.T) {
	n, _ := startNode(t, node.Config{PublicURL: "https://games.test/eu-1"}, nil)
	for _, route := range []string{"/inspect/api/cluster", "/debug/pprof/"} {
		if got := status(t, "GET", "http://"+n.HTTPAddr()+route, nil); got != http.StatusForbidden {
			t.Errorf("%s gets %d", route, got)
		}
	}
}
