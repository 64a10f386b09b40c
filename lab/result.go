package lab

import (
	"errors"
	"fmt"
	"time"

	"github.com/tickmesh/tickmesh/internal/sim/play"
	"github.com/tickmesh/tickmesh/zones"
)

// Report holds the figures that a run shares with the command `tickmesh bots`.
type Report = play.Report

// Percentiles is a summary in milliseconds.
type Percentiles = play.Percentiles

// Run is what was measured under one scheme.
type Run struct {
	Mode     zones.Mode `json:"mode"`
	Topology string     `json:"topology"` // "star" or "mesh"
	Report
	// ClockError is the error of the clients' match time against the zone's, from two seconds after
	// connecting.
	ClockError Percentiles `json:"clock_error_ms"`
	// Sealed is the time from a tick's end until a player knows that no action can change it. A key event waits for
	// that, and then for the journal.
	Sealed Percentiles `json:"sealed_ms"`
	// Stalled is for how long a match stood still for everybody, on average.
	Stalled float64 `json:"stalled_ms"`
	// ZoneRollbacks counts the zone's own; Rollbacks are the clients'.
	ZoneRollbacks int       `json:"zone_rollbacks"`
	Snapshots     Snapshots `json:"snapshots"`
	// PositionError is nil for a game that shows a player no other's avatar.
	PositionError *PositionError `json:"position_error,omitempty"`
	// Jerk is nil for such a game too.
	Jerk *Jerk `json:"jerk,omitempty"`
	// EntityUpdates counts the entities sent to all players, under state replication.
	EntityUpdates uint64 `json:"entity_updates"`
	// MeshBytes is what a player sends to all its mates in a second, without what WebRTC adds.
	MeshBytes float64 `json:"mesh_bytes_per_player_s,omitempty"`
	// Fault is empty, unless the run broke a guarantee or the game failed.
	Fault string `json:"fault,omitempty"`

	response, confirm, remote *play.Histogram
	cutShort                  time.Duration // how soon the game itself ended a match, if it did
}

// Snapshots is the peak number of copies of the game's state in a zone, and their peak size in bytes.
type Snapshots struct {
	States int `json:"states,omitzero"`
	Bytes  int `json:"bytes,omitzero"`
}

// PositionError is how far from the final history players drew the others' avatars, on average, in
// the game's unit of length.
type PositionError struct {
	// Present is the distance from where they were at that instant, so it includes the interpolation
	// delay.
	Present float64 `json:"present"`
	// Drawn is the distance from where they were at the moment being drawn.
	Drawn float64 `json:"drawn"`
}

// Result is a comparison.
type Result struct {
	Settings []Setting `json:"settings"`
	Runs     []Run     `json:"runs"`
	// MeshRuns has each of Runs again with a mesh, if that was asked for. The choice of a scheme leaves them out.
	MeshRuns []Run  `json:"mesh_runs,omitempty"`
	Advice   Advice `json:"advice"`

	plan *plan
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
		runs = append(runs, &r.Runs[i])
		if i < len(r.MeshRuns) {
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
