package actors

import (
	"time"

	"github.com/asynkron/protoactor-go/actor"

	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// Ask sends a message to an actor on any node, and waits for its answer.
//
// It stands in for protoactor's RequestFuture, which stores a reply without its lock: one that
// comes as the time runs out races with the caller, who may read half of it.
func Ask(system *actor.ActorSystem, to *actor.PID, message any, patience time.Duration) (*pb.Answer, error) {
	return AskUntil(system, to, message, patience, nil)
}

// AskUntil is Ask that also gives up when a channel is closed.
func AskUntil(system *actor.ActorSystem, to *actor.PID, message any, patience time.Duration, gone <-chan struct{}) (*pb.Answer, error) {
	replies := make(asker, 1)
	self, _ := system.ProcessRegistry.Add(replies, "asker"+system.ProcessRegistry.NextId())
	defer system.ProcessRegistry.Remove(self)
	timeout := time.After(patience)
	system.Root.RequestWithCustomSender(to, message, self)
	select {
	case reply := <-replies:
		if answer, ok := reply.(*pb.Answer); ok {
			return answer, nil
		}
		return nil, actor.ErrDeadLetter
	case <-gone:
		return nil, actor.ErrDeadLetter
	case <-timeout:
		return nil, actor.ErrTimeout
	}
}

// An asker is a process that keeps the first message that it is sent.
type asker chan any

func (a asker) SendUserMessage(_ *actor.PID, message any) {
	select {
	case a <- actor.UnwrapEnvelopeMessage(message):
	default:
	}
}

func (asker) SendSystemMessage(*actor.PID, any) {}

func (asker) Stop(*actor.PID) {}
