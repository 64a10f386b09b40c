package matcher

import (
	"math"
	"math/bits"
	"slices"
)

const (
	// maxExact is how many tickets of two teams are divided in every possible way.
	maxExact = 12
	// maxPasses bounds how often each pair of teams is looked at.
	maxPasses = 8
)

// balance moves parties between teams, two teams at a time, so that their total ratings come close.
func balance(tickets []Ticket, teams Teams) {
	for pass, improved := 0, true; improved && pass < maxPasses; pass++ {
		improved = false
		for i := range teams {
			for j := range i {
				divide := swapParties
				if len(teams[i])+len(teams[j]) <= maxExact {
					divide = divideExactly
				}
				improved = divide(tickets, &teams[j], &teams[i]) && len(teams) > 2 || improved
			}
		}
	}
}

func (t Ticket) total() float64 { return t.Rating * float64(t.Size) }

func sum(tickets []Ticket, team []int) (players int, rating float64) {
	for _, i := range team {
		players, rating = players+tickets[i].Size, rating+tickets[i].total()
	}
	return players, rating
}

// divideExactly finds the best division of two teams' parties, and reports whether it is better than theirs.
func divideExactly(tickets []Ticket, a, b *[]int) bool {
	size, ratingA := sum(tickets, *a)
	_, ratingB := sum(tickets, *b)
	if ratingA == ratingB || len(*a)+len(*b) == 2 {
		return false
	}
	both, least, best := slices.Concat(*a, *b), math.Abs(ratingA-ratingB), uint(0)
	for set := uint(1); set < 1<<len(both); set += 2 { // the first party stays
		players, rating := 0, 0.0
		for rest := set; rest != 0; rest &= rest - 1 {
			t := tickets[both[bits.TrailingZeros(rest)]]
			players, rating = players+t.Size, rating+t.total()
		}
		if gap := math.Abs(ratingA + ratingB - 2*rating); players == size && gap < least {
			least, best = gap, set
		}
	}
	if best == 0 {
		return false
	}
	*a, *b = nil, nil
	for i, ticket := range both {
		if best>>i&1 == 1 {
			*a = append(*a, ticket)
		} else {
			*b = append(*b, ticket)
		}
	}
	return true
}

// swapParties exchanges parties of equal size for as long as that helps, and reports whether it did.
func swapParties(tickets []Ticket, a, b *[]int) (improved bool) {
	for range len(*a) {
		_, ratingA := sum(tickets, *a)
		_, ratingB := sum(tickets, *b)
		least, fromA, fromB := math.Abs(ratingA-ratingB), -1, -1
		for i, x := range *a {
			for j, y := range *b {
				gap := math.Abs(ratingA - ratingB - 2*(tickets[x].total()-tickets[y].total()))
				if tickets[x].Size == tickets[y].Size && gap < least {
					least, fromA, fromB = gap, i, j
				}
			}
		}
		if fromA < 0 {
			break
		}
		(*a)[fromA], (*b)[fromB], improved = (*b)[fromB], (*a)[fromA], true
	}
	return improved
}
