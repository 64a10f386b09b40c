// Package inspect gathers what the inspector shows. Each node records its own part in a match, and
// only while somebody is looking at that match; the node that serves the page asks them all.
package inspect

import (
	"sync"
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
	captures sync.Map // match to *Capture

	mu    sync.Mutex // for writers
	count int        // of captures
}

// Capture returns a match's capture, or nil unless it is being inspected. It takes no lock.
func (r *Recorder) Capture(match string) *Capture {
	stored, _ := r.captures.Load(match)
	c, _ := stored.(*Capture)
	return c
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
		r.count-- // it has expired, and is replaced below
	}
	if r.count >= maxCaptures {
		return nil
	}
	c := &Capture{links: map[string]*connSamples{}}
	c.expiry = time.AfterFunc(lease, func() { r.expire(match, c) })
	r.captures.Store(match, c)
	r.count++
	return c
}

func (r *Recorder) expire(match string, c *Capture) {
	r.mu.Lock()
	defer r.mu.Unlock()
	deleted := r.captures.CompareAndDelete(match, c)
	if deleted {
		r.count--
	}
}
