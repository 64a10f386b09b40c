package lab

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/sim"
	"github.com/tickmesh/tickmesh/internal/sim/play"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

const (
	// patience is the timeout for the match to start, and for the last actions to finish.
	patience = protocol.SeatHold + 10*time.Second
	// sampleEvery is how often clocks and positions are sampled. It shares no factor with the usual
	// ticks.
	sampleEvery = 97 * time.Millisecond
	// Clients' clocks are out by up to this much, and drift by up to this much.
	maxOffset = time.Hour
	maxDrift  = 200e-6
)

// A trial is the matches of one scheme.
type trial struct {
	*plan
	result     Run
	meter      *play.Meter
	match      *sim.Match
	elapsed    time.Duration // in the matches before this one
	clockError play.Histogram
	sealed     play.Histogram
	positions  positions
	motion     motion
	meshBytes  uint64

	stalled time.Duration
	shown   game.Tick
	shownAt time.Duration
}

// zone returns the settings that a scheme has.
func (p *plan) zone(mode zones.Mode) zones.Config {
	z := p.Zone
	z.Mode = mode
	if mode != zones.Bucket && mode != zones.Lockstep {
		z.Playout = 0
	}
	if mode != zones.Trailing {
		z.Delays = nil
	}
	return z
}

func (p *plan) newMatch(mode zones.Mode, index int, onFrame func(*pb.Frame)) (*sim.Match, error) {
	return sim.New(sim.Config{Game: p.Game, Options: p.Options, Zone: p.zone(mode), Seed: p.Seed + uint64(index),
		StateReplication: p.StateReplication, Budget: p.Budget, MinPlayers: p.Players, Mesh: p.meshed, OnFrame: onFrame})
}

// run plays under one scheme. It calls begun, if that is not nil, as each match's time begins.
func (p *plan) run(ctx context.Context, mode zones.Mode, begun func(*sim.Match)) (Run, error) {
	t := &trial{plan: p, result: Run{Mode: mode, Topology: "star"}}
	if p.meshed {
		t.result.Topology = "mesh"
	}
	t.meter = play.NewMeter(t.now)
	for index := range p.Matches {
		if err := t.play(ctx, index, begun); err != nil {
			return Run{}, err
		}
	}
	t.result.Report = t.meter.Report()
	t.result.response, t.result.confirm, t.result.remote, _ = t.meter.Latencies()
	t.result.ClockError, t.result.PositionError = t.clockError.Percentiles(), t.positions.mean()
	t.result.Jerk, t.result.Sealed = t.motion.jerk(), t.sealed.Percentiles()
	t.result.MeshBytes = math.Round(float64(t.meshBytes) / float64(p.Matches*p.Players) / t.now().Seconds())
	t.result.Stalled = play.Millis(t.stalled / time.Duration(p.Matches))
	t.blame(t.result.Err())
	return t.result, nil
}

func (t *trial) now() time.Duration { return t.elapsed + t.match.Now() }

func (t *trial) blame(err error) {
	if err != nil {
		t.result.Fault = cmp.Or(t.result.Fault, err.Error())
	}
}

func (t *trial) play(ctx context.Context, index int, begun func(*sim.Match)) (err error) {
	if t.match != nil {
		t.elapsed = t.now()
	}
	t.match, t.shown, t.shownAt, t.motion.tracks = nil, 0, 0, nil
	if t.match, err = t.newMatch(t.result.Mode, index, t.frame); err != nil {
		return err
	}
	m, bots := t.match, make([]*bot, t.Players)
	defer m.Close()
	for i := range bots {
		bots[i] = t.join(index, i)
	}
	// The wait ends early if the match is over, or the caller has cancelled.
	wait := func(limit time.Duration, done func() bool) {
		m.RunUntil(limit, func() bool { return ctx.Err() != nil || m.Master().State.Ending != nil || done() })
	}
	wait(patience, func() bool { return t.shown > 0 })
	if t.shown > 0 {
		for _, b := range bots {
			b.stop = m.Now() + t.Duration
		}
		if begun != nil {
			begun(m)
		}
		began := m.Now()
		wait(t.Duration, func() bool { return false })
		if m.Master().State.Ending != nil {
			t.result.cutShort = m.Now() - began
		}
		wait(patience, func() bool { return m.Converged() == nil })
	} else if m.Master().State.Ending == nil {
		t.blame(fmt.Errorf("the match has not started in %v, as not every player could connect", patience))
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	audit := m.Finish()
	t.blame(m.Master().Fault())
	t.blame(audit)
	for _, b := range bots {
		b.observe()
		if b.Mesh != nil {
			t.meshBytes += b.Mesh.Stats.Sent
		}
		t.result.EntityUpdates += b.Entities()
		if b.Session.Refusal().GetReason() != protocol.Ended {
			b.meter.Fail(cmp.Or(b.Session.Refusal().GetReason(), "no_end"))
		}
	}
	t.result.ZoneRollbacks += m.Master().Stats.Rollbacks
	t.blame(t.positions.judge(m))
	return nil
}

// frame measures the zone. A match that never starts has one tick, which only ends it.
func (t *trial) frame(f *pb.Frame) {
	if t.match == nil || game.Tick(f.Shown) <= t.shown || t.shown == 0 && f.Status.GetPhase() != pb.Phase_PHASE_RUNNING {
		return
	}
	now := protocol.Micros(f.Published - f.Origin)
	// Less than a millisecond is rounding.
	if overdue := now - max(t.match.Zone().End(t.shown+1), t.shownAt); overdue > time.Millisecond {
		t.stalled += overdue
	}
	t.shown, t.shownAt = game.Tick(f.Shown), now
	states, size := t.match.Master().States()
	t.result.Snapshots = Snapshots{max(t.result.Snapshots.States, states), max(t.result.Snapshots.Bytes, states*size)}
}
