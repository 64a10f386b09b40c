package api

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// Limits and defaults of Settings.
const (
	MaxOptions        = 16 << 10
	DefaultMaxPlayers = 16
	defaultBudget     = 16_000
	minBudget         = 1000
	maxBudget         = 128_000
	defaultIdle       = 2 * time.Minute
	maxIdle           = 24 * time.Hour
)

// Spec checks the settings, and fills in the defaults. The caller adds the match's id and nonce, and
// the game's version. The error names the field that is wrong.
func (s Settings) Spec() (*pb.Spec, error) {
	var r reading
	mesh := r.choice("topology", s.Topology, "star", "mesh")
	idle := cmp.Or(r.duration("idle_timeout", s.IdleTimeout), defaultIdle)
	spec := new(pb.Spec)
	if err := cmp.Or(r.bad, s.apply(spec), s.setWaits(spec), s.checkZones(), s.Labels.check(), membership.CheckLocation("region", s.Region)); err != nil {
		return nil, err
	}
	least := *cmp.Or(s.MinPlayers, new(1))
	most := *cmp.Or(s.MaxPlayers, new(max(DefaultMaxPlayers, least)))
	switch {
	case !protocol.ValidID(s.Game):
		return nil, errors.New("game: give its name, " + protocol.IDRule)
	case least < 0 || least > protocol.MaxPlayers:
		return nil, fmt.Errorf("min_players: %d is not from 0 to %d", least, protocol.MaxPlayers)
	case most < max(least, 1) || most > protocol.MaxVisitors:
		return nil, fmt.Errorf("max_players: %d is not from %d to %d, or to %d with many zones", most, max(least, 1), protocol.MaxPlayers, protocol.MaxVisitors)
	case idle < time.Minute || idle > maxIdle:
		return nil, fmt.Errorf("idle_timeout: %v is not from %v to %v", idle, time.Minute, maxIdle)
	case len(s.Options) > MaxOptions:
		return nil, fmt.Errorf("options: %d bytes, and the limit is %d", len(s.Options), MaxOptions)
	}
	spec.Game, spec.Seed, spec.Mesh = s.Game, *cmp.Or(s.Seed, new(uint64)), mesh
	spec.Labels, spec.Region = s.Labels.Sorted(), s.Region
	spec.Public = s.Public != nil && *s.Public
	spec.MinPlayers, spec.MaxPlayers, spec.IdleTimeout = uint32(least), uint32(most), idle.Microseconds()
	if string(s.Options) != "null" {
		spec.Options = s.Options
	}
	return spec, nil
}

// FitGame completes and checks the spec of a new match with what only its game knows: its zones, its
// limit of players, and whether it has an entity view. It needs the request's settings as JSON.
func FitGame(g game.Game, spec *pb.Spec, request []byte) error {
	if spec.Zone != "" || spec.Previous != 0 { // it was completed for the main zone, or for the match before
		_, err := checkGame(g, spec)
		return err
	}
	var s Settings
	if err := json.Unmarshal(request, &s); err != nil && request != nil {
		return err
	}
	all, err := declared(g, spec, s)
	if err != nil {
		return err
	}
	if len(all) > 0 {
		return layOut(g, spec, s, all)
	}
	if limit := uint32(g.MaxPlayers); limit > 0 && spec.MaxPlayers == DefaultMaxPlayers && spec.MinPlayers <= limit {
		spec.MaxPlayers = min(spec.MaxPlayers, limit)
	}
	spec.StateReplication, err = s.replicatesState(g, spec)
	return err
}

// replicatesState checks a zone's spec against its game, and decides the replication. Inputs can keep
// no secret, so they are the default only where state is not possible.
func (s Scheme) replicatesState(g game.Game, spec *pb.Spec) (bool, error) {
	viewer, err := checkGame(g, spec)
	state := spec.StateReplication || viewer && s.prefersState()
	if err == nil && s.Budget != 0 && !state {
		err = errBudget
	}
	return state, err
}

// checkGame makes a game's first state, to see whether it can be played as a spec says, and whether it
// has an entity view.
func checkGame(g game.Game, spec *pb.Spec) (viewer bool, err error) {
	if room := min(cmp.Or(g.MaxPlayers, game.MaxSeats), game.MaxSeats); spec.Zone == "" && int(spec.MaxPlayers) > room {
		return false, protocol.LimitError{Limit: protocol.LimitSeats, Message: fmt.Sprintf("max_players: %d, and %s has room for %d in one zone", spec.MaxPlayers, g.Name, room)}
	}
	sim, err := protocol.Simulate(g, spec)
	if err == nil {
		_, err = sim.NewMove()
	}
	if err != nil {
		return false, fmt.Errorf("options: %s does not start: %w", g.Name, err)
	}
	defer sim.Release()
	_, viewer = sim.State().(game.Viewer)
	return viewer, protocol.CheckReplication(spec, sim.State())
}

// settingsOf is the reverse of Spec, but for the options, which may be large or private, and the zones.
func settingsOf(spec *pb.Spec) Settings {
	s := Settings{
		Game: spec.Game, Scheme: schemeOf(spec), Waits: waitsOf(spec),
		Topology: "star", MinPlayers: new(int(spec.MinPlayers)), MaxPlayers: new(int(spec.MaxPlayers)),
		IdleTimeout: protocol.Micros(spec.IdleTimeout).String(), Seed: new(protocol.MatchSeed(spec)), Labels: labelsOf(spec.Labels), Region: spec.Region,
	}
	if spec.Public {
		s.Public = new(true)
	}
	if spec.Mesh {
		s.Topology = "mesh"
	}
	return s
}

// Canonical returns the settings as JSON, and a digest that does not depend on the order of any keys.
func (s Settings) Canonical() (text, digest []byte) {
	text, _ = json.Marshal(s) // they have been decoded
	var tree any
	d := json.NewDecoder(bytes.NewReader(text))
	d.UseNumber()
	_ = d.Decode(&tree)
	sorted, _ := json.Marshal(tree)
	sum := sha256.Sum256(sorted)
	return text, sum[:16]
}
