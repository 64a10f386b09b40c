//go:build jaeger

package tests

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
)

// Run it with: tools/install jaeger && go test -tags jaeger -run Jaeger ./tests
func TestJaeger(t *testing.T) {
	binary, err := exec.LookPath("../.tools/bin/jaeger")
	if err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatal(err)
		}
		t.Skip("there is no Jaeger; tools/install jaeger builds it")
	}
	query, ingest, log := nodetest.FreePort(t), nodetest.FreePort(t), new(transcript)
	jaeger := exec.Command(binary, "--config", "jaeger.yaml")
	jaeger.Env = append(os.Environ(), fmt.Sprint("QUERY_PORT=", query), fmt.Sprint("OTLP_PORT=", ingest), fmt.Sprint("GRPC_PORT=", nodetest.FreePort(t)))
	jaeger.Stderr = log
	if err := jaeger.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = jaeger.Process.Kill()
		if _ = jaeger.Wait(); t.Failed() {
			t.Log(log)
		}
	})
	nodetest.Await(t, "Jaeger", func() bool { return strings.Contains(log.String(), "Everything is ready") })

	r := startCluster(t, 3, node.Config{OTLP: fmt.Sprint("http://127.0.0.1:", ingest), TraceSample: 1})
	base := fmt.Sprintf("http://127.0.0.1:%d/api/traces", query)
	id := checkCommandTrace(r, func(wanted func(trace) bool) trace {
		traces := queryJaeger(r, base+"?service=tickmesh&operation=zone.rollback&limit=100")
		if i := slices.IndexFunc(traces, wanted); i >= 0 {
			return traces[i]
		}
		return nil
	})
	if traces := queryJaeger(r, base+"/"+id); len(traces) != 1 || len(traces[0]) != len(way)+2 {
		t.Errorf("by its id, the trace is %v", traces)
	}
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
