package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/runtime/retry"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
)

// An election takes up to a second, so a takeover is fastest if the dead node did not also lead its matches' shard.
// Keeping shard i with the i-th store node lets placement keep the two apart.

const (
	maintainEvery = 250 * time.Millisecond
	apiTimeout    = time.Second
	settleEvery   = 20 * time.Millisecond
	// caughtUpFor outlasts what a node that has just woken, or come back, still says of itself from before.
	caughtUpFor = 2 * maintainEvery
)

func (e *embedded) maintain(ctx context.Context, nc *nats.Conn) {
	if e.cfg.Expect == 1 {
		e.cluster.Update(func(m *membership.Member) { m.Leads = []int{0, 1, 2} })
		return
	}
	var tasks sync.WaitGroup
	tasks.Go(func() { every(ctx, 2*maintainEvery, e.maintainRoutes) })
	if e.stores() {
		tasks.Go(func() { every(ctx, maintainEvery, func() { e.maintainLeaders(ctx, nc) }) })
		tasks.Go(func() { e.watchLeaders(ctx) })
	}
	tasks.Wait()
}

func every(ctx context.Context, interval time.Duration, f func()) {
	for retry.Sleep(ctx, interval) {
		f()
	}
}

func (e *embedded) leads(stream string) bool {
	return e.server.JetStreamIsStreamLeader(account, stream)
}

func (e *embedded) publishLeads() []int {
	var leads []int
	for shard := range schema.Shards {
		if e.leads(schema.StreamName(shard)) {
			leads = append(leads, shard)
		}
	}
	e.cluster.Update(func(m *membership.Member) { m.Leads = leads })
	return leads
}

func (e *embedded) maintainLeaders(ctx context.Context, nc *nats.Conn) {
	if e.yielding.Load() {
		_ = e.yield(ctx, nc) // whatever has come back to this node
		return
	}
	e.publishCurrent()
	leads := e.publishLeads()
	for shard, home := range e.folder.Stores {
		stream := schema.StreamName(shard)
		if !slices.Contains(leads, shard) || !slices.Contains(e.successors(), home) || !e.caughtUp(home, stream) {
			e.blockedAt[shard] = time.Now()
		} else if time.Since(e.blockedAt[shard]) > caughtUpFor {
			if err := e.handOver(ctx, nc, stream, []string{home}); err != nil {
				e.cfg.Log.Debug("a journal shard stays away from its node", "shard", shard, "node", home, "err", err)
			}
		}
	}
}

// publishCurrent says which of this node's replicas have all of their stream. A leader sees only that a
// replica has the replication log. One that is made leader while it still fetches the stream's records
// asks itself for them, and the stream takes no writes until it gives up, 15 s later.
func (e *embedded) publishCurrent() {
	streams := slices.DeleteFunc(journal.StreamNames(schema.Shards), func(stream string) bool {
		health := e.server.Healthz(&server.HealthzOptions{Account: account, Stream: stream, Details: true})
		// The consumers are the backends', and have leaders of their own.
		return slices.ContainsFunc(health.Errors, func(h server.HealthzError) bool { return h.Type != server.HealthzErrorConsumer })
	})
	e.cluster.Update(func(m *membership.Member) { m.Current = streams })
}

func (e *embedded) caughtUp(node, stream string) bool {
	return slices.ContainsFunc(e.cluster.Members(), func(m membership.Member) bool { return m.Name == node && slices.Contains(m.Current, stream) })
}

// successors returns the other store nodes that may lead.
func (e *embedded) successors() []string {
	var names []string
	for _, m := range e.cluster.Members() {
		if m.Name != e.cfg.Name && m.Status != membership.Draining && slices.Contains(e.folder.Stores, m.Name) {
			names = append(names, m.Name)
		}
	}
	return names
}

// handOver passes a stream to the first successor that has all of it. Stepping down for one that is behind
// would leave the stream without a leader for a whole election.
func (e *embedded) handOver(ctx context.Context, nc *nats.Conn, stream string, successors []string) error {
	var info server.StreamInfo
	if err := api(ctx, nc, "STREAM.INFO."+stream, nil, &info); err != nil {
		return err
	}
	if info.Cluster == nil || info.Cluster.Leader != e.cfg.Name {
		return nil
	}
	for _, successor := range successors {
		if e.caughtUp(successor, stream) && slices.ContainsFunc(info.Cluster.Replicas, func(p *server.PeerInfo) bool {
			return p.Name == successor && !p.Offline && (p.Current || p.Lag < 64) && p.Active > 0 && p.Active < 1500*time.Millisecond
		}) {
			return api(ctx, nc, "STREAM.LEADER.STEPDOWN."+stream, prefer(successor), nil)
		}
	}
	return fmt.Errorf("no other replica of %s is up to date", stream)
}

