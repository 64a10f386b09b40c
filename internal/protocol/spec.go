package protocol

import (
	"errors"
	"fmt"

	"github.com/tickmesh/tickmesh/game"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// ConfigOf returns the scheme's part of a spec, checked.
func ConfigOf(s *pb.Spec) (zones.Config, error) {
	c := zones.Config{
		Mode: zones.Mode(s.GetMode()), Tick: Micros(s.GetTick()), Playout: Micros(s.GetPlayout()),
		DropLate: s.GetDropLate(), MaxDefer: Micros(s.GetMaxDefer()), Window: Micros(s.GetWindow()),
		Timeout: Micros(s.GetTimeout()), Turns: s.GetTurns(), MaxRewind: Micros(s.GetMaxRewind()),
	}
	for _, d := range s.GetDelays() {
		c.Delays = append(c.Delays, Micros(d))
	}
	return c.Normalize()
}

// SetConfig is the reverse of ConfigOf.
func SetConfig(s *pb.Spec, c zones.Config) {
	s.Mode, s.Tick, s.Playout = string(c.Mode), c.Tick.Microseconds(), c.Playout.Microseconds()
	s.DropLate, s.MaxDefer, s.Window = c.DropLate, c.MaxDefer.Microseconds(), c.Window.Microseconds()
	s.Timeout, s.Turns, s.MaxRewind = c.Timeout.Microseconds(), c.Turns, c.MaxRewind.Microseconds()
	s.Delays = nil
	for _, d := range c.Delays {
		s.Delays = append(s.Delays, d.Microseconds())
	}
}

// Simulate makes a match's game at tick 0.
func Simulate(g game.Game, s *pb.Spec) (*zones.Simulation, error) {
	c, err := ConfigOf(s)
	if err != nil {
		return nil, err
	}
	setup := game.Setup{Seed: s.Seed, Tick: c.Tick, Options: s.Options, Zone: s.Zone}
	for _, z := range s.Zones {
		setup.Zones = append(setup.Zones, game.Zone{Name: z.Name, Area: AreaOf(z), Entrance: z.Entrance})
	}
	return zones.NewSimulation(g, setup, c)
}

// Games is the games that a node or a client has.
type Games []game.Game

// Find returns the game with that name and version.
func (gs Games) Find(name, version string) (game.Game, bool) {
	for _, g := range gs {
		if g.Name == name && g.Version == version {
			return g, true
		}
	}
	return game.Game{}, false
}

// Named returns the first game with that name, which is the version that new matches get.
func (gs Games) Named(name string) (game.Game, bool) {
	for _, g := range gs {
		if g.Name == name {
			return g, true
		}
	}
	return game.Game{}, false
}

// PaceOf converts a pace from the wire.
func PaceOf(p *pb.Pace) zones.Pace {
	return zones.Pace{From: game.Tick(p.GetFrom()), Delay: game.Tick(p.GetDelay()), Before: game.Tick(p.GetBefore())}
}

// ReckoningOf converts a game's settings for dead reckoning from the wire.
func ReckoningOf(r *pb.Reckoning) game.Reckoning {
	return game.Reckoning{Threshold: r.GetThreshold(), Turn: game.Angle(r.GetTurn()),
		Heartbeat: Micros(r.GetHeartbeat()), Horizon: Micros(r.GetHorizon())}
}

// CosmeticEvent converts an event that is not a key event for the wire.
func CosmeticEvent(tick game.Tick, e game.Event) *pb.Event {
	return &pb.Event{Tick: uint32(tick), Kind: e.Kind, Seat: uint32(e.Seat), Data: e.Data}
}

// ErrLockstepState refuses the one pair of scheme and replication that cannot work.
var ErrLockstepState = errors.New(`replication: lockstep waits so that every client can run the game on the same inputs, and with "state" none does; use bucket`)

// CheckReplication reports whether a match can be replicated as its spec says, given its game's first state.
func CheckReplication(s *pb.Spec, first game.State) error {
	switch _, viewed := first.(game.Viewer); {
	case s.StateReplication && !viewed:
		return fmt.Errorf(`replication: "state" needs an entity view, which %s does not have`, s.Game)
	case s.StateReplication && zones.Mode(s.Mode) == zones.Lockstep:
		return ErrLockstepState
	}
	return nil
}
