package core

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/tickmesh/tickmesh/actors"
	"github.com/tickmesh/tickmesh/cluster"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/storage/registry"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// Games answers the requests that push, list and remove games.
type Games struct {
	env     *actors.Env
	cluster *cluster.Cluster
	store   *registry.Store // nil if the node takes no modules
	catalog *catalog
	life    context.Context
	matches *Matches

	applied atomic.Pointer[registry.Index] // as far as this node has compiled it
	known   atomic.Bool                    // the node has read the registry, or found that there is none
	pushes  atomic.Int32
}

func newCatalog(config Config) *catalog {
	return &catalog{compiledIn: config.Games, offered: config.ClientModules, compiler: config.Compile, clock: config.Scheduler,
		code: map[registry.Hash]*compiled{}, versions: map[registry.Name]loadedVersion{}}
}

func (c *Core) newGames(games *catalog) *Games {
	g := &Games{env: c.Env, cluster: c.config.Cluster, store: c.config.Registry, catalog: games, life: c.life, matches: c.Matches}
	g.applied.Store(new(registry.Index))
	g.known.Store(g.store == nil)
	c.Matches.games = g
	return g
}

func (g *Games) compiledIn() (names []registry.Name) {
	for _, own := range g.catalog.compiledIn {
		names = append(names, registry.Name{Game: own.Name, Version: own.Version})
	}
	return names
}

// Module returns a module as it was pushed, given a spec's GameHash. It waits for the store, and is not for players.
func (g *Games) Module(ctx context.Context, hash []byte) ([]byte, error) {
	if g.store == nil {
		return nil, errNoRegistry
	}
	return g.store.Module(ctx, hash)
}

var errNoRegistry = api.Errorf(protocol.Invalid, "this node takes no modules")

// pushedVersion returns the version for a new match if the registry decides it, and else "".
func (g *Games) pushedVersion(game, wanted string) (string, error) {
	x := g.applied.Load()
	// A cluster that has no modules must not depend on the registry for the games that are compiled in.
	if !g.known.Load() && (!slices.ContainsFunc(g.compiledIn(), func(n registry.Name) bool { return n.Game == game }) ||
		slices.ContainsFunc(g.cluster.Members(), func(m membership.Member) bool { return m.Registry > 0 })) {
		return "", errRegistryUnread
	}
	if last, ok := x.Default(game); ok && wanted == "" {
		return last.Version, nil
	}
	if v, ok := x.Find(registry.Name{Game: game, Version: wanted}); ok && v.Removed {
		return "", api.Errorf(protocol.Invalid, "version: %v has been removed; push it again to use it", v.Name)
	}
	return "", nil
}

var errRegistryUnread = api.Errorf(protocol.Unavailable, "the registry of games has not been read yet")

// isBehind reports whether a version may have been pushed that this node does not know of.
func (g *Games) isBehind() bool {
	ahead := func(m membership.Member) bool { return m.Registry > g.applied.Load().Seq }
	return g.store != nil && (!g.known.Load() || slices.ContainsFunc(g.cluster.Members(), ahead))
}

// hasRemoved reports whether a game has had a version that new matches can no longer have.
func (g *Games) hasRemoved(game string) bool {
	return slices.ContainsFunc(g.applied.Load().Versions, func(v registry.Version) bool { return v.Game == game && v.Removed })
}

// offered takes out of the members' lists the modules that are only kept for running matches. Unless the request names
// its version, it also takes out those that a push has yet to finish with.
func (g *Games) offered(members []membership.Member, game string, named bool) []membership.Member {
	if g.store == nil || g.store.Index().Seq == 0 {
		return members
	}
	index := g.store.Index()
	for i := range members {
		m := members[i].Clone()
		versions := slices.DeleteFunc(m.Games[game], func(version string) bool {
			v, ok := index.Find(registry.Name{Game: game, Version: version})
			return ok && !v.CompiledIn && (v.Removed || v.Activated == 0 && !named)
		})
		if delete(m.Games, game); len(versions) > 0 {
			m.Games[game] = versions
		}
		members[i] = m
	}
	return members
}

// hashOf returns nil for a version that is compiled in.
func (g *Games) hashOf(ctx context.Context, game, version string) ([]byte, error) {
	if rules, ok := g.catalog.Lookup(game, version); ok || g.store == nil {
		return rules.Hash, nil
	}
	x, err := g.store.Sync(ctx)
	v, _ := x.Find(registry.Name{Game: game, Version: version})
	return v.Module.Hash.Bytes(), err
}

// List answers game.list.
func (g *Games) List(ctx context.Context, _ string, r api.GameFilter) (api.Games, error) {
	if !g.known.Load() {
		return api.Games{}, errRegistryUnread
	}
	x, all := g.applied.Load(), map[registry.Name]registry.Version{}
	for _, m := range g.cluster.Members() {
		for game, versions := range m.Games {
			for _, version := range versions {
				n := registry.Name{Game: game, Version: version}
				all[n] = registry.Version{Release: registry.Release{Name: n}, CompiledIn: true}
			}
		}
	}
	if g.store != nil { // it may be ahead of x, with a module that another node has compiled already
		for _, v := range g.store.Index().Versions {
			if v.Deleted {
				delete(all, v.Name)
			} else if !v.CompiledIn {
				all[v.Name] = v
			}
		}
	}
	versions := slices.SortedFunc(maps.Values(all), func(a, b registry.Version) int {
		return cmp.Or(cmp.Compare(a.Game, b.Game), a.Pushed.Compare(b.Pushed), cmp.Compare(a.Version, b.Version))
	})
	return api.Games{Games: g.describe(ctx, x, slices.DeleteFunc(versions, func(v registry.Version) bool { return r.Game != "" && v.Game != r.Game })...)}, nil
}

