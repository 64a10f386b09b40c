// Package matcher chooses who plays with whom. It is a set of pure functions: the time and the waiting tickets come
// in, and teams come out.
//
// Each ticket in turn, oldest first, looks for the closest ratings that fill all teams exactly. It looks only at its
// few nearest neighbours of each party size, so a round takes one radix sort, and a constant time for each ticket.
package matcher

import (
	"cmp"
	"slices"
	"time"
)

// Rules is what a pool's matches look like.
type Rules struct {
	Teams, TeamSize int
	// The highest and the lowest rating of a match may differ by Spread, plus Widening for each second that its
	// oldest ticket has waited, up to MaxSpread.
	Spread, Widening, MaxSpread float64
}

// Ticket is a party that waits. A slice of them is in order of arrival, and results are indices into it.
type Ticket struct {
	Size    int     // from 1 to TeamSize
	Rating  float64 // the mean of its players'
	Entered time.Duration
}

// Teams is one match: for each team, its tickets.
type Teams [][]int

func (r Rules) tolerance(now time.Duration, t Ticket) float64 {
	return min(r.Spread+float64(r.Widening*max(now-t.Entered, 0).Seconds()), r.MaxSpread)
}

// Match returns up to limit matches, in the order of their oldest tickets. Each ticket is in at most one.
func Match(rules Rules, now time.Duration, tickets []Ticket, limit int) (matches []Teams) {
	s := newSearch(rules, tickets)
	for i := 0; i < len(tickets) && len(matches) < limit && s.players >= rules.Teams*rules.TeamSize; i++ {
		if s.taken[i] {
			continue
		}
		if teams := s.around(i, rules.tolerance(now, tickets[i])); teams != nil {
			balance(tickets, teams)
			matches = append(matches, teams)
		}
	}
	return matches
}

// A search is one round's index of the tickets that are not matched yet.
type search struct {
	tickets []Ticket
	rank    []int // of each, by rating
	taken   []bool
	players int
	classes []class // by party size, largest first
	classOf []int   // by party size
	packer  packer

	below, above []neighbour // of the current ticket, nearest first
	counts       []int
}

// A neighbour is a ticket that may share a match with the current one.
type neighbour struct {
	distance      float64
	ticket, class int
}

func newSearch(rules Rules, tickets []Ticket) *search {
	s := &search{tickets: tickets, rank: make([]int, len(tickets)), taken: make([]bool, len(tickets)), classOf: make([]int, rules.TeamSize+1)}
	all, parties := make([]rated, len(tickets)), make([]int, rules.TeamSize+1)
	for i, t := range tickets {
		all[i], s.players = rated{t.Rating, i}, s.players+t.Size
		parties[t.Size]++
	}
	var sizes []int
	for size := rules.TeamSize; size > 0; size-- {
		if parties[size] > 0 {
			s.classOf[size], sizes = len(sizes), append(sizes, size)
			s.classes = append(s.classes, class{sorted: make([]rated, 0, parties[size]), perMatch: rules.Teams * (rules.TeamSize / size),
				ranks: make([]rankBlock, len(tickets)/64+1)})
		}
	}
	for rank, t := range sortByRating(all) {
		c := &s.classes[s.classOf[tickets[t.index].Size]]
		c.sorted, s.rank[t.index] = append(c.sorted, t), rank
		c.ranks[rank/64].own |= 1 << (rank % 64)
	}
	for i := range s.classes {
		s.classes[i].index()
	}
	s.packer, s.counts = newPacker(rules, sizes), make([]int, len(sizes))
	return s
}

// around takes a match that has a ticket, and the narrowest range of ratings; or returns nil if that is too wide.
func (s *search) around(ticket int, tolerance float64) Teams {
	own := s.classOf[s.tickets[ticket].Size]
	if !s.mayFit(own) {
		return nil
	}
	s.gather(ticket, tolerance)
	below, above, found := s.narrowest(own, tolerance)
	if !found {
		return nil
	}
	chosen := slices.Concat(s.below[:below], s.above[:above])
	slices.SortFunc(chosen, func(a, b neighbour) int { return cmp.Compare(a.ticket, b.ticket) })
	clear(s.counts)
	for _, n := range chosen {
		s.counts[n.class]++
	}
	teams := s.packer.pack(own, s.counts)
	for _, team := range teams {
		for place, class := range team {
			team[place] = ticket // the first place is its own
			if s.taken[ticket] {
				i := slices.IndexFunc(chosen, func(n neighbour) bool { return n.class == class && !s.taken[n.ticket] })
				team[place] = chosen[i].ticket
			}
			s.take(team[place], class)
		}
	}
	return teams
}

// mayFit rules out a party size for which the whole pool has no match, whatever the ratings.
func (s *search) mayFit(own int) bool {
	for i := range s.classes {
		others := s.classes[i].left
		if i == own {
			others--
		}
		s.counts[i] = min(others, s.classes[i].perMatch)
	}
	return s.packer.fits(own, s.counts) != impossible
}

// gather finds, on each side of a ticket, as many of each party size as one match can hold. Any match with a ticket
// from further away could have one of these in its place.
func (s *search) gather(ticket int, tolerance float64) {
	s.below, s.above = s.below[:0], s.above[:0]
	for i := range s.classes {
		s.below, s.above = s.classes[i].neighbours(s.rank[ticket], s.tickets[ticket].Rating, tolerance, i, s.below, s.above)
	}
	nearest := func(a, b neighbour) int {
		if a.distance != b.distance {
			return cmp.Compare(a.distance, b.distance)
		}
		return a.ticket - b.ticket
	}
	slices.SortFunc(s.below, nearest)
	slices.SortFunc(s.above, nearest)
}

// narrowest returns how many neighbours on each side hold the best match. More on one side never need more on the
// other, so one pass finds it.
func (s *search) narrowest(own int, tolerance float64) (bestBelow, bestAbove int, found bool) {
	clear(s.counts)
	for _, n := range s.above {
		s.counts[n.class]++
	}
	reach := func(side []neighbour) float64 {
		if len(side) == 0 {
			return 0
		}
		return side[len(side)-1].distance
	}
	for below, above := 0, len(s.above); ; {
		width := reach(s.below[:below]) + reach(s.above[:above])
		narrow := width <= tolerance
		fits := narrow && s.packer.fits(own, s.counts) == possible
		if fits {
			bestBelow, bestAbove, found, tolerance = below, above, true, width
		}
		switch shrink := fits || !narrow; {
		case shrink && above > 0:
			above--
			s.counts[s.above[above].class]--
		case !shrink && below < len(s.below):
			s.counts[s.below[below].class]++
			below++
		default:
			return bestBelow, bestAbove, found
		}
	}
}

func (s *search) take(ticket, class int) {
	s.taken[ticket], s.players = true, s.players-s.tickets[ticket].Size
	s.classes[class].remove(s.rank[ticket])
}
