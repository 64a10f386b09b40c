package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/store/layout"
)

// resizeRevision is the first membership.Revision whose nodes know of added streams, and of the layout.
const resizeRevision = 2

// Refusal is why a change will not be made. Its Code is one of package protocol's.
type Refusal struct{ Code, Reason string }

func (r Refusal) Error() string { return r.Reason }

func decline(code, format string, args ...any) error {
	return Refusal{code, fmt.Sprintf(format, args...)}
}

// clustered reports whether the store is embedded, and replicated.
func (s *Store) clustered() bool { return s.embedded != nil && s.cfg.Expect > 1 }

// Holds reports whether this node has replicas of the embedded store, or is to get some.
func (s *Store) Holds() bool { return s.embedded != nil && s.embedded.stores() }

// Leads is for journal.Config.
func (s *Store) Leads() func(stream string) bool {
	if !s.clustered() {
		return nil
	}
	return s.embedded.leads
}

// Resize stores a change, which the nodes then carry out. It may be repeated, as after a failure.
func (s *Store) Resize(ctx context.Context, j *journal.Store, c layout.Change) error {
	have, err := j.Count(ctx)
	switch {
	case err != nil:
		return err
	case c.Streams != 0 && (c.Streams < have || c.Streams > schema.MaxShards):
		return decline(protocol.Invalid, "streams: %d is not from %d, which the journal has, to %d; their number cannot be lowered", c.Streams, have, schema.MaxShards)
	case len(c.Add)+len(c.Remove) > 0 && s.embedded == nil:
		return decline(protocol.Invalid, "the store is an outside NATS, so no node holds it; add or remove servers there")
	case len(c.Add)+len(c.Remove) > 0 && !s.clustered():
		return decline(protocol.Invalid, "this is a single node; start two more with --expect 3, and restart it with the same (see docs/concepts/storage.md)")
	}
	members := s.cluster.Members()
	if err := checkRevisions(members, s.cluster.Lost()); err != nil {
		return err
	}
	shape := journal.Shape{Streams: max(have, c.Streams)}
	shape.Parts = shape.Streams
	var next *layout.Layout
	if s.clustered() {
		if next, err = s.plan(ctx, c, members, &shape); err != nil {
			return err
		}
	}
	if next == nil && shape.Streams == have {
		return nil
	}
	if err := j.CheckShape(ctx, shape, c.DeleteEnded); errors.Is(err, journal.ErrNoRoom) {
		return decline(protocol.Full, "%v", err)
	} else if err != nil {
		return err
	}
	if err := j.SetShape(ctx, shape); err != nil || next == nil {
		return err
	}
	if next.Version == 0 {
		want := server.StreamConfig{Name: layoutStream, Subjects: []string{layoutSubject}, Storage: server.FileStorage, Replicas: layout.Replicas, MaxMsgs: 16, AllowDirect: true}
		if err := journal.CallJetStream(ctx, s.nc, "STREAM.CREATE."+layoutStream, want, nil); err != nil {
			return fmt.Errorf("stream %s: %w", layoutStream, err)
		}
	}
	defer s.embedded.layoutChanged()
	if err := writeLayout(ctx, s.nc, next); err != nil {
		return fmt.Errorf("storing the store's nodes: %w", err)
	}
	return nil
}

// checkRevisions refuses a change that a node could not follow. One that has fallen silent may only be paused.
func checkRevisions(members, lost []membership.Member) error {
	for _, m := range members {
		if m.Revision == 0 && (m.Status == membership.Starting || m.UDP == "") {
			return decline(protocol.Unavailable, "node %s is starting, so its version is not known yet", m.Name)
		} else if m.Revision < resizeRevision {
			return decline(protocol.Conflict, "node %s runs an older version of tickmesh; upgrade it first", m.Name)
		}
	}
	for _, m := range lost {
		if _, back := findMember(members, m.Name); !back && m.Revision < resizeRevision && m.Status != membership.Starting && m.UDP != "" {
			return decline(protocol.Conflict, "node %s runs an older version of tickmesh, and has fallen silent; upgrade it, or wait ten minutes", m.Name)
		}
	}
	return nil
}

