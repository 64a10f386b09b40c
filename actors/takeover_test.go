package actors

import (
	"context"
	"errors"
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
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/testkit"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// hearsay is a cluster of which nothing is heard, but that a node may come back after it was asked about.
type hearsay struct{ revives, asked atomic.Bool }

func (*hearsay) Own(*pb.Description)                         {}
func (*hearsay) Disown(string, protocol.Epoch)               {}
func (*hearsay) Owner(string) (string, protocol.Epoch, bool) { return "", 0, false }
func (*hearsay) Offset(string) (time.Duration, bool)         { return 0, false }
func (h *hearsay) Alive(string) bool                         { return h.asked.Swap(true) && h.revives.Load() }

type heir struct {
	*Host
	t       *testing.T
	cluster *hearsay
}

func sure[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newHeir(t *testing.T) heir {
	t.Parallel()
	nc := testkit.JetStream(t, nats.NoEcho())
	quiet, cluster := slog.New(slog.DiscardHandler), new(hearsay)
	env := &Env{Games: protocol.Games{relay.Game}, Scheduler: scheduler.NewLoop(), Directory: cluster, Log: quiet, Self: membership.Member{Name: "n"}.Address(),
		Journal:   sure(journal.Open(t.Context(), nc, journal.Config{MaxBytes: 64 << 20})),
		Telemetry: sure(telemetry.New(t.Context(), telemetry.Config{Node: "n"}))}
	t.Cleanup(env.Open(bus.NewNATS(nc, nil)))
	ctx, stop := context.WithCancel(context.Background())
	t.Cleanup(stop)
	go env.Scheduler.(*scheduler.Loop).Run(ctx, scheduler.Work{Poll: func(time.Duration) bool { return true }, Flush: func() {}, Interrupt: func() {}, Sleep: time.Sleep})
	h := sure(NewHost(env, nil))
	t.Cleanup(h.Close)
	return heir{h, t, cluster}
}

// bequeath journals a match that has started, and has its strikes. Its window makes it slow to clear them.
func (h heir) bequeath(match, owner string, strikes uint32) {
	spec := sure(api.Settings{Game: "relay", Scheme: api.Scheme{Window: "2s"}}.Spec())
	spec.Match, spec.GameVersion = match, relay.Game.Version
	w := sure(journalwriter.Create(h.t.Context(), h.Journal, ZoneID(match), owner, sure(master.FirstRecord(relay.Game, spec, &pb.Roster{}))))
	sure(0, w.Append(h.t.Context(), protocol.Marshal(nil, &pb.Record{Version: protocol.Version, Started: true, Strikes: strikes}), journal.Ticks))
}

func (h heir) take(match string) error {
	h.reserve(match)
	return h.adopt(match, takeover{})
}

func (h heir) past(match string) (*master.State, protocol.Epoch) {
	history := sure(h.Journal.Load(h.t.Context(), ZoneID(match)))
	return sure(master.ReadState(nil, history.Records)), history.Epoch
}

func TestAFalseAlarmIsNoSecondStrike(t *testing.T) {
	h := newHeir(t)
	h.bequeath("m", "slow", master.MaxCrashes-1)
	h.cluster.revives.Store(true)
	if err := h.take("m"); !errors.Is(err, errOwned) {
		t.Fatalf("the match of a node that came back was taken: %v", err)
	}
}

func TestAClaimThatIsRepeatedIsOneStrike(t *testing.T) {
	h := newHeir(t)
	h.bequeath("m", h.Self, master.MaxCrashes)
	sure(0, h.take("m"))
	if past, _ := h.past("m"); past.Crashes > master.MaxCrashes || past.Ending != nil {
		t.Fatalf("the match has %d strikes, and the ending %v", past.Crashes, past.Ending)
	}
}

// The first match is on probation itself, or is a suspect of one death only.
func TestProbationWaitsUntilTheOthersAreCleared(t *testing.T) {
	t.Parallel()
	for strikes := range uint32(master.MaxCrashes) {
		t.Run(fmt.Sprint(strikes), func(t *testing.T) {
			h := newHeir(t)
			h.bequeath("first", "dead", strikes)
			h.bequeath("second", "dead", master.MaxCrashes-1)
			sure(0, errors.Join(h.take("first"), h.take("second")))
			// On a machine that stands still, the first may have begun another epoch.
			if past, epoch := h.past("first"); past.Crashes != 0 && epoch == 2 {
				t.Fatalf("the second began while the first had %d strikes, at tick %d", past.Crashes, past.Final)
			}
		})
	}
}

func (*hearsay) Place(*pb.Spec) (string, bool) { return "", false }
