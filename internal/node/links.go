package node

import (
	"slices"
	"sync"

	"github.com/nats-io/nats.go"
	"google.golang.org/protobuf/proto"

	"github.com/tickmesh/tickmesh/actors"
	"github.com/tickmesh/tickmesh/cluster"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/journal"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// directory is the cluster as the actors see it.
type directory struct{ *cluster.Cluster }

// Own lists a match, without what match.list leaves out: options and players' data may be large.
func (d directory) Own(m *pb.Description) {
	brief := &pb.Description{Spec: proto.CloneOf(m.Spec), Status: m.Status, Node: m.Node, Epoch: m.Epoch, Roster: new(pb.Roster)}
	brief.Spec.Options, brief.Spec.Zones = nil, nil
	members, room := m.Roster.GetMembers(), cluster.MaxInfo/2
	for _, p := range members {
		member := &pb.Member{Seat: p.Seat, Player: p.Player, Team: p.Team}
		if room -= member.SizeVT() + 4; room < 0 {
			break
		}
		brief.Roster.Members = append(brief.Roster.Members, member)
	}
	open := len(members) < int(m.Spec.MaxPlayers) && m.Status.Phase != pb.Phase_PHASE_ENDED && !protocol.Outlying(m.Spec)
	d.Cluster.Own(cluster.Listing{Match: protocol.KeyOf(m.Spec), Game: m.Spec.Game, Version: m.Spec.GameVersion, Epoch: m.Epoch,
		Open: open, Info: protocol.Marshal(nil, brief)})
}

func (d directory) Place(spec *pb.Spec) (string, bool) {
	if fit := d.Cluster.Place(spec.Game, spec.GameVersion, journal.Shard(protocol.KeyOf(spec))); len(fit) > 0 {
		return fit[0].Address(), true
	}
	return "", false
}

// matches returns the listings of the main zones.
func (n *Node) matches() []cluster.Listing {
	return slices.DeleteFunc(n.cluster.Listings(), func(l cluster.Listing) bool {
		_, zone := protocol.SplitKey(l.Match)
		return zone != protocol.MainZone
	})
}

func (d directory) Owner(key string) (string, uint32, bool) {
	listing, owner, ok := d.Find(key)
	return owner, listing.Epoch, ok
}

const (
	// maxQueuedFrames wait for NATS; past that, frames are lost, which gateways repair.
	maxQueuedFrames = 8192
	// maxPendingFrames of one zone wait for a gateway.
	maxPendingFrames = 512
)

// A bus publishes frames from another goroutine, so that a slow NATS stalls no tick, and after each
// burst of ticks, so that NATS is woken once for all of them.
type bus struct {
	conn  *nats.Conn
	env   *actors.Env
	drain func()

	mu       sync.Mutex
	queue    []queuedFrame
	draining bool

	batch  []queuedFrame
	buffer []byte
}

type queuedFrame struct {
	subject string
	frame   *pb.Frame
}

func newBus(conn *nats.Conn, env *actors.Env) *bus {
	b := &bus{conn: conn, env: env}
	b.drain = b.publishAll
	return b
}

func (b *bus) Publisher(key string) func(*pb.Frame) {
	subject := api.StateSubject(protocol.SplitKey(key))
	return func(f *pb.Frame) {
		b.mu.Lock()
		defer b.mu.Unlock()
		if len(b.queue) == maxQueuedFrames {
			b.env.Telemetry.Shed.Inc("frames")
			return
		}
		if b.queue = append(b.queue, queuedFrame{subject, f}); !b.draining {
			b.draining = true
			b.env.Pulse.Go(b.drain)
		}
	}
}

func (b *bus) publishAll() {
	for {
		b.mu.Lock()
		b.queue, b.batch = b.batch[:0], b.queue
		more := len(b.batch) > 0
		b.draining = more
		b.mu.Unlock()
		if !more {
			return
		}
		for _, q := range b.batch {
			b.buffer = protocol.Marshal(b.buffer[:0], q.frame)
			if err := b.conn.Publish(q.subject, b.buffer); err != nil {
				b.env.Telemetry.Shed.Inc("frames")
			}
		}
		clear(b.batch)
	}
}

func (b *bus) queued() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.queue)
}

// Subscribe is called from the goroutine that starts every tick, and the connection's lock is held
// through a blocked write, so it too is done on another.
func (b *bus) Subscribe(key string, deliver func(*pb.Frame)) func() {
	cancel := make(chan func(), 1)
	go func() { cancel <- b.subscribe(key, deliver) }()
	return func() { go func() { (<-cancel)() }() }
}

func (b *bus) subscribe(key string, deliver func(*pb.Frame)) func() {
	sub, err := b.conn.Subscribe(api.StateSubject(protocol.SplitKey(key)), func(m *nats.Msg) {
		f := new(pb.Frame)
		if err := f.UnmarshalVTUnsafe(m.Data); err != nil {
			b.env.Log.Warn("a frame is malformed", "match", key, "error", err)
			return
		}
		deliver(f)
		b.env.Pulse.Flush()
	})
	if err != nil { // the connection is closed, and so is the node
		return func() {}
	}
	_ = sub.SetPendingLimits(maxPendingFrames, protocol.MaxMessage)
	return func() { _ = sub.Unsubscribe() }
}