// plan returns the layout after a change, or nil if that is as before, and fits the shape to it.
func (s *Store) plan(ctx context.Context, c layout.Change, members []membership.Member, shape *journal.Shape) (*layout.Layout, error) {
	l, err := s.embedded.readLayout(ctx, s.nc, true)
	if err != nil {
		return nil, fmt.Errorf("reading the store's nodes: %w", err)
	}
	nodes, err := changeNodes(l, c, members)
	if err != nil {
		return nil, err
	}
	if c.Streams == 0 && len(c.Add) > 0 {
		shape.Streams = max(shape.Streams, len(nodes))
	}
	all, err := listStreams(ctx, s.nc, append(l.Names(), l.Leaving...))
	if err != nil {
		return nil, err
	}
	next := replan(l, nodes, members, all, shape.Streams)
	shape.Parts = max(next.Most(journal.StreamNames(shape.Streams)[:shape.Streams]), schema.Shards)
	if slices.Equal(next.Names(), l.Names()) {
		return nil, nil
	}
	return next, nil
}

func changeNodes(l *layout.Layout, c layout.Change, members []membership.Member) ([]layout.Node, error) {
	nodes := slices.DeleteFunc(slices.Clone(l.Nodes), func(n layout.Node) bool { return slices.Contains(c.Remove, n.Name) })
	for _, name := range c.Remove {
		if _, alive := findMember(members, name); !alive && !l.Holds(name) {
			return nil, decline(protocol.NotFound, "remove: the store has no node %.80q", name)
		}
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(c.Add))) {
		switch m, alive := findMember(members, name); {
		case slices.Contains(c.Remove, name):
			return nil, decline(protocol.Invalid, "node %.80q is both added and removed", name)
		case l.Has(name):
		case !alive:
			return nil, decline(protocol.NotFound, "add: the cluster has no node %.80q; start it first", name)
		case m.Status != membership.Ready || l.Holds(name):
			return nil, decline(protocol.Conflict, "add: node %s is draining, or is still leaving the store", name)
		case m.Layout < l.Version:
			return nil, decline(protocol.Unavailable, "add: node %s has not followed the last change yet", name)
		default:
			nodes = append(nodes, layout.Node{Name: name})
		}
	}
	if len(nodes) < layout.Replicas || len(nodes) > layout.MaxNodes {
		return nil, decline(protocol.Invalid, "the store would have %d nodes, and needs from %d to %d", len(nodes), layout.Replicas, layout.MaxNodes)
	}
	for _, n := range nodes {
		if _, alive := findMember(members, n.Name); !alive && len(c.Add)+len(c.Remove) > 0 {
			return nil, decline(protocol.Conflict, "store node %s is away; start it, or remove it in the same change", n.Name)
		}
	}
	return nodes, nil
}

// Status asks the leaders of the metadata and of every stream.
func (s *Store) Status(ctx context.Context) (status layout.Status, err error) {
	l, members := new(layout.Layout), s.cluster.Members()
	if s.clustered() {
		if l, err = s.embedded.readLayout(ctx, s.nc, true); err != nil {
			return status, fmt.Errorf("reading the store's nodes: %w", err)
		}
	} else if s.embedded != nil {
		l = s.embedded.layout.Load()
	}
	all, err := listStreams(ctx, s.nc, append(l.Names(), l.Leaving...))
	if err != nil {
		return status, err
	}
	if s.clustered() {
		l = replan(l, l.Nodes, members, all, schema.Shards)
	}
	status = layout.Status{Nodes: append([]layout.Node{}, l.Nodes...), Leaving: l.Leaving, Settled: len(l.Leaving) == 0, AtRisk: l.AtRisk()}
	for _, m := range members {
		status.Settled = status.Settled && (m.Layout >= l.Version || m.Status != membership.Ready)
	}
	for _, name := range slices.SortedFunc(maps.Keys(all), compareStreams) {
		p := all[name]
		st := layout.StreamStatus{Name: name, Bytes: p.State.Bytes, Nodes: slices.Sorted(slices.Values(p.nodes))}
		st.Behind = slices.DeleteFunc(slices.Clone(st.Nodes), func(name string) bool { return slices.Contains(p.current, name) })
		if p.Cluster != nil {
			st.Leader = p.Cluster.Leader
		}
		if want := slices.Sorted(slices.Values(l.Streams[name])); want != nil && (p.moving() || !slices.Equal(want, st.Nodes)) {
			st.Target, status.Settled = want, false
		}
		if _, ok := journal.ShardOf(name); ok {
			status.Journals++
		}
		status.Streams = append(status.Streams, st)
	}
	return status, nil
}

// compareStreams puts the journal streams first, in order.
func compareStreams(a, b string) int {
	rank := func(name string) string {
		if shard, ok := journal.ShardOf(name); ok {
			return fmt.Sprintf("%03d", shard)
		}
		return name
	}
	return strings.Compare(rank(a), rank(b))
}
