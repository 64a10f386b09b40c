package zones

import (
	"bytes"

	"github.com/tickmesh/tickmesh/game"
)

// Kind says what an Entry records.
type Kind uint8

// The kinds of entry. The first three are a player's actions: each action becomes exactly one of
// them, in the order issued. The values are stored, so they never change.
const (
	Input   Kind = iota // the controls changed
	Command             // a one-off action
	Dropped             // an action that the game never sees
	Join
	Leave
	Absent  // the zone has stopped waiting for the seat, and its controls count as released
	Present // an absent seat is back

	Disconnect // Absent, and the game is told that the player's connection is lost
	Reconnect  // Present, and the game is told that the player is back
	End        // a backend has ended the match, and this tick is the last; its seat is Nobody
)

// IsAction reports whether entries of this kind take one of their seat's sequence numbers.
func (k Kind) IsAction() bool { return k <= Dropped }

// Drop is why an action was dropped.
type Drop uint8

// The reasons for a drop. The values are stored, so they never change.
const (
	Late  Drop = iota + 1 // it missed its tick, in a zone that does not defer
	Stale                 // it was held up for longer than Config.MaxDefer
	Ended                 // the match, or the player's part in it, ended first
)

func (d Drop) String() string {
	return [...]string{"", "late", "stale", "ended"}[min(d, Ended)]
}

// MaxControls is the most bytes that Controls.Data may have.
const MaxControls = 64

// Entry is one item of a zone's history. An epoch's history is append-only: a late action is one more
// entry, for a tick that has already been shown. Only changes are recorded, so a guessed input, which
// repeats the last one, needs no entry.
type Entry struct {
	Tick game.Tick
	Seat game.Seat
	Kind Kind

	Key     bool     // Command
	Rewind  uint8    // Command
	Reason  Drop     // Dropped
	Buttons uint32   // Input
	Ticket  uint32   // Join: tells the seat's occupants apart
	Player  string   // Join
	Team    string   // Join
	Data    []byte   // Input, Command, Join; never changed once the entry is made
	Arrival *Arrival // Join, in a match of many zones
}

// Arrival holds a Join's extra fields in a match of many zones. They are as in game.Join.
type Arrival struct {
	Visitor    uint32
	From       string
	TurnedAway bool
	Held       game.Controls // when the player left that zone
}

// Departure is a player whom the game has sent to another zone, with its current controls.
type Departure struct {
	game.Transfer
	Held game.Controls
}

// SameAction reports whether two entries hold the same action, whatever their ticks.
func (e *Entry) SameAction(o *Entry) bool {
	return e.Kind == o.Kind && e.Seat == o.Seat && e.Buttons == o.Buttons && e.Key == o.Key &&
		bytes.Equal(e.Data, o.Data)
}

func (e *Entry) equal(o *Entry) bool {
	return e.Tick == o.Tick && e.Rewind == o.Rewind && e.SameAction(o)
}
