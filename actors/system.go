package actors

import (
	"log/slog"
	"sync"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/eventstream"
	cmap "github.com/orcaman/concurrent-map"
)

// registryBuckets each have 32 maps. protoactor's own 1,024 are half of an idle node's heap, for the
// collector to walk, and come to keep 9 MB as actors come and go.
const registryBuckets = 4

// template is made once, since protoactor takes milliseconds to make a registry, and the simulation starts many nodes.
var template = sync.OnceValue(func() *actor.ActorSystem {
	system := actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }))
	system.ProcessRegistry.LocalPIDs = nil
	return system
})

func newSystem(address string) *actor.ActorSystem {
	system, pids := new(*template()), new(actor.SliceMap)
	for range registryBuckets {
		pids.LocalPIDs = append(pids.LocalPIDs, cmap.New())
	}
	system.ProcessRegistry = &actor.ProcessRegistryValue{ActorSystem: system, Address: address, LocalPIDs: pids}
	system.Root, system.Guardians = actor.NewRootContext(system, actor.EmptyMessageHeader), actor.NewGuardians(system)
	system.EventStream = eventstream.NewEventStream()
	system.DeadLetter = actor.NewDeadLetter(system)
	// Messages to an actor that has gone are routine here. protoactor would log them, on a goroutine of its own.
	system.EventStream = eventstream.NewEventStream()
	system.EventStream.Subscribe(func(event any) {
		if dead, ok := event.(*actor.DeadLetterEvent); ok {
			answerDeadLetter(system, dead)
		}
	})
	return system
}

func answerDeadLetter(system *actor.ActorSystem, dead *actor.DeadLetterEvent) {
	if watch, ok := dead.Message.(*actor.Watch); ok {
		sendTerminated(system, watch.Watcher, dead.PID)
	} else if dead.Sender != nil {
		system.Root.Send(dead.Sender, &actor.DeadLetterResponse{})
	}
}

// sendTerminated says that an actor has stopped, for one that cannot say so itself.
func sendTerminated(system *actor.ActorSystem, to, who *actor.PID) {
	process, _ := system.ProcessRegistry.Get(to) // the dead letter process if there is none
	process.SendSystemMessage(to, &actor.Terminated{Who: who})
}

func (e *Env) logStuck(key, game string) {
	e.Log.Error("a game has not returned, and its match ends; restart the node if the game is using a core", "match", key, "game", game)
}

// A supervisor deals with an actor that has panicked, and whose memory may therefore be wrong. Most are stopped: a
// match is taken up again from its journal, and a player connects again. A feed is restarted with no state, and
// so that a node always has them, its own few actors are restarted too.
type supervisor struct {
	log     *slog.Logger
	restart bool
}

func (s supervisor) HandleFailure(_ *actor.ActorSystem, parent actor.Supervisor, child *actor.PID, _ *actor.RestartStatistics, reason, _ any) {
	s.log.Error("an actor failed", "actor", child.Id, "reason", reason)
	if s.restart {
		parent.RestartChildren(child)
	} else {
		parent.StopChildren(child)
	}
}

// supervisedBy returns where to spawn an actor that has no parent.
func (e *Env) supervisedBy(s supervisor) *actor.RootContext {
	return e.System.Root.Copy().WithGuardian(s)
}
