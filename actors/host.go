package actors

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/cluster/journalwriter"
	"github.com/tickmesh/tickmesh/cluster/takeover"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/protocol/queue"
	"github.com/tickmesh/tickmesh/internal/runtime/request"
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// closeTimeout is how long a node that closes waits for its zones to stop.
const closeTimeout = 10 * time.Second

// Host is a node's handle on its host actor.
type Host struct {
	env          *Env
	all, running atomic.Int32
	queue        atomic.Bool
}

// NewHost starts the host actor. New zones are refused if admit says so.
func NewHost(env *Env, admit func() *pb.Refusal) (*Host, error) {
	handle := &Host{env: env}
	h := &host{Env: env, handle: handle, admit: admit, machine: takeover.NewMachine(env.Self, env.Directory.Alive), runs: map[string]*run{}, checks: map[string]int{}}
	h.life, h.stop = context.WithCancel(context.Background())
	h.timer = env.Scheduler.NewTimer(func() { handle.send(hostTimer{}) })
	return handle, env.Spawn(hostName, h.receive)
}

func (h *Host) send(message any) { h.env.System.Root.Send(HostPID(h.env.Self), message) }

// Adopt takes a zone over, if its journal shows that it has no living owner.
func (h *Host) Adopt(key string) { h.send(orphaned{key}) }

// Changed takes the news that the directory has another entry for a zone.
func (h *Host) Changed(key string) { h.send(relisted{key}) }

// Len counts the zones that are running here, starting, or being handed over.
func (h *Host) Len() int { return int(h.all.Load()) }

// Running counts the zones that are running here.
func (h *Host) Running() int { return int(h.running.Load()) }

// HasQueue reports whether the queue of tickets is here, which Len and Running leave out.
func (h *Host) HasQueue() bool { return h.queue.Load() }

// Close stops every zone where it stands, as if the node had died.
func (h *Host) Close() {
	env := h.env
	_, _ = request.Ask(context.Background(), env.System, env.Scheduler, HostPID(env.Self), closeHost{}, closeTimeout) // what has not stopped by then is left behind
	env.System.Root.Stop(HostPID(env.Self))
}

// What the host is told by its own node.
type (
	orphaned  struct{ key string }
	relisted  struct{ key string }
	hostTimer struct{}
	closeHost struct{}
	// stepDone brings the result of a step that ran beside the actor, as a function for the actor to call.
	stepDone struct {
		run   *run
		step  int
		apply result
	}
)

// host is the actor that starts a node's zones, new ones and those that it takes over, and sees each to its next owner
// when it stops. Its machine decides; it does the work.
type host struct {
	*Env
	handle  *Host
	admit   func() *pb.Refusal
	machine *takeover.Machine
	runs    map[string]*run // one for each of the machine's zones
	checks  map[string]int  // under way, by game

	life   context.Context
	stop   context.CancelFunc
	timer  scheduler.Timer
	due    time.Duration
	closer *actor.PID // that waits for the last zone to stop
}

// A run is what the host holds for one zone, from before its journal is written to after it has been handed over.
type run struct {
	step      int        // counts the steps, so that the result of one that was given up is ignored
	requester *actor.PID // that waits for the zone to start
	create    *pb.Create

	history *schema.History
	crashed bool // its last owner did not hand it over
	state   *master.State
	tickets *queue.State // in its place, for the queue
	record  []byte       // the epoch's first
	writer  *journalwriter.Writer

	pid   *actor.PID // of its match actor, while it is running
	epoch protocol.Epoch
}

func (h *host) receive(c actor.Context) {
	now := h.Scheduler.Now()
	switch m := c.Message().(type) {
	case *pb.Create:
		h.respondIfRefused(c, h.create(now, c.Sender(), m))
	case *pb.Check:
		h.respondIfRefused(c, h.check(c.Sender(), m.Create))
	case checked:
		h.checked(m.game)
	case *pb.Adopt:
		h.respondIfRefused(c, h.takeOver(now, c.Sender(), m.Match, takeover.Offered))
	case orphaned:
		h.takeOver(now, nil, m.key, takeover.Orphaned) // the cluster asks again, or asks another node
	case stepDone:
		if m.step == m.run.step {
			m.apply(now, m.run)
		}
	case matchProgressed:
		if h.isRunning(m.key, m.epoch) {
			h.machine.Progressed(now, m.key, m.at, m.idle)
		}
	case matchStopped:
		if h.isRunning(m.key, m.epoch) {
			h.runs[m.key].pid = nil
			h.machine.Stopped(now, m.key, m.outcome)
		}
	case relisted:
		h.stopIfSuperseded(c, m.key)
		h.tellQueue(c, m)
	case hostTimer:
		h.due = 0
		h.machine.Advance(now)
	case closeHost:
		h.close(c)
	case *pb.Spans:
		h.Telemetry.Zone(m)
		if m.Draw != nil {
			c.Send(zonePID(h.Self, m.ZoneKey), m.Draw)
		}
	}
	h.settle(c)
}

