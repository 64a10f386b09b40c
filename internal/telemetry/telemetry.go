package telemetry

import (
	"context"
	"log/slog"
	"net/url"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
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
}

// New makes a node's telemetry. It does not wait for the collector.
func New(ctx context.Context, c Config) (*Telemetry, error) {
	res, err := resource.New(ctx, resource.WithFromEnv(), resource.WithAttributes(
		attribute.String("service.name", "tickmesh"), attribute.String("service.instance.id", c.Node)))
	if err != nil {
		return nil, err
	}
	t := &Telemetry{sample: c.Sample, trouble: rate.NewLimiter(troubleRate, troubleRate)}
	if t.Metrics, err = newMetrics(res); err != nil {
		return nil, err
	}
	if c.OTLP+os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT")+os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") == "" {
		return t, nil
	}
	options := []otlptracehttp.Option{otlptracehttp.WithRetry(otlptracehttp.RetryConfig{})}
	if c.OTLP != "" {
		endpoint, err := url.Parse(c.OTLP)
		if err != nil {
			return nil, err
		}
		if strings.Trim(endpoint.Path, "/") == "" {
			endpoint.Path = "/v1/traces"
		}
		options = append(options, otlptracehttp.WithEndpointURL(endpoint.String()))
	}
	client, err := otlptracehttp.New(ctx, options...)
	if err != nil {
		return nil, err
	}
	life, abandon := context.WithCancel(context.Background())
	t.abandon = abandon
	// A trace is only begun once it has been chosen, so the SDK samples all.
	t.provider = sdk.NewTracerProvider(sdk.WithResource(res), sdk.WithSampler(sdk.AlwaysSample()),
		sdk.WithBatcher(&patient{SpanExporter: client, life: life, log: c.Log, lost: t.LostSpans},
			sdk.WithMaxQueueSize(maxSpans), sdk.WithBatchTimeout(time.Second)))
	t.tracer = t.provider.Tracer("tickmesh")
	return t, nil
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

// patient counts what a collector does not take, and says so once for each outage.
type patient struct {
	sdk.SpanExporter
	life context.Context
	log  *slog.Logger
	lost Counter
	down bool
}

func (p *patient) ExportSpans(ctx context.Context, spans []sdk.ReadOnlySpan) error {
	if p.life.Err() != nil { // encoding them would only keep a closed node busy
		p.lost.Add(len(spans))
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.life, cancel)()
	err := p.SpanExporter.ExportSpans(ctx, spans)
	if err != nil {
		p.lost.Add(len(spans))
		if !p.down && p.life.Err() == nil {
			p.log.Warn("traces are being discarded until the collector answers", "error", err)
		}
	}
	p.down = err != nil
	return nil
}

// Tracing reports whether there is a collector to send traces to.
func (t *Telemetry) Tracing() bool { return t.tracer != nil }
