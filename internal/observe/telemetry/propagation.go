package telemetry

import (
	"context"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

const (
	// maxTracestate is how much of one W3C Trace Context asks to be passed on. Key events store it.
	maxTracestate = 512
	// longEntry is the length past which the specification has an entry go first.
	longEntry = 128
)

// incoming adds the trace in a NATS message's header to a context.
func incoming(ctx context.Context, header map[string][]string) context.Context {
	var parents, states []string
	for name, values := range header { // NATS keeps a name's case, and propagators differ in it
		if strings.EqualFold(name, "traceparent") {
			parents = values
		} else if strings.EqualFold(name, "tracestate") {
			states = values
		}
	}
	if len(parents) == 0 {
		return ctx
	}
	return parent(ctx, parents[0], truncate(strings.Join(states, ",")))
}

// truncate removes whole entries from a tracestate until it fits, as the specification says. An invalid one is empty.
func truncate(tracestate string) string {
	state, _ := trace.ParseTraceState(tracestate)
	entries := strings.Split(state.String(), ",")
	for len(strings.Join(entries, ",")) > maxTracestate {
		i := slices.IndexFunc(entries, func(entry string) bool { return len(entry) > longEntry })
		if i < 0 {
			i = len(entries) - 1
		}
		entries = slices.Delete(entries, i, i+1)
	}
	return strings.Join(entries, ",")
}

func parent(ctx context.Context, traceparent, tracestate string) context.Context {
	return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": traceparent, "tracestate": tracestate})
}

func traceparent(ctx context.Context) string {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier["traceparent"]
}

// Tracestate returns what goes on beside the traceparent of a Request.
func Tracestate(ctx context.Context) string {
	return trace.SpanContextFromContext(ctx).TraceState().String()
}
