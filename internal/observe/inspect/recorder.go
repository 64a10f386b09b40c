// Package inspect gathers what the inspector shows. Each node records its own part in a match, and
// only while somebody is looking at that match; the node that serves the page asks them all.
package inspect

import (
	"maps"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxTapes is how many matches can be inspected at once.
	maxTapes = 32
	// lease is how long a match is recorded after the last look at it.
	lease = 10 * time.Second
)

// Recorder holds a node's tapes. The zero value is ready, and safe from any goroutine.
type Recorder struct {
	mu    sync.Mutex                       // for writers
	tapes atomic.Pointer[map[string]*Tape] // replaced, never changed; nil when there are none
}

// Tape returns a match's tape, or nil unless it is being inspected. It takes no lock.
func (r *Recorder) Tape(match string) *Tape {
	if tapes := r.tapes.Load(); tapes != nil {
		return (*tapes)[match]
	}
	return nil
}

// record starts a match's tape, or keeps it running. It returns nil if there are too many.
func (r *Recorder) record(match string, lease time.Duration) *Tape {
	r.mu.Lock()
	defer r.mu.Unlock()
	if t := r.Tape(match); t != nil && t.expiry.Stop() {
		t.expiry.Reset(lease)
		return t
	}
	tapes := r.without(match)
	if len(tapes) >= maxTapes {
		return nil
	}
	t := &Tape{links: map[string]*link{}}
	t.expiry = time.AfterFunc(lease, func() { r.expire(match, t) })
	tapes[match] = t
	r.tapes.Store(&tapes)
	return t
}

func (r *Recorder) expire(match string, t *Tape) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.Tape(match) != t {
		return
	}
	if tapes := r.without(match); len(tapes) > 0 {
		r.tapes.Store(&tapes)
	} else {
		r.tapes.Store(nil)
	}
}

func (r *Recorder) without(match string) map[string]*Tape {
	tapes := map[string]*Tape{}
	if old := r.tapes.Load(); old != nil {
		maps.Copy(tapes, *old)
	}
	delete(tapes, match)
	return tapes
}
