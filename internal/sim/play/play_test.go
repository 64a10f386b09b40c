package play

import (
	"encoding/json"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/player"
	"github.com/tickmesh/tickmesh/internal/protocol/render"
	"github.com/tickmesh/tickmesh/internal/sim/link"
	"github.com/tickmesh/tickmesh/internal/sim/recording"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

const ms = time.Millisecond

func save(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file.csv")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestScript(t *testing.T) {
	r, err := recording.Load(save(t, "t_ms,forward,side,turn,fire\n0,50,0,0,0\n100,50,0,0,0\n200,50,-24,3,1\n300,0,0,0,0\n"+
		"400,0,0,0,1\n1400,0,0,0,1\n1500,0,0,0,0\n1600,0,0,0,1\n"))
	if err != nil {
		t.Fatal(err)
	}
	s := NewScript(r, 0)
	for _, want := range []Action{
		{Data: [3]byte{50}},
		{At: 200 * ms, Buttons: 1, Data: [3]byte{50, 232, 3}}, {At: 200 * ms, Command: true},
		{At: 300 * ms}, {At: 400 * ms, Buttons: 1}, {At: 1400 * ms, Buttons: 1},
		{At: 1500 * ms}, {At: 1600 * ms, Buttons: 1}, {At: 1600 * ms, Command: true},
	} {
		if got := s.Next(); got != want {
			t.Fatalf("got %+v, want %+v", got, want)
		}
	}
}

func TestOnlyTheFirstPlayerStartsALinkAtItsBeginning(t *testing.T) {
	l, err := link.Parse(save(t, "t_ms,up_ms,down_ms\n0,1,1\n1,2,2\n100000,2,2\n"))
	if err != nil {
		t.Fatal(err)
	}
	for n, want := range []time.Duration{ms, ms, 2 * ms, 2 * ms} {
		path, _ := PathFor([]*link.Link{l, l}, 1, n)
		if got := path.Delays(link.Up, 0, nil); got[0] != want {
			t.Errorf("player %d begins with a delay of %v, want %v", n, got, want)
		}
	}
}

func TestHistogramAgreesWithSorting(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	var h, half Histogram
	all := make([]time.Duration, 10000)
	for i := range all {
		all[i] = time.Duration(r.Int64N(1<<r.IntN(30))) * time.Microsecond
		[]*Histogram{&h, &half}[i%2].Add(all[i])
	}
	h.Merge(&half)
	slices.Sort(all)
	for rank := 625; rank <= len(all); rank += 625 {
		if got, want := h.Quantile(float64(rank)/10000), all[rank-1]; got < want || got > want+want/500 {
			t.Errorf("rank %d is %v, want %v", rank, got, want)
		}
	}
}

// rig is a meter with three players of one match, welcomed at time zero.
type rig struct {
	*Meter
	now     time.Duration
	a, b, c *Player
}

func newRig() *rig {
	r := new(rig)
	r.Meter = NewMeter(func() time.Duration { return r.now })
	r.a, r.b, r.c = r.Player("m", "fast"), r.Player("m", "fast"), r.Player("m", "slow")
	r.frame(0, 1, 0, r.a, r.b, r.c)
	return r
}

func (r *rig) frame(at time.Duration, epoch protocol.Epoch, shown game.Tick, to ...*Player) {
	r.now = at
	for _, p := range to {
		p.picture(player.Picture{Epoch: epoch, Arrival: render.Arrival{Tick: shown, Whole: shown}})
		p.frame(0, epoch, shown)
	}
}

func TestRemoteIsWhenEachOtherPlayerHasTheFrame(t *testing.T) {
	r := newRig()
	r.a.issued(1, nil, issue{at: 10 * ms})
	r.frame(50*ms, 1, 5, r.b)
	r.frame(60*ms, 1, 6, r.b)
	r.now = 70 * ms
	r.a.action(0, player.Progress{ID: 1, Count: 1, Stage: player.Confirmed, Epoch: 1, Shown: 5})
	r.frame(80*ms, 2, 4, r.c)
	r.frame(110*ms, 2, 5, r.c)
	r.frame(120*ms, 2, 6, r.c)
	l := r.Report().Latency
	if l.Confirm.Max != 60 || l.Remote.Count != 2 || int(l.Remote.P50) != 40 || l.Remote.Max != 100 {
		t.Errorf("got %+v", l)
	}
}

func TestGapsCountOnlyWhileTheMatchRuns(t *testing.T) {
	r := newRig()
	r.frame(5000*ms, 1, 1, r.a, r.b)
	r.frame(5040*ms, 1, 2, r.a, r.b)
	r.frame(5060*ms, 1, 2, r.a, r.b)
	r.frame(5130*ms, 1, 3, r.a, r.b)
	r.now = 5200 * ms
	r.a.event(&pb.Event{Seq: 1, Kind: "ended", Reason: "over"})
	r.now = time.Minute
	got := r.Report()
	if got.PerLink[0].LongestGap != 90 || got.PerLink[1].LongestGap != 200 || got.PerMatch[0].LongestGap != 200 {
		t.Errorf("got\n%v", got)
	}
}

func TestEveryFaultIsCountedAndNamed(t *testing.T) {
	r := newRig()
	if err := r.Report().Err(); err != nil {
		t.Fatal(err)
	}
	for id := range uint64(4) {
		r.a.issued(id+1, nil, issue{at: 0})
	}
	r.a.issued(0, nil, issue{at: 0})
	r.a.issued(0, player.ErrBacklog, issue{at: 0})
	r.a.action(0, player.Progress{ID: 1, Count: 2, Stage: player.Final})
	r.a.action(0, player.Progress{ID: 2, Count: 1, Stage: player.Final})
	r.a.action(0, player.Progress{ID: 3, Count: 1, Stage: player.Dropped, Reason: zones.Stale})
	r.a.action(0, player.Progress{ID: 4, Count: 1, Stage: player.Unknown})
	cheat := &pb.Event{Seq: 1, Kind: "cheat", Reason: "flood"}
	r.a.event(cheat)
	r.a.event(cheat)
	r.b.event(&pb.Event{Seq: 1, Kind: "death"})
	r.c.event(&pb.Event{Seq: 2, Kind: "death"})
	r.Player("m", "").Fail("full")

	got := r.Report()
	if got.Commands != (Commands{5, 2, 2, 1, 1}) || got.KeyEvents != (KeyEvents{4, 1, 1, 1}) {
		t.Errorf("got %+v and %+v", got.Commands, got.KeyEvents)
	}
	data, _ := json.Marshal(got)
	all := got.Err().Error() + got.String() + string(data)
	for _, want := range []string{"duplicated commands: 1", "unaccounted commands: 1", "differ between players: 1", "never connected: 1",
		"failed: 1 full", "1 backlog, 1 stale", "1 flood", `{"players":4,"connected":3,`, `"latency_ms":{"response":{"count":0},`, "no hash was checked"} {
		if !strings.Contains(all, want) {
			t.Errorf("%q is not in\n%s", want, all)
		}
	}
}

func TestAPlayerWhoIsCutOffCostsBoundedMemory(t *testing.T) {
	r := newRig()
	for n := uint64(1); n < 2*maxAwaited; n++ {
		r.a.issued(n, nil, issue{at: r.now})
		r.frame(r.now+ms, 1, game.Tick(n), r.a, r.b)
		r.a.action(0, player.Progress{ID: n, Count: 1, Stage: player.Confirmed, Epoch: 1, Shown: game.Tick(n)})
		r.a.action(0, player.Progress{ID: n, Count: 1, Stage: player.Final})
		r.a.event(&pb.Event{Seq: n})
	}
	if len(r.a.open) > 0 || len(r.b.seen) > 2*maxSeen || len(r.c.awaited) > maxAwaited || len(r.a.zone.events) > maxEvents {
		t.Errorf("it keeps %d actions, %d frames, %d awaited and %d events", len(r.a.open), len(r.b.seen), len(r.c.awaited), len(r.a.zone.events))
	}
}

func TestWhatWasNotMeasuredIsMissing(t *testing.T) {
	m := NewMeter(func() time.Duration { return time.Second })
	m.Player("m", "link")
	data, _ := json.Marshal(m.Report())
	all := m.Report().String() + string(data)
	for _, figure := range []string{"0 ms", "0.0", "0 up", "0 desyncs", `"p50"`, `"max"`, `"up"`, "longest_gap_ms"} {
		if strings.Contains(all, figure) {
			t.Errorf("%q is in\n%s", figure, all)
		}
	}
}

func TestTheVerdictOnALoad(t *testing.T) {
	confirm := func(p50, p95 float64, epoch uint32) Report {
		return Report{Figures: Figures{Commands: Commands{Issued: 100}, Latency: Latency{Confirm: Percentiles{P50: p50, P95: p95, Count: 100}}},
			PerMatch: []MatchReport{{Epoch: epoch}}}
	}
	stale := confirm(40, 50, 1)
	stale.DropReasons = map[string]int{"stale": 2, "late": 50}
	for want, c := range map[string]struct {
		Load
		report Report
		limit  time.Duration
		fails  bool
	}{
		"was held.\nThe bots had enough CPU":            {Load{Lateness: Percentiles{P95: 2, Count: 1}}, confirm(40, 150, 1), 150 * ms, false},
		"was held.\nThe bots were short":                {Load{Lateness: Percentiles{P95: 11, Count: 1}}, confirm(40, 400, 2), 150 * ms, false},
		"151 ms at p95":                                 {Load{}, confirm(40, 151, 1), 150 * ms, true},
		"3200 ms at p50":                                {Load{}, confirm(3200, 5000, 2), 150 * ms, true},
		"2 of 100 commands":                             {Load{}, stale, 150 * ms, true},
		"not judged: why":                               {Load{}, confirm(900, 900, 1), 0, false},
		"2 matches with 16 players were refused (full)": {Load{Refusals: []Refusal{{"full", 2, 16, 0}}}, confirm(40, 50, 1), 0, true},
	} {
		if c.Judge(c.report, c.limit, c.report.PerMatch[0].Epoch > 1, "why"); !strings.Contains(c.String(), want) || (c.Err() != nil) != c.fails {
			t.Errorf("got %q and %v, want %q", c.String(), c.Err(), want)
		}
	}
}
