package bots

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"sync"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol/player"
	"github.com/tickmesh/tickmesh/internal/transport/connection"
)

const (
	// timerResolution is what a swarm rounds its timers up to. An action's latency counts from the time at
	// which it was due, and to the time at which its frame is read, so no wait here is hidden.
	timerResolution = time.Millisecond
	// perSwarm is how many bots call for another core. One that runs the game counts as several.
	perSwarm, simulatorWeight = 2000, 4

	never = time.Duration(math.MaxInt64)
)

// A swarm runs many bots on one goroutine, so that they share its wake-ups.
type swarm struct {
	socket  sockets
	now     func() time.Duration
	stopped chan struct{}

	mu      sync.Mutex
	members []*member
	due     []time.Duration // of each member; a scan of these costs less than a heap would
	wakeAt  time.Duration
	closing bool
}

// startSwarms makes none unless the bots can share a goroutine: on Linux, with every node on loopback,
// and with no link to be shaped.
func (r *run) startSwarms() error {
	for _, text := range r.addresses {
		if a, _ := netip.ParseAddrPort(text); !a.Addr().Is4() || !a.Addr().IsLoopback() {
			return nil
		}
	}
	weight, open := 0, newSharedSocket
	if r.OwnSockets {
		open = newOwnSockets
	}
	for n := range r.Matches * r.Players {
		weight++
		if r.simulates(n) {
			weight += simulatorWeight - 1
		}
	}
	for len(r.links) == 0 && len(r.swarms) < min(1+weight/perSwarm, runtime.GOMAXPROCS(0)) {
		socket, err := open()
		if errors.Is(err, errors.ErrUnsupported) {
			return nil
		} else if err != nil {
			return err
		}
		s := &swarm{socket: socket, now: r.now, stopped: make(chan struct{})}
		r.swarms = append(r.swarms, s)
		go s.run()
	}
	return nil
}

func (r *run) stopSwarms() {
	for _, s := range r.swarms {
		s.mu.Lock()
		s.closing = true
		s.socket.Interrupt()
		s.mu.Unlock()
		<-s.stopped
		s.mu.Lock()
		_ = s.socket.Close()
		s.mu.Unlock()
	}
}

func (s *swarm) run() {
	defer close(s.stopped)
	for next, more := s.pass(); more; next, more = s.pass() {
		s.socket.Wait(next - s.now())
	}
}

// pass does all that is due, and returns when more will be.
func (s *swarm) pass() (next time.Duration, more bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.socket.Drain()
	now := s.now()
	next = now + time.Second
	for i := range s.due {
		if s.due[i] <= now {
			s.members[i].step(s.now())
		}
		next = min(next, s.due[i])
	}
	s.socket.Flush()
	s.wakeAt = (next + timerResolution - 1).Truncate(timerResolution)
	return s.wakeAt, !s.closing
}

// A member is to its swarm what a connection.Conn is by itself.
type member struct {
	swarm *swarm
	*connection.Lifecycle
	index    int
	machine  *connection.Machine
	received func(*connection.Machine, time.Duration)

	task     task
	taskAt   time.Duration
	taskDone chan struct{}
}

// dial is as connection.Dial.
func (s *swarm) dial(ctx context.Context, token []byte, c connection.Config) (*member, error) {
	m := &member{swarm: s, received: c.Received, taskAt: never}
	m.Lifecycle = connection.NewLifecycle(m)
	if err := m.begin(token, player.NewSession(c.Games, rand.Uint64()|1, c.Hooks)); err != nil {
		return nil, err
	}
	m.Do(func(*connection.Machine, time.Duration) {})
	return m, m.AwaitWelcome(ctx)
}

func (m *member) begin(token []byte, session *player.Session) (err error) {
	m.swarm.mu.Lock()
	defer m.swarm.mu.Unlock()
	if m.machine, err = connection.NewMachine(m.swarm.now(), time.Now(), token, session, m.open); err == nil {
		m.index, m.swarm.members, m.swarm.due = len(m.swarm.members), append(m.swarm.members, m), append(m.swarm.due, never)
	}
	return err
}

func (m *member) open(l *connection.Line) (connection.Socket, error) {
	return m.swarm.socket.open(func(from netip.AddrPort, packet []byte) {
		now := m.swarm.now()
		m.machine.Receive(now, l, from, packet)
		m.received(m.machine, now)
		m.step(now)
	})
}

func (m *member) step(now time.Duration) {
	if m.Ended() {
		return
	}
	if m.taskAt <= now {
		wait, more := m.task(m.machine, now)
		m.taskAt = now + wait
		if !more {
			m.taskAt = never
			close(m.taskDone)
		}
	}
	m.swarm.due[m.index] = min(m.machine.Step(now), m.taskAt)
	if m.Update(m.machine) {
		m.swarm.due[m.index] = never
	}
}

func (m *member) Do(f func(*connection.Machine, time.Duration)) {
	m.swarm.mu.Lock()
	defer m.swarm.mu.Unlock()
	now := m.swarm.now()
	f(m.machine, now)
	m.step(now)
	m.swarm.socket.Flush()
	if m.swarm.due[m.index] < m.swarm.wakeAt {
		m.swarm.socket.Interrupt()
	}
}

func (m *member) runTask(ctx context.Context, a task) {
	acted := make(chan struct{})
	m.Do(func(_ *connection.Machine, now time.Duration) { m.task, m.taskAt, m.taskDone = a, now, acted })
	select {
	case <-acted:
	case <-m.Done():
	case <-ctx.Done():
		m.Do(func(*connection.Machine, time.Duration) { m.taskAt = never })
	}
}
