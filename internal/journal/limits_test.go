package journal

import (
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
)

func TestConsumersOfKeyEventsAreBounded(t *testing.T) {
	ctx, _, js := open(t)
	config := must(js.Stream(ctx, EventStream)).CachedInfo().Config
	if config.MaxConsumers != 1024 {
		t.Errorf("the stream allows %d", config.MaxConsumers)
	}
	config.MaxConsumers = 2 // a thousand take seconds to make
	must(js.UpdateStream(ctx, config))
	for i := range 2 + 1 {
		_, err := js.CreateConsumer(ctx, EventStream, jetstream.ConsumerConfig{MemoryStorage: true, InactiveThreshold: DefaultRetention})
		if (err == nil) != (i < 2) || err != nil && !strings.Contains(err.Error(), "maximum consumers") {
			t.Fatalf("consumer %d gets %v", i+1, err)
		}
	}
}
