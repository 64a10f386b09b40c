package actors

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/cluster/journalwriter"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// maxCalls is how many of a match's calls may wait for the journal.
const maxCalls = 1024

// A callQueue is the part of a zone that answers backends. Nothing is promised before it is final, so a
// call waits until the journal has what it changed.
type callQueue struct {
	env    *Env
	master *master.Master
	writer *journalwriter.Writer
	origin func(earliest time.Duration) time.Duration // of a match that is started

	waiting []*pendingCall
	traces  map[uint32]*pb.Call // by tick, of answered commands whose key events may still be in the outbox
	moveTo  string              // the node that a call has asked to hand the zone to
}

type pendingCall struct {
	request *pb.Call
	from    *actor.PID
	at      time.Duration
	arrival master.Mark
	answer  *pb.Answer   // once it is known
	key     master.Key   // of a command
	member  *pb.Member   // of a join
	mark    master.Mark  // of a join or a kick
	frames  []frameTimes // of a traced command: the frames since it came
}

type frameTimes struct {
	shown            uint32
	began, published int64
}

func (q *callQueue) take(c actor.Context, now time.Duration, request *pb.Call) {
	call := &pendingCall{request: request, from: c.Sender(), at: now, arrival: q.master.Mark()}
	refused := q.apply(now, call)
	if refused != nil {
		call.answer = &pb.Answer{Refusal: refused}
	}
	if reason := refused.GetReason(); reason == protocol.Unavailable || reason == protocol.Busy { // these promise nothing
		c.Respond(call.answer)
	} else {
		q.waiting = append(q.waiting, call)
	}
}

func (q *callQueue) apply(now time.Duration, call *pendingCall) (refused *pb.Refusal) {
	m := q.master
	if len(q.waiting) >= maxCalls && (call.request.Confirm || !call.request.GetGet()) {
		return protocol.Refuse(protocol.Busy, fmt.Sprintf("%d requests are waiting for match %s already", maxCalls, m.State.Spec.Match))
	}
	switch body := call.request.Body.(type) {
	case *pb.Call_Join:
		call.member, call.mark, refused = m.Players.Join(now, body.Join)
	case *pb.Call_Kick:
		call.mark, refused = m.Players.Kick(now, master.Kick{Player: body.Kick, Reason: call.request.Reason, Ban: call.request.Ban})
	case *pb.Call_Party:
		call.mark, refused = m.Players.Hold(now, body.Party)
	case *pb.Call_Start:
		call.mark, refused = m.StartEarly(q.origin(now + m.Review(now).Lead))
	case *pb.Call_Expect:
		refused = m.Players.Expect(now, body.Expect)
	case *pb.Call_Command:
		call.key = master.KeyOf(body.Command.GetKey())
		refused = m.Command(now, call.key, body.Command.GetData())
	case *pb.Call_Upgrade:
		if err := q.writer.Trouble(); err != nil && m.State.Spec.GameVersion != body.Upgrade.GetVersion() {
			return protocol.Refuse(protocol.Unavailable, "the journal is not taking records: "+err.Error())
		}
		refused = m.Upgrade(now, body.Upgrade.GetVersion())
	case *pb.Call_End:
		if m.Upgrading() { // the game's last step needs a zone that runs
			return master.Moving
		}
		m.End(protocol.EndBackend, cmp.Or(call.request.Reason, "a backend ended it"))
	case *pb.Call_Move:
		// Ticks stand still during a handover, so it does not begin while the store is slow.
		if err := q.writer.Trouble(); err != nil {
			return protocol.Refuse(protocol.Unavailable, "the journal is not taking records: "+err.Error())
		}
		q.moveTo = body.Move
		m.HandOver()
	}
	return refused
}

