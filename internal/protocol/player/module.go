package player

import (
	"bytes"
	"errors"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// A ModuleLoader compiles modules for a session, in the background. Its methods must not call the Session.
type ModuleLoader interface {
	// Game returns the game of a module that is ready. If it is not, the loader later calls ModuleReady, or
	// FetchModule if it has no copy.
	Game(hash []byte) (game.Game, bool)
	// Fetched hands over what FetchModule has brought. The loader later calls ModuleReady.
	Fetched(hash, compressed []byte)
}

// moduleState is where a session stands with the module of a game that it does not have.
type moduleState struct {
	loader   ModuleLoader
	awaited  []byte // the hash, until a Welcome finds the module ready
	fetching bool
}

// UseModules lets the session run the games that a match offers its players.
func (s *Session) UseModules(loader ModuleLoader) { s.module.loader = loader }

// findGame returns the zone's game, unless the client lacks it or has yet to load it.
func (s *Session) findGame() (game.Game, bool) {
	m, spec := &s.module, s.zone.spec
	awaited := m.awaited
	m.awaited = nil
	g, ok := s.games.Find(spec.Game, spec.GameVersion)
	useful := !spec.StateReplication || s.zone.seat != game.Nobody && s.zone.predicts()
	if !ok && useful && m.loader != nil && len(spec.ClientHash) > 0 {
		if g, ok = m.loader.Game(spec.ClientHash); !ok {
			m.awaited = spec.ClientHash
		}
	}
	m.fetching = m.fetching && bytes.Equal(m.awaited, awaited)
	return g, ok
}

// AwaitsGame reports whether the session has nothing to show until a module has been loaded.
func (s *Session) AwaitsGame() bool {
	return s.module.awaited != nil && !s.zone.spec.GetStateReplication()
}

// FetchModule has the gateway send a module, if the session still needs it.
func (s *Session) FetchModule(hash []byte) {
	s.module.fetching = s.module.fetching || bytes.Equal(hash, s.module.awaited)
}

// ModuleReady asks for a Welcome from which to run a module, if the session still needs it.
func (s *Session) ModuleReady(hash []byte) {
	if bytes.Equal(hash, s.module.awaited) && s.clock.active != nil {
		s.view.prepared = false
		s.replica.desync = &pb.Desync{Welcomes: s.clock.active.welcomes, Reload: true}
	}
}

// takeChunk collects a module. Each connection has its own copy, since nodes may compress it differently.
func (s *Session) takeChunk(l *GatewayConn, c *pb.ModuleChunk) error {
	if !bytes.Equal(c.GetHash(), l.module.GetHash()) || l.module == nil {
		l.module = &pb.ModuleChunk{Hash: bytes.Clone(c.GetHash())}
	}
	l.module.Data = append(l.module.Data, c.GetData()...)
	if len(l.module.Data) > protocol.MaxClientModule {
		return errors.New("the gateway sent a module that is over the limit")
	}
	if whole := l.module; c.GetLast() {
		l.module = nil
		if s.module.fetching && bytes.Equal(whole.Hash, s.module.awaited) {
			s.module.fetching = false
			s.module.loader.Fetched(whole.Hash, whole.Data)
		}
	}
	return nil
}
