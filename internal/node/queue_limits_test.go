package node

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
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
	n.env.Telemetry.Handler().ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	_, rest, _ := strings.Cut(page.Body.String(), "\ntickmesh_"+series+" ")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

func TestEveryReasonForAnEndHasItsSeries(t *testing.T) {
	n := startAlone(t)
	for _, reason := range []string{"over", "backend", "idle", "panic", "crash", "journal", "full"} {
		n.env.Telemetry.Ended.Inc(reason)
		if got := n.counted(`matches_ended_total{reason="` + reason + `"}`); got != "1" {
			t.Errorf("%s is counted as %q", reason, got)
		}
	}
}

func TestADrainHandsEightOverAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var begun atomic.Int32
		free := make(chan struct{})
		go moveEach(make([]*pb.Spec, 8+1), func(*pb.Spec) {
			begun.Add(1)
			<-free
		})
		synctest.Wait()
		first := begun.Load()
		close(free)
		if synctest.Wait(); first != 8 || begun.Load() != 9 {
			t.Errorf("%d begin at once, and %d in all", first, begun.Load())
		}
	})
}
