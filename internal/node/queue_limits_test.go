package node

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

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

func TestFramesThatWaitForNATS(t *testing.T) {
	for limit, frame := range map[int]*pb.Frame{8192: {}, 32: {Entities: make([]byte, 1<<20)}} {
		t.Run(fmt.Sprint(limit), func(t *testing.T) {
			n := startAlone(t)
			b := newBus(n.store, &n.env)
			b.drain = func() {} // as if its first publish had stalled
			for range limit + 1 {
				b.publish("tickmesh.state.m.main", frame)
			}
			if shed := n.counted(`queue_shed_total{queue="frames"}`); b.queued() != limit || shed != "1" {
				t.Errorf("%d wait, and %s are shed", b.queued(), shed)
			}
		})
	}
}

func TestFramesThatWaitForAGateway(t *testing.T) {
	for limit, size := range map[int]int{512: 2, 8: 1 << 20} {
		t.Run(fmt.Sprint(limit), func(t *testing.T) {
			n := startAlone(t)
			const subject = "tickmesh.state.m.main"
			zone, sizes, free := sure(n.store.Dial()), make(chan int, 2*limit), make(chan struct{})
			defer newBus(n.store, &n.env).subscribe(subject, func(frame []byte) {
				<-free
				sizes <- len(frame)
			})()
			err := n.store.Conn().FlushTimeout(time.Minute)
			for range limit + 1 {
				err = errors.Join(err, zone.Publish(subject, make([]byte, size)))
			}
			err = errors.Join(err, zone.FlushTimeout(time.Minute), n.store.Conn().FlushTimeout(time.Minute))
			if close(free); err != nil {
				t.Fatal(err)
			}
			// Once two have been taken, there is room for a frame that marks the end.
			got := 0
			for <-sizes == size {
				if got++; got == 2 {
					_ = zone.Publish(subject, []byte{0}) // the wait would show a failure
				}
			}
			if got != limit {
				t.Errorf("%d of %d frames arrive", got, limit+1)
			}
		})
	}
}

func TestSignalsThatWaitForNATS(t *testing.T) {
	n := startAlone(t)
	member := n.newExchange().Enter("red", 1, nil) // nothing runs this exchange
	defer member.Leave()
	for range 4096 + 1 {
		member.Post(new(pb.MeshNote))
	}
	if shed := n.counted(`queue_shed_total{queue="mesh"}`); shed != "1" {
		t.Errorf("%s are shed", shed)
	}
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
