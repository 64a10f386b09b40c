package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
)

func TestTheDemoTakesAGamesOwnSettings(t *testing.T) {
	e := newEnv([]game.Game{arena.Game})
	c := demoCmd{Game: "arena", Duration: time.Second, Replication: "state", Options: `{"frags":3}`}
	show, _, err := c.plan(e)
	if s := show.Bots.Settings; err != nil || s.Replication != "state" || string(s.Options) != c.Options {
		t.Errorf("%+v, %v", s, err)
	}
	c.Replication = "rumour"
	if _, _, err := c.plan(e); err == nil || !strings.Contains(err.Error(), "replication") {
		t.Errorf("an unknown replication gives %v", err)
	}
}