func prefer(name string) server.JSApiLeaderStepdownRequest {
	return server.JSApiLeaderStepdownRequest{Placement: &server.Placement{Preferred: name}}
}

// Settle waits until this node leads its own journal shard and no other whose node is there, and until its
// replicas have caught up. That takes about a second after journal.Open. It waits for the same of other store
// nodes that are starting, so that nodes which start together come into service together.
func (s *Store) Settle(ctx context.Context) error {
	e := s.embedded
	if e == nil || e.cfg.Expect == 1 || !e.stores() {
		return nil
	}
	return until(ctx, func() error {
		leads, successors := e.publishLeads(), e.successors()
		for shard, home := range e.folder.Stores {
			if mine := slices.Contains(leads, shard); home == e.cfg.Name && !mine || slices.Contains(successors, home) && mine {
				return fmt.Errorf("journal shard %d is not led by %s yet", shard, home)
			}
		}
		if current := e.cluster.Self().Current; len(current) <= schema.Shards {
			return fmt.Errorf("only the replicas of %v have caught up", current)
		}
		for _, m := range e.cluster.Members() {
			shard := slices.Index(e.folder.Stores, m.Name)
			if m.Status == membership.Starting && shard >= 0 && (!slices.Contains(m.Leads, shard) || len(m.Current) <= schema.Shards) {
				return fmt.Errorf("node %s is still catching up", m.Name)
			}
		}
		return nil
	})
}

// ErrNoSuccessor is Yield's error when no other store node is in service, as when a whole cluster stops.
var ErrNoSuccessor = errors.New("no other store node can take over the lead")

// Yield hands over the lead of every stream and of the metadata, so that this node's exit costs no election.
// It marks the node as draining, which keeps the others from handing anything back.
func (s *Store) Yield(ctx context.Context) error {
	e := s.embedded
	if e == nil || e.cfg.Expect == 1 || !e.stores() {
		return nil
	}
	e.cluster.Update(func(m *membership.Member) { m.Status = membership.Draining })
	defer e.yielding.Store(true)
	var last error
	err := until(ctx, func() error {
		last = e.yield(ctx, s.nc)
		if errors.Is(last, ErrNoSuccessor) {
			return nil
		}
		return last
	})
	if err != nil {
		return err
	}
	return last
}

// yield makes one pass, and returns nil only if there was nothing left to hand over.
func (e *embedded) yield(ctx context.Context, nc *nats.Conn) error {
	var streams []string
	for _, shard := range e.publishLeads() {
		streams = append(streams, schema.StreamName(shard))
	}
	if e.leads(schema.EventStream) {
		streams = append(streams, schema.EventStream)
	}
	meta, successors := e.server.JetStreamIsLeader(), e.successors()
	if len(streams) == 0 && !meta {
		return nil
	}
	if len(successors) == 0 {
		return ErrNoSuccessor
	}
	errs := []error{fmt.Errorf("this node still leads %v (metadata: %t)", streams, meta)}
	for _, stream := range streams {
		errs = append(errs, e.handOver(ctx, nc, stream, successors))
	}
	if meta {
		errs = append(errs, e.handOverMetadata(ctx, successors[0]))
	}
	return errors.Join(errs...)
}

func (e *embedded) handOverMetadata(ctx context.Context, successor string) error {
	system, err := nats.Connect("", append(inProcess(e.server), nats.UserInfo(systemUser, e.systemPassword))...)
	if err != nil {
		return err
	}
	defer system.Close()
	return api(ctx, system, "META.LEADER.STEPDOWN", prefer(successor), nil)
}

func until(ctx context.Context, f func() error) error {
	return retry.Policy{Every: settleEvery}.Do(ctx, f)
}

func api(ctx context.Context, nc *nats.Conn, name string, request, response any) error {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	return journal.CallJetStream(ctx, nc, name, request, response)
}
