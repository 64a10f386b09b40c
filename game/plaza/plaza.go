// Package plaza is an example of a large world: a town square on a grid of zones, in which teams walk
// about, pick up items and pass them on. It demonstrates many zones, transfers and areas of interest.
package plaza

import (
	"fmt"
	"time"

	"github.com/tickmesh/tickmesh/game"
)

// Game is version 1 of plaza. Its options are:
//
//   - "grid": how many zones lie along each side, 1 to 7 (default 4)
//   - "metres": the side of a zone, 2 to 1000 (default 64)
//   - "items": how many lie in each zone at first, 0 to 256 (default 16)
//   - "duel": whether there is a zone of that name besides, on timewarp (default false)
//   - "trail": whether each change of zone is a key event, of the kind "arrived" (default false)
var Game = version("1", 0)

// V2 is Game with no item near a border. A player can only pick up the items of its own zone, and stays in
// that zone for a step beyond the border, so in version 1 it can stand on an item and not get it.
var V2 = version("2", overstep+pickUpWithin)

func version(version string, margin int32) game.Game {
	return game.Game{
		Name:      "plaza",
		Version:   version,
		New:       func(setup game.Setup) (game.State, error) { return newState(setup, margin) },
		Zones:     layOut,
		Move:      move,
		Reckoning: game.Reckoning{Threshold: Metre / 4, Turn: 1 << 16 / 24},
		Interest:  game.Interest{Near: 8 * Metre, Far: 20 * Metre},
	}
}

// The dimensions of the town, and its limits.
const (
	Metre = 1024 // in units of position
	// MaxBag is how many items a player can carry.
	MaxBag = 8
)

// The data of the commands.
const (
	// CommandGive hands an item to a team-mate who is within reach, or else puts it down.
	CommandGive = "\x01"
	// CommandDuel takes the player to the duel, or back. There, fire takes an item from an opponent
	// who is within reach.
	CommandDuel = "\x02"
	// CommandStock, from a backend, has the zone list all its items, carried or not, in key events
	// of the kind "stock". Any text may follow it.
	CommandStock = "stock"
)

// Holding is the JSON data of the key events "arrived" and "stock". The kinds "took" and
// "gave" have the one item that changed hands.
type Holding struct {
	Moves uint32   `json:"moves,omitempty"` // the player's changes of zone
	Items []uint16 `json:"items"`
}

const (
	duelZone = "duel"
	duelSide = 12 * Metre
	maxItems = 256
)

type options struct {
	Grid   int32 `json:"grid"`
	Metres int32 `json:"metres"`
	Items  int   `json:"items"`
	Duel   bool  `json:"duel"`
	Trail  bool  `json:"trail"`
}

func readOptions(setup game.Setup) (options, error) {
	o := options{Grid: 4, Metres: 64, Items: 16}
	switch err := setup.DecodeOptions(&o); {
	case err != nil:
		return o, err
	case o.Grid < 1 || o.Grid > 7:
		return o, fmt.Errorf(`options: "grid" is %d, want 1 to 7`, o.Grid)
	case o.Metres < 2 || o.Metres > 1000:
		return o, fmt.Errorf(`options: "metres" is %d, want 2 to 1000`, o.Metres)
	case o.Items < 0 || o.Items > maxItems:
		return o, fmt.Errorf(`options: "items" is %d, want 0 to %d`, o.Items, maxItems)
	}
	return o, nil
}

func layOut(setup game.Setup) (zones []game.Zone, err error) {
	o, err := readOptions(setup)
	if err != nil {
		return nil, err
	}
	side := o.Metres * Metre
	for i := range o.Grid * o.Grid {
		x, y := i%o.Grid, i/o.Grid
		zones = append(zones, game.Zone{Name: fmt.Sprintf("x%dy%d", x, y), Entrance: true, Mode: "bucket", Replication: "state",
			Area: game.Area{MinX: x * side, MinY: y * side, MaxX: (x + 1) * side, MaxY: (y + 1) * side}})
	}
	zones[0].Name = game.MainZone
	if o.Duel {
		zones = append(zones, game.Zone{Name: duelZone, Mode: "timewarp", Tick: 20 * time.Millisecond, Replication: "state"})
	}
	return zones, nil
}

// rules holds the constants derived from the Setup.
type rules struct {
	options
	tick  time.Duration
	zone  string
	zones []game.Zone
	area  game.Area // this zone's
	inner game.Area // the part of it in which items lie
	edge  int32     // of the space in which its players walk
}

// newState keeps items a margin away from the edges of their zone, or in the middle of one too small for that.
func newState(setup game.Setup, margin int32) (game.State, error) {
	o, err := readOptions(setup)
	if err != nil {
		return nil, err
	}
	if setup.Tick < time.Millisecond || setup.Tick > time.Second {
		return nil, fmt.Errorf("plaza needs a tick of 1ms to 1s, not %v", setup.Tick)
	}
	s := &state{rules: rules{options: o, tick: setup.Tick, zone: setup.Zone, zones: setup.Zones}}
	// Without zones, as in the lab, the whole town is one zone.
	index, side := 0, o.Metres*Metre
	s.area, s.edge = game.Area{MaxX: side, MaxY: side}, side
	for i, z := range setup.Zones {
		if z.Name == setup.Zone {
			index, s.area, s.edge = i, z.Area, o.Grid*side
		}
	}
	if s.area == (game.Area{}) {
		s.area, s.edge, o.Items = game.Area{MaxX: duelSide, MaxY: duelSide}, duelSide, 0
	}
	margin = min(margin, (s.area.MaxX-s.area.MinX-1)/2, (s.area.MaxY-s.area.MinY-1)/2)
	s.inner = game.Area{MinX: s.area.MinX + margin, MinY: s.area.MinY + margin, MaxX: s.area.MaxX - margin, MaxY: s.area.MaxY - margin}
	s.rand = game.Rand(setup.Seed + uint64(index)<<32)
	for i := range o.Items {
		s.ground = append(s.ground, item{id: uint16(index*o.Items + i), pos: s.anywhere(s.inner)})
	}
	return s, nil
}
