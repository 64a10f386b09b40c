// Package sim runs a whole cluster and its clients in one process, from a seed. Nodes are the production code of
// package core, and clients that of package connection. Only the clock, the network and JetStream are simulated, by the
// packages below this one. An audit checks all that anybody is told against the journal.
package sim

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/tickmesh/tickmesh/cluster/capacity"
	"github.com/tickmesh/tickmesh/internal/observe/telemetry"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/sim/clock"
	"github.com/tickmesh/tickmesh/internal/sim/network"
	"github.com/tickmesh/tickmesh/internal/sim/store"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/registry"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	// maxFaults and maxLines bound what a run keeps of its breaches, and of its log.
	maxFaults = 10
	maxLines  = 10_000
	// startWithin is how long the nodes have to find each other.
	startWithin = 10 * time.Second
)

// Clock is a machine's own idea of the time.
type Clock = clock.Clock

// ClusterConfig describes a cluster.
type ClusterConfig struct {
	Seed  uint64
	Games protocol.Games
	// GamesOf, if set, gives what a node has of Games, each time that it starts.
	GamesOf func(node int) protocol.Games
	// Modules are the games that can be pushed, each as its ModuleOf. A node takes up to CompileTime over one.
	Modules     protocol.Games
	CompileTime time.Duration

	Nodes int
	// MaxMatches, if set, is each node's limit.
	MaxMatches int
	// Embedded puts the store's replicas in the first three nodes, whose faults they then share. Otherwise they have
	// hosts of their own, after those of the nodes.
	Embedded bool
	// AnyNode has backends ask a random node, and not the first that is in service. Requests may then overtake each other.
	AnyNode bool
	// Locate, if set, gives a node's failure domain and its region.
	Locate func(node int) (zone, region string)
	// CPU, if set, gives a node's readings, since the simulation takes no time. Without it no node is short of CPU.
	CPU func(*Node) capacity.Reading
	// Lag is the longest that a node's background work waits for a core.
	Lag time.Duration
	// Unaudited, if set, allows matches that Create has not made, and is lent their frames.
	Unaudited func(*Node, *master.Master, *pb.Frame)
}

// Cluster is nodes, a store, and the network between them. Call Close when it is done with.
type Cluster struct {
	*clock.Agenda
	Network *network.Network
	Store   *store.Store
	Nodes   []*Node
	// OnClaim, if set, is called when the journal has the first record of a node that has taken a zone over.
	OnClaim func(*Node)
	// OnMove, if set, is called when a player is asked to go to its zone's node.
	OnMove func(from, to *Node)
	// OnPublish, if set, is told of each message that a node's bus sends.
	OnPublish func(from *Node, subject string)

	config    ClusterConfig
	telemetry *telemetry.Telemetry
	matches   []*Match
	queue     ticketHistory
	journals  journalStreams
	meanings  map[registry.Name]registry.Hash
	sockets   map[netip.AddrPort]*socket // of the clients
	opened    int                        // sockets
	faults    []error
	log       []string
	digest    *xxhash.Digest
}

// NewCluster starts a cluster, and lets time pass until its nodes know each other.
func NewCluster(config ClusterConfig) (*Cluster, error) {
	c := &Cluster{Agenda: clock.NewAgenda(config.Seed), config: config, telemetry: telemetry.Discard(), sockets: map[netip.AddrPort]*socket{}, digest: xxhash.New()}
	c.queue = newTicketHistory(c)
	c.journals = journalStreams{shardOf: map[string]int{}, unlinked: map[string]streams.Message{}}
	first := network.Host(config.Nodes)
	if config.Embedded {
		first = 0
	}
	c.Network = network.New(c.Agenda, max(config.Nodes, int(first)+store.Replicas))
	names := []string{schema.StreamName(0), schema.StreamName(1), schema.StreamName(2), schema.EventStream}
	if c.meanings = map[registry.Name]registry.Hash{}; len(config.Modules) > 0 {
		names = append(names, registry.Stream)
	}
	c.Store = store.New(c.Agenda, c.Network, [...]network.Host{first, first + 1, first + 2}, names...)
	c.Store.OnSync, c.Store.Note = c.synced, func(format string, args ...any) { c.Note("store", format, args...) }
	for i := range config.Nodes {
		c.Nodes = append(c.Nodes, newNode(c, i))
	}
	for _, n := range c.Nodes {
		n.start(c.Between(time.Second, time.Hour))
	}
	if !c.RunUntil(startWithin, c.Whole) {
		c.Fault("the nodes have not found each other")
	}
	return c, c.Err()
}

