package store

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/transport/secret"
)

// plainNATS has no JetStream, and no accounts.
func plainNATS(t *testing.T) (*server.Server, *nats.Conn) {
	t.Parallel()
	ns := must(server.NewServer(&server.Options{Host: "127.0.0.1", Port: -1, NoSigs: true, NoLog: true}))
	ns.Start()
	t.Cleanup(func() { ns.Shutdown(); ns.WaitForShutdown() })
	if !ns.ReadyForConnections(time.Minute) {
		t.Fatal("NATS did not start")
	}
	nc := must(Connect(ns.ClientURL(), nil, nats.Timeout(time.Minute), nats.PingInterval(time.Minute)))
	t.Cleanup(nc.Close)
	return ns, nc
}

func TestTheLargestMessage(t *testing.T) {
	t.Parallel()
	ctx := deadline(t)
	n := startAll(ctx, t, Config{Name: "a", Dir: t.TempDir()})[0]
	nc := must(n.Dial())
	sub := must(nc.SubscribeSync("large"))
	ok(t, nc.Publish("large", make([]byte, 8<<20)))
	if m := must(sub.NextMsgWithContext(ctx)); len(m.Data) != 8<<20 {
		t.Errorf("%d bytes arrive", len(m.Data))
	}
	if err := nc.Publish("large", make([]byte, 8<<20+1)); !errors.Is(err, nats.ErrMaxPayload) {
		t.Errorf("one byte more gives %v", err)
	}
}

func TestMessagesThatWaitForALostLink(t *testing.T) {
	ns, nc := plainNATS(t)
	ns.Shutdown()
	eventually(deadline(t), t, "the link is lost", nc.IsReconnecting)
	data := make([]byte, 1024-len("PUB s 1000\r\n\r\n"))
	for range 1024 {
		ok(t, nc.Publish("s", data))
	}
	if err := nc.Publish("s", nil); !errors.Is(err, nats.ErrReconnectBufExceeded) {
		t.Errorf("a message after 1 MiB gives %v", err)
	}
}

func TestRequestsAboutConsumersAtOnce(t *testing.T) {
	_, nc := plainNATS(t)
	ctx := deadline(t)
	passed, replies := must(nc.SubscribeSync("$JS.API.CONSUMER.>")), must(nc.SubscribeSync(nats.NewInbox())) // which answers none
	g := newGate(ctx, nc, "", "")
	must(nc.Subscribe("create", func(m *nats.Msg) { g.handle(m, "CREATE.TICKMESH_EVENTS", always) }))
	for range 256 + 1 {
		ok(t, nc.PublishRequest("create", replies.Subject, []byte(`{"config":{}}`)))
	}
	if first := must(replies.NextMsgWithContext(ctx)); !strings.Contains(string(first.Data), "too many requests") {
		t.Errorf("the first reply is %s", first.Data)
	}
	for range 256 {
		must(passed.NextMsgWithContext(ctx))
	}
}

func TestBackendsOfOneNode(t *testing.T) {
	t.Parallel()
	key := secret.New()
	n := startAll(deadline(t), t, Config{Name: "a", Dir: t.TempDir(), Secret: key})[0]
	for i := range 255 {
		must(n.embedded.backends.account(fmt.Sprint(i)))
	}
	last := dialBackend(t, n, key, "last")
	if _, err := nats.Connect(n.ClientURL(), nats.UserInfo(key.Backend("more")), nats.Timeout(time.Minute)); !errors.Is(err, nats.ErrAuthorization) {
		t.Errorf("one more gives %v", err)
	}
	ok(t, last.Flush()) // the limit comes after the login
	ok(t, last.Publish("tickmesh.api.none", make([]byte, 1<<20)))
	if err := last.Publish("tickmesh.api.none", make([]byte, 1<<20+1)); !errors.Is(err, nats.ErrMaxPayload) {
		t.Errorf("a message of over 1 MiB gives %v", err)
	}
}
