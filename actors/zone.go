package actors

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/cluster/takeover"
	"github.com/tickmesh/tickmesh/internal/observe/listing"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/runtime/mailbox"
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

const (
	// reviewEvery is how often a zone looks at who is there, if nothing calls for it sooner.
	reviewEvery = time.Second
	// maxHold is the longest tick for which players' packets wait.
	maxHold = 50 * time.Millisecond
)

// What a zone tells itself.
type (
	tick      struct{}
	reviewDue struct{}
	recordDue struct{}
)

// A zone is the actor of one epoch of one zone. It does what its master says.
type zone struct {
	env     *Env
	key     string
	master  *master.Master
	mailbox *mailbox.Mailbox
	life    context.Context // of its work in the background; once it has ended, the zone starts nothing more
	cancel  context.CancelFunc

	timer       scheduler.Timer
	due         time.Duration // when the timer is set for, or -1
	recordTimer scheduler.Timer
	recordAt    time.Duration
	phase       phaseClaim
	shown       uint32
	counted     master.Stats // in the metrics
	reviewedAt  time.Duration
	reviewing   bool            // a reviewDue is on its way
	listed      *pb.Description // the directory's entry

	row             *listing.Row
	ticks, overruns int

	meter   tickMeter
	frames  framePublisher
	journal persistence
	keys    commandKeys
	calls   callQueue
	router  zoneRouter
	trying  atomic.Bool // a trial of an upgrade is running in the background
}

func newZone(ctx context.Context, env *Env, s matchStart) (*actor.Props, *pb.Description) {
	key, now := protocol.KeyOf(s.state.Spec), env.Scheduler.Now()
	frames, claim, first := newFramePublisher(env, key), phaseClaim{phases: &env.phases}, scheduler.Align(now)
	if spec := s.state.Spec; (s.state.Started || spec.MinPlayers == 0) && (spec.Zone != "" || frames.watched()) {
		if at := claim.take(first, spec, len(s.state.Roster.GetMembers())); at > first {
			first = at - protocol.Micros(spec.Tick) // players are waiting, so the first tick is short
		}
	}
	m := master.New(s.state, env.Self, s.writer.Epoch(), first)
	if s.ending != nil {
		m.End(s.ending.Reason, s.ending.Detail)
	} else if s.state.Spec.MinPlayers == 0 {
		m.Start(first)
	}
	life, cancel := context.WithCancel(ctx)
	z := &zone{
		env: env, key: key, master: m, mailbox: env.mailboxes.New("zone", senderMayRunZone),
		life: life, cancel: cancel, due: -1, shown: uint32(s.state.Final), row: s.row,
		phase:   claim,
		journal: newPersistence(life, env, m, s.writer),
		keys:    commandKeys{env: env, life: life, key: key, master: m, writer: s.writer},
		calls:   callQueue{env: env, master: m, writer: s.writer},
		router:  zoneRouter{env: env, life: life, key: key, master: m},
	}
	z.frames, z.calls.origin = frames, z.origin
	m.MayTest, m.MaxRecord, m.Players.HasRoom = z.keys.mayTest, env.conn.MaxPayload, z.hasRoom
	z.meter.since = now
	return z.mailbox.Props(func() actor.Actor { return z }), m.Describe(now)
}

// senderMayRunZone keeps a game from delaying anything but its own zone. Uplinks and a feed's subscription call no
// game, and ticks and the store's answers come on goroutines that work for this zone alone.
func senderMayRunZone(message any) bool {
	switch actor.UnwrapEnvelopeMessage(message).(type) {
	case *localUplink, *pb.Uplink, *pb.DrawRequest, feedSubscription, *pb.Watch, tick, recordDue, recordStored, eventsPublished:
		return true
	}
	return false
}

// Receive takes the messages that must not lead to the game, since another actor's goroutine may be running it.
func (z *zone) Receive(c actor.Context) {
	now := z.env.Scheduler.Now()
	switch m := c.Message().(type) {
	case *localUplink:
		refusal, changed := z.master.LocalUplink(now, &m.uplink)
		z.afterUplink(c, now, m.from, refusal, changed)
		localUplinks.Put(m)
	case *pb.Uplink:
		refusal, changed := z.master.Uplink(now, m)
		z.afterUplink(c, now, c.Sender(), refusal, changed)
	case *pb.DrawRequest:
		z.master.AskViewer(now, m)
	case feedSubscription:
		z.frames.subscribe(m)
	case *pb.Watch:
		z.frames.remote.add(now, m)
	default:
		z.receiveAlone(c, now)
		if z.life.Err() == nil {
			z.startWork(c, now)
		}
	}
}