// Whole reports whether every node is in service, and knows that of all the others.
func (c *Cluster) Whole() bool {
	return !slices.ContainsFunc(c.Nodes, func(n *Node) bool { return !n.Serving() || len(n.run.members.Ready()) != len(c.Nodes) })
}

// nodeAfter returns the next node that is in service, or n.
func (c *Cluster) nodeAfter(n *Node) *Node {
	for i := 1; i < len(c.Nodes); i++ {
		if next := c.Nodes[(int(n.Host)+i)%len(c.Nodes)]; next.Serving() {
			return next
		}
	}
	return n
}

// Partition cuts every link between some hosts and the others for a while.
func (c *Cluster) Partition(d time.Duration, side ...network.Host) {
	for other := range network.Host(c.Network.Hosts()) {
		for _, host := range side {
			if !slices.Contains(side, other) {
				c.Network.Cut(host, other, d)
				c.Network.Cut(other, host, d)
			}
		}
	}
}

// CutJournal keeps the nodes from a store that is not embedded, for a while.
func (c *Cluster) CutJournal(d time.Duration) {
	for _, n := range c.Nodes {
		for replica := len(c.Nodes); replica < c.Network.Hosts(); replica++ {
			c.Network.Cut(n.Host, network.Host(replica), d)
		}
	}
}

// synced gives each message of the store to the audit of its match.
func (c *Cluster) synced(stream string, message streams.Message) {
	c.noteBytes(message.Data)
	if stream == registry.Stream {
		return
	}
	tokens := strings.Split(message.Subject, ".")
	if stream == schema.EventStream {
		nonce, _ := strconv.ParseUint(message.Get(schema.NonceHeader), 16, 64)
		if m := c.match(tokens[2], nonce); m != nil {
			m.published(message)
		} else if c.config.Unaudited == nil {
			c.Fault("a key event is published of a match that has no journal: %s", message.Data)
		}
		return
	}
	if tokens[3] != schema.Records {
		return
	}
	message, adds := c.ofJournal(message)
	if !adds {
		return
	}
	if tokens[4] == protocol.QueueID {
		c.queueSynced(message)
		return
	}
	// The journal of a match that takes another's id follows that one's.
	for _, m := range slices.Backward(c.matches) {
		if tokens[4] == m.id {
			m.zone(tokens[5]).add(message)
			return
		}
	}
	if c.config.Unaudited == nil {
		c.madeByQueue(tokens[4], message)
	}
}

func (c *Cluster) match(id string, nonce uint64) *Match {
	for _, m := range c.matches {
		if m.id == id && m.main.spec.GetNonce() == nonce {
			return m
		}
	}
	return nil
}

func (c *Cluster) noteBytes(data []byte) {
	var at [8]byte
	binary.LittleEndian.PutUint64(at[:], uint64(c.Now()))
	_, _ = c.digest.Write(at[:]) // a hash cannot fail
	_, _ = c.digest.Write(data)
}

// Digest is a hash of every stored message and every player's packet, with their times.
func (c *Cluster) Digest() uint64 { return c.digest.Sum64() }

// Note adds a line to the log.
func (c *Cluster) Note(who, format string, args ...any) {
	if len(c.log) < maxLines {
		c.log = append(c.log, fmt.Sprintf("%9.4f  %-8s %s\n", c.Now().Seconds(), who, fmt.Sprintf(format, args...)))
	}
}

// Log returns what has happened, with the true time in seconds.
func (c *Cluster) Log() string { return strings.Join(c.log, "") }

// Fault records the breach of a promise.
func (c *Cluster) Fault(format string, args ...any) {
	if len(c.faults) < maxFaults {
		err := fmt.Errorf(format, args...)
		c.Note("BREACH", "%v", err)
		c.faults = append(c.faults, fmt.Errorf("at %v: %w", c.Now(), err))
	}
}

// Err returns the breaches so far.
func (c *Cluster) Err() error {
	if err := errors.Join(c.faults...); err != nil {
		return fmt.Errorf("seed %d: %w", c.config.Seed, err)
	}
	return nil
}

// Close stops everything, and releases the games of the clients and of the zones.
func (c *Cluster) Close() {
	c.Agenda.Close()
	for _, m := range c.matches {
		for _, client := range m.Clients {
			client.Session.Release()
		}
		for _, zone := range m.zones {
			for _, e := range zone.epochs {
				if e.master != nil {
					e.master.State.Release()
				}
			}
		}
	}
}
