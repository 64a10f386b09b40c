package backends

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
	"github.com/tickmesh/tickmesh/internal/wasm/wasmtest"
)

// refused reports whether NATS keeps a connection from a subject: it forbids the request, or has no way to a node.
func refused(t *testing.T, url, user, password, subject string) bool {
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	nc := testkit.DialNATS(t, url, nats.UserInfo(user, password), nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
		if errors.Is(err, nats.ErrPermissionViolation) {
			cancel()
		}
	}))
	_, err := nc.RequestWithContext(ctx, subject, nil)
	return errors.Is(err, context.Canceled) || errors.Is(err, nats.ErrNoResponders)
}

func TestOnlyADeployerPushes(t *testing.T) {
	eitherNATS(t, func(t *testing.T, outside *server.Server) {
		c := start(t, 1, outside)
		deployer := struct{ User, Password string }{"deployer", "deployer"}
		if outside == nil {
			c.derive("deployer", "--json").JSON(&deployer)
			if _, err := nats.Connect(c.url, nats.UserInfo(deployer.User, c.login.Password), nats.Timeout(time.Minute)); !errors.Is(err, nats.ErrAuthorization) {
				t.Error("a backend's password for a deployer:", err)
			}
		}
		for subject, forDeployer := range map[string]bool{api.GameUpload: true, api.GamePush: true, api.GameRemove: true, api.MatchCreate: false, api.MatchUpgrade: false} {
			if refused(t, c.url, deployer.User, deployer.Password, subject) == forDeployer || refused(t, c.url, c.login.User, c.login.Password, subject) != forDeployer {
				t.Errorf("%s is open to the wrong user", subject)
			}
		}

		_, address, _ := strings.Cut(c.url, "://")
		game := func(args ...string) *clitest.Process {
			return clitest.Insist(t, func() *clitest.Process {
				return clitest.Start(t, []string{"TICKMESH_SERVER=nats://" + deployer.User + ":" + deployer.Password + "@" + address}, append([]string{"game"}, args...)...)
			})
		}
		// The module is larger than any message of an outside NATS. The rest is a custom section of 2 MiB.
		large := append(append(wasmtest.Counter("counter", "1"), 0, 0x80, 0x80, 0x80, 1), make([]byte, 2<<20)...)
		game("push", clitest.File(t, "large.wasm", string(large))).Exits(0).Says("get no module")
		game("push", clitest.File(t, "other.wasm", string(wasmtest.Counter("counter", "1")))).Exits(2).Says("never mean other bytes")
		game("push", clitest.File(t, "relay.wasm", string(wasmtest.Counter("relay", "1")))).Exits(2).Says("compiled in")
		game("push", clitest.File(t, "text.wasm", "hello")).Exits(2).Says("text.wasm: ")

		backend := api.Client{Conn: c.dial()}
		if m := nodetest.Insist(t, backend.Create, api.Create{ID: "m", Settings: api.Settings{Game: "counter"}}); m.Version != "1" || len(m.Module) != 64 {
			t.Error(m)
		}
		game("list", "counter").Exits(0).Says("available, default")
		game("remove", "counter", "2").Exits(1).Says("never pushed")
		game("remove", "counter", "1").Exits(0).Says("1 matches still run it")
		if _, err := backend.Create(t.Context(), api.Create{Settings: api.Settings{Game: "counter"}}); api.Code(err) != protocol.Invalid {
			t.Error("a match of a removed game:", err)
		}
	})
}

func TestAnAccountWithFourStreamsRunsAllButModules(t *testing.T) {
	t.Parallel()
	o := &server.Options{Host: "127.0.0.1", Port: -1, NoSigs: true, JetStream: true, StoreDir: t.TempDir()}
	must(0, o.ProcessConfigString(strings.Replace(accounts(), "jetstream: enabled", "jetstream: {max_streams: 4}", 1)))
	c := start(t, 1, testkit.ServeNATS(t, o))
	play(t, c.dial())
	deployer := api.Client{Conn: testkit.DialNATS(t, c.url, nats.UserInfo("deployer", "deployer"))}
	if _, err := deployer.Push(t.Context(), api.Module{Code: wasmtest.Counter("counter", "1")}); api.Code(err) != protocol.Full || !strings.Contains(err.Error(), "one more stream") {
		t.Error(err)
	}
}