// receiveAlone takes the other messages, on a goroutine that has no other work.
func (z *zone) receiveAlone(c actor.Context, now time.Duration) {
	switch m := c.Message().(type) {
	case tick:
		z.advance(c, now)
		z.mailbox.Describe(now, z)
	case reviewDue:
		z.review(now)
	case *pb.Attach:
		z.router.attach(c, now, m)
	case *pb.Call:
		if m.GetUpgrade().GetTrial() {
			z.tryUpgrade(c, m.GetUpgrade().Version)
		} else {
			z.calls.take(c, now, m)
		}
	case *pb.UpgradeNote:
		z.receiveNote(c, now, m)
	case *pb.Post:
		z.router.receiveTransfers(c, now, m)
	case *pb.Posted:
		z.router.receiveAck(c, now, m)
	case zoneLookedUp:
		z.router.lookedUp(m)
	case recordStored:
		z.stored(c, now, m.err)
	case eventsPublished:
		z.failOn(c, z.journal.published(m))
	case keyPageStored:
		z.failOn(c, z.keys.pageStored(m))
	case keysRead:
		z.keys.merge(m)
	case *actor.Started:
		z.start(c, now)
	case *actor.Stopping:
		z.cancel()
		z.timer.Stop()
		z.recordTimer.Stop()
		z.phase.release()
		z.frames.remote.stop(now)
		z.env.feeds.tell(z.key, zoneStopped{})
		z.master.State.Release()
		z.calls.redirect(c)
	}
}

func (z *zone) start(c actor.Context, now time.Duration) {
	root, self, parent, inbox := z.env.System.Root, c.Self(), c.Parent(), z.mailbox
	inbox.Watch(takeover.MaxGameCall, func() { root.Send(parent, zoneStuck{}) })
	inbox.JoinBatch(z.key)
	z.timer = z.env.Scheduler.NewTimer(func() {
		inbox.DeliverBatch()
		root.Send(self, tick{})
	})
	z.recordTimer = z.env.Scheduler.NewTimer(func() { root.Send(self, recordDue{}) })
	z.env.feeds.tell(z.key, zoneStarted{})
	z.keys.read(c)
	z.review(now)
}

// startWork carries out whatever the master has come to want.
func (z *zone) startWork(c actor.Context, now time.Duration) {
	z.sendNotes(c, now)
	z.journal.write(c, now, z.calls.takeTraces)
	z.keys.write(c)
	z.keys.releaseLease()
	z.list(c, now)
	confirming := z.calls.answerAll(c, now, z.journal.publishing)
	if confirming {
		z.journal.write(c, now, z.calls.takeTraces)
	}
	z.router.send(c, now)
	z.schedule(now)
	// A zone that has paused stays so until its key events are out, or it would only pause again.
	if z.master.Released() && (z.calls.moveTo != "" || !z.master.Unpublished()) {
		z.finish(c, takeover.Outcome{Again: true, MoveTo: z.calls.moveTo})
	}
}

func (z *zone) afterUplink(c actor.Context, now time.Duration, from *actor.PID, refusal *pb.Attached, changed bool) {
	if refusal != nil {
		c.Send(from, refusal)
	}
	if changed && !z.reviewing {
		z.reviewing = true
		c.Send(c.Self(), reviewDue{})
	}
	if z.master.State.Spec.Mode == string(zones.Lockstep) { // the last player's input completes the tick
		z.env.Scheduler.Hurry()
		z.schedule(now)
	}
}

// schedule sets the timer. A tick's time is reckoned from the match's start, so ticks never drift.
func (z *zone) schedule(now time.Duration) {
	due := z.master.Deadline(now)
	if z.master.Phase() != pb.Phase_PHASE_RUNNING && due > now {
		due = scheduler.Align(due)
	}
	if due != z.due {
		z.due = due
		z.timer.Set(due)
	}
	// The node's zones append in one burst, whenever each of them ticks, so that the store syncs their records together.
	if at, ok := z.master.NextRecord(now); ok && at != z.recordAt {
		z.recordAt = at
		z.recordTimer.Set(at)
	}
}

// origin returns when a match that is waiting should start, at a time or soon after.
func (z *zone) origin(earliest time.Duration) time.Duration {
	state, at := &z.master.State, scheduler.Align(earliest)
	if state.Started || z.phase.seats > 0 || !z.frames.watched() {
		return at
	}
	return z.phase.take(at, state.Spec, len(state.Roster.GetMembers()))
}

