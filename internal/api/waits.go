package api

import (
	"cmp"
	"fmt"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	minStartTimeout = time.Second
	maxStartTimeout = 24 * time.Hour
	maxSeatHold     = time.Hour
	never           = "never"
)

// Waits is the settings that say how long a match waits for players who are not there.
type Waits struct {
	StartTimeout string `json:"start_timeout,omitempty"`
	NoShow       string `json:"no_show,omitempty"` // start or end
	SeatHold     string `json:"seat_hold,omitempty"`
}

func (w Waits) setWaits(spec *pb.Spec) error {
	var r reading
	timeout := -time.Microsecond
	if w.StartTimeout != never {
		timeout = r.duration("start_timeout", w.StartTimeout)
	}
	hold, ends := r.duration("seat_hold", w.SeatHold), r.choice("no_show", w.NoShow, "start", "end")
	switch {
	case r.bad != nil:
		return r.bad
	case cmp.Or(w.StartTimeout, never) != never && (timeout < minStartTimeout || timeout > maxStartTimeout):
		return fmt.Errorf("start_timeout: %v is not from %v to %v, or %q", timeout, minStartTimeout, maxStartTimeout, never)
	case w.SeatHold != "" && (hold < protocol.SeatHold || hold > maxSeatHold):
		return fmt.Errorf("seat_hold: %v is not from %v to %v", hold, protocol.SeatHold, maxSeatHold)
	}
	spec.StartTimeout, spec.NoShowEnds, spec.SeatHold = timeout.Microseconds(), ends, hold.Microseconds()
	return nil
}

// waitsOf leaves the defaults out.
func waitsOf(spec *pb.Spec) (w Waits) {
	if spec.StartTimeout < 0 {
		w.StartTimeout = never
	} else if spec.StartTimeout > 0 {
		w.StartTimeout = protocol.Micros(spec.StartTimeout).String()
	}
	if spec.NoShowEnds {
		w.NoShow = "end"
	}
	if spec.SeatHold != 0 {
		w.SeatHold = protocol.Micros(spec.SeatHold).String()
	}
	return w
}
