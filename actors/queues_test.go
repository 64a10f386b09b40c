package actors

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/observe/telemetry"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/runtime/bus"
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	"github.com/tickmesh/tickmesh/internal/testkit"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// stalled is a scheduler whose clock stands still, and whose background work never starts.
type stalled struct{ scheduler.Scheduler }

func (stalled) Now() time.Duration { return 0 }
func (stalled) Go(func())          {}

// openEnv returns an Env with no journal and an empty directory, and another connection to its NATS.
func openEnv(t *testing.T, s scheduler.Scheduler) (env *Env, own, other *nats.Conn) {
	t.Parallel()
	ns := testkit.ServeNATS(t, &server.Options{DontListen: true})
	own, other = testkit.DialNATS(t, "", nats.InProcessServer(ns), nats.NoEcho()), testkit.DialNATS(t, "", nats.InProcessServer(ns))
	env = &Env{Self: membership.Member{Name: "n"}.Address(), Scheduler: s, Directory: new(fakeDirectory), Log: slog.New(slog.DiscardHandler),
		Telemetry: sure(telemetry.New(t.Context(), telemetry.Config{Node: "n"}))}
	t.Cleanup(env.Open(bus.NewNATS(own, nil)))
	return env, own, other
}

func shedFrom(env *Env, queue string) string {
	page := httptest.NewRecorder()
	env.Telemetry.Handler().ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	_, rest, _ := strings.Cut(page.Body.String(), fmt.Sprintf("\ntickmesh_queue_shed_total{queue=%q} ", queue))
	count, _, _ := strings.Cut(rest, "\n")
	return count
}

func TestFramesThatWaitForNATS(t *testing.T) {
	for limit, size := range map[int]int{8192: 0, 32: 1<<20 - 8} {
		t.Run(fmt.Sprint(limit), func(t *testing.T) {
			env, _, _ := openEnv(t, stalled{})
			frames, f := newFramePublisher(env, "m"), &sharedFrame{message: pb.Frame{Entities: make([]byte, size)}}
			for range limit + 1 {
				frames.publish(nil, f, true, 0)
			}
			if shed := shedFrom(env, "frames"); env.QueuedFrames() != limit || shed != "1" {
				t.Errorf("%d wait, and %s are shed", env.QueuedFrames(), shed)
			}
		})
	}
}

func TestFramesThatWaitForAGateway(t *testing.T) {
	for limit, size := range map[int]int{512: 2, 8: 1 << 20} {
		t.Run(fmt.Sprint(limit), func(t *testing.T) {
			_, own, zone := openEnv(t, stalled{})
			const subject = "tickmesh.state.m.main"
			sizes, free := make(chan int, 2*limit), make(chan struct{})
			defer bus.NewNATS(own, nil).Subscribe(subject, framesToReceive, func(frame []byte) {
				<-free
				sizes <- len(frame)
			})()
			err := own.FlushTimeout(time.Minute)
			for range limit + 1 {
				err = errors.Join(err, zone.Publish(subject, make([]byte, size)))
			}
			err = errors.Join(err, zone.FlushTimeout(time.Minute), own.FlushTimeout(time.Minute))
			close(free)
			sure(0, err)
			// Once two have been taken, there is room for a frame that marks the end.
			got := 0
			for <-sizes == size {
				got++
				if got == 2 {
					sure(0, zone.Publish(subject, []byte{0}))
				}
			}
			if got != limit {
				t.Errorf("%d of %d frames arrive", got, limit+1)
			}
		})
	}
}

func TestSignalsThatWaitForNATS(t *testing.T) {
	env, _, _ := openEnv(t, stalled{})
	red := env.teams.enter("red", teamMember{visitor: 1})
	for range 4096 + 1 {
		env.teams.post(red, &pb.MeshNote{From: new(pb.Mate)})
	}
	if shed := shedFrom(env, "mesh"); shed != "1" {
		t.Errorf("%s are shed", shed)
	}
}

func TestWhatAFullMailboxRefusesIsCounted(t *testing.T) {
	env, _, _ := openEnv(t, stalled{})
	sure(0, env.Spawn("busy", func(actor.Context) {}))
	for range 4096 + 3 {
		env.System.Root.Send(env.System.NewLocalPID("busy"), &pb.Call{})
	}
	if shed := shedFrom(env, "match"); shed != "3" {
		t.Errorf("%s are shed", shed)
	}
}
