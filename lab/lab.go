// Package lab plays one game, with the same inputs and links, under each synchronization scheme, and
// says which suits. It runs the real client, zone and protocol code on a simulated clock and network,
// so a minute of play takes a fraction of a second, and the same Config gives the same Result.
// A match has one zone here, whatever the game's Zones.
package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/bots/play"
	"github.com/tickmesh/tickmesh/internal/link"
	"github.com/tickmesh/tickmesh/internal/recording"
	"github.com/tickmesh/tickmesh/zones"
)

// Limits. A match's whole history is kept, to check it at the end.
const (
	MaxMatches = 1000
	MaxPlay    = 24 * time.Hour // the duration of a match, times its players
)

// DefaultLink is the link of players who are given none.
const DefaultLink = "rtt=60ms,jitter=5ms,loss=1%"

// DefaultMateLink is the link between team-mates in a mesh, unless another is given.
const DefaultMateLink = "rtt=20ms,jitter=2ms,loss=1%"

// Config describes a comparison. All but Game may be left zero.
type Config struct {
	Game    game.Game
	Options string // JSON, for the game

	// Modes are the schemes to compare. The default is all that the other settings allow.
	Modes []zones.Mode
	// Zone holds the schemes' settings, but for its Mode. Playout and Delays go only to those that have them.
	Zone zones.Config
	// StateReplication sends entities in place of inputs, within a Budget of bytes a second (default 16,000).
	StateReplication bool
	Budget           uint32

	Matches  int           // default 1
	Players  int           // of each match; default 8, or as many as the game has room for
	Duration time.Duration // of play; default 1 min
	Seed     uint64

	// Inputs are files of recorded controls, which players take in turn. Without any they play from a model.
	Inputs []string
	// Links are specs such as DefaultLink, or files of recorded links, which players take in turn.
	Links []string
	// Mesh puts all players in one team, and plays each scheme a second time, with MateLink between them.
	Mesh     bool
	MateLink string

	// Controls turns recorded controls into the game's own. Without it the game gets fire as button 0,
	// and forward, side and turn as three bytes of data. The traffic that is counted is that of those.
	Controls func(forward, side, turn int8, fire bool) game.Controls
	// Command is the data of the command that a player gives when it begins to fire, at most once a
	// second. The default is one byte, 1.
	Command []byte
}

// Report holds the figures that a run shares with the command `tickmesh bots`.
type Report = play.Report

// Percentiles is a summary in milliseconds.
type Percentiles = play.Percentiles

// Run is what was measured under one scheme.
type Run struct {
	Mode     zones.Mode `json:"mode"`
	Topology string     `json:"topology"` // "star" or "mesh"
	Report
	// ClockError is of the clients' match time against the zone's, from two seconds after connecting.
	ClockError Percentiles `json:"clock_error_ms"`
	// Stalled is for how long a match stood still for everybody, on average.
	Stalled float64 `json:"stalled_ms"`
	// ZoneRollbacks counts the zone's own; Rollbacks are the clients'.
	ZoneRollbacks int       `json:"zone_rollbacks"`
	Snapshots     Snapshots `json:"snapshots"`
	// PositionError is nil for a game that shows a player no other's avatar.
	PositionError *PositionError `json:"position_error,omitempty"`
	// EntityUpdates counts the entities sent to all players, under state replication.
	EntityUpdates uint64 `json:"entity_updates"`
	// MeshBytes is what a player sends to all its mates in a second, without what WebRTC adds.
	MeshBytes float64 `json:"mesh_bytes_per_player_s,omitempty"`
	// Fault is empty, unless the run broke a promise or the game failed.
	Fault string `json:"fault,omitempty"`

	response, confirm, remote *play.Histogram
	cutShort                  time.Duration // how soon the game itself ended a match, if it did
}

// Snapshots is the most copies of the game's state that a zone kept at once, and their most bytes.
type Snapshots struct {
	States int `json:"states"`
	Bytes  int `json:"bytes"`
}

// PositionError is how far from the final history players drew the others' avatars, on average, in
// the game's unit of length.
type PositionError struct {
	// Present is from where they were at that instant, and so includes the delay of the picture.
	Present float64 `json:"present"`
	// Drawn is from where they were at the moment that the picture shows.
	Drawn float64 `json:"drawn"`
}

// Result is a comparison.
type Result struct {
	Runs []Run `json:"runs"`
	// MeshRuns has each of Runs again with a mesh, if that was asked for. The advice and the plots leave them out.
	MeshRuns []Run  `json:"mesh_runs,omitempty"`
	Advice   Advice `json:"advice"`

	plan *plan
}