// answerAll answers the calls that are done, and reports whether any waits only to be confirmed. Publishing says that new
// key events have to wait for earlier ones.
func (q *callQueue) answerAll(c actor.Context, now time.Duration, publishing bool) (confirming bool) {
	m := q.master
	q.waiting = slices.DeleteFunc(q.waiting, func(call *pendingCall) bool {
		if call.answer == nil {
			call.answer = q.answer(now, call, publishing)
		}
		// A crash takes back an end that the journal does not have yet.
		early := call.answer.GetRefusal().GetReason() == protocol.Ended && m.Phase() != pb.Phase_PHASE_ENDED
		switch {
		case call.answer == nil:
		case !call.request.Confirm && !early || m.Confirm(call.arrival):
			c.Send(call.from, call.answer)
			return true
		case m.Released() || m.Phase() == pb.Phase_PHASE_ENDED: // its successor will answer, or its closed journal
			c.Send(call.from, refusal(protocol.Unavailable, "the match is paused, moving or ending"))
			return true
		default:
			confirming = true
		}
		return now-call.at > protocol.RequestTimeout
	})
	return confirming
}

func (q *callQueue) answer(now time.Duration, call *pendingCall, publishing bool) *pb.Answer {
	m := q.master
	over, done := m.Phase() == pb.Phase_PHASE_ENDED, true
	switch body := call.request.Body.(type) {
	case *pb.Call_Join, *pb.Call_Kick, *pb.Call_Party, *pb.Call_Start:
		done = m.Written(call.mark)
	case *pb.Call_Command:
		switch tick, refused, final := m.State.Outcome(call.key, body.Command.GetData()); {
		case refused != nil:
			return &pb.Answer{Refusal: refused}
		case final:
			q.trace(call, uint32(tick), publishing)
			return &pb.Answer{Tick: uint32(tick)}
		case over:
			return refusal(protocol.Ended, fmt.Sprintf("match %s ended before the command was executed", m.State.Spec.Match))
		}
		done = false
	case *pb.Call_End:
		done = over
	case *pb.Call_Upgrade:
		if refused := m.UpgradeFailure(); refused != nil {
			return &pb.Answer{Refusal: refused}
		}
		done = m.State.Spec.GameVersion == body.Upgrade.GetVersion() // or else the next epoch answers
	case *pb.Call_Move:
		done = m.Released() || over
	}
	if !done {
		return nil
	}
	return &pb.Answer{Match: m.Describe(now), Member: call.member}
}

// redirect sends the callers on to the match's next owner.
func (q *callQueue) redirect(c actor.Context) {
	for _, call := range q.waiting {
		c.Send(call.from, &pb.Answer{Refusal: master.Moving})
	}
	q.waiting = nil
}

// noteFrame keeps a frame's times for the traced commands: which frame showed them is known only later.
func (q *callQueue) noteFrame(f *pb.Frame) {
	for _, call := range q.waiting {
		if call.request.Traceparent != "" && call.request.GetCommand() != nil {
			call.frames = append(call.frames, frameTimes{f.Shown, f.Began, f.Published})
		}
	}
}

// trace records the zone's part in a command that is final, if that is traced.
func (q *callQueue) trace(call *pendingCall, tick uint32, publishing bool) {
	if i := slices.IndexFunc(call.frames, func(f frameTimes) bool { return f.shown >= tick }); i >= 0 {
		q.env.Telemetry.BackendCommand(&pb.Spans{Traceparent: call.request.Traceparent, Tracestate: call.request.Tracestate,
			Match: q.master.State.Spec.Match, Tick: tick,
			Admitted: call.at.Microseconds(), Began: call.frames[i].began, Published: call.frames[i].published}, q.env.Scheduler.Now())
	}
	if publishing && len(q.traces) < maxCalls {
		q.keepTrace(call, tick)
	}
}

func (q *callQueue) keepTrace(call *pendingCall, tick uint32) {
	if call.request.Traceparent == "" {
		return
	}
	if q.traces == nil {
		q.traces = map[uint32]*pb.Call{}
	}
	q.traces[tick] = call.request
}

// takeTraces returns, by tick, the traces of the backends' commands that key events may have come from.
func (q *callQueue) takeTraces() (traces map[uint32]*pb.Call) {
	for _, call := range q.waiting {
		if tick, refused, final := q.master.State.Outcome(call.key, call.request.GetCommand().GetData()); final && refused == nil {
			q.keepTrace(call, uint32(tick))
		}
	}
	traces, q.traces = q.traces, nil
	return traces
}
