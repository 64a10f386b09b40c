package capacity

import "time"

// These are the cost of arena, which stands for a game until that has been measured. A zone's CPU is per second.
const (
	// zoneCost is for a zone's timer and its journal.
	zoneCost = 100 * time.Microsecond
	// packetCost is what a player's packets take in each tick. A client sends at least minPackets a second.
	packetCost = 16 * time.Microsecond
	minPackets = 20
	// A tick takes seatCost for each player, and pairCost for each player that it sees, up to maxSeen.
	seatCost = 4 * time.Microsecond
	pairCost = 500 * time.Nanosecond
	maxSeen  = 64
	// maxStretch bounds how far a measurement is scaled up. With few players, most of a tick's cost is the game's own.
	maxStretch = 4
)

// Kind is what zones must share for the cost of one to say something of another's.
type Kind struct {
	Game, Version, Mode string
	Tick                time.Duration
}

func (k Kind) rate() int { return int(time.Second / max(k.Tick, time.Millisecond)) }

// overhead returns what a zone takes outside its ticks.
func (k Kind) overhead(players int) time.Duration {
	return zoneCost + time.Duration(players*max(k.rate(), minPackets))*packetCost
}

// A sample is what the ticks of some running zones take.
type sample struct {
	zones, players int // an empty zone counts as having one
	ticks          time.Duration
}

func (s sample) with(z *zone) sample {
	return sample{s.zones + 1, s.players + max(z.Playing, 1), s.ticks + z.Ticks}
}

// forPlayers returns what a zone's ticks take for so many players, beside the game's own work.
func (k Kind) forPlayers(players int) time.Duration {
	steps := players * k.rate()
	return time.Duration(steps)*seatCost + time.Duration(steps*min(players, maxSeen))*pairCost
}

// estimate returns the CPU that a zone will need with so many players, given a sample of its kind, which may be empty.
func (k Kind) estimate(s sample, players int) time.Duration {
	ticks := k.forPlayers(players)
	if s.zones > 0 {
		each, stretch := s.ticks/time.Duration(s.zones), float64(max(players, 1)*s.zones)/float64(s.players)
		scaled := time.Duration(float64(each) * min(stretch, maxStretch))
		switch {
		case stretch < 1: // a smaller zone saves the work for the players that it lacks, but perhaps none of the game's own
			ticks = max(scaled, each-k.forPlayers(s.players/s.zones)+ticks)
		case stretch <= maxStretch || scaled > ticks:
			ticks = scaled
		}
	}
	return ticks + k.overhead(players)
}
