// Package lab plays one game, with the same inputs and links, under each synchronization scheme, and
// recommends one. It runs the real client, zone and protocol code on a simulated clock and network, so
// a minute of play takes a fraction of a second, and the same Config gives the same Result. A match
// has one zone here, whatever the game's Zones.
package lab

import (
	"context"
	"time"

	"github.com/tickmesh/tickmesh/game"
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
	// Zone holds the schemes' settings, and its Mode is ignored. Playout and Delays apply only to the
	// schemes that use them.
	Zone zones.Config
	// StateReplication sends entities in place of inputs, within a Budget of bytes a second (default 16,000).
	StateReplication bool
	Budget           uint32

	Matches  int           // default 1
	Players  int           // of each match; default 8, or as many as the game has room for
	Duration time.Duration // of play; default 1 min
	Seed     uint64

	// Inputs are files of recorded controls, assigned to players round robin. Without any, a model
	// generates the controls.
	Inputs []string
	// Links are specs such as DefaultLink, or files of recorded links, assigned to players round robin.
	Links []string
	// Mesh puts all players in one team, and plays each scheme a second time, with MateLink between them.
	Mesh     bool
	MateLink string

	// Controls translates recorded controls into the game's own. Without it the game gets fire as
	// button 0, and forward, side and turn as three bytes of data. Traffic is always counted for the
	// untranslated controls.
	Controls func(forward, side, turn int8, fire bool) game.Controls
	// Command is the data of the command that a player gives when it begins to fire, at most once a
	// second. The default is one byte, 1.
	Command []byte
}

// Compare plays the matches, and up to two more seeds where the advice is in doubt. Its error is about the Config or ctx; see Result.Err for the runs.
func Compare(ctx context.Context, c Config) (*Result, error) {
	p, err := newPlan(c)
	if err != nil {
		return nil, err
	}
	r := &Result{Settings: p.settings(), plan: p}
	for _, mode := range p.Modes {
		run, err := p.run(ctx, mode, nil)
		if err != nil {
			return nil, err
		}
		r.Runs = append(r.Runs, run)
		if p.Mesh {
			q := *p
			q.meshed = true
			if run, err = q.run(ctx, mode, nil); err != nil {
				return nil, err
			}
			r.MeshRuns = append(r.MeshRuns, run)
		}
	}
	tooClose, err := p.tooClose(ctx, r.Runs)
	if err != nil {
		return nil, err
	}
	r.Advice = r.advise(tooClose)
	return r, nil
}
