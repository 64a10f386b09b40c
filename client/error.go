package client

import (
	"errors"

	"github.com/tickmesh/tickmesh/internal/transport/connection"
)

// Reason is why a client was refused or has ended. It is an error, so that errors.Is(err, Full) works.
type Reason string

// The reasons. A newer node may give others.
const (
	Full          Reason = "full"           // no node has room for another player
	Ended         Reason = "ended"          // the match is over
	WrongGame     Reason = "wrong_game"     // Options.Games lacks the match's game, or its version
	GameFailed    Reason = "game_failed"    // the client's copy of the game has panicked, or its module has trapped
	WrongProtocol Reason = "wrong_protocol" // the node speaks another version of the protocol
	Expired       Reason = "expired"        // the token is too old
	NotFound      Reason = "not_found"      // the cluster does not know the match
	Removed       Reason = "removed"        // the player left, was kicked, or was silent for too long
	Replaced      Reason = "replaced"       // the same player has connected from elsewhere
	Unavailable   Reason = "unavailable"    // no node could be reached
	Invalid       Reason = "invalid"        // a token, an action or a node's message is malformed or too large
	Busy          Reason = "busy"           // too many actions are not final yet; the client goes on
	Overflow      Reason = "overflow"       // the callbacks have fallen too far behind
	Closed        Reason = "closed"         // by Close
)

func (r Reason) Error() string { return string(r) }

// Error is a Reason with a human-readable explanation. If a backend or the game has removed the player and
// said why, Detail is exactly that text.
type Error struct {
	Reason Reason
	Detail string
}

func (e *Error) Error() string { return string(e.Reason) + ": " + e.Detail }

// Unwrap returns the Reason.
func (e *Error) Unwrap() error { return e.Reason }

func public(err error) error {
	if e, ok := errors.AsType[*connection.Error](err); ok {
		return &Error{Reason(e.Reason), e.Detail}
	}
	return err
}
