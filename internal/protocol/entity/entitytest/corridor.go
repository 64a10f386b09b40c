package entitytest

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
)

// Corridor is a game with a level, public and secret options, and every kind of extra. A player walks to a
// wall with button 0, and back with button 1. A command names a zone to go to.
//
// An avatar has its player's name as Text, its steps in Private 0, the option "code" in Private 1, and the
// first letter of the name in More 20 and Private 2. It stays when its player leaves, until the seat is
// taken again. Entity 0 is a card with the code as its Private, which seats 0 and 1 hold in turn, and
// the sum of all positions as its More. The globals are a timer, that sum, and the zone's name.
var Corridor = game.Game{
	Name: "corridor", Version: "1", MaxPlayers: 8, PublicOptions: []string{"speed"},
	Level: func(s game.Setup) ([]byte, error) {
		var o corridorOptions
		if err := s.DecodeOptions(&o); err != nil {
			return nil, err
		}
		level := binary.LittleEndian.AppendUint16(nil, uint16(200+s.Seed%100)+100*uint16(len(s.Zone)))
		return append(level, make([]byte, o.Ballast)...), nil
	},
	NewMove: newWalk,
	New: func(s game.Setup) (game.State, error) {
		c := &corridor{zone: s.Zone}
		var err error
		if c.walk, err = newWalk(s); err != nil {
			return nil, err
		}
		return c, s.DecodeOptions(&c.options)
	},
}

type corridorOptions struct{ Speed, Code, Ballast int32 }

// Wall returns where a level of Corridor has it.
func Wall(level []byte) int32 { return int32(binary.LittleEndian.Uint16(level)) }

func newWalk(s game.Setup) (game.MoveFunc, error) {
	var o corridorOptions
	if err := s.DecodeOptions(&o); err != nil {
		return nil, err
	}
	if len(s.Level) < 2 {
		return nil, errors.New("there is no level")
	}
	wall, speed := Wall(s.Level), cmp.Or(o.Speed, 1)
	return func(e *game.Entity, extras *game.Extras, c game.Controls, _ time.Duration) {
		if x := min(max(e.Pos.X+speed*(int32(c.Buttons&1)-int32(c.Buttons>>1&1)), 0), wall); x != e.Pos.X {
			e.Pos.X, extras.Private = x, extras.Private.With(0, extras.Private.At(0)+1)
		}
	}, nil
}

type corridor struct {
	Tick    game.Tick
	Walkers []walker // by ID

	zone    string
	options corridorOptions
	walk    game.MoveFunc
}

type walker struct {
	ID       game.EntityID
	Seat     game.Seat
	Name     string
	X, Steps int32
}

func (c *corridor) remove(seat game.Seat) {
	c.Walkers = slices.DeleteFunc(c.Walkers, func(w walker) bool { return w.Seat == seat })
}

func (c *corridor) Step(s *game.Step) {
	c.Tick = s.Tick
	for _, j := range s.Joins {
		c.remove(j.Seat)
		c.Walkers = append(c.Walkers, walker{ID: game.EntityID(j.Visitor)<<3 + game.EntityID(j.Seat) + 1, Seat: j.Seat, Name: j.Player})
		slices.SortFunc(c.Walkers, func(a, b walker) int { return cmp.Compare(a.ID, b.ID) })
	}
	for _, in := range s.Inputs {
		if i := slices.IndexFunc(c.Walkers, func(w walker) bool { return w.Seat == in.Seat }); i >= 0 {
			w := &c.Walkers[i]
			e, x := w.avatar(), c.extras(w)
			c.walk(&e, &x, in.Controls, 0)
			w.X, w.Steps = e.Pos.X, x.Private.At(0)
		}
	}
	for _, command := range s.Commands {
		if to := string(command.Data); c.zone != "" && to != c.zone && command.Seat != game.Nobody {
			s.Send(command.Seat, to, nil)
			c.remove(command.Seat)
		}
	}
}

func (w *walker) avatar() game.Entity {
	return game.Entity{ID: w.ID, Owner: w.Seat, Avatar: true, Pos: game.Vec{X: w.X}}
}

func (c *corridor) extras(w *walker) game.Extras {
	letter := int32((w.Name + "?")[0])
	return game.Extras{ID: w.ID, Text: w.Name, More: game.Numbers{}.With(20, letter), Private: game.NumbersOf(w.Steps, c.options.Code, letter)}
}

func (c *corridor) View(dst []game.Entity) []game.Entity {
	dst = append(dst, game.Entity{Owner: game.Seat(c.Tick / 20 % 2), Everywhere: true})
	for i := range c.Walkers {
		dst = append(dst, c.Walkers[i].avatar())
	}
	return dst
}

func (c *corridor) Extras(dst []game.Extras) []game.Extras {
	dst = append(dst, game.Extras{More: game.NumbersOf(c.sum()), Private: game.NumbersOf(c.options.Code)})
	for i := range c.Walkers {
		dst = append(dst, c.extras(&c.Walkers[i]))
	}
	return dst
}

func (c *corridor) sum() (sum int32) {
	for _, w := range c.Walkers {
		sum += w.X
	}
	return sum
}

func (c *corridor) Globals() game.Globals {
	return game.Globals{Fields: game.NumbersOf(int32(c.Tick/5), c.sum()), Text: c.zone}
}

func (c *corridor) AppendBinary(b []byte) ([]byte, error) {
	if len(c.Walkers) == 0 {
		c.Walkers = nil
	}
	text, err := json.Marshal(c)
	return append(b, text...), err
}

func (c *corridor) UnmarshalBinary(b []byte) error {
	c.Walkers = nil
	return json.Unmarshal(b, c)
}
