package sim

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/cluster"
	"github.com/tickmesh/tickmesh/cluster/capacity"
	"github.com/tickmesh/tickmesh/internal/core"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/sim/clock"
	"github.com/tickmesh/tickmesh/internal/sim/network"
	"github.com/tickmesh/tickmesh/internal/sim/store"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
)

const (
	// maxLoad is a node's limit of matches, and of connections.
	maxLoad      = 256
	drainTimeout = 30 * time.Second
	maxNodeDrift = 20e-6
)

// Node is a machine that runs one node's process at a time.
type Node struct {
	Name string
	Host network.Host

	cluster      *Cluster
	addr         netip.AddrPort
	run          *run
	offlineUntil time.Duration // for players
}

// A run is one process of a node, from its start to its death.
type run struct {
	*clock.Process
	node    *Node
	nats    *network.Conn
	gossip  *network.Gossip
	members *cluster.Cluster
	core    *core.Core // nil while it starts
	socket  nodeSocket

	downtime    time.Duration // after its drain
	disturbedAt time.Duration // when it last ran again after a pause, or its clock jumped
}

func newNode(c *Cluster, index int) *Node {
	addr := netip.AddrPortFrom(netip.AddrFrom4([4]byte{192, 0, 2, byte(index%250 + 1)}), uint16(7450+index/250))
	return &Node{Name: fmt.Sprint("node", index), Host: network.Host(index), cluster: c, addr: addr}
}

// start begins a process, whose clock reads a given time.
func (n *Node) start(reading time.Duration) {
	c := n.cluster
	drift := (2*c.Rand().Float64() - 1) * maxNodeDrift
	p := c.NewProcess(Clock{Offset: reading - c.Now(), Drift: drift})
	p.Lag = c.config.Lag
	self := membership.Member{Name: n.Name, Incarnation: p.Random(), Started: p.Wall().UnixMilli(), Status: membership.Starting,
		UDP: n.addr.String(), Games: map[string][]string{}}
	if c.config.Locate != nil {
		self.Zone, self.Region = c.config.Locate(int(n.Host))
	}
	games := c.config.Games
	if c.config.GamesOf != nil {
		games = c.config.GamesOf(int(n.Host))
	}
	for _, g := range games {
		self.Games[g.Name] = append(self.Games[g.Name], g.Version)
	}
	if c.config.Embedded {
		for _, keeper := range c.Nodes[:store.Replicas] {
			self.Stores = append(self.Stores, keeper.Name)
		}
	}
	r := &run{Process: p, node: n, nats: c.Network.Connect(n.Host, p), gossip: c.Network.Gossip(n.Host, self)}
	log := slog.New(logHandler{n})
	r.members, n.run = cluster.New(self, r.gossip, p, log), r
	c.Store.Restart(n.Host)
	p.Go(func() {
		if err := r.serve(games, log); err != nil {
			c.Fault("%s does not start: %w", n.Name, err)
		}
	})
}

// serve takes the steps of a real node's start.
func (r *run) serve(games protocol.Games, log *slog.Logger) error {
	n, c, life := r.node, r.node.cluster, context.Background()
	if err := r.members.Connect(r.nats.NewInbox()); err != nil {
		return err
	}
	r.Sleep(life, c.Between(10*time.Millisecond, 200*time.Millisecond)) // opening the store
	var cpu func() capacity.Reading
	if c.config.CPU != nil {
		cpu = func() capacity.Reading { return c.config.CPU(n) }
	}
	node, err := core.New(life, core.Config{
		Cluster: r.members, Scheduler: r.Process, Bus: outcomeTap{r.nats, r}, Journal: journal.New(c.Store.Log(n.Host, r.Process), r.Process),
		Games: games, Registry: r.registry(), Compile: r.compile, Telemetry: c.telemetry, Log: log, Probe: probe{r},
		CPU: cpu, MaxMatches: cmp.Or(c.config.MaxMatches, maxLoad), MaxPeers: maxLoad, DrainTimeout: drainTimeout, STUN: []string{n.addr.String()},
		Wall: r.Wall, Entropy: r, Send: r.socket.send,
		Reachable: r.reachesStore,
		Drained:   func() { r.Go(r.exit) },
	})
	if err != nil {
		return err
	}
	node.Reconcile(life)
	if err := node.LoadGames(life); err != nil {
		return err
	}
	r.socket.listen(r, node.Players)
	node.Serve()
	r.core = node
	c.Note(n.Name, "is in service")
	return nil
}

