package cli

import (
	"context"
	"os"

	"github.com/tickmesh/tickmesh/internal/wasm"
	"github.com/tickmesh/tickmesh/internal/wasm/toolchain"
)

type gameBuild struct {
	Dir    string `arg:"" help:"The folder of the rules, in Go, Rust, C or C++."`
	Output string `short:"o" placeholder:"FILE" help:"Where to write the module. The default is the game's name and .wasm."`
	Var    string `default:"Game" help:"The Go package's variable of type game.Game. One without New makes a client module."`
	Client bool   `help:"Make a client module, from Rust, C or C++."`
}

func (*gameBuild) Help() string {
	return `The module is loaded once before it is written, so a cluster will accept it.

Example:

  tickmesh game build ./rules -o rules.wasm`
}

func (c *gameBuild) Run(ctx context.Context, e *env) error {
	e.progress("building %s", c.Dir)
	file, err := toolchain.Build(ctx, c.Dir, toolchain.Options{Var: c.Var, Client: c.Client, Warn: e.say})
	if err != nil {
		return usage(err)
	}
	m, err := wasm.Compile(file)
	if err != nil {
		return usage(err)
	}
	defer m.Close()
	g := m.Game()
	if c.Output == "" && m.ClientOnly() {
		c.Output = g.Name + "-client.wasm"
	} else if c.Output == "" {
		c.Output = g.Name + ".wasm"
	}
	if err := os.WriteFile(c.Output, file, 0o644); err != nil {
		return err
	}
	return e.result(jsonFlag{}, nil, func(p *page) {
		p.rowf("game", "%s, version %s", g.Name, g.Version)
		p.rowf("file", "%s, %d bytes", c.Output, len(file))
		p.row("hash", m.Hash())
	})
}
