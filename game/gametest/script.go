package gametest

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/tickmesh/tickmesh/game"
)

// oddBytes favours edge cases: no bytes, too few, too many, and the ends of a byte's range.
func oddBytes(r *game.Rand, _ game.Seat) []byte {
	b := make([]byte, [...]int{0, 1, 1, 2, 3, 3, 4, 8, r.IntN(65)}[r.IntN(9)])
	for i := range b {
		b[i] = [...]byte{0, 1, 2, 0x7F, 0x80, 0xFF, byte(r.Uint64()), byte(r.Uint64()), byte(r.IntN(16))}[r.IntN(9)]
	}
	return b
}

func oddControls(r *game.Rand, seat game.Seat) game.Controls {
	return game.Controls{Buttons: uint32(r.Uint64()), Data: oddBytes(r, seat)}
}

func oddJoin(r *game.Rand, seat game.Seat) game.Join {
	return game.Join{Team: [...]string{"", "red", "blue"}[r.IntN(3)], Data: oddBytes(r, seat)}
}

// script returns a match's steps, with tick n at index n-1.
func (c *config) script(r *game.Rand) []game.Step {
	steps := make([]game.Step, c.ticks)
	present := make([]bool, c.players)
	held := make([]game.Controls, c.players)
	var visitors uint32
	for i := range steps {
		step := &steps[i]
		step.Tick = game.Tick(i + 1)
		for seat := range game.Seat(c.players) {
			if present[seat] && r.IntN(200) == 0 {
				present[seat] = false
				step.Leaves = append(step.Leaves, seat)
			}
			if !present[seat] && r.IntN(10) == 0 {
				present[seat], held[seat] = true, game.Controls{}
				visitors++
				join := c.join(r, seat)
				step.Joins = append(step.Joins, game.Join{
					Seat:    seat,
					Visitor: visitors,
					Player:  cmp.Or(join.Player, fmt.Sprintf("player-%d-%d", seat, step.Tick)),
					Team:    join.Team,
					Data:    bytes.Clone(join.Data),
				})
			}
			if !present[seat] {
				continue
			}
			if r.IntN(3) == 0 {
				held[seat] = c.controls(r, seat)
				held[seat].Data = bytes.Clone(held[seat].Data)
			}
			step.Inputs = append(step.Inputs, game.Input{Seat: seat, Controls: held[seat]})
			c.addCommands(r, step, seat)
		}
		c.addCommands(r, step, game.Nobody)
	}
	c.loseConnections(steps)
	steps[len(steps)-1].Ending = true
	return steps
}

// loseConnections takes players' controls away now and then, and tells the game why.
func (c *config) loseConnections(steps []game.Step) {
	r, lost := game.Rand(^c.setup.Seed), make([]bool, c.players)
	for i := range steps {
		step := &steps[i]
		for _, seat := range step.Leaves {
			lost[seat] = false
		}
		for j, in := range step.Inputs {
			switch {
			case lost[in.Seat] && r.IntN(15) == 0:
				lost[in.Seat], step.Reconnects = false, append(step.Reconnects, in.Seat)
			case !lost[in.Seat] && r.IntN(200) == 0:
				lost[in.Seat], step.Disconnects = true, append(step.Disconnects, in.Seat)
			}
			if lost[in.Seat] {
				step.Inputs[j].Controls = game.Controls{}
				step.Commands = slices.DeleteFunc(step.Commands, func(c game.Command) bool { return c.Seat == in.Seat })
			}
		}
	}
}

func (c *config) addCommands(r *game.Rand, step *game.Step, seat game.Seat) {
	for r.IntN(10) == 0 {
		if data := c.command(r, seat); data != nil {
			rewind := [...]int{0, r.IntN(8), r.IntN(256)}[r.IntN(3)]
			step.Commands = append(step.Commands, game.Command{
				Seat: seat, Data: bytes.Clone(data), Key: r.IntN(2) == 0, Rewind: uint8(rewind),
			})
		}
	}
}

// mispredict returns a wrong guess of the step, with other controls and other commands.
func (c *config) mispredict(r *game.Rand, step *game.Step) game.Step {
	guess := clone(step)
	guess.Commands = nil
	for i, in := range guess.Inputs {
		guess.Inputs[i].Controls = c.controls(r, in.Seat)
		c.addCommands(r, &guess, in.Seat)
	}
	return guess
}

// clone copies the slices of a step.
func clone(step *game.Step) game.Step {
	s := game.Step{
		Tick:     step.Tick,
		Leaves:   slices.Clone(step.Leaves),
		Joins:    slices.Clone(step.Joins),
		Inputs:   slices.Clone(step.Inputs),
		Commands: slices.Clone(step.Commands),

		Disconnects: slices.Clone(step.Disconnects),
		Reconnects:  slices.Clone(step.Reconnects),
		Ending:      step.Ending,
	}
	eachData(&s, func(data *[]byte) { *data = slices.Clip(bytes.Clone(*data)) })
	return s
}

// reuse overwrites the slices of a step, as the next tick would.
func reuse(step *game.Step) {
	eachData(step, func(data *[]byte) { scribble(*data) })
	clear(step.Leaves)
	clear(step.Joins)
	clear(step.Inputs)
	clear(step.Commands)
	clear(step.Disconnects)
	clear(step.Reconnects)
}

func eachData(step *game.Step, f func(*[]byte)) {
	for i := range step.Joins {
		f(&step.Joins[i].Data)
	}
	for i := range step.Inputs {
		f(&step.Inputs[i].Data)
	}
	for i := range step.Commands {
		f(&step.Commands[i].Data)
	}
}

func scribble(b []byte) {
	for i := range b {
		b[i] ^= 0xA5
	}
}
