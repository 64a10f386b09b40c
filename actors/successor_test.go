package actors

import (
	"context"
	"testing"

	"github.com/asynkron/protoactor-go/actor"
)

type delivery struct {
	actor.Context
	message any
}

func (d delivery) Message() any { return d.message }

// The successor here has no state, so it panics if it acts on a result.
func TestAZoneIgnoresTheResultsOfItsPredecessor(t *testing.T) {
	defer func() {
		if p := recover(); p != nil {
			t.Error("the successor has acted on one:", p)
		}
	}()
	for _, result := range []any{published{err: context.Canceled}, stored{}, pageStored{}, keysRead{}} {
		new(zone).receive(delivery{message: own{new(zone), result}})
	}
}
