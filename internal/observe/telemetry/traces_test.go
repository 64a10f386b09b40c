package telemetry

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/gateway"
	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/zones"
)

func TestMain(m *testing.M) {
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "OTEL_") {
			os.Unsetenv(name)
		}
	}
	testkit.MainWithoutLeaks(m)
}

// start makes telemetry that sends to a collector, if there is one.
func start(t testing.TB, c Config, collector http.HandlerFunc) *Telemetry {
	if collector != nil {
		server := httptest.NewServer(collector)
		t.Cleanup(server.Close)
		c.OTLP = server.URL
	}
	if c.Log == nil {
		c.Log = slog.New(slog.DiscardHandler)
	}
	tel, err := New(t.Context(), c)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(tel.Close)
	return tel
}

func discard(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }

// traced reports n commands like j, and counts those that were traced.
func traced(tel *Telemetry, n int, j gateway.ActionTrace) (count int) {
	for range n {
		if tel.Command(protocol.Pass{Match: "m"}, &j, time.Second) != nil {
			count++
		}
	}
	return count
}

func TestSampling(t *testing.T) {
	quick := gateway.ActionTrace{Confirmed: Slow}
	for sample, want := range map[float64][2]int{0: {0, 0}, 0.25: {380, 620}, 1: {2000, 2000}} { // six standard deviations
		if got := traced(start(t, Config{Sample: sample}, discard), 2000, quick); got < want[0] || got > want[1] {
			t.Errorf("at %v, %d of 2000 were traced", sample, got)
		}
	}
}

func TestTroubleIsTracedAtABoundedRate(t *testing.T) {
	for name, j := range map[string]gateway.ActionTrace{"slow": {Confirmed: Slow + 1}, "dropped": {Dropped: zones.Late}} {
		tel, began := start(t, Config{}, discard), time.Now()
		got := traced(tel, 5000, j)
		if most := troubleRate * (1 + time.Since(began).Seconds()); got < troubleRate || float64(got) > most {
			t.Errorf("%d %s commands were traced, want %d to %.0f", got, name, troubleRate, most)
		}
	}
}

func TestAnUnsampledCommandAllocatesNothing(t *testing.T) {
	tel, j := start(t, Config{}, discard), &gateway.ActionTrace{Confirmed: Slow}
	if n := testing.AllocsPerRun(1000, func() { tel.Command(protocol.Pass{Match: "m"}, j, time.Second) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestRequestFollowsTheBackendsChoice(t *testing.T) {
	const id = "0af7651916cd43dd8448eb211c80319c"
	const sampled, unsampled = "00-" + id + "-b7ad6b7169203331-01", "00-" + id + "-b7ad6b7169203331-00"
	never, always, blind := start(t, Config{}, discard), start(t, Config{Sample: 1}, discard), start(t, Config{Sample: 1}, nil)
	for name, test := range map[string]struct {
		tel            *Telemetry
		incoming, want string
	}{
		"sampled there":          {never, sampled, "00-" + id},
		"not sampled there":      {always, unsampled, ""},
		"sampled here":           {always, "", "00-"},
		"not sampled here":       {never, "", ""},
		"malformed":              {never, sampled + "\r\nX: y", ""},
		"no collector":           {blind, "", ""},
		"no collector, but sent": {blind, sampled, sampled},
	} {
		_, got, end := test.tel.StartRequest(t.Context(), "match.get", map[string][]string{"traceparent": {test.incoming}})
		end(nil)
		if (got == "") != (test.want == "") || !strings.HasPrefix(got, test.want) {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestACollectorThatHangsHoldsNothingUp(t *testing.T) {
	var asked atomic.Int64
	tel := start(t, Config{Sample: 1}, func(w http.ResponseWriter, r *http.Request) {
		asked.Add(1)
		discard(w, r)
		<-r.Context().Done()
	})
	// A command has four spans here, so this overfills the queue.
	if got := traced(tel, maxSpans/2, gateway.ActionTrace{}); got != maxSpans/2 {
		t.Fatalf("%d were traced", got)
	}
	testkit.Await(t, "an export", func() bool { return asked.Load() > 0 })
	tel.Close()
	// The exporter's HTTP client may keep an idle connection for as long as the collector does.
	if err := testkit.Leaks(goleak.IgnoreAnyFunction("net/http.(*Server).Serve"), goleak.IgnoreAnyFunction("net/http.(*conn).serve"),
		goleak.IgnoreAnyFunction("net/http.(*persistConn).readLoop"), goleak.IgnoreAnyFunction("net/http.(*persistConn).writeLoop")); err != nil {
		t.Error(err)
	}
}

type lines struct{ atomic.Int64 }

func (l *lines) Write(b []byte) (int, error) {
	l.Add(1)
	return len(b), nil
}

func TestACollectorThatIsDownIsCountedAndReportedOnce(t *testing.T) {
	var logged lines
	tel := start(t, Config{Sample: 1, Log: slog.New(slog.NewTextHandler(&logged, nil))},
		func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	for range 3 {
		traced(tel, 10, gateway.ActionTrace{})
		if err := tel.provider.ForceFlush(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	metrics := httptest.NewRecorder()
	tel.Handler().ServeHTTP(metrics, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	if !strings.Contains(metrics.Body.String(), "tickmesh_spans_lost_total 120\n") || logged.Load() != 1 {
		t.Errorf("%d lines were logged, and the metrics are\n%s", logged.Load(), metrics.Body)
	}
}

func BenchmarkCommand(b *testing.B) {
	for name, sample := range map[string]float64{"unsampled": 0, "sampled": 1} {
		b.Run(name, func(b *testing.B) {
			tel, j := start(b, Config{Sample: sample}, discard), &gateway.ActionTrace{Confirmed: Slow}
			b.ReportAllocs()
			for b.Loop() {
				if spans := tel.Command(protocol.Pass{Match: "m"}, j, time.Second); spans != nil {
					tel.Zone(spans)
				}
			}
		})
	}
}
