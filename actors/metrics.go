package actors

import (
	"errors"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/zones"
)

func (z *zone) measure(ticks int, late, took time.Duration) {
	t := z.env.Telemetry
	t.Ticks.Add(ticks)
	z.ticks += ticks
	t.TickLateness.Observe(max(late, 0))
	t.TickDuration.Observe(took)
	if late+took > protocol.Micros(z.master.State.Spec.Tick) {
		t.Overruns.Add(1)
		z.overruns++
	}
}

// count moves the master's counts to the node's metrics.
func (z *zone) count() {
	s, old, t := z.master.Stats, z.counted, z.env.Telemetry
	z.counted = s
	t.Commands.Add(s.Actions - old.Actions)
	t.LateCommands.Add(s.Late - old.Late)
	t.DroppedCommands.Add(s.Dropped - old.Dropped)
	t.Rollbacks.Add(s.Rollbacks - old.Rollbacks)
	t.RolledBack.Add(s.RolledBack - old.RolledBack)
	t.Desyncs.Add(s.Desyncs - old.Desyncs)
	t.Cheats.Add(s.Cheats - old.Cheats)
}

// logEnd counts a match whose journal is closed, and logs its game's failure, if that was the reason.
func (z *zone) logEnd() {
	if !protocol.SecondaryZone(z.master.State.Spec) {
		z.env.Telemetry.Ended.Inc(z.master.State.Ending.Reason)
		z.env.noteEnd(&z.master.State)
	}
	if fault := z.master.Fault(); fault != nil {
		var stack []byte
		if f, ok := errors.AsType[*zones.Fault](fault); ok {
			stack = f.Stack
		}
		z.env.Log.Error("a game failed, and its match has ended", "match", z.key, "error", fault, "stack", string(stack))
	}
}