// countMatches asks the nodes how many matches of each version they run, or hold for a node that does not answer.
func (g *Games) countMatches(ctx context.Context) map[registry.Name]int {
	matches, calls := map[registry.Name]int{}, g.matches.calls
	sources := calls.askCounts(ctx)
	for _, s := range sources {
		for _, v := range s.answer.GetVersions() {
			matches[registry.Name{Game: v.Game, Version: v.Version}] += int(v.Matches)
		}
	}
	for _, held := range heldOnce(sources, calls.searchHearsay(new(pb.ListQuery), sources).Held) {
		matches[registry.Name{Game: held.Game, Version: held.Version}] += len(held.Matches)
	}
	return matches
}

func (g *Games) describe(ctx context.Context, x *registry.Index, versions ...registry.Version) []api.GameVersion {
	all, nodes, matches := []api.GameVersion{}, g.cluster.Ready(), g.countMatches(ctx)
	defaults := map[string]string{}
	for _, v := range versions {
		if _, ok := defaults[v.Game]; !ok {
			last, pushed := x.Default(v.Game)
			if defaults[v.Game] = last.Version; !pushed {
				defaults[v.Game], _ = g.matches.version(v.Game, "") // a game may have none
			}
		}
		d := api.GameVersion{GameRef: api.GameRef(v.Name), Status: "available", Default: defaults[v.Game] == v.Version, Module: string(v.Module.Hash),
			Size: v.Module.Size, Client: "separate", UpgradesFrom: v.UpgradesFrom, Pushed: v.Pushed.UTC(), Matches: matches[v.Name]}
		switch {
		case v.CompiledIn:
			own, _ := g.catalog.compiledIn.Find(v.Game, v.Version)
			d.Status, d.Client, d.UpgradesFrom = "compiled_in", "", own.UpgradesFrom
		case v.ClientSource == "":
			d.Client = "none"
		case v.Public():
			d.Client = "module"
		}
		if v.Removed {
			d.Status = "removed"
		}
		for _, m := range nodes {
			if m.Has(v.Game, v.Version) {
				d.Nodes++
			}
		}
		all = append(all, d)
	}
	return all
}

// Remove answers game.remove, once no node gives the version to a new match.
func (g *Games) Remove(ctx context.Context, _ string, r api.GameRef) (api.GameVersion, error) {
	n := registry.Name(r)
	if err := protocol.CheckID("game", n.Game); err != nil {
		return api.GameVersion{}, api.Errorf(protocol.Invalid, "%v", err)
	}
	if err := checkName("version", n.Version); err != nil || g.store == nil {
		return api.GameVersion{}, cmp.Or[error](err, errNoRegistry)
	}
	x, err := g.store.Remove(ctx, n)
	if err == nil {
		err = g.awaitNodes(ctx, x.Seq, nil)
	}
	if err != nil {
		return api.GameVersion{}, registryError(err)
	}
	v, _ := x.Find(n)
	return g.describe(ctx, x, v)[0], nil
}

// awaitNodes waits until every node that takes modules has followed the registry up to an entry, and so has compiled a
// version, if one is given.
func (g *Games) awaitNodes(ctx context.Context, seq uint64, needed *registry.Name) error {
	for {
		members := slices.DeleteFunc(g.cluster.Members(), func(m membership.Member) bool { return !m.Modules })
		behind := slices.IndexFunc(members, func(m membership.Member) bool { return m.Registry < seq })
		for _, m := range members {
			if needed != nil && m.Registry >= seq && !m.Has(needed.Game, needed.Version) {
				return api.Errorf(protocol.Conflict, "node %s cannot load %v, and its log says why; the version is stored, and is not the default", m.Name, needed)
			}
		}
		if behind < 0 {
			return nil
		}
		if !g.env.Scheduler.Sleep(ctx, askAgain) {
			return api.Errorf(api.Timeout, "node %s has not caught up with the registry yet; ask again", members[behind].Name)
		}
	}
}

// registryError gives an error of the registry its code.
func registryError(err error) error {
	_, bad := errors.AsType[badModule](err)
	switch {
	case err == nil || api.Code(err) != "":
		return err
	case bad:
		return api.Errorf(protocol.Invalid, "%v", err)
	case errors.Is(err, registry.ErrTaken):
		return api.Errorf(protocol.Conflict, "%v", err)
	case errors.Is(err, registry.ErrFull):
		return api.Fullf(protocol.LimitModules, "%v", err)
	case errors.Is(err, registry.ErrNoStream):
		return api.Fullf(protocol.LimitStore, "%v", err)
	case errors.Is(err, registry.ErrNotFound):
		return api.Errorf(protocol.NotFound, "%v", err)
	case errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled):
		return api.Errorf(api.Timeout, "%v", err)
	}
	return api.AsError(err)
}
