package node

import (
	"runtime"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/cluster/capacity"
)

func TestReadingsAreSharesOfAllCores(t *testing.T) {
	const quarter = time.Second / 4
	var m cpuMeter
	if got, want := m.read(time.Second, quarter, 7*quarter, 3*time.Second, 4), (capacity.Reading{Cores: 4, Loop: 0.5, Process: 0.75}); got != want {
		t.Errorf("half of every core: got %+v, want %+v", got, want)
	}
	if got, want := m.read(2*time.Second, 4*quarter, 7*quarter, 4*time.Second, 4), (capacity.Reading{Cores: 4, Loop: 0.75, Process: 0.25}); got != want {
		t.Errorf("the socket's one core nearly full: got %+v, want %+v", got, want)
	}
}

func TestTheProcessCPUCountsWork(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a node on Windows goes by its loop")
	}
	for began, deadline := processCPU(), time.Now().Add(time.Minute); processCPU()-began < 10*time.Millisecond; {
		if time.Now().After(deadline) {
			t.Fatal("a minute's work takes no CPU")
		}
	}
}
