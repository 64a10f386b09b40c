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
	// maxCaptures is how many matches can be inspected at once.
	maxCaptures = 32
	// lease is how long a match is recorded after the last look at it.
	lease = 10 * time.Second
)

// Recorder holds a node's captures. The zero value is ready, and safe from any goroutine.
type Recorder struct {
	mu       sync.Mutex                          // for writers
	captures atomic.Pointer[map[string]*Capture] // replaced, never changed; nil when there are none
}

// Capture returns a match's capture, or nil unless it is being inspected. It takes no lock.
func (r *Recorder) Capture(match string) *Capture {
	if captures := r.captures.Load(); captures != nil {
		return (*captures)[match]
	}
	return nil
}

// record starts a match's capture, or keeps it running. It returns nil if there are too many.
func (r *Recorder) record(match string, lease time.Duration) *Capture {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c := r.Capture(match); c != nil {
		running := c.expiry.Stop()
		if running {
			c.expiry.Reset(lease)
			return c
		}
	}
	captures := r.without(match)
	if len(captures) >= maxCaptures {
		return nil
	}
	c := &Capture{links: map[string]*link{}}
	c.expiry = time.AfterFunc(lease, func() { r.expire(match, c) })
	captures[match] = c
	r.captures.Store(&captures)
	return c
}

func (r *Recorder) expire(match string, c *Capture) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.Capture(match) != c {
		return
	}
	if captures := r.without(match); len(captures) > 0 {
		r.captures.Store(&captures)
	} else {
		r.captures.Store(nil)
	}
}

func (r *Recorder) without(match string) map[string]*Capture {
	captures := map[string]*Capture{}
	if old := r.captures.Load(); old != nil {
		maps.Copy(captures, *old)
	}
	delete(captures, match)
	return captures
}
