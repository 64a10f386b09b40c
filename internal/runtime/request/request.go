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

// Send never blocks. It calls done once: with the answer, with actor.ErrDeadLetter if there is no such actor, or with
// actor.ErrTimeout. That happens on any goroutine, perhaps before Send returns, so done should only send a message.
func Send(system *actor.ActorSystem, s scheduler.Scheduler, to *actor.PID, message any, timeout time.Duration, done func(*pb.Answer, error)) {
	var timer scheduler.Timer
	p := newPending(system, func(answer *pb.Answer, err error) {
		timer.Stop()
		done(answer, err)
	})
	timer = s.NewTimer(p.expire)
	timer.Set(s.Now() + timeout)
	system.Root.RequestWithCustomSender(to, message, p.self)
}

// Ask is Send for sequential code: it waits for the result, in the clock's Sleep. The end of ctx counts as a timeout.
func Ask(ctx context.Context, system *actor.ActorSystem, clock scheduler.Clock, to *actor.PID, message any, timeout time.Duration) (*pb.Answer, error) {
	ctx, wake := clock.WithTimeout(ctx, timeout)
	defer wake()
	p := newPending(system, func(*pb.Answer, error) { wake() })
	system.Root.RequestWithCustomSender(to, message, p.self)
	clock.Sleep(ctx, timeout)
	p.expire()
	r := p.result.Load()
	return r.answer, r.err
}

// pending is the process that stands as a request's sender. Its first result counts.
type pending struct {
	registry *actor.ProcessRegistryValue
	self     *actor.PID
	done     func(*pb.Answer, error)
	result   atomic.Pointer[result]
}

type result struct {
	answer *pb.Answer
	err    error
}

func newPending(system *actor.ActorSystem, done func(*pb.Answer, error)) *pending {
	registry := system.ProcessRegistry
	p := &pending{registry: registry, self: system.NewLocalPID("request" + registry.NextId()), done: done}
	registry.Add(p, p.self.Id)
	return p
}

func (p *pending) finish(answer *pb.Answer, err error) {
	if p.result.CompareAndSwap(nil, &result{answer, err}) {
		p.registry.Remove(p.self)
		p.done(answer, err)
	}
}

func (p *pending) expire() { p.finish(nil, actor.ErrTimeout) }

func (p *pending) SendUserMessage(_ *actor.PID, message any) {
	if answer, ok := actor.UnwrapEnvelopeMessage(message).(*pb.Answer); ok {
		p.finish(answer, nil)
	} else {
		p.finish(nil, actor.ErrDeadLetter)
	}
}

func (*pending) SendSystemMessage(*actor.PID, any) {}

func (*pending) Stop(*actor.PID) {}
