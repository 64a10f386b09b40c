// Package game is what a game author implements: a state with a step function.
//
// The same code runs in the zone, in every client that predicts, and in a replay, so it must be
// deterministic on every platform: integers only, no map order, no clock, and random numbers from
// a seed that is kept in the state. Package gametest finds a game that is not.
package game

import (
	"encoding"
	"encoding/json"
	"time"
)

// Tick numbers the steps of a zone. Tick n covers the match time from (n-1) to n tick lengths and
// runs when that period ends. Tick 0 is the initial state.
type Tick uint32

// Seat is a player's place in a zone, counted from 0. A seat is given out again after its player
// has left.
type Seat uint16

// Nobody is the seat of what no player did: a backend's command, or an event without a player.
const Nobody Seat = 0xFFFF

// Game names a game and makes its states.
type Game struct {
	// Name is the "game" of match.create: 1 to 64 of A-Z a-z 0-9 _ -.
	Name string
	// Version must change whenever the rules or the state's encoding do. A match only runs on
	// nodes, and only admits clients, that have its version.
	Version string
	// New makes the state at tick 0. Its error refuses the match, so it should name the bad option.
	New func(Setup) (State, error)

	// MaxPlayers is the most players that the game has room for. Zero means MaxSeats.
	MaxPlayers int
	// Move advances an avatar by one tick, as Step would. It is optional: with it, a client under
	// state replication predicts its own player. It may read only its arguments.
	Move func(e *Entity, c Controls, tick time.Duration)
	// Reckoning says how far a player's picture of an entity may stray under state replication.
	Reckoning Reckoning
	// Interest says how far a player sees under state replication.
	Interest Interest
	// Zones lays out a match of many zones, given its options. It is optional, and match.create can
	// add zones and change these. MaxPlayers is then the most in one zone.
	Zones func(Setup) ([]Zone, error)
}

// Setup is the same for every copy of a zone's state.
type Setup struct {
	Seed    uint64
	Tick    time.Duration   // the length of a tick
	Options json.RawMessage // the "options" of match.create, or nil

	// In a match of many zones each has a state of its own. Zone names this one, among Zones, of
	// which only Name, Area and Entrance are set.
	Zone  string
	Zones []Zone
}

// State is the whole of a game at one tick.
//
// AppendBinary must write everything that Step reads or changes, except what comes from the Setup.
// UnmarshalBinary must replace all of that, on a state that is already in use, and must not keep
// its argument.
type State interface {
	Step(*Step)
	encoding.BinaryAppender
	encoding.BinaryUnmarshaler
}
