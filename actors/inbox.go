package actors

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxHold is the longest tick for which payloads wait.
	maxHold = 50 * time.Millisecond
	// maxHeld bounds an inbox, in bytes. Past it, payloads are passed on at once.
	maxHeld = 16 << 10
)

// An inbox keeps the payloads of one match's players until just before its next tick, when its zone
// is on this node. Nothing would come of them sooner, and each keeps its time of arrival. A match's
// peers and zone are then brought into the CPU's cache once a tick, not once a packet, and on any
// core, not only on the socket's.
type inbox struct {
	until atomic.Int64 // it lapses by itself, so a zone that stops holds nothing up

	mu          sync.Mutex
	held, spare *letters
}

type letters struct {
	list []letter
	data []byte
}

type letter struct {
	to      *Peer
	arrived time.Duration
	size    int
}

// hold copies a payload, unless it cannot wait.
func (in *inbox) hold(to *Peer, arrived time.Duration, payload []byte) bool {
	if int64(arrived) >= in.until.Load() {
		return false
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.held == nil {
		if in.held, in.spare = in.spare, nil; in.held == nil {
			in.held = new(letters)
		}
	}
	l := in.held
	if len(l.data)+len(payload) > maxHeld {
		return false
	}
	l.list, l.data = append(l.list, letter{to, arrived, len(payload)}), append(l.data, payload...)
	return true
}

// empty passes on what is held.
func (in *inbox) empty() {
	in.mu.Lock()
	l := in.held
	in.held = nil
	in.mu.Unlock()
	if l == nil {
		return
	}
	data := l.data
	for _, m := range l.list {
		m.to.send(m.arrived, data[:m.size], true)
		data = data[m.size:]
	}
	clear(l.list)
	l.list, l.data = l.list[:0], l.data[:0]
	in.mu.Lock()
	in.spare = l
	in.mu.Unlock()
}
