//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/internal/wasm"
	"github.com/tickmesh/tickmesh/internal/wasm/toolchain"
)

type modulesCmd struct {
	Load
	Runs        int    `default:"3" help:"Of each language; the median counts."`
	Replication string `default:"inputs"`
	Profile     string `placeholder:"PREFIX" help:"Save the node's profiles for each language, which itself costs a little."`
}

// moduleVersion sets a module apart from the arena that every node has compiled in.
const moduleVersion = "module"

// Run plays arena compiled in, and then as a module in each language. The bots run it compiled in, so they also
// check the modules' hashes.
func (c *modulesCmd) Run(ctx context.Context) error {
	binary, err := build(ctx)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "tickmesh-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	var all []*contestant
	for _, rules := range [][2]string{{"compiled in"}, {"C", "examples/arena/c"}, {"Rust", "examples/arena/rust"}, {"Go", "game/arena"}} {
		run := usual(c.Load)
		run.Options = `{"frags":0}` // the bots know that only of the game that is named arena
		if c.Profile != "" {
			run.Profile = c.Profile + rules[0]
		}
		if run.Replication = c.Replication; rules[1] != "" {
			if err := run.useModule(ctx, rules[1], filepath.Join(dir, rules[0]+".wasm")); err != nil {
				return err
			}
		}
		all = append(all, &contestant{name: rules[0], run: func(ctx context.Context, _ Load) (Result, error) { return run.once(ctx, binary) }})
	}
	if err := takeTurns(ctx, all, c.Runs, c.Load); err != nil {
		return err
	}
	cpu, memory := columns[0], columns[1]
	for _, who := range all {
		if len(who.results) == 0 {
			return fmt.Errorf("no run of %s held its tick rate", who.name)
		}
		fmt.Printf("%-12s %6.1f µs per player-second (%.2f times), %5.2f MB more per match\n", who.name, who.median(cpu),
			who.median(cpu)/all[0].median(cpu), (who.median(memory)-all[0].median(memory))*matchSize/1000)
	}
	return nil
}

// useModule builds the rules in a folder into a file, and has the run play that.
func (c *runCmd) useModule(ctx context.Context, folder, path string) error {
	file, err := toolchain.Build(ctx, folder, toolchain.Options{})
	if err != nil {
		return err
	}
	file = wasm.WithVersion(file, moduleVersion, nil)
	m, err := wasm.Compile(file)
	if err != nil {
		return err
	}
	g := arena.Game
	g.Name, g.Version = m.Game().Name, moduleVersion
	c.game, c.serveArgs = g, []string{"--game", path}
	return errors.Join(m.Close(), os.WriteFile(path, file, 0o644))
}
