package player

import (
	"errors"
	"fmt"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/zones"
)

// The client's copy of the game may fail on a wrong guess, and a Welcome cures that. The session ends once it has failed
// maxFaults times where the zone has not, each within forgetFaults ticks of the last.
const maxFaults, forgetFaults = 3, 250

// gameFailure collects the game's panics. The session cannot end in the middle of a prediction, so Flush ends it.
type gameFailure struct {
	err    error
	faults int
	last   game.Tick // of the last fault that counted
}

// catch is to be deferred around a call of the game.
func (f *gameFailure) catch(call string) {
	if cause := recover(); cause != nil && f.err == nil {
		f.err = fmt.Errorf("the game's %s failed: %v", call, cause)
	}
}

// guard returns a MoveFunc that leaves the avatar alone once the game has failed.
func (f *gameFailure) guard(move game.MoveFunc) game.MoveFunc {
	if move == nil {
		return nil
	}
	return func(e *game.Entity, x *game.Extras, c game.Controls, tick time.Duration) {
		defer f.catch("Move")
		if f.err == nil {
			move(e, x, c, tick)
		}
	}
}

// count notes a fault in a tick. One whose forerunner is not sealed yet may be the same fault, which the zone is
// about to have too.
func (f *gameFailure) count(tick, sealed game.Tick, fault error) {
	if tick > f.last+forgetFaults || tick+forgetFaults < f.last {
		f.faults = 0
	} else if f.faults > 0 && sealed < f.last {
		return
	}
	if f.faults, f.last = f.faults+1, tick; f.faults >= maxFaults && f.err == nil {
		f.err = fault
	}
}

// take keeps a Fault, which another connection would only repeat. It returns any other error.
func (f *gameFailure) take(err error) error {
	if _, fault := errors.AsType[*zones.Fault](err); !fault {
		return err
	} else if f.err == nil {
		f.err = err
	}
	return nil
}

func (s *Session) endIfGameFailed(now time.Duration) {
	if err := s.view.failure.err; err != nil && s.refusal == nil {
		s.Abandon(now, protocol.Refuse(protocol.GameFailed, err.Error()))
	}
}
