package zones_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/zones"
)

// A client of version 0.1.0 takes each notice for an absence or a return, and must have the zone's hashes.
func TestNoticesChangeOnlyWhatTheGameIsTold(t *testing.T) {
	const highest = game.MaxSeats - 1
	run := func(lost, back, end zones.Kind, endSeat game.Seat) (hashes []uint32, told []string) {
		sim, err := zones.NewSimulation(relay.Game, game.Setup{}, zones.Config{})
		if err != nil {
			t.Fatal(err)
		}
		_ = sim.Watch(func(game.Tick, game.State) {
			if s := sim.Step(); s.Tick > 1 {
				told = append(told, fmt.Sprint(s.Disconnects, s.Reconnects, s.Ending))
			}
		})
		for _, e := range []zones.Entry{{Tick: 1, Seat: highest, Kind: zones.Join}, {Tick: 1, Seat: highest, Buttons: 1},
			{Tick: 2, Seat: highest, Kind: lost}, {Tick: 3, Seat: highest, Kind: back}, {Tick: 3, Seat: highest, Kind: lost},
			{Tick: 4, Seat: highest, Kind: back}, {Tick: 5, Seat: endSeat, Kind: end}} {
			sim.Add(e)
		}
		_, _ = sim.Run(7)
		if err := sim.Seal(5, func(t zones.Sealed) { hashes = append(hashes, t.Hash) }); err != nil {
			t.Fatal(err)
		}
		return hashes, told
	}
	hashes, told := run(zones.Disconnect, zones.Reconnect, zones.End, game.Nobody)
	if old, _ := run(zones.Absent, zones.Present, zones.Absent, highest); len(old) != 5 || !slices.Equal(hashes, old) {
		t.Errorf("the hashes are %x, and for an old client %x", hashes, old)
	}
	if want := []string{"[255] [] false", "[] [] false", "[] [255] false", "[] [] true"}; !slices.Equal(told, want) {
		t.Errorf("the game is told %q", told)
	}
}
