package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/client"
	"github.com/tickmesh/tickmesh/examples/tug/rules"
	"github.com/tickmesh/tickmesh/game"
)

type result struct {
	winner string
	delay  int // the median of the ticks from a command's issue to its execution
}

// play is the same for the host and its guests. It heaves ten times a second, and the first seat
// pulls as well.
func play(ctx context.Context, token []byte, o client.Options) (r result, err error) {
	executed := map[client.ActionID]game.Tick{}
	o.Games = []game.Game{rules.Game}
	o.OnOutcome = func(o client.Outcome) {
		if o.Fate == client.Final {
			executed[o.Action] = o.Tick
		}
	}
	o.OnEvent = func(e client.Event) {
		if e.Kind == "victory" {
			r.winner = string(e.Data)
		}
	}
	c, err := client.Connect(ctx, token, o)
	if err != nil {
		return result{}, err
	}
	defer context.AfterFunc(ctx, func() { _ = c.Close() })()

	info, issued := c.Info(), map[client.ActionID]game.Tick{}
	if info.Seat == 0 {
		_, _ = c.Input(game.Controls{Buttons: rules.Pull}) // it waits for the start
	}
	for beat := time.Tick(100 * time.Millisecond); c.Err() == nil; <-beat {
		if now, known := c.Time(); known && now >= 0 {
			if id, err := c.Command(nil); err == nil {
				issued[id] = game.Tick(now/info.Tick) + 1
			}
		}
	}
	// After Done, no On function runs, so what they wrote can be read.
	<-c.Done()
	if !errors.Is(c.Err(), client.Ended) {
		return r, c.Err()
	}
	var delays []int
	for id, from := range issued {
		if to, ok := executed[id]; ok {
			delays = append(delays, int(to)-int(from))
		}
	}
	slices.Sort(delays)
	if len(delays) > 0 {
		r.delay = delays[len(delays)/2]
	}
	return r, nil
}
