package rules

import "github.com/tickmesh/tickmesh/game"

const (
	shotSpeed = 200 // less than a player's width, so a shot skips nothing
	// Reach is how far a shot flies.
	Reach = shotSpeed * shotTicks

	shotTicks   = 16
	coolTicks   = 8             // between two shots
	reloadTicks = perSecond     // without a shot, for each round that comes back
	exposeTicks = perSecond / 2 // for which a bush does not hide a player who fires or is hit
)

type shot struct {
	Pos, Vel game.Vec
	Until    game.Tick
}

func (s *state) play(seat game.Seat, c game.Controls) {
	p, e := &s.Players[seat], s.avatar(seat)
	s.level.move(&e, c)
	p.Pos, p.Aim = e.Pos, e.Angle
	switch idle := s.Now - p.Fired; {
	case c.Buttons&1 != 0 && p.Ammo > 0 && idle >= coolTicks:
		p.Ammo, p.Fired, p.ExposedTill = p.Ammo-1, s.Now, s.Now+exposeTicks
		p.Shots[int(s.Now/coolTicks)%len(p.Shots)] = shot{p.Pos, p.Aim.Vec(shotSpeed), s.Now + shotTicks}
	case idle%reloadTicks == 0:
		p.Ammo = min(p.Ammo+1, heroes[p.Hero].ammo)
	}
}

func (s *state) flyShots(step *game.Step) {
	for seat := range s.Players {
		shooter := &s.Players[seat]
		for i := range shooter.Shots {
			if b := &shooter.Shots[i]; s.Now < b.Until {
				if b.Pos = b.Pos.Add(b.Vel); s.level.At(b.Pos) == Wall || s.hit(step, shooter, b.Pos) {
					b.Until = s.Now
				}
			}
		}
	}
}

// hit reports whether a shot has struck an opponent.
func (s *state) hit(step *game.Step, shooter *player, at game.Vec) bool {
	for seat := range game.Seat(seats) {
		p := &s.Players[seat]
		if !p.Here || p.Team == shooter.Team || p.Pos.Dist(at) > radius {
			continue
		}
		if p.Health, p.ExposedTill = p.Health-1, s.Now+exposeTicks; p.Health == 0 {
			s.Score[shooter.Team]++
			shooter.Kills++
			step.Emit(game.Event{Kind: "kill", Seat: seat, Data: []byte(shooter.name()), Key: true})
			s.spawn(seat)
		}
		return true
	}
	return false
}

// bot plays for a player whose connection is lost. It knows only what that player would see.
func (s *state) bot(seat game.Seat) game.Controls {
	p := &s.Players[seat]
	to, found := game.Vec{X: int32(len(s.level[0])) * Tile / 2, Y: int32(len(s.level)) * Tile / 2}.Sub(p.Pos), false
	for other := range game.Seat(seats) {
		if o := &s.Players[other]; o.Here && o.Team != p.Team && !s.hiddenFromOpponents(o) {
			if way := o.Pos.Sub(p.Pos); !found || way.Len() < to.Len() {
				to, found = way, true
			}
		}
	}
	if s.Now%perSecond == 0 { // it strays by up to a third of a circle, and so gets around walls
		p.Heading = to.Angle() + game.Angle(s.Rand.IntN(43690)-21845)
	}
	return Controls(p.Heading.Vec(127), to.Angle(), found && to.Len() < Reach)
}
