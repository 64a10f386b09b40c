package matcher

import (
	"math"
	"math/bits"
	"slices"
)

// rated is an index with its rating.
type rated struct {
	rating float64
	index  int
}

func byRating(a, b rated) int {
	switch {
	case a.rating < b.rating:
		return -1
	case a.rating > b.rating:
		return 1
	}
	return a.index - b.index
}

// radixFrom is the length from which a radix sort is the quicker.
const radixFrom = 256

// sortByRating takes a slice that is in order of index. A comparison sort would take most of a large round's time.
func sortByRating(all []rated) []rated {
	if len(all) < radixFrom {
		slices.SortFunc(all, byRating)
		return all
	}
	next := make([]rated, len(all))
	for shift := 0; shift < 64; shift += 8 {
		var starts [257]int
		for _, t := range all {
			starts[int(t.digit(shift))+1]++
		}
		if slices.Contains(starts[:], len(all)) { // all have the same digit
			continue
		}
		for digit := range 256 {
			starts[digit+1] += starts[digit]
		}
		for _, t := range all {
			digit := t.digit(shift)
			next[starts[digit]] = t
			starts[digit]++
		}
		all, next = next, all
	}
	return all
}

// digit returns a byte of an integer that has the order of the ratings.
func (r rated) digit(shift int) byte {
	b := math.Float64bits(r.rating)
	return byte((b ^ (uint64(int64(b)>>63) | 1<<63)) >> shift)
}

// A class is the tickets of one party size, in order of rating.
type class struct {
	sorted   []rated
	left     int // that have not been removed
	perMatch int // the most that one match can hold
	// up[i] and down[i+1] lead from position i past the tickets that have been removed.
	up, down skips
	// For each 64 ranks in the whole pool: which are of this class, and how many earlier ones are.
	ranks []rankBlock
}

type rankBlock struct {
	own    uint64
	before int
}

// skips is a union-find forest over positions: each points to itself, or toward the next that remains.
type skips []int32

func newSkips(n int) skips {
	s := make(skips, n)
	for i := range s {
		s[i] = int32(i)
	}
	return s
}

func (s skips) find(i int) int {
	for int(s[i]) != i {
		s[i] = s[s[i]]
		i = int(s[i])
	}
	return i
}

// index completes a class that has its tickets, and the bits of its ranks.
func (c *class) index() {
	c.left, c.up, c.down = len(c.sorted), newSkips(len(c.sorted)+1), newSkips(len(c.sorted)+1)
	for i := 1; i < len(c.ranks); i++ {
		c.ranks[i].before = c.ranks[i-1].before + bits.OnesCount64(c.ranks[i-1].own)
	}
}

// position returns how many of the class come before a rank in the whole pool, and whether that is of the class.
func (c *class) position(rank int) (at int, own bool) {
	block, bit := c.ranks[rank/64], uint64(1)<<(rank%64)
	return block.before + bits.OnesCount64(block.own&(bit-1)), block.own&bit != 0
}

func (c *class) remove(rank int) {
	i, _ := c.position(rank)
	c.up[i], c.down[i+1], c.left = int32(i+1), int32(i), c.left-1
}

// neighbours appends the nearest tickets on each side of another, as far as a distance.
func (c *class) neighbours(rank int, rating, within float64, class int, below, above []neighbour) (_, _ []neighbour) {
	at, own := c.position(rank)
	for i, n := c.down.find(at), 0; i > 0 && n < c.perMatch && rating-c.sorted[i-1].rating <= within; i, n = c.down.find(i-1), n+1 {
		below = append(below, neighbour{rating - c.sorted[i-1].rating, c.sorted[i-1].index, class})
	}
	if own {
		at++
	}
	for i, n := c.up.find(at), 0; i < len(c.sorted) && n < c.perMatch && c.sorted[i].rating-rating <= within; i, n = c.up.find(i+1), n+1 {
		above = append(above, neighbour{c.sorted[i].rating - rating, c.sorted[i].index, class})
	}
	return below, above
}
