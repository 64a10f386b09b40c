// Package telemetry is a node's traces, over OTLP, and its metrics, for Prometheus. No metric is
// labelled by match or player.
package telemetry

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/attribute"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/exemplar"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/tickmesh/tickmesh/internal/protocol"
)

// Metrics is what a node counts. docs/reference/metrics.md lists them under their Prometheus names.
type Metrics struct {
	Latency, KeyEventDelay, TickLateness, TickDuration, Append, RTT, ClockUncertainty, TicketWait Histogram

	Commands, LateCommands, DroppedCommands, Rollbacks, RolledBack Counter
	Ticks, Overruns, Desyncs, Cheats, KeyEvents, LostSpans         Counter

	Moves                                                     Counter
	DroppedPackets, Shed, Refusals, Takeovers, Ended, Tickets Labelled

	meter    metric.Meter
	registry *prometheus.Registry
	err      error
}

// Counter only grows.
type Counter struct{ counter metric.Int64Counter }

// Add counts n.
func (c Counter) Add(n int) {
	if n > 0 {
		c.counter.Add(context.Background(), int64(n))
	}
}

// Labelled is a Counter with one label, which has a fixed set of values.
type Labelled struct {
	counter metric.Int64Counter
	values  map[string][]metric.AddOption
}

// Inc counts one under a value of the label; any that was not declared counts as "other".
func (l Labelled) Inc(value string) {
	options, ok := l.values[value]
	if !ok {
		options = l.values["other"]
	}
	l.counter.Add(context.Background(), 1, options...)
}

// Histogram holds durations.
type Histogram struct{ histogram metric.Float64Histogram }

// Observe records a duration.
func (h Histogram) Observe(d time.Duration) { h.histogram.Record(context.Background(), d.Seconds()) }

func newMetrics(res *resource.Resource) (*Metrics, error) {
	m := &Metrics{registry: prometheus.NewRegistry()}
	m.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	reader, err := exporter.New(exporter.WithRegisterer(m.registry), exporter.WithoutScopeInfo())
	if err != nil {
		return nil, err
	}
	m.meter = sdk.NewMeterProvider(sdk.WithReader(reader), sdk.WithResource(res), sdk.WithExemplarFilter(exemplar.AlwaysOffFilter)).Meter("tickmesh")
	m.addInstruments()
	return m, m.err
}

func (m *Metrics) addInstruments() {
	felt := []float64{.01, .02, .04, .06, .08, .1, .125, .15, .2, .3, .5, 1, 2.5, 10}
	short := []float64{.0001, .00025, .0005, .001, .002, .005, .01, .02, .04, .1, .5, 2.5, 10}
	m.Latency = m.histogram("command.latency", "From a command's issue to the player's seeing its result.", felt)
	m.KeyEventDelay = m.histogram("key_event.delay", "From a key event's becoming final to its being in the event stream.", short)
	m.TickLateness = m.histogram("tick.lateness", "How long after its time a tick began.", short)
	m.TickDuration = m.histogram("tick.duration", "How long a tick took to execute, with its rollback.", short)
	m.Append = m.histogram("journal.append", "How long an append to the journal took.", short)
	m.RTT = m.histogram("peer.rtt", "Players' round trips.", felt)
	m.ClockUncertainty = m.histogram("clock.uncertainty", "The most that a player's clock can be out by.", short)
	m.TicketWait = m.histogram("ticket.wait", "How long a ticket waited for its match.", []float64{.05, .1, .25, .5, 1, 2.5, 5, 10, 20, 30, 60, 120, 300, 900})

	m.Commands = m.counter("commands", "Inputs and commands that zones have taken in.")
	m.LateCommands = m.counter("commands.late", "Those that came late, and were deferred or dropped.")
	m.DroppedCommands = m.counter("commands.dropped", "Those that were dropped, with notice.")
	m.Rollbacks = m.counter("rollbacks", "Times that a zone went back.")
	m.RolledBack = m.counter("rollback.ticks", "Ticks that zones executed again.")
	m.Ticks = m.counter("ticks", "Ticks that zones have shown.")
	m.Overruns = m.counter("tick.overruns", "Ticks that ended after the next was due.")
	m.Desyncs = m.counter("desyncs", "Hash mismatches that clients have reported.")
	m.Cheats = m.counter("cheats", "Impossible claims that were reported.")
	m.Moves = m.counter("player_moves", "Players who were asked to move to the node that runs their zone.")
	m.KeyEvents = m.counter("key_events", "Key events that were published.")
	m.LostSpans = m.counter("spans.lost", "Spans that the collector did not take.")

	m.DroppedPackets = m.labelled("packets.dropped", "Packets that changed nothing.", "reason",
		"malformed", "oversized", "replayed", "forged", "expired", "full", "foreign", "misdirected", "reused", "duplicate", "stranger", "flood", "stun")
	m.Shed = m.labelled("queue.shed", "Messages that a full queue refused.", "queue", "zone", "peer", "match", "feed", "frames", "api", "websocket", "mesh", "tickets")
	m.Refusals = m.labelled("refusals", "Connections that the gateway itself turned away.", "reason", "full")
	m.Takeovers = m.labelled("takeovers", "Matches that this node went on with from the journal.", "cause", "handover", "failure")
	m.Tickets = m.labelled("tickets.finished", "Tickets that got their outcome here.", "status", "matched", "cancelled", "expired")
	m.Ended = m.labelled("matches.ended", "Matches that ended here.", "reason", protocol.EndReasons...)
}

func (m *Metrics) histogram(name, help string, bounds []float64) Histogram {
	h, err := m.meter.Float64Histogram("tickmesh."+name, metric.WithDescription(help), metric.WithUnit("s"),
		metric.WithExplicitBucketBoundaries(bounds...))
	m.err = errors.Join(m.err, err)
	return Histogram{h}
}

func (m *Metrics) instrument(name, help string) metric.Int64Counter {
	c, err := m.meter.Int64Counter("tickmesh."+name, metric.WithDescription(help))
	m.err = errors.Join(m.err, err)
	return c
}

// counter starts its series at zero, so that the first increase shows in a rate.
func (m *Metrics) counter(name, help string) Counter {
	c := m.instrument(name, help)
	c.Add(context.Background(), 0)
	return Counter{c}
}

func (m *Metrics) labelled(name, help, label string, values ...string) Labelled {
	l := Labelled{counter: m.instrument(name, help), values: map[string][]metric.AddOption{}}
	for _, v := range append(values, "other") {
		l.values[v] = []metric.AddOption{metric.WithAttributeSet(attribute.NewSet(attribute.String(label, v)))}
		l.counter.Add(context.Background(), 0, l.values[v]...)
	}
	return l
}

// Gauge adds a figure that is read when the metrics are.
func (m *Metrics) Gauge(name, help string, read func() int) {
	_, _ = m.meter.Int64ObservableGauge("tickmesh."+name, metric.WithDescription(help), observe(read)) // fails only on a bad name
}

// Total adds a count that is kept elsewhere.
func (m *Metrics) Total(name, help string, read func() int) {
	_, _ = m.meter.Int64ObservableCounter("tickmesh."+name, metric.WithDescription(help), observe(read))
}

func observe(read func() int) metric.Int64ObservableOption {
	return metric.WithInt64Callback(func(_ context.Context, o metric.Int64Observer) error {
		o.Observe(int64(read()))
		return nil
	})
}

// Handler serves the metrics in Prometheus's format.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}
