package journal

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

// A death is found within 0.5 s, and the election that follows is over within 0.8 s more.
func TestAWriteFollowsAnElectionClosely(t *testing.T) {
	for _, silent := range []bool{false, true} {
		for election := time.Duration(0); election <= 1300*time.Millisecond; election += 10 * time.Millisecond {
			synctest.Test(t, func(t *testing.T) {
				elected, allowed := time.Now().Add(election), 130*time.Millisecond
				if silent { // the leader's machine has stopped, so NATS cannot tell that nobody listens
					allowed = 550 * time.Millisecond
				}
				_, err := retry(t.Context(), scheduler.NewReal(), streams.WriteTimeout, func(ctx context.Context) (int, error) {
					if !time.Now().Before(elected) {
						return 0, nil
					}
					if silent {
						<-ctx.Done()
						return 0, streams.ErrTimeout
					}
					return 0, streams.ErrNoLeader
				})
				if late := time.Since(elected); err != nil || late > allowed {
					t.Fatalf("after an election of %v the write is %v late (silent: %t): %v", election, late, silent, err)
				}
			})
		}
	}
}
