package telemetry

import (
	"context"
	"math/rand/v2"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/gateway"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// Slow is the latency past which a command breaks tickmesh's promise, and is traced for that.
const Slow = 150 * time.Millisecond

// Command records a player's command that has been confirmed; now is the gateway's clock. If it is
// traced, it returns the spans that the zone's node should add.
func (t *Telemetry) Command(pass protocol.Pass, j *gateway.ActionTrace, now time.Duration) *pb.Spans {
	took := j.Confirmed - j.Issued
	t.Latency.Observe(took)
	if t.tracer == nil {
		return nil
	}
	why := "sampled"
	if rand.Float64() >= t.sample {
		why = "slow"
		if j.Dropped != 0 {
			why = "dropped"
		}
		if took <= Slow && j.Dropped == 0 || !t.trouble.Allow() {
			return nil
		}
	}
	return t.Trace(pass, j, now, why)
}

// Trace records a command whatever the sampling, and returns the spans that the zone's node should add. It needs Tracing.
func (t *Telemetry) Trace(pass protocol.Pass, j *gateway.ActionTrace, now time.Duration, why string) *pb.Spans {
	// The times come from three clocks that agree only to a millisecond or so. Each is held between
	// the one before it and the end, so that the spans tile the root.
	zero, last := time.Now().Add(-now), j.Issued
	next := func(at time.Duration) time.Time {
		last = min(max(last, at), j.Confirmed)
		return zero.Add(last)
	}
	issued, arrived, admitted := next(j.Issued), next(j.Arrived), next(j.Admitted)
	began, published, received := next(j.Began), next(j.Published), next(j.Received)
	sent, confirmed := next(j.Sent), next(j.Confirmed)

	kind := map[zones.Kind]string{zones.Input: "input", zones.Command: "command", zones.Dropped: "dropped"}[j.Kind]
	ctx, root := t.tracer.Start(context.Background(), "command", trace.WithTimestamp(issued), trace.WithAttributes(
		attribute.String("tickmesh.match", pass.Match), attribute.Int("tickmesh.seat", int(pass.Seat)),
		attribute.Int("tickmesh.seq", int(j.Seq)), attribute.Int("tickmesh.tick", int(j.Tick)),
		attribute.String("tickmesh.kind", kind), attribute.String("tickmesh.traced", why)))
	if !root.IsRecording() {
		return nil
	}
	if j.Dropped != 0 {
		root.SetStatus(codes.Error, "dropped: "+j.Dropped.String())
	}
	t.span(ctx, "uplink", issued, arrived)
	t.span(ctx, "peer.admit", arrived, admitted)
	t.span(ctx, "downlink", sent, confirmed)
	root.End(trace.WithTimestamp(confirmed))
	spans := &pb.Spans{Traceparent: traceparent(ctx), Match: pass.Match, Tick: uint32(j.Tick),
		Admitted: admitted.UnixMicro(), Began: began.UnixMicro(), Published: published.UnixMicro(), Received: received.UnixMicro(),
		Rollback: j.Rollback, RollbackTook: j.RollbackTook.Microseconds()}
	if j.Dropped == 0 {
		spans.Draw = &pb.DrawRequest{Traceparent: spans.Traceparent, Sender: uint32(pass.Seat), Epoch: uint32(j.Epoch), Tick: uint32(j.Tick),
			Shown: uint32(j.Shown), Issued: (j.Issued - j.Origin).Microseconds(), IssuedUnix: issued.UnixMicro()}
	}
	return spans
}

// Drawn records another player's part of a command's trace. The times count from the command's issue.
func (t *Telemetry) Drawn(r *pb.DrawRequest, arrived, drawn time.Duration) {
	if t.tracer == nil {
		return
	}
	issued := time.UnixMicro(r.IssuedUnix)
	remote := t.span(parent(context.Background(), r.Traceparent, ""), "remote", issued, issued.Add(drawn), attribute.Int("tickmesh.viewer", int(r.Viewer)))
	t.span(remote, "remote.interpolation", issued.Add(arrived), issued.Add(drawn))
}

// BackendCommand is Zone for times in microseconds of the node's own clock, which now reads.
func (t *Telemetry) BackendCommand(s *pb.Spans, now time.Duration) {
	zero := time.Now().Add(-now).UnixMicro()
	s.Admitted, s.Began, s.Published = zero+s.Admitted, zero+s.Began, zero+s.Published
	t.Zone(s)
}

// Zone records a zone's part of a command's trace. A backend's command has no fan-out to wait for.
func (t *Telemetry) Zone(s *pb.Spans) {
	if t.tracer == nil {
		return
	}
	ctx := parent(context.Background(), s.Traceparent, s.Tracestate)
	began, published := time.UnixMicro(s.Began), time.UnixMicro(s.Published)
	t.span(ctx, "zone.wait", time.UnixMicro(s.Admitted), began)
	execute := t.span(ctx, "zone.execute", began, published, attribute.String("tickmesh.match", s.Match), attribute.Int("tickmesh.tick", int(s.Tick)))
	if s.Rollback > 0 {
		t.span(execute, "zone.rollback", began, time.UnixMicro(min(s.Began+s.RollbackTook, s.Published)), attribute.Int("tickmesh.ticks", int(s.Rollback)))
	}
	if s.Received != 0 {
		t.span(ctx, "nats.fanout", published, time.UnixMicro(s.Received))
	}
}

// Ticket records the outcome of a ticket, and its wait as a part of the request that entered it.
func (t *Telemetry) Ticket(ticket *pb.QueueTicket, status string) {
	waited := protocol.Micros(ticket.Finished - ticket.Entered)
	t.Tickets.Inc(status)
	if ticket.Status == pb.QueueTicket_STATUS_MATCHED {
		t.TicketWait.Observe(waited)
	}
	if t.tracer != nil && ticket.Traceparent != "" {
		now := time.Now()
		t.span(parent(context.Background(), ticket.Traceparent, ticket.Tracestate), "queue.wait", now.Add(-waited), now,
			attribute.String("tickmesh.ticket", ticket.Id), attribute.String("tickmesh.status", status), attribute.String("tickmesh.match", ticket.Match))
	}
}

// StartRequest begins the span of a backend's request. It goes on with the backend's own trace if that is
// sampled; a request that has none is sampled like a command. It returns a context for Tracestate,
// the traceparent to pass on, which is empty if there is no trace, and the function that ends the span.
func (t *Telemetry) StartRequest(ctx context.Context, name string, header map[string][]string) (_ context.Context, outgoing string, end func(error)) {
	traced := incoming(ctx, header)
	switch theirs := trace.SpanContextFromContext(traced); {
	case theirs.IsSampled() && t.tracer == nil: // the backend's trace still reaches its key event
		return traced, traceparent(traced), func(error) {}
	case !theirs.IsSampled() && !t.sdkSamples && (theirs.IsValid() || t.tracer == nil || rand.Float64() >= t.sample):
		return ctx, "", func(error) {}
	}
	traced, span := t.tracer.Start(traced, name, trace.WithSpanKind(trace.SpanKindServer))
	if !span.IsRecording() {
		return ctx, "", func(error) {}
	}
	return traced, traceparent(traced), func(err error) {
		if err != nil {
			span.SetStatus(codes.Error, err.Error())
		}
		span.End()
	}
}

func (t *Telemetry) span(ctx context.Context, name string, from, to time.Time, attributes ...attribute.KeyValue) context.Context {
	ctx, span := t.tracer.Start(ctx, name, trace.WithTimestamp(from), trace.WithAttributes(attributes...))
	span.End(trace.WithTimestamp(to))
	return ctx
}
