package wasm

import (
	"runtime"
	"slices"
	"sync"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/wasm/abi"
)

// A state is a game's state in an instance of its own.
//
// The work and the memory that a call needs also depend on the instance's heap, which differs after a rollback,
// on the node that took the match over, and in a replay. So the instance that happens to hold the state never
// decides that a call has run out. It gets a quarter of the budget, and if that or its memory is not enough, the
// call is repeated in a new instance that has just loaded the state. That one is the same everywhere. To be able
// to make it, a state keeps what was last saved or loaded, and the steps since.
type state struct {
	module *Module
	has    abi.Features
	setup  []byte

	mu      sync.Mutex // ReleaseState must not unmap memory that is in use
	in      *instance  // nil until it is needed again
	cleanup runtime.Cleanup

	origin  abi.Call // Load or Upgrade, with base as its request; or New
	base    []byte
	steps   abi.Writer // the requests since, as bytes each
	stepped int        // how many
	request abi.Writer
	kinds   abi.Kinds

	extras []game.Extras // they come with the entities
	viewed bool          // extras is up to date
}

// A state saves itself when it has kept this much of its steps.
const maxSteps, maxStepBytes = 64, 64 << 10

// A viewer is a type of its own, since having a view changes how a match is run. For the other optional
// methods, doing nothing is the same as lacking them.
type viewer struct{ *state }

func (m *Module) newState(setup game.Setup) (game.State, error) {
	s := &state{module: m, has: m.has, setup: abi.Writer{}.Setup(setup), origin: abi.New}
	reply, err := refusal(s.create())
	if err != nil {
		return nil, err
	}
	if r := abi.NewReader(reply); r.Left() >= 4 {
		s.has &= abi.Features(r.U32()) | ^abi.OfState
	}
	if s.has&abi.HasView == 0 {
		return s, nil
	}
	return viewer{s}, nil
}

// create replaces the instance with one that has the state of tick 0.
func (s *state) create() ([]byte, error) {
	s.drop()
	s.in = s.module.instantiate()
	s.cleanup = runtime.AddCleanup(s, (*instance).close, s.in)
	return s.attempt(abi.New, s.setup, budget)
}

func (s *state) drop() {
	if s.in != nil {
		s.cleanup.Stop()
		s.in.close()
		s.in = nil
	}
}

// attempt makes a call, and drops the instance if that may have left it unsound.
func (s *state) attempt(c abi.Call, request []byte, work uint64) ([]byte, error) {
	reply, err := s.in.call(c, request, work)
	if err != nil && (c != abi.Admit || asFailure(err) != nil) {
		s.drop()
	}
	return reply, err
}

// renew makes the instance that depends on nothing but the setup and the saved state.
func (s *state) renew() {
	must(s.create())
	if s.origin != abi.New {
		must(s.attempt(s.origin, s.base, budget))
	}
	if s.origin == abi.Load && s.stepped == 0 {
		return
	}
	for r := abi.NewReader(s.steps); r.Left() > 0; {
		must(s.attempt(abi.Step, r.Bytes(), budget))
	}
	s.rebase(abi.Load, must(s.attempt(abi.Save, nil, budget)))
	s.renew()
}

func (s *state) rebase(origin abi.Call, base []byte) {
	s.origin, s.base, s.steps, s.stepped = origin, append(s.base[:0], base...), s.steps[:0], 0
}

// call makes a call on the current state. The caller holds the lock while it reads the reply.
func (s *state) call(c abi.Call, request []byte) ([]byte, error) {
	if s.in != nil {
		reply, err := s.attempt(c, request, usedBudget)
		if f := asFailure(err); f == nil || !f.exhausted {
			return refusal(reply, err)
		}
	}
	if c == abi.Load || c == abi.Upgrade {
		must(s.create())
	} else {
		s.renew()
	}
	return refusal(s.attempt(c, request, budget))
}

func (s *state) Step(step *game.Step) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stepped >= maxSteps || len(s.steps) >= maxStepBytes {
		s.rebase(abi.Load, must(s.call(abi.Save, nil)))
	}
	s.request, s.viewed = s.request[:0].Step(step), false
	r := abi.NewReader(must(s.call(abi.Step, s.request)))
	s.steps, s.stepped = s.steps.Bytes(s.request), s.stepped+1
	r.Kinds = &s.kinds
	r.Outcome(step)
	checkReply(abi.Step, &r)
}

func (s *state) AppendBinary(b []byte) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	saved, err := s.call(abi.Save, nil)
	if err != nil {
		return nil, err
	}
	s.rebase(abi.Load, saved)
	return append(b, saved...), nil
}

func (s *state) UnmarshalBinary(b []byte) error { return s.load(abi.Load, b) }

// Upgrade loads the state as it is, if the module has no way to convert it.
func (s *state) Upgrade(version string, old []byte) error {
	if s.has&abi.HasUpgrade == 0 || slices.Contains(s.module.unknown, version) {
		return s.load(abi.Load, old)
	}
	return s.load(abi.Upgrade, abi.Writer{}.Text(version).Bytes(old))
}

func (s *state) load(c abi.Call, request []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.viewed = false
	_, err := s.call(c, request)
	if err == nil {
		s.rebase(c, request)
	}
	return err
}

// Admit lets everybody in, if the module has no say.
func (s *state) Admit(j game.Join, seated []game.Join) error {
	if s.has&abi.HasAdmit == 0 {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	_, err := s.call(abi.Admit, abi.Writer{}.Join(&j).Joins(seated))
	return err
}

// ReleaseState frees the instance. A state that is used again makes a new one.
func (s *state) ReleaseState() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drop()
}

func (s viewer) View(dst []game.Entity) []game.Entity {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.view(dst)
}

func (s viewer) view(dst []game.Entity) []game.Entity {
	r := abi.NewReader(must(s.call(abi.View, nil)))
	dst, s.extras = r.View(dst, s.extras)
	checkReply(abi.View, &r)
	s.viewed = true
	return dst
}

func (s viewer) Extras(dst []game.Extras) []game.Extras {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.viewed {
		s.view(nil)
	}
	return append(dst, s.extras...)
}

func (s viewer) Globals() game.Globals {
	if s.has&abi.HasGlobals == 0 {
		return game.Globals{}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	r := abi.NewReader(must(s.call(abi.Globals, nil)))
	g := r.Globals()
	checkReply(abi.Globals, &r)
	return g
}
