package tests

import (
	"errors"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/client"
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
)

// A burden is a game whose steps take a whole tick while it is heavy. A node goes by the time that
// its ticks take, so sleeping does for work, and leaves the machine to other tests.
type burden struct {
	game.State
	heavy *atomic.Bool
}

func (b burden) Step(s *game.Step) {
	if b.heavy.Load() {
		time.Sleep(36 * time.Millisecond)
	}
	b.State.Step(s)
}

func TestAnOverloadedNodeShedsAndRecovers(t *testing.T) {
	var heavy atomic.Bool
	r := startCluster(t, 1, node.Config{}, game.Game{Name: "burden", New: func(s game.Setup) (game.State, error) {
		state, err := relay.Game.New(s)
		return burden{state, &heavy}, err
	}})
	defer heavy.Store(false)
	for i := range runtime.GOMAXPROCS(0) + 1 {
		r.create("burden-"+text(i), "burden", quick+`, "mode": "bucket"`)
	}
	r.create("played", "relay", quick)
	watch := func() (*client.Client, error) {
		return client.Connect(r.ctx, parse[api.Seat](r, r.request("match.watch", `{"id": "played"}`)).Token, client.Options{})
	}
	admitted := func() (spectator *client.Client) {
		r.await("a spectator to be let in", func() bool {
			spectator, _ = watch()
			return spectator != nil
		})
		r.Cleanup(func() { _ = spectator.Close() })
		return spectator
	}
	turnedAway := func(who string, err error) {
		if e, ok := errors.AsType[*client.Error](err); !ok || e.Reason != "full" {
			t.Errorf("%s got %v, want the reason full", who, err)
		}
	}
	ann, spectator := r.connect(r.join("played", "ann"), nil), admitted()

	heavy.Store(true)
	r.await("the spectator to be shed", func() bool { return spectator.Err() != nil })
	turnedAway("the spectator", spectator.Err())
	_, err := watch()
	turnedAway("a new spectator", err)
	r.full(r.send("match.create", `{"game": "relay"}`, nil), "cpu", "")
	r.echo(ann, "a player plays on")
	r.echo(r.connect(r.join("played", "bob"), nil), "and another gets in")

	heavy.Store(false)
	r.create("after", "relay", quick) // which is repeated while the node is full
	admitted()
	if err := ann.Err(); err != nil {
		t.Errorf("the player has gone: %v", err)
	}
}
