package zones_test

import (
	"fmt"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/zones"
)

// A command is issued at 50 ms, and reaches the zone at 130 ms. Bucket has left time for it, and
// timewarp goes back for it.
func Example() {
	const ms = time.Millisecond
	for _, c := range []zones.Config{{Mode: zones.Bucket, Playout: 120 * ms}, {Mode: zones.Timewarp}} {
		c, _ = c.Normalize()
		simulation, _ := zones.NewSimulation(relay.Game, game.Setup{Tick: c.Tick}, c)
		zone := zones.New(c, simulation)
		zone.Join(game.Join{Seat: 0, Player: "ann"}, 1, nil)
		_, _ = zone.Advance(120*ms, nil)

		shot := zones.Entry{Seat: 0, Kind: zones.Command, Data: []byte("shot")}
		entry, _ := zone.Submit(zones.Action{Entry: shot, Sent: 50 * ms, Arrived: 130 * ms})
		frame, _ := zone.Advance(200*ms, nil)
		fmt.Printf("%s: executed in tick %d, %d ticks rolled back\n", c.Mode, entry.Tick, frame.Rollback)
	}
	// Output:
	// bucket: executed in tick 5, 0 ticks rolled back
	// timewarp: executed in tick 2, 2 ticks rolled back
}
