package matcher

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

const now = time.Minute

func usual(teams, size int) Rules {
	return Rules{Teams: teams, TeamSize: size, Spread: 100, Widening: 20, MaxSpread: math.Inf(1)}
}

// crowd makes tickets that have arrived over a time, up to now.
func crowd(r *rand.Rand, n, largest int, deviation float64, over time.Duration) (tickets []Ticket) {
	for i := range n {
		tickets = append(tickets, Ticket{Size: 1 + r.IntN(1+r.IntN(largest)), Rating: math.Round(1500 + deviation*r.NormFloat64()),
			Entered: now - over + over*time.Duration(i)/time.Duration(n)})
	}
	return tickets
}

func width(tickets []Ticket, chosen []int) float64 {
	low, high := math.Inf(1), math.Inf(-1)
	for _, i := range chosen {
		low, high = min(low, tickets[i].Rating), max(high, tickets[i].Rating)
	}
	return high - low
}

// everyMatch tries each way to put some tickets on the teams, and gives a function those that fill all teams.
func everyMatch(rules Rules, tickets []Ticket, among []int, each func(Teams)) {
	teams, room := make(Teams, rules.Teams), slices.Repeat([]int{rules.TeamSize}, rules.Teams)
	var place func(rest []int)
	place = func(rest []int) {
		if slices.Max(room) == 0 {
			each(teams)
			return
		}
		if len(rest) == 0 {
			return
		}
		for t := range teams {
			if size := tickets[rest[0]].Size; size <= room[t] {
				teams[t], room[t] = append(teams[t], rest[0]), room[t]-size
				place(rest[1:])
				teams[t], room[t] = teams[t][:len(teams[t])-1], room[t]+size
			}
			if len(teams[t]) == 0 { // the empty teams are alike
				break
			}
		}
		place(rest[1:])
	}
	place(among)
}

func gap(tickets []Ticket, teams Teams) float64 {
	var totals []float64
	for _, team := range teams {
		_, total := sum(tickets, team)
		totals = append(totals, total)
	}
	return slices.Max(totals) - slices.Min(totals)
}

// checkRules demands full teams, each ticket at most once, and a spread that the oldest ticket tolerates.
func checkRules(t *testing.T, rules Rules, tickets []Ticket, matches []Teams) {
	t.Helper()
	seen := map[int]bool{}
	for _, teams := range matches {
		all := slices.Concat(teams...)
		if w := width(tickets, all); len(teams) != rules.Teams || w > rules.tolerance(now, tickets[slices.Min(all)]) {
			t.Fatalf("%v has a spread of %v under %+v", teams, w, rules)
		}
		for _, team := range teams {
			if players, _ := sum(tickets, team); players != rules.TeamSize {
				t.Fatalf("a team of %v has %d players under %+v", teams, players, rules)
			}
		}
		for _, i := range all {
			if seen[i] {
				t.Fatalf("ticket %d is matched twice", i)
			}
			seen[i] = true
		}
	}
}

// Exhaustive search says which ticket is the oldest that can be matched, how narrowly, and how evenly.
func TestMatchesAgreeWithExhaustiveSearch(t *testing.T) {
	made := 0
	for seed := range uint64(1500) {
		r := rand.New(rand.NewPCG(seed, 0))
		rules := usual(1+r.IntN(3), 1+r.IntN(4))
		tickets := crowd(r, 1+r.IntN(10), rules.TeamSize, []float64{0, 2, 100, 400}[r.IntN(4)], time.Duration(r.IntN(20))*time.Second)
		matches := Match(rules, now, tickets, math.MaxInt)
		checkRules(t, rules, tickets, matches)
		var left []int
		for i := range tickets {
			left = append(left, i)
		}
		for _, got := range append(matches, nil) {
			oldest, narrowest := math.MaxInt, math.Inf(1)
			everyMatch(rules, tickets, left, func(teams Teams) {
				all := slices.Concat(teams...)
				if first, w := slices.Min(all), width(tickets, all); w <= rules.tolerance(now, tickets[first]) && (first < oldest || first == oldest && w < narrowest) {
					oldest, narrowest = first, w
				}
			})
			all := slices.Concat(got...)
			if got == nil && oldest == math.MaxInt {
				break
			}
			if got == nil || slices.Min(all) != oldest || width(tickets, all) != narrowest {
				t.Fatalf("seed %d: got %v, and ticket %d has a match with a spread of %v", seed, got, oldest, narrowest)
			}
			everyMatch(rules, tickets, all, func(teams Teams) {
				if rules.Teams == 2 && gap(tickets, teams) < gap(tickets, got) {
					t.Fatalf("seed %d: %v is more even than %v", seed, teams, got)
				}
			})
			left, made = slices.DeleteFunc(left, func(i int) bool { return slices.Contains(all, i) }), made+1
		}
	}
	if made < 1000 {
		t.Errorf("only %d matches were compared", made)
	}
}

func TestLargeMatchesAreFullAndEven(t *testing.T) {
	for _, c := range []struct{ teams, size, largest int }{{2, 50, 6}, {25, 4, 2}, {25, 4, 4}, {100, 1, 1}, {2, 128, 128}, {4, 16, 5}, {1, 256, 9}} {
		rules := usual(c.teams, c.size)
		tickets := crowd(rand.New(rand.NewPCG(1, 0)), 2000, c.largest, 200, 10*time.Second)
		matches := Match(rules, now, tickets, math.MaxInt)
		checkRules(t, rules, tickets, matches)
		var gaps, widths float64
		for _, teams := range matches {
			gaps, widths = gaps+gap(tickets, teams)/float64(c.size), widths+width(tickets, slices.Concat(teams...))
		}
		// A party that is a whole team cannot be evened out.
		if len(matches) < 5 || c.largest < c.size && gaps > widths/2 {
			t.Errorf("%+v: %d matches, whose teams' means differ by %.0f in all, and their players by %.0f", c, len(matches), gaps, widths)
		}
	}
}

