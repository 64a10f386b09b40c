package connection

import (
	"bytes"
	"errors"
	"io/fs"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
)

// ModuleCache compiles modules, and keeps them. It is safe from any goroutine.
type ModuleCache interface {
	// Compiled does not wait.
	Compiled(hash []byte) (game.Game, bool)
	// Load verifies and compiles a module as a gateway has sent it. Given nil it takes its own copy, or returns
	// fs.ErrNotExist.
	Load(hash, compressed []byte) (game.Game, error)
}

// A moduleLoader is a Conn's player.ModuleLoader. The Conn's lock guards it.
type moduleLoader struct {
	conn   *Conn
	hash   []byte // of the last that the session has asked for
	game   game.Game
	loaded bool
}

func (l *moduleLoader) Game(hash []byte) (game.Game, bool) {
	if !bytes.Equal(hash, l.hash) {
		l.hash = hash
		l.game, l.loaded = l.conn.config.Modules.Compiled(hash)
		if !l.loaded {
			go l.load(hash, nil)
		}
	}
	return l.game, l.loaded
}

func (l *moduleLoader) Fetched(hash, compressed []byte) { go l.load(hash, compressed) }

func (l *moduleLoader) load(hash, compressed []byte) {
	g, err := l.conn.config.Modules.Load(hash, compressed)
	l.conn.Do(func(m *Machine, now time.Duration) {
		switch {
		case !bytes.Equal(hash, l.hash):
		case errors.Is(err, fs.ErrNotExist):
			m.Session.FetchModule(hash)
		case err != nil:
			m.Session.Abandon(now, protocol.Refuse(protocol.WrongGame, err.Error()))
		default:
			l.game, l.loaded = g, true
			m.Session.ModuleReady(hash)
		}
	})
}
