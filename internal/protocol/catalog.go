package protocol

import (
	"bytes"
	"slices"

	"github.com/tickmesh/tickmesh/game"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// Rules is one version of a game, compiled in or from a module.
type Rules struct {
	game.Game
	Hash       []byte // the SHA-256 of its module; nil if it is compiled in
	ClientHash []byte // of the module that players may fetch, if there is one
}

// Stamp makes a spec name these rules.
func (r Rules) Stamp(s *pb.Spec) {
	s.GameVersion, s.GameHash, s.ClientHash = r.Version, r.Hash, r.ClientHash
}

// A Catalog has the games that can run at once, without a compiler. A node's changes as modules are pushed and removed.
type Catalog interface {
	Lookup(name, version string) (Rules, bool)
}

// GameOf returns the game that a spec names, unless the catalog has other bytes under that name and version.
// The catalog may be nil.
func GameOf(c Catalog, s *pb.Spec) (game.Game, bool) {
	if c == nil {
		return game.Game{}, false
	}
	if r, ok := c.Lookup(s.GetGame(), s.GetGameVersion()); ok && bytes.Equal(r.Hash, s.GetGameHash()) {
		return r.Game, true
	}
	return game.Game{}, false
}

// Lookup implements Catalog, for games that are compiled in.
func (gs Games) Lookup(name, version string) (Rules, bool) {
	g, ok := gs.Find(name, version)
	return Rules{Game: g}, ok
}

// Library is a Catalog that is a list.
type Library []Rules

// Library returns the games as a list to which modules can be added.
func (gs Games) Library() (l Library) {
	for _, g := range gs {
		l = append(l, Rules{Game: g})
	}
	return l
}

// Lookup implements Catalog. Of two with one name and version, it returns the later.
func (l Library) Lookup(name, version string) (Rules, bool) {
	for _, r := range slices.Backward(l) {
		if r.Name == name && r.Version == version {
			return r, true
		}
	}
	return Rules{}, false
}