func TestTheRadixSortAgreesWithComparison(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 0))
	var all []rated
	for i := range 4 * radixFrom {
		all = append(all, rated{[]float64{float64(r.IntN(9) - 4), 1e9 * r.NormFloat64(), r.NormFloat64()}[i%3], i})
	}
	if want := slices.SortedFunc(slices.Values(all), byRating); !slices.Equal(sortByRating(all), want) {
		t.Error("the orders differ")
	}
}

func TestTheSpreadWidensWithWaitingUpToItsLimit(t *testing.T) {
	rules, pair := usual(2, 1), []Ticket{{1, 1000, 0}, {1, 1300, 9 * time.Second}}
	if Match(rules, 9900*time.Millisecond, pair, 1) != nil || Match(rules, 10*time.Second, pair, 1) == nil {
		t.Error("a difference of 300 is not first tolerated after 10 s")
	}
	rules.MaxSpread = 299
	if Match(rules, time.Hour, pair, 1) != nil {
		t.Error("the spread has passed its limit")
	}
}

// A steady stream of players near 1500 could fill every match by itself.
func TestNoTicketStarvesInAStreamOfEasierOnes(t *testing.T) {
	for _, odd := range []Ticket{{Size: 1, Rating: 2500}, {Size: 2, Rating: 1500}, {Size: 3, Rating: 700}, {Size: 4, Rating: 1500}, {Size: 5, Rating: 2000}} {
		r, rules, waiting := rand.New(rand.NewPCG(2, 0)), usual(2, 5), []Ticket{odd}
		due := time.Duration((math.Abs(odd.Rating-1500)/rules.Widening + 2) * float64(time.Second))
		for at := time.Duration(0); len(waiting) > 0 && waiting[0] == odd; at += 100 * time.Millisecond {
			if at > due {
				t.Fatalf("%+v still waits after %v", odd, at)
			}
			waiting = append(waiting, Ticket{1, 1480 + 40*r.Float64(), at})
			for _, teams := range Match(rules, at, waiting, math.MaxInt) {
				for _, i := range slices.Concat(teams...) {
					waiting[i].Size = 0
				}
			}
			waiting = slices.DeleteFunc(waiting, func(t Ticket) bool { return t.Size == 0 })
		}
	}
}

func TestBackfillAgreesWithALinearSearch(t *testing.T) {
	filled := 0
	for seed := range uint64(500) {
		r := rand.New(rand.NewPCG(seed, 1))
		rules := usual(2, 4)
		tickets := crowd(r, r.IntN(30), 4, 300, 10*time.Second)
		var vacancies, model []Vacancy
		for range r.IntN(12) {
			v := Vacancy{Rating: 1000 + 1000*r.Float64(), Free: []int{r.IntN(5), r.IntN(3)}, Room: r.IntN(7)}
			vacancies, model = append(vacancies, v), append(model, Vacancy{v.Rating, slices.Clone(v.Free), v.Room})
		}
		allows := func(ticket, vacancy int) bool { return (ticket+vacancy)%4 != 0 }
		var want []Fill
		for i, ticket := range tickets {
			best, nearest := -1, rules.tolerance(now, ticket)
			for j, v := range model {
				if d := math.Abs(v.Rating - ticket.Rating); d <= nearest && allows(i, j) && ticket.Size <= min(v.Room, slices.Max(v.Free)) {
					best, nearest = j, d
				}
			}
			if best >= 0 {
				v := &model[best]
				team := slices.Index(v.Free, slices.Max(v.Free))
				v.Free[team], v.Room, want = v.Free[team]-ticket.Size, v.Room-ticket.Size, append(want, Fill{i, best, team})
			}
		}
		if got := Backfill(rules, now, tickets, vacancies, allows); !slices.Equal(got, want) {
			t.Fatalf("seed %d: got %v, want %v", seed, got, want)
		}
		filled += len(want)
	}
	if filled < 500 {
		t.Errorf("only %d seats were compared", filled)
	}
}

// BenchmarkRound times one round of 3 v 3. Each size's "x" is its time over that of a tenth of the tickets.
func BenchmarkRound(b *testing.B) {
	for _, c := range []struct {
		name  string
		alter func(i int, t *Ticket)
	}{
		{"all-match", func(int, *Ticket) {}},
		{"too-far-apart", func(i int, t *Ticket) { t.Rating = float64(uint32(i)*2654435761) * 100 }},
		{"pairs-only", func(_ int, t *Ticket) { t.Size = 2 }},
	} {
		var before float64
		for _, n := range []int{1000, 10_000, 100_000} {
			// Small rounds take turns, so that the processor cannot learn one of them by heart.
			crowds := make([][]Ticket, 100_000/n)
			for seed := range crowds {
				crowds[seed] = crowd(rand.New(rand.NewPCG(uint64(seed), 2)), n, 3, 300, 10*time.Second)
				for i := range crowds[seed] {
					c.alter(seed*n+i, &crowds[seed][i])
				}
			}
			b.Run(fmt.Sprintf("%s/%d", c.name, n), func(b *testing.B) {
				for i := 0; b.Loop(); i++ {
					Match(usual(2, 3), now, crowds[i%len(crowds)], math.MaxInt)
				}
				took := b.Elapsed().Seconds() / float64(b.N)
				if before > 0 {
					b.ReportMetric(took/before, "x")
				}
				before = took
			})
		}
	}
}
