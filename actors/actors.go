// Package actors runs a node's matches and connections as protoactor-go actors: thin drivers of the
// pure state machines in internal/protocol. A match actor supervises its zone actor; a peer actor
// serves one connection, and a feed actor hands a zone's frames to the node's peers.
//
// Each actor owns its state, and can only send messages to the others. Its mailbox, from
// internal/runtime/mailbox, decides on which goroutine it runs.
//
// This package is for reading: it is outside the compatibility promise, and may change in any release.
package actors

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/observe/history"
	"github.com/tickmesh/tickmesh/internal/observe/inspect"
	"github.com/tickmesh/tickmesh/internal/observe/listing"
	"github.com/tickmesh/tickmesh/internal/observe/telemetry"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/runtime/bus"
	"github.com/tickmesh/tickmesh/internal/runtime/mailbox"
	"github.com/tickmesh/tickmesh/internal/runtime/remote"
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// Env is what a node gives its actors. It holds no actor, and all of it is safe from any goroutine.
type Env struct {
	System    *actor.ActorSystem // set by Open
	Self      string             // this node's address
	Games     protocol.Catalog
	Scheduler scheduler.Scheduler
	Journal   *journal.Store
	Directory Directory
	STUN      []string // the servers that this node's players use for the mesh
	Telemetry *telemetry.Telemetry
	Inspector inspect.Recorder
	History   *history.Log // nil in the simulation
	Probe     Probe
	Log       *slog.Logger

	Matchmaking Matchmaking
	Capacity    Capacity // nil admits all
	Wall        func() time.Time
	// FitGame completes the spec of a new match with what only its game knows, given the request's settings.
	FitGame func(g game.Game, spec *pb.Spec, settings []byte) error

	mailboxes *mailbox.Dispatcher
	conn      bus.Conn
	bus       *bus.Bus
	frames    *bus.Lane
	batches   *bus.Lane // of frames for other nodes
	phases    phases
	feeds     feedRegistry
	teams     teamRegistry
	testLease testLease
	listing   listing.Table
	backlogs  backlogs
	tickets   atomic.Int32 // that wait in the queue, while it is here
}

// Open makes the node's actor system, and joins it to those of the other nodes. It needs Self, Scheduler, Telemetry and
// Log. Both it and the function that it returns may wait for NATS.
func (e *Env) Open(conn bus.Conn) (stop func()) {
	e.System = newSystem(e.Self)
	e.mailboxes = mailbox.NewDispatcher(e.Scheduler, e.Telemetry.Shed.Inc)
	e.conn, e.bus = conn, bus.New(conn, e.Scheduler)
	e.frames = e.newLane("frames", framesToSend)
	e.feeds = feedRegistry{env: e, byKey: map[string]*feedEntry{}}
	e.teams = teamRegistry{env: e, lane: e.newLane("mesh", notesWaiting), bySubject: map[string]*team{}}
	e.phases.seats = map[phase]int{}
	stopBatches, stopRemote := e.openFrameBatches(), remote.Start(e.System, conn, e.bus, e.Log)
	return func() {
		stopRemote()
		stopBatches()
	}
}

func (e *Env) newLane(queue string, limit bus.Limit) *bus.Lane {
	return e.bus.NewLane(bus.LaneConfig{Limit: limit, Dropped: func(error) { e.Telemetry.Shed.Inc(queue) }})
}

// Spawn starts an actor that serves the whole node, under a name that other nodes know. After a panic, the same function
// gets the next message.
func (e *Env) Spawn(name string, receive actor.ReceiveFunc) error {
	props := e.mailboxes.New("match", mailbox.Never).Props(func() actor.Actor { return receive })
	_, err := e.supervisedBy(supervisor{log: e.Log, restart: true}).SpawnNamed(props, name)
	return err
}

// background runs work that waits for the store, and sends its result to an actor. The work must touch none of that
// actor's state. The result goes to this very actor, and not to its name: a zone that starts again on the same node has
// the same PID, and must not take its predecessor's write for its own.
func (e *Env) background(life context.Context, to *actor.PID, work func() any) {
	process, _ := e.System.ProcessRegistry.Get(to)
	if life.Err() != nil { // a zone that was given up as stuck has come back, and its name may be its successor's by now
		return
	}
	e.Scheduler.Go(func() { process.SendUserMessage(to, work()) })
}

// Directory is what the cluster believes. It only gives hints: the journal decides. Here and
// below, a key is a protocol.ZoneKey.
type Directory interface {
	Own(d *pb.Description)
	Disown(key string, epoch protocol.Epoch)
	// Owner says what this node knows. If it has to ask another, the host and the gateway are told of the answer.
	Owner(key string) (node string, epoch protocol.Epoch, ok bool)
	// Place returns the node that is best for a new zone, if any has room.
	Place(spec *pb.Spec) (node string, ok bool)
	// Follow has the gateway told of a zone's changes, until it is cancelled.
	Follow(key string) (cancel func())
	// Gather brings to this node the matches to which the queue may send players, and all those of some games, for as
	// long as it has the queue. It waits for the other nodes. Matches returns the ids of those that are here, and
	// Describe the listing of one, or nil.
	Gather(ctx context.Context, games ...string)
	Matches() []string
	Describe(match string) *pb.Description
	// Orphans returns the zones of dead nodes whose listings are here.
	Orphans() []*pb.Description
	Alive(node string) bool
	// Offset returns another node's clock less this one's.
	Offset(node string) (time.Duration, bool)
}

// HostPID is the actor that starts matches on a node.
func HostPID(node string) *actor.PID { return actor.NewPID(node, hostName) }

// MatchPID is a match's actor, on the node that runs it; or the one beside another of its zones.
func MatchPID(node, key string) *actor.PID { return actor.NewPID(node, matchName(key)) }

func zonePID(node, key string) *actor.PID { return actor.NewPID(node, matchName(key)+"/"+zoneName) }

const hostName, zoneName = "host", "zone"

func matchName(key string) string { return "match/" + key }

// ZoneID names a zone's journal.
func ZoneID(key string) schema.ZoneID {
	match, zone := protocol.SplitKey(key)
	return schema.ZoneID{Match: match, Zone: zone}
}

func refusal(reason, detail string) *pb.Answer {
	return &pb.Answer{Refusal: protocol.Refuse(reason, detail)}
}
