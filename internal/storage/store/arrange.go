package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/runtime/retry"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/store/layout"
)

// The node that leads the store's metadata brings the replicas to where the layout has them. Each pass starts from what
// NATS reports and keeps nothing, so any node can go on from any point. NATS makes each move: it adds the new replica,
// lets it catch up, and only then drops the old one.

const (
	// maxMoves streams are copied at once.
	maxMoves = 4
	// restFor is the time between two passes that find nothing to do.
	restFor = 5 * time.Second
)

// peerID is the name by which Raft knows a node. Unlike the node's own name, it is reported for one that is away too.
func peerID(name string) string {
	const digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	sum := sha256.Sum256([]byte(name))
	for i, b := range sum[:8] {
		sum[i] = digits[int(b)%len(digits)]
	}
	return string(sum[:8])
}

// nodeTag lets a request to NATS name one server. Tags ignore case, and names do not.
func nodeTag(name string) string { return "node:" + hex.EncodeToString([]byte(name)) }

// A placed is a stream, and where its replicas are.
type placed struct {
	*server.StreamInfo
	nodes   []string // its leader first, if it has one
	current []string // those of them that are up to date
	coming  []string // all that it will have, during a move
}

func (p placed) moving() bool { return p.Cluster != nil && p.Cluster.Desired != nil }

func (p placed) involves(name string) bool {
	return slices.Contains(p.nodes, name) || slices.Contains(p.coming, name)
}

// place reads a stream's replicas. Names are those that NATS may have forgotten.
func place(info *server.StreamInfo, names []string) placed {
	p := placed{StreamInfo: info}
	name := func(id, reported string) string {
		if i := slices.IndexFunc(names, func(name string) bool { return peerID(name) == id }); i >= 0 {
			return names[i]
		}
		return reported
	}
	if info.Cluster == nil {
		return p
	}
	if leader := info.Cluster.Leader; leader != "" {
		p.nodes, p.current = []string{leader}, []string{leader}
	}
	for _, r := range info.Cluster.Replicas {
		p.nodes = append(p.nodes, name(r.Peer, r.Name))
		// A busy stream's followers are nearly always a few records behind.
		if info.Cluster.Leader != "" && !r.Offline && (r.Current || r.Lag < 64) && r.Active > 0 && r.Active < 3*time.Second {
			p.current = append(p.current, name(r.Peer, r.Name))
		}
	}
	if p.moving() {
		for _, r := range info.Cluster.Desired.Replicas {
			p.coming = append(p.coming, name(r.Peer, r.Name))
		}
	}
	return p
}

// listStreams returns every stream by name, or an error. An outside NATS has no names of nodes, and may have others' streams.
func listStreams(ctx context.Context, nc *nats.Conn, names []string) (map[string]placed, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*apiTimeout)
	defer cancel()
	all := map[string]placed{}
	foreign := func(stream string) bool { return names == nil && !strings.HasPrefix(stream, "TICKMESH_") }
	for offset := 0; ; {
		var page server.JSApiStreamListResponse
		request := server.JSApiStreamListRequest{ApiPagedRequest: server.ApiPagedRequest{Offset: offset}}
		if err := journal.CallJetStream(ctx, nc, "STREAM.LIST", request, &page); err != nil {
			return nil, fmt.Errorf("listing the streams: %w", err)
		}
		if missing := slices.DeleteFunc(page.Missing, foreign); len(missing) > 0 {
			return nil, fmt.Errorf("the streams %v do not answer", missing)
		}
		for _, info := range page.Streams {
			if !foreign(info.Config.Name) {
				all[info.Config.Name] = place(info, names)
			}
		}
		if offset += len(page.Streams); offset >= page.Total || len(page.Streams) == 0 {
			return all, nil
		}
	}
}

// replan is Layout.Plan for the streams that exist, and for at least so many journal streams.
func replan(l *layout.Layout, nodes []layout.Node, members []membership.Member, all map[string]placed, count int) *layout.Layout {
	nodes = slices.Clone(nodes)
	for i, n := range nodes {
		if m, alive := findMember(members, n.Name); alive {
			nodes[i].Zone = m.Zone
		}
	}
	actual, others := map[string][]string{}, []string{}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		actual[name] = all[name].nodes
		if shard, ok := journal.ShardOf(name); ok {
			count = max(count, shard+1)
		} else if all[name].Config.Replicas == layout.Replicas {
			others = append(others, name)
		}
	}
	return l.Plan(nodes, actual, journal.StreamNames(count)[:count], others)
}

func findMember(members []membership.Member, name string) (membership.Member, bool) {
	i := slices.IndexFunc(members, func(m membership.Member) bool { return m.Name == name })
	if i < 0 {
		return membership.Member{}, false
	}
	return members[i], true
}

// keepArranged runs until ctx ends.
func (e *embedded) keepArranged(ctx context.Context, nc *nats.Conn) {
	var restUntil, warnAt time.Time
	var rested uint64
	for wait := time.Second; retry.Sleep(ctx, wait); {
		version := e.layout.Load().Version
		if version == 0 || !e.server.JetStreamIsLeader() || version == rested && time.Now().Before(restUntil) {
			wait, warnAt = time.Second, time.Now().Add(time.Minute)
			continue
		}
		busy, err := e.arrange(ctx, nc)
		switch wait = maintainEvery; {
		case err == nil && !busy:
			rested, restUntil = version, time.Now().Add(restFor)
		case err != nil && time.Now().After(warnAt):
			warnAt = time.Now().Add(time.Minute)
			e.cfg.Log.Warn("the store's replicas are not where they should be yet; `tickmesh store` shows them", "err", err)
		case err != nil:
			e.cfg.Log.Debug("arranging the store", "err", err)
		}
	}
}