// advance executes the ticks that are due, and publishes their frame.
func (z *zone) advance(c actor.Context, now time.Duration) {
	due := z.due
	z.due, z.master.Observer = -1, nil
	if capture := z.env.Inspector.Capture(z.master.State.Spec.Match); capture != nil {
		z.master.Observer = capture
	}
	heard, next := z.frames.heard(), newSharedFrame(nil)
	encoded := z.frames.remote.review(now) || heard || z.frames.local.encoded
	z.master.Unwatched, z.master.Unencoded = !encoded && !z.frames.local.entities, !encoded && (z.env.Probe == nil || !z.env.Probe.NeedsEntities(z.master.State.Spec))
	f := &next.message
	advanced := z.master.AdvanceInto(now, f)
	if advanced {
		done, fresh := z.env.Scheduler.Now(), f.Shown-z.shown
		z.shown, f.Began, f.Published = f.Shown, now.Microseconds(), done.Microseconds()
		// The ticks that were executed again come first, and take their share of the time.
		if f.Rollback > 0 {
			f.RollbackTook = (f.Published - f.Began) * int64(f.Rollback) / int64(f.Rollback+fresh)
		}
		if z.env.Probe != nil {
			z.env.Probe.Frame(z.master, f)
		}
		if world, ok := z.master.World(); ok && z.frames.local.entities {
			next.setWorld(world)
		}
		hold, nextTick := z.holdUntil(now), time.Duration(0)
		if hold > 0 {
			nextTick = z.master.Deadline(now)
		}
		z.mailbox.HoldBatch(hold)
		z.frames.publish(c, next, heard, nextTick)
		z.calls.noteFrame(f)
		if fresh > 0 && z.meter.add(now, z.env.Scheduler.Now()) {
			z.reportUsage(now)
		}
		if fresh > 0 && due >= 0 {
			z.measure(int(fresh), now-due, done-now)
		}
	}
	next.release()
	if now-z.reviewedAt >= reviewEvery || z.master.Phase() != z.listed.GetStatus().GetPhase() {
		z.review(now)
	}
}

// holdUntil returns until when this node's packets can wait for the next tick. None can in lockstep,
// where an input may complete a tick, or if the wait would silence the gateway.
func (z *zone) holdUntil(now time.Duration) time.Duration {
	spec := z.master.State.Spec
	if z.master.Phase() != pb.Phase_PHASE_RUNNING || spec.Mode == string(zones.Lockstep) || protocol.Micros(spec.Tick) > maxHold {
		return 0
	}
	return now + protocol.Micros(spec.Tick) + scheduler.Grid
}

// review starts the match if enough players are ready, and ends it if nobody has used it for too long.
func (z *zone) review(now time.Duration) {
	z.reviewedAt, z.reviewing = now, false
	z.reportUsage(now)
	verdict := z.master.Review(now)
	switch {
	case verdict.Idle:
		z.master.End(protocol.EndIdle, "it had no players, and no commands, for its idle timeout")
	case verdict.NoShow:
		z.master.End(protocol.EndNoShow, "too few of its players came")
	case verdict.CanStart:
		z.master.Start(z.origin(now + verdict.Lead))
	}
	z.count()
	z.report(now)
}

// list has the match tell the cluster when the phase or the players have changed. The listing leaves out what changes
// with every tick.
func (z *zone) list(c actor.Context, now time.Duration) {
	phase, players := z.master.Phase(), z.master.State.Players()
	was := z.listed.GetStatus().GetPhase()
	if z.listed != nil && was == phase && z.listed.Roster == players && z.listed.Admission == z.master.State.Admission() {
		return
	}
	d := z.master.Describe(now)
	if phase == pb.Phase_PHASE_PAUSED && was != phase {
		z.env.Log.Warn("a match has paused", "match", z.key, "why", d.Status.Detail, "store", z.journal.writer.Trouble())
	}
	z.listed = &pb.Description{Spec: d.Spec, Status: d.Status, Node: d.Node, Epoch: d.Epoch, Roster: players, Admission: d.Admission}
	c.Send(c.Parent(), zoneListed{z.listed})
	z.report(now)
}

func (z *zone) stored(c actor.Context, now time.Duration, err error) {
	switch {
	case err != nil:
		z.failOn(c, err)
	case z.journal.closing:
		z.logEnd()
		z.finish(c, takeover.Outcome{})
	default:
		z.journal.stored(c, now)
		z.router.stored(c, now)
		if z.master.Phase() == pb.Phase_PHASE_ENDED {
			z.advance(c, now) // the last frame must not wait for a timer that the closing may beat
		}
	}
}

// failOn stops the zone after a write that will never succeed.
func (z *zone) failOn(c actor.Context, err error) {
	switch {
	case err == nil || z.life.Err() != nil:
	case errors.Is(err, schema.ErrFenced) || errors.Is(err, schema.ErrClosed):
		z.env.Log.Warn("another node has taken a match over", "match", z.key)
		z.finish(c, takeover.Outcome{})
	default:
		z.env.Log.Error("a match cannot be journaled", "match", z.key, "error", err)
		// If not even its end can be written, trying again is left to the cluster's slow rounds.
		z.finish(c, takeover.Outcome{Again: z.master.State.Ending == nil, End: &takeover.End{Reason: protocol.EndJournal, Detail: "its journal cannot be written: " + err.Error()}})
	}
}

// finish has the match stop the zone and itself. The host then acts on the outcome.
func (z *zone) finish(c actor.Context, o takeover.Outcome) {
	z.count()
	z.cancel()
	c.Send(c.Parent(), zoneFinished{z.journal.writer.Epoch(), o})
}
