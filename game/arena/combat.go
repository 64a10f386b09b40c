package arena

import (
	"fmt"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/tickmesh/tickmesh/game"
)

// The kinds of key events, which have JSON data.
const (
	EventDeath   = "death"   // of the seat: {"by": SEAT, "weapon": "bullet" or "beam"}
	EventDrop    = "drop"    // by the seat that died: {"item": "health" or "cloak", "x": X, "y": Y}
	EventPickup  = "pickup"  // by the seat: {"item": "health" or "cloak"}
	EventVictory = "victory" // of the seat: {"reason": "frags", "time" or "finish", "frags": N}
)

// The kinds of cosmetic events. They have no data, which could give a cloaked player's place away.
const (
	EventShot = "shot" // the seat fired a bullet
	EventBeam = "beam" // the seat fired its beam
	EventHit  = "hit"  // the seat was hurt
)

const (
	bulletSpeed  = 20 * Metre // a second
	bulletLife   = 960 * time.Millisecond
	bulletDamage = 34
	bulletsEach  = 8 // more than can be in the air at once
	reloadTime   = 240 * time.Millisecond

	beamRange    = Size * 3 / 2 // past the field's diagonal
	beamDamage   = 50
	rechargeTime = 800 * time.Millisecond

	respawnTime = 2 * time.Second
	cloakTime   = 5 * time.Second
	itemLife    = 10 * time.Second
	itemReach   = Radius + Metre/2
	itemHealth  = 50
)

type bullet struct {
	pos, vel point
	life     uint16 // ticks left, 0 for no bullet
}

type item struct {
	pos   point
	life  uint16 // ticks left, 0 for no item
	cloak bool   // else health
}

func (it *item) name() string {
	if it.cloak {
		return "cloak"
	}
	return "health"
}

func emitKey(step *game.Step, kind string, seat game.Seat, format string, args ...any) {
	step.Emit(game.Event{Kind: kind, Seat: seat, Data: fmt.Appendf(nil, format, args...), Key: true})
}

// team returns the number and key of a named team: its members' number, or else the lowest free.
func (s *state) team(name string) (number uint8, key uint64) {
	if name == "" {
		return 0, 0
	}
	key = xxhash.Sum64String(name)
	var used [256]bool
	for i := range s.players {
		p := &s.players[i]
		if p.team != 0 && p.teamKey == key {
			return p.team, key
		}
		used[p.team] = true
	}
	for number = 1; used[number]; {
		number++
	}
	return number, key
}

func (p *player) sidesWith(q *player) bool { return p == q || p.team != 0 && p.team == q.team }

func (s *state) fire(step *game.Step, p *player) {
	p.bullets[p.shots%bulletsEach] = bullet{p.pos, toward(p.angle, s.bulletSpeed), s.bulletLife}
	p.shots++
	p.reload = s.reload
	step.Emit(game.Event{Kind: EventShot, Seat: p.seat})
}

func (s *state) flyBullets(step *game.Step, p *player) {
	for i := range p.bullets {
		b := &p.bullets[i]
		if b.life == 0 {
			continue
		}
		victim := s.trace(p, b.pos, b.vel, 0)
		b.pos = b.pos.add(b.vel)
		b.life--
		if victim != nil {
			s.hurt(step, p, victim, bulletDamage, "bullet")
		}
		if victim != nil || !b.pos.inField() {
			b.life = 0
		}
	}
}

func (s *state) beam(step *game.Step, p *player, rewind int) {
	if p.health == 0 || p.recharge > 0 {
		return
	}
	p.recharge = s.recharge
	step.Emit(game.Event{Kind: EventBeam, Seat: p.seat})
	if victim := s.trace(p, p.pos, toward(p.angle, beamRange), min(rewind, s.depth)); victim != nil {
		s.hurt(step, p, victim, beamDamage, "beam")
	}
}

// trace returns the first living enemy along a path, by the positions of rewind ticks ago. Testing
// the whole path keeps a long tick from carrying a bullet through a player.
func (s *state) trace(shooter *player, from, path point, rewind int) (first *player) {
	length2 := path.dot(path)
	nearest := int64(0)
	for i := range s.players {
		q := &s.players[i]
		if q.health == 0 || shooter.sidesWith(q) {
			continue
		}
		at := q.pos
		if rewind > 0 {
			at = q.past[(s.tick-game.Tick(rewind))%game.Tick(s.depth)]
		}
		to := at.sub(from)
		along := to.dot(path)
		if along < 0 || first != nil && along >= nearest {
			continue
		}
		var hit bool
		if along >= length2 {
			beyond := to.sub(path)
			hit = beyond.dot(beyond) <= Radius*Radius
		} else {
			across := to.dot(point{-path.y, path.x})
			hit = across*across <= Radius*Radius*length2
		}
		if hit {
			first, nearest = q, along
		}
	}
	return first
}

func (s *state) hurt(step *game.Step, by, victim *player, damage uint8, weapon string) {
	step.Emit(game.Event{Kind: EventHit, Seat: victim.seat})
	victim.health -= min(damage, victim.health)
	if victim.health > 0 {
		return
	}
	by.frags = min(by.frags, maxFrags-1) + 1
	victim.deaths = min(victim.deaths, maxFrags-1) + 1
	victim.vel, victim.cloak, victim.respawn = point{}, 0, s.respawn
	victim.item = item{pos: victim.pos, life: s.itemLife, cloak: s.rand.IntN(3) == 0}
	emitKey(step, EventDeath, victim.seat, `{"by":%d,"weapon":%q}`, by.seat, weapon)
	emitKey(step, EventDrop, victim.seat, `{"item":%q,"x":%d,"y":%d}`, victim.item.name(), victim.pos.x, victim.pos.y)
}

// offerItem ages an item, and gives it to the nearest living player in reach.
func (s *state) offerItem(step *game.Step, it *item) {
	if it.life == 0 {
		return
	}
	it.life--
	var taker *player
	nearest := int64(itemReach*itemReach + 1)
	for i := range s.players {
		p := &s.players[i]
		if to := p.pos.sub(it.pos); p.health > 0 && to.dot(to) < nearest {
			taker, nearest = p, to.dot(to)
		}
	}
	if taker == nil {
		return
	}
	if it.cloak {
		taker.cloak = s.cloak
	} else {
		taker.health = min(taker.health+itemHealth, MaxHealth)
	}
	it.life = 0
	emitKey(step, EventPickup, taker.seat, `{"item":%q}`, it.name())
}
