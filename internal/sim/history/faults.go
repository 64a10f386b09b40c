package history

import (
	"context"
	"fmt"
	"time"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/core"
	"github.com/tickmesh/tickmesh/internal/sim"
	"github.com/tickmesh/tickmesh/internal/sim/network"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
)

// A fault strikes a node, or something near it, for a while. It returns what to say of that.
type fault func(h *history, n *sim.Node, d time.Duration) string

// faults lists the common ones more than once.
var faults = []fault{
	crash, crash, crash, powerFailure, pause, pause, drain, drain, handOver, handOver, rebalance,
	isolate, isolate, oneWay, oneWay, oneLink, slowLink, clockJump, wrongDate, leaderFails, slowDisks, playerTrouble, playerTrouble,
}

func (h *history) planFaults() {
	h.Network.Loss, h.Store.Loss, h.Network.Jitter = pick(h, 0, 0, 0.002, 0.03), pick(h, 0, 0, 0.01), pick(h, 0, 2*ms)
	for range 3 + h.Rand().IntN(4) {
		at := h.Between(0, h.length)
		h.After(at, func() { h.strike(h.victim()) })
		if h.Chance(0.25) { // a second while the first is being noticed
			h.After(min(at+h.Between(0, 600*ms), h.length), func() { h.strike(h.victim()) })
		}
	}
	amid := h.Rand().IntN(3)
	h.OnMove = func(from, to *sim.Node) {
		h.moves++
		if amid > 0 && h.Chance(0.5) { // between the player's two connections
			amid--
			h.After(h.Between(0, 400*ms), func() { h.strike(pick(h, from, to)) })
		}
	}
	during := h.Rand().IntN(3)
	h.OnClaim = func(n *sim.Node) {
		if during > 0 && h.Chance(0.5) {
			during--
			h.After(pick(h, 0, h.Between(0, 100*ms)), func() { h.strike(n) })
		}
	}
}

// victim is as often a match's owner as any node, and as often the queue's as either.
func (h *history) victim() *sim.Node {
	if h.queueing && h.Chance(0.5) {
		return h.QueueOwner()
	}
	return pick(h, pick(h, h.matches...).Owner(), pick(h, h.Nodes...))
}

func (h *history) strike(n *sim.Node) {
	if h.over {
		return
	}
	d := h.Between(50*ms, 3*time.Second)
	if h.Chance(0.02) { // longer than a zone ticks without its journal, and than a deposed leader's doubt
		d = h.Between(10*time.Second, 20*time.Second)
	}
	d = d.Round(ms)
	h.faults, h.calmAt = h.faults+1, max(h.calmAt, h.Now()+d)
	h.Note("FAULT", "%s", pick(h, faults...)(h, n, d))
}

func crash(h *history, n *sim.Node, d time.Duration) string {
	power := h.Chance(0.5)
	n.Crash(d, power)
	return fmt.Sprintf("%s crashes, for %v; its machine does too: %v", n.Name, d, power)
}

func powerFailure(h *history, _ *sim.Node, d time.Duration) string {
	for _, n := range h.Nodes {
		n.Crash(h.Between(d/2, d), true)
	}
	for host := len(h.Nodes); host < h.Network.Hosts(); host++ {
		h.crashReplica(network.Host(host), d)
	}
	return fmt.Sprintf("every machine loses power, for up to %v", d)
}

func (h *history) crashReplica(host network.Host, d time.Duration) {
	h.Store.Crash(host)
	h.After(d, func() { h.Store.Restart(host) })
}

func pause(h *history, n *sim.Node, d time.Duration) string {
	clockStops := h.Chance(0.3)
	n.Pause(d, clockStops)
	return fmt.Sprintf("%s is paused for %v; its clock is too: %v", n.Name, d, clockStops)
}

func drain(_ *history, n *sim.Node, d time.Duration) string {
	n.Drain(d)
	return fmt.Sprintf("%s is drained, and then stays down for %v", n.Name, d)
}

func handOver(h *history, _ *sim.Node, _ time.Duration) string {
	m := pick(h, h.matches...)
	m.HandOver()
	return fmt.Sprintf("%s is asked to hand a match over", m.Owner().Name)
}

func rebalance(h *history, _ *sim.Node, _ time.Duration) string {
	sim.Call(h.Cluster, func(ctx context.Context, node *core.Core) (api.Rebalanced, error) {
		return node.Admin.Rebalance(ctx, "", struct{}{})
	}, func(api.Rebalanced, error) {})
	return "an operator asks for a rebalance"
}

