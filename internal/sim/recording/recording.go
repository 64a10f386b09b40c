// Package recording replays a player's controls from a CSV file, or from a model.
package recording

import (
	"cmp"
	"io"
	"math"
	"os"
	"sort"
	"time"

	"github.com/tickmesh/tickmesh/internal/encoding/table"
)

// maxMove is a run, forward or sideways.
const maxMove = 50

// Row is the state of the controls from a time on.
type Row struct {
	At      time.Duration // from the start of play
	Forward int8          // 25 walks, 50 runs
	Side    int8          // positive is right; 24 walks, 40 runs
	Turn    int8          // in this row, in 1/256 of a circle; positive is left
	Fire    bool
}

// Recording is a stretch of play. It never changes, so bots may share it.
type Recording struct {
	rows   []Row
	length time.Duration
}

// Load reads a file with the columns t_ms, forward, side, turn and fire.
func Load(path string) (*Recording, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return read(path, f)
}

func read(name string, in io.Reader) (*Recording, error) {
	var timeline table.Timeline
	var rows []Row
	err := table.Read(name, in, []string{"t_ms", "forward", "side", "turn", "fire"}, func(r table.Row) error {
		forward, errForward := r.Int("forward", -maxMove, maxMove)
		side, errSide := r.Int("side", -maxMove, maxMove)
		turn, errTurn := r.Int("turn", math.MinInt8, math.MaxInt8)
		fire, errFire := r.Bool("fire")
		if err := cmp.Or(timeline.Add(r), errForward, errSide, errTurn, errFire); err != nil {
			return err
		}
		rows = append(rows, Row{timeline.Times[len(rows)], int8(forward), int8(side), int8(turn), fire})
		return nil
	})
	if err != nil {
		return nil, err
	}
	return &Recording{rows, timeline.Length()}, nil
}

// Length returns the time of one loop.
func (r *Recording) Length() time.Duration { return r.length }

// Play starts at an offset into the recording, which may be beyond its length.
// The first row is the one in force there, with an At of zero.
func (r *Recording) Play(offset time.Duration) *Cursor {
	offset = (offset%r.length + r.length) % r.length
	after := sort.Search(len(r.rows), func(i int) bool { return r.rows[i].At > offset })
	return &Cursor{recording: r, next: after - 1, shift: -offset}
}

// Cursor is one player's place in a recording.
type Cursor struct {
	recording *Recording
	next      int
	shift     time.Duration
}

// Next returns the next row, changed or not. It loops for ever, and At always rises.
func (c *Cursor) Next() Row {
	row := c.recording.rows[c.next]
	row.At = max(row.At+c.shift, 0)
	c.next++
	if c.next == len(c.recording.rows) {
		c.next, c.shift = 0, c.shift+c.recording.length
	}
	return row
}

// LoadAll reads files, or with none returns the model's play for a seed.
func LoadAll(paths []string, seed uint64) (all []*Recording, err error) {
	if len(paths) == 0 {
		return []*Recording{Synthetic(seed)}, nil
	}
	all = make([]*Recording, len(paths))
	for i := 0; i < len(paths) && err == nil; i++ {
		all[i], err = Load(paths[i])
	}
	return all, err
}
