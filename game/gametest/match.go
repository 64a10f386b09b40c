package gametest

import (
	"bytes"
	"cmp"
	"fmt"
	"reflect"
	"regexp"
	"runtime/debug"
	"slices"

	"github.com/tickmesh/tickmesh/game"
)

// maxRollback is the deepest rollback that is forced, in ticks.
const maxRollback = 12

var validName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// match is one script of steps, and the game's results from its first run.
type match struct {
	config
	refusal  error // the last that Admit gave
	game     game.Game
	prepared *game.Prepared
	level    []byte           // a copy of the level as it was made
	moves    [2]game.MoveFunc // as a zone and a client have them; nil without prediction
	rand     game.Rand
	steps    []game.Step
	want     []outcome // by tick

	state game.State // the last that fresh made

	// The current position in the match, for the Failure.
	tick  game.Tick
	cause string
}

type outcome struct {
	state   []byte
	view    []game.Entity
	extras  []game.Extras
	globals game.Globals
	events  []game.Event
	sent    []game.Transfer
	over    bool

	removals  []game.Removal
	admission game.Admission
}

// try turns a panic into a Failure: the game's own, or one from fail.
func (m *match) try(cause string, play func()) (f *Failure) {
	m.tick, m.cause = 0, cause
	defer m.release()
	defer func() {
		switch p := recover().(type) {
		case nil:
		case *Failure:
			f = p
		default:
			f = &Failure{m.setup.Seed, m.tick, fmt.Sprintf("panic: %v\n%s", p, debug.Stack()), m.cause}
		}
	}()
	play()
	return nil
}

func (m *match) fail(cause, format string, args ...any) {
	panic(&Failure{m.setup.Seed, m.tick, fmt.Sprintf(format, args...), cause})
}

func (m *match) record() {
	s := m.fresh()
	m.want = []outcome{m.observe(s, &game.Step{})}
	var emitted [][]game.Event
	for i := range m.steps {
		m.admit(s, i)
		step := m.step(s, i)
		for _, e := range step.Events {
			if !validName.MatchString(e.Kind) || e.Kind == "ended" || e.Kind == "cheat" {
				m.fail(causeKind, "an event has the kind %q", e.Kind)
			}
			if _, viewer := s.(game.Viewer); !e.To.Everybody() && (!viewer || m.inputs) {
				m.fail(causeAudience, "the event %q is addressed to some players, but every client can compute it", e.Kind)
			}
		}
		if after := clone(step); !reflect.DeepEqual(after, clone(&m.steps[i])) {
			m.fail(causeStepSlice, "Step changed its step from %+v to %+v", m.steps[i], after)
		}
		for _, t := range step.Transfers {
			m.sendAway(t, i+1)
		}
		m.takeRemovals(step, i+1)
		got := m.observe(s, step)
		m.want, emitted = append(m.want, got), append(emitted, step.Events)
		if again, _ := s.AppendBinary([]byte{0xA5}); !bytes.Equal(again, append([]byte{0xA5}, got.state...)) {
			m.fail(causeEncoding, "the same state was encoded in two ways")
		}
		if step.Over {
			m.steps = m.steps[:i+1]
			break
		}
	}
	for i, events := range emitted {
		m.tick = game.Tick(i + 1)
		if !slices.EqualFunc(events, m.want[m.tick].events, sameEvent) {
			m.fail(causeEvent, "an event changed after its tick")
		}
	}
}

func (m *match) playAgain() {
	s := m.fresh()
	m.compare(s, &game.Step{})
	for i := range m.steps {
		m.compare(s, m.step(s, i))
	}
}

func (m *match) playReusingSteps() {
	s := m.fresh()
	for i := range m.steps {
		step := m.step(s, i)
		reuse(step)
		m.compare(s, step)
	}
}

// playRestoring runs every tick on a new state, so that only what is encoded carries over.
func (m *match) playRestoring(reuseArgument bool) {
	for i := range m.steps {
		s := m.fresh()
		m.restore(s, i, reuseArgument)
		m.compare(s, m.step(s, i))
	}
}

// playRollingBack mispredicts before each run of ticks, and then rolls back. Sometimes it first loads
// a state from anywhere in the match, as a reconnecting client does.
func (m *match) playRollingBack() {
	s := m.fresh()
	for i := 0; i < len(m.steps); {
		from := i
		if m.rand.IntN(4) == 0 {
			from = m.rand.IntN(len(m.steps))
			m.restore(s, from, true)
		}
		m.cause = causeOddBytes
		for j := range min(m.rand.IntN(maxRollback+1), len(m.steps)-from) {
			guess := m.mispredict(&m.rand, &m.steps[from+j])
			m.tick = guess.Tick
			s.Step(&guess)
			if guess.Over || !slices.EqualFunc(guess.Transfers, m.want[m.tick].sent, sameTransfer) {
				break
			}
		}
		m.cause = causeOldData
		m.restore(s, i, true)
		for end := min(i+1+m.rand.IntN(maxRollback), len(m.steps)); i < end; i++ {
			m.compare(s, m.step(s, i))
		}
	}
}

