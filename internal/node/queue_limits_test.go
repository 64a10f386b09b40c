package node

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func sure[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func startAlone(t *testing.T) *Node {
	t.Parallel()
	n := sure(Start(t.Context(), Config{Name: "n", Data: t.TempDir(), Log: slog.New(slog.DiscardHandler)}, nil))
	t.Cleanup(func() { _ = n.Close() })
	return n
}

// counted reads a series of the node's metrics.
func (n *Node) counted(series string) string {
	page := httptest.NewRecorder()
	n.core.Env.Telemetry.Handler().ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	_, rest, _ := strings.Cut(page.Body.String(), "\ntickmesh_"+series+" ")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

func TestEveryReasonForAnEndHasItsSeries(t *testing.T) {
	n := startAlone(t)
	for _, reason := range []string{"over", "backend", "idle", "panic", "crash", "journal", "full"} {
		n.core.Env.Telemetry.Ended.Inc(reason)
		if got := n.counted(`matches_ended_total{reason="` + reason + `"}`); got != "1" {
			t.Errorf("%s is counted as %q", reason, got)
		}
	}
}
