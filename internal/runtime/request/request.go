// Package request sends a message to an actor on any node, and takes its answer.
//
// It stands in for protoactor's futures. Those wait on the machine's clock, and store a reply without their lock, so
// one that comes as the time runs out races with the caller.
package request

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// Ask waits for the answer, in the clock's Sleep. It fails with actor.ErrDeadLetter if there is no such actor, and with
// actor.ErrTimeout after the timeout or the end of ctx.
func Ask(ctx context.Context, system *actor.ActorSystem, clock scheduler.Clock, to *actor.PID, message any, timeout time.Duration) (*pb.Answer, error) {
	ctx, wake := clock.WithTimeout(ctx, timeout)
	defer wake()
	registry := system.ProcessRegistry
	p := &pending{wake: wake}
	self, _ := registry.Add(p, "request"+registry.NextId())
	defer registry.Remove(self)
	system.Root.RequestWithCustomSender(to, message, self)
	clock.Sleep(ctx, timeout)
	p.finish(nil, actor.ErrTimeout)
	r := p.result.Load()
	return r.answer, r.err
}

// pending is the process that stands as a request's sender. Its first result counts.
type pending struct {
	wake   func()
	result atomic.Pointer[result]
}

type result struct {
	answer *pb.Answer
	err    error
}

func (p *pending) finish(answer *pb.Answer, err error) {
	p.result.CompareAndSwap(nil, &result{answer, err})
	p.wake()
}

func (p *pending) SendUserMessage(_ *actor.PID, message any) {
	if answer, ok := actor.UnwrapEnvelopeMessage(message).(*pb.Answer); ok {
		p.finish(answer, nil)
	} else {
		p.finish(nil, actor.ErrDeadLetter)
	}
}

func (*pending) SendSystemMessage(*actor.PID, any) {}

func (*pending) Stop(*actor.PID) {}
