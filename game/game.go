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

// Seat is a player's slot in a zone, counted from 0. A seat is reused after its player has left.
type Seat uint16

// Nobody stands for no player. It is the seat of a backend's command, or of an event without a player.
const Nobody Seat = 0xFFFF

// Game describes a game, and creates its states.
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
	// Move advances an avatar by one tick, as Step would. It is optional, and enables client-side
	// prediction under state replication. It may read only its arguments.
	Move func(e *Entity, c Controls, tick time.Duration)
	// NewMove takes the place of Move in a game whose movement depends on its level, its options or
	// Extras. The zone and each client call it with the same Setup, which has only the Tick, the Zone,
	// the Level and the PublicOptions. The function that it returns may read those and its arguments.
	NewMove func(Setup) (MoveFunc, error)
	// Level makes a zone's static data, such as its walls, up to MaxLevel bytes. It is optional, and
	// must give the same bytes for the same Setup. New and NewMove get them as Setup.Level, and every
	// client is sent them, so they must hold no secret.
	Level func(Setup) ([]byte, error)
	// PublicOptions names the options that every client is sent, in any case of their letters. The others
	// stay in the cluster, except under input replication.
	PublicOptions []string
	// Reckoning sets the error that dead reckoning tolerates under state replication.
	Reckoning Reckoning
	// Interest sets a player's area of interest under state replication.
	Interest Interest
	// Zones lays out a match of many zones, given its options. It is optional, and match.create can
	// add zones and change these. MaxPlayers is then the most in one zone.
	Zones func(Setup) ([]Zone, error)
	// UpgradesFrom lists the versions whose running matches match.upgrade may move to this one. Their
	// state is loaded by Upgrade if the State is an Upgrader, and otherwise by UnmarshalBinary.
	UpgradesFrom []string
}

// MoveFunc advances an avatar and its extras by one tick, as Step would.
type MoveFunc = func(e *Entity, x *Extras, c Controls, tick time.Duration)

// MaxLevel is the most bytes that a zone's static data may take.
const MaxLevel = 256 << 10

// Setup is the same for every copy of a zone's state.
type Setup struct {
	Seed    uint64
	Tick    time.Duration   // the length of a tick
	Options json.RawMessage // the "options" of match.create, or nil
	Level   []byte          // what Game.Level made, or nil; do not change it

	// In a match of many zones, each has its own state. Zone is this zone's name. Zones lists all of
	// them, with only Name, Area and Entrance set.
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

// Admitter is a State that decides who may join its match.
type Admitter interface {
	// Admit returns nil, or an error whose text the backend gets as the reason for the refusal. It must
	// not change the state. Seated lists the players who hold a seat, also those that Step has not been
	// told of yet. The Seat of the one who asks is Nobody.
	Admit(j Join, seated []Join) error
}

// Upgrader is a State that can convert the state of a version in Game.UpgradesFrom.
type Upgrader interface {
	// Upgrade is UnmarshalBinary for what that version's AppendBinary wrote. After an error, the match
	// goes on with its old version.
	Upgrade(version string, state []byte) error
}
