package core

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/storage/registry"
)

const (
	// maxModule is the most bytes of a module, and maxParts the most parts that it may come in.
	maxModule, maxParts = 16 << 20, 256
	// maxUpload is the largest request of game.upload.
	maxUpload = 2 * registry.MaxPart
	// maxPushes is how many pushes one node works on at once, and pushWithin for how long.
	maxPushes  = 4
	pushWithin = 2 * time.Minute
	maxVersion = 64
)

// Upload answers game.upload.
func (g *Games) Upload(ctx context.Context, _ string, r api.Upload) (api.Uploaded, error) {
	if g.store == nil {
		return api.Uploaded{}, errNoRegistry
	}
	if len(r.Data) == 0 || len(r.Data) > registry.MaxPart {
		return api.Uploaded{}, api.Errorf(protocol.Invalid, "data: give 1 to %d bytes, not %d", registry.MaxPart, len(r.Data))
	}
	h, err := g.store.Upload(ctx, r.Data)
	return api.Uploaded{Part: string(h)}, registryError(err)
}

// Push answers game.push, once every node has compiled the module and gives it to new matches. The work outlasts a
// request that times out, so that a repeat finds it done.
func (g *Games) Push(ctx context.Context, _ string, r api.Push) (api.GameVersion, error) {
	switch {
	case g.store == nil:
		return api.GameVersion{}, errNoRegistry
	case r.Public && len(r.ClientParts) > 0:
		return api.GameVersion{}, api.Errorf(protocol.Invalid, "public: players get either the module itself or client_parts, not both")
	case len(r.Parts) == 0:
		return api.GameVersion{}, api.Errorf(protocol.Invalid, "parts: give the hashes that game.upload has returned, in order")
	}
	if g.pushes.Add(1) > maxPushes {
		g.pushes.Add(-1)
		return api.GameVersion{}, api.Errorf(protocol.Busy, "the node is working on %d pushes already", maxPushes)
	}
	type result struct {
		version api.GameVersion
		err     error
	}
	var done atomic.Pointer[result]
	clock := g.env.Scheduler
	waiting, wake := clock.WithTimeout(ctx, pushWithin)
	defer wake()
	clock.Go(func() {
		working, cancel := clock.WithTimeout(g.life, pushWithin)
		defer cancel()
		version, err := g.pushUploaded(working, r)
		g.pushes.Add(-1)
		done.Store(&result{version, registryError(err)})
		wake()
	})
	clock.Sleep(waiting, pushWithin)
	if r := done.Load(); r != nil {
		return r.version, r.err
	}
	return api.GameVersion{}, api.Errorf(api.Timeout, "the module is still being compiled or stored; ask again")
}

func (g *Games) pushUploaded(ctx context.Context, r api.Push) (api.GameVersion, error) {
	m, parts := api.Module{Public: r.Public}, map[registry.Hash][]byte{}
	var file registry.File
	var err error
	if m.Code, file, err = g.assemble(ctx, "parts", r.Parts, parts); err != nil {
		return api.GameVersion{}, err
	}
	if m.Client, _, err = g.assemble(ctx, "client_parts", r.ClientParts, map[registry.Hash][]byte{}); err != nil {
		return api.GameVersion{}, err
	}
	return g.push(ctx, m, file, parts, false)
}

func (g *Games) assemble(ctx context.Context, field string, hashes []string, parts map[registry.Hash][]byte) (module []byte, f registry.File, err error) {
	if len(hashes) > maxParts {
		return nil, f, api.Errorf(protocol.Invalid, "%s: %d, and the limit is %d", field, len(hashes), maxParts)
	}
	for _, text := range hashes {
		h := registry.Hash(text)
		if !h.Valid() {
			return nil, f, api.Errorf(protocol.Invalid, "%s: %.80q is not a SHA-256 in lower-case hex", field, text)
		}
		if parts[h], err = g.store.Uploaded(ctx, h); err != nil {
			return nil, f, fmt.Errorf("%s: %w; upload it first", field, err)
		}
		if module, f.Parts = append(module, parts[h]...), append(f.Parts, h); len(module) > maxModule {
			return nil, f, api.Errorf(protocol.Invalid, "%s: the module is over the limit of %d MiB", field, maxModule>>20)
		}
	}
	f.Hash, f.Size = registry.HashOf(module), len(module)
	return module, f, nil
}

// Provide pushes a module that the node was started with. A restart changes nothing: if the version has been pushed
// before, it does not become the default again, and if it has been removed, it stays so.
func (g *Games) Provide(ctx context.Context, m api.Module) (api.GameVersion, error) {
	parts := map[registry.Hash][]byte{}
	file := registry.Split(m.Code, parts)
	v, err := g.push(ctx, m, file, parts, true)
	return v, registryError(err)
}

