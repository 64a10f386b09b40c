// Package actors runs a node's matches and connections as protoactor-go actors: thin drivers of the
// pure state machines in internal/protocol. A match actor supervises its zone actor; a peer actor
// serves one connection, and a feed actor hands a zone's frames to the node's peers.
//
// Waking a goroutine costs more than handling a message, so zones, peers and feeds run
// inline: whoever sends to an idle one runs it. A zone does so only for players' uplinks, which call
// no game, and for messages from goroutines that work for it alone. So a game delays only its own zone.
//
// This package is for reading: it is outside the compatibility promise, and may change in any release.
package actors

import (
	"log/slog"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/observe/inspect"
	"github.com/tickmesh/tickmesh/internal/observe/telemetry"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// Env is what a node gives its actors.
type Env struct {
	System    *actor.ActorSystem
	Self      string // this node's address
	Games     protocol.Games
	Scheduler scheduler.Scheduler
	Journal   *journal.Store
	Directory Directory
	Bus       Bus
	Mesh      Mesh
	Telemetry *telemetry.Telemetry
	Inspector inspect.Recorder
	Log       *slog.Logger
	// FitGame completes the spec of a new match with what only its game knows, given the request's settings.
	FitGame func(g game.Game, spec *pb.Spec, settings []byte) error
}

// Directory is what the cluster believes. It only gives hints: the journal decides. Here and
// below, a key is a protocol.ZoneKey.
type Directory interface {
	Own(d *pb.Description)
	Disown(key string, epoch protocol.Epoch)
	Owner(key string) (node string, epoch protocol.Epoch, ok bool)
	// Place returns the node that is best for a new zone, if any has room.
	Place(spec *pb.Spec) (node string, ok bool)
	Alive(node string) bool
	// Offset returns another node's clock less this one's.
	Offset(node string) (time.Duration, bool)
}

// Bus carries frames to other nodes and to backends. It never blocks, and may lose a frame.
type Bus interface {
	// Publisher returns what publishes a zone's frames, which it does not keep, and what reports
	// whether anybody beyond this node may be listening.
	Publisher(key string) (publish func(*pb.Frame), heard func() bool)
	// Subscribe delivers the frames that other nodes publish, encoded, for the receiver to keep.
	Subscribe(key string, deliver func([]byte)) (cancel func())
}

// HostPID is the actor that starts matches on a node.
func HostPID(node string) *actor.PID { return actor.NewPID(node, hostName) }

// MatchPID is a match's actor, on the node that runs it; or its deputy beside another of its zones.
func MatchPID(node, key string) *actor.PID { return actor.NewPID(node, matchName(key)) }

func zonePID(node, key string) *actor.PID { return actor.NewPID(node, matchName(key)+"/"+zoneName) }

const hostName, zoneName = "host", "zone"

func matchName(key string) string { return "match/" + key }

// ZoneID names a zone's journal.
func ZoneID(key string) journal.ZoneID {
	match, zone := protocol.SplitKey(key)
	return journal.ZoneID{Match: match, Zone: zone}
}

func refusal(reason, detail string) *pb.Answer {
	return &pb.Answer{Refusal: protocol.Refuse(reason, detail)}
}

// stopAndLog is the supervision of every actor here. None is restarted in place, as its memory may
// be wrong: a match is taken up again from its journal, and a player connects again.
func (e *Env) stopAndLog() actor.SupervisorStrategy { return supervisor{e.Log} }

type supervisor struct{ log *slog.Logger }

func (s supervisor) HandleFailure(_ *actor.ActorSystem, parent actor.Supervisor, child *actor.PID, _ *actor.RestartStatistics, reason, _ any) {
	s.log.Error("an actor failed", "actor", child.Id, "reason", reason)
	parent.StopChildren(child)
}
