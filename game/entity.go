package game

import (
	"fmt"
	"time"
)

const (
	// MaxSeats is the most seats that a zone has.
	MaxSeats = 256
	// MaxEntities is the most entities that a view may hold.
	MaxEntities = 1 << 14
	// EntityFields is how many fields of an entity are the game's own.
	EntityFields = 6
)

// Viewer is a State that can describe itself as a table of entities. With it, backends and
// spectators follow a match without running the game, and the match can use state replication.
type Viewer interface {
	// View appends the entities to dst, in rising order of ID. It must not change the state.
	View(dst []Entity) []Entity
}

// EntityID names an entity for as long as it exists. Small numbers are cheaper to send. An ID that
// does not depend on what other players do survives a rollback, and so is drawn more smoothly.
type EntityID uint32

// Vec is a vector in the game's own unit of length. A flat game leaves Z at zero.
type Vec struct{ X, Y, Z int32 }

// Entity is one object in the world, in quantized integers. Delta compression makes zero or unchanged
// fields almost free to send. Extras holds what does not fit.
type Entity struct {
	ID    EntityID
	Kind  uint16 // the game's own numbering
	Owner Seat   // or Nobody

	// Dead reckoning adds Acc to Vel in each tick, and then Vel to Pos.
	Pos, Vel, Acc Vec
	Angle         Angle // where it faces

	// Teleports must change when the entity jumps, or its ID is reused. Clients then skip
	// interpolation, and draw it in its new place at once.
	Teleports uint8
	// Priority decides which entities go first when a packet is full. A waiting entity gains Priority+1
	// for each update that it misses.
	Priority uint8
	// Fields are the game's own, such as health. Every change is sent, so keep countdowns out.
	Fields [EntityFields]int32

	// Avatar marks the one entity that the Owner's controls move. Its owner always gets its exact
	// state.
	Avatar bool
	// Everywhere exempts the entity from the game's Interest, as for a scoreboard. It is not seen
	// from other zones.
	Everywhere bool
	// Secret hides the entity from spectators, and from every player who is not in SeenBy.
	Secret bool
	SeenBy Seats
}

// VisibleTo reports whether the player in a seat may see e. A spectator is Nobody.
func (e *Entity) VisibleTo(s Seat) bool { return !e.Secret || e.SeenBy.Has(s) }

// OwnedBy reports whether e belongs to the player in a seat. Nobody owns nothing.
func (e *Entity) OwnedBy(s Seat) bool { return e.Owner == s && s != Nobody }

// AvatarOf reports whether e is what the player in a seat controls.
func (e *Entity) AvatarOf(s Seat) bool { return e.Avatar && e.OwnedBy(s) }

// Coast extrapolates e by n ticks of dead reckoning. Like all int32 arithmetic, it wraps around.
func (e *Entity) Coast(n uint16) {
	t := int32(n)
	sum := int32(int64(n) * (int64(n) + 1) / 2)
	e.Pos.X += e.Vel.X*t + e.Acc.X*sum
	e.Pos.Y += e.Vel.Y*t + e.Acc.Y*sum
	e.Pos.Z += e.Vel.Z*t + e.Acc.Z*sum
	e.Vel.X += e.Acc.X * t
	e.Vel.Y += e.Acc.Y * t
	e.Vel.Z += e.Acc.Z * t
}

// CheckView returns an error if a view is too long, or not in rising order of ID.
func CheckView(view []Entity) error {
	if len(view) > MaxEntities {
		return fmt.Errorf("the view has %d entities, and the limit is %d", len(view), MaxEntities)
	}
	for i := 1; i < len(view); i++ {
		switch a, b := view[i-1].ID, view[i].ID; {
		case a == b:
			return fmt.Errorf("the view has entity %d twice", a)
		case a > b:
			return fmt.Errorf("the view is not sorted by ID: %d comes before %d", a, b)
		}
	}
	return nil
}

// Seats is a set of seats, one bit each.
type Seats [MaxSeats / 64]uint64

// Add puts a seat in the set. Nobody, like any seat past MaxSeats, is never in a set.
func (s *Seats) Add(seat Seat) {
	if seat < MaxSeats {
		s[seat/64] |= 1 << (seat % 64)
	}
}

// Has reports whether a seat is in the set.
func (s *Seats) Has(seat Seat) bool { return seat < MaxSeats && s[seat/64]>>(seat%64)&1 != 0 }

// Reckoning tunes dead reckoning. The gateway and the client both extrapolate an entity, and it is
// resent only when the error exceeds these limits. The zero value sends every deviation.
type Reckoning struct {
	// Threshold is the error of position, on any axis, that is tolerated.
	Threshold int32
	// Turn is the error of Angle that is tolerated.
	Turn Angle
	// Heartbeat is how long a tolerated error may last, and how often a moving entity is sent
	// anyway. Zero means 1 s.
	Heartbeat time.Duration
	// Horizon is how far a client extrapolates when updates are missing. Zero means 250 ms.
	Horizon time.Duration
}
