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
	// Area is the part of the map that the zone covers, if any. A player sees into another zone's area
	// within Interest.Far, if both zones have an area and the same tick length. Entity IDs must then be
	// unique across the zones, and an entity should keep its ID when it crosses a border.
	Area Area
	// Entrance marks a zone in which players begin. Each player enters the emptiest such zone, or
	// MainZone if none is marked.
	Entrance bool

	// Mode, Tick and Replication are as in match.create, whose values override these.
	Mode        string
	Tick        time.Duration
	Replication string
}

// Area is a rectangle. Min is inclusive, and Max is exclusive.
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

// Send transfers a player to another zone at the end of the tick, exactly once, whichever nodes fail.
// Remove the player from the state in this same step, because no Leave follows. The player keeps its
// connection and controls, and its actions after this tick are executed in the new zone. The transfer
// keeps carry, so do not change those bytes afterwards.
//
// The match ends if the zone is unknown or is this one, or if carry is longer than MaxCarry.
func (s *Step) Send(seat Seat, zone string, carry []byte) {
	s.Transfers = append(s.Transfers, Transfer{seat, zone, carry})
}

// Interest is a player's area of interest: it is sent only the entities around its avatar. Distance is
// measured along x or y, whichever is greater. The zero value sends everything.
type Interest struct {
	// Near is how far entities are kept up to date at every tick, within the game's Reckoning.
	Near int32
	// Far is how far a player sees. Beyond Near, entities are brought up to date five times a second.
	// Without Far, Near has no effect.
	Far int32
}
