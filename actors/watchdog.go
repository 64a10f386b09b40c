package actors

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
)

const (
	// maxStep is how long a game's code may keep its zone. A starved node is nowhere near it.
	maxStep = 30 * time.Second
	// closePatience is how long a zone may have been stuck, for a node that closes to wait for it.
	closePatience = time.Second
)

var (
	errStuck = fmt.Errorf("the game has not returned for %v", maxStep)
	stuckEnd = &end{protocol.EndPanic, errStuck.Error()}
)

// abandoned tells a match actor that its zone is stuck, and that both have been replaced.
type abandoned struct{}

// Watch ends the matches whose game has not returned. Call it again and again, with the time between
// calls: counting those, and not the clock, forgives a node that was paused in mid-step.
func (h *Host) Watch(interval time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for key, r := range h.runs {
		if r.giveUp != nil {
			if r.stuck += interval; r.stuck >= maxStep {
				r.giveUp()
			}
		}
		if r.zone == nil || h.life.Err() != nil {
			continue
		}
		if turns := r.zone.turns.Load(); turns%2 == 0 || turns != r.turns {
			r.turns, r.stuck = turns, 0
		} else if r.stuck += interval; r.stuck >= maxStep {
			stuck := *r
			*r = run{}
			h.work.Go(func() { h.abandon(key, stuck) })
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

func (h *Host) logStuck(key, game string) {
	h.Log.Error("a game has not returned, and its match ends; restart the node if the game is using a core", "match", key, "game", game)
}

// abandon leaves a zone's goroutine to its fate, as Go cannot stop one, and ends the match from its
// journal. The claim fences the zone, should it ever come back.
func (h *Host) abandon(key string, r run) {
	h.logStuck(key, r.spec.Game)
	r.zone.stop()
	r.zone.acquit()
	h.System.Root.Send(r.pid, abandoned{})
	h.System.ProcessRegistry.Remove(zonePID(h.Self, key))
	h.System.ProcessRegistry.Remove(r.pid)
	h.Directory.Disown(key, r.epoch)
	h.passOn(key, outcome{again: true, end: stuckEnd})
}