// push stores a version, waits until every node has compiled it, and only then makes it the default. So any node can
// take over the first match that gets it.
func (g *Games) push(ctx context.Context, m api.Module, file registry.File, parts map[registry.Hash][]byte, once bool) (none api.GameVersion, _ error) {
	code, err := g.catalog.compile(ctx, file.Hash, func() ([]byte, error) { return m.Code, nil })
	if err != nil {
		return none, fmt.Errorf("module: %w", err)
	}
	defer g.catalog.release(code)
	rules := code.Game()
	if err := checkRules(rules); err != nil {
		return none, api.Errorf(protocol.Invalid, "module: %v", err)
	}
	r := registry.Release{Name: registry.Name{Game: rules.Name, Version: rules.Version}, Module: file, UpgradesFrom: rules.UpgradesFrom}
	if err := g.addClient(ctx, &r, m, code, parts); err != nil {
		return none, err
	}
	x, err := g.reserveNames(ctx)
	if err != nil {
		return none, err
	}
	if v, ok := x.Find(r.Name); once && ok && v.Module.Hash == file.Hash && (v.Removed || v.Activated > 0) {
		return g.describe(ctx, x, v)[0], nil
	}
	if x, err = g.store.Push(ctx, r, parts, g.catalog.has); err == nil {
		err = g.awaitNodes(ctx, x.Seq, &r.Name)
	}
	if err == nil {
		x, err = g.store.Activate(ctx, r.Name)
	}
	if err == nil {
		err = g.awaitNodes(ctx, x.Seq, nil)
	}
	if err != nil {
		return none, err
	}
	v, _ := x.Find(r.Name)
	return g.describe(ctx, x, v)[0], nil
}

func checkRules(g game.Game) error {
	switch in := g.Interest; {
	case g.New == nil:
		return errors.New("it is only for clients; push the game's own module, with this one as its client module")
	case g.Version == "" || len(g.Version) > maxVersion || strings.ContainsFunc(g.Version, func(r rune) bool { return r > unicode.MaxASCII || r <= ' ' || r == 0x7f }):
		return fmt.Errorf("its version %.80q is not 1 to %d ASCII letters, digits and signs", g.Version, maxVersion)
	case in.Near < 0 || in.Near > in.Far:
		return fmt.Errorf("its Interest.Near is %d, and must be from 0 to Far, which is %d", in.Near, in.Far)
	}
	return protocol.CheckID("its name", g.Name)
}

// addClient adds what players get to a release. That is stored in the form that they run, so that its hash does not
// depend on the release of the node that serves it.
func (g *Games) addClient(ctx context.Context, r *registry.Release, m api.Module, code *compiled, parts map[registry.Hash][]byte) (err error) {
	switch {
	case len(m.Client) > 0:
		if code, err = g.catalog.compile(ctx, registry.HashOf(m.Client), func() ([]byte, error) { return m.Client, nil }); err != nil {
			return fmt.Errorf("client module: %w", err)
		}
		defer g.catalog.release(code)
		if c := code.Game(); c.Name != r.Game || c.Version != r.Version {
			return api.Errorf(protocol.Invalid, "client module: it is of %.80q version %.80q, and the module is %v", c.Name, c.Version, r.Name)
		} else if c.New != nil {
			return api.Errorf(protocol.Invalid, "client module: it has the whole game's rules, which players could read; build one with only the movement, or make the module public")
		}
	case !m.Public:
		return nil
	}
	r.ClientSource, r.Client = code.hash, registry.Split(code.Sandboxed(), parts)
	return nil
}

// reserveNames records the games that any node has compiled in. A node does so for itself only once there is a
// registry, and one of 0.1.0 never does. The first push also records the games of matches that wait for a node, since
// a node that has such a game could not start once a module had its name.
func (g *Games) reserveNames(ctx context.Context) (*registry.Index, error) {
	if err := g.store.Create(ctx); err != nil {
		return nil, err
	}
	var names []registry.Name
	if g.store.Index().Seq == 0 {
		running, sure := g.running(ctx)
		if !sure {
			return nil, api.Errorf(protocol.Unavailable, "the journals of the running matches cannot be read at the moment")
		}
		names = slices.Collect(maps.Keys(running))
	}
	for _, m := range append(g.cluster.Members(), g.cluster.Lost()...) {
		for _, game := range slices.Sorted(maps.Keys(m.Games)) {
			for _, version := range m.Games[game] { // a module's name is in the registry before any node has it
				names = append(names, registry.Name{Game: game, Version: version})
			}
		}
	}
	slices.SortFunc(names, compareNames)
	return g.store.Reserve(ctx, slices.Compact(names))
}
