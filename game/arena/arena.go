// Package arena is a top-down shooter for up to 64 players: they run about a square field, shoot,
// die, drop items and come back, until one of them wins. It is the game of the demo and of the
// benchmarks, and shows every optional part of package game in use.
package arena

import (
	"fmt"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
)

// Game is arena. Its options are "frags", the score that wins (default 20, 0 for no limit), and
// "seconds", after which the leader wins (default 0, no limit).
var Game = game.Game{
	Name:       "arena",
	Version:    "1",
	New:        newState,
	MaxPlayers: MaxPlayers,
	Move:       moveAvatar,
	Reckoning:  game.Reckoning{Threshold: Metre / 4, Turn: 1 << 16 / 24},
}

// The dimensions of the field.
const (
	MaxPlayers = 64
	Metre      = 1024       // in units of position
	Size       = 20 * Metre // positions run from 0 to Size on both axes
	Radius     = Metre * 5 / 8
	MaxHealth  = 100
)

// The data of the two commands.
const (
	// CommandBeam fires a player's hitscan weapon.
	CommandBeam = "\x01"
	// CommandFinish, from a backend, ends the match with a victory for the leader.
	CommandFinish = "finish"
)

const (
	minTick = time.Millisecond
	maxTick = time.Second

	maxFrags   = 1<<16 - 1
	maxSeconds = 30 * 24 * 3600 // its ticks fit a game.Tick at the shortest tick

	maxRewind = 200 * time.Millisecond
	maxPast   = 25 // positions kept: all of maxRewind for a tick of 8 ms or more
)

// rules holds the constants derived from the Setup, with every period in ticks.
type rules struct {
	motion
	fragLimit int
	lastTick  game.Tick // 0 for no limit
	depth     int       // how many past positions a player has

	bulletSpeed int32

	bulletLife, reload, recharge, respawn, cloak, itemLife uint16
}

type state struct {
	rules
	tick    game.Tick
	rand    game.Rand
	players []player // in seat order
}

// A player holds its bullets and its item, so that their IDs do not depend on the other players.
type player struct {
	body
	seat    game.Seat
	team    uint8  // 0 for none
	teamKey uint64 // the hash of the team's name
	health  uint8  // 0 while dead
	spawns  uint8
	shots   uint8 // chooses the next bullet
	frags   uint16
	deaths  uint16

	reload, recharge, respawn, cloak uint16 // ticks left

	item    item
	bullets [bulletsEach]bullet
	past    [maxPast]point // where it was at the end of tick t is at t % depth
}

func newState(setup game.Setup) (game.State, error) {
	opts := struct {
		Frags   int `json:"frags"`
		Seconds int `json:"seconds"`
	}{Frags: 20}
	if err := setup.DecodeOptions(&opts); err != nil {
		return nil, err
	}
	tick := setup.Tick
	switch {
	case opts.Frags < 0 || opts.Frags > maxFrags:
		return nil, fmt.Errorf(`options: "frags" is %d, want 0 (no limit) to %d`, opts.Frags, maxFrags)
	case opts.Seconds < 0 || opts.Seconds > maxSeconds:
		return nil, fmt.Errorf(`options: "seconds" is %d, want 0 (no limit) to %d`, opts.Seconds, maxSeconds)
	case tick < minTick || tick > maxTick:
		return nil, fmt.Errorf("arena needs a tick of %v to %v, not %v", minTick, maxTick, tick)
	}
	ticks := func(d time.Duration) uint16 { return uint16(max(1, (d+tick/2)/tick)) }
	return &state{rand: game.Rand(setup.Seed), rules: rules{
		motion:      newMotion(tick),
		fragLimit:   opts.Frags,
		lastTick:    game.Tick((time.Duration(opts.Seconds)*time.Second + tick - 1) / tick),
		depth:       min(int(maxRewind/tick), maxPast),
		bulletSpeed: int32(bulletSpeed * tick / time.Second),
		bulletLife:  ticks(bulletLife),
		reload:      ticks(reloadTime),
		recharge:    ticks(rechargeTime),
		respawn:     ticks(respawnTime),
		cloak:       ticks(cloakTime),
		itemLife:    ticks(itemLife),
	}}, nil
}

