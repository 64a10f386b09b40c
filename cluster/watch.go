package cluster

import (
	"context"
	"time"

	"github.com/tickmesh/tickmesh/cluster/view"
)

const (
	sweepTimeout = 10 * time.Second
	// lookEvery is how often a node looks whether it is its turn to sweep.
	lookEvery = view.StartGrace / 2
)

// Watcher is what Watch needs of the node.
type Watcher struct {
	// Shard returns a match's journal shard. It must not call the Cluster.
	Shard func(match string) int
	// Marked returns the matches that the journal may hold open. With an error it may return some of them.
	Marked func(ctx context.Context) ([]string, error)
	// Open reports whether the journal does hold a match open.
	Open func(ctx context.Context, match string) (bool, error)
	// Adopt starts to take a match over, and must not block. It is repeated until the match is listed, and
	// another node may be trying too. It should leave a match alone whose owner in the journal is Alive.
	Adopt func(match string)
}

type watch struct {
	Watcher
	ctx context.Context
}

// Watch makes this node do its share for the matches that lose their owner, until ctx ends. It returns at once.
// Only a node that is Ready adopts.
func (c *Cluster) Watch(ctx context.Context, w Watcher) {
	c.mu.Lock()
	c.watch = &watch{w, ctx}
	c.mu.Unlock()
	ready := c.clock.Now()
	c.clock.Go(func() {
		for checked := ready; c.clock.Sleep(ctx, lookEvery) && c.ctx.Err() == nil; {
			c.sweep(ctx, w, ready)
			if now := c.clock.Now(); now-checked >= view.SweepEvery {
				checked = now
				c.dropEnded(ctx, w)
			}
		}
	})
}

// sweep looks for matches that nobody lists, if it is this node's turn.
func (c *Cluster) sweep(ctx context.Context, w Watcher, ready time.Duration) {
	c.mu.Lock()
	due := c.view.SweepDue(c.clock.Now(), ready)
	c.mu.Unlock()
	if !due {
		return
	}
	ctx, cancel := c.clock.WithTimeout(ctx, sweepTimeout)
	defer cancel()
	marked, err := w.Marked(ctx)
	if err != nil {
		c.log.Debug("the journal could not name every live match", "err", err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.view.Sweep(c.clock.Now(), marked, err == nil)
	c.wake()
}

// dropEnded asks the journal about the matches that find no owner. It begins anywhere, as its time may not do for all.
func (c *Cluster) dropEnded(ctx context.Context, w Watcher) {
	c.mu.Lock()
	orphans := c.view.Orphans(c.clock.Now())
	c.mu.Unlock()
	if len(orphans) == 0 {
		return
	}
	ctx, cancel := c.clock.WithTimeout(ctx, view.SweepEvery)
	defer cancel()
	first := int(c.clock.Random() % uint64(len(orphans)))
	for i := 0; i < len(orphans) && ctx.Err() == nil; i++ {
		match, asked := orphans[(first+i)%len(orphans)], c.clock.Now()
		if open, err := w.Open(ctx, match); !open && err == nil {
			c.mu.Lock()
			c.view.Ended(asked, match)
			c.mu.Unlock()
		}
	}
}
