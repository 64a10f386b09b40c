package tests

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
)

func TestTracesAcrossNodes(t *testing.T) {
	t.Parallel()
	traces := collect(t)
	r := startCluster(t, 3, node.Config{OTLP: traces.url, TraceSample: 1})
	checkCommandTraces(r, traces.all)
}

func TestSlowAndDroppedCommandsAreTracedUnsampled(t *testing.T) {
	t.Parallel()
	traces := collect(t)
	r := startCluster(t, 1, node.Config{OTLP: traces.url})
	r.create("slow", "relay", `"max_defer": "10s"`)
	r.create("dropped", "relay", `"mode": "bucket", "playout": "8ms", "late": "drop", "max_defer": "10s"`)
	for why, status := range map[string]string{"slow": "", "dropped": "dropped: late"} {
		p := r.timer(r.join(why, "ada"), 160*time.Millisecond)
		r.await("the trace of a "+why+" command", func() bool {
			p.play()
			return traces.find(func(t trace) bool {
				root := t.named("command")
				return root != nil && root.tags["tickmesh.match"] == why && root.tags["tickmesh.traced"] == why && root.tags["error"] == status
			}) != nil
		})
	}
	if found := traces.find(func(t trace) bool { return t.named("match.create") != nil }); found != nil {
		t.Error("a request was traced, with a sample of 0")
	}
}

func TestABackendsTraceGoesOnToItsKeyEvent(t *testing.T) {
	t.Parallel()
	const commands, caller = 40, "b7ad6b7169203331"
	id := func(i int) string { return fmt.Sprintf("%032x", i+1) }
	traces := collect(t)
	r := startCluster(t, 1, node.Config{OTLP: traces.url})
	r.create("m", "relay", quick+`, "tick": "8ms"`)
	ticks := make([]uint32, commands)
	replies := make([]*nats.Msg, commands)
	var requests sync.WaitGroup
	for i := range commands {
		header := nats.Header{[]string{"traceparent", "Traceparent"}[i%2]: {"00-" + id(i) + "-" + caller + "-01"}}
		header.Set([]string{"tracestate", "Tracestate"}[i%2], "shop="+id(i))
		requests.Go(func() { replies[i] = r.send("match.command", commandBody("m", id(i), id(i)), header) })
		time.Sleep(4 * time.Millisecond) // so that some come while others' events are being published
	}
	requests.Wait()
	for i, reply := range replies {
		ticks[i] = parse[api.Executed](r, reply).Tick
	}
	r.end("m")
	for _, e := range r.history("m")[:commands] {
		// Which command of a tick an event came from is not known, so it may have the trace of any.
		var found trace
		r.await("the trace in "+e.header.Get("traceparent"), func() bool {
			found = traces.find(func(t trace) bool {
				request := t.named("match.command")
				return request != nil && e.header.Get("traceparent") == "00-"+request.trace+"-"+request.id+"-01" &&
					t.named("zone.wait") != nil && t.named("zone.execute") != nil
			})
			return found != nil
		})
		request, execute := found.named("match.command"), found.named("zone.execute")
		if request.parent != caller || execute.parent != request.id || execute.tags["tickmesh.tick"] != fmt.Sprint(e.Tick) || !slices.Contains(ticks, e.Tick) {
			t.Errorf("the event of tick %d leads to %+v and %+v", e.Tick, request, execute)
		}
		if want := "shop=" + request.trace; e.header.Get("tracestate") != want || request.tags["tracestate"] != want || execute.tags["tracestate"] != want {
			t.Errorf("the event has the tracestate %q, and its spans are %+v and %+v", e.header.Get("tracestate"), request, execute)
		}
	}
}

func TestACollectorThatFailsHoldsNoMatchUp(t *testing.T) {
	t.Parallel()
	var exports atomic.Int64
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if exports.Add(1) > 1 {
			<-r.Context().Done()
		}
		panic(http.ErrAbortHandler)
	}))
	t.Cleanup(collector.Close)
	r := startCluster(t, 1, node.Config{OTLP: collector.URL, TraceSample: 1})
	r.create("m", "relay", quick)
	ada := r.connect(r.join("m", "ada"), loopback)
	r.await("one export to fail, and the next to hang", func() bool {
		r.echo(ada, "hello")
		return exports.Load() > 1
	})
	r.echo(ada, "still playing")
	r.await("the lost spans to be counted", func() bool { return r.metric("spans_lost_total") > 0 })
}

func TestMetricsAreDocumentedAndNameNobody(t *testing.T) {
	t.Parallel()
	r := startCluster(t, 1, node.Config{})
	r.create("the-match", "relay", quick)
	ada := r.connect(r.join("the-match", "the-player"), loopback)
	r.queue("the-ticket", `"game": "relay", "teams": 1, "team_size": 1, "party": [{"player": "the-entrant"}]`)()
	var page string
	r.await("every histogram", func() bool {
		r.echo(ada, "hello")
		_, page = r.http("/metrics", "")
		return strings.Contains(page, "tickmesh_command_latency") && strings.Contains(page, "tickmesh_peer_rtt") &&
			strings.Contains(page, "tickmesh_clock_uncertainty") && strings.Contains(page, "tickmesh_key_event_delay") &&
			strings.Contains(page, "tickmesh_ticket_wait")
	})
	r.await("the match, its player, its ticks and its key events to be counted", func() bool {
		return r.metric("matches") == 2 && r.metric("peers") >= 1 && r.metric("ticks_total") > 0 && r.metric("key_events_total") > 0
	})
	keepsOut(t, "metrics", page, "the-match", "the-player", "the-ticket", "the-entrant")
	all := func(pattern, text string) (found []string) {
		for _, m := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
			found = append(found, m[1])
		}
		return slices.Compact(slices.Sorted(slices.Values(found)))
	}
	if labels := all(`(\w+)="`, strings.Join(all(`(?m)^tickmesh_\w+\{(.*)\}`, page), ",")); !slices.Equal(labels, []string{"cause", "le", "queue", "reason", "status"}) {
		t.Errorf("the labels are %q", labels)
	}
	served, documented := all(`# TYPE (tickmesh_\w+)`, page), all("(?m)^\\| `(tickmesh_\\w+)`", string(must(os.ReadFile("../docs/reference/metrics.md"))))
	if !slices.Equal(served, documented) {
		t.Errorf("the node has\n%q\nand docs/reference/metrics.md\n%q", served, documented)
	}
}
