package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/runtime/retry"
)

const (
	// agreedAfter lets gossip bring word of an existing store, or of a dissenter, before a new one is founded.
	agreedAfter = 500 * time.Millisecond
	// rerouteAfter is how long a node may be in gossip without a route before the server is told its address.
	rerouteAfter = 2 * time.Second
)

// agree publishes this node's route, and finds out which nodes hold the store. That is decided once:
// the folder remembers it, and gossip tells it to every later node.
func (e *embedded) agree(ctx context.Context, host string) error {
	if e.cfg.Expect == 1 {
		e.folder.Stores = []string{e.cfg.Name}
	} else {
		// The port is held until the server starts, so that nothing else takes it once it is gossiped.
		l, err := net.Listen("tcp", net.JoinHostPort(e.cfg.Bind, strconv.Itoa(e.cfg.RoutePort)))
		if err != nil {
			return fmt.Errorf("NATS routes: %w", err)
		}
		defer l.Close()
		e.cfg.RoutePort = l.Addr().(*net.TCPAddr).Port
		e.route = net.JoinHostPort(host, strconv.Itoa(e.cfg.RoutePort))
	}
	began, since, warned := time.Now(), time.Now(), false
	carries, single := e.folder.carries(), ""
	for e.folder.Stores == nil {
		e.cluster.Update(func(m *membership.Member) { m.Route, m.Growing = e.route, e.folder.Growing })
		others := e.cluster.Gossiped()
		proposal, growing, settled, unanimous := choose(e.cluster.Self(), e.cfg.Expect, others)
		if single = e.awaitSingle(single, others); single != "" && !settled {
			proposal, unanimous = nil, false
		}
		if carries && growing != e.cfg.Name && (settled || growing != "") {
			return errors.New("this node has a single node's streams, and only new nodes with empty folders can join those; " +
				"correct --join, or start it with --expect 1 (see docs/concepts/storage.md)")
		} else if !carries && growing == e.cfg.Name {
			return errors.New("the other nodes wait for the streams that this node had, and its folder is empty; " +
				"restore it, or start them all with empty folders")
		}
		if !unanimous || !slices.Equal(proposal, e.cluster.Self().Proposed) {
			since = time.Now()
		}
		if settled || time.Since(since) > agreedAfter {
			e.folder.Stores, e.folder.Growing = proposal, growing
			break
		}
		e.cluster.Update(func(m *membership.Member) { m.Proposed = proposal })
		if !warned && time.Since(began) > 10*time.Second {
			warned = true
			e.cfg.Log.Warn("waiting for nodes to form the store; check --join", "expect", e.cfg.Expect, "found", len(others)+1)
		}
		if err := e.cluster.Err(); err != nil {
			return err
		}
		if !retry.Sleep(ctx, 50*time.Millisecond) {
			return fmt.Errorf("waiting for %d nodes to form the store, found %d: %w", e.cfg.Expect, len(others)+1, ctx.Err())
		}
	}
	if len(e.folder.Stores) != e.cfg.Expect {
		return fmt.Errorf("the cluster of %v runs with --expect %d, not %d; see docs/concepts/storage.md",
			e.folder.Stores, len(e.folder.Stores), e.cfg.Expect)
	}
	if err := e.checkStores(); err != nil {
		return err
	}
	e.cluster.Update(func(m *membership.Member) {
		m.Route, m.Proposed, m.Stores, m.Growing = e.route, nil, e.folder.Stores, e.folder.Growing
	})
	return nil
}

// awaitSingle returns the single node that this one has met, until that is back as a member of a cluster. No store is
// founded meanwhile, since it would leave that node's streams out.
func (e *embedded) awaitSingle(single string, others []membership.Member) string {
	for _, m := range others {
		if len(m.Stores) == 1 && single == "" {
			e.cfg.Log.Warn("waiting for a single node to be restarted with --expect 3, which brings its matches into this cluster", "node", m.Name)
			return m.Name
		} else if m.Name == single && m.Route != "" {
			return ""
		}
	}
	return single
}

