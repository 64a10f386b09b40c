package cluster

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/tickmesh/tickmesh/cluster/view"
	"github.com/tickmesh/tickmesh/internal/protocol"
)

const (
	// lookupTimeout lets each of a listing's holders be asked.
	lookupTimeout = 3 * view.HeartbeatEvery
	gatherTimeout = 500 * time.Millisecond
	surveyTimeout = time.Second
)

// Own lists a match as this node's, or updates its listing.
func (c *Cluster) Own(l Listing) {
	if len(l.Info) > view.MaxInfo {
		c.log.Error("a match is listed without its summary", "match", l.Match, "bytes", len(l.Info), "limit", view.MaxInfo)
		l.Info = nil
	}
	l.Info = slices.Clone(l.Info)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.view.Own(l)
	c.wake()
}

// Disown withdraws this node's listing of a match, unless that is of a later epoch.
func (c *Cluster) Disown(match string, epoch protocol.Epoch) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.view.Disown(match, epoch)
	c.wake()
}

// Find returns a match's listing of the highest epoch, as far as this node knows it. If it has to ask another, the
// answer comes to OnChange, and has no Info. A dead owner's listing stays until the match is taken over or has ended; Alive tells.
func (c *Cluster) Find(match string) (l Listing, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	l, ok, _ = c.find(match)
	return l, ok
}

func (c *Cluster) find(match string) (l Listing, listed, known bool) {
	l, listed, known = c.view.Find(match)
	if c.view.Asking() {
		c.wake()
	}
	return l, listed, known
}

// Lookup is Find, but waits a moment for the answer.
func (c *Cluster) Lookup(ctx context.Context, match string) (l Listing, ok bool) {
	c.await(ctx, lookupTimeout, func() (known bool) {
		l, ok, known = c.find(match)
		return known
	})
	return l, ok
}

// Unlisted reports whether the directory is sure that no node lists a match which has just been looked up.
func (c *Cluster) Unlisted(match string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.view.Unlisted(c.clock.Now(), match) && len(c.gossip.Members(c.view.Stranger)) == 0
}

// Follow keeps a match's listing known to Find, and its changes coming to OnChange, until it is cancelled.
func (c *Cluster) Follow(match string) (cancel func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.view.Pin(match); c.view.Asking() {
		c.wake()
	}
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.view.Unpin(match)
	}
}

// OnChange adds a function to call when a listing that this node owns, holds or has asked for may have changed.
// It runs in the heartbeat loop: it may call c, but must not block.
func (c *Cluster) OnChange(f func(match string)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.onChange = append(c.onChange, f)
}

// Local returns a match's listing if it is one of those that are Held.
func (c *Cluster) Local(match string) (l Listing, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.view.Local(match)
}

// Owned returns this node's listings, by id.
func (c *Cluster) Owned() []Listing { return c.sorted(c.view.Owned) }

// Held returns the listings that are here, by id: this node's own, its part of the directory, those of nodes of 0.1.0,
// and what it has gathered for the queue.
func (c *Cluster) Held() []Listing { return c.sorted(c.view.Held) }

// Unclaimed returns those of the Held whose owners are dead, by id.
func (c *Cluster) Unclaimed() []Listing { return c.sorted(c.view.Unclaimed) }

func (c *Cluster) sorted(listings func() []Listing) []Listing {
	c.mu.Lock()
	all := listings()
	c.mu.Unlock()
	return byMatch(all)
}

func byMatch(all []Listing) []Listing {
	slices.SortStableFunc(all, func(a, b Listing) int { return strings.Compare(a.Match, b.Match) })
	return all
}

// Gather has the other nodes send their listings that are Queued, and all those of some games, for as long as this
// node lists the queue. It waits a moment for them.
func (c *Cluster) Gather(ctx context.Context, games ...string) {
	c.mu.Lock()
	c.view.Gather(c.clock.Now(), games...)
	c.wake()
	c.mu.Unlock()
	c.await(ctx, gatherTimeout, func() bool { return c.view.Gathered(c.clock.Now()) })
}

// Survey asks every node for its listings, and returns them by id, without Info. Those of a node that does not answer
// are missing. Its cost grows with the cluster, so it is for an operator's requests.
func (c *Cluster) Survey(ctx context.Context) []Listing {
	c.mu.Lock()
	s := c.view.StartSurvey()
	c.wake()
	c.mu.Unlock()
	c.await(ctx, surveyTimeout, func() bool { return c.view.Surveyed(c.clock.Now(), s) })
	c.mu.Lock()
	c.view.EndSurvey(s)
	c.mu.Unlock()
	return byMatch(s.Listings)
}

// A waiter waits for the view to reach a state.
type waiter struct {
	done func() bool
	wake func()
}

// await returns once done, which is called under the lock, is true, or the time is up.
func (c *Cluster) await(ctx context.Context, limit time.Duration, done func() bool) {
	c.mu.Lock()
	if done() {
		c.mu.Unlock()
		return
	}
	waiting, wake := c.clock.WithTimeout(ctx, limit)
	defer wake()
	w := &waiter{done, wake}
	c.waiters = append(c.waiters, w)
	c.mu.Unlock()
	c.clock.Sleep(waiting, limit)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiters = slices.DeleteFunc(c.waiters, func(other *waiter) bool { return other == w })
}

func (c *Cluster) wakeWaiters() {
	c.waiters = slices.DeleteFunc(c.waiters, func(w *waiter) bool {
		done := w.done()
		if done {
			w.wake()
		}
		return done
	})
}
