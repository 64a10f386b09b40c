package mailbox

import (
	"sync/atomic"
	"time"

	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
)

// watchEvery is the time between a watchdog's looks. It is also how long an actor that has been told to stop may stay
// in one message.
const watchEvery = time.Second

// A watchdog counts its looks, and does not read the clock, which forgives a node that was paused in mid-message.
type watchdog struct {
	timer   scheduler.Timer
	stopped atomic.Bool
	turns   uint32        // at the last look
	stuck   time.Duration // for how long they have not changed
}

// Watch gives the actor up if it stays in one message for the limit. Go cannot stop a goroutine, so the mailbox then
// delivers nothing more, not even Stop, and calls abandoned. The actor calls Watch once, when it starts.
func (m *Mailbox) Watch(limit time.Duration, abandoned func()) {
	s, w := m.dispatcher.scheduler, new(watchdog)
	lookLater := func() { w.timer.Set(scheduler.Align(s.Now() + watchEvery)) }
	m.watchdog = w
	w.timer = s.NewTimer(func() {
		stuck := m.abandonIfStuck(limit)
		if stuck {
			m.close()
			abandoned()
		} else if !w.stopped.Load() {
			lookLater()
		}
	})
	lookLater()
}

func (m *Mailbox) abandonIfStuck(limit time.Duration) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	w := m.watchdog
	if m.turns%2 == 0 || m.turns != w.turns {
		w.turns, w.stuck = m.turns, 0
		return false
	}
	w.stuck += watchEvery
	if w.stuck >= limit || m.stopping {
		m.abandoned, m.system, m.user = true, nil, nil
	}
	return m.abandoned
}

func (w *watchdog) stop() {
	w.stopped.Store(true)
	w.timer.Stop()
}
