package actors

import (
	"log/slog"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"
)

// registryBuckets each have 32 maps. protoactor's own 1,024 are half of an idle node's heap, for the
// collector to walk, and come to keep 9 MB as actors come and go.
const registryBuckets = 4

// NewSystem makes a node's actor system.
func NewSystem() *actor.ActorSystem {
	// protoactor logs every message to an actor that has gone, which is routine here.
	system := actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }),
		actor.WithDeadLetterThrottleInterval(time.Millisecond))
	registry := system.ProcessRegistry.LocalPIDs
	all := registry.LocalPIDs
	registry.LocalPIDs = slices.Clone(all[:registryBuckets])
	for _, bucket := range all[registryBuckets:] {
		bucket.IterCb(func(id string, process any) { registry.GetBucket(id).Set(id, process) })
	}
	return system
}
