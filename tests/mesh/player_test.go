//go:build faults && linux

package mesh

import (
	"context"
	"encoding/json"
	"io"
	"math"
	"os"
	"sync/atomic"
	"time"

	"github.com/tickmesh/tickmesh/client"
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/mesh"
)

var games = []game.Game{arena.Game, relay.Game}

// A report is a line of a player's output. player.mjs writes the same.
type report struct {
	mesh.Info
	Issued, Final, Lost int // commands and changes of the controls
	Desyncs, Hashes     int
	Moves               int // views in which another avatar had moved
	Ahead               int // views of a tick that the zone had not shown
}

// play runs in circles and gives commands until its input ends, and then waits for them to be settled.
func play(ticket []byte) error {
	var seat api.Seat
	if err := json.Unmarshal(ticket, &seat); err != nil {
		return err
	}
	var final, lost atomic.Int64
	c, err := client.Connect(context.Background(), seat.Token, client.Options{Games: games, OnOutcome: func(o client.Outcome) {
		if o.Fate == client.Final {
			final.Add(1)
		} else {
			lost.Add(1)
		}
	}})
	if err != nil {
		return err
	}
	links, err := mesh.Join(c, mesh.Options{})
	if err != nil {
		return err
	}
	var stopped atomic.Bool
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stopped.Store(true)
	}()
	var r report
	var last float64
	for n := 0; c.Err() == nil; n++ {
		stopping := stopped.Load()
		if !stopping {
			if id := must(c.Input(arena.Controls(50, 0, int8(3+n%3), false))); id != 0 {
				r.Issued++
			}
			must(c.Command([]byte("hello")))
			r.Issued++
		}
		var tick game.Tick
		c.State(func(_ game.State, t game.Tick) { tick = t })
		info, sum := c.Info(), 0.0
		for _, e := range c.View(nil) {
			if e.State.Avatar && e.State.Owner != info.Seat {
				sum += e.X + e.Y
			}
		}
		if math.Abs(sum-last) > 1 {
			r.Moves++
		}
		last = sum
		if tick > info.Shown {
			r.Ahead++
		}
		r.Info, r.Final, r.Lost, r.Desyncs, r.Hashes = links.Info(), int(final.Load()), int(lost.Load()), info.Desyncs, info.HashesChecked
		if err := json.NewEncoder(os.Stdout).Encode(r); err != nil || stopping && r.Final+r.Lost >= r.Issued {
			return err
		}
		time.Sleep(50 * time.Millisecond)
	}
	return c.Err()
}
