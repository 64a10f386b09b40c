package telemetry

import (
	"bytes"
	"io"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/tickmesh/tickmesh/internal/testkit"
)

func TestSpansThatWaitForTheCollector(t *testing.T) {
	t.Setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "120000")
	var spans atomic.Int64
	free := make(chan struct{})
	tel := start(t, Config{Sample: 1}, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // the count would show a failure
		spans.Add(int64(bytes.Count(body, []byte("match.get"))))
		select {
		case <-free:
		case <-r.Context().Done():
		}
	})
	trace := func(n int) {
		for range n {
			_, _, end := tel.StartRequest(t.Context(), "match.get", nil)
			end(nil)
		}
	}
	trace(1)
	testkit.Await(t, "an export that stalls", func() bool { return spans.Load() == 1 })
	trace(16_384 + 1)
	close(free)
	if err := tel.provider.ForceFlush(t.Context()); err != nil || spans.Load() != 1+16_384 {
		t.Errorf("%d have waited (%v)", spans.Load()-1, err)
	}
}
