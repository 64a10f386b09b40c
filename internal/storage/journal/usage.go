package journal

import (
	"context"
	"encoding/json"
	"maps"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	// The nodes that clean added streams tell the others on usageSubject how full the fullest of theirs is.
	usageSubject = "tickmesh.usage"
	// usageFor is how long such news holds.
	usageFor = 3 * maintainEvery
)

// A usageBoard has the latest usage of each stream that this node watches, or has heard of.
type usageBoard struct {
	mu     sync.Mutex
	latest map[string]notedUsage
}

type notedUsage struct {
	Usage
	until time.Time // zero for a stream that every node watches
	own   bool      // this node is to pass it on
}

func (b *usageBoard) note(u Usage, added bool) {
	if added {
		b.put(notedUsage{u, time.Now().Add(usageFor), true})
	} else {
		b.put(notedUsage{Usage: u})
	}
}

func (b *usageBoard) put(n notedUsage) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.latest == nil {
		b.latest = map[string]notedUsage{}
	}
	b.latest[n.Stream] = n
}

func (b *usageBoard) fullest(onlyOwn bool) (fullest Usage) {
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.latest, func(_ string, n notedUsage) bool { return !n.until.IsZero() && time.Now().After(n.until) })
	for _, n := range b.latest {
		if (n.own || !onlyOwn) && (n.Percent() > fullest.Percent() || n.Percent() == fullest.Percent() && n.Stream > fullest.Stream) {
			fullest = n.Usage
		}
	}
	return fullest
}

// Usage returns that of the fullest stream, as Open or Maintain last saw it.
func (s *Store) Usage() Usage { return s.usage.fullest(false) }

// shareUsage runs until ctx ends.
func (s *Store) shareUsage(ctx context.Context) {
	sub, err := s.js.nc.Subscribe(usageSubject, func(m *nats.Msg) {
		var u Usage
		if json.Unmarshal(m.Data, &u) != nil {
			return
		}
		if _, ok := ShardOf(u.Stream); ok {
			s.usage.put(notedUsage{Usage: u, until: time.Now().Add(usageFor)})
		}
	})
	if err != nil {
		s.logger.Error("this node cannot hear how full the added streams are", "err", err)
		return
	}
	defer func() { _ = sub.Unsubscribe() }()
	every(ctx, maintainEvery, func() {
		if u := s.usage.fullest(true); u.Stream != "" {
			data, _ := json.Marshal(u)              // it has only a string and numbers
			_ = s.js.nc.Publish(usageSubject, data) // the next round repeats it
		}
	})
}
