package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/actors"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/registry"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

const (
	// followEvery is how often a node looks whether another's heartbeat tells of a later entry of the registry.
	followEvery = 100 * time.Millisecond
	// syncEvery is how often it asks the store all the same, since the node that wrote an entry may have died at once.
	syncEvery  = 15 * time.Second
	syncWithin = 2 * time.Second
	// keepRemoved outlasts the requests that were under way when a version was removed.
	keepRemoved = 3 * protocol.RequestTimeout
	// deleteAfter is how long a removed version is stored at least, and deleteEvery how often one node looks.
	deleteAfter, deleteEvery = 5 * time.Minute, time.Minute
	// readWithin bounds the reading of one module, or of the journals that may need one.
	readWithin = 30 * time.Second
)

// A follower keeps the node's catalog in line with the registry. The node's heartbeat names a version only once it is
// compiled, so no match is placed or taken over where it would wait for the compiler.
type follower struct {
	*Games
	syncedAt, sweptAt time.Duration
	unfinished        bool // the last round has left something for the next
	reserved          bool
	removedAt         map[registry.Name]time.Duration // when this node learnt of it
	missingAt         map[registry.Name]time.Duration // when the store first denied one of its parts
	refused           map[registry.Name]bool          // by this node's compiler
	unneeded          map[registry.Name]bool          // removed, and no zone can come to need it
}

// LoadGames compiles the modules that the cluster has, and keeps the node in line with the registry from then on. It comes
// before Serve. It fails if a game that is compiled in has the name and version of a module.
func (c *Core) LoadGames(ctx context.Context) error {
	g := c.Games
	if g.store == nil {
		return nil
	}
	f := &follower{Games: g, sweptAt: g.env.Scheduler.Now(), removedAt: map[registry.Name]time.Duration{},
		missingAt: map[registry.Name]time.Duration{}, refused: map[registry.Name]bool{}, unneeded: map[registry.Name]bool{}}
	g.cluster.Update(func(m *membership.Member) { m.Modules = true })
	f.round(ctx)
	for _, n := range g.compiledIn() {
		if v, ok := g.store.Index().Find(n); ok && !v.CompiledIn {
			return fmt.Errorf("%v is compiled in, and has also been pushed as a module; %w", n, registry.ErrTaken)
		}
	}
	c.background(f.follow)
	return ctx.Err()
}

func (f *follower) follow(ctx context.Context) {
	for clock := f.env.Scheduler; clock.Sleep(ctx, followEvery); {
		seq, since := f.applied.Load().Seq, clock.Now()-f.syncedAt
		behind := f.store.Index().Seq > seq || f.cluster.Any(func(m *membership.Member) bool { return m.Registry > seq })
		if since >= syncEvery || f.unfinished && since >= time.Second || !f.unfinished && behind {
			f.round(ctx)
		}
		if clock.Now()-f.sweptAt >= deleteEvery {
			f.sweep(ctx)
		}
	}
}

func (f *follower) round(ctx context.Context) {
	clock := f.env.Scheduler
	syncing, cancel := clock.WithTimeout(ctx, syncWithin)
	x, err := f.store.Sync(syncing)
	if err == nil && x.Seq > 0 && !f.reserved {
		_, err = f.store.Reserve(syncing, f.compiledIn())
		f.reserved = err == nil
	}
	cancel()
	if err != nil {
		reading, cancel := clock.WithTimeout(ctx, syncWithin/4)
		x = f.store.ReadAny(reading)
		cancel()
	}
	if errors.Is(err, schema.ErrFormat) && !f.unfinished {
		f.env.Log.Error("this node cannot follow the registry of games", "error", err)
	}
	complete := f.loadAll(ctx, x)
	if complete {
		f.applied.Store(x)
	}
	f.known.Store(f.known.Load() || complete && (err == nil || x.Seq > 0))
	f.syncedAt, f.unfinished = clock.Now(), err != nil || !complete
	f.announce()
}

func (f *follower) announce() {
	games, seq := f.catalog.names(), f.applied.Load().Seq
	f.cluster.Update(func(m *membership.Member) { m.Games, m.Registry = games, seq })
}

