package sim_test

import (
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/sim"
	"github.com/tickmesh/tickmesh/zones"
)

// A tick of 60 Hz that was cut to whole microseconds would be 144 ms off after an hour, and one of
// 128 Hz 230 ms.
func TestARateDoesNotDriftInAnHour(t *testing.T) {
	for _, hertz := range []time.Duration{60, 128} {
		t.Run((time.Second / hertz).String(), func(t *testing.T) {
			t.Parallel()
			m := start(t, sim.Config{Game: relay.Game, Nodes: 1, Zone: zones.Config{Mode: zones.Bucket, Tick: time.Second / hertz}}, sim.Player{Link: parse(t, "rtt=20ms")})
			m.Run(time.Second)
			first := m.Frame()
			m.Run(time.Hour)
			last, c := m.Frame(), m.Clients[0]
			took := time.Duration(last.Began-first.Began) * time.Microsecond
			if drift := took - time.Duration(last.Shown-first.Shown)*time.Second/hertz; drift.Abs() > ms || took < 59*time.Minute {
				t.Errorf("in %v the ticks drift by %v", took, drift)
			}
			zone, _ := m.Time()
			if client, _ := c.Session.Time(c.Now()); (client - zone).Abs() > 3*ms {
				t.Errorf("the client's match time is %v, and the zone's %v", client, zone)
			}
			finish(t, m)
		})
	}
}
