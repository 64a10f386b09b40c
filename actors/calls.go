package actors

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// maxCalls is how many of a match's calls may wait for the journal.
const maxCalls = 1024

// A call is a backend's request, with what the match actor has decided about it.
type call struct {
	*pb.Call
	from   *actor.PID
	roster *pb.Roster
	member *pb.Member
	absent bool // the player to kick has no seat, perhaps by an earlier try that is not final yet
}

// calls is the part of a zone that answers backends. Nothing is promised before it is final, so a
// call waits until the journal has what it changed.
type calls struct {
	waiting  []*waitingCall
	crowded  atomic.Bool         // maxCalls are waiting; for the match actor
	answered map[uint32]*pb.Call // by tick, the traced commands whose key events may still be in the outbox
}

type waitingCall struct {
	call
	at     time.Duration
	key    master.Key
	mark   uint64       // of a change to the census
	frames []frameTimes // of a traced command: the frames since it came
}

type frameTimes struct {
	shown            uint32
	began, published int64
}

func (z *zone) call(c actor.Context, now time.Duration, m call) {
	w := &waitingCall{call: m, at: now}
	// The match actor has changed its roster already, so it is the one that refuses such calls.
	decided := z.master.Spec.Zone == "" && changesRoster(m.Call)
	if len(z.waiting) >= maxCalls && !m.GetGet() && !decided {
		c.Send(m.from, busy(z.master.Spec.Match))
		return
	}
	var refused *pb.Refusal
	switch body := m.Body.(type) {
	case *pb.Call_Join, *pb.Call_Kick:
		if z.master.Ending != nil {
			refused = protocol.Refuse(protocol.Ended, fmt.Sprintf("match %s is over", z.master.Spec.Match))
		} else if z.master.Spec.Zone != "" {
			refused = z.recount(w)
		} else if m.absent && !slices.ContainsFunc(z.master.FinalRoster().GetMembers(), func(p *pb.Member) bool { return p.Player == m.GetKick() }) {
			refused = protocol.Refuse(protocol.NotFound, fmt.Sprintf("match %s has no player %q", z.master.Spec.Match, m.GetKick()))
		} else if !z.master.SetRoster(now, m.roster) {
			refused = master.Moving
		} else if m.member != nil {
			refused = z.master.Expect(now, m.member)
		}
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

func changesRoster(c *pb.Call) bool { return c.GetJoin() != nil || c.GetKick() != "" }

func busy(match string) *pb.Answer {
	return refusal(protocol.Busy, fmt.Sprintf("%d requests are waiting for match %s already", maxCalls, match))
}

// recount is a join or a kick in a match of many zones.
func (z *zone) recount(w *waitingCall) (refused *pb.Refusal) {
	if want := w.GetJoin(); want != nil {
		w.member, refused = z.master.Admit(want)
	} else {
		refused = z.master.Expel(w.GetKick())
	}
	if refused == nil {
		w.mark = z.master.Mark()
	}
	return refused
}

func (z *zone) answerCalls(c actor.Context, now time.Duration) {
	z.waiting = slices.DeleteFunc(z.waiting, func(w *waitingCall) bool {
		answer := z.answer(now, w)
		if answer != nil {
			c.Send(w.from, answer)
		}
		return answer != nil || now-w.at > protocol.RequestTimeout
	})
	z.crowded.Store(len(z.waiting) >= maxCalls)
}

func (z *zone) answer(now time.Duration, w *waitingCall) *pb.Answer {
	m := z.master
	over, done := m.Phase() == pb.Phase_PHASE_ENDED, true
	if w.mark != 0 && m.Written(w.mark) {
		return &pb.Answer{Match: m.Describe(now), Member: w.member}
	} else if w.mark != 0 {
		return nil
	}
	switch body := w.Body.(type) {
	case *pb.Call_Join:
		done = m.FinalRoster().GetLastTicket() >= w.member.Ticket
	case *pb.Call_Kick:
		final := m.FinalRoster()
		done = final.GetLastTicket() >= w.roster.LastTicket && !slices.ContainsFunc(final.GetMembers(), func(p *pb.Member) bool {
			return p.Player == body.Kick && p.Ticket <= w.roster.LastTicket
		})
	case *pb.Call_Command:
		tick, refused, final := m.Outcome(w.key, body.Command.GetData())
		if refused != nil {
			return &pb.Answer{Refusal: refused}
		} else if final {
			z.trace(w, uint32(tick))
			if z.publishing && w.Traceparent != "" && len(z.answered) < maxCalls {
				if z.answered == nil {
					z.answered = map[uint32]*pb.Call{}
				}
				z.answered[uint32(tick)] = w.Call
			}
			return &pb.Answer{Tick: uint32(tick)}
		}
		if done = false; over {
			return refusal(protocol.Ended, fmt.Sprintf("match %s ended before the command was executed", z.master.Spec.Match))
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
		zero := time.Now().Add(-z.Pulse.Now()).UnixMicro()
		z.Telemetry.Zone(&pb.Spans{Traceparent: w.Traceparent, Tracestate: w.Tracestate, Match: z.master.Spec.Match, Tick: tick,
			Admitted: zero + w.at.Microseconds(), Began: zero + w.frames[i].began, Published: zero + w.frames[i].published})
	}
}

// causes returns, by tick, the backends' traced commands that key events may have come from.
func (z *zone) causes() (traced map[uint32]*pb.Call) {
	traced, z.answered = z.answered, nil
	for _, w := range z.waiting {
		if tick, refused, final := z.master.Outcome(w.key, w.GetCommand().GetData()); final && refused == nil && w.Traceparent != "" {
			if traced == nil {
				traced = map[uint32]*pb.Call{}
			}
			traced[uint32(tick)] = w.Call
		}
	}
	return traced
}
