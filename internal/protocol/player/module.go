package player

import (
	"bytes"
	"errors"
	"fmt"
	"time"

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
	loader  ModuleLoader
	awaited []byte // the hash, until a Welcome finds the module ready
	// fetch is the hash to ask for. A connection brings a module once, so that goes on through a zone that needs none.
	fetch []byte
}

// UseModules lets the session run the games that a match offers its players.
func (s *Session) UseModules(loader ModuleLoader) { s.module.loader = loader }

// findGame returns the zone's game, unless the client lacks it or has yet to load it.
func (s *Session) findGame() (game.Game, bool) {
	m, spec := &s.module, s.zone.spec
	m.awaited = nil
	g, ok := s.games.Find(spec.Game, spec.GameVersion)
	useful := !spec.StateReplication || s.zone.seat != game.Nobody && s.zone.predicts()
	if !ok && useful && m.loader != nil && len(spec.ClientHash) > 0 {
		if g, ok = m.loader.Game(spec.ClientHash); !ok {
			m.awaited = spec.ClientHash
		} else if newMove := g.NewMove; newMove != nil {
			g.NewMove = func(setup game.Setup) (move game.MoveFunc, err error) {
				defer func() {
					if cause := recover(); cause != nil {
						err = fmt.Errorf("%v", cause)
					}
				}()
				move, err = newMove(setup)
				return contained(move), err
			}
		}
	}
	if len(spec.ClientHash) > 0 && !bytes.Equal(m.fetch, spec.ClientHash) {
		m.fetch = nil
	}
	return g, ok
}

// AwaitsGame reports whether the session has nothing to show until a module has been loaded.
func (s *Session) AwaitsGame() bool {
	return s.module.awaited != nil && !s.zone.spec.GetStateReplication()
}

// FetchModule has the gateway send a module.
func (s *Session) FetchModule(hash []byte) { s.module.fetch = hash }

// offersOther reports whether to start again with a Welcome's module. For a game that is compiled in, each gateway
// offers its own, or none, and a module that is running is as good as any.
func (s *Session) offersOther(spec *pb.Spec) bool {
	own := s.zone.spec.ClientHash
	return !bytes.Equal(spec.ClientHash, own) && (s.module.awaited != nil || len(own) == 0)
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
		if bytes.Equal(whole.Hash, s.module.fetch) {
			s.module.fetch = nil
		}
		if s.module.loader != nil {
			s.module.loader.Fetched(whole.Hash, whole.Data)
		}
	}
	return nil
}

// contained returns a module's move that leaves the avatar as it is when the module fails. The zone runs the same
// rules, and ends the match if they fail there too.
func contained(move game.MoveFunc) game.MoveFunc {
	return func(e *game.Entity, x *game.Extras, c game.Controls, tick time.Duration) {
		defer func(entity game.Entity, extras game.Extras) {
			if recover() != nil {
				*e, *x = entity, extras
			}
		}(*e, *x)
		move(e, x, c, tick)
	}
}
