package journal

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

func TestConsumersOfKeyEventsAreBounded(t *testing.T) {
	t.Parallel()
	_, _, js := open(t)
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	for i := range 1024 + 1 {
		_, err := js.CreateConsumer(ctx, EventStream, jetstream.ConsumerConfig{MemoryStorage: true, InactiveThreshold: DefaultRetention})
		if (err == nil) != (i < 1024) || err != nil && !strings.Contains(err.Error(), "maximum consumers") {
			t.Fatalf("consumer %d gets %v", i+1, err)
		}
	}
}
