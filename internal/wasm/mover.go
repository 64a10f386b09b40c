package wasm

import (
	"sync"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/wasm/abi"
)

// A mover runs a game's MoveFunc. A function cannot be closed, so it frees its instances when it has not been
// called for a while. Concurrent calls get an instance each, so that none waits for another.
type mover struct {
	module *Module
	setup  []byte // the request of NewMove, if the game has that

	mu    sync.Mutex
	idle  []*moving
	used  bool        // since the timer was set
	timer *time.Timer // set while there are idle instances
}

type moving struct {
	*instance
	request abi.Writer
}

const (
	moverIdle     = 2 * time.Second
	maxIdleMovers = 8
)

func (m *Module) newMove(setup game.Setup) (game.MoveFunc, error) {
	v := &mover{module: m, setup: abi.Writer{}.Setup(setup)}
	in, err := refusal(v.create())
	if err != nil {
		return nil, err
	}
	v.put(in)
	return v.move, nil
}

func (v *mover) create() (*moving, error) {
	in := v.module.instantiate()
	if v.setup != nil {
		if _, err := in.call(abi.NewMove, v.setup, budget); err != nil {
			in.close()
			return nil, err
		}
	}
	return &moving{instance: in}, nil
}

// move lets only a new instance decide that the call has run out, as a state does.
func (v *mover) move(e *game.Entity, x *game.Extras, c game.Controls, tick time.Duration) {
	if in := v.take(); in != nil {
		err := v.attempt(in, usedBudget, e, x, c, tick)
		if err == nil {
			return
		} else if f := asFailure(err); f == nil || !f.exhausted {
			panic(err)
		}
	}
	in, err := v.create()
	if err == nil {
		err = v.attempt(in, budget, e, x, c, tick)
	}
	if err != nil {
		panic(err)
	}
}

func (v *mover) attempt(in *moving, work uint64, e *game.Entity, x *game.Extras, c game.Controls, tick time.Duration) error {
	in.request = in.request[:0].Move(e, x, c, tick)
	reply, err := in.call(abi.Move, in.request, work)
	if err == nil {
		r := abi.NewReader(reply)
		if r.Entity(e, x); r.Err() == nil {
			v.put(in)
			return nil
		}
		err = badReply(abi.Move, r.Err().Error())
	}
	in.close()
	return err
}

func (v *mover) take() (in *moving) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if last := len(v.idle) - 1; last >= 0 {
		in, v.idle[last], v.idle = v.idle[last], nil, v.idle[:last]
	}
	return in
}

func (v *mover) put(in *moving) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(v.idle) == maxIdleMovers {
		in.close()
		return
	}
	v.idle, v.used = append(v.idle, in), v.timer != nil
	if v.timer == nil {
		v.timer = time.AfterFunc(moverIdle, v.expire)
	}
}

func (v *mover) expire() {
	v.mu.Lock()
	keep := v.used && v.timer != nil
	if v.used = false; keep {
		v.timer.Reset(moverIdle)
	}
	v.mu.Unlock()
	if !keep {
		v.release()
	}
}

func (v *mover) release() {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, in := range v.idle {
		in.close()
	}
	if v.timer != nil {
		v.timer.Stop()
	}
	v.idle, v.timer = nil, nil
}
