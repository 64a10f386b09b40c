package node

import (
	"cmp"
	"runtime"
	"time"

	"github.com/tickmesh/tickmesh/cluster/capacity"
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
)

// cpuMeter turns the time that has been spent so far into readings.
type cpuMeter struct{ at, polling, firing, process time.Duration }

// read takes the time in the loop and in the whole process. The loop's load is the share of all cores that bursts take,
// or that of its one core which reading the socket takes, whichever is more.
func (m *cpuMeter) read(now, polling, firing, process time.Duration, cores int) capacity.Reading {
	elapsed := max(now-m.at, time.Millisecond).Seconds()
	poll, fire, all := (polling-m.polling).Seconds()/elapsed, (firing-m.firing).Seconds()/elapsed, (process-m.process).Seconds()/elapsed
	*m = cpuMeter{now, polling, firing, process}
	return capacity.Reading{Cores: cores, Loop: max(poll, (poll+fire)/float64(cores)), Process: all / float64(cores)}
}

// measureCPU returns a node's core.Config.CPU.
func measureCPU(loop *scheduler.Loop, c Config) func() capacity.Reading {
	var meter cpuMeter
	return func() capacity.Reading {
		var process time.Duration
		if c.ownProcess {
			process = processCPU()
		}
		polling, firing := loop.Spent()
		return meter.read(loop.Now(), polling, firing, process, cmp.Or(c.Cores, runtime.GOMAXPROCS(0)))
	}
}
