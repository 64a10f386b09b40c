package drain

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// A step gives the drain a status at a time, after so many moves have been answered.
type step struct {
	ms, answered int
	status       Status
	want         string
}

func (o Orders) words() string {
	var words []string
	if o.Done {
		words = append(words, "done")
	}
	if o.Stranded > 0 {
		words = append(words, fmt.Sprint(o.Stranded, " stranded"))
	}
	if len(o.Move) > 0 {
		words = append(words, "move "+strings.Join(o.Move, ""))
	}
	if len(o.Move) > 0 && o.Force {
		words = append(words, "by force")
	}
	if len(o.Park) > 0 {
		words = append(words, "park "+strings.Join(o.Park, ""))
	}
	if o.MovePlayers {
		words = append(words, "move players")
	}
	return strings.Join(words, ", ")
}

func TestDrain(t *testing.T) {
	keys := func(letters string) func() []string { return func() []string { return strings.Split(letters, "") } }
	with := func(zones string, peers int) Status {
		return Status{Zones: len(zones), Running: keys(zones), Peers: peers, Others: true}
	}
	alone := Status{Zones: 1, Running: keys("a"), Peers: 1}
	silent := Status{Zones: 1, Running: keys("a"), Peers: 1, Silent: true}
	tokenless := Status{Peers: 1, Unsupplied: 1}
	for name, steps := range map[string][]step{
		"an empty node": {{0, 0, with("", 0), "done"}},
		"eight zones move at once, and then the players": {
			{0, 0, with("abcdefghi", 1), "move abcdefgh"},
			{100, 0, with("abcdefghi", 1), ""},
			{110, 1, with("bcdefghi", 1), "move i"},
			{120, 8, with("", 1), "move players"},
			{1119, 0, with("", 1), ""},
			{1120, 0, with("", 1), "move players"},
			{1200, 0, with("", 0), "done"},
		},
		"a zone that nobody takes is tried again, and parked at the timeout": {
			{0, 0, with("a", 0), "move a"},
			{10, 1, with("a", 0), ""},
			{110, 0, with("a", 0), "move a"},
			{54800, 1, with("a", 0), ""},
			{54900, 0, with("a", 0), "move a"},
			{54900, 1, with("a", 0), ""},
			{55000, 0, with("a", 0), "move a, by force"},
			{60000, 1, with("a", 0), "1 stranded, park a"},
			{62999, 0, with("a", 0), "park a"},
			{63000, 0, with("a", 0), "done"},
		},
		"players get five seconds":                           {{0, 0, with("", 1), "move players"}, {4999, 0, with("", 1), "move players"}, {5000, 0, with("", 1), "done"}},
		"the last node waits for no move":                    {{0, 0, alone, "1 stranded, park a"}, {20, 0, Status{Peers: 1}, "done"}},
		"but it lets a player get its spare tokens":          {{0, 0, tokenless, ""}, {300, 0, Status{Peers: 1}, "done"}},
		"for five seconds at most":                           {{0, 0, tokenless, ""}, {4999, 0, tokenless, ""}, {5000, 0, tokenless, "done"}},
		"a node that stays silent is waited for two seconds": {{0, 0, silent, ""}, {2000, 0, silent, ""}, {2001, 0, silent, "1 stranded, park a"}},
		"a silent node that comes back gets the zones":       {{0, 0, silent, ""}, {1900, 0, with("a", 1), "move a"}},
	} {
		d := New(0, time.Minute)
		for _, s := range steps {
			now := time.Duration(s.ms) * time.Millisecond
			for range s.answered {
				d.Moved(now)
			}
			if o := d.Advance(now, s.status); o.words() != s.want || !o.Done && o.Next <= now {
				t.Errorf("%s: at %v it orders %q until %v, want %q", name, now, o.words(), o.Next, s.want)
			}
		}
	}
}
