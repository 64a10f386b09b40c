package core

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	"github.com/tickmesh/tickmesh/internal/storage/registry"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// Module is a compiled module.
type Module interface {
	// Game has no New if the module is only for clients.
	Game() game.Game
	// Sandboxed returns the form that clients run.
	Sandboxed() []byte
	// Close frees the code, once the states that run it have gone.
	Close() error
}

// ClientModule is a module for the players of a game that is compiled in.
type ClientModule struct {
	Game, Version    string
	MoveOnly         bool
	Hash, Compressed []byte
}

// A catalog is the games that this node can run at once: those that are compiled in, and the modules that it has
// compiled. A look-up never waits for the compiler or the store.
type catalog struct {
	compiledIn protocol.Games
	offered    []ClientModule
	compiler   func(module []byte) (Module, error)
	clock      scheduler.Clock
	compiling  scheduler.Mutex // one at a time, so that the other cores keep the ticks

	mu       sync.RWMutex
	code     map[registry.Hash]*compiled
	versions map[registry.Name]loadedVersion
}

type compiled struct {
	Module
	hash  registry.Hash
	users int
}

type loadedVersion struct {
	rules  protocol.Rules
	code   *compiled
	client []byte // compressed
}

// Lookup implements protocol.Catalog. A name that the registry has given to a module means that module.
func (c *catalog) Lookup(name, version string) (protocol.Rules, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if v, ok := c.versions[registry.Name{Game: name, Version: version}]; ok {
		return v.rules, true
	}
	return c.compiledIn.Lookup(name, version)
}

func (c *catalog) has(n registry.Name) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	_, ok := c.versions[n]
	return ok
}

// OfferedModule implements gateway.ModuleDriver.
func (c *catalog) OfferedModule(s *pb.Spec) (hash []byte) {
	for _, m := range c.offered {
		if m.Game == s.Game && m.Version == s.GameVersion && (s.StateReplication || !m.MoveOnly) {
			return m.Hash
		}
	}
	return nil
}

// ClientModule implements gateway.ModuleDriver.
func (c *catalog) ClientModule(hash []byte) ([]byte, bool) {
	for _, m := range c.offered {
		if slices.Equal(m.Hash, hash) {
			return m.Compressed, true
		}
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, v := range c.versions {
		if len(hash) > 0 && slices.Equal(v.rules.ClientHash, hash) {
			return v.client, true
		}
	}
	return nil, false
}

// A badModule is one that the compiler refuses.
type badModule struct{ error }

// compile returns a module's code, for the caller to release. It reads the module only if that is not compiled yet.
func (c *catalog) compile(ctx context.Context, hash registry.Hash, read func() ([]byte, error)) (*compiled, error) {
	if code := c.hold(hash); code != nil {
		return code, nil
	}
	file, err := read()
	if err != nil {
		return nil, err
	}
	if !c.compiling.Lock(ctx, c.clock) {
		return nil, fmt.Errorf("the compiler is busy: %w", ctx.Err())
	}
	defer c.compiling.Unlock()
	if code := c.hold(hash); code != nil {
		return code, nil
	}
	m, err := c.compiler(file)
	if err != nil {
		return nil, badModule{err}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.code[hash] = &compiled{m, hash, 1}
	return c.code[hash], nil
}

func (c *catalog) hold(hash registry.Hash) *compiled {
	c.mu.Lock()
	defer c.mu.Unlock()
	code := c.code[hash]
	if code != nil {
		code.users++
	}
	return code
}

func (c *catalog) release(code *compiled) {
	c.mu.Lock()
	code.users--
	last := code.users == 0
	if last {
		delete(c.code, code.hash)
	}
	c.mu.Unlock()
	if last {
		_ = code.Close() // nothing could be done about it
	}
}

// add takes the code over from the caller.
func (c *catalog) add(r registry.Release, code *compiled, client []byte) {
	if client != nil {
		client = protocol.CompressModule(client)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.versions[r.Name] = loadedVersion{protocol.Rules{Game: code.Game(), Hash: r.Module.Hash.Bytes(), ClientHash: r.Client.Hash.Bytes()}, code, client}
}

func (c *catalog) drop(n registry.Name) {
	c.mu.Lock()
	v, ok := c.versions[n]
	delete(c.versions, n)
	c.mu.Unlock()
	if ok {
		c.release(v.code)
	}
}

// names returns all that Lookup finds, as a Member lists it: what is compiled in comes first, in its own order.
func (c *catalog) names() map[string][]string {
	c.mu.RLock()
	defer c.mu.RUnlock()
	all := map[string][]string{}
	for _, g := range c.compiledIn {
		all[g.Name] = append(all[g.Name], g.Version)
	}
	for _, n := range slices.SortedFunc(maps.Keys(c.versions), compareNames) {
		if !slices.Contains(all[n.Game], n.Version) {
			all[n.Game] = append(all[n.Game], n.Version)
		}
	}
	return all
}
