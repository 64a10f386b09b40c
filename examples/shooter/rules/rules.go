// Package rules is a shooter for two teams of three, among walls and bushes. The first team to score ten wins, or else
// the one that leads when the time is up.
package rules

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
)

const (
	name, version = "shooter", "1"

	seats = 6
	goal  = 10

	tick      = 40 * time.Millisecond
	perSecond = game.Tick(time.Second / tick)
)

// Game is what the cluster runs, as a module or compiled in.
var Game = game.Game{
	Name: name, Version: version, MaxPlayers: seats,
	Level:   func(game.Setup) ([]byte, error) { return []byte(garden), nil },
	New:     start,
	NewMove: newMove,
}

// Client is what players get. Without New, its module has only the movement.
var Client = game.Game{Name: name, Version: version, NewMove: newMove}

// teams are named as the queue names them.
var teams = [...]string{"1", "2"}

type hero struct {
	name                string
	speed, health, ammo int32
}

var heroes = [...]hero{{"scout", 80, 2, 4}, {"soldier", 64, 3, 6}, {"tank", 48, 5, 3}}

func heroOf(j game.Join) int {
	return slices.IndexFunc(heroes[:], func(h hero) bool { return h.name == string(j.Data) })
}

type state struct {
	level  Level
	endsAt game.Tick
	saved
}

// saved is everything that a step changes.
type saved struct {
	Now     game.Tick
	Rand    game.Rand
	Score   [len(teams)]int32
	Players [seats]player
}

type player struct {
	Here, Bot          bool
	Name               [32]byte
	Team, Hero         int32
	Pos                game.Vec
	Aim                game.Angle
	Heading            game.Angle // of the bot
	Health, Ammo       int32
	Kills              int32
	Spawns             uint8
	Fired, ExposedTill game.Tick
	Shots              [shotTicks / coolTicks]shot
}

func start(setup game.Setup) (game.State, error) {
	options := struct{ Seconds uint16 }{120}
	if err := setup.DecodeOptions(&options); err != nil {
		return nil, err
	}
	if setup.Tick != tick {
		return nil, fmt.Errorf("tick: the game is made for %v", tick)
	}
	return &state{ParseLevel(setup.Level), game.Tick(options.Seconds) * perSecond, saved{Rand: game.Rand(setup.Seed)}}, nil
}

// Admit checks the hero, which a player chooses with the data of its ticket.
func (s *state) Admit(j game.Join, _ []game.Join) error {
	if heroOf(j) < 0 {
		return fmt.Errorf("there is no hero %.20q: choose scout, soldier or tank", j.Data)
	}
	if !slices.Contains(teams[:], j.Team) {
		return errors.New("the team must be 1 or 2")
	}
	return nil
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
