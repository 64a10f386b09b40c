package node

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/core"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/runtime/retry"
	"github.com/tickmesh/tickmesh/internal/wasm"
)

func compile(file []byte) (core.Module, error) {
	m, err := wasm.Compile(file)
	if err != nil {
		return nil, err
	}
	return m, nil
}

// modules reads the files of Config.Game, and checks as much as it can without compiling them.
func (c Config) modules() (all []api.Module, err error) {
	for _, path := range c.Game {
		file, err := wasm.ReadFile(path)
		if err == nil {
			_, err = wasm.Sandbox(file)
		}
		if err != nil {
			return nil, fmt.Errorf("game: %s: %w", path, err)
		}
		all = append(all, api.Module{Code: file, Public: c.GamePublic})
	}
	return all, nil
}

// clientModules reads the files of Config.ClientModule. Only the compiler finds out which game each is for.
func (c Config) clientModules(games protocol.Games) (all []core.ClientModule, err error) {
	for _, path := range c.ClientModule {
		file, err := wasm.ReadFile(path)
		var m *wasm.Module
		if err == nil {
			m, err = wasm.Compile(file)
		}
		if err != nil {
			return nil, fmt.Errorf("client-module: %s: %w", path, err)
		}
		_ = m.Close() // it has no instance
		g := m.Game()
		if _, ok := games.Find(g.Name, g.Version); !ok {
			return nil, fmt.Errorf("client-module: %s is for version %q of %s, which is not compiled in", path, g.Version, g.Name)
		}
		if slices.ContainsFunc(all, func(o core.ClientModule) bool { return o.Game == g.Name && o.Version == g.Version }) {
			return nil, fmt.Errorf("client-module: %s is the second for version %q of %s", path, g.Version, g.Name)
		}
		hash := sha256.Sum256(m.Sandboxed())
		all = append(all, core.ClientModule{Game: g.Name, Version: g.Version, MoveOnly: m.ClientOnly(), Hash: hash[:],
			Compressed: protocol.CompressModule(m.Sandboxed())})
	}
	return all, nil
}

// CheckGames reports what is wrong with the files of Game, as far as that shows without compiling them.
func CheckGames(c Config) error {
	_, err := c.modules()
	return err
}

// loadGames compiles the cluster's modules before the node takes any match, and pushes its own.
func (s *startup) loadGames(ctx context.Context) error {
	n, c := s.node, s.node.config
	if err := n.core.LoadGames(ctx); err != nil {
		return err
	}
	for i, m := range s.modules {
		var v api.GameVersion
		err := retry.Policy{Every: time.Second, If: api.Transient}.Do(ctx, func() (err error) {
			try, cancel := context.WithTimeout(ctx, time.Minute)
			defer cancel()
			if v, err = n.core.Games.Provide(try, m); api.Transient(err) && ctx.Err() == nil {
				c.Log.Warn("a game cannot be pushed yet", "file", c.Game[i], "error", err)
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("game: %s: %w", c.Game[i], err)
		}
		if v.Status == "removed" {
			c.Log.Warn("a game has been removed from the cluster, and stays so until it is pushed again", "file", c.Game[i], "game", v.Game, "version", v.Version)
		} else if (v.Client == "module") != m.Public {
			c.Log.Warn("game-public has no effect on a version that has been pushed before; to change what players get, push a new version",
				"file", c.Game[i], "version", v.Version, "players_get", v.Client)
		}
	}
	return nil
}