// An arrangement is one pass.
type arrangement struct {
	*embedded
	plan    *layout.Layout
	streams map[string]placed
	members []membership.Member
	meta    server.RaftNode
	system  *nats.Conn
}

// arrange makes one pass, and reports whether anything was left to do.
func (e *embedded) arrange(ctx context.Context, nc *nats.Conn) (busy bool, err error) {
	a := arrangement{embedded: e, members: e.cluster.Members()}
	l, err := e.readLayout(ctx, nc, true)
	if err != nil {
		return true, err
	}
	if a.streams, err = listStreams(ctx, nc, append(l.Names(), l.Leaving...)); err != nil {
		return true, err
	}
	groups, err := raftGroups(e.server)
	if err != nil {
		return true, err
	}
	if a.meta = groups()[metaGroup]; a.meta == nil || a.meta.ID() != peerID(e.cfg.Name) {
		return true, errors.New("nats-server does not name its peers as this version of tickmesh expects")
	}
	a.plan = replan(l, l.Nodes, a.members, a.streams, schema.Shards)
	a.plan.Leaving = slices.DeleteFunc(a.plan.Leaving, func(name string) bool { return !a.votes(name) && !a.involved(name) })
	if !a.plan.Equal(l) {
		defer e.layoutChanged()
		return true, writeLayout(ctx, nc, a.plan)
	}
	if a.system, err = e.connectSystem(); err != nil {
		return true, err
	}
	defer a.system.Close()
	joining, errJoin := a.admit()
	moving, errMove := a.move(ctx)
	leaving, errLeave := a.dismiss(ctx)
	return joining || moving || leaving, errors.Join(errJoin, errMove, errLeave)
}

// votes reports whether a node is a member of the metadata's Raft group.
func (a *arrangement) votes(name string) bool {
	return slices.ContainsFunc(a.meta.Peers(), func(p *server.Peer) bool { return p.ID == peerID(name) })
}

func (a *arrangement) involved(name string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(a.streams)), func(p placed) bool { return p.involves(name) })
}

// admit is for a node that has left the store lately. NATS admits any other by itself, and this one after five minutes.
func (a *arrangement) admit() (busy bool, err error) {
	for _, name := range a.plan.Names() {
		if m, _ := findMember(a.members, name); !a.votes(name) && m.Layout == a.plan.Version {
			return true, a.meta.ProposeAddPeer(peerID(name))
		}
		busy = busy || !a.votes(name)
	}
	return busy, nil
}

func (a *arrangement) move(ctx context.Context) (busy bool, err error) {
	moves, online := 0, a.server.JetStreamClusterPeers()
	for _, p := range a.streams {
		if p.moving() {
			moves++
		}
	}
	for _, stream := range slices.Sorted(maps.Keys(a.streams)) {
		p, want := a.streams[stream], a.plan.Streams[stream]
		if want == nil { // somebody has made it by hand, so any node will do
			want = a.plan.Names()
		}
		from := slices.DeleteFunc(slices.Clone(p.nodes), func(name string) bool { return slices.Contains(want, name) })
		to := slices.DeleteFunc(slices.Clone(want), func(name string) bool { return slices.Contains(p.nodes, name) || !slices.Contains(online, name) })
		busy = busy || p.moving() || len(from) > 0
		if p.moving() || len(from) == 0 || len(to) == 0 || len(p.current) < p.Config.Replicas || moves >= maxMoves {
			continue
		}
		moves++
		request := server.JSApiMetaServerStreamMoveRequest{Server: from[len(from)-1], Tags: []string{nodeTag(to[0])}}
		if failed := api(ctx, a.system, "ACCOUNT.STREAM.MOVE."+account+"."+stream, request, nil); failed != nil {
			err = errors.Join(err, fmt.Errorf("moving %s from %s to %s: %w", stream, request.Server, to[0], failed))
		}
	}
	return busy, err
}

// dismiss takes one node that is not in the layout out of the metadata's group. It may be one that came back after it was removed.
func (a *arrangement) dismiss(ctx context.Context) (busy bool, err error) {
	names := a.peerNames()
	for _, name := range append(a.plan.Names(), a.plan.Leaving...) {
		names[peerID(name)] = name
	}
	for _, peer := range a.meta.Peers() {
		name := names[peer.ID]
		if a.plan.Has(name) {
			continue
		}
		busy = true
		_, alive := findMember(a.members, name)
		alive = alive && slices.Contains(a.server.JetStreamClusterPeers(), name) // its JetStream may have stopped
		switch {
		case a.involved(name) && alive: // its replicas are moved first
		case a.involved(name) && !a.dispensable(name):
			err = fmt.Errorf("node %s is away, and a stream of its lacks two other replicas that are up to date", name)
		case name == a.cfg.Name:
			if successors := a.successors(); len(successors) > 0 {
				return true, api(ctx, a.system, "META.LEADER.STEPDOWN", prefer(successors[0]), nil)
			}
		default:
			return true, api(ctx, a.system, "SERVER.REMOVE", server.JSApiMetaServerRemoveRequest{Peer: peer.ID}, nil)
		}
	}
	return busy, err
}

// dispensable reports whether each stream has a majority without a node. Otherwise NATS would go on from a replica that may be behind.
func (a *arrangement) dispensable(name string) bool {
	for _, p := range a.streams {
		others := slices.DeleteFunc(slices.Clone(p.current), func(other string) bool { return other == name })
		if p.involves(name) && len(others) <= len(p.nodes)/2 {
			return false
		}
	}
	return true
}
