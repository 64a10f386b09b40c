package store

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/runtime/retry"
	"github.com/tickmesh/tickmesh/internal/storage/store/layout"
)

// NATS waits 4 to 9 s for a silent leader. The cluster knows of a death within half a second, so it calls the
// election itself. NATS's own timers stay as they are: shorter ones would depose a leader that is only slow, or
// one of an earlier release, whose idle streams are silent for up to 2 s. A call only starts Raft's own campaign,
// 100 to 800 ms later, and any message from the leader meanwhile cancels it.

const (
	watchEvery = 50 * time.Millisecond
	// firstRetry outlasts the delay of a campaign, which another call would start afresh.
	firstRetry = 850 * time.Millisecond
	// lastRetry leaves a store that is too slow for quick elections to NATS's own timers.
	lastRetry = 10 * time.Second
	metaGroup = "_meta_"
)

// raftGroup is what elections needs of a server.RaftNode.
type raftGroup interface {
	GroupLeader() string
	HadPreviousLeader() bool
	Term() uint64
	Peers() []*server.Peer
	Campaign() error
}

// elections decides when to call an election. It reads no clock.
type elections struct {
	nodes   map[string]storeNode // by name
	pending map[string]*election // by group
}

// storeNode is what is known of another store node's process.
type storeNode struct {
	address   string
	dead      bool
	restarted time.Time // when this process was seen to replace another
}

type election struct {
	term  uint64
	since time.Time // the last call, or the start of the term
	wait  time.Duration
}

func newElections() *elections {
	return &elections{nodes: map[string]storeNode{}, pending: map[string]*election{}}
}

func (e *embedded) watchLeaders(ctx context.Context) {
	groups, err := raftGroups(e.server)
	if err != nil {
		e.cfg.Log.Warn("after a store node's death, commands and key events will wait 4 to 9 s for an election", "err", err)
		return
	}
	watch, names := newElections(), map[string]string{}
	var followed *layout.Layout
	var others []string
	for retry.Sleep(ctx, e.watchPeriod()) {
		if l := e.layout.Load(); l != followed {
			followed, names = l, nil
			others = slices.DeleteFunc(append(l.Names(), l.Leaving...), func(name string) bool { return name == e.cfg.Name })
		}
		// Alone, a node cannot win, and its higher term would depose the leader when it is heard again.
		if !e.stores() || !slices.ContainsFunc(e.cluster.Heard(), func(name string) bool { return slices.Contains(others, name) }) {
			clear(watch.pending)
			continue
		}
		if len(names) < len(others) {
			names = e.peerNames()
		}
		now, all := time.Now(), groups()
		watch.see(now, others, e.cluster.Members())
		maps.DeleteFunc(watch.pending, func(name string, _ *election) bool { return all[name] == nil })
		for name, group := range all {
			if watch.due(now, name, group, names) {
				e.cfg.Log.Debug("calling an election", "group", name)
				_ = group.Campaign() // it fails only if this node has just won
			}
		}
	}
}

// watchPeriod lets a node without replicas sleep.
func (e *embedded) watchPeriod() time.Duration {
	if e.stores() {
		return watchEvery
	}
	return time.Second
}

// peerNames returns the names of the other store nodes that the server has met, by their ids in Raft.
func (e *embedded) peerNames() map[string]string {
	names := map[string]string{}
	if status := e.server.Raftz(&server.RaftzOptions{GroupFilter: metaGroup}); status != nil {
		for _, groups := range *status {
			for id, peer := range groups[metaGroup].Peers {
				if peer.Name != "" {
					names[id] = peer.Name
				}
			}
		}
	}
	return names
}

// see takes in which of the store nodes are alive. One that has never been seen is not dead.
func (w *elections) see(now time.Time, stores []string, alive []membership.Member) {
	for _, name := range stores {
		n := w.nodes[name]
		i := slices.IndexFunc(alive, func(m membership.Member) bool { return m.Name == name })
		n.dead = i < 0 && n.address != ""
		if i >= 0 && alive[i].Address() != n.address {
			if n.address != "" {
				n.restarted = now
			}
			n.address = alive[i].Address()
		}
		w.nodes[name] = n
	}
}

// due reports whether to call an election in a group: at once if its leader has died, and again whenever one
// has come to nothing, as when the vote was split.
func (w *elections) due(now time.Time, name string, group raftGroup, names map[string]string) bool {
	leader := group.GroupLeader()
	// A node that has just started knows of no leader until the next heartbeat, though there may be one.
	orphaned := leader == "" && group.HadPreviousLeader() || leader != "" && w.gone(group, leader, names[leader])
	if !orphaned {
		delete(w.pending, name)
		return false
	}
	p, term := w.pending[name], group.Term()
	switch {
	case p == nil:
		w.pending[name] = &election{term: term, since: now, wait: firstRetry}
		return leader != "" // without one, a vote is under way already
	case p.term != term:
		p.term, p.since = term, now
	case now.Sub(p.since) >= p.wait && p.wait < lastRetry:
		p.since, p.wait = now, 2*p.wait
		return true
	}
	return false
}

// gone reports whether the process that a group last heard from as its leader has died.
func (w *elections) gone(group raftGroup, id, name string) bool {
	n := w.nodes[name]
	return n.dead || !n.restarted.IsZero() &&
		slices.ContainsFunc(group.Peers(), func(p *server.Peer) bool { return p.ID == id && p.Last.Before(n.restarted) })
}
