package actors

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/internal/observe/telemetry"
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// spawnZone runs receive with a zone's mailbox, and returns how to send to it.
func spawnZone(t *testing.T, receive func(any)) (*Env, func(any)) {
	tel, err := telemetry.New(t.Context(), telemetry.Config{Node: "n"})
	if err != nil {
		t.Fatal(err)
	}
	env := &Env{Telemetry: tel, Scheduler: scheduler.NewLoop(), System: actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger {
		return slog.New(slog.DiscardHandler)
	}))}
	t.Cleanup(env.System.Shutdown)
	pid := env.System.Root.Spawn(actor.PropsFromFunc(func(c actor.Context) { receive(c.Message()) }, env.inline("zone", new(mailbox))))
	return env, func(message any) { env.System.Root.Send(pid, message) }
}

func TestATickNeverFallsToTheSenderOfAnUplink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		uplink, step := make(chan struct{}), make(chan struct{})
		defer close(step)
		var stepping, returned bool
		_, send := spawnZone(t, func(message any) {
			switch message.(type) {
			case *pb.Uplink:
				<-uplink
			case tick:
				stepping = true
				<-step
			}
		})
		go func() {
			send(&pb.Uplink{})
			returned = true
		}()
		synctest.Wait()
		send(tick{})
		close(uplink)
		synctest.Wait()
		if !stepping || !returned {
			t.Fatalf("the tick began: %v; the sender of the uplink went on: %v", stepping, returned)
		}
	})
}

func TestAFullMailboxRefusesOnlyTraffic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		step := make(chan struct{})
		var got, want []uint32
		const timer = 1 << 20
		env, send := spawnZone(t, func(message any) {
			switch m := message.(type) {
			case review:
				<-step
			case *pb.Uplink:
				got = append(got, m.First)
			case tick:
				got = append(got, timer)
			}
		})
		go send(review{})
		synctest.Wait()
		for i := range uint32(maxMailbox + 3) {
			send(&pb.Uplink{First: i})
			want = append(want, i)
		}
		send(tick{})
		close(step)
		synctest.Wait()
		if want = append(want[:maxMailbox], timer); !slices.Equal(got, want) {
			t.Errorf("got %d messages, want the first %d in order and then the tick", len(got), maxMailbox)
		}
		metrics := httptest.NewRecorder()
		env.Telemetry.Handler().ServeHTTP(metrics, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		if !strings.Contains(metrics.Body.String(), `tickmesh_queue_shed_total{queue="zone"} 3`+"\n") {
			t.Error("the three that were refused were not counted")
		}
	})
}

// A gateway sends to a zone by its name, at any time. An init function runs when that name is already registered.
func TestAMessageForAnActorThatIsBeingMadeWaitsForItsStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		env, _ := spawnZone(t, func(any) {})
		for name, option := range map[string]actor.PropsOption{"inline": env.inline("zone", new(mailbox)), "bounded": env.bounded("match")} {
			var got []string
			env.System.Root.Spawn(actor.PropsFromFunc(func(c actor.Context) { got = append(got, fmt.Sprintf("%T", c.Message())) }, option,
				actor.WithOnInit(func(c actor.Context) {
					env.System.Root.Send(c.Self(), &pb.Uplink{})
					synctest.Wait()
				})))
			if synctest.Wait(); !slices.Equal(got, []string{"*actor.Started", fmt.Sprintf("%T", &pb.Uplink{})}) {
				t.Errorf("%s: it got %v", name, got)
			}
		}
	})
}
