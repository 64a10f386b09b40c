package api

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// Scheme is those of a match's Settings that each of its zones may have to itself.
type Scheme struct {
	Mode        string   `json:"mode,omitempty"`
	Tick        string   `json:"tick,omitempty"`
	Playout     string   `json:"playout,omitempty"` // or "auto"
	Late        string   `json:"late,omitempty"`    // "defer" or "drop"
	MaxDefer    string   `json:"max_defer,omitempty"`
	Window      string   `json:"window,omitempty"`
	Delays      []string `json:"delays,omitempty"`
	Timeout     string   `json:"timeout,omitempty"`
	Turns       bool     `json:"turns,omitempty"`
	MaxRewind   string   `json:"max_rewind,omitempty"`
	Replication string   `json:"replication,omitempty"` // "inputs" or "state"
	Budget      int      `json:"budget,omitempty"`      // bytes of entities a second, for each player
}

// A reading of fields keeps the first fault.
type reading struct {
	bad  error
	tick time.Duration // exact, once it is read
}

// readTick takes a duration, or a rate such as "60Hz". It returns the whole microseconds.
func (r *reading) readTick(text string) time.Duration {
	const fastest = 128
	rate, isRate := strings.CutSuffix(strings.ToLower(text), "hz")
	hertz, err := strconv.ParseFloat(strings.TrimSpace(rate), 64)
	switch {
	case !isRate:
		r.tick = r.exactly("tick", text)
	case err == nil && hertz >= 1 && hertz <= fastest:
		r.tick = time.Duration(float64(time.Second) / hertz)
	default:
		r.bad = cmp.Or(r.bad, fmt.Errorf("tick: %.40q is not a rate from 1Hz to %dHz", text, fastest))
	}
	return r.tick.Truncate(time.Microsecond)
}

// duration returns whole microseconds, as match time has. A whole number of ticks stays one.
func (r *reading) duration(field, text string) time.Duration {
	d := r.exactly(field, text)
	if tick := r.tick.Truncate(time.Microsecond); tick > 0 && tick != r.tick {
		if n := int64((d + r.tick/2) / r.tick); n > 0 && (d-time.Duration(n)*r.tick).Abs() < time.Microsecond {
			return time.Duration(n) * tick
		}
	}
	return d.Truncate(time.Microsecond)
}

func (r *reading) exactly(field, text string) time.Duration {
	if text == "" {
		return 0
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < time.Microsecond && (d != 0 || field != "delays") {
		r.bad = cmp.Or(r.bad, fmt.Errorf(`%s: %.40q is not a duration of at least 1µs, such as "40ms"`, field, text))
	}
	return d
}

func (r *reading) choice(field, text, usual, other string) bool {
	if text != "" && text != usual && text != other {
		r.bad = cmp.Or(r.bad, fmt.Errorf("%s: %.40q is neither %q nor %q", field, text, usual, other))
	}
	return text == other
}

var errBudget = errors.New(`budget: only replication "state" has one`)

// prefersState reports whether the replication is left to the game: state, if it has an entity view.
func (s Scheme) prefersState() bool {
	return s.Replication == "" && zones.Mode(s.Mode) != zones.Lockstep
}

// apply checks the scheme, and sets it in a spec, with the defaults that do not depend on the game.
func (s Scheme) apply(spec *pb.Spec) error {
	var r reading
	tick := r.readTick(s.Tick)
	c := zones.Config{
		Mode: zones.Mode(s.Mode), Tick: tick, DropLate: r.choice("late", s.Late, "defer", "drop"),
		MaxDefer: r.duration("max_defer", s.MaxDefer), Window: r.duration("window", s.Window), Turns: s.Turns,
		Timeout: r.duration("timeout", s.Timeout), MaxRewind: r.duration("max_rewind", s.MaxRewind),
	}
	if s.Playout != "auto" {
		c.Playout = r.duration("playout", s.Playout)
	}
	for _, d := range s.Delays {
		c.Delays = append(c.Delays, r.duration("delays", d))
	}
	state, budget := r.choice("replication", s.Replication, "inputs", "state"), cmp.Or(s.Budget, defaultBudget)
	if r.bad != nil {
		return r.bad
	}
	c, err := c.Normalize()
	switch {
	case err != nil:
		return err
	case state && c.Mode == zones.Lockstep:
		return protocol.ErrLockstepState
	case s.Budget != 0 && !state && !s.prefersState():
		return errBudget
	case budget < minBudget || budget > maxBudget:
		return fmt.Errorf("budget: %d is not from %d to %d bytes a second", budget, minBudget, maxBudget)
	}
	spec.StateReplication, spec.Budget, spec.TickNanos = state, uint32(budget), uint32(r.tick-tick)
	protocol.SetConfig(spec, c)
	return nil
}

// schemeOf is the reverse of apply.
func schemeOf(spec *pb.Spec) Scheme {
	text := func(us int64) string { return protocol.Micros(us).String() }
	s := Scheme{
		Mode: spec.Mode, Tick: (protocol.Micros(spec.Tick) + time.Duration(spec.TickNanos)).String(),
		Late: "defer", MaxDefer: text(spec.MaxDefer), Window: text(spec.Window),
		Timeout: text(spec.Timeout), Turns: spec.Turns, MaxRewind: text(spec.MaxRewind), Replication: "inputs",
	}
	if mode := zones.Mode(spec.Mode); spec.Playout != 0 {
		s.Playout = text(spec.Playout)
	} else if mode == zones.Bucket || mode == zones.Lockstep && !spec.Turns {
		s.Playout = "auto"
	}
	if spec.DropLate {
		s.Late = "drop"
	}
	if spec.StateReplication {
		s.Replication, s.Budget = "state", int(spec.Budget)
	}
	for _, d := range spec.Delays {
		s.Delays = append(s.Delays, text(d))
	}
	return s
}
