package sim

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/core"
	"github.com/tickmesh/tickmesh/internal/storage/registry"
)

// registryBytes is the room of the registry's stream.
const registryBytes = 64 << 20

// ModuleOf returns the file that stands for one of the cluster's Modules. Other builds of it have more lines.
func ModuleOf(g game.Game) []byte { return fmt.Appendf(nil, "%s version %s\n", g.Name, g.Version) }

type module struct{ game game.Game }

func (m module) Game() game.Game   { return m.game }
func (m module) Sandboxed() []byte { return append(ModuleOf(m.game), "sandboxed"...) }
func (module) Close() error        { return nil }

func (r *run) compile(file []byte) (core.Module, error) {
	c := r.node.cluster
	r.Sleep(context.Background(), c.Between(c.config.CompileTime/2, c.config.CompileTime+1))
	for _, g := range c.config.Modules {
		if bytes.HasPrefix(file, ModuleOf(g)) {
			return module{g}, nil
		}
	}
	return nil, errors.New("the file is not a module")
}

func (r *run) registry() *registry.Store {
	if c := r.node.cluster; len(c.config.Modules) > 0 {
		return registry.New(c.Store.Log(r.node.Host, r.Process), r.Process, registryBytes)
	}
	return nil
}

// Push has a build pipeline push a file. Like that of Call, done may be called more than once.
func (c *Cluster) Push(file []byte, done func(api.GameVersion, error)) {
	Call(c, func(ctx context.Context, node *core.Core) (api.GameVersion, error) {
		uploaded, err := node.Games.Upload(ctx, "", api.Upload{Data: file})
		if err != nil {
			return api.GameVersion{}, err
		}
		return node.Games.Push(ctx, "", api.Push{Parts: []string{uploaded.Part}})
	}, func(v api.GameVersion, err error) {
		c.Note("backend", "has pushed %q: %s", file, outcome(err))
		if err == nil {
			c.checkModule(registry.Name(v.GameRef), registry.Hash(v.Module))
		}
		done(v, err)
	})
}

// checkModule demands that a name and version never mean other bytes. No hash means that it is compiled in.
func (c *Cluster) checkModule(n registry.Name, hash registry.Hash) {
	if earlier, ok := c.meanings[n]; ok && earlier != hash {
		c.Fault("%v means the module %q, and has meant %q", n, hash, earlier)
	}
	c.meanings[n] = hash
}

// Has reports whether a node says that it can run a version of a game.
func (n *Node) Has(g game.Game) bool { return n.run.members.Self().Has(g.Name, g.Version) }

// Revise returns another version of a game, which has the same rules and another encoding of its state. It upgrades
// from the game itself, and from the revisions that are named. If refuse is not nil, it may fail an upgrade.
func Revise(g game.Game, version string, refuse func(game.Setup, []byte) error, from ...string) game.Game {
	next := g
	next.Version, next.UpgradesFrom = version, append(from, g.Version)
	next.New = func(setup game.Setup) (game.State, error) {
		state, err := g.New(setup)
		r := &revision{State: state, base: g.Version, version: version, setup: setup, refuse: refuse}
		if viewer, ok := state.(game.Viewer); ok {
			return viewedRevision{r, viewer}, err
		}
		return r, err
	}
	return next
}

// A revision writes its version before the state.
type revision struct {
	game.State
	base, version string
	setup         game.Setup
	refuse        func(game.Setup, []byte) error
}

type viewedRevision struct {
	*revision
	game.Viewer
}

func (r *revision) AppendBinary(b []byte) ([]byte, error) {
	return r.State.AppendBinary(append(b, r.version...))
}

func (r *revision) UnmarshalBinary(b []byte) error { return r.load(r.version, b) }

func (r *revision) Upgrade(version string, state []byte) error {
	if r.refuse != nil {
		if err := r.refuse(r.setup, state); err != nil {
			return err
		}
	}
	if version == r.base {
		return r.State.UnmarshalBinary(state)
	}
	return r.load(version, state)
}

func (r *revision) load(version string, b []byte) error {
	state, ok := bytes.CutPrefix(b, []byte(version))
	if !ok {
		return fmt.Errorf("the state is not of version %s", version)
	}
	return r.State.UnmarshalBinary(state)
}
