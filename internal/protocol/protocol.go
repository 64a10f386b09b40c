// Package protocol holds what both ends of a connection share: limits, packing and the reliable
// stream. The state machines are in the packages below it: master for a zone, gateway for a peer,
// player for a client. All of them are pure, so the same code runs in a node and in the lab.
package protocol

import (
	"fmt"
	"strings"
	"time"

	"github.com/tickmesh/tickmesh/game"
)

// Version is that of the payloads, of frames and of journal records.
const Version = 1

// ID is the netcode protocol id: "tickmesh" in ASCII. It never changes, so that a client of another
// Version can connect and be told so.
const ID = 0x7469636b6d657368

// MainZone is the name of a match's first zone.
const MainZone = game.MainZone

// Limits. docs/reference/limits.md explains them.
const (
	MaxPayload   = 1200
	MaxCommand   = 1000
	MaxPending   = 1024          // a player's actions that are not final yet
	MaxPlayers   = game.MaxSeats // of a zone
	MaxVisitors  = 4096          // players of a match of many zones
	MaxMesh      = 1100          // bytes of one message for the mesh
	MaxJoinData  = game.MaxCarry
	MaxName      = 128 // of a player, a team or a command's key
	MaxEventData = 4096
	MaxEvents    = 256 // key events in one tick, beyond one for each of its entries
	MaxMessage   = 8 << 20
	MaxReports   = 48 // of confirmed actions, in one ping
	MaxLate      = 64 // ticks whose arrival one ping reports

	// SeatHold is how long a silent player's seat is kept, unless the match has a longer hold.
	SeatHold = time.Minute
	// MaxRematchWait is the longest that a client waits for a rematch.
	MaxRematchWait = 10 * time.Minute
	// MaxDelay is the longest that a spectator can be kept behind.
	MaxDelay = 2 * time.Minute
	// Spares is how many unused tokens a client is kept supplied with.
	Spares = 2
)

// The reasons for a refusal, which are also the error codes of the NATS API.
const (
	Full        = "full"
	Ended       = "ended"
	WrongGame   = "wrong_game"
	GameFailed  = "game_failed" // in a client; no node sends it
	WrongWire   = "wrong_protocol"
	Expired     = "expired"
	Removed     = "removed"
	Replaced    = "replaced"
	NotFound    = "not_found"
	Invalid     = "invalid"
	Conflict    = "conflict"
	NotRunning  = "not_running"
	Busy        = "busy"
	Unavailable = "unavailable"
	Refused     = "refused" // by the game
	Closed      = "closed"
	Banned      = "banned"
)

// RequestTimeout is how long a node works on a backend's request before it answers that the time is up. It
// outlasts an election in the store.
const RequestTimeout = 10 * time.Second

// The reasons for which a match ends.
const (
	EndOver    = "over"    // the game said so
	EndBackend = "backend" // match.end
	EndIdle    = "idle"
	EndPanic   = "panic"
	EndCrash   = "crash" // it kept taking its node down
	EndJournal = "journal"
	EndFull    = "full" // no node had room for one of its zones
	EndNoShow  = "no_show"
)

// EndReasons lists them.
var EndReasons = []string{EndOver, EndBackend, EndIdle, EndPanic, EndCrash, EndJournal, EndFull, EndNoShow}

// The kinds of key event that tickmesh itself emits.
const (
	EventEnded = "ended"
	EventCheat = "cheat"
)

// IDRule says what the name of a match, a zone, a game, a node or a kind of event is made of.
const IDRule = "1 to 64 of A-Z a-z 0-9 _ -"

// CheckID returns an error that names the field, unless its value keeps the IDRule.
func CheckID(field, s string) error {
	if !ValidID(s) {
		return fmt.Errorf("%s: %.80q is not %s", field, s, IDRule)
	}
	return nil
}

// ValidID reports whether s keeps the IDRule, and so is safe as a token of a subject.
func ValidID(s string) bool {
	return len(s) >= 1 && len(s) <= 64 && !strings.ContainsFunc(s, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '_' && r != '-'
	})
}

// Micros converts a time from the wire.
func Micros[T int64 | uint32](us T) time.Duration { return time.Duration(us) * time.Microsecond }

// Span converts a duration for a 32-bit field of the wire, holding it to that range.
func Span(d time.Duration) uint32 { return uint32(min(max(d.Microseconds(), 0), 1<<32-1)) }

// Epoch numbers the owners that a zone has had, from 1. It rises with each takeover or handover, and
// the journal refuses the records of an earlier epoch.
type Epoch uint32

// Ticket numbers the players who have been given a seat in a zone, from 1. A seat is given out
// again after its player has left, but a ticket never is.
type Ticket uint32
