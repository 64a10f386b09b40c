//go:build jaeger

package tests

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/tests/jaegertest"
)

// Run it with: tools/install jaeger && go test -tags jaeger -run Jaeger ./tests
func TestJaeger(t *testing.T) {
	t.Parallel()
	jaeger := jaegertest.Start(t, jaegertest.Jaeger{})
	r := startCluster(t, 3, node.Config{OTLP: jaegertest.URL(jaeger.OTLP), TraceSample: 1})
	base := jaegertest.URL(jaeger.Query) + "/api/traces"
	id := checkCommandTraces(r, func() []trace { return queryJaeger(r, base+"?service=tickmesh&operation=command&limit=100") })
	if traces := queryJaeger(r, base+"/"+id); len(traces) != 1 || len(traces[0]) != len(way)+2 {
		t.Errorf("by its id, the trace is %v", traces)
	}

	// One trace of a backend's, with commands for one match after another, comes to cross all three nodes.
	const theirs = "4bf92f3577b34da6a3ce929d0e0e4736"
	matches := 0
	r.await("a backend's trace with spans from three nodes", func() bool {
		matches++
		if matches <= 30 {
			match := fmt.Sprint("backend-", matches)
			r.create(match, "relay", quick)
			r.send("match.command", commandBody(match, "k", "x"), nats.Header{"traceparent": {"00-" + theirs + "-00f067aa0ba902b7-01"}})
		}
		return slices.ContainsFunc(queryJaeger(r, base+"?service=tickmesh&operation=match.command"), func(t trace) bool {
			nodes := map[string]bool{}
			for _, s := range t {
				nodes[s.node()] = true
			}
			return t[0].trace == theirs && len(nodes) == 3 && t.named("zone.execute") != nil
		})
	})
}

func queryJaeger(r *rig, url string) (traces []trace) {
	type tag struct {
		Key   string
		Value any
	}
	var reply struct {
		Data []struct {
			Spans []struct {
				TraceID, SpanID, OperationName, ProcessID string
				StartTime, Duration                       int64
				References                                []struct{ SpanID string }
				Tags                                      []tag
			}
			Processes map[string]struct {
				ServiceName string
				Tags        []tag
			}
		}
	}
	response := must(http.DefaultClient.Do(must(http.NewRequestWithContext(r.ctx, http.MethodGet, url, nil)))) //nolint:bodyclose // closed below, which must hides
	defer response.Body.Close()
	if err := json.NewDecoder(response.Body).Decode(&reply); err != nil || response.StatusCode != http.StatusOK {
		r.Fatalf("%s: %s, %v", url, response.Status, err)
	}
	for _, found := range reply.Data {
		var t trace
		for _, s := range found.Spans {
			process := found.Processes[s.ProcessID]
			got := &span{trace: s.TraceID, id: s.SpanID, name: s.OperationName, start: time.UnixMicro(s.StartTime),
				end: time.UnixMicro(s.StartTime + s.Duration), tags: map[string]string{"service.name": process.ServiceName}}
			for _, parent := range s.References {
				got.parent = parent.SpanID
			}
			for _, tag := range slices.Concat(process.Tags, s.Tags) {
				got.tags[tag.Key] = fmt.Sprint(tag.Value)
			}
			t = append(t, got)
		}
		traces = append(traces, t)
	}
	return traces
}
