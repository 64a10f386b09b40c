package node

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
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

func TestTheDefaultLimits(t *testing.T) {
	c := sure(Config{Name: "n"}.Resolve())
	if c.MaxMatches != 2000 || c.MaxPeers != 4000 || c.Retention != 24*time.Hour || c.MaxStore != 4<<30 {
		t.Errorf("they are %+v", c)
	}
}

func TestTheLeastThatIsKept(t *testing.T) {
	_, least := Config{Name: "n", Retention: time.Minute, MaxStore: 4 << 20}.Resolve()
	_, short := Config{Name: "n", Retention: time.Minute - 1}.Resolve()
	_, small := Config{Name: "n", MaxStore: 4<<20 - 1}.Resolve()
	if least != nil || !strings.HasPrefix(fmt.Sprint(short), "retention: ") || !strings.HasPrefix(fmt.Sprint(small), "max-store: ") {
		t.Errorf("got %v, %v and %v", least, short, small)
	}
}

func TestTheRateOfSTUNAnswers(t *testing.T) {
	var s stunServer
	answers := func(now time.Duration) (n int) {
		for s.allowances[0].Take(now, stunRate) {
			n++
		}
		return n
	}
	if burst, rate := answers(0), answers(time.Second); burst != 200 || rate != 50 || len(s.allowances) != 256 {
		t.Errorf("%d at once and %d a second later, for each of %d groups", burst, rate, len(s.allowances))
	}
}
