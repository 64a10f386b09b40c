package cli

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/game/plaza"
	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/testkit"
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

func TestThePlaygroundOpensTheGameThatWasAskedFor(t *testing.T) {
	all := []game.Game{arena.Game, plaza.Game, plaza.V2, relay.Game}
	for _, c := range []struct {
		games      []game.Game
		flag, want string
	}{
		{all, "arena", "[arena plaza] <nil>"},
		{all, "plaza", "[plaza arena] <nil>"},
		{all, "relay", "draws arena and plaza, and not relay"},
		{[]game.Game{relay.Game, arena.Game}, "relay", "[arena] <nil>"},
		{[]game.Game{relay.Game}, "relay", "this program does not have"},
	} {
		if got := fmt.Sprint((&demoCmd{Game: c.flag}).playable(newEnv(c.games))); !strings.Contains(got, c.want) {
			t.Errorf("--game %s among %d games gives %s", c.flag, len(c.games), got)
		}
	}
}

func TestThePlaygroundKeepsItsPortWhereItCan(t *testing.T) {
	usual := uint16(testkit.FreePort(t))
	for _, free := range []bool{true, false} {
		listener, err := listenForPages(0, usual)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { listener.Close() })
		if free != strings.HasSuffix(listener.Addr().String(), fmt.Sprint(":", usual)) {
			t.Errorf("it listens at %v, and the usual port is %d, which was free: %v", listener.Addr(), usual, free)
		}
	}
	if _, err := listenForPages(usual, 0); err == nil {
		t.Error("a port that was chosen, and is taken, gives no error")
	}
}
