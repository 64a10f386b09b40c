package actors

import (
	"context"
	"errors"
	"time"
)

// Watch gives up on games that do not return from being made or loaded. Call it again and again, with the time between
// calls: counting those, and not the clock, forgives a node that was paused in mid-step.
func (h *Host) Watch(interval time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, r := range h.runs {
		if r.giveUp != nil {
			if r.stuck += interval; r.stuck >= maxStep {
				r.giveUp()
			}
		}
	}
}

// watched calls the game of a match that is reserved and has no zone yet. It returns errStuck if Watch
// gives up on the call, and does not outlast the host. The work may, so it must share nothing that changes.
func watched[T any](h *Host, key, game string, work func() (T, error)) (none T, err error) {
	ctx, cancel := context.WithCancelCause(h.life)
	defer cancel(nil)
	h.watch(key, func() { cancel(errStuck) })
	defer h.watch(key, nil)
	var result T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = work()
		done <- err
	}()
	select {
	case err = <-done:
		return result, err
	case <-ctx.Done():
	}
	if err = context.Cause(ctx); errors.Is(err, errStuck) {
		h.logStuck(key, game)
	}
	return none, err
}

func (h *Host) watch(key string, giveUp func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.runs[key].giveUp, h.runs[key].stuck = giveUp, 0
}
