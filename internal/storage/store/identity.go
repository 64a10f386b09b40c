package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/runtime/retry"
)

// Raft knows its peers by name alone. Three empty nodes with the founders' names would elect a leader, and that would
// overwrite any old replica that met it. So a store has an identity, which keeps the nodes of two stores apart.

// idLength is short, since all that a node gossips must fit in 512 bytes.
const idLength = 8

var validID = regexp.MustCompile(fmt.Sprintf(`^([A-Z2-7]{%d})?$`, idLength))

// natsCluster names the store to NATS, which refuses a route from a server of any other.
func (m *manifest) natsCluster() string {
	if m.StoreID == "" {
		return "tickmesh"
	}
	return "tickmesh-" + m.StoreID
}

// announce tells the others what the folder holds. It comes before the folder is read, which may take minutes, so that
// they found no store meanwhile.
func (e *embedded) announce() error {
	f := e.folder
	if e.cfg.Expect == 1 {
		f.Stores, f.StoreID = []string{e.cfg.Name}, ""
	}
	if f.Stores == nil {
		e.cluster.Update(func(m *membership.Member) { m.Route, m.Growing, m.StoreID = e.route, f.Growing, rand.Text()[:idLength] })
		return nil
	}
	if len(f.Stores) != e.cfg.Expect {
		return fmt.Errorf("the cluster of %v runs with --expect %d, not %d; see docs/concepts/storage.md", f.Stores, len(f.Stores), e.cfg.Expect)
	}
	if err := e.checkStores(); err != nil {
		return err
	}
	e.layout.Store(f.layout())
	e.empty.Store(f.Empty)
	e.cluster.Update(func(m *membership.Member) {
		m.Proposed, m.Stores, m.StoreID, m.Growing = nil, f.Stores, f.StoreID, f.Growing
		e.describeReplica(m)
	})
	return nil
}

// foreign reports whether a node belongs to another store.
func (e *embedded) foreign(m membership.Member) bool {
	return len(m.Stores) > 0 && (m.StoreID != e.folder.StoreID || !slices.Equal(m.Stores, e.folder.Stores))
}

func describe(id string, founders []string) string {
	switch {
	case len(founders) == 1:
		return "the store of the single node " + founders[0]
	case id == "":
		return fmt.Sprint("the store that an older version founded on ", founders)
	}
	return fmt.Sprintf("the store %s, founded on %v", id, founders)
}

// checkStores finds two stores in one gossip, whose nodes would see each other but not each other's matches.
// It is the younger node that fails.
func (e *embedded) checkStores() error {
	self := e.cluster.Self()
	for _, m := range e.cluster.Gossiped() {
		if !e.foreign(m) || m.Started > self.Started {
			continue
		}
		remedy := "nodes share a store only with --expect 3 and folders of the same cluster, or with --nats-url"
		if len(m.Stores) > 1 && e.cfg.Expect > 1 {
			remedy = "nothing has been deleted; check --data and --join, stop all nodes of the store that you do not want, " +
				"and start them on their right folders or on empty ones"
		}
		return fmt.Errorf("node %s belongs to another store: it has %s, and the data folder %s has %s; %s (see docs/concepts/storage.md)",
			m.Name, describe(m.StoreID, m.Stores), e.cfg.Dir, describe(e.folder.StoreID, e.folder.Stores), remedy)
	}
	return nil
}

// watchStores logs why a node in service is not ready, if it meets another store. It runs until ctx ends.
func (e *embedded) watchStores(ctx context.Context) {
	for wait := followEvery; retry.Sleep(ctx, wait); {
		wait = followEvery
		if err := e.checkStores(); err != nil {
			wait = time.Minute
			e.cfg.Log.Error("the cluster has two stores, so this node is not ready", "err", err)
		}
	}
}

// Starting runs a step of the node's start. If gossip finds another store meanwhile, it ends the step and returns why.
func (s *Store) Starting(ctx context.Context, step func(context.Context) error) error {
	if s.embedded == nil {
		return step(ctx)
	}
	ctx, cancel := context.WithCancel(ctx)
	met := make(chan error, 1)
	go func() {
		defer cancel()
		var err error
		for err == nil && retry.Sleep(ctx, maintainEvery) {
			err = s.embedded.checkStores()
		}
		met <- err
	}()
	err := step(ctx)
	cancel()
	return cmp.Or(<-met, err)
}
