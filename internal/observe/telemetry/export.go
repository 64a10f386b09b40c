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
	q.SpanProcessor = sdk.NewBatchSpanProcessor(&patient{SpanExporter: exporter, queue: q, life: life, log: log}, batching,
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

// patient counts what a collector does not take, and says so once for each outage.
type patient struct {
	sdk.SpanExporter
	queue *queue
	life  context.Context
	log   *slog.Logger
	down  bool
}

func (p *patient) ExportSpans(ctx context.Context, spans []sdk.ReadOnlySpan) error {
	p.queue.waiting.Add(-int64(len(spans)))
	if p.life.Err() != nil { // encoding them would only keep a closed node busy
		p.queue.lost.Add(len(spans))
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.life, cancel)()
	err := p.SpanExporter.ExportSpans(ctx, spans)
	if err != nil {
		p.queue.lost.Add(len(spans))
		if !p.down && p.life.Err() == nil {
			p.log.Warn("traces are being discarded until the collector answers", "error", err)
		}
	}
	p.down = err != nil
	return nil
}
