package link

import (
	"net"
	"slices"
	"sort"
	"sync"
	"time"
)

// maxQueued is how many packets wait in one direction: a stall of 40 s at 100
// packets a second. Past it new packets are lost, as in a router.
const maxQueued = 4096

type packet struct {
	due  time.Time
	addr net.Addr
	data []byte
	err  error // of the read that gave no packet
}

// line holds the packets of one direction until they are due. It has one timer
// and no goroutine.
type line struct {
	deliver func(*packet) // called with mu held, which keeps the order

	mu     sync.Mutex
	queue  []*packet // by due time; new packets go at or near the end
	timer  *time.Timer
	closed bool
}

func (l *line) add(p *packet) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed || len(l.queue) >= maxQueued {
		return
	}
	i := sort.Search(len(l.queue), func(i int) bool { return l.queue[i].due.After(p.due) })
	l.queue = slices.Insert(l.queue, i, p)
	if i == 0 {
		l.advance()
	}
}

// advance delivers what is due, and sets the timer for the rest.
func (l *line) advance() {
	l.release(time.Now())
	if len(l.queue) == 0 {
		return
	}
	if wait := time.Until(l.queue[0].due); l.timer == nil {
		l.timer = time.AfterFunc(wait, l.fire)
	} else {
		l.timer.Reset(wait)
	}
}

func (l *line) fire() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.advance()
}

func (l *line) release(until time.Time) {
	n := 0
	for ; n < len(l.queue) && !l.queue[n].due.After(until); n++ {
		l.deliver(l.queue[n])
	}
	l.queue = slices.Delete(l.queue, 0, n)
}

// close delivers at once what is due within the grace, and loses the rest.
func (l *line) close(grace time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.release(time.Now().Add(grace))
	l.queue, l.closed = nil, true
	if l.timer != nil {
		l.timer.Stop()
	}
}
