// Package rules is a kart race with item boxes. X is the distance driven and Y the place across the
// track, both in millimetres.
package rules

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/tickmesh/tickmesh/game"
)

// Game is what the server, the tests and the lab are given.
var Game = game.Game{Name: "kart", Version: "2", MaxPlayers: seats, New: start, Move: move}

const (
	seats, boxes = 8, 6
	lap, edge    = 60_000, 3_000 // the track's length, and half its width
	top          = 20            // millimetres a millisecond

	kindKart, kindBox = 1, 2
	item              = 0 // the field of a kart that says what it holds
	turbo, shell      = 1, 2
)

var itemNames = [...]string{turbo: "turbo", shell: "shell"}

type race struct {
	laps int32 // what comes from the Setup needs no encoding
	tick time.Duration
	grid [seats]game.Vec // where each seat starts
	world
}

// world has a fixed size, so encoding/binary can write it.
type world struct {
	Karts  [seats]game.Entity // a free seat's is zero
	Refill [boxes]game.Tick   // when each box is back
	Now    game.Tick
	Rand   game.Rand
}

func start(setup game.Setup) (game.State, error) {
	options := struct{ Laps int32 }{Laps: 3}
	if err := setup.DecodeOptions(&options); err != nil {
		return nil, err
	}
	if options.Laps < 1 || options.Laps > 1000 {
		return nil, fmt.Errorf("laps: %d is not from 1 to 1000", options.Laps)
	}
	r := &race{laps: options.Laps, tick: setup.Tick, world: world{Rand: game.Rand(setup.Seed)}}
	for i := range int32(seats) { // two rows of four, behind the line
		r.grid[i] = game.Vec{X: -1500 - i/4*2000, Y: i%4*1500 - 2250}
	}
	return r, nil
}

// move drives a kart for a tick. The data is two signed bytes, throttle and steering.
func move(kart *game.Entity, c game.Controls, tick time.Duration) {
	ms := int32(tick.Milliseconds())
	var stick [2]byte
	copy(stick[:], c.Data) // a player can send any number of bytes
	var goal int32
	if int8(stick[0]) > 0 {
		goal = top * ms
	}
	push := max(ms*ms/40, 1)
	kart.Vel.X += min(max(goal-kart.Vel.X, -push), push)
	if c.Buttons&1 != 0 && kart.Fields[item] == turbo {
		kart.Vel.X, kart.Fields[item] = 2*top*ms, 0
	}
	kart.Pos.X += kart.Vel.X
	kart.Pos.Y = min(max(kart.Pos.Y+min(max(int32(int8(stick[1])), -1), 1)*5*ms, -edge), edge)
}

func (r *race) Step(s *game.Step) {
	r.Now = s.Tick
	for _, seat := range s.Leaves {
		r.Karts[seat] = game.Entity{}
	}
	for _, join := range s.Joins {
		r.Karts[join.Seat] = game.Entity{ID: game.EntityID(1 + join.Seat), Kind: kindKart, Owner: join.Seat, Avatar: true, Pos: r.grid[join.Seat]}
	}
	for _, in := range s.Inputs {
		kart := &r.Karts[in.Seat]
		move(kart, in.Controls, r.tick)
		if in.Buttons&1 != 0 && kart.Fields[item] == shell {
			kart.Fields[item], r.leader().Vel.X = 0, 0
		}
		r.openBox(s, kart)
	}
	flag := false
	for _, c := range s.Commands {
		flag = flag || c.Seat == game.Nobody && string(c.Data) == "flag" // only a backend may wave it
	}
	if first := r.leader(); first.Avatar && (flag || first.Pos.X >= r.laps*lap) {
		s.Emit(game.Event{Kind: "victory", Seat: first.Owner, Key: true})
		s.Over = true
	}
}

// openBox gives an empty-handed kart the item of a box that it has passed in this tick.
func (r *race) openBox(s *game.Step, kart *game.Entity) {
	for i := range boxes {
		at := box(i).Pos
		passed := (kart.Pos.X+lap-at.X)%lap < kart.Vel.X && max(kart.Pos.Y-at.Y, at.Y-kart.Pos.Y) <= 1000
		if passed && kart.Fields[item] == 0 && r.Refill[i] <= s.Tick {
			kart.Fields[item] = turbo + int32(r.Rand.IntN(2))
			r.Refill[i] = s.Tick + game.Tick(2*time.Second/r.tick)
			s.Emit(game.Event{Kind: "item", Seat: kart.Owner, Data: []byte(itemNames[kart.Fields[item]]), Key: true})
		}
	}
}

// box returns one of two rows of three.
func box(i int) game.Entity {
	at := game.Vec{X: lap/4 + int32(i/3)*lap/2, Y: int32(i%3-1) * 2000}
	return game.Entity{ID: game.EntityID(1 + seats + i), Kind: kindBox, Owner: game.Nobody, Pos: at}
}

func (r *race) leader() *game.Entity {
	first := &r.Karts[0]
	for i := range r.Karts {
		if kart := &r.Karts[i]; kart.Avatar && (!first.Avatar || kart.Pos.X > first.Pos.X) {
			first = kart
		}
	}
	return first
}

func (r *race) View(dst []game.Entity) []game.Entity {
	for _, kart := range r.Karts {
		if kart.Avatar {
			dst = append(dst, kart)
		}
	}
	for i, back := range r.Refill {
		if back <= r.Now {
			dst = append(dst, box(i))
		}
	}
	return dst
}

// Globals tells the page how long the race is.
func (r *race) Globals() game.Globals { return game.Globals{Fields: game.NumbersOf(r.laps)} }

func (r *race) AppendBinary(b []byte) ([]byte, error) {
	return binary.Append(b, binary.LittleEndian, &r.world)
}

func (r *race) UnmarshalBinary(b []byte) error {
	_, err := binary.Decode(b, binary.LittleEndian, &r.world)
	return err
}
