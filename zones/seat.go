package zones

import (
	"time"

	"github.com/tickmesh/tickmesh/game"
)

// A seat is what the zone knows of one sender, including what is not shown yet.
type seat struct {
	seated  bool
	absent  bool
	lost    bool          // the game has been told of a Disconnect, and of no Reconnect since
	awaited bool          // ticks wait for its input before they are sealed or, in lockstep, run
	through time.Duration // its future actions have no earlier timestamp
	joined  game.Tick     // of its Join
	last    game.Tick     // of its latest entry: a later entry never goes before it
	held    Entry         // its latest input
	uplinks *uplinks      // nil unless the playout delay follows them
}

func (z *Zone) seat(n game.Seat) *seat {
	if n == game.Nobody {
		return &z.backend
	}
	for len(z.seats) <= int(n) {
		z.seats = append(z.seats, seat{})
	}
	return &z.seats[n]
}

// Join seats a player in the next tick. The zone does not wait for a player who joins a running match
// until its first call of Consent, so that loading the state stalls nobody. The arrival is nil, except
// in a match of many zones.
func (z *Zone) Join(j game.Join, ticket uint32, a *Arrival) {
	s := z.seat(j.Seat)
	*s = seat{seated: true, awaited: z.shown == 0, through: z.config.End(z.shown), last: s.last}
	if a != nil {
		s.held = Entry{Seat: j.Seat, Buttons: a.Held.Buttons, Data: a.Held.Data}
	}
	z.enter(s, Entry{Tick: max(z.shown, s.last) + 1, Seat: j.Seat, Kind: Join, Ticket: ticket,
		Player: j.Player, Team: j.Team, Data: j.Data, Arrival: a}, true)
	s.joined = s.last
}

// Leave frees a seat, in the tick after its last action, and returns that tick.
func (z *Zone) Leave(n game.Seat) game.Tick {
	s := z.seat(n)
	s.seated, s.awaited = false, false
	z.enter(s, Entry{Tick: max(z.shown, s.last) + 1, Seat: n, Kind: Leave}, true)
	return s.last
}

// Disconnect tells the game that a player's connection is lost, unless the zone is still waiting for the
// player's input. The next Consent that is up to date tells the game that the player is back.
func (z *Zone) Disconnect(n game.Seat) {
	if s := z.seat(n); s.seated && s.absent && !s.lost {
		s.lost = true
		z.mark(n, Disconnect)
	}
}

// Disconnected says that an earlier epoch has told the game of a player's lost connection.
func (z *Zone) Disconnected(n game.Seat) { z.seat(n).lost = true }

// Consent records that a player's input is complete up to a time: all its actions with timestamps
// before through have been submitted. The client only claims this, so through is clamped to the time
// of its arrival, or with Turns to the end of the next tick.
func (z *Zone) Consent(n game.Seat, through, arrived time.Duration) {
	s := z.seat(n)
	if z.config.Turns {
		s.through = max(s.through, min(through, z.config.End(z.shown+1)))
	} else {
		s.through = max(s.through, min(through, arrived))
		z.noteUplink(s, max(arrived-through, 0))
	}
	if s.awaited || !s.seated {
		return
	}
	if z.config.Turns {
		s.awaited = !s.absent || s.lost || z.completeTick(s) > z.shown
	} else {
		s.awaited = z.lag(s, arrived) < z.config.Timeout/2
	}
	if s.awaited && s.lost {
		s.lost = false
		z.mark(n, Reconnect)
	} else if s.awaited && s.absent {
		z.mark(n, Present)
	}
}

// completeTick returns the last tick for which a seat's input is complete.
func (z *Zone) completeTick(s *seat) game.Tick {
	next := z.config.TickAt(s.through)
	// When the delay is about to fall, a later stamp can give an earlier tick.
	return min(z.pace.Place(next), z.pace.Place(max(next, z.pace.From))) - 1
}

// Confirmed returns the last shown tick for which a seat's input is no guess: none of its actions can
// still go into that tick, or an earlier one. From its Join on, it is never a tick of the seat's last player.
func (z *Zone) Confirmed(n game.Seat) game.Tick {
	s := z.seat(n)
	if !s.seated {
		return z.shown
	}
	return min(max(z.completeTick(s), max(s.last, 1)-1, s.joined, z.sim.sealed), z.shown)
}

// completeForAll returns the last tick, up to a limit, for which every awaited seat's input is complete.
func (z *Zone) completeForAll(limit game.Tick) game.Tick {
	for i := range z.seats {
		if s := &z.seats[i]; s.awaited {
			limit = min(limit, z.completeTick(s))
		}
	}
	return limit
}

// lag returns how long a seat's input has been overdue.
func (z *Zone) lag(s *seat, now time.Duration) time.Duration {
	switch {
	case !z.config.Turns:
		return now - z.config.End(z.completeTick(s)+1)
	case z.completeTick(s) > z.shown:
		return 0
	default:
		return now - z.shownAt
	}
}

// markAbsentees marks players absent once their input is overdue by the timeout. The mark is an entry,
// so every copy of the game releases their controls in the same tick.
func (z *Zone) markAbsentees(now time.Duration) {
	for i := range z.seats {
		if s := &z.seats[i]; s.seated && !s.absent && z.lag(s, now) > z.config.Timeout {
			s.awaited = false
			z.mark(game.Seat(i), Absent)
		}
	}
}

func (z *Zone) mark(n game.Seat, kind Kind) {
	s := z.seat(n)
	s.absent = kind == Absent || kind == Disconnect
	z.enter(s, Entry{Tick: max(z.shown+1, s.last), Seat: n, Kind: kind}, true)
}
