package store

import (
	"context"
	"errors"
	"log/slog"
	"testing"

	"github.com/tickmesh/tickmesh/cluster"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/testkit"
)

const testBytes = 64 << 20

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func deadline(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 2*testkit.Patience)
	t.Cleanup(cancel)
	return ctx
}

func eventually(ctx context.Context, t testing.TB, what string, f func() bool) {
	t.Helper()
	ok(t, until(ctx, func() error {
		if f() {
			return nil
		}
		return errors.New("waiting until " + what)
	}))
}

// node is all that lies under a node's actors.
type node struct {
	*Store
	cluster *cluster.Cluster
	journal *journal.Store
	debug   testkit.Buffer // the store's whole log
}

func join(t testing.TB, cfg Config, seeds ...*node) *node {
	var addresses []string
	for _, seed := range seeds {
		addresses = append(addresses, seed.cluster.Self().Gossip)
	}
	n := &node{cluster: must(cluster.Join(cluster.Config{Name: cfg.Name, Key: cfg.Secret.GossipKey(), Seeds: addresses, Log: logger(t, cfg.Name)}))}
	t.Cleanup(n.stop)
	return n
}

func logger(t testing.TB, name string) *slog.Logger {
	return testkit.Logger(t, slog.LevelInfo).With("self", name)
}

func (n *node) start(ctx context.Context, t testing.TB, cfg Config) (err error) {
	debug := slog.NewTextHandler(&n.debug, &slog.HandlerOptions{Level: slog.LevelDebug})
	cfg.MaxBytes, cfg.Log = testBytes, slog.New(slog.NewMultiHandler(logger(t, cfg.Name).Handler(), debug))
	if n.Store, err = Start(ctx, cfg, n.cluster); err != nil {
		return err
	}
	if err := n.cluster.Connect(cluster.NATS(n.Conn())); err != nil {
		return err
	}
	return n.Starting(ctx, func(ctx context.Context) (err error) {
		n.journal, err = journal.Open(ctx, n.Conn(), journal.Config{Replicas: n.Replicas(), MaxBytes: testBytes, Log: cfg.Log})
		return err
	})
}

func (n *node) stop() {
	n.cluster.Leave()
	if n.Store != nil {
		n.Close()
	}
}

// startAll starts nodes together, each with the first as its seed.
func startAll(ctx context.Context, t testing.TB, configs ...Config) []*node {
	var nodes []*node
	errs := make(chan error, len(configs))
	for i, cfg := range configs {
		n := join(t, cfg, nodes[:min(i, 1)]...)
		nodes = append(nodes, n)
		go func() { errs <- n.start(ctx, t, cfg) }()
	}
	var all error
	for range configs {
		all = errors.Join(all, <-errs)
	}
	ok(t, all)
	return nodes
}
