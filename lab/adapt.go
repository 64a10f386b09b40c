package lab

import (
	"time"

	"github.com/tickmesh/tickmesh/game"
)

// adapt wraps a game so that the bots' controls and commands are translated for it.
func adapt(c Config) game.Game {
	g := c.Game
	if c.Controls == nil && c.Command == nil {
		return g
	}
	g.New = func(setup game.Setup) (game.State, error) {
		state, err := c.Game.New(setup)
		a := &adapter{State: state, config: &c}
		if viewer, ok := state.(game.Viewer); ok {
			return viewingAdapter{a, viewer}, err
		}
		return a, err
	}
	if g.Move != nil {
		g.Move = func(e *game.Entity, controls game.Controls, tick time.Duration) {
			c.Game.Move(e, c.translate(controls), tick)
		}
	}
	if g.NewMove != nil {
		g.NewMove = func(setup game.Setup) (game.MoveFunc, error) {
			move, err := c.Game.NewMove(setup)
			if move == nil {
				return nil, err
			}
			return func(e *game.Entity, x *game.Extras, controls game.Controls, tick time.Duration) {
				move(e, x, c.translate(controls), tick)
			}, err
		}
	}
	return g
}

// translate leaves alone the empty controls of a player who has set none, or is absent.
func (c *Config) translate(in game.Controls) game.Controls {
	if c.Controls == nil || len(in.Data) < 3 {
		return in
	}
	return c.Controls(int8(in.Data[0]), int8(in.Data[1]), int8(in.Data[2]), in.Buttons != 0)
}

type adapter struct {
	game.State
	config   *Config
	inputs   []game.Input
	commands []game.Command
}

type viewingAdapter struct {
	*adapter
	game.Viewer
}

func (a viewingAdapter) Globals() game.Globals { return game.GlobalsOf(a.State) }

func (a viewingAdapter) Extras(dst []game.Extras) []game.Extras { return game.ExtrasOf(a.State, dst) }

func (a *adapter) ReleaseState() { game.Release(a.State) }

func (a *adapter) Step(s *game.Step) {
	own := *s
	a.inputs, a.commands = append(a.inputs[:0], s.Inputs...), append(a.commands[:0], s.Commands...)
	for i := range a.inputs {
		a.inputs[i].Controls = a.config.translate(a.inputs[i].Controls)
	}
	for i := range a.commands {
		if a.config.Command != nil {
			a.commands[i].Data = a.config.Command
		}
	}
	own.Inputs, own.Commands = a.inputs, a.commands
	a.State.Step(&own)
	own.Inputs, own.Commands = s.Inputs, s.Commands
	*s = own
}
