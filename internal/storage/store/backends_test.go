package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/cluster/journalwriter"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/internal/transport/secret"
)

func dialBackend(t *testing.T, n *node, key *secret.Secret, name string) *nats.Conn {
	return testkit.DialNATS(t, n.ClientURL(), nats.UserInfo(key.Backend(name)), nats.NoReconnect(),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
}

func durable(ctx context.Context, t *testing.T, nc *nats.Conn, config jetstream.ConsumerConfig) (c jetstream.Consumer) {
	ok(t, until(ctx, func() (err error) {
		c, err = must(jetstream.New(nc)).CreateOrUpdateConsumer(ctx, schema.EventStream, config)
		return err
	}))
	return c
}

func TestBackendsAreApart(t *testing.T) {
	t.Parallel()
	ctx, key := deadline(t), secret.New()
	n := startAll(ctx, t, Config{Name: "a", Dir: t.TempDir(), Secret: key})[0]
	_, password := key.Backend("billing")
	for _, user := range []string{"backend", "backend.", "backend.stats", "backend.billing.", "gate:billing", "login"} {
		if _, err := nats.Connect(n.ClientURL(), nats.UserInfo(user, password), nats.Timeout(time.Minute)); !errors.Is(err, nats.ErrAuthorization) {
			t.Errorf("billing's password as %s: %v", user, err)
		}
	}
	ok(t, journalwriter.NewOutbox(n.journal, "m", 1).Publish(ctx, schema.Event{Seq: 1, Kind: "k", JSON: []byte("1")}))
	billing := dialBackend(t, n, key, "billing")
	results := durable(ctx, t, billing, jetstream.ConsumerConfig{Durable: "results", AckWait: time.Hour})
	durable(ctx, t, billing, jetstream.ConsumerConfig{Durable: "audit"})
	event := must(results.Next())
	stored := must(event.Metadata()).Consumer

	for _, name := range []string{"stats", "", "bill"} {
		other := dialBackend(t, n, key, name)
		js := must(jetstream.New(other))
		inboxes := must(other.SubscribeSync("_INBOX.>"))
		must(results.Info(ctx))
		ok(t, other.Flush())
		if waiting, _, _ := inboxes.Pending(); waiting > 0 {
			t.Errorf("%q has read a reply to billing", name)
		}
		ok(t, inboxes.Unsubscribe())

		for _, consumer := range []string{"results", stored} {
			for _, verb := range []string{"INFO", "PAUSE", "RESET", "DELETE"} {
				if reply := must(other.RequestWithContext(ctx, consumerAPI+verb+".TICKMESH_EVENTS."+consumer, nil)); !strings.Contains(string(reply.Data), `"error"`) {
					t.Errorf("%s of %s by %q: %s", verb, consumer, name, reply.Data)
				}
			}
			if _, err := other.RequestWithContext(ctx, pullPrefix+consumer, []byte(`{"batch":1,"no_wait":true}`)); !errors.Is(err, nats.ErrNoResponders) {
				t.Errorf("a pull from %s by %q: %v", consumer, name, err)
			}
		}
		if _, err := other.RequestWithContext(ctx, event.Reply(), nil); !errors.Is(err, nats.ErrNoResponders) {
			t.Errorf("an acknowledgement by %q: %v", name, err)
		}
		for _, config := range []string{`"name":"` + stored + `"`, `"name":"x","durable_name":"` + stored + `"`} {
			request := `{"stream_name":"TICKMESH_EVENTS","config":{"description":"taken",` + config + `}}`
			if reply := must(other.RequestWithContext(ctx, consumerAPI+"CREATE.TICKMESH_EVENTS", []byte(request))); !strings.Contains(string(reply.Data), `"error"`) {
				t.Errorf("an update by %q: %s", name, reply.Data)
			}
		}

		// The same name is another consumer.
		own := durable(ctx, t, other, jetstream.ConsumerConfig{Durable: "results"})
		ok(t, must(own.Next()).DoubleAck(ctx))
		checkListed(ctx, t, js, "results")
		ok(t, js.DeleteConsumer(ctx, schema.EventStream, "results"))
		checkListed(ctx, t, js)
	}

	js := must(jetstream.New(billing))
	if info := must(results.Info(ctx)); info.NumAckPending != 1 || info.Paused || info.Name != "results" || info.Config.Durable != "results" {
		t.Errorf("billing's consumer is %+v", info)
	}
	checkListed(ctx, t, js, "audit", "results")
	ok(t, event.DoubleAck(ctx))
	if !must(js.PauseConsumer(ctx, schema.EventStream, "results", time.Now().Add(time.Hour))).Paused || !must(results.Info(ctx)).Paused {
		t.Error("billing cannot pause its consumer")
	}
	if m := must(must(js.OrderedConsumer(ctx, schema.EventStream, jetstream.OrderedConsumerConfig{})).Next()); m.Subject() != "tickmesh.event.m.k" {
		t.Errorf("an ordered consumer gives %s", m.Subject())
	}
}

func checkListed(ctx context.Context, t *testing.T, js jetstream.JetStream, want ...string) {
	t.Helper()
	stream := must(js.Stream(ctx, schema.EventStream))
	var names, infos []string
	for name := range stream.ConsumerNames(ctx).Name() {
		names = append(names, name)
	}
	for info := range stream.ListConsumers(ctx).Info() {
		infos = append(infos, info.Name)
	}
	if !slices.Equal(names, want) || !slices.Equal(infos, want) {
		t.Errorf("the lists have %q and %q, want %q", names, infos, want)
	}
}

func TestAListOfSeveralPages(t *testing.T) {
	t.Parallel()
	ctx, key := deadline(t), secret.New()
	n := startAll(ctx, t, Config{Name: "a", Dir: t.TempDir(), Secret: key})[0]
	nc := dialBackend(t, n, key, "billing")
	var want []string
	for i := range 256 + 1 {
		want = append(want, fmt.Sprintf("c%03d", i))
		durable(ctx, t, nc, jetstream.ConsumerConfig{Durable: want[i], MemoryStorage: true})
	}
	checkListed(ctx, t, must(jetstream.New(nc)), want...)
}

// The node that is not of the store has to reach another for everything.
func TestABackendOfAnotherNode(t *testing.T) {
	t.Parallel()
	ctx, key := deadline(t), secret.New()
	nodes := startAll(ctx, t, append(three(t, key), Config{Name: "d", Dir: t.TempDir(), Secret: key, Expect: 3})...)
	n := nodes[slices.IndexFunc(nodes, func(n *node) bool { return !n.embedded.stores() })]
	config := jetstream.ConsumerConfig{Durable: "results", AckWait: time.Hour}
	staying := dialBackend(t, n, key, "billing")
	results := durable(ctx, t, staying, config)

	// A reload of the server, as for a new route, keeps the backend's connection, its account, and the way to JetStream.
	ok(t, n.embedded.server.ReloadOptions(must(n.embedded.options(false))))
	waiting := func(want int) func() bool {
		return func() bool { return must(results.Info(ctx)).NumWaiting == want }
	}

	// The pull of a backend that has gone must not take an event for an hour.
	leaving := dialBackend(t, n, key, "billing")
	inbox := must(leaving.SubscribeSync(nats.NewInbox()))
	eventually(ctx, t, "a pull waits", func() bool {
		ok(t, leaving.PublishRequest(pullPrefix+"results", inbox.Subject, fmt.Appendf(nil, `{"batch":9,"expires":%d}`, time.Hour)))
		return !waiting(0)()
	})
	leaving.Close()
	eventually(ctx, t, "the pull is dropped", waiting(0))
	ok(t, journalwriter.NewOutbox(n.journal, "m", 1).Publish(ctx, schema.Event{Seq: 1, Kind: "k", JSON: []byte("1")}))
	ok(t, until(ctx, func() error {
		m, err := results.Next(jetstream.FetchMaxWait(10 * time.Second))
		if err != nil {
			return err
		}
		return m.DoubleAck(ctx)
	}))
}
