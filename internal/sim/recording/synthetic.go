package recording

import (
	"math/rand/v2"
	"time"
)

const (
	syntheticRate   = 35 // rows a second
	syntheticLength = 2 * time.Minute
)

// Synthetic returns two minutes from a model of a player with keyboard and
// mouse. It is not recorded play. As in recorded play, about half of its rows
// differ from the one before, and a sixth do without the turn.
func Synthetic(seed uint64) *Recording {
	r := rand.New(rand.NewPCG(seed, 0x706c6179))
	// Each control holds its state, and changes with some chance in each row.
	chance := func(p float64) bool { return r.Float64() < p }
	pick := func(values ...int8) int8 { return values[r.IntN(len(values))] }

	rows := make([]Row, syntheticLength/time.Second*syntheticRate)
	var row Row
	var sweep int8 // the mouse's direction, or zero at rest
	for i := range rows {
		row.At = (time.Duration(i) * time.Second / syntheticRate).Round(time.Millisecond)
		if chance(0.10) {
			row.Forward = pick(50, 50, 50, 25, 0, 0, -50)
		}
		if chance(0.10) {
			row.Side = pick(40, 0, 0, -40)
		}
		if row.Fire && chance(0.06) || !row.Fire && chance(0.035) {
			row.Fire = !row.Fire
		}
		if chance(0.12) {
			sweep = pick(-1, 0, 1)
		}
		row.Turn = sweep * pick(1, 1, 1, 1, 1, 2, 2, 5)
		rows[i] = row
	}
	return &Recording{rows, syntheticLength}
}
