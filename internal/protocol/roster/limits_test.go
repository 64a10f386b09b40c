package roster_test

import (
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/protocol/roster"
)

func TestTheSeatHoldAndTheIdleTimeout(t *testing.T) {
	for after, over := range map[time.Duration]bool{time.Minute: false, time.Minute + 1: true} {
		if lapsed, idle := roster.Lapsed(master.Presence{Silent: after}), newRoster().Review(after, nil).Idle; lapsed != over || idle != over {
			t.Errorf("after %v: the seat has lapsed is %t, the match is idle is %t", after, lapsed, idle)
		}
	}
}
