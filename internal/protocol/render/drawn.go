package render

import (
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/zones"
)

// An Arrival is a table as it reached a player.
type Arrival struct {
	Tick game.Tick
	// Whole is the tick from which it has everything but movement. That is earlier than Tick where the zone has guessed
	// the player's own input.
	Whole     game.Tick
	At, Delay time.Duration
}

// Timing is how a match's tables are timed. It also says when a picture shows another player's action, for the bots,
// the lab and traces alike.
//
// An action is drawn once both of these hold: the picture's movement has reached a tick that includes the action, and
// its entities and fields are from a tick that does. The action was executed in one tick, and first included by the
// frame of another, which is later after a rollback.
type Timing struct {
	Tick             time.Duration
	StateReplication bool
	// Guessed says that all but the movement in a table is at least a tick older than the table, as under state
	// replication in timewarp and trailing.
	Guessed bool
	// Waits says that an action waits for a tick after its own, which leaves less time for the buffer. Under input
	// replication a rollback spares it that, and lockstep is never drawn beyond what is known.
	Waits bool
}

// TimingOf returns a match's Timing.
func TimingOf(mode zones.Mode, tick time.Duration, stateReplication bool) Timing {
	return Timing{tick, stateReplication, stateReplication && (mode == zones.Timewarp || mode == zones.Trailing),
		stateReplication || mode == zones.Bucket}
}

// maxCut is the most of its buffer that a scene gives up. More would make movement visibly less even.
const maxCut = 10 * time.Millisecond

// cut returns how much of its buffer a scene may give up to keep within the budget.
func (t Timing) cut() time.Duration {
	if !t.Waits {
		return 0
	}
	return min(t.Tick/2, maxCut)
}

// ahead returns how long before the movement reaches a table its entities and fields are drawn.
func (t Timing) ahead() time.Duration {
	if t.Guessed {
		return t.Tick
	}
	return 0
}

// Moved returns when the movement is drawn, given the first table that is of the shown tick or a later one.
func (t Timing) Moved(a Arrival, executed, shown game.Tick) time.Duration {
	if !t.StateReplication {
		shown = executed // the client has corrected that tick's table
	}
	return max(a.At, time.Duration(shown)*t.Tick+a.Delay)
}

// Revealed returns when the rest is drawn, given the first of those tables that is whole up to the executed tick.
func (t Timing) Revealed(a Arrival) time.Duration {
	if !t.StateReplication {
		return a.At
	}
	return max(a.At, time.Duration(a.Tick)*t.Tick+a.Delay-t.ahead())
}
