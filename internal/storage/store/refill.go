package store

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/runtime/retry"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/store/layout"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

// NATS counts the votes of empty replicas once all of a group have voted, so three empty ones begin a stream, or the whole
// store, anew. A store node with an empty folder therefore starts no JetStream until it can be filled from another.

// describeReplica says whether an empty founder may rely on this node.
func (e *embedded) describeReplica(m *membership.Member) {
	l, founders := e.layout.Load(), e.folder.Stores
	m.Empty, m.Needs = false, nil
	if slices.Contains(founders, e.cfg.Name) {
		m.Empty = e.empty.Load() || !l.Has(e.cfg.Name)
		return
	} else if !l.Has(e.cfg.Name) {
		return
	}
	// It takes all three founders to elect an empty leader. Beside a majority, they hear of the metadata's true one first.
	// Nothing helps a stream that only they have.
	all := len(l.Nodes)/2 + 1
	for _, nodes := range l.Streams {
		if slices.Equal(slices.Sorted(slices.Values(nodes)), founders) {
			all = layout.MaxNodes
		}
	}
	oneHasLeft := slices.ContainsFunc(founders, func(name string) bool { return !l.Has(name) })
	for _, name := range founders {
		if oneHasLeft && l.Has(name) {
			m.Needs = append(m.Needs, 1)
		} else {
			m.Needs = append(m.Needs, all)
		}
	}
}

// canFill reports whether a founder may start empty, beside the nodes that pass a test.
func canFill(name string, others []membership.Member, runs func(membership.Member) bool) bool {
	have, need := 0, 1
	for _, m := range others {
		i := slices.Index(m.Stores, name)
		if slices.Contains(m.Stores, m.Name) && !m.Empty && runs(m) {
			return true
		} else if i >= 0 && i < len(m.Needs) && runs(m) {
			have, need = have+1, max(need, m.Needs[i])
		}
	}
	return have >= need
}

// awaitReplica keeps an empty founder waiting until there is a replica to fill it from. It writes nothing to the folder.
func (e *embedded) awaitReplica(ctx context.Context) error {
	const problem = "this node's data folder has no replica of the cluster's store, and too few of the nodes that have one are running"
	for warnAt := time.Now().Add(2 * time.Second); e.empty.Load(); {
		if err := e.checkStores(); err != nil {
			return err
		}
		others := slices.DeleteFunc(e.cluster.Gossiped(), e.foreign)
		listed := canFill(e.cfg.Name, others, func(membership.Member) bool { return true })
		if listed && canFill(e.cfg.Name, others, func(m membership.Member) bool { return e.serves(ctx, m.Route) }) {
			break
		}
		if !listed && time.Now().After(warnAt) {
			warnAt = time.Now().Add(time.Minute)
			e.cfg.Log.Error(problem+"; check --data and the volumes, and start the store nodes on their own folders. "+
				"If those are lost, stop all nodes and restore a backup (see docs/concepts/storage.md)", "data", e.cfg.Dir, "store", describe(e.folder.StoreID, e.folder.Stores))
		}
		if !retry.Sleep(ctx, agreeEvery) {
			return fmt.Errorf("%s: %w", problem, ctx.Err())
		}
	}
	return nil
}

// checkFillable keeps a node from entering the store while a stream of its has no replica to be filled from. If the other
// two were empty as well, the three would begin it anew.
func (e *embedded) checkFillable(ctx context.Context, nc *nats.Conn, l *layout.Layout) error {
	var holders []string
	for _, m := range e.cluster.Gossiped() {
		if !e.foreign(m) && (m.Needs != nil || slices.Contains(m.Stores, m.Name) && !m.Empty) && e.serves(ctx, m.Route) {
			holders = append(holders, m.Name)
		}
	}
	for stream, nodes := range l.Streams {
		if !slices.Contains(nodes, e.cfg.Name) || slices.ContainsFunc(nodes, func(name string) bool { return slices.Contains(holders, name) }) {
			continue
		}
		// It may be about to move here, from nodes that do have it.
		asking, cancel := context.WithTimeout(ctx, apiTimeout)
		_, err := journal.Reader(nc).Streams().Read(asking, streams.Query{Stream: stream, LastFor: "none", Leader: true})
		if cancel(); err != nil && !errors.Is(err, streams.ErrNoStream) {
			return fmt.Errorf("the data folder %s has no replica of %s, and none of %v is running with one; "+
				"check --data and the volumes (see docs/concepts/storage.md)", e.cfg.Dir, stream, nodes)
		}
	}
	return nil
}

// serves reports whether a NATS runs at a route. A node that was killed stays in gossip for a while, and its empty
// successor may hold the same port.
func (e *embedded) serves(ctx context.Context, route string) bool {
	if route == "" {
		return false
	}
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: pingEvery}, Config: e.tls}
	conn, err := dialer.DialContext(ctx, "tcp", route)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

// noteFilled is called once this node's replicas have caught up.
func (e *embedded) noteFilled() {
	if err := e.folder.update(func(m *manifest) { m.Empty = false }); err != nil {
		return // the next round repeats it, and the store itself reports a disk that takes no writes
	}
	e.empty.Store(false)
	e.cluster.Update(e.describeReplica)
}
