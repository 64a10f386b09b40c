package play

import (
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol/player"
)

// A sighting is a tick that a player got to draw.
type sighting struct {
	player.Picture
	origin time.Duration // of its times, on the meter's clock
}

func (s *sighting) place() place { return place{s.Epoch, s.Arrival.Tick} }

// An awaitedAction is another player's, which this one has yet to draw.
type awaitedAction struct {
	place    // of the frame that first included it
	executed game.Tick
	issued   time.Duration
	link     *linkTally // of the player who acted

	moved   bool
	drawnAt time.Duration // as far as is known
}

// see takes the player's sightings in order, and reports whether the action has been drawn.
func (a *awaitedAction) see(s *sighting) (drawn bool) {
	if !s.place().covers(a.place) {
		return false
	}
	if !a.moved {
		a.moved, a.drawnAt = true, s.origin+s.Moved(s.Arrival, a.executed, a.shown)
	}
	if drawn = s.Arrival.Whole >= a.executed; drawn {
		a.drawnAt = max(a.drawnAt, s.origin+s.Revealed(s.Arrival))
	}
	return drawn
}

// spread measures when the other players draw an action that a frame has confirmed. Some may have had that frame already.
func (z *zone) spread(now time.Duration, from *Player, action awaitedAction, id uint64, command bool) {
	for range min(len(z.players), maxWitnesses) {
		z.witness = (z.witness + 1) % len(z.players)
		p := z.players[z.witness]
		if p == from || !p.welcomed || p.welcomedAt > action.issued {
			continue
		}
		a := action
		drawn := p.drew(&a)
		if direct, heard := p.heard(from, id, command); heard && (!drawn || direct < a.drawnAt) {
			a.drawnAt, drawn = direct, true
		}
		if drawn {
			a.link.remote.Add(a.drawnAt - a.issued)
		} else if !p.gone {
			if len(p.awaited) == maxAwaited {
				p.awaited[0].link.remote.Add(now - p.awaited[0].issued)
				p.awaited = p.awaited[1:]
			}
			p.awaited = append(p.awaited, a)
		}
	}
}

// drew shows an action the sightings so far.
func (p *Player) drew(a *awaitedAction) bool {
	i := len(p.seen)
	for i > 0 && !p.seen[i-1].place().before(a.place) {
		i--
	}
	for ; i < len(p.seen); i++ {
		if a.see(&p.seen[i]) {
			return true
		}
	}
	return false
}

func (p *Player) picture(picture player.Picture) {
	now := p.meter.clock()
	p.meter.mu.Lock()
	defer p.meter.mu.Unlock()
	p.locate(now)
	if len(p.seen) == cap(p.seen) {
		p.forget()
	}
	p.seen, p.hints = append(p.seen, sighting{picture, now - picture.Arrival.At}), picture.Hints
	latest, left := &p.seen[len(p.seen)-1], p.awaited[:0]
	for i := range p.awaited {
		if a := &p.awaited[i]; a.see(latest) {
			a.link.remote.Add(a.drawnAt - a.issued)
		} else {
			left = append(left, *a)
		}
	}
	p.awaited = left
}

// forget makes room for sightings. No action can be confirmed before the place of the player who is furthest behind.
func (p *Player) forget() {
	floor := p.at
	for _, o := range p.zone.players {
		if o.welcomed && !o.gone && o.at.before(floor) {
			floor = o.at
		}
	}
	p.seen = slices.DeleteFunc(p.seen, func(s sighting) bool { return s.place().before(floor) })
	if len(p.seen) >= maxSeen {
		p.seen = slices.Delete(p.seen, 0, len(p.seen)-maxSeen/2)
	}
	p.seen = slices.Grow(p.seen, 16)
}