// choose returns the store's founders if any node knows them, and the single node whose streams it is taking in. Otherwise
// it proposes that node and the first others by name, from different failure domains if it can. It reports whether all
// the others propose the same.
func choose(self membership.Member, expect int, others []membership.Member) (stores []string, growing string, settled, unanimous bool) {
	candidates := []membership.Member{self}
	for _, m := range others {
		if len(m.Stores) > 1 {
			return m.Stores, m.Growing, true, true
		}
		if m.Route != "" {
			candidates = append(candidates, m)
		}
	}
	slices.SortFunc(candidates, func(a, b membership.Member) int {
		return cmp.Or(len(b.Growing)-len(a.Growing), membership.ByName(a, b))
	})
	if growing = candidates[0].Growing; len(candidates) < expect {
		return nil, growing, false, false
	}
	var chosen []membership.Member
	for len(chosen) < expect {
		i := max(slices.IndexFunc(candidates, func(m membership.Member) bool { return !slices.ContainsFunc(chosen, m.SharesDomain) }), 0)
		chosen, stores = append(chosen, candidates[i]), append(stores, candidates[i].Name)
		candidates = slices.Delete(candidates, i, i+1)
	}
	slices.Sort(stores)
	dissents := func(m membership.Member) bool { return m.Route != "" && !slices.Equal(m.Proposed, stores) }
	return stores, growing, false, !slices.ContainsFunc(others, dissents)
}

// checkStores finds two stores in one gossip, whose nodes would see each other but not each other's matches.
// It is the younger node that fails.
func (e *embedded) checkStores() error {
	self := e.cluster.Self()
	for _, m := range e.cluster.Gossiped() {
		if len(m.Stores) > 0 && !slices.Equal(m.Stores, e.folder.Stores) && m.Started <= self.Started {
			return fmt.Errorf("the store of node %s is on %v, and this node's on %v; nodes share a store only with "+
				"--expect 3 and folders of the same cluster, or with --nats-url (see docs/concepts/storage.md)", m.Name, m.Stores, e.folder.Stores)
		}
	}
	return nil
}

// gossipedRoutes returns the routes of the other nodes of this store, those that hold it first.
func (e *embedded) gossipedRoutes() []string {
	var stores, rest []string
	for _, m := range e.cluster.Gossiped() {
		switch {
		case m.Route == "" || m.Route == e.route || len(m.Stores) > 0 && !slices.Equal(m.Stores, e.folder.Stores):
		case e.layout.Load().Holds(m.Name):
			stores = append(stores, m.Route)
		default:
			rest = append(rest, m.Route)
		}
	}
	return append(stores, rest...)
}

// maintainRoutes tells the server of nodes that it has not found by itself. That is rare, since a starting node
// calls the others and servers introduce each other, and a reload is too heavy to do for every change.
func (e *embedded) maintainRoutes() {
	e.reloading.Lock()
	defer e.reloading.Unlock()
	others := e.cluster.Gossiped()
	if e.server.NumRemotes() >= len(others) {
		e.unrouted = nil
		return
	}
	routez, err := e.server.Routez(nil)
	if err != nil {
		return
	}
	wanted, unrouted, reload := e.gossipedRoutes(), map[string]time.Time{}, false
	for _, m := range others {
		if !slices.Contains(wanted, m.Route) || slices.Contains(e.routes, m.Route) ||
			slices.ContainsFunc(routez.Routes, func(r *server.RouteInfo) bool { return r.RemoteName == m.Name }) {
			continue
		}
		since, ok := e.unrouted[m.Route]
		if !ok {
			since = time.Now()
		}
		// A node that was killed stays in gossip for a while, but does not take a call.
		unrouted[m.Route], reload = since, reload || time.Since(since) > rerouteAfter && answers(m.Route)
	}
	e.unrouted = unrouted
	if !reload {
		return
	}
	before := e.routes
	e.routes = wanted
	if err := e.reload(e.server.JetStreamEnabled()); err != nil {
		e.routes, e.unrouted = before, nil
		e.cfg.Log.Warn("could not add a NATS route", "err", err)
	}
}

func answers(address string) bool {
	conn, err := net.DialTimeout("tcp", address, pingEvery)
	return err == nil && conn.Close() == nil
}
