package cli

import (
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
