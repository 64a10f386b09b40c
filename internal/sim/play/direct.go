package play

import (
	"slices"
	"time"
)

// maxMateUpdates is how many messages of news are kept of each team-mate, until frames confirm it.
const maxMateUpdates = 512

// A mateUpdate is a team-mate's message that brought news of its actions.
type mateUpdate struct {
	acted             uint64
	actions, position bool
	at                time.Duration
}

// Heard is mates.Config.Heard. With it, `remote` ends when an action is drawn, whichever way it came.
func (p *Player) Heard(visitor uint32, acted uint64, actions, position bool) {
	now := p.meter.clock()
	p.meter.mu.Lock()
	defer p.meter.mu.Unlock()
	if p.mateUpdates == nil {
		p.mateUpdates = map[uint32][]mateUpdate{}
	}
	list := p.mateUpdates[visitor]
	if n := len(list); n > 0 && acted <= list[n-1].acted {
		return
	} else if n == maxMateUpdates {
		list = slices.Delete(list, 0, n/2)
	}
	p.mateUpdates[visitor] = append(list, mateUpdate{acted, actions, position, now})
}

// heard returns when an action of another player's first came directly, in a form that this one draws at once.
func (p *Player) heard(from *Player, id uint64, command bool) (at time.Duration, ok bool) {
	for _, h := range slices.Backward(p.mateUpdates[from.visitor]) {
		if h.acted < id {
			break
		}
		if h.actions && p.hints || h.position && !p.hints && !command {
			at, ok = h.at, true
		}
	}
	return at, ok
}
