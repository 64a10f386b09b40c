package lab_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/lab"
)

func TestTheLargestComparison(t *testing.T) {
	// A Config that passes gets as far as the context.
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for field, config := range map[string]func(over int) lab.Config{
		"matches: ": func(over int) lab.Config { return lab.Config{Game: relay.Game, Matches: 1000 + over} },
		"duration: ": func(over int) lab.Config {
			return lab.Config{Game: relay.Game, Players: 8, Duration: 3*time.Hour + time.Duration(over)}
		},
	} {
		_, at := lab.Compare(cancelled, config(0))
		if _, past := lab.Compare(cancelled, config(1)); !errors.Is(at, context.Canceled) || !strings.HasPrefix(fmt.Sprint(past), field) {
			t.Errorf("at the limit %v, and past it %v", at, past)
		}
	}
}
