package cli

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/gametest"
	"github.com/tickmesh/tickmesh/internal/wasm"
)

type gameCheck struct {
	File     string        `arg:"" help:"A WebAssembly module, in any language."`
	Options  string        `placeholder:"JSON" help:"The game's own options."`
	Zone     string        `placeholder:"NAME" help:"Of a game of many zones, the one to play. The default is the main one."`
	Matches  int           `default:"3" help:"How many matches to play."`
	Ticks    int           `default:"500" help:"How long each match is, unless the game ends it sooner."`
	Players  int           `help:"The default is 8, or as many as the game has room for."`
	Tick     time.Duration `default:"40ms" help:"The length of a tick."`
	Seed     uint64        `default:"1" help:"Of the first match."`
	Team     []string      `placeholder:"NAME" help:"A team that the game accepts from a join. Several may be given. The default is red and blue."`
	JoinData hexes         `placeholder:"HEX" help:"Data that the game accepts from a join. Several may be given. The default is arbitrary bytes."`
	Controls hexes         `placeholder:"HEX" help:"Likewise the data of controls, whose buttons stay arbitrary."`
	Command  hexes         `placeholder:"HEX" help:"Likewise the data of a command."`
}

func (*gameCheck) Help() string {
	return `It plays random matches, and plays each again as a zone, a client and a replay would: on another copy, restored from bytes, and rolled back. It exits with 3 if the results differ, or if the module panics.

Example:

  tickmesh game check rules.wasm --options '{"frags": 5}' --command 01`
}

func (c *gameCheck) Run(ctx context.Context, e *env) error {
	opts, err := c.options()
	if err != nil {
		return usage(err)
	}
	file, err := wasm.ReadFile(c.File)
	if err != nil {
		return usage(err)
	}
	m, err := wasm.Compile(file)
	if err != nil {
		return usage(fmt.Errorf("%s: %w", c.File, err))
	}
	defer m.Close()
	g := m.Game()
	if m.ClientOnly() {
		return usage(fmt.Errorf("%s is a client module, which has no state to check: check the whole game's module", c.File))
	}
	e.progress("playing %s", g.Name)
	verdict := make(chan error, 1)
	go func() {
		defer func() {
			if cause := recover(); cause != nil { // in making the level, the zones or the first state
				verdict <- &gametest.Failure{Seed: c.Seed, Problem: fmt.Sprint("panic: ", cause), Cause: "the game cannot start with this setup"}
			}
		}()
		verdict <- gametest.Verify(g, opts...)
	}()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case err = <-verdict:
	}
	if _, failed := errors.AsType[*gametest.Failure](err); failed {
		return exitError{err, exitUnsound}
	} else if err != nil {
		return usage(err)
	}
	return e.result(jsonFlag{}, nil, func(p *page) {
		p.rowf("game", "%s, version %s", g.Name, g.Version)
		p.rowf("result", "no fault in %d matches of up to %d ticks", c.Matches, c.Ticks)
	})
}

func (c *gameCheck) options() ([]gametest.Option, error) {
	opts := []gametest.Option{gametest.Matches(c.Matches), gametest.Ticks(c.Ticks), gametest.Tick(c.Tick), gametest.Seed(c.Seed), gametest.Zone(c.Zone)}
	if c.Options != "" {
		opts = append(opts, gametest.Options(c.Options))
	}
	if c.Players != 0 {
		opts = append(opts, gametest.Players(c.Players))
	}
	if len(c.JoinData)+len(c.Team) > 0 {
		opts = append(opts, gametest.Joins(c.join))
	}
	if len(c.Controls) > 0 {
		opts = append(opts, gametest.Controls(func(r *game.Rand, seat game.Seat) game.Controls {
			return game.Controls{Buttons: uint32(r.Uint64()), Data: c.Controls.pick(r, seat)}
		}))
	}
	if len(c.Command) > 0 {
		opts = append(opts, gametest.Commands(c.Command.pick))
	}
	return opts, errors.Join(c.JoinData.check("--join-data"), c.Controls.check("--controls"), c.Command.check("--command"))
}

func (c *gameCheck) join(r *game.Rand, seat game.Seat) game.Join {
	teams := c.Team
	if len(teams) == 0 {
		teams = []string{"red", "blue"}
	}
	j := game.Join{Team: teams[int(seat)%len(teams)]}
	if len(c.JoinData) > 0 {
		j.Data = c.JoinData.pick(r, seat)
		return j
	}
	for range r.IntN(9) {
		j.Data = append(j.Data, byte(r.Uint64()))
	}
	return j
}

// hexes is the values of a flag, each some bytes in hexadecimal.
type hexes []string

func (h hexes) check(flag string) error {
	for _, text := range h {
		if _, err := hex.DecodeString(text); err != nil {
			return fmt.Errorf("%s: %q is not bytes in hexadecimal", flag, text)
		}
	}
	return nil
}

func (h hexes) pick(r *game.Rand, _ game.Seat) []byte {
	b, _ := hex.DecodeString(h[r.IntN(len(h))]) // checked before
	return b
}
