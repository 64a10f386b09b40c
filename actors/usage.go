package actors

import (
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/cluster/capacity"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	// A zone's first report of its ticks comes after firstTicks, since new matches may be waiting for it.
	firstTicks = 8
	// minWindow is the least time that any later report covers.
	minWindow = reviewEvery / 2
)

// Capacity keeps account of the node's CPU. Its methods do not block.
type Capacity interface {
	// AdmitMatch sets CPU aside for a new match, and AdmitPlayer for a zone that will then have so many seats.
	AdmitMatch(*pb.Create) *pb.Refusal
	AdmitPlayer(key string, seats int) *pb.Refusal
	Report(capacity.Usage)
	Release(key string)
}

// KindOf returns a zone's kind.
func KindOf(s *pb.Spec) capacity.Kind {
	return capacity.Kind{Game: s.Game, Version: s.GameVersion, Mode: s.Mode, Tick: protocol.Micros(s.Tick)}
}

// A tickMeter measures how much of each second a zone's ticks take, with the frames for this node's players. The clock
// also runs while the process waits for a core, so it goes by the median tick.
type tickMeter struct {
	took     [16]time.Duration // the last ones
	count    int
	since    time.Duration
	measured bool
	ticks    time.Duration
}

// add takes a tick, and reports whether the first measurement is due.
func (t *tickMeter) add(began, ended time.Duration) (due bool) {
	t.took[t.count%len(t.took)] = ended - began
	t.count++
	return !t.measured && t.count == firstTicks
}

func (t *tickMeter) read(now time.Duration) {
	if elapsed := now - t.since; elapsed >= minWindow || elapsed > 0 && !t.measured && t.count >= firstTicks {
		took := t.took[:max(min(t.count, len(t.took)), 1)]
		slices.Sort(took)
		perSecond := float64(t.count) / elapsed.Seconds()
		*t = tickMeter{since: now, measured: true, ticks: min(time.Duration(float64(took[len(took)/2])*perSecond), time.Second)}
	}
}

// seats returns how many a zone counts as having, with so many players. A match that waits will fill up to its start.
func (z *zone) seats(players int) int {
	if players > 0 && z.master.Phase() == pb.Phase_PHASE_WAITING {
		return max(players, int(z.master.State.Spec.MinPlayers))
	}
	return players
}

func (z *zone) reportUsage(now time.Duration) {
	if z.env.Capacity == nil || z.life.Err() != nil {
		return
	}
	if z.master.Phase() == pb.Phase_PHASE_WAITING {
		z.meter = tickMeter{since: now}
	}
	z.meter.read(now)
	s := z.master.State
	z.env.Capacity.Report(capacity.Usage{Key: z.key, Kind: KindOf(s.Spec), Region: s.Spec.Region, Seats: z.seats(len(s.Roster.GetMembers())),
		Measured: z.meter.measured, Playing: z.master.Connected(now), Ticks: z.meter.ticks})
}

// hasRoom is the master's HasRoom.
func (z *zone) hasRoom(name string, players int) *pb.Refusal {
	if z.env.Capacity == nil {
		return nil
	}
	return z.env.Capacity.AdmitPlayer(protocol.ZoneKey(z.master.State.Spec.Match, name), z.seats(players))
}
