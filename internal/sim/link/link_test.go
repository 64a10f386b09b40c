package link

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	ms     = time.Millisecond
	header = "t_ms,up_ms,down_ms\n"
)

func parse(t *testing.T, specOrFile string) *Link {
	t.Helper()
	l, err := Parse(specOrFile)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func recorded(t *testing.T, rows string) *Link {
	path := filepath.Join(t.TempDir(), "loss=high.csv")
	if err := os.WriteFile(path, []byte(header+rows), 0o600); err != nil {
		t.Fatal(err)
	}
	return parse(t, path)
}

func TestModel(t *testing.T) {
	l := parse(t, "rtt=60ms, Jitter=5ms,loss=10%,dup=5%")
	const n = 50000
	run := func(seed uint64, dir Direction) (all []time.Duration, copies [3]float64) {
		p := l.Path(seed, 0)
		for range n {
			before := len(all)
			all = p.Delays(dir, 0, all)
			copies[len(all)-before] += 1.0 / n
		}
		return all, copies
	}
	all, copies := run(1, Up)
	if math.Abs(copies[0]-0.1) > 0.005 || math.Abs(copies[2]-0.045) > 0.005 {
		t.Errorf("shares with 0, 1 and 2 copies: %v", copies)
	}
	if low, high := slices.Min(all), slices.Max(all); low < 25*ms || low > 26*ms || high < 34*ms || high > 35*ms {
		t.Errorf("delays from %v to %v", low, high)
	}
	again, _ := run(1, Up)
	down, _ := run(1, Down)
	other, _ := run(2, Up)
	if !slices.Equal(all, again) || slices.Equal(all, down) || slices.Equal(all, other) {
		t.Error("seed and direction do not decide the delays")
	}
}

func TestBadLinks(t *testing.T) {
	for spec, want := range map[string]string{
		"": "neither", "60ms": "neither", "missing.csv": "missing.csv", "ping=1ms": `"ping"`,
		"rtt=60": "rtt is", "rtt=-1ms": "rtt is", "rtt=1h": "up to", "rtt=1ms,rtt=2ms": "twice",
		"loss=0.1": "percentage", "dup=101%": "dup is", "loss=NaN%": "loss is", "rtt=6ms,jitter=5ms": "at least 10ms",
	} {
		if _, err := Parse(spec); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", spec, err, want)
		}
	}
	for rows, want := range map[string]string{"0,1,1\n5,1,-1": "f.csv:3: down_ms", "0,,1\n5,,1": "f.csv: the column up_ms is empty"} {
		if _, err := readTrace("f.csv", strings.NewReader(header+rows)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestRecordedLoss(t *testing.T) {
	l := recorded(t, "0,10,11\n100,,12\n210,20,21\n300,,\n5400,30,31\n5500,10,11\n5600,10,11\n")
	if l.Length() != 5700*ms {
		t.Fatalf("lasts %v", l.Length())
	}
	for _, c := range []struct {
		why      string
		dir      Direction
		at, want int // milliseconds; -1 is lost
	}{
		{"a row holds", Up, 99, 10},
		{"a loss holds until a row that is on time", Up, 209, -1},
		{"the other direction is its own", Down, 150, 12},
		{"a loss before a gap lasts a step", Down, 399, -1},
		{"the gap is no outage", Down, 400, 31},
		{"it loops", Up, 5700 + 250, 20},
	} {
		var want []time.Duration
		if c.want >= 0 {
			want = append(want, time.Duration(c.want)*ms)
		}
		if got := l.Path(0, time.Second).Delays(c.dir, time.Duration(c.at)*ms-time.Second, nil); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", c.why, got, want)
		}
	}
}

func TestStallReleasesLateAndInOrder(t *testing.T) {
	p := recorded(t, "0,10,10\n1000,2010,10\n2000,1010,10\n3000,10,10\n").Path(0, 0)
	for at := time.Duration(0); at < 4*time.Second; at += 7 * ms {
		want := at + 10*ms
		if at >= time.Second {
			want = max(want, 3010*ms)
		}
		if got := p.Delays(Up, at, nil); len(got) != 1 || at+got[0] != want {
			t.Fatalf("sent at %v with delays %v, want it there at %v", at, got, want)
		}
	}
}

func FuzzLink(f *testing.F) {
	f.Add("rtt=60ms,jitter=5ms,loss=1%,dup=1%", int64(0))
	f.Add(header+"0,10,3\n50,,\n100,900.5,\n150,,\n5000,1,\n", int64(time.Second))
	f.Fuzz(func(t *testing.T, text string, at int64) {
		l, err := readTrace("f.csv", strings.NewReader(text))
		if err != nil {
			l = new(Link)
			if l.model, err = parseModel(text); err != nil {
				return
			}
		}
		p := l.Path(1, time.Duration(at))
		for _, d := range p.Delays(Up, time.Duration(at), p.Delays(Down, 0, nil)) {
			if d < 0 || d > maxDelay {
				t.Fatalf("a delay of %v", d)
			}
		}
	})
}
