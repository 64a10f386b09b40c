package backends

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
	"github.com/tickmesh/tickmesh/internal/transport/secret"
)

func TestMain(m *testing.M) { os.Exit(clitest.Main(m)) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// node is a running `serve`.
type node struct {
	*clitest.Process
	Msg, Node, NATS, HTTP string
}

func launch(t *testing.T, name string, flags ...string) *node {
	return &node{Process: clitest.Start(t, nil, append([]string{"serve", "--name", name, "--data", t.TempDir(), "--log-format", "json",
		"--max-store", "64MiB", "--udp-port", "0", "--http-port", "0", "--gossip-port", "0", "--nats-port", "0", "--route-port", "0"}, flags...)...)}
}

func (n *node) await() {
	for line := range strings.Lines(n.Says(`"msg":"ready"`).Stderr()) {
		must(0, json.Unmarshal([]byte(line), n))
		if n.Msg == "ready" {
			break
		}
	}
}

func (n *node) ready() bool {
	response, err := http.Get("http://" + n.HTTP + "/readyz")
	must(0, err)
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

// A cluster has a secret, and either embeds NATS or uses an outside one with accounts.conf.
type cluster struct {
	t          *testing.T
	secretFile string
	nodes      []*node
	url        string // for backends
	login      struct{ User, Password string }
}

func start(t *testing.T, size int, outside *server.Server, flags ...string) *cluster {
	if outside == nil {
		return startOn(t, size, "", flags...)
	}
	return startOn(t, size, outside.Addr().String(), flags...)
}

// startOn takes the address of the outside NATS, or nothing.
func startOn(t *testing.T, size int, outside string, flags ...string) *cluster {
	c := &cluster{t: t, secretFile: clitest.File(t, "secret", secret.New().Reveal())}
	seed := fmt.Sprint(testkit.FreePort(t))
	flags = append(flags, "--secret-file", c.secretFile, "--join", "127.0.0.1:"+seed)
	if outside == "" {
		flags = append(flags, "--expect", fmt.Sprint(size))
	} else {
		flags = append(flags, "--nats-url", "nats://node:node@"+outside)
	}
	for i := range size {
		c.nodes, seed = append(c.nodes, launch(t, fmt.Sprint("n", i), append(flags, "--gossip-port", seed)...)), "0"
	}
	for _, n := range c.nodes {
		n.await()
	}
	c.url, c.login.User, c.login.Password = c.nodes[0].NATS, "backend", "backend"
	if outside == "" {
		c.derive("backend", "--json").JSON(&c.login)
	}
	client := api.Client{Conn: c.dial()}
	testkit.Await(t, "the nodes to hear of each other", func() bool {
		status, err := client.Status(t.Context())
		return err == nil && strings.Count(string(must(json.Marshal(status))), `"ready"`) == size
	})
	return c
}

// derive runs a subcommand of `secret`.
func (c *cluster) derive(args ...string) *clitest.Process {
	return clitest.Start(c.t, nil, append(append([]string{"secret"}, args...), "--secret-file", c.secretFile)...).Exits(0)
}

func (c *cluster) dial() *nats.Conn {
	return testkit.DialNATS(c.t, c.url, nats.UserInfo(c.login.User, c.login.Password), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
}

func accounts() string {
	return `
		NODE_USERS: [{user: node, password: node}]
		BACKEND_USERS: [{user: backend, password: backend}]
		DEPLOYER_USERS: [{user: deployer, password: deployer}]
		SYSTEM_USERS: []
		` + string(must(os.ReadFile("../../internal/storage/store/accounts.conf"))) + string(must(os.ReadFile("../../internal/storage/store/deployers.conf")))
}

func outsideOptions(dir string) *server.Options {
	o := &server.Options{Host: "127.0.0.1", Port: -1, NoSigs: true, JetStream: true, StoreDir: dir}
	must(0, o.ProcessConfigString(accounts()))
	return o
}

// eitherNATS runs a test with the embedded NATS, for which outside is nil, and with an outside one.
func eitherNATS(t *testing.T, test func(t *testing.T, outside *server.Server)) {
	t.Parallel()
	t.Run("embedded", func(t *testing.T) {
		t.Parallel()
		test(t, nil)
	})
	t.Run("outside", func(t *testing.T) {
		t.Parallel()
		test(t, testkit.ServeNATS(t, outsideOptions(t.TempDir())))
	})
}

// play makes the match m, and has it execute a command.
func play(t *testing.T, nc *nats.Conn) {
	t.Helper()
	client := api.Client{Conn: nc}
	nodetest.Insist(t, client.Create, api.Create{ID: "m", Settings: api.Settings{Game: "relay", MinPlayers: new(0)}})
	nodetest.Insist(t, client.Command, api.Command{ID: "m", Key: "first", Data: []byte("first")})
}