// closeLink returns a way to close links, and its name.
func (h *history) closeLink() (func(from, to network.Host, d time.Duration), string) {
	if h.Chance(0.5) {
		return h.Network.Stall, "held back"
	}
	return h.Network.Cut, "lost"
}

func isolate(h *history, n *sim.Node, d time.Duration) string {
	closeLink, how := h.closeLink()
	for other := range network.Host(h.Network.Hosts()) {
		closeLink(n.Host, other, d)
		closeLink(other, n.Host, d)
	}
	players := h.Chance(0.3)
	if players {
		n.CutPlayers(d)
	}
	return fmt.Sprintf("all to and from %s is %s for %v; its players' packets are lost: %v", n.Name, how, d, players)
}

func oneWay(h *history, n *sim.Node, d time.Duration) string {
	closeLink, how := h.closeLink()
	way := pick(h, "to", "from")
	for other := range network.Host(h.Network.Hosts()) {
		if way == "to" {
			closeLink(other, n.Host, d)
		} else {
			closeLink(n.Host, other, d)
		}
	}
	return fmt.Sprintf("all %s %s is %s for %v", way, n.Name, how, d)
}

func (h *history) otherHost(n *sim.Node) network.Host {
	hosts := h.Network.Hosts()
	return network.Host((int(n.Host) + 1 + h.Rand().IntN(hosts-1)) % hosts)
}

func oneLink(h *history, n *sim.Node, d time.Duration) string {
	closeLink, how := h.closeLink()
	other, both := h.otherHost(n), h.Chance(0.5)
	closeLink(n.Host, other, d)
	if both {
		closeLink(other, n.Host, d)
	}
	return fmt.Sprintf("all from %s to host %d is %s for %v; the other way too: %v", n.Name, other, how, d, both)
}

func slowLink(h *history, n *sim.Node, d time.Duration) string {
	other, by := h.otherHost(n), h.Between(20*ms, 600*ms).Round(ms)
	h.Network.Slow(n.Host, other, by, d)
	return fmt.Sprintf("all from %s to host %d is %v late, for %v", n.Name, other, by, d)
}

func clockJump(_ *history, n *sim.Node, d time.Duration) string {
	n.JumpClock(d)
	return fmt.Sprintf("the clock of %s jumps %v ahead", n.Name, d)
}

func wrongDate(h *history, n *sim.Node, d time.Duration) string {
	by := h.Between(-30*time.Second, 30*time.Second).Round(ms)
	n.SetDate(by)
	h.After(d, func() { n.SetDate(0) })
	return fmt.Sprintf("the date of %s is out by %v, for %v", n.Name, by, d)
}

func leaderFails(h *history, _ *sim.Node, d time.Duration) string {
	id := pick(h, h.matches...).ID()
	stream := pick(h, schema.EventStream, schema.StreamName(pick(h, schema.Shard(id), schema.Choose(id, h.Streams()))))
	host, led := h.Store.Leader(stream)
	switch {
	case !led:
		return stream + " has no leader already"
	case h.Chance(0.5):
		h.Partition(d, host)
		return fmt.Sprintf("host %d, which leads %s, is cut off for %v", host, stream, d)
	case int(host) < len(h.Nodes):
		h.Nodes[host].Crash(d, true)
	default:
		h.crashReplica(host, d)
	}
	return fmt.Sprintf("host %d, which leads %s, loses power for %v", host, stream, d)
}

func slowDisks(h *history, _ *sim.Node, d time.Duration) string {
	h.Store.StallDisks(d)
	return fmt.Sprintf("no disk syncs for %v", d)
}

func playerTrouble(h *history, _ *sim.Node, d time.Duration) string {
	m := pick(h, h.matches...)
	if len(m.Clients) == 0 {
		return m.ID() + " has no player to trouble yet"
	}
	c := pick(h, m.Clients...)
	who := c.Name() + " of " + m.ID()
	switch h.Rand().IntN(6) {
	case 0:
		m.Kick(c)
		return who + " is kicked"
	case 1:
		c.Leave()
		return who + " leaves"
	case 2, 3:
		c.Hold(d)
		return fmt.Sprintf("the packets of %s are held back for %v", who, d)
	}
	c.Cut(d)
	return fmt.Sprintf("the packets of %s are lost for %v", who, d)
}