func (r *run) reachesStore(heard []string) bool {
	stores, reached := r.members.Self().Stores, 0
	for _, name := range stores {
		if name == r.node.Name || slices.Contains(heard, name) {
			reached++
		}
	}
	return len(stores) == 0 || reached > len(stores)/2
}

// exit is the end of a drain.
func (r *run) exit() {
	n := r.node
	n.cluster.Store.Yield(n.Host)
	r.core.Close()
	r.socket.players.DisconnectAll()
	r.members.Leave()
	n.cluster.Note(n.Name, "has drained")
	n.Crash(r.downtime, false)
}

// Serving reports whether the node takes requests.
func (n *Node) Serving() bool { return n.run.Running() && n.run.core != nil && n.run.core.Ready() }

// Load returns how many zones the node has, and how many listings.
func (n *Node) Load() (zones, listed int) {
	if n.run.core == nil {
		return 0, 0
	}
	listings := slices.DeleteFunc(n.run.members.Held(), func(l cluster.Listing) bool { return l.Match == protocol.QueueKey })
	return n.run.core.Host.Len(), len(listings)
}

// Peers returns how many connections the node has.
func (n *Node) Peers() int { return n.run.core.Gateway.Len() }

// Crash kills the node, and starts it again after a while. If the whole machine has lost power, nobody is told that
// its connections have closed.
func (n *Node) Crash(downtime time.Duration, power bool) {
	r, c := n.run, n.cluster
	if r.Dead() {
		return
	}
	r.Kill()
	r.nats.Close(power)
	r.gossip.Crash()
	c.Store.Crash(n.Host)
	c.After(downtime, func() { n.start(0) })
}

// Drain has the node hand its work to others and stop. It starts again after a while.
func (n *Node) Drain(downtime time.Duration) {
	if r := n.run; n.Serving() {
		r.downtime = downtime
		r.Go(r.core.Drain)
	}
}

// Pause stops the node for a while. Its clock may stand still meanwhile.
func (n *Node) Pause(d time.Duration, clockStops bool) {
	r, c := n.run, n.cluster
	if clockStops {
		r.Suspend(d)
	}
	r.Pause(d)
	r.disturbedAt = max(r.disturbedAt, c.Now()+d)
	c.Store.Pause(n.Host, d)
}

// JumpClock moves the node's monotonic clock forward.
func (n *Node) JumpClock(by time.Duration) {
	n.run.Jump(by)
	n.run.disturbedAt = max(n.run.disturbedAt, n.cluster.Now())
}

// SetDate puts the node's date out by so much, until it is set again or the node restarts.
func (n *Node) SetDate(outBy time.Duration) { n.run.WallError = outBy }

// CutPlayers loses the packets between the node and its players for a while.
func (n *Node) CutPlayers(d time.Duration) { n.offlineUntil = max(n.offlineUntil, n.cluster.Now()+d) }

// logHandler puts what a node logs in the cluster's log.
type logHandler struct{ node *Node }

func (logHandler) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }
func (h logHandler) WithAttrs([]slog.Attr) slog.Handler             { return h }
func (h logHandler) WithGroup(string) slog.Handler                  { return h }

func (h logHandler) Handle(_ context.Context, r slog.Record) error {
	line := r.Message
	r.Attrs(func(a slog.Attr) bool {
		line += " " + a.String()
		return true
	})
	if r.Message == "an actor failed" {
		h.node.cluster.Fault("%s: %s", h.node.Name, line)
	} else {
		h.node.cluster.Note(h.node.Name, "%s", line)
	}
	return nil
}
