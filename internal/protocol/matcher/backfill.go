package matcher

import (
	"math"
	"slices"
	"time"
)

// Vacancy is a running match that asks for players.
type Vacancy struct {
	Rating float64 // the mean of those for whom it was made
	Free   []int   // seats, by team
	Room   int     // in the whole match, which may be less than their sum
}

// Fill puts a ticket on a team of a vacancy.
type Fill struct{ Ticket, Vacancy, Team int }

// emptiest returns the team that is shortest of players, and the largest party that it can take.
func (v *Vacancy) emptiest() (team, room int) {
	most := slices.Max(v.Free)
	return slices.Index(v.Free, most), min(most, v.Room)
}

// Backfill gives each ticket, oldest first, the vacancy with the nearest rating that it tolerates and that allows it.
// It takes the seats off the vacancies.
func Backfill(rules Rules, now time.Duration, tickets []Ticket, vacancies []Vacancy, allows func(ticket, vacancy int) bool) (fills []Fill) {
	all := make([]rated, len(vacancies))
	for i, v := range vacancies {
		all[i] = rated{v.Rating, i}
	}
	slices.SortFunc(all, byRating)
	fitting := map[int][]rated{} // by party size: those that had room for it when last tried
	for i, t := range tickets {
		open, listed := fitting[t.Size]
		if !listed {
			open = slices.Clone(all)
		}
		above, _ := slices.BinarySearchFunc(open, rated{t.Rating, -1}, byRating)
		for below, tolerance := above-1, rules.tolerance(now, t); below >= 0 || above < len(open); {
			at := above
			if above == len(open) || below >= 0 && t.Rating-open[below].rating < open[above].rating-t.Rating {
				at = below
			}
			if math.Abs(open[at].rating-t.Rating) > tolerance {
				break
			}
			v := &vacancies[open[at].index]
			team, room := v.emptiest()
			if room >= t.Size && allows(i, open[at].index) {
				v.Free[team], v.Room = v.Free[team]-t.Size, v.Room-t.Size
				fills = append(fills, Fill{i, open[at].index, team})
				break
			}
			if at == below {
				below--
			} else {
				above++
			}
			if room < t.Size {
				open, above = slices.Delete(open, at, at+1), above-1
			}
		}
		fitting[t.Size] = open
	}
	return fills
}
