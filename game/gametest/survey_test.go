package gametest

import (
	"encoding/binary"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
)

// A runner is a game whose players run along a line, by rules that its Move may not share.
type runner struct {
	rules
	world struct {
		Tick    game.Tick
		Avatars [8]game.Entity
	}
}

type rules struct {
	password string // the data that a join needs
	quorum   int    // nobody moves with fewer players
	shoves   bool   // each player's controls also move the next
}

func run(e *game.Entity, c game.Controls, _ time.Duration) {
	e.Vel.X = int32(c.Buttons&1) - int32(c.Buttons>>1&1)
	if c.Buttons&12 == 12 {
		e.Vel.X *= 2
	}
	e.Pos.X += e.Vel.X
}

func runners(r rules, move mover) game.Game {
	return game.Game{Name: "runners", Move: move, New: func(game.Setup) (game.State, error) { return &runner{rules: r}, nil }}
}

func (r *runner) Step(s *game.Step) {
	avatars := &r.world.Avatars
	r.world.Tick = s.Tick
	for _, seat := range s.Leaves {
		avatars[seat] = game.Entity{}
	}
	for _, j := range s.Joins {
		if r.password == "" || string(j.Data) == r.password && j.Team == "guests" {
			avatars[j.Seat] = game.Entity{ID: game.EntityID(j.Seat), Owner: j.Seat, Avatar: true}
		}
	}
	for _, in := range s.Inputs {
		if e := &avatars[in.Seat]; e.Avatar && len(s.Inputs) >= r.quorum {
			run(e, in.Controls, 0)
			if next := &avatars[(in.Seat+1)%8]; r.shoves && next.Avatar {
				next.Pos.X += e.Vel.X
			}
		}
	}
	for _, c := range s.Commands {
		if c.Seat != game.Nobody && avatars[c.Seat].Avatar {
			avatars[c.Seat].Pos.X += 10
		}
	}
}

func (r *runner) View(dst []game.Entity) []game.Entity {
	for _, e := range r.world.Avatars {
		if e.Avatar {
			dst = append(dst, e)
		}
	}
	return dst
}

func (r *runner) AppendBinary(b []byte) ([]byte, error) {
	return binary.Append(b, binary.LittleEndian, &r.world)
}

func (r *runner) UnmarshalBinary(b []byte) error {
	_, err := binary.Decode(b, binary.LittleEndian, &r.world)
	return err
}

var short = Ticks(100)

func failsWith(err error, problem string) bool {
	f, ok := errors.AsType[*Failure](err)
	return ok && strings.Contains(f.Problem, problem)
}

func TestAGameInWhichNobodyPlaysFails(t *testing.T) {
	idle := []Option{Controls(func(*game.Rand, game.Seat) game.Controls { return game.Controls{} }), Commands(func(*game.Rand, game.Seat) []byte { return nil }), short}
	club := runners(rules{password: "let me in"}, nil)
	for name, err := range map[string]error{
		"no join is taken":    Verify(club, short),
		"it never starts":     Verify(runners(rules{quorum: 9}, nil), idle[1], short),
		"nobody acts or sits": Verify(club, idle...),
	} {
		if !failsWith(err, "nobody has played") {
			t.Errorf("%s: %v", name, err)
		}
	}
	Check(t, runners(rules{}, nil), idle...) // joining is all that its players are meant to do
}

func TestAMoveThatContradictsStepFails(t *testing.T) {
	for name, move := range map[string]mover{
		"does nothing": func(*game.Entity, game.Controls, time.Duration) {},
		"goes backwards": func(e *game.Entity, c game.Controls, d time.Duration) {
			run(e, c, d)
			e.Pos.X -= 2 * e.Vel.X
		},
		"cannot sprint": func(e *game.Entity, c game.Controls, d time.Duration) {
			run(e, game.Controls{Buttons: c.Buttons & 3}, d)
		},
		"changes a field": func(e *game.Entity, c game.Controls, d time.Duration) {
			run(e, c, d)
			e.Fields[2]++
		},
	} {
		if err := Verify(runners(rules{}, move), short); !failsWith(err, "Move contradicts Step") {
			t.Errorf("a Move that %s: %v", name, err)
		}
	}
	for _, sound := range []rules{{}, {shoves: true}, {quorum: 2}} {
		Check(t, runners(sound, run), short)
	}
}

func TestJoinsLetPlayersIn(t *testing.T) {
	Check(t, runners(rules{password: "let me in"}, run), short, Joins(func(*game.Rand, game.Seat) game.Join {
		return game.Join{Team: "guests", Data: []byte("let me in")}
	}))
}
