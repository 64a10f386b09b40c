package gateway

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

type drawRecorder struct {
	Driver
	got []time.Duration
}

func (d *drawRecorder) Drawn(_ *pb.DrawRequest, arrived, drawn time.Duration) {
	d.got = append(d.got, arrived/time.Millisecond, drawn/time.Millisecond)
}

// The action is issued at 380 ms, executed in tick 10, and included by the frame of tick 11, which ends at 440 ms.
func TestWhenAPlayerDrewAnAction(t *testing.T) {
	for name, c := range map[string]struct {
		inputs  bool
		guessed uint32
		ping    *pb.Ping
		want    []time.Duration
	}{
		"on time":           {false, 1, &pb.Ping{Late: []uint32{30, 30, 30}, LateTick: 13, ViewDelay: 65_000}, []time.Duration{90, 125}},
		"its table is lost": {false, 1, &pb.Ping{Late: []uint32{70, 30, 30}, LateTick: 13, ViewDelay: 65_000}, []time.Duration{130, 130}},
		"held back":         {false, 3, &pb.Ping{Late: []uint32{30, 30, 30}, LateTick: 13, ViewDelay: 65_000}, []time.Duration{170, 170}},
		"inputs":            {true, 0, &pb.Ping{Late: []uint32{30, 30, 30}, LateTick: 13, ViewDelay: 75_000}, []time.Duration{90, 95}},
		"a lost ping":       {false, 1, &pb.Ping{Late: []uint32{30}, LateTick: 13, ViewDelay: 65_000}, nil},
		"an older client":   {false, 1, &pb.Ping{}, nil},
		"the future":        {false, 1, &pb.Ping{Late: make([]uint32, 10), LateTick: 20}, nil},
		"before the start":  {false, 1, &pb.Ping{Late: make([]uint32, 20), LateTick: 13}, nil},
		"an endless claim":  {true, 0, &pb.Ping{Late: []uint32{math.MaxUint32}, LateTick: 11, ViewDelay: math.MaxUint32}, []time.Duration{60_060, 60_060}},
	} {
		out := new(drawRecorder)
		p := &PlayerConn{out: out}
		p.client.spec, p.client.seat, p.client.shown = &pb.Spec{Mode: "timewarp", Tick: 40_000, StateReplication: !c.inputs}, 1, 14
		for tick := range game.Tick(15) {
			p.draws.sent(tick, c.guessed)
		}
		ours, theirs := &pb.DrawRequest{Viewer: 1, Tick: 10, Shown: 11, Issued: 380_000}, &pb.DrawRequest{Viewer: 2, Tick: 10, Shown: 11}
		p.takeDraws(&DecodedFrame{Frame: &pb.Frame{Draws: []*pb.DrawRequest{ours, theirs}}})
		p.reportDraws(c.ping)
		p.client.shown += drawTicks
		p.reportDraws(new(pb.Ping))
		if !slices.Equal(out.got, c.want) || len(p.draws.waiting) > 0 {
			t.Errorf("%s: got %d, want %d, and %d requests are left", name, out.got, c.want, len(p.draws.waiting))
		}
	}
}
