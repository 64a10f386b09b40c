package store

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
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
// Keeping each shard with a known store node lets placement keep the two apart.

const (
	maintainEvery = 250 * time.Millisecond
	apiTimeout    = time.Second
	settleEvery   = 20 * time.Millisecond
	// caughtUpFor outlasts what a node that has just woken, or come back, still says of itself from before.
	caughtUpFor = 2 * maintainEvery
)

func (e *embedded) maintain(ctx context.Context, nc *nats.Conn) {
	if e.cfg.Expect == 1 {
		e.leadAlone(ctx)
		return
	}
	var tasks sync.WaitGroup
	tasks.Go(func() { every(ctx, 2*maintainEvery, e.maintainRoutes) })
	tasks.Go(func() { e.followLayout(ctx, nc) })
	tasks.Go(func() { e.watchLeaders(ctx) })
	tasks.Go(func() { e.keepArranged(ctx, nc) })
	tasks.Go(func() {
		for retry.Sleep(ctx, max(e.watchPeriod(), maintainEvery)) {
			if e.stores() {
				e.maintainLeaders(ctx, nc)
			}
		}
	})
	tasks.Wait()
}

// leadAlone says that a single node leads every shard, until ctx ends.
func (e *embedded) leadAlone(ctx context.Context) {
	for leads := []int{0, 1, 2}; ; {
		for e.folder.has(filepath.Join(jetStreamDir, account, "streams", schema.StreamName(len(leads)))) {
			leads = append(leads, len(leads))
		}
		e.cluster.Update(func(m *membership.Member) { m.Leads = slices.Clone(leads) })
		if !retry.Sleep(ctx, followEvery) {
			return
		}
	}
}

// held returns the shards of which this node has a replica.
func (e *embedded) held() (shards []int) {
	for shard, founded := 0, e.layout.Load().Version == 0; shard < schema.MaxShards; shard++ {
		if e.server.JetStreamIsStreamAssigned(account, schema.StreamName(shard)) || founded && shard < schema.Shards {
			shards = append(shards, shard)
		} else if _, planned := e.layout.Load().Streams[schema.StreamName(shard)]; !planned {
			break
		}
	}
	return shards
}

// home returns the node that is to lead a shard, or "" if that has yet to be planned.
func (e *embedded) home(shard int) string {
	l := e.layout.Load()
	if l.Version == 0 {
		return l.Nodes[shard%len(l.Nodes)].Name
	} else if nodes := l.Streams[schema.StreamName(shard)]; len(nodes) > 0 {
		return nodes[0]
	}
	return ""
}

// kept returns the shards that the layout has a node lead.
func (e *embedded) kept(node string) (shards []int) {
	for shard := range schema.MaxShards {
		if e.home(shard) == node {
			shards = append(shards, shard)
		}
	}
	return shards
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
	for _, shard := range e.held() {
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
	for _, shard := range e.held() {
		stream, home := schema.StreamName(shard), e.home(shard)
		if home == e.cfg.Name || !slices.Contains(leads, shard) || !slices.Contains(e.successors(), home) || !e.caughtUp(home, stream) {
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
	streams := slices.DeleteFunc(e.heldStreams(), func(stream string) bool {
		health := e.server.Healthz(&server.HealthzOptions{Account: account, Stream: stream, Details: true})
		// The consumers are the backends', and have leaders of their own.
		return slices.ContainsFunc(health.Errors, func(h server.HealthzError) bool { return h.Type != server.HealthzErrorConsumer })
	})
	if e.empty.Load() && e.server.JetStreamIsCurrent() && len(streams) == len(e.heldStreams()) {
		e.noteFilled()
	}
	e.cluster.Update(func(m *membership.Member) { m.Current = streams })
}

// heldStreams returns the journal streams of which this node has a replica, and the event stream if it has one of that.
func (e *embedded) heldStreams() (streams []string) {
	for _, shard := range e.held() {
		streams = append(streams, schema.StreamName(shard))
	}
	if e.layout.Load().Version == 0 || e.server.JetStreamIsStreamAssigned(account, schema.EventStream) {
		streams = append(streams, schema.EventStream)
	}
	return streams
}

func (e *embedded) caughtUp(node, stream string) bool {
	return slices.ContainsFunc(e.cluster.Members(), func(m membership.Member) bool { return m.Name == node && slices.Contains(m.Current, stream) })
}

// successors returns the other store nodes that may lead.
func (e *embedded) successors() []string {
	var names []string
	for _, m := range e.cluster.Members() {
		if m.Name != e.cfg.Name && m.Status != membership.Draining && !awaitsOthers(m) && e.layout.Load().Has(m.Name) {
			names = append(names, m.Name)
		}
	}
	return names
}

// awaitsOthers reports whether a founder starts no NATS before other nodes do, as when its replica is damaged.
func awaitsOthers(m membership.Member) bool { return m.Empty && m.Route == "" }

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
	if info.Cluster.Desired != nil { // a new replica cannot stand for election yet, and NATS passes the lead on itself
		return fmt.Errorf("%s is moving", stream)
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

// Settle waits until this node leads its own journal shards and no other whose node is there, and until its
// replicas have caught up. That takes about a second after journal.Open. It waits for the same of other store
// nodes that are starting, so that nodes which start together come into service together.
func (s *Store) Settle(ctx context.Context) error {
	e := s.embedded
	if !s.clustered() {
		return nil
	}
	l, _ := e.readLayout(ctx, s.nc, false) // followLayout repeats it
	if err := e.follow(ctx, s.nc, l); err != nil {
		return err
	}
	return until(ctx, func() error {
		if !e.stores() {
			return nil
		}
		leads, successors := e.publishLeads(), e.successors()
		for _, shard := range e.held() {
			home := e.home(shard)
			if mine := slices.Contains(leads, shard); home == e.cfg.Name && !mine || slices.Contains(successors, home) && mine {
				return fmt.Errorf("journal shard %d is not led by %s yet", shard, home)
			}
		}
		if current := e.cluster.Self().Current; len(current) < len(e.heldStreams()) {
			return fmt.Errorf("only the replicas of %v have caught up", current)
		}
		if e.empty.Load() {
			return errors.New("the replica of the metadata has not caught up")
		}
		for _, m := range e.cluster.Members() {
			if m.Status == membership.Starting && !awaitsOthers(m) && e.layout.Load().Has(m.Name) && !e.inPlace(m) {
				return fmt.Errorf("node %s is still catching up", m.Name)
			}
		}
		return nil
	})
}

// inPlace reports whether another store node has caught up with the streams that it shares with this one, and leads its own.
func (e *embedded) inPlace(m membership.Member) bool {
	l := e.layout.Load()
	return !slices.ContainsFunc(e.heldStreams(), func(stream string) bool {
		shard, isJournal := journal.ShardOf(stream)
		shared := l.Version == 0 || slices.Contains(l.Streams[stream], m.Name)
		return shared && !slices.Contains(m.Current, stream) || isJournal && e.home(shard) == m.Name && !slices.Contains(m.Leads, shard)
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
	system, err := e.connectSystem()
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