func (s *state) Step(step *game.Step) {
	s.tick = step.Tick
	for _, seat := range step.Leaves {
		if i, ok := s.find(seat); ok {
			s.players = slices.Delete(s.players, i, i+1)
		}
	}
	for _, j := range step.Joins {
		s.join(j)
	}
	inputs := step.Inputs
	for i := range s.players {
		p := &s.players[i]
		for len(inputs) > 0 && inputs[0].Seat < p.seat {
			inputs = inputs[1:]
		}
		var c game.Controls
		if len(inputs) > 0 && inputs[0].Seat == p.seat {
			c = inputs[0].Controls
		}
		s.advance(step, p, c)
	}
	finish := false
	for _, c := range step.Commands {
		if c.Seat == game.Nobody {
			finish = finish || string(c.Data) == CommandFinish
		} else if i, ok := s.find(c.Seat); ok && string(c.Data) == CommandBeam {
			s.beam(step, &s.players[i], int(c.Rewind))
		}
	}
	for i := range s.players {
		s.flyBullets(step, &s.players[i])
		s.offerItem(step, &s.players[i].item)
	}
	s.judge(step, finish)
}

// find returns where a seat's player is, or would be.
func (s *state) find(seat game.Seat) (int, bool) {
	for i := range s.players {
		if s.players[i].seat >= seat {
			return i, s.players[i].seat == seat
		}
	}
	return len(s.players), false
}

func (s *state) join(j game.Join) {
	i, taken := s.find(j.Seat)
	if taken || j.Seat >= game.MaxSeats || len(s.players) == MaxPlayers {
		return
	}
	// Counting spawns from the tick makes it unlikely that the seat's last player had the same count.
	p := player{seat: j.Seat, spawns: uint8(s.tick)}
	p.team, p.teamKey = s.team(j.Team)
	s.spawn(&p)
	s.players = slices.Insert(s.players, i, p)
}

func (s *state) spawn(p *player) {
	p.body = body{
		pos:   point{int32(s.rand.IntN(Size + 1)), int32(s.rand.IntN(Size + 1))},
		angle: game.Angle(s.rand.Uint64()),
	}
	p.health = MaxHealth
	p.spawns++
	for i := range s.depth {
		p.past[i] = p.pos
	}
}

// advance runs one player's timers and controls.
func (s *state) advance(step *game.Step, p *player, c game.Controls) {
	if s.depth > 0 {
		p.past[(s.tick-1)%game.Tick(s.depth)] = p.pos
	}
	countDown(&p.reload)
	countDown(&p.recharge)
	countDown(&p.cloak)
	if p.health == 0 {
		countDown(&p.respawn)
		if p.respawn == 0 {
			s.spawn(p)
		}
		return
	}
	s.move(&p.body, c)
	if c.Buttons&ButtonFire != 0 && p.reload == 0 {
		s.fire(step, p)
	}
}

func countDown(ticks *uint16) {
	if *ticks > 0 {
		*ticks--
	}
}

// judge ends the match if it is won. The leader has the most frags, then the fewest deaths, then
// the lowest seat.
func (s *state) judge(step *game.Step, finish bool) {
	seat, frags, deaths := game.Nobody, 0, 0
	for i := range s.players {
		p := &s.players[i]
		if f, d := int(p.frags), int(p.deaths); i == 0 || f > frags || f == frags && d < deaths {
			seat, frags, deaths = p.seat, f, d
		}
	}
	var reason string
	switch {
	case s.fragLimit > 0 && frags >= s.fragLimit:
		reason = "frags"
	case s.lastTick > 0 && s.tick >= s.lastTick:
		reason = "time"
	case finish:
		reason = "finish"
	default:
		return
	}
	emitKey(step, EventVictory, seat, `{"reason":%q,"frags":%d}`, reason, frags)
	step.Over = true
}
