package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/wasm"
)

type gamePush struct {
	File   string `arg:"" placeholder:"FILE" help:"The game's module."`
	Public bool   `xor:"players" help:"Let players fetch the module, and predict with it. They can read its code."`
	Client string `xor:"players" placeholder:"FILE" help:"Let players fetch this smaller module in its place."`
	clusterFlags
	jsonFlag
}

func (*gamePush) Help() string {
	return `It returns once every node has compiled the module. New matches then get this version, and running ones keep theirs. Pushing an earlier file again makes that version the default again.

It needs the cluster's secret, or what 'secret deployer' prints.

Examples:

  tickmesh game push race.wasm --public
  tickmesh game push race.wasm --client race-client.wasm --server nats://USER:PASSWORD@10.0.0.1:4222 --nats-ca ca.pem`
}

func (c *gamePush) Run(ctx context.Context, e *env) (err error) {
	m := api.Module{Public: c.Public}
	if m.Code, err = readChecked(c.File); err == nil && c.Client != "" {
		m.Client, err = readChecked(c.Client)
	}
	if err != nil {
		return usage(err)
	}
	client, err := c.connect(ctx, e)
	if err != nil {
		return err
	}
	defer client.Conn.Close()
	v, err := client.Push(ctx, m)
	if code := api.Code(err); code == protocol.Invalid || code == protocol.Conflict {
		return usage(fmt.Errorf("%s: %w", c.File, err))
	} else if err != nil {
		return err
	}
	return e.result(c.jsonFlag, v, func(p *page) {
		p.rowf("pushed", "%s version %s, which new matches get", v.Game, v.Version)
		p.rowf("module", "%s, %d bytes, compiled on %d nodes", v.Module, v.Size, v.Nodes)
		p.row("players", map[string]string{"module": "may fetch the module", "separate": "may fetch the client module",
			"none": "get no module to predict with; for that, push a new version with --public or --client"}[v.Client])
	})
}

// readChecked refuses a bad file before any of it is uploaded.
func readChecked(path string) ([]byte, error) {
	file, err := wasm.ReadFile(path)
	if err == nil {
		_, err = wasm.Sandbox(file)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return file, nil
}

type gameList struct {
	Game string `arg:"" optional:"" help:"Only this game."`
	clusterFlags
	jsonFlag
}

func (*gameList) Help() string {
	return `A removed version is listed for as long as the cluster keeps it for a match or a journal.

Examples:

  tickmesh game list
  tickmesh game list race --json`
}

func (c *gameList) Run(ctx context.Context, e *env) error {
	client, err := c.connect(ctx, e)
	if err != nil {
		return err
	}
	defer client.Conn.Close()
	list, err := client.Games(ctx)
	if err != nil {
		return err
	}
	list.Games = slices.DeleteFunc(list.Games, func(v api.GameVersion) bool { return c.Game != "" && v.Game != c.Game })
	return e.result(c.jsonFlag, list, func(p *page) {
		p.row("GAME", "VERSION", "STATUS", "NODES", "MATCHES", "MODULE", "PLAYERS GET", "UPGRADES FROM")
		for _, v := range list.Games {
			status := strings.ReplaceAll(v.Status, "_", " ")
			if v.Default {
				status += ", default"
			}
			p.row(v.Game, v.Version, status, v.Nodes, v.Matches, cmp.Or(fmt.Sprintf("%.12s", v.Module), "-"), cmp.Or(v.Client, "-"), strings.Join(v.UpgradesFrom, " "))
		}
	})
}

type gameRemove struct {
	Game    string `arg:"" help:"The game's name."`
	Version string `arg:"" help:"The version to remove."`
	clusterFlags
	jsonFlag
}

func (*gameRemove) Help() string {
	return `New matches can no longer have the version. Running ones go on, and the cluster keeps the module for as long as a match or a journal needs it. The name and version can never be given to another module.

Examples:

  tickmesh game remove race 1.4`
}

func (c *gameRemove) Run(ctx context.Context, e *env) error {
	client, err := c.connect(ctx, e)
	if err != nil {
		return err
	}
	defer client.Conn.Close()
	v, err := client.RemoveGame(ctx, api.GameRef{Game: c.Game, Version: c.Version})
	if err != nil {
		return err
	}
	return e.result(c.jsonFlag, v, func(p *page) {
		p.rowf("removed", "%s version %s; %d matches still run it", v.Game, v.Version, v.Matches)
	})
}

// useModule lets a flag that names a game name a module's file instead. The flag is then that game's name, and the
// module's version is the first of it that the program has. It returns the file's path and that version, or nothing.
func (e *env) useModule(flag *string) (path, version string, err error) {
	if path = *flag; !strings.ContainsAny(path, `./\`) {
		return "", "", nil
	}
	file, err := wasm.ReadFile(path)
	var m *wasm.Module
	if err == nil {
		m, err = wasm.Compile(file)
	}
	if err == nil && m.ClientOnly() {
		err = errors.New("it is only for clients; give the game's own module")
	}
	if err != nil {
		return "", "", usage(fmt.Errorf("--game: %s: %w", path, err))
	}
	g := m.Game()
	e.games, *flag = append(protocol.Games{g}, e.games...), g.Name
	return path, g.Version, nil
}
