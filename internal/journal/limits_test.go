package journal

import (
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
)

func TestConsumersOfKeyEventsAreBounded(t *testing.T) {
	ctx, _, js := open(t)
	for i := range 1024 + 1 {
		_, err := js.CreateConsumer(ctx, EventStream, jetstream.ConsumerConfig{MemoryStorage: true, InactiveThreshold: DefaultRetention})
		if (err == nil) != (i < 1024) || err != nil && !strings.Contains(err.Error(), "maximum consumers") {
			t.Fatalf("consumer %d gets %v", i+1, err)
		}
	}
}
