package journal

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

func TestConsumersOfKeyEventsAreBounded(t *testing.T) {
	t.Parallel()
	_, _, js := open(t)
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	for i := range 1024 + 1 {
		_, err := js.CreateConsumer(ctx, schema.EventStream, jetstream.ConsumerConfig{MemoryStorage: true, InactiveThreshold: DefaultRetention})
		if (err == nil) != (i < 1024) || err != nil && !strings.Contains(err.Error(), "maximum consumers") {
			t.Fatalf("consumer %d gets %v", i+1, err)
		}
	}
}

func TestTheLargestRecord(t *testing.T) {
	ctx, s, _ := open(t)
	w := must(s.Create(ctx, schema.ZoneID{Match: "m", Zone: "z"}, "a", nil))
	data := make([]byte, int(s.js.nc.MaxPayload())-1<<10-len(schema.Record{}.Encode())-len("a")+1)
	if at, past := w.Append(ctx, data[1:], schema.Ticks), w.Append(ctx, data, schema.Ticks); at != nil || !errors.Is(past, streams.ErrTooLarge) {
		t.Errorf("1 KiB under max_payload gives %v, and one byte more %v", at, past)
	}
}