// plan is a Config that has been checked, and whose files are loaded.
type plan struct {
	Config
	recordings []*recording.Recording
	links      []*link.Link
	mateLink   *link.Link
	meshed     bool // this run
}

// Compare plays the matches. Its error is about the Config or ctx; see Result.Err for the runs.
func Compare(ctx context.Context, c Config) (*Result, error) {
	p, err := newPlan(c)
	if err != nil {
		return nil, err
	}
	r := &Result{plan: p}
	for _, mode := range p.Modes {
		run, err := p.run(ctx, mode, nil)
		if err != nil {
			return nil, err
		}
		if r.Runs = append(r.Runs, run); p.Mesh {
			q := *p
			q.meshed = true
			if run, err = q.run(ctx, mode, nil); err != nil {
				return nil, err
			}
			r.MeshRuns = append(r.MeshRuns, run)
		}
	}
	r.Advice = advise(r.Runs, p.Duration)
	return r, nil
}

// Err names the runs that have a Fault, or is nil.
func (r *Result) Err() (err error) {
	for _, run := range r.all() {
		if run.Fault != "" {
			err = errors.Join(err, fmt.Errorf("%s: %s", run.name(), run.Fault))
		}
	}
	return err
}

// all returns the runs, each followed by its twin with a mesh.
func (r *Result) all() (runs []*Run) {
	for i := range r.Runs {
		if runs = append(runs, &r.Runs[i]); i < len(r.MeshRuns) {
			runs = append(runs, &r.MeshRuns[i])
		}
	}
	return runs
}

func (r *Run) name() string {
	if r.Topology == "mesh" {
		return string(r.Mode) + ", mesh"
	}
	return string(r.Mode)
}

func newPlan(c Config) (*plan, error) {
	room := cmp.Or(c.Game.MaxPlayers, game.MaxSeats)
	c.Matches, c.Players, c.Duration = cmp.Or(c.Matches, 1), cmp.Or(c.Players, min(8, room)), cmp.Or(c.Duration, time.Minute)
	c.Budget = cmp.Or(c.Budget, 16_000)
	switch {
	case c.Game.New == nil:
		return nil, errors.New("game: there is none")
	case c.Players < 1 || c.Players > room:
		return nil, fmt.Errorf("players: %d is not from 1 to %d", c.Players, room)
	case c.Matches < 1 || c.Matches > MaxMatches:
		return nil, fmt.Errorf("matches: %d is not from 1 to %d", c.Matches, MaxMatches)
	case c.Duration < time.Second || c.Duration > MaxPlay/time.Duration(c.Players):
		return nil, fmt.Errorf("duration: %v is not from 1s to %v, the most for %d players", c.Duration, MaxPlay/time.Duration(c.Players), c.Players)
	case c.MateLink != "" && !c.Mesh:
		return nil, errors.New("mate-link: it is for the topology mesh")
	case c.Zone.Turns:
		return nil, errors.New("turns: the lab's players act in real time")
	}
	if len(c.Modes) == 0 {
		c.Modes = []zones.Mode{zones.Bucket, zones.Timewarp, zones.Trailing}
		if !c.StateReplication {
			c.Modes = append(c.Modes, zones.Lockstep)
		}
	}
	if len(c.Links) == 0 {
		c.Links = []string{DefaultLink}
	}
	c.MateLink = cmp.Or(c.MateLink, DefaultMateLink)
	p := &plan{Config: c}
	p.Game = adapt(c)
	for i, mode := range c.Modes {
		if slices.Contains(c.Modes[:i], mode) || mode == "" {
			return nil, fmt.Errorf("mode: %q is empty, or given twice", mode)
		}
		if _, err := p.newMatch(mode, 0, nil); err != nil {
			return nil, err
		}
	}
	return p, p.load()
}

func (p *plan) load() (err error) {
	for _, path := range p.Inputs {
		r, err := recording.Load(path)
		if err != nil {
			return err
		}
		p.recordings = append(p.recordings, r)
	}
	if p.recordings == nil {
		p.recordings = append(p.recordings, recording.Synthetic(p.Seed))
	}
	for _, text := range p.Links {
		l, err := link.Parse(text)
		if err != nil {
			return err
		}
		p.links = append(p.links, l)
	}
	p.mateLink, err = link.Parse(p.MateLink)
	return err
}
