package game

import "time"

const (
	// MainZone is the zone that every match has. Where there are others, it keeps the list of all
	// the players, and numbers all the key events.
	MainZone = "main"
	// MaxZones is the most zones that a match has.
	MaxZones = 64
	// MaxCarry is the most bytes that a player carries from one zone to another.
	MaxCarry = 1024
)

// Zone is one simulated space of a match that has many. Each has its own state, clock and journal,
// and may run on any node.
type Zone struct {
	// Name is 1 to 64 of A-Z a-z 0-9 _ -.
	Name string
	// Area is the part of the map that the zone covers, if any. A player sees into an area that is
	// within Interest.Far, if its own zone has one too, and the same length of tick. Entity IDs must
	// then differ across the zones, and should stay the same as a thing crosses a border.
	Area Area
	// Entrance marks the zones in which players begin, each in the emptiest. If none is marked, they
	// begin in MainZone.
	Entrance bool

	// Mode, Tick and Replication are as in match.create, and count where that does not give them.
	Mode        string
	Tick        time.Duration
	Replication string
}

// Area is a rectangle, from its Min up to, and without, its Max.
type Area struct{ MinX, MinY, MaxX, MaxY int32 }

// Contains reports whether a point lies in the area, at any height.
func (a Area) Contains(p Vec) bool {
	return p.X >= a.MinX && p.X < a.MaxX && p.Y >= a.MinY && p.Y < a.MaxY
}

// Transfer is a player who is sent to another zone.
type Transfer struct {
	Seat Seat
	Zone string
	// Carry is what the player takes along, up to MaxCarry bytes. It arrives as Join.Data.
	Carry []byte
}

// Send takes a player out of this zone at the end of the tick, and into another, exactly once,
// whichever nodes fail. Remove the player from the state in this same step: no Leave follows. The
// player keeps the connection and the controls, and what it did after this tick counts in the new
// zone. The transfer keeps carry, so do not change those bytes afterwards.
//
// The match ends if it has no such zone, if that is this one, or if carry is over MaxCarry.
func (s *Step) Send(seat Seat, zone string, carry []byte) {
	s.Transfers = append(s.Transfers, Transfer{seat, zone, carry})
}

// Interest limits what a player is sent to what is around its avatar. Distances are on the x and y
// axes, whichever is greater. The zero value sends everything.
type Interest struct {
	// Near is how far entities are kept up to date at every tick, within the game's Reckoning.
	Near int32
	// Far is how far a player sees. Beyond Near, entities are brought up to date five times a second.
	// Without Far, Near has no effect.
	Far int32
}
