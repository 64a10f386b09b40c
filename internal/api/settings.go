package api

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// Limits and defaults of Settings.
const (
	MaxOptions        = 16 << 10
	defaultMaxPlayers = 16
	defaultBudget     = 16_000
	minBudget         = 1000
	maxBudget         = 128_000
	defaultIdle       = 2 * time.Minute
	maxIdle           = 24 * time.Hour
)

// Spec checks the settings, and fills in the defaults. The caller adds the match's id and nonce, and
// the game's version. The error names the field that is wrong.
func (s Settings) Spec() (*pb.Spec, error) {
	var bad error
	duration := func(field, text string) time.Duration {
		if text == "" {
			return 0
		}
		d, err := time.ParseDuration(text)
		if err != nil || d < 0 || d%time.Microsecond != 0 || d == 0 && field != "delays" {
			bad = cmp.Or(bad, fmt.Errorf(`%s: %.40q is not a duration above zero, such as "40ms"`, field, text))
		}
		return d
	}
	choice := func(field, text, usual, other string) bool {
		if text != "" && text != usual && text != other {
			bad = cmp.Or(bad, fmt.Errorf("%s: %.40q is neither %q nor %q", field, text, usual, other))
		}
		return text == other
	}
	c := zones.Config{
		Mode: zones.Mode(s.Mode), Tick: duration("tick", s.Tick), DropLate: choice("late", s.Late, "defer", "drop"),
		MaxDefer: duration("max_defer", s.MaxDefer), Window: duration("window", s.Window), Turns: s.Turns,
		Timeout: duration("timeout", s.Timeout), MaxRewind: duration("max_rewind", s.MaxRewind),
	}
	if s.Playout != "auto" {
		c.Playout = duration("playout", s.Playout)
	}
	for _, d := range s.Delays {
		c.Delays = append(c.Delays, duration("delays", d))
	}
	state := choice("replication", s.Replication, "inputs", "state")
	mesh := choice("topology", s.Topology, "star", "mesh")
	idle := cmp.Or(duration("idle_timeout", s.IdleTimeout), defaultIdle)
	if bad != nil {
		return nil, bad
	}
	c, err := c.Normalize()
	if err != nil {
		return nil, err
	}
	least := *cmp.Or(s.MinPlayers, new(1))
	most := *cmp.Or(s.MaxPlayers, new(max(defaultMaxPlayers, least)))
	budget := cmp.Or(s.Budget, defaultBudget)
	switch {
	case !protocol.ValidID(s.Game):
		return nil, errors.New("game: give its name, 1 to 64 of A-Z a-z 0-9 _ -")
	case state && c.Mode == zones.Lockstep:
		return nil, errors.New(`replication: lockstep waits so that every client can run the game on the same inputs, and with "state" none does; use bucket`)
	case s.Budget != 0 && !state:
		return nil, errors.New(`budget: only replication "state" has one`)
	case budget < minBudget || budget > maxBudget:
		return nil, fmt.Errorf("budget: %d is not from %d to %d bytes a second", budget, minBudget, maxBudget)
	case least < 0 || least > protocol.MaxPlayers:
		return nil, fmt.Errorf("min_players: %d is not from 0 to %d", least, protocol.MaxPlayers)
	case most < max(least, 1) || most > protocol.MaxPlayers:
		return nil, fmt.Errorf("max_players: %d is not from %d to %d", most, max(least, 1), protocol.MaxPlayers)
	case idle < time.Minute || idle > maxIdle:
		return nil, fmt.Errorf("idle_timeout: %v is not from %v to %v", idle, time.Minute, maxIdle)
	case len(s.Options) > MaxOptions:
		return nil, fmt.Errorf("options: %d bytes, and the limit is %d", len(s.Options), MaxOptions)
	}
	spec := &pb.Spec{Game: s.Game, Seed: *cmp.Or(s.Seed, new(uint64)), StateReplication: state, Budget: uint32(budget),
		MinPlayers: uint32(least), MaxPlayers: uint32(most), IdleTimeout: idle.Microseconds(), Mesh: mesh}
	if string(s.Options) != "null" {
		spec.Options = s.Options
	}
	protocol.SetConfig(spec, c)
	return spec, nil
}

// FitGame holds a spec to the game's own limit of players, and then checks it with CheckGame.
func FitGame(g game.Game, spec *pb.Spec) error {
	if limit := uint32(g.MaxPlayers); limit > 0 && spec.MaxPlayers == defaultMaxPlayers && spec.MinPlayers <= limit {
		spec.MaxPlayers = min(spec.MaxPlayers, limit)
	}
	return CheckGame(g, spec)
}

// CheckGame reports whether a game can be played as a spec says, by making its first state.
func CheckGame(g game.Game, spec *pb.Spec) error {
	if g.MaxPlayers > 0 && int(spec.MaxPlayers) > g.MaxPlayers {
		return fmt.Errorf("max_players: %d, and %s has room for %d", spec.MaxPlayers, g.Name, g.MaxPlayers)
	}
	sim, err := protocol.Simulate(g, spec)
	if err != nil {
		return fmt.Errorf("options: %s does not start: %w", g.Name, err)
	}
	if _, viewed := sim.State().(game.Viewer); spec.StateReplication && !viewed {
		return fmt.Errorf(`replication: "state" needs an entity view, which %s does not have`, g.Name)
	}
	return nil
}

// settingsOf is the reverse of Spec, but for the options, which may be large or private.
func settingsOf(spec *pb.Spec) Settings {
	text := func(us int64) string { return protocol.Micros(us).String() }
	s := Settings{
		Game: spec.Game, Mode: spec.Mode, Tick: text(spec.Tick), Late: "defer", MaxDefer: text(spec.MaxDefer),
		Window: text(spec.Window), Timeout: text(spec.Timeout), Turns: spec.Turns, MaxRewind: text(spec.MaxRewind),
		Replication: "inputs", Topology: "star", MinPlayers: new(int(spec.MinPlayers)), MaxPlayers: new(int(spec.MaxPlayers)),
		IdleTimeout: text(spec.IdleTimeout), Seed: &spec.Seed,
	}
	if mode := zones.Mode(spec.Mode); spec.Playout != 0 {
		s.Playout = text(spec.Playout)
	} else if mode == zones.Bucket || mode == zones.Lockstep && !spec.Turns {
		s.Playout = "auto"
	}
	if spec.Mesh {
		s.Topology = "mesh"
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
