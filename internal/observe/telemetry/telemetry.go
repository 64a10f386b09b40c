package telemetry

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/metric/noop"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"
)

const (
	// maxSpans wait for the collector; past that, new ones are dropped.
	maxSpans = 16384
	// troubleRate is how many slow or dropped commands a second are traced without being sampled.
	troubleRate = 10
)

// Config says where traces go.
type Config struct {
	Node   string
	OTLP   string // if empty, the OTEL_* variables decide
	Sample float64
	Log    *slog.Logger
}

// Telemetry is a node's metrics and traces. It uses none of OpenTelemetry's globals, so several
// nodes, and a program that embeds one, do not meet there.
type Telemetry struct {
	*Metrics
	provider *sdk.TracerProvider // nil when there is no collector
	tracer   trace.Tracer
	abandon  context.CancelFunc // ends the exports that Close did not wait for
	sample   float64
	trouble  *rate.Limiter
	// sdkSamples says that OTEL_TRACES_SAMPLER chooses among all commands and requests.
	sdkSamples bool
}

// New makes a node's telemetry. It does not wait for the collector.
func New(ctx context.Context, c Config) (*Telemetry, error) {
	res, err := newResource(ctx, c)
	if err != nil {
		return nil, err
	}
	t := &Telemetry{sample: c.Sample, trouble: rate.NewLimiter(troubleRate, troubleRate)}
	t.Metrics, err = newMetrics(res)
	if err != nil {
		return nil, err
	}
	if !exporting(c) {
		return t, nil
	}
	exporter, err := newExporter(ctx, c)
	if err != nil {
		return nil, err
	}
	life, abandon := context.WithCancel(context.Background())
	t.abandon, t.sdkSamples = abandon, sdkSamples(c.Log)
	options := []sdk.TracerProviderOption{sdk.WithResource(res), sdk.WithSpanProcessor(newQueue(life, exporter, c.Log, t.LostSpans))}
	if t.sdkSamples {
		t.sample = 1
	} else { // a trace is only begun once it has been chosen
		options = append(options, sdk.WithSampler(sdk.AlwaysSample()))
	}
	t.provider = sdk.NewTracerProvider(options...)
	t.tracer = t.provider.Tracer("tickmesh")
	return t, nil
}

// Discard returns telemetry that records and exports nothing, whatever the environment says.
func Discard() *Telemetry {
	m := &Metrics{meter: noop.Meter{}}
	m.addInstruments()
	return &Telemetry{Metrics: m}
}

// Close sends the spans that wait, if the collector takes them within a second.
func (t *Telemetry) Close() {
	if t.provider != nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = t.provider.Shutdown(ctx) // what is lost has been counted
		t.abandon()
	}
}

// Tracing reports whether there is a collector to send traces to.
func (t *Telemetry) Tracing() bool { return t.tracer != nil }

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
