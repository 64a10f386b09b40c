package bots

import (
	"strings"
	"testing"

	"github.com/tickmesh/tickmesh/internal/api"
)

func TestTheLargestRun(t *testing.T) {
	relay := api.Settings{Game: "relay"}
	for want, o := range map[string][2]Options{
		"at most 20000 players": {{Matches: 20_000, Players: 1, Settings: relay}, {Matches: 20_001, Players: 1, Settings: relay}},
		"not from 1 to 256":     {{Players: 256, Settings: relay}, {Players: 257, Settings: relay}},
		"not from 1 to 4096":    {{Match: "m", Players: 4096}, {Match: "m", Players: 4097}},
	} {
		if at, past := o[0].Check(), o[1].Check(); at != nil || past == nil || !strings.Contains(past.Error(), want) {
			t.Errorf("%s: at the limit %v, and past it %v", want, at, past)
		}
	}
}