// loadAll compiles what matches may need, and frees the rest. It reports whether the store has answered for all of it.
func (f *follower) loadAll(ctx context.Context, x *registry.Index) (complete bool) {
	complete = true
	var counted map[registry.Name]int
	var running map[registry.Name]bool // nil until it is needed
	sure, now := true, f.env.Scheduler.Now()
	for _, v := range x.Versions {
		wanted, loaded := v.Available(), f.catalog.has(v.Name)
		if _, noted := f.removedAt[v.Name]; !v.Removed || v.Deleted {
			delete(f.removedAt, v.Name)
			delete(f.unneeded, v.Name)
		} else if !noted {
			f.removedAt[v.Name] = now
		}
		if v.Removed && !v.Deleted && !f.unneeded[v.Name] {
			// Only the journals can show that no zone needs it, but a count is enough to show that one does.
			if counted == nil {
				counted = f.countMatches(ctx)
			}
			wanted = counted[v.Name] > 0
			if !wanted && running == nil {
				running, sure = f.running(ctx)
			}
			doubt := !sure || now-f.removedAt[v.Name] < keepRemoved
			wanted = wanted || running[v.Name]
			f.unneeded[v.Name], wanted = !wanted && !doubt, wanted || loaded && doubt
		}
		switch {
		case !wanted:
			f.catalog.drop(v.Name)
		case !loaded && !f.refused[v.Name]:
			complete = f.load(ctx, v) && complete
			f.announce()
		}
	}
	return complete
}

// load reports false if it is worth another try.
func (f *follower) load(ctx context.Context, v registry.Version) (settled bool) {
	ctx, cancel := f.env.Scheduler.WithTimeout(ctx, readWithin)
	defer cancel()
	var client []byte
	var code *compiled
	var err error
	if v.ClientSource != "" {
		client, err = f.store.Read(ctx, v.Client)
	}
	if err == nil {
		code, err = f.catalog.compile(ctx, v.Module.Hash, func() ([]byte, error) { return f.store.Read(ctx, v.Module) })
	}
	if err == nil {
		f.catalog.add(v.Release, code, client)
		delete(f.missingAt, v.Name)
		f.env.Log.Info("loaded a game", "game", v.Game, "version", v.Version, "module", v.Module.Hash)
		return true
	}
	_, f.refused[v.Name] = errors.AsType[badModule](err)
	if f.life.Err() == nil {
		f.env.Log.Error("a game cannot be loaded", "game", v.Game, "version", v.Version, "error", err)
	}
	if !errors.Is(err, registry.ErrNotFound) {
		return f.refused[v.Name]
	}
	// A leader that has been deposed denies new parts too. The slow rounds go on looking for one that is really lost.
	now := f.env.Scheduler.Now()
	if _, noted := f.missingAt[v.Name]; !noted {
		f.missingAt[v.Name] = now
	}
	return now-f.missingAt[v.Name] > streams.DeposedFor
}

// running returns the versions that zones need in order to go on, and whether those are surely all.
func (g *Games) running(ctx context.Context) (versions map[registry.Name]bool, sure bool) {
	ctx, cancel := g.env.Scheduler.WithTimeout(ctx, readWithin)
	defer cancel()
	versions, owned := map[registry.Name]bool{}, map[schema.ZoneID]bool{}
	for _, l := range g.cluster.Survey(ctx) {
		versions[registry.Name{Game: l.Game, Version: l.Version}], owned[actors.ZoneID(l.Match)] = true, true
	}
	live, err := g.env.Journal.Live(ctx)
	sure = err == nil
	for _, id := range slices.DeleteFunc(live, func(id schema.ZoneID) bool { return owned[id] }) {
		history, err := g.env.Journal.Load(ctx, id)
		if history == nil {
			sure = sure && (errors.Is(err, schema.ErrNotFound) || errors.Is(err, schema.ErrDamaged))
		} else if state, _ := master.ReadState(nil, history.Records); state.Spec != nil {
			for _, version := range state.Versions() {
				versions[registry.Name{Game: state.Spec.Game, Version: version}] = true
			}
		}
	}
	return versions, sure
}

// sweep has one node delete the modules that no journal needs any more.
func (f *follower) sweep(ctx context.Context) {
	f.sweptAt = f.env.Scheduler.Now()
	ready := f.cluster.Ready()
	if i := slices.IndexFunc(ready, func(m membership.Member) bool { return m.Modules }); i < 0 || ready[i].Address() != f.env.Self || f.applied.Load().Seq == 0 {
		return
	}
	sweeping, cancel := f.env.Scheduler.WithTimeout(ctx, protocol.RequestTimeout)
	defer cancel()
	err := f.store.Sweep(sweeping, func(v registry.Version) bool {
		if at, ok := f.removedAt[v.Name]; !ok || f.sweptAt-at < deleteAfter || f.catalog.has(v.Name) {
			return false
		}
		needed, err := f.env.Journal.NeedsModule(sweeping, v.Module.Hash.Bytes())
		return !needed && err == nil
	}, registry.KeepUploads)
	if err != nil && ctx.Err() == nil {
		f.env.Log.Warn("modules that are no longer needed cannot be deleted at the moment", "error", err)
	}
}

func compareNames(a, b registry.Name) int {
	return cmp.Or(cmp.Compare(a.Game, b.Game), cmp.Compare(a.Version, b.Version))
}
