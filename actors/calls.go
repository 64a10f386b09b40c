package actors

import (
	"fmt"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// maxCalls is how many of a match's calls may wait for the journal.
const maxCalls = 1024

// A call is a backend's request.
type call struct {
	*pb.Call
	from *actor.PID
}

// calls is the part of a zone that answers backends. Nothing is promised before it is final, so a
// call waits until the journal has what it changed.
type calls struct {
	waiting  []*waitingCall
	answered map[uint32]string // the traces, by tick, of commands whose key events may still be in the outbox
}

type waitingCall struct {
	call
	at     time.Duration
	key    master.Key
	member *pb.Member   // of a join
	mark   master.Mark  // of a join or a kick
	frames []frameTimes // of a traced command: the frames since it came
}

type frameTimes struct {
	shown            uint32
	began, published int64
}

func (z *zone) call(c actor.Context, now time.Duration, m call) {
	w := &waitingCall{call: m, at: now}
	if len(z.waiting) >= maxCalls && !m.GetGet() {
		c.Send(m.from, refusal(protocol.Busy, fmt.Sprintf("%d requests are waiting for match %s already", maxCalls, z.master.State.Spec.Match)))
		return
	}
	var refused *pb.Refusal
	switch body := m.Body.(type) {
	case *pb.Call_Join:
		w.member, w.mark, refused = z.master.Join(now, body.Join)
		z.report(c, now) // quick play goes by the listing
	case *pb.Call_Kick:
		w.mark, refused = z.master.Kick(now, body.Kick)
		z.report(c, now)
	case *pb.Call_Expect:
		refused = z.master.ExpectVisitor(now, body.Expect)
	case *pb.Call_Command:
		w.key = master.KeyOf(body.Command.GetKey())
		refused = z.master.Command(now, w.key, body.Command.GetData())
	case *pb.Call_End:
		z.master.End(protocol.EndBackend, "a backend ended it")
	case *pb.Call_Move:
		// Ticks stand still during a handover, so it does not begin while the store is slow.
		if err := z.writer.Trouble(); err != nil {
			refused = protocol.Refuse(protocol.Unavailable, "the journal is not taking records: "+err.Error())
		} else {
			z.moveTo = body.Move
			z.master.HandOver()
		}
	}
	if refused != nil {
		c.Send(m.from, &pb.Answer{Refusal: refused})
		return
	}
	z.waiting = append(z.waiting, w)
}

func (z *zone) answerCalls(c actor.Context, now time.Duration) {
	z.waiting = slices.DeleteFunc(z.waiting, func(w *waitingCall) bool {
		answer := z.answer(now, w)
		if answer != nil {
			c.Send(w.from, answer)
		}
		return answer != nil || now-w.at > protocol.RequestTimeout
	})
}

func (z *zone) answer(now time.Duration, w *waitingCall) *pb.Answer {
	m := z.master
	over, done := m.Phase() == pb.Phase_PHASE_ENDED, true
	switch body := w.Body.(type) {
	case *pb.Call_Join, *pb.Call_Kick:
		done = m.Written(w.mark)
	case *pb.Call_Command:
		tick, refused, final := m.State.Outcome(w.key, body.Command.GetData())
		if refused != nil {
			return &pb.Answer{Refusal: refused}
		} else if final {
			z.trace(w, uint32(tick))
			if z.publishing && w.Traceparent != "" && len(z.answered) < maxCalls {
				if z.answered == nil {
					z.answered = map[uint32]string{}
				}
				z.answered[uint32(tick)] = w.Traceparent
			}
			return &pb.Answer{Tick: uint32(tick)}
		}
		if done = false; over {
			return refusal(protocol.Ended, fmt.Sprintf("match %s ended before the command was executed", z.master.State.Spec.Match))
		}
	case *pb.Call_End:
		done = over
	case *pb.Call_Move:
		done = m.Released() || over
	}
	if !done {
		return nil
	}
	return &pb.Answer{Match: m.Describe(now), Member: w.member}
}

// abandonCalls sends the callers on to the match's next owner.
func (z *zone) abandonCalls(c actor.Context) {
	for _, w := range z.waiting {
		c.Send(w.from, &pb.Answer{Refusal: master.Moving})
	}
	z.waiting = nil
}

// executed notes a frame for the traced commands: which one showed them is known only later.
func (z *zone) executed(f *pb.Frame) {
	for _, w := range z.waiting {
		if w.Traceparent != "" && w.GetCommand() != nil {
			w.frames = append(w.frames, frameTimes{f.Shown, f.Began, f.Published})
		}
	}
}

func (z *zone) trace(w *waitingCall, tick uint32) {
	if i := slices.IndexFunc(w.frames, func(f frameTimes) bool { return f.shown >= tick }); i >= 0 {
		zero := time.Now().Add(-z.Scheduler.Now()).UnixMicro()
		z.Telemetry.Zone(&pb.Spans{Traceparent: w.Traceparent, Match: z.master.State.Spec.Match, Tick: tick,
			Admitted: zero + w.at.Microseconds(), Began: zero + w.frames[i].began, Published: zero + w.frames[i].published})
	}
}

// causes returns, by tick, the traces of the backends' commands that key events may have come from.
func (z *zone) causes() (traceparents map[uint32]string) {
	traceparents, z.answered = z.answered, nil
	for _, w := range z.waiting {
		if tick, refused, final := z.master.State.Outcome(w.key, w.GetCommand().GetData()); final && refused == nil && w.Traceparent != "" {
			if traceparents == nil {
				traceparents = map[uint32]string{}
			}
			traceparents[uint32(tick)] = w.Traceparent
		}
	}
	return traceparents
}
