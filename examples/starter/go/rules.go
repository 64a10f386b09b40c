// Package rules is the game: players race for a coin, and the first to collect ten wins.
package rules

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/tickmesh/tickmesh/game"
)

const (
	width, height = 800, 600 // pixels
	speed         = 300      // pixels a second
	reach         = 30
	goal          = 10
	seats         = 8

	kindPlayer, kindCoin = 1, 2
)

// Game is what tickmesh runs. Change Version whenever you release other rules.
var Game = game.Game{Name: "starter", Version: "1", MaxPlayers: seats, New: start, Move: move}

type state struct {
	tick time.Duration
	saved
}

// saved is everything that a step changes.
type saved struct {
	Rand    game.Rand
	Coin    game.Vec
	Players [seats]player
}

type player struct {
	Here  bool
	Pos   game.Vec
	Score int32
}

func start(setup game.Setup) (game.State, error) {
	s := &state{setup.Tick, saved{Rand: game.Rand(setup.Seed)}}
	s.Coin = s.anywhere()
	return s, nil
}

func (s *state) anywhere() game.Vec {
	return game.Vec{X: int32(s.Rand.IntN(width)), Y: int32(s.Rand.IntN(height))}
}

// walk reads the controls' data as a direction, in two signed bytes.
func walk(pos game.Vec, c game.Controls, tick time.Duration) game.Vec {
	var way [2]byte
	copy(way[:], c.Data)
	pos = pos.Add(game.Vec{X: int32(int8(way[0])), Y: int32(int8(way[1]))}.WithLen(int32(speed * tick / time.Second)))
	return game.Vec{X: min(max(pos.X, 0), width), Y: min(max(pos.Y, 0), height)}
}

// move lets a browser predict its own player, with the same code as Step.
func move(e *game.Entity, c game.Controls, tick time.Duration) { e.Pos = walk(e.Pos, c, tick) }

// Step runs one tick.
func (s *state) Step(step *game.Step) {
	for _, seat := range step.Leaves {
		s.Players[seat] = player{}
	}
	for _, j := range step.Joins {
		s.Players[j.Seat] = player{Here: true, Pos: s.anywhere()}
	}
	for _, in := range step.Inputs {
		p := &s.Players[in.Seat]
		p.Pos = walk(p.Pos, in.Controls, s.tick)
		if p.Pos.Dist(s.Coin) < reach {
			p.Score++
			s.Coin = s.anywhere()
		}
		if p.Score >= goal {
			step.Emit(game.Event{Kind: "victory", Seat: in.Seat, Key: true})
			step.Over = true
			return
		}
	}
}

// View lists what the page draws, in rising order of ID.
func (s *state) View(dst []game.Entity) []game.Entity {
	var coins int32
	for seat, p := range s.Players {
		if p.Here {
			e := game.Entity{ID: game.EntityID(seat), Kind: kindPlayer, Owner: game.Seat(seat), Avatar: true, Pos: p.Pos}
			e.Fields[0] = p.Score
			dst, coins = append(dst, e), coins+p.Score
		}
	}
	return append(dst, game.Entity{ID: seats, Kind: kindCoin, Owner: game.Nobody, Pos: s.Coin, Teleports: uint8(coins)})
}

// AppendBinary saves the state.
func (s *state) AppendBinary(b []byte) ([]byte, error) {
	return binary.Append(b, binary.LittleEndian, &s.saved)
}

// UnmarshalBinary loads it.
func (s *state) UnmarshalBinary(b []byte) error {
	if len(b) != binary.Size(&s.saved) {
		return errors.New("the state has another size")
	}
	_, err := binary.Decode(b, binary.LittleEndian, &s.saved)
	return err
}
