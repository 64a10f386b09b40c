package recording

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	ms     = time.Millisecond
	header = "t_ms,forward,side,turn,fire\n"
	sample = header + "0,50,0,0,0\n30,25,-40,-128,1\n60,0,24,3,TRUE\n"
)

func TestPlayLoops(t *testing.T) {
	path := filepath.Join(t.TempDir(), "play.csv")
	if err := os.WriteFile(path, []byte(sample), 0o600); err != nil {
		t.Fatal(err)
	}
	r, err := Load(path)
	if err != nil || r.Length() != 90*ms {
		t.Fatalf("got %v, %v", r, err)
	}
	for _, offset := range []time.Duration{40 * ms, 130 * ms, -50 * ms} {
		c := r.Play(offset)
		for _, want := range []Row{{0, 25, -40, -128, true}, {20 * ms, 0, 24, 3, true}, {50 * ms, 50, 0, 0, false}, {80 * ms, 25, -40, -128, true}} {
			if got := c.Next(); got != want {
				t.Fatalf("from %v: got %+v, want %+v", offset, got, want)
			}
		}
	}
}

func TestBadCells(t *testing.T) {
	for row, column := range map[string]string{
		"-1,0,0,0,0": "t_ms", "0,51,0,0,0": "forward", "0,0,,0,0": "side", "0,0,0,128,0": "turn", "0,0,0,0,2": "fire",
	} {
		if _, err := read("f.csv", strings.NewReader(header+row)); err == nil || !strings.HasPrefix(err.Error(), "f.csv:2: "+column) {
			t.Errorf("%s: got %v", row, err)
		}
	}
}

func TestSyntheticChangesLikeAPlayer(t *testing.T) {
	for seed := range uint64(20) {
		rows := Synthetic(seed).rows
		if !slices.Equal(rows, Synthetic(seed).rows) || slices.Equal(rows, Synthetic(seed+1).rows) {
			t.Fatalf("seed %d does not decide the play", seed)
		}
		var changed, keys float64
		for i, row := range rows[1:] {
			last := rows[i]
			row.At = last.At
			if row != last {
				changed += 1 / float64(len(rows))
			}
			row.Turn = last.Turn
			if row != last {
				keys += 1 / float64(len(rows))
			}
		}
		if changed < 0.42 || changed > 0.57 || keys < 0.14 || keys > 0.20 {
			t.Errorf("seed %d: %.2f of rows change, %.2f without the turn", seed, changed, keys)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(sample, int64(40*ms))
	f.Fuzz(func(t *testing.T, text string, offset int64) {
		r, err := read("f.csv", strings.NewReader(text))
		if err != nil {
			return
		}
		c, last := r.Play(time.Duration(offset)), time.Duration(-1)
		for range 2*len(r.rows) + 1 {
			at := c.Next().At
			if at <= last {
				t.Fatalf("%v after %v", at, last)
			}
			last = at
		}
	})
}
