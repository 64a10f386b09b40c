package lab

import (
	"encoding/binary"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/internal/sim"
	"github.com/tickmesh/tickmesh/internal/sim/link"
	"github.com/tickmesh/tickmesh/internal/sim/play"
	"github.com/tickmesh/tickmesh/zones"
)

// With the whole buffer, these runs had a jerk of 32.7 and 1.92 degrees.
func TestAnotherPlayerDrawsAnActionWithin150ms(t *testing.T) {
	for seed := range uint64(3) {
		p, err := newPlan(Config{Game: arena.Game, Options: `{"frags":0}`, StateReplication: true, Duration: 30 * time.Second, Seed: seed + 1})
		if err != nil {
			t.Fatal(err)
		}
		r, err := p.run(t.Context(), zones.Timewarp, nil)
		if err != nil || r.Fault != "" {
			t.Fatal(err, r.Fault)
		}
		l := r.Latency
		t.Log(l.Remote, r.Jerk)
		// The bound leaves real nodes and clients 5 ms. No action is drawn as soon as its frame comes.
		if l.Remote.P99 > 145 || l.Remote.P50 < l.Confirm.P50+25 || l.Remote.Count < 6*uint64(r.Commands.Issued) {
			t.Errorf("seed %d: %+v", p.Seed, l)
		}
		if seed == 0 && (r.Jerk.Position > 32.7*1.12 || r.Jerk.Degrees > 1.92*1.12) {
			t.Errorf("the others move unevenly: %+v", r.Jerk)
		}
	}
}

// A counter is a game of one entity, which each command moves by a stride, and marks in a field.
type counter struct{ n int32 }

const stride = 1000

func (c *counter) Step(s *game.Step) { c.n += int32(len(s.Commands)) }
func (c *counter) AppendBinary(dst []byte) ([]byte, error) {
	return binary.LittleEndian.AppendUint32(dst, uint32(c.n)), nil
}
func (c *counter) UnmarshalBinary(b []byte) error {
	c.n = int32(binary.LittleEndian.Uint32(b))
	return nil
}
func (c *counter) View(dst []game.Entity) []game.Entity {
	return append(dst, game.Entity{ID: 1, Owner: game.Nobody, Pos: game.Vec{X: stride * c.n}, Fields: [6]int32{c.n}})
}

// The meter works the time out when a table comes. Here a player also looks at its picture every millisecond.
func TestRemoteIsWhatTheScreenShows(t *testing.T) {
	const ms = time.Millisecond
	g := game.Game{Name: "counter", Version: "1", New: func(game.Setup) (game.State, error) { return new(counter), nil }}
	for _, c := range []struct {
		mode  zones.Mode
		state bool
		link  string
	}{
		{zones.Timewarp, true, "rtt=60ms,jitter=5ms"}, {zones.Timewarp, true, "rtt=200ms,jitter=5ms"}, {zones.Trailing, true, "rtt=10ms"},
		{zones.Bucket, true, "rtt=60ms,jitter=5ms"}, {zones.Timewarp, false, "rtt=60ms,jitter=5ms"}, {zones.Lockstep, false, "rtt=60ms"},
	} {
		m, err := sim.New(sim.Config{Game: g, Zone: zones.Config{Mode: c.mode}, StateReplication: c.state, MinPlayers: 2, Seed: 1})
		l, _ := link.Parse(c.link)
		if err != nil {
			t.Fatal(err)
		}
		meter := play.NewMeter(m.Now)
		actor := meter.Player("m", "")
		a, b := m.Join(sim.Player{Link: l, Hooks: actor.Hooks()}), m.Join(sim.Player{Link: l, Node: 1, Hooks: meter.Player("m", "").Hooks()})
		var issued []time.Duration
		var seen play.Histogram
		drawn := 0
		m.Every(ms, func() bool {
			// The last of a step is faded in, where it has corrected the picture.
			if v := b.Session.View(b.Now()); len(v) == 1 && int(v[0].State.Fields[0]) > drawn &&
				(!c.state || v[0].Pos.X >= (float64(drawn)+0.85)*stride) {
				seen.Add(m.Now() - issued[drawn])
				drawn++
			}
			return true
		})
		m.Run(5 * time.Second)
		for range 40 {
			issued = append(issued, m.Now())
			a.Issue(zones.Entry{Kind: zones.Command, Data: []byte{1}}, func() { actor.Act(a.Session, a.Now(), m.Now(), play.Action{Command: true}) })
			m.Run(401 * ms)
		}
		m.Close()
		got, want := meter.Report().Latency.Remote, seen.Percentiles()
		t.Log(c, got, want)
		if got.Count != 40 || want.Count != 40 || got.P50 < want.P50-2 || got.Max < want.Max-2 || got.P50 > want.P50+8 || got.Max > want.Max+8 {
			t.Errorf("%+v: the meter has %+v, and the screen %+v", c, got, want)
		}
	}
}
