package actors

import (
	"fmt"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
)

// maxStep is how long a game's code may keep its zone. A starved node is nowhere near it.
const maxStep = 30 * time.Second

// abandoned tells a match actor that its zone is stuck, and that both have been replaced.
type abandoned struct{}

// Watch ends the matches whose game has not returned. Call it again and again, with the time between
// calls: counting those, and not the clock, forgives a node that was paused in mid-step.
func (h *Host) Watch(interval time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for key, r := range h.runs {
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

// abandon leaves a zone's goroutine to its fate, as Go cannot stop one, and ends the match from its
// journal. The claim fences the zone, should it ever come back.
func (h *Host) abandon(key string, r run) {
	h.Log.Error("a game has not returned, and its match ends; restart the node if the game is using a core", "match", key, "game", r.spec.Game)
	r.zone.stop()
	r.zone.acquit()
	h.System.Root.Send(r.pid, abandoned{})
	h.System.ProcessRegistry.Remove(zonePID(h.Self, key))
	h.System.ProcessRegistry.Remove(r.pid)
	h.Directory.Disown(key, r.epoch)
	h.passOn(key, outcome{again: true, end: &end{protocol.EndPanic, fmt.Sprintf("the game has not returned for %v", maxStep)}})
}
