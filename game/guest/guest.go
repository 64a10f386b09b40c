// Package guest makes a [game.Game] the content of a WebAssembly module. "tickmesh game build" writes the
// program that calls it. To build one by hand, call [Serve] from the init function of a main package, and run:
//
//	GOOS=wasip1 GOARCH=wasm go build -buildmode=c-shared
package guest

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/wasm/abi"
)

// A server answers the host's calls. It reuses its buffers, so a step allocates only what the game does.
type server struct {
	game   game.Game
	state  game.State
	move   game.MoveFunc
	step   game.Step
	view   []game.Entity
	extras []game.Extras
	avatar game.Entity
	own    game.Extras // the avatar's
	reply  abi.Writer
}

var served server

var _ = served.call // only the build for WebAssembly calls it

// Serve sets the module's game. One without New makes a client module.
func Serve(g game.Game) {
	served = server{game: g}
	served.move = func(e *game.Entity, _ *game.Extras, c game.Controls, tick time.Duration) { g.Move(e, c, tick) }
}

// call returns the reply to a request. It lets a panic pass, which the runtime logs before it traps.
func (s *server) call(c abi.Call, request []byte) []byte {
	head := s.reply[:0].U32(abi.Success).U32(0)
	reply, err := s.answer(c, request, head)
	if err != nil {
		reply = append(head[:0].U32(abi.Failure).U32(0), err.Error()...)
	}
	binary.LittleEndian.PutUint32(reply[4:], uint32(len(reply)-abi.ReplyHeader))
	s.reply = reply
	return reply
}

func (s *server) answer(c abi.Call, request []byte, w abi.Writer) (_ abi.Writer, err error) {
	r := abi.NewReader(request)
	switch c {
	case abi.Step:
		if r.Step(&s.step); r.Err() != nil {
			return nil, r.Err()
		}
		s.state.Step(&s.step)
		return w.Outcome(&s.step), nil
	case abi.Save:
		return s.state.AppendBinary(w)
	case abi.Load:
		return w, s.state.UnmarshalBinary(request)
	case abi.View:
		if v, ok := s.state.(game.Viewer); ok {
			s.view = v.View(s.view[:0])
		}
		if s.extras = game.ExtrasOf(s.state, s.extras[:0]); len(s.extras) > 0 {
			err = game.CheckExtras(s.view, s.extras) // the host cannot see those that match no entity
		}
		return w.View(s.view, s.extras), err
	case abi.Move:
		controls, tick := r.Move(&s.avatar, &s.own)
		s.move(&s.avatar, &s.own, controls, tick)
		return w.Entity(&s.avatar, &s.own), r.Err()
	case abi.Globals:
		return w.Globals(game.GlobalsOf(s.state)), nil
	}
	return s.answerRare(c, &r, w)
}

func (s *server) answerRare(c abi.Call, r *abi.Reader, w abi.Writer) (_ abi.Writer, err error) {
	switch c {
	case abi.Describe:
		return w.Description(&s.game, features(&s.game)), nil
	case abi.Zones:
		zones, err := s.game.Zones(r.Setup())
		return w.Zones(zones), err
	case abi.Level:
		level, err := s.game.Level(r.Setup())
		return append(w, level...), err
	case abi.New:
		s.state, err = s.game.New(r.Setup())
		return w.U32(uint32(stateFeatures(s.state))), err
	case abi.NewMove:
		s.move, err = s.game.NewMove(r.Setup())
		return w, err
	case abi.Upgrade:
		version, old := r.Text(), r.Bytes()
		if u, ok := s.state.(game.Upgrader); ok {
			return w, u.Upgrade(version, old)
		}
		return w, s.state.UnmarshalBinary(old)
	case abi.Admit:
		if a, ok := s.state.(game.Admitter); ok {
			return w, a.Admit(r.Join(), r.Joins(nil))
		}
		return w, nil
	}
	return nil, errors.New("the module does not know " + c.String())
}

func feature(f abi.Features, has bool) abi.Features {
	if has {
		return f
	}
	return 0
}

// features claims all that a state can have, since only New tells. Its reply takes back the rest.
func features(g *game.Game) abi.Features {
	has := feature(abi.HasMove, g.Move != nil) | feature(abi.HasNewMove, g.NewMove != nil)
	if g.New == nil {
		return has
	}
	return has | abi.HasState | abi.OfState | feature(abi.HasLevel, g.Level != nil) | feature(abi.HasZones, g.Zones != nil)
}

func stateFeatures(s game.State) abi.Features {
	_, view := s.(game.Viewer)
	_, globals := s.(game.GlobalViewer)
	_, admit := s.(game.Admitter)
	_, upgrade := s.(game.Upgrader)
	return feature(abi.HasView, view) | feature(abi.HasGlobals, globals) | feature(abi.HasAdmit, admit) | feature(abi.HasUpgrade, upgrade)
}
