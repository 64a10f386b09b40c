package store

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/cluster/journalwriter"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/internal/transport/secret"
)

func TestAccess(t *testing.T) {
	t.Parallel()
	ctx, key := deadline(t), secret.New()
	n := startAll(ctx, t, Config{Name: "a", Dir: t.TempDir(), Secret: key})[0]
	for _, s := range []*secret.Secret{nil, secret.New()} {
		if _, err := Connect(n.ClientURL(), s); !errors.Is(err, nats.ErrAuthorization) {
			t.Errorf("without the secret: %v", err)
		}
	}
	if _, err := nats.Connect(n.ClientURL(), nats.UserInfo(systemUser, n.embedded.systemPassword)); err == nil {
		t.Error("the system user got in over a socket")
	}
	must(Connect(n.ClientURL(), key)).Close()
	must(Connect(strings.Replace(n.ClientURL(), "nats:", "tls:", 1), key)).Close()
	checkBackend(ctx, t, key, n, n)
}

// checkBackend connects a backend to one node, and has another serve it.
func checkBackend(ctx context.Context, t *testing.T, key *secret.Secret, gateway, owner *node) {
	violations := make(chan error, 64)
	dial := func() *nats.Conn {
		return testkit.DialNATS(t, gateway.ClientURL(), nats.UserInfo(secret.BackendUser, key.BackendPassword()),
			nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { violations <- err }))
	}
	backend, other, inside := dial(), dial(), must(owner.Dial())
	defer backend.Close()
	defer other.Close()
	defer inside.Close()
	js := must(jetstream.New(backend))

	// What it may do.
	// The other nodes learn of the two in this order, so a frame shows that both are known.
	events, frames := must(backend.SubscribeSync("tickmesh.event.m.*")), must(backend.SubscribeSync("tickmesh.state.m.z"))
	must(inside.Subscribe("tickmesh.api.echo", func(m *nats.Msg) { _ = m.Respond(m.Data) }))
	call := func() bool {
		reply, err := backend.Request("tickmesh.api.echo", []byte("hello"), time.Second)
		return err == nil && string(reply.Data) == "hello"
	}
	eventually(ctx, t, "the API answers", call)
	eventually(ctx, t, "a frame arrives", func() bool {
		ok(t, owner.Conn().Publish("tickmesh.state.m.z", nil))
		_, err := frames.NextMsg(50 * time.Millisecond)
		return err == nil
	})
	outcomes := must(backend.SubscribeSync("tickmesh.ticket.t"))
	eventually(ctx, t, "a ticket's outcome arrives", func() bool {
		ok(t, owner.Conn().Publish("tickmesh.ticket.t", nil))
		_, err := outcomes.NextMsg(50 * time.Millisecond)
		return err == nil
	})
	var consumer jetstream.Consumer
	ok(t, until(ctx, func() (err error) {
		consumer, err = js.CreateOrUpdateConsumer(ctx, schema.EventStream, jetstream.ConsumerConfig{Durable: "d", FilterSubject: "tickmesh.event.m.*"})
		return err
	}))
	outbox := journalwriter.NewOutbox(owner.journal, "m", 1)
	for seq := range uint64(4) {
		ok(t, outbox.Publish(ctx, schema.Event{Seq: seq + 1, Kind: "k", JSON: fmt.Append(nil, seq+1)}))
	}
	must(events.NextMsgWithContext(ctx))
	// A fetch comes back empty if the consumer has no leader yet, and its replicas learn of acks later.
	got := 0
	eventually(ctx, t, "two events are fetched", func() bool {
		for m := range must(consumer.Fetch(2-got, jetstream.FetchMaxWait(10*time.Second))).Messages() {
			got++
			if m.Subject() != "tickmesh.event.m.k" || string(m.Data()) != fmt.Sprint(got) {
				t.Fatalf("%s: %s", m.Subject(), m.Data())
			}
			ok(t, m.DoubleAck(ctx))
		}
		return got == 2
	})
	acked := func() bool {
		try, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		info, err := consumer.Info(try)
		return err == nil && info.AckFloor.Consumer == 2
	}
	eventually(ctx, t, "the acks are counted", acked)
	ok(t, until(ctx, func() error {
		try, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		ordered, err := js.OrderedConsumer(try, schema.EventStream, jetstream.OrderedConsumerConfig{})
		if err == nil {
			_, err = ordered.Next(jetstream.FetchMaxWait(5 * time.Second))
		}
		return err
	}))

	// What it may not, as nodes and other backends see it.
	targets := []string{"tickmesh.state.x.z", "tickmesh.event.x.k", "tickmesh.ticket.x", "tickmesh.outbox.x.k", "tickmesh.journal.0.zone.x.z",
		"tickmesh.node.actor.x", "tickmesh.gate.x"}
	seen := make(chan *nats.Msg, 256)
	for i, subject := range targets {
		must(inside.ChanSubscribe(subject, seen))
		if i < 3 {
			must(other.ChanSubscribe(subject, seen))
		}
	}
	ok(t, errors.Join(inside.Flush(), other.Flush()))
	denied := func(what string, err error) {
		t.Helper()
		ok(t, err)
		select {
		case err := <-violations:
			if !errors.Is(err, nats.ErrPermissionViolation) {
				t.Errorf("%s: %v", what, err)
			}
		case <-ctx.Done():
			t.Fatalf("%s was allowed", what)
		}
	}
	for _, subject := range targets {
		denied(subject, backend.Publish(subject, []byte("forged")))
		ok(t, backend.PublishRequest("tickmesh.api.echo", subject, []byte("forged")))
		ok(t, backend.PublishRequest("$JS.API.STREAM.INFO.TICKMESH_EVENTS", subject, nil))
		ok(t, backend.PublishRequest("$JS.API.CONSUMER.MSG.NEXT.TICKMESH_EVENTS.d", subject, []byte(`{"batch":1,"no_wait":true}`)))
		for _, api := range []string{"CREATE.TICKMESH_EVENTS", "CREATE.TICKMESH_EVENTS.p", "DURABLE.CREATE.TICKMESH_EVENTS.p"} {
			request := fmt.Appendf(nil, `{"stream_name":"TICKMESH_EVENTS","config":{"name":"p","Deliver_Subject":%q}}`, subject)
			if reply := must(backend.RequestWithContext(ctx, "$JS.API.CONSUMER."+api, request)); !strings.Contains(string(reply.Data), "pull consumers only") {
				t.Errorf("%s: %s", api, reply.Data)
			}
		}
	}
	for _, api := range []string{"STREAM.CREATE.X", "STREAM.UPDATE.TICKMESH_EVENTS", "STREAM.PURGE.TICKMESH_EVENTS", "STREAM.DELETE.TICKMESH_EVENTS",
		"STREAM.SNAPSHOT.TICKMESH_EVENTS", "DIRECT.GET.TICKMESH_JOURNAL_0", "CONSUMER.CREATE.TICKMESH_JOURNAL_0.c"} {
		denied(api, backend.PublishRequest("$JS.API."+api, "_INBOX.x", []byte("{}")))
	}
	for _, subject := range []string{">", "tickmesh.node.>", "tickmesh.journal.>", "tickmesh.api.>"} {
		_, err := backend.SubscribeSync(subject)
		denied("reading "+subject, err)
	}
	// A real frame comes after all of that, and must be the first thing that either watcher sees.
	inboxes := must(other.SubscribeSync("_INBOX.node.>"))
	eventually(ctx, t, "the consumer still answers", acked)
	eventually(ctx, t, "the API still answers", call)
	ok(t, other.Flush())
	ok(t, inside.Publish("_INBOX.node.1", nil))
	ok(t, inside.Publish(targets[0], []byte("real")))
	for range 2 {
		select {
		case m := <-seen:
			if string(m.Data) != "real" {
				t.Errorf("a backend reached %s with %s", m.Sub.Subject, m.Data)
			}
		case <-ctx.Done():
			t.Fatal("the real frame did not arrive")
		}
	}
	if n, _, _ := inboxes.Pending(); n > 0 {
		t.Error("a backend read a node's inbox")
	}
}

