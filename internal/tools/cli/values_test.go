package cli

import (
	"fmt"
	"testing"
	"time"
)

func FuzzDuration(f *testing.F) {
	f.Add("1w 2.5 days 3H")
	f.Add("-1h30m")
	f.Fuzz(func(t *testing.T, text string) {
		got, err := parseDuration(text)
		if want, goErr := time.ParseDuration(text); goErr == nil && (err != nil || got != want) || goErr != nil && got < 0 {
			t.Errorf("%q is %v (%v)", text, got, err)
		}
	})
}

// What --check prints must be read as the same value.
func FuzzValues(f *testing.F) {
	for _, text := range []string{"07450", "0x10", "1_000", "Warning", "info+2", "4GiB", "1.5 MB", "1.024MB"} {
		f.Add(text)
	}
	parseSize := func(text string) (s size, err error) { err = s.UnmarshalText([]byte(text)); return s, err }
	f.Fuzz(func(t *testing.T, text string) {
		readsBack(t, text, parseInt)
		readsBack(t, text, parseUint)
		readsBack(t, text, parseLevel)
		readsBack(t, text, parseSize)
	})
}

func readsBack[T comparable](t *testing.T, text string, parse func(string) (T, error)) {
	value, err := parse(text)
	if err != nil {
		return
	}
	if again, err := parse(fmt.Sprint(value)); err != nil || again != value {
		t.Errorf("%q is the %T %[2]v, and that is %v (%v)", text, value, again, err)
	}
}
