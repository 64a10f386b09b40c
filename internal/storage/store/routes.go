package store

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// rerouteAfter is how long a node may be in gossip without a route before the server is told its address.
const rerouteAfter = 2 * time.Second

// reserveRoute holds the route's port until the server starts, so that nothing else takes it once it is gossiped.
func (e *embedded) reserveRoute(host string) (release func(), err error) {
	if e.cfg.Expect == 1 {
		return func() {}, nil
	}
	l, err := net.Listen("tcp", net.JoinHostPort(e.cfg.Bind, strconv.Itoa(e.cfg.RoutePort)))
	if err != nil {
		return nil, fmt.Errorf("NATS routes: %w", err)
	}
	e.cfg.RoutePort = l.Addr().(*net.TCPAddr).Port
	e.route = net.JoinHostPort(host, strconv.Itoa(e.cfg.RoutePort))
	return func() { _ = l.Close() }, nil
}

// gossipedRoutes returns the routes of the other nodes of this store, those that hold it first.
func (e *embedded) gossipedRoutes() []string {
	var stores, rest []string
	for _, m := range e.cluster.Gossiped() {
		switch {
		case m.Route == "" || m.Route == e.route || e.foreign(m):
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