// checkEvents finds a match's events, whose bodies are their numbers, stored once and in order.
func checkEvents(ctx context.Context, t *testing.T, n *node, match string) {
	// Just after a fault, a consumer can be without a leader, or on a replica that is behind.
	ok(t, until(ctx, func() error {
		try, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		consumer, err := must(jetstream.New(n.Conn())).CreateConsumer(try, schema.EventStream,
			jetstream.ConsumerConfig{FilterSubject: "tickmesh.event." + match + ".*", AckPolicy: jetstream.AckNonePolicy, InactiveThreshold: time.Minute})
		if err != nil {
			return err
		}
		want, got := int(consumer.CachedInfo().NumPending), 0
		batch, err := consumer.Fetch(want, jetstream.FetchMaxWait(2*time.Second))
		if err != nil {
			return err
		}
		for m := range batch.Messages() {
			got++
			if string(m.Data()) != fmt.Sprint(got) {
				t.Fatalf("event %d is %s", got, m.Data())
			}
		}
		if got != want {
			return fmt.Errorf("%d of %d events: %w", got, want, batch.Error())
		}
		return nil
	}))
}

// loopbackTLS demands of clients the certificate in dir/tls.pem, which is also the server's and its own authority.
func loopbackTLS(t *testing.T, dir string) *tls.Config {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	file := filepath.Join(dir, "tls.pem")
	if _, err := os.Stat(file); err != nil {
		c := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
		ok(t, os.WriteFile(file, append(
			pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, c, c, key.Public(), key))}),
			pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})...), 0o600))
	}
	pair, pool := must(tls.LoadX509KeyPair(file, file)), x509.NewCertPool()
	pool.AddCert(pair.Leaf)
	return &tls.Config{Certificates: []tls.Certificate{pair}, ClientCAs: pool, ClientAuth: tls.RequireAndVerifyClientCert}
}

func FuzzCheckConsumer(f *testing.F) {
	f.Add("CREATE.TICKMESH_EVENTS", []byte(`{"config":{"deliver_subject":"a"},"CONFIG":{"name":"b"}}`))
	f.Add("DURABLE.CREATE.TICKMESH_EVENTS.b", []byte(`{"config":{"durable_name":"b"}}`))
	f.Add("CREATE.TICKMESH_EVENTS.~other~b.tickmesh.event.>", []byte(`{"config":{}}`))
	f.Fuzz(func(t *testing.T, call string, data []byte) {
		_, name, err := parseCall(call)
		if err != nil {
			return
		}
		for _, o := range []owner{"", "own"} {
			stored, out, err := o.checkConsumer(name, data)
			if err != nil {
				continue
			}
			var request server.CreateConsumerRequest
			ok(t, json.Unmarshal(out, &request))
			_, own := o.given(stored)
			_, others := owner("other").given(stored)
			if c := request.Config; !own || others || c.DeliverSubject != "" || c.Durable != "" && c.Durable != c.Name || len(stored) > 255 {
				t.Fatalf("%q and %s passed as %q and %s", call, data, stored, out)
			}
		}
	})
}
