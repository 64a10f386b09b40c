package node

import (
	"slices"
	"strings"
	"testing"
)

func TestSettingsAtAndPastTheirLimits(t *testing.T) {
	url := func(size int) string { return "https://" + strings.Repeat("h", size-len("https://")) }
	for want, test := range map[string]struct {
		limit int
		check func(int) error
	}{
		"public-url: ":         {200, func(n int) error { return Config{PublicURL: url(n)}.checkWeb() }},
		"jaeger-url: ":         {200, func(n int) error { return Config{JaegerURL: url(n)}.checkWeb() }},
		"over the limit of 4":  {4, func(n int) error { return Config{STUN: slices.Repeat([]string{"h:1"}, n)}.checkSTUN() }},
		"of at most 128 bytes": {128, func(n int) error { return Config{STUN: []string{strings.Repeat("h", n-2) + ":1"}}.checkSTUN() }},
	} {
		if at, past := test.check(test.limit), test.check(test.limit+1); at != nil || past == nil || !strings.Contains(past.Error(), want) {
			t.Errorf("%q: at the limit %v, and past it %v", want, at, past)
		}
	}
}
