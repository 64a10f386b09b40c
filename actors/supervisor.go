package actors

import (
	"log/slog"

	"github.com/asynkron/protoactor-go/actor"
)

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
