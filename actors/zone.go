package actors

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/runtime/pulse"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// reportEvery is how often a zone tells its match who is there, if nothing calls for it sooner.
const reportEvery = time.Second

// What a zone is told by its timer and its match.
type (
	tick      struct{}
	start     struct{ lead time.Duration }
	setRoster struct{ roster *pb.Roster }
	evict     struct{ ticket uint32 }
	end       struct{ reason, detail string }
)

// What a zone tells its match.
type (
	report struct {
		presence    []master.Presence
		description *pb.Description
	}
	// finished is a zone's last word. Without it, the match takes the zone to have failed.
	finished struct{ outcome }
)

// A zone is the actor of one epoch of one zone. It does what its master says.
type zone struct {
	mailbox mailbox
	context actor.Context
	*Env
	key     string
	master  *master.Master
	gateway *Gateway
	publish func(*pb.Frame)
	heard   func() bool

	turns      atomic.Uint32 // for the host: odd while it is busy with a message
	self       *actor.PID
	life       context.Context
	stop       context.CancelFunc
	timer      *pulse.Timer
	due        time.Duration
	shown      uint32
	phase      pb.Phase
	reportedAt time.Duration
	moveTo     string

	scribe
	calls
	commands
	courier
}

// mayDelaySender reports whether a zone may call its game in answer to a message whose sender has
// other work. Uplinks call no game. Ticks and the store's answers come on goroutines of their own.
func mayDelaySender(message any) bool {
	message = actor.UnwrapEnvelopeMessage(message)
	if m, ok := message.(own); ok {
		message = m.result
	}
	switch message.(type) {
	case *uplink, *pb.Uplink, tick, stored, published:
		return false
	}
	return true
}

func (z *zone) Receive(c actor.Context) {
	z.turns.Store(z.turns.Load()&^1 + 3)
	z.receive(c)
	z.turns.Add(1) // not deferred: a game that ends its goroutine has not returned either
}

// own is the result of a zone's request to the store. The zone's successor on the same node has the same PID, and must
// not take that result for one of its own.
type own struct {
	zone   *zone
	result any
}

func (z *zone) tell(result any) { z.System.Root.Send(z.self, own{z, result}) }

func (z *zone) receive(c actor.Context) {
	message := c.Message()
	if m, ok := message.(own); ok {
		if m.zone != z {
			return
		}
		message = m.result
	}
	now := z.Pulse.Now()
	switch m := message.(type) {
	case *uplink:
		z.uplink(c, now, &m.Uplink, m.from)
		uplinks.Put(m)
		return
	case *pb.Uplink:
		z.uplink(c, now, m, c.Sender())
		return
	case tick:
		z.advance(c, now)
	case *pb.Attach:
		z.attach(c, now, m)
	case call:
		z.call(c, now, m)
	case setRoster:
		z.master.SetRoster(now, m.roster)
	case evict:
		z.master.Evict(now, m.ticket)
	case *pb.Post:
		z.take(c, now, m)
	case *pb.Posted:
		z.posted(c, now, m)
	case sought:
		z.sought(m)
	case start:
		z.master.Start(pulse.Align(now + m.lead))
	case end:
		z.master.End(m.reason, m.detail)
	case stored:
		z.stored(c, now, m)
	case published:
		z.published(c, m)
	case pageStored:
		z.pageStored(c, m)
	case keysRead:
		z.keysRead(m)
	case *actor.Started:
		z.mailbox.setOpen(true)
		z.context, z.self, z.shown = c, c.Self(), uint32(z.master.Final)
		z.timer = z.Pulse.NewTimer(func() {
			z.gateway.beforeTick(z.key)
			z.System.Root.Send(z.self, tick{})
		})
		z.readKeys()
		z.report(c, now)
	case *actor.Stopping:
		z.mailbox.setOpen(false)
		z.stop()
		z.timer.Stop()
		z.abandonCalls(c)
	}
	if z.life.Err() == nil {
		z.write(now)
		z.storeKeys()
		z.yieldTest()
		z.answerCalls(c, now)
		z.post(c, now)
		z.schedule(now)
		// A zone that has paused stays so until its key events are out, or it would only pause again.
		if z.master.Released() && (z.moveTo != "" || !z.master.Unpublished()) {
			z.finish(c, outcome{again: true, moveTo: z.moveTo})
		}
	}
}

// tryUplink reports false if the zone is busy, or has stopped.
func (z *zone) tryUplink(u *pb.Uplink, from *actor.PID) (taken bool) {
	if taken = z.mailbox.enter(); taken {
		defer z.mailbox.leave()
		z.uplink(z.context, z.Pulse.Now(), u, from)
	}
	return taken
}

func (z *zone) uplink(c actor.Context, now time.Duration, u *pb.Uplink, from *actor.PID) {
	refusal, changed := z.master.Uplink(now, u)
	if refusal != nil {
		c.Send(from, refusal)
	}
	if changed {
		z.report(c, now)
	}
	if z.master.Spec.Mode == string(zones.Lockstep) { // where a consent can close a tick
		z.Pulse.Hurry()
		z.schedule(now)
	}
}

