package game

// Admission says who may join a running match. It holds until the game changes it.
type Admission uint8

// The zero Admission changes nothing.
const (
	// Open lets backends add players while there is a free seat. A match begins open.
	Open Admission = iota + 1
	// Closed refuses new players. Those who hold a seat can still connect.
	Closed
	// Backfill is Open, and also asks the matchmaking queue that made the match to fill its free seats.
	Backfill
)

// MaxReason is the most bytes of the reason for a removal, or for the refusal of a join.
const MaxReason = 256

// Removal is a player whom the game takes out of the match.
type Removal struct {
	Seat Seat
	// Reason is shown to the player. It is cut to MaxReason bytes.
	Reason string
	// Ban keeps the player from joining this match again.
	Ban bool
}

// Remove takes a player out of the match once this tick is sealed. A later step has the seat in Leaves.
func (s *Step) Remove(r Removal) { s.Removals = append(s.Removals, r) }
