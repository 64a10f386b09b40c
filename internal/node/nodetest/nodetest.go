// Package nodetest runs real nodes on loopback, inside a test's own process.
package nodetest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/testkit"
)

// Cluster is nodes that are ready, and a client of their API.
type Cluster struct {
	api.Client
	Nodes []*node.Node
}

// Start runs nodes named n1, n2 and so on until the test ends. Every one has the settings given, but only
// the first has their Data.
func Start(t testing.TB, size int, base node.Config, games ...game.Game) *Cluster {
	t.Helper()
	base.Expect, base.Log = size, testkit.Logger(t, slog.LevelWarn)
	gossip := make([]int, size)
	for i := 0; i < size && size > 1; i++ {
		gossip[i] = testkit.FreePort(t)
		base.Join = append(base.Join, fmt.Sprintf("127.0.0.1:%d", gossip[i]))
	}
	c, errs := &Cluster{Nodes: make([]*node.Node, size)}, make([]error, size)
	var starts sync.WaitGroup
	ctx, giveUp := context.WithCancel(t.Context()) // the others would wait for ever for a node that has failed
	t.Cleanup(giveUp)
	for i := range size {
		config := node.Throwaway(base)
		config.Name, config.Data, config.GossipPort = fmt.Sprintf("n%d", i+1), t.TempDir(), gossip[i]
		if i == 0 && base.Data != "" {
			config.Data = base.Data
		}
		if size > 1 && base.RoutePort == 0 { // one that the system picks could go to another test's connection before NATS binds it
			config.RoutePort = testkit.FreePort(t)
		}
		starts.Go(func() {
			if c.Nodes[i], errs[i] = node.Start(ctx, config, games); errs[i] != nil {
				giveUp()
			}
		})
	}
	starts.Wait()
	t.Cleanup(func() {
		for _, n := range c.Nodes {
			if n != nil {
				_ = n.Close() // the test may have closed it
			}
		}
	})
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
	c.Conn = testkit.DialNATS(t, c.Nodes[0].NATSURL())
	AwaitAcquaintance(t, c.Nodes...)
	return c
}

// MoveAway has a match run on another node than the one named.
func (c *Cluster) MoveAway(t testing.TB, match, from string) {
	t.Helper()
	i := slices.IndexFunc(c.Nodes, func(n *node.Node) bool { return n.Name() == from })
	testkit.Await(t, "the match to leave "+from, func() bool {
		c.Nodes[i].HandOver(match, c.Nodes[(i+1)%len(c.Nodes)])
		return Insist(t, c.Get, match).Node != from
	})
}

// AwaitAcquaintance waits until each node has heard that all are ready. Until then, matches and players
// go to fewer of them.
func AwaitAcquaintance(t testing.TB, nodes ...*node.Node) {
	t.Helper()
	testkit.Await(t, "the nodes to hear of each other", func() bool {
		return !slices.ContainsFunc(nodes, func(n *node.Node) bool { return n.ReadyNodes() < len(nodes) })
	})
}

// Passing reports whether a failure is one that a busy machine can cause, and that passes: the manual
// says to repeat the request, or no node has CPU to spare for a new match.
func Passing(err error) bool {
	return api.Transient(err) || api.Code(err) == protocol.Full && api.LimitOf(err) != protocol.LimitSeats
}

// Try repeats a request while its failure is Passing, within the limits of a testkit.Outage. The first
// tries are short, since one may have gone to a node that has died.
func Try[Request, Reply any](t testing.TB, call func(context.Context, Request) (Reply, error), request Request) (Reply, error) {
	t.Helper()
	var outage testkit.Outage
	for limit := 2 * time.Second; ; {
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		reply, err := call(ctx, request)
		cancel()
		unanswered := errors.Is(err, context.DeadlineExceeded)
		if !unanswered && !Passing(err) || !outage.Repeat(t, err.Error(), api.Code(err) == protocol.Full) {
			return reply, err
		}
		if unanswered {
			limit *= 2
		}
	}
}

// Insist is Try for a request that must succeed.
func Insist[Request, Reply any](t testing.TB, call func(context.Context, Request) (Reply, error), request Request) Reply {
	t.Helper()
	reply, err := Try(t, call, request)
	if err != nil {
		t.Fatalf("%+v: %v", request, err)
	}
	return reply
}

// Kick removes a player, and returns the match. A kick that is slow is repeated, and
// may then find the player gone. One that is quick has no such excuse.
func Kick(t testing.TB, c api.Client, match, player string) api.Match {
	t.Helper()
	const slow = 400 * time.Millisecond // the least that a takeover takes
	began := time.Now()
	m, err := Try(t, c.Kick, api.Kick{ID: match, Player: player})
	if api.Code(err) == protocol.NotFound && time.Since(began) > slow {
		return Insist(t, c.Get, match)
	} else if err != nil {
		t.Fatalf("the kick of %s: %v", player, err)
	}
	return m
}
