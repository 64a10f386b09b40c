package actors

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// Host starts a node's matches, new ones and those that it takes over, and sees each to its next
// owner when it stops. Each zone of a match of many is a match of its own to it.
type Host struct {
	*Env
	admit func() *pb.Refusal

	life      context.Context
	stop      context.CancelFunc
	work      sync.WaitGroup
	loading   chan struct{} // a semaphore
	probation chan struct{} // a lock

	mu   sync.Mutex
	runs map[string]*run
}

// A run is one stay of a match on this node, from before its journal is written to after it has
// been passed on.
type run struct {
	spec     *pb.Spec // nil until it is running
	epoch    protocol.Epoch
	pid      *actor.PID
	acquit   func()
	progress matchProgressed

	giveUp func() // set while the game is being made or loaded
	stuck  time.Duration
}

// NewHost starts the host actor. New matches are refused if admit says so.
func NewHost(env *Env, admit func() *pb.Refusal) (*Host, error) {
	h := &Host{Env: env, admit: admit, runs: map[string]*run{}, loading: make(chan struct{}, maxLoading), probation: make(chan struct{}, 1)}
	h.life, h.stop = context.WithCancel(context.Background())
	err := env.Spawn(hostName, h.receive)
	return h, err
}

func (h *Host) receive(c actor.Context) {
	from := c.Sender()
	switch m := c.Message().(type) {
	case *pb.Create:
		h.spawn(func() { h.System.Root.Send(from, h.create(m)) })
	case *pb.Adopt:
		h.spawn(func() { h.System.Root.Send(from, h.adoptHandedOver(m.Match)) })
	case matchProgressed:
		h.progressed(m)
	case matchStopped:
		h.spawn(func() { h.passOn(m.key, m.outcome) })
	case *pb.Spans:
		h.Telemetry.Zone(m)
	}
}

func (h *Host) progressed(m matchProgressed) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if r := h.runs[m.key]; r != nil && r.pid != nil && r.epoch == m.epoch {
		r.progress = m
		r.acquit()
	}
}

// spawn runs work that waits for the store, unless the host is closing.
func (h *Host) spawn(work func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.life.Err() == nil {
		h.work.Go(work)
	}
}

// reserve keeps two starts of one match on this node from racing.
func (h *Host) reserve(key string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.runs[key] != nil {
		return false
	}
	h.runs[key] = &run{}
	return true
}

func (h *Host) release(key string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.runs, key)
}

// Changed takes the news that the directory has another entry for a match. A later epoch means that
// this node is fenced, which a match that is not ticking would not find out for some seconds.
func (h *Host) Changed(key string) {
	_, epoch, ok := h.Directory.Owner(key)
	h.mu.Lock()
	var mine run
	if r := h.runs[key]; r != nil {
		mine = *r
	}
	h.mu.Unlock()
	if ok && mine.pid != nil && epoch > mine.epoch {
		h.System.Root.Send(mine.pid, superseded{})
	}
}

// Matches returns the matches that are running here.
func (h *Host) Matches() (specs []*pb.Spec) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, r := range h.runs {
		if r.spec != nil {
			specs = append(specs, r.spec)
		}
	}
	return specs
}

// Len counts the matches that are running here, starting, or being passed on.
func (h *Host) Len() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.runs)
}

// Park stops every match at a tick boundary with all of it final, and does not take it up again:
// the last thing that a node does when there is nowhere to move its matches to.
func (h *Host) Park(ctx context.Context) {
	for h.Len() > 0 && ctx.Err() == nil {
		for _, spec := range h.Matches() {
			// The next round tries again, so nobody waits for the answer.
			h.System.Root.RequestWithCustomSender(MatchPID(h.Self, protocol.KeyOf(spec)), &pb.Call{Body: &pb.Call_Move{Move: nowhere}}, HostPID(h.Self))
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// nowhere is the node to which a parked match moves.
const nowhere = "-"

// Close stops every match where it stands, as if the node had died.
func (h *Host) Close() {
	h.mu.Lock()
	h.stop()
	h.mu.Unlock()
	h.work.Wait()
	h.mu.Lock()
	runs := slices.Collect(maps.Values(h.runs))
	h.mu.Unlock()
	var stopped []*actor.Future
	for _, r := range runs {
		if r.pid != nil {
			stopped = append(stopped, h.System.Root.StopFuture(r.pid))
		}
	}
	for _, f := range append(stopped, h.System.Root.StopFuture(HostPID(h.Self))) {
		_ = f.Wait() // a game that never returns is left behind when this times out
	}
}