// settle does what the machine has decided.
func (h *host) settle(c actor.Context) {
	for step, ok := h.machine.Next(); ok; step, ok = h.machine.Next() {
		h.carryOut(step)
	}
	if at, ok := h.machine.Deadline(); ok && at != h.due {
		h.due = at
		h.timer.Set(at)
	}
	all, running := h.machine.Len()
	all, running = h.withoutQueue(all, running)
	h.handle.all.Store(int32(all))
	h.handle.running.Store(int32(running))
	if h.closer != nil && len(h.runs) == 0 {
		c.Send(h.closer, &pb.Answer{})
		h.closer = nil
	}
}

func (h *host) respondIfRefused(c actor.Context, refused *pb.Refusal) {
	if refused != nil {
		c.Respond(&pb.Answer{Refusal: refused})
	}
}

var errNoGame = protocol.Refuse(protocol.Unavailable, "the node does not have the game")

func (h *host) create(now time.Duration, from *actor.PID, m *pb.Create) *pb.Refusal {
	spec := m.GetSpec()
	key := protocol.KeyOf(spec)
	if _, ok := h.Games.Lookup(spec.GetGame(), spec.GetGameVersion()); key != protocol.QueueKey && (!ok || !protocol.ValidID(spec.Match)) {
		return errNoGame
	}
	if h.runs[key] != nil {
		return protocol.Refuse(protocol.Conflict, "")
	}
	refused := h.mayStart()
	if refused != nil && (key != protocol.QueueKey || refused.Reason != protocol.Full) { // tickets can wait for room
		return refused
	}
	if h.Capacity != nil && key != protocol.QueueKey && !protocol.SecondaryZone(spec) { // a match that is being played needs all its zones
		if refused := h.Capacity.AdmitMatch(m); refused != nil {
			return refused
		}
	}
	h.runs[key] = &run{requester: from, create: m}
	h.machine.Create(now, key)
	return nil
}

func (h *host) takeOver(now time.Duration, from *actor.PID, key string, cause takeover.Cause) *pb.Refusal {
	if ZoneID(key).Check() != nil || h.runs[key] != nil {
		return protocol.Refuse(protocol.Conflict, "the match is here already")
	}
	// A full node may still take a running match. One that is draining would only drop it.
	refused := h.mayStart()
	if refused.GetReason() == protocol.Unavailable {
		return refused
	}
	h.runs[key] = &run{requester: from}
	h.machine.TakeOver(now, key, cause)
	return nil
}

// mayStart counts a zone before it asks, so that a drain which begins meanwhile either refuses the zone or waits for it.
func (h *host) mayStart() *pb.Refusal {
	h.handle.all.Add(1) // until settle
	return h.admit()
}

func (h *host) isRunning(key string, epoch protocol.Epoch) bool {
	r := h.runs[key]
	return r != nil && r.pid != nil && r.epoch == epoch
}

// stopIfSuperseded acts on the listing of a later epoch. This node is fenced then, which a zone that is not ticking
// would not find out for some seconds.
func (h *host) stopIfSuperseded(c actor.Context, key string) {
	if r := h.runs[key]; r != nil && r.pid != nil {
		if _, epoch, ok := h.Directory.Owner(key); ok && epoch > r.epoch {
			c.Send(r.pid, superseded{})
		}
	}
}

func (h *host) close(c actor.Context) {
	h.stop()
	h.closer = c.Sender()
	h.admit = func() *pb.Refusal { return protocol.Refuse(protocol.Unavailable, takeover.ErrClosing.Error()) }
	h.machine.Close()
	for _, key := range slices.Sorted(maps.Keys(h.runs)) {
		if pid := h.runs[key].pid; pid != nil {
			c.Stop(pid)
		}
	}
}
