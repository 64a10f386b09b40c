package inspector

import (
	"sync"
	"time"
)

// leases keeps things by name for as long as a page goes on asking for them.
type leases[T any] struct {
	limit int // past it, the one that was asked for longest ago ends
	term  time.Duration
	end   func(T) // a request may still be using it

	mu   sync.Mutex
	held map[string]*lease[T]
}

type lease[T any] struct {
	value  T
	usedAt time.Time
	timer  *time.Timer
}

// renew returns the thing with a name, and makes it if there is none.
func (l *leases[T]) renew(name string, create func() T) T {
	l.mu.Lock()
	defer l.mu.Unlock()
	if held := l.held[name]; held != nil {
		held.usedAt = time.Now()
		held.timer.Reset(l.term)
		return held.value
	}
	if l.held == nil {
		l.held = map[string]*lease[T]{}
	}
	if len(l.held) == l.limit {
		var oldest string
		for other, held := range l.held {
			if oldest == "" || held.usedAt.Before(l.held[oldest].usedAt) {
				oldest = other
			}
		}
		l.drop(oldest)
	}
	held := &lease[T]{value: create(), usedAt: time.Now()}
	held.timer = time.AfterFunc(l.term, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.held[name] == held && time.Since(held.usedAt) >= l.term {
			l.drop(name)
		}
	})
	l.held[name] = held
	return held.value
}

func (l *leases[T]) drop(name string) {
	held := l.held[name]
	delete(l.held, name)
	held.timer.Stop()
	go l.end(held.value) // it may wait for that request
}

func (l *leases[T]) endAll() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for name := range l.held {
		l.drop(name)
	}
}
