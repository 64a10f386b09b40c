package scheduler

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestAMutexServesInOrderAndSkipsWhoeverGaveUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lock Mutex
		var all Group
		var served []int
		clock := NewReal()
		for i, patience := range []time.Duration{time.Hour, time.Hour, time.Second, time.Hour} {
			all.Go(clock, func() {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				if lock.Lock(ctx, clock) {
					time.Sleep(time.Minute)
					served = append(served, i)
					lock.Unlock()
				}
			})
			synctest.Wait()
		}
		all.Wait(clock)
		all.Wait(clock) // with nothing running
		if !slices.Equal(served, []int{0, 1, 3}) || clock.Now() != 3*time.Minute {
			t.Errorf("served %v in %v", served, clock.Now())
		}
	})
}
