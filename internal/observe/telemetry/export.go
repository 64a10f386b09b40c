package telemetry

import (
	"context"
	"log/slog"
	"sync/atomic"

	sdk "go.opentelemetry.io/otel/sdk/trace"
)

// queue is the SDK's batches, behind a count of the spans that wait. The SDK would not say which it drops.
type queue struct {
	sdk.SpanProcessor
	waiting atomic.Int64
	limit   int64
	lost    Counter
}

// newQueue returns one whose exports end with life.
func newQueue(life context.Context, exporter sdk.SpanExporter, log *slog.Logger, lost Counter) *queue {
	q := &queue{lost: lost}
	q.SpanProcessor = sdk.NewBatchSpanProcessor(&countingExporter{SpanExporter: exporter, queue: q, life: life, log: log}, batching,
		func(o *sdk.BatchSpanProcessorOptions) { q.limit = int64(o.MaxQueueSize) })
	return q
}

func (q *queue) OnEnd(span sdk.ReadOnlySpan) {
	if q.waiting.Add(1) > q.limit {
		q.waiting.Add(-1)
		q.lost.Add(1)
		return
	}
	q.SpanProcessor.OnEnd(span)
}

// countingExporter counts what a collector does not take, and says so once for each outage.
type countingExporter struct {
	sdk.SpanExporter
	queue *queue
	life  context.Context
	log   *slog.Logger
	down  bool
}

func (e *countingExporter) ExportSpans(ctx context.Context, spans []sdk.ReadOnlySpan) error {
	e.queue.waiting.Add(-int64(len(spans)))
	if e.life.Err() != nil { // encoding them would only keep a closed node busy
		e.queue.lost.Add(len(spans))
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(e.life, cancel)()
	err := e.SpanExporter.ExportSpans(ctx, spans)
	if err != nil {
		e.queue.lost.Add(len(spans))
		if !e.down && e.life.Err() == nil {
			e.log.Warn("traces are being discarded until the collector answers", "error", err)
		}
	}
	e.down = err != nil
	return nil
}
