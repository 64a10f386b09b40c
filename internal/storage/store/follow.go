package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/store/layout"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

// The layout is the last message of a stream of its own, which the first change of the store's nodes makes. Every node
// follows it, and keeps a copy in its folder, since it must know whether it holds replicas before there is a NATS.
const (
	layoutStream  = "TICKMESH_STORE"
	layoutSubject = "tickmesh.store.layout"
	// changedSubject has the nodes read it at once, and not only after followEvery.
	changedSubject = "tickmesh.store.changed"
	followEvery    = 5 * time.Second
)

// readLayout returns the newest layout that this node can find. Only the leader's answer is sure to be the last.
func (e *embedded) readLayout(ctx context.Context, nc *nats.Conn, fromLeader bool) (*layout.Layout, error) {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	have := e.layout.Load()
	m, err := journal.Reader(nc).Streams().Read(ctx, streams.Query{Stream: layoutStream, LastFor: layoutSubject, Leader: fromLeader})
	if errors.Is(err, streams.ErrNoStream) && have.Version == 0 {
		return have, nil
	} else if err != nil || m.Seq <= have.Version {
		return have, err
	}
	l, err := parseLayout(m.Data)
	if err != nil {
		return have, err
	}
	l.Version = m.Seq
	return l, nil
}

func parseLayout(data []byte) (*layout.Layout, error) {
	l := new(layout.Layout)
	if json.Unmarshal(data, l) != nil || !l.Valid() {
		return nil, fmt.Errorf("the last message of %s is damaged", layoutStream)
	}
	return l, nil
}

// writeLayout stores a layout, unless the one that it was planned from has been replaced.
func writeLayout(ctx context.Context, nc *nats.Conn, l *layout.Layout) error {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	_, err := journal.Reader(nc).Streams().Append(ctx, streams.Write{Stream: layoutStream, Subject: layoutSubject, Data: raw(l), LastOf: layoutSubject, LastSeq: l.Version})
	return errors.Join(err, nc.Publish(changedSubject, nil))
}

// followLayout runs until ctx ends.
func (e *embedded) followLayout(ctx context.Context, nc *nats.Conn) {
	sub, err := nc.Subscribe(changedSubject, func(*nats.Msg) { e.layoutChanged() })
	if err == nil { // otherwise the node is only later
		defer func() { _ = sub.Unsubscribe() }()
	}
	for tick := time.Tick(followEvery); ; {
		fromLeader := false
		select {
		case <-ctx.Done():
			return
		case <-tick:
		case <-e.changed:
			fromLeader = true
		}
		l, _ := e.readLayout(ctx, nc, fromLeader) // the next round repeats it
		if err := e.follow(ctx, nc, l); err != nil {
			e.cfg.Log.Warn("this node cannot follow the change of the store's nodes yet", "err", err)
		}
	}
}

func (e *embedded) layoutChanged() {
	select {
	case e.changed <- struct{}{}:
	default:
	}
}

// follow starts or stops this node's JetStream, as a layout says.
func (e *embedded) follow(ctx context.Context, nc *nats.Conn, l *layout.Layout) error {
	if l.Version > e.layout.Load().Version && l.Has(e.cfg.Name) && !e.stores() {
		if err := e.checkFillable(ctx, nc, l); err != nil {
			return err
		}
	}
	e.reloading.Lock()
	defer e.reloading.Unlock()
	if l.Version == 0 || l.Version < e.layout.Load().Version {
		return nil
	}
	if l.Version > e.layout.Load().Version {
		if err := e.folder.update(func(m *manifest) { m.Layout, m.Empty = l, m.Empty && l.Has(e.cfg.Name) }); err != nil {
			return err
		}
		if !l.Has(e.cfg.Name) {
			e.empty.Store(false) // it has nothing to wait for at its next start
		}
		e.layout.Store(l)
	}
	change := e.leave
	if l.Holds(e.cfg.Name) {
		change = e.enter
	}
	if l.Holds(e.cfg.Name) != e.stores() {
		if err := change(); err != nil {
			return err
		}
	}
	kept := e.kept(e.cfg.Name)
	e.cluster.Update(func(m *membership.Member) {
		e.describeReplica(m)
		if m.Layout, m.Kept = l.Version, kept; !e.stores() {
			m.Leads, m.Current = nil, nil
		}
	})
	return nil
}

// enter starts JetStream in the running server.
func (e *embedded) enter() error {
	if !e.server.JetStreamEnabled() {
		if err := cmp.Or(e.folder.dropReplicas(), e.reload(true)); err != nil {
			return err
		}
	}
	system, err := e.connectSystem()
	if err != nil {
		return err
	}
	defer system.Close()
	// A server that began without JetStream lacks itself in its list of peers, so its streams would name no leader. It
	// adds any server whose statistics it hears.
	reply, err := system.Request("$SYS.REQ.SERVER."+e.server.ID()+".STATSZ", nil, apiTimeout)
	if err != nil {
		return err
	}
	var stats server.ServerStatsMsg
	if err := json.Unmarshal(reply.Data, &stats); err != nil || !stats.Server.JetStreamEnabled() {
		return errors.Join(errors.New("JetStream has not started"), err, e.log.failure())
	}
	if err := cmp.Or(system.Publish("$SYS.SERVER."+e.server.ID()+".STATSZ", reply.Data), system.FlushTimeout(apiTimeout)); err != nil {
		return err
	}
	e.holding.Store(true)
	e.cfg.Log.Info("this node has joined the store")
	return nil
}

// leave stops JetStream, if NATS has not done so itself, and deletes its files.
func (e *embedded) leave() error {
	if err := e.reload(false); err != nil {
		return err
	}
	e.holding.Store(false)
	e.cfg.Log.Info("this node has left the store, and may be stopped")
	return e.folder.dropReplicas()
}

// reload gives the server its options anew. The caller holds e.reloading.
func (e *embedded) reload(jetStream bool) error {
	options, err := e.options(jetStream)
	if err != nil {
		return err
	}
	return e.server.ReloadOptions(options)
}

// dropReplicas deletes what is left of them on a node that the store does without.
func (f *folder) dropReplicas() error {
	return errors.Join(f.forgetPositions(), f.forgetBlocks(), os.RemoveAll(filepath.Join(f.dir, jetStreamDir)))
}
