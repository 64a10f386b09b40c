package actors

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/cluster/journalwriter"
	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/observe/telemetry"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/runtime/bus"
	"github.com/tickmesh/tickmesh/internal/runtime/request"
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/testkit"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// fakeDirectory is a cluster of which nothing is heard, but that a node may come back after it was asked about.
type fakeDirectory struct{ revives, asked atomic.Bool }

func (*fakeDirectory) Follow(string) func()                        { return func() {} }
func (*fakeDirectory) Gather(context.Context, ...string)           {}
func (*fakeDirectory) Matches() []string                           { return nil }
func (*fakeDirectory) Orphans() []*pb.Description                  { return nil }
func (*fakeDirectory) Describe(string) *pb.Description             { return nil }
func (*fakeDirectory) Own(*pb.Description)                         {}
func (*fakeDirectory) Disown(string, protocol.Epoch)               {}
func (*fakeDirectory) Owner(string) (string, protocol.Epoch, bool) { return "", 0, false }
func (*fakeDirectory) Offset(string) (time.Duration, bool)         { return 0, false }
func (h *fakeDirectory) Alive(string) bool                         { return h.asked.Swap(true) && h.revives.Load() }

type testHost struct {
	*Host
	*Env
	t       *testing.T
	cluster *fakeDirectory
}

func sure[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newTestHost(t *testing.T) testHost {
	t.Parallel()
	nc := testkit.JetStream(t, nats.NoEcho())
	quiet, cluster := slog.New(slog.DiscardHandler), new(fakeDirectory)
	env := &Env{Games: protocol.Games{relay.Game}, Scheduler: scheduler.NewLoop(), Directory: cluster, Log: quiet, Self: membership.Member{Name: "n"}.Address(),
		Journal:   sure(journal.Open(t.Context(), nc, journal.Config{MaxBytes: 64 << 20})),
		Telemetry: sure(telemetry.New(t.Context(), telemetry.Config{Node: "n"}))}
	t.Cleanup(env.Open(bus.NewNATS(nc, nil)))
	ctx, stop := context.WithCancel(context.Background())
	t.Cleanup(stop)
	go env.Scheduler.(*scheduler.Loop).Run(ctx, scheduler.Work{Poll: func(time.Duration) bool { return true }, Flush: func() {}, Interrupt: func() {}, Sleep: time.Sleep})
	h := sure(NewHost(env, func() *pb.Refusal { return nil }))
	t.Cleanup(h.Close)
	return testHost{h, env, t, cluster}
}

// writeJournal journals a match that has started, and has a crash count. Its window makes it slow to clear that.
func (h testHost) writeJournal(match, owner string, crashes uint32) {
	spec := sure(api.Settings{Game: "relay", Scheme: api.Scheme{Window: "2s"}}.Spec())
	spec.Match, spec.GameVersion = match, relay.Game.Version
	w := sure(journalwriter.Create(h.t.Context(), h.Journal, ZoneID(match), owner, sure(master.FirstRecord(relay.Game, spec, &pb.Roster{}))))
	sure(0, w.Append(h.t.Context(), protocol.Marshal(nil, &pb.Record{Version: protocol.Version, Started: true, Strikes: crashes}), schema.Ticks))
}

// take returns a match's state once the host has started it, or given it up.
func (h testHost) take(match string) (*master.State, protocol.Epoch) {
	h.Adopt(match)
	sure(request.Ask(h.t.Context(), h.System, h.Scheduler, HostPID(h.Self), &pb.Adopt{}, time.Minute)) // refused, after the host has begun
	testkit.Await(h.t, "the host's decision", func() bool { return h.Len() == h.Running() })
	return h.state(match)
}

func (h testHost) state(match string) (*master.State, protocol.Epoch) {
	history := sure(h.Journal.Load(h.t.Context(), ZoneID(match)))
	return sure(master.ReadState(nil, history.Records)), history.Epoch
}

func TestAFalseAlarmIsNoSecondCrash(t *testing.T) {
	h := newTestHost(t)
	h.writeJournal("m", "slow", master.MaxCrashes-1)
	h.cluster.revives.Store(true)
	if _, epoch := h.take("m"); epoch != 1 || h.Len() > 0 {
		t.Fatalf("the match of a node that came back was taken, in epoch %d", epoch)
	}
}

func TestAClaimThatIsRepeatedIsOneCrash(t *testing.T) {
	h := newTestHost(t)
	h.writeJournal("m", h.Self, master.MaxCrashes)
	if state, epoch := h.take("m"); epoch == 1 || state.Crashes > master.MaxCrashes || state.Ending != nil {
		t.Fatalf("the match has %d crashes, and the ending %v", state.Crashes, state.Ending)
	}
}

// The first match is a suspect itself, or has seen one death only.
func TestASuspectWaitsUntilTheOthersHaveProgressed(t *testing.T) {
	t.Parallel()
	for crashes := range uint32(master.MaxCrashes) {
		t.Run(fmt.Sprint(crashes), func(t *testing.T) {
			h := newTestHost(t)
			h.writeJournal("first", "dead", crashes)
			h.writeJournal("second", "dead", master.MaxCrashes-1)
			stoodStill := watchForStandstill(t)
			h.take("first")
			if _, epoch := h.take("second"); epoch == 1 {
				t.Fatal("the second was not taken")
			}
			state, epoch := h.state("first")
			if epoch > 2 && stoodStill() {
				t.Skip("the process stood still, and so the first match began another epoch")
			}
			if state.Crashes != 0 || epoch != 2 {
				t.Fatalf("the second began while the first had %d crashes, at tick %d of epoch %d", state.Crashes, state.Final, epoch)
			}
		})
	}
}

// watchForStandstill returns a function that reports whether the process has since gone without CPU for a second.
func watchForStandstill(t *testing.T) func() bool {
	var seen atomic.Bool
	go func() {
		for before := time.Now(); t.Context().Err() == nil; before = time.Now() {
			time.Sleep(10 * time.Millisecond)
			if time.Since(before) > time.Second {
				seen.Store(true)
			}
		}
	}()
	return seen.Load
}

func (*fakeDirectory) Place(*pb.Spec) (string, bool) { return "", false }

func TestAZoneIsCountedBeforeItIsAdmitted(t *testing.T) {
	h := newTestHost(t)
	h.Close()
	counted := make(chan int, 1)
	testkit.Await(t, "the host's name", func() bool {
		var err error
		h.Host, err = NewHost(h.Env, func() *pb.Refusal {
			counted <- h.Len()
			return protocol.Refuse(protocol.Unavailable, "draining")
		})
		return err == nil
	})
	h.writeJournal("m", "dead", 0)
	if _, epoch := h.take("m"); epoch != 1 || <-counted != 1 {
		t.Errorf("a draining node has claimed epoch %d, or has not counted the zone", epoch)
	}
}