// schedule sets the timer. A tick's time is reckoned from the match's start, so ticks never drift.
func (z *zone) schedule(now time.Duration) {
	due := z.master.Deadline(now)
	if z.master.Phase() != pb.Phase_PHASE_RUNNING && due > now {
		due = pulse.Align(due)
	}
	if due != z.due {
		z.due = due
		z.timer.Set(due)
	}
}

func (z *zone) advance(c actor.Context, now time.Duration) {
	due := z.due
	z.due, z.master.Witness = -1, nil
	if tape := z.Inspector.Tape(z.key); tape != nil {
		z.master.Witness = tape
	}
	use, heard, next := z.gateway.use(z.key), z.heard(), newFrame(nil)
	z.master.Unwatched = !heard && (use == nil || !use.world.Load())
	if f := &next.raw; z.master.AdvanceInto(now, f) {
		done := z.Pulse.Now()
		f.Began, f.Published = now.Microseconds(), done.Microseconds()
		// The ticks that were executed again come first, and take their share of the time.
		fresh := f.Shown - z.shown
		if f.Rollback > 0 {
			f.RollbackTook = (f.Published - f.Began) * int64(f.Rollback) / int64(f.Rollback+fresh)
		}
		if z.shown = f.Shown; heard {
			z.publish(f)
		}
		if use != nil {
			use.inbox.until.Store(int64(z.holdUntil(now)))
			use.local.Store(z)
			next.holders.Add(1)
			c.Send(use.pid, next)
		}
		z.executed(f)
		if fresh > 0 && due >= 0 {
			z.measure(int(fresh), now-due, done-now)
		}
	}
	if next.release(); now-z.reportedAt >= reportEvery || z.phase != z.master.Phase() {
		z.report(c, now)
	}
}

// holdUntil returns until when this node's payloads can wait for the next tick. None can in lockstep,
// where a consent may close a tick, or if the wait would silence the gateway.
func (z *zone) holdUntil(now time.Duration) time.Duration {
	spec := z.master.Spec
	if z.master.Phase() != pb.Phase_PHASE_RUNNING || spec.Mode == string(zones.Lockstep) || protocol.Micros(spec.Tick) > maxHold {
		return 0
	}
	return now + protocol.Micros(spec.Tick) + pulse.Grid
}

func (z *zone) measure(ticks int, late, took time.Duration) {
	t := z.Telemetry
	t.Ticks.Add(ticks)
	t.TickLateness.Observe(max(late, 0))
	t.TickDuration.Observe(took)
	if late+took > protocol.Micros(z.master.Spec.Tick) {
		t.Overruns.Add(1)
	}
}

func (z *zone) report(c actor.Context, now time.Duration) {
	d := z.master.Describe(now)
	if d.Status.Phase == pb.Phase_PHASE_PAUSED && z.phase != d.Status.Phase {
		z.Log.Warn("a match has paused", "match", z.key, "why", d.Status.Detail, "store", z.writer.Trouble())
	}
	z.reportedAt, z.phase = now, d.Status.Phase
	c.Send(c.Parent(), report{presence: z.master.Presence(now), description: d})
	z.count()
}

func (z *zone) count() {
	s, t := z.master.Stats, z.Telemetry
	z.master.Stats = master.Stats{}
	t.Commands.Add(s.Actions)
	t.LateCommands.Add(s.Late)
	t.DroppedCommands.Add(s.Dropped)
	t.Rollbacks.Add(s.Rollbacks)
	t.RolledBack.Add(s.RolledBack)
	t.Desyncs.Add(s.Desyncs)
	t.Cheats.Add(s.Cheats)
}

func (z *zone) attach(c actor.Context, now time.Duration, a *pb.Attach) {
	reply := z.master.Attach(now, a)
	if reply == nil {
		z.park(c.Sender(), now, a)
		return
	}
	if a.Desync != nil {
		z.Log.Warn("a client's state differs from the zone's, and is being replaced", "match", z.key, "seat", a.Seat, "tick", a.Desync.Tick)
	}
	c.Respond(reply)
}

// finish stops the zone. Its match actor stops too, and the host acts on the outcome.
func (z *zone) finish(c actor.Context, o outcome) {
	z.count()
	z.stop()
	c.Send(c.Parent(), finished{o})
}

func (z *zone) closed(c actor.Context) {
	ending := z.master.Ending
	if !protocol.Outlying(z.master.Spec) {
		z.Telemetry.Ended.Inc(ending.Reason)
	}
	if fault := z.master.Fault(); fault != nil {
		var stack []byte
		if f, ok := errors.AsType[*zones.Fault](fault); ok {
			stack = f.Stack
		}
		z.Log.Error("a game failed, and its match has ended", "match", z.key, "error", fault, "stack", string(stack))
	}
	z.finish(c, outcome{})
}

// lost handles an append that will never succeed.
func (z *zone) lost(c actor.Context, err error) {
	switch {
	case z.life.Err() != nil:
	case errors.Is(err, journal.ErrFenced) || errors.Is(err, journal.ErrClosed):
		z.Log.Warn("another node has taken a match over", "match", z.key)
		z.finish(c, outcome{})
	default:
		z.Log.Error("a match cannot be journaled", "match", z.key, "error", err)
		// If not even its end can be written, trying again is left to the cluster's slow rounds.
		z.finish(c, outcome{again: z.master.Ending == nil, end: &end{protocol.EndJournal, "its journal cannot be written: " + err.Error()}})
	}
}