// restoreCutShort only looks for a panic: a shorter state may be a valid one.
func (m *match) restoreCutShort() {
	m.tick = game.Tick(len(m.steps))
	state := m.want[m.tick].state
	for n := 0; n < len(state); n += 1 + n/64 {
		_ = m.fresh().UnmarshalBinary(slices.Clip(bytes.Clone(state[:n])))
	}
}

// fresh releases the state that it made before, since a pass uses one at a time.
func (m *match) fresh() game.State {
	m.release()
	s, err := m.prepared.NewState()
	if err != nil {
		m.fail(causeChance, "New failed on a setup that it took before: %v", err)
	}
	m.state = s
	return s
}

func (m *match) release() {
	game.Release(m.state)
	m.state = nil
}

func (m *match) step(s game.State, i int) *game.Step {
	step := clone(&m.steps[i])
	m.tick = step.Tick
	s.Step(&step)
	return &step
}

func (m *match) restore(s game.State, tick int, reuseArgument bool) {
	m.tick = game.Tick(tick)
	want := &m.want[tick]
	arg := bytes.Clone(want.state)
	if err := s.UnmarshalBinary(arg); err != nil {
		m.fail(m.cause, "UnmarshalBinary refuses what AppendBinary wrote: %v", err)
	}
	if !bytes.Equal(arg, want.state) {
		m.fail(causeArgument, "UnmarshalBinary changed its argument")
	}
	if reuseArgument {
		scribble(arg)
	}
	m.compare(s, &game.Step{Events: want.events, Transfers: want.sent, Over: want.over, Removals: want.removals, Admission: want.admission})
}

func (m *match) observe(s game.State, step *game.Step) outcome {
	o := outcome{events: slices.Clone(step.Events), over: step.Over, removals: slices.Clone(step.Removals), admission: step.Admission}
	for i := range o.events {
		o.events[i].Data = bytes.Clone(o.events[i].Data)
	}
	for _, t := range step.Transfers {
		o.sent = append(o.sent, game.Transfer{Seat: t.Seat, Zone: t.Zone, Carry: bytes.Clone(t.Carry)})
	}
	state, err := s.AppendBinary(nil)
	if err != nil {
		m.fail(causeEncoding, "AppendBinary failed: %v", err)
	}
	o.state = bytes.Clone(state)
	if v, ok := s.(game.Viewer); ok {
		mark := game.Entity{ID: 0xA5A5A5A5}
		view := v.View([]game.Entity{mark})
		if len(view) == 0 || view[0] != mark {
			m.fail(causeView, "View dropped or moved what dst held")
		}
		o.view, o.globals = view[1:], game.GlobalsOf(s)
		extras := game.ExtrasOf(s, []game.Extras{{ID: mark.ID}})
		if len(extras) == 0 || extras[0] != (game.Extras{ID: mark.ID}) {
			m.fail(causeView, "Extras dropped or moved what dst held")
		}
		o.extras = extras[1:]
		if err := cmp.Or(game.CheckView(o.view), game.CheckExtras(o.view, o.extras), game.CheckGlobals(o.globals)); err != nil {
			m.fail(causeView, "%v", err)
		}
	}
	return o
}

// compare fails unless the state and the step's results are those of the first time.
func (m *match) compare(s game.State, step *game.Step) {
	got, want := m.observe(s, step), &m.want[m.tick]
	switch {
	case !bytes.Equal(got.state, want.state):
		at := 0
		for at < min(len(got.state), len(want.state)) && got.state[at] == want.state[at] {
			at++
		}
		m.fail(m.cause, "the state differs from byte %d on: %.24q, and the first time %.24q", at, got.state[at:], want.state[at:])
	case !slices.EqualFunc(got.events, want.events, sameEvent):
		m.fail(m.cause, "the events are %+v, and the first time %+v", got.events, want.events)
	case !slices.EqualFunc(got.sent, want.sent, sameTransfer):
		m.fail(m.cause, "the transfers are %+v, and the first time %+v", got.sent, want.sent)
	case !slices.Equal(got.removals, want.removals):
		m.fail(m.cause, "the removals are %+v, and the first time %+v", got.removals, want.removals)
	case got.admission != want.admission:
		m.fail(m.cause, "Admission is %d, and the first time %d", got.admission, want.admission)
	case got.over != want.over:
		m.fail(m.cause, "Over is %t, and the first time %t", got.over, want.over)
	case !slices.Equal(got.view, want.view) || !slices.Equal(got.extras, want.extras) || got.globals != want.globals:
		m.fail(m.cause, "the state's bytes are the same, but its view differs")
	}
}

func sameEvent(a, b game.Event) bool {
	return a.Kind == b.Kind && a.Seat == b.Seat && a.Key == b.Key && a.To == b.To && bytes.Equal(a.Data, b.Data)
}
