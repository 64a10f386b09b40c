// Package abi encodes the requests and replies of the module interface, for the host and for the Go guest.
// docs/reference/modules.md specifies them.
package abi

import "strconv"

// Version is the version of the interface.
const Version = 1

// Call is what a host asks of a module.
type Call uint32

// The calls.
const (
	Describe Call = iota
	Zones
	Level
	New
	Step
	Save
	Load
	Upgrade
	View
	Globals
	Admit
	NewMove
	Move
)

var callNames = [...]string{"describe", "zones", "level", "new", "step", "save", "load", "upgrade", "view", "globals",
	"admit", "new_move", "move"}

func (c Call) String() string {
	if c <= Move {
		return callNames[c]
	}
	return "call " + strconv.FormatUint(uint64(c), 10)
}

// Features is a set of the optional parts of a game.
type Features uint32

// The features.
const (
	HasState Features = 1 << iota
	HasView
	HasGlobals
	HasAdmit
	HasUpgrade
	HasLevel
	HasZones
	HasMove
	HasNewMove

	// OfState are those that the reply to New can take back.
	OfState = HasView | HasGlobals | HasAdmit | HasUpgrade
	// OfClient are those that a client module may have.
	OfClient = HasMove | HasNewMove

	known = HasNewMove<<1 - 1
)

// The statuses of a reply.
const (
	Success = 0
	Failure = 1
)

// ReplyHeader is the bytes of a reply's status and size.
const ReplyHeader = 8

// The limits of what a module returns, where package game has none.
const (
	// MaxEvents is the most events of one step.
	MaxEvents = 4096
	maxText   = 1024
	maxNames  = 256
)
