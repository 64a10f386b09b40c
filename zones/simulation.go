package zones

import (
	"fmt"
	"math"
	"runtime/debug"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/tickmesh/tickmesh/game"
)

// Simulation executes a history, and rolls back when late entries change ticks that it has already
// run. The zone has one, and so has every client that runs the game.
type Simulation struct {
	// Cosmetic, if set, is told of each public cosmetic event once, however often its tick is executed.
	Cosmetic func(game.Tick, game.Event)

	prepared *game.Prepared
	watcher  func(game.Tick, game.State)
	watched  *world       // during a call of the watcher, unless it has just been loaded
	made     []game.State // until Release
	engine   engine
	sealed   game.Tick
	hash     uint32
	over     bool
	slots    []slot // the ticks after sealed; those beyond its length keep their buffers for reuse
	guesses  []Entry
	dirty    game.Tick // the earliest tick whose entries have changed since the last run
	running  game.Tick // for a Fault
	last     game.Tick // that has an End, if one has been added
}

// A slot holds one unsealed tick.
type slot struct {
	entries  []Entry
	events   []game.Event // the key events of its latest execution
	private  []game.Event // likewise, the cosmetic ones that are addressed
	gone     []Departure  // likewise
	emitted  []game.Event // the cosmetic events of all its executions
	snapshot []byte       // the state after it, where the engine keeps one

	// Of its latest execution:
	removals  []game.Removal
	admission game.Admission
}

// An engine is a rollback strategy: it restores a state from before the earliest late entry.
type engine interface {
	load(at game.Tick, snapshot []byte) error
	// run brings the leading world to a tick, and returns how many ticks it rolled back.
	run(s *Simulation, to game.Tick) int
	// seal seals the tick after s.sealed, and returns the state after it, in a reused buffer.
	seal(s *Simulation) (snapshot []byte, over bool)
	leading() *world
	// last returns the world that is furthest behind, which Seal alone keeps up to date.
	last() *world
	sealedSnapshot() []byte
	states(s *Simulation) int
}

const clean = game.Tick(math.MaxUint32)

// Sealed is a tick that can no longer change. Its slices are reused, so copy what you keep.
type Sealed struct {
	Tick    game.Tick
	Hash    uint32
	Entries []Entry
	Events  []game.Event // the key ones
	Private []game.Event // the cosmetic ones that are addressed
	// Departures are the players who were sent away. The game sees no later entry of their seats.
	Departures []Departure
	Over       bool

	Removals  []game.Removal // of seats that are taken
	Admission game.Admission
}

// Fault is a game's panic, or its failure to save or restore its state. The Simulation that returns
// one is of no further use.
type Fault struct {
	Tick  game.Tick
	Cause any
	Stack []byte
}

func (f *Fault) Error() string { return fmt.Sprintf("the game failed in tick %d: %v", f.Tick, f.Cause) }

func (s *Simulation) catch(err *error) {
	if cause := recover(); cause != nil {
		*err = &Fault{Tick: s.running, Cause: cause, Stack: debug.Stack()}
	}
}

// NewSimulation makes a game's level and its state at tick 0, with the rollback strategy of c's mode.
func NewSimulation(g game.Game, setup game.Setup, c Config) (_ *Simulation, err error) {
	s := &Simulation{dirty: clean}
	defer func() {
		if err != nil {
			s.Release()
		}
	}()
	defer s.catch(&err)
	if s.prepared, err = g.Prepare(setup); err != nil {
		return nil, err
	}
	worlds := make([]world, max(1, len(c.Delays)))
	for i := range worlds {
		if worlds[i].state, err = s.prepared.NewState(); err != nil {
			return nil, err
		}
		s.made = append(s.made, worlds[i].state)
	}
	if len(worlds) == 1 {
		s.engine = &rewinder{world: worlds[0]}
	} else {
		s.engine = newTrailer(worlds, c)
	}
	return s, s.Load(0, worlds[0].save(nil))
}

// Release calls [game.Release] on the game's states. Call it when the Simulation, which may be nil, is no
// longer needed.
func (s *Simulation) Release() {
	if s == nil {
		return
	}
	for _, state := range s.made {
		game.Release(state)
	}
	s.made = nil
}

// Prepared returns the game with the level that all its states share.
func (s *Simulation) Prepared() *game.Prepared { return s.prepared }

// NewMove is that of Prepared, and returns a panic as a Fault.
func (s *Simulation) NewMove() (_ game.MoveFunc, err error) {
	defer s.catch(&err)
	return s.prepared.NewMove()
}

// Load discards all state, and continues from the snapshot of a sealed tick.
func (s *Simulation) Load(at game.Tick, snapshot []byte) (err error) {
	defer s.catch(&err)
	s.slots, s.guesses, s.dirty, s.last = s.slots[:0], s.guesses[:0], clean, 0
	s.sealed, s.running, s.hash = at, at, hashOf(snapshot)
	err = s.engine.load(at, snapshot)
	s.over = s.engine.leading().over
	if err == nil {
		s.notifyWatcher(s.engine.leading())
	}
	return err
}

// Watch calls a function with the current state, and again after every execution of a tick. The
// function must not keep the state. If a tick is executed several times, the last call supersedes the
// others.
func (s *Simulation) Watch(watcher func(game.Tick, game.State)) (err error) {
	defer s.catch(&err)
	s.watcher = watcher
	s.notifyWatcher(s.engine.leading())
	return nil
}

// Step returns the step that produced the state that a watcher was given. It is valid only during that
// call, and is empty if the game was not stepped.
func (s *Simulation) Step() game.Step {
	if s.watched == nil {
		return game.Step{}
	}
	return s.watched.step
}

func (s *Simulation) notifyWatcher(w *world) {
	if s.watcher != nil {
		s.watcher(w.at, w.state)
	}
}

func hashOf(snapshot []byte) uint32 { return uint32(xxhash.Sum64(snapshot)) }

func (s *Simulation) slot(t game.Tick) *slot {
	i := int(t - s.sealed - 1)
	for len(s.slots) <= i {
		s.slots = slices.Grow(s.slots, 1)[:len(s.slots)+1]
		l := &s.slots[len(s.slots)-1]
		l.entries, l.events, l.gone, l.emitted = l.entries[:0], l.events[:0], l.gone[:0], l.emitted[:0]
		l.private = l.private[:0]
	}
	return &s.slots[i]
}

// Add puts an entry into the history. Its tick must not be sealed.
func (s *Simulation) Add(e Entry) {
	if i := slices.IndexFunc(s.guesses, func(g Entry) bool { return g.Seat == e.Seat }); i >= 0 && s.guesses[i].equal(&e) {
		s.guesses = slices.Delete(s.guesses, i, i+1)
		s.add(e, false)
		return
	}
	s.add(e, e.Kind != Dropped)
}

func (s *Simulation) add(e Entry, matters bool) {
	l := s.slot(e.Tick)
	l.entries = append(l.entries, e)
	if e.Kind == End {
		s.last = e.Tick
	}
	if matters {
		s.dirty = min(s.dirty, e.Tick)
	}
}

// Guess replaces the entries that a client expects the zone to add: its own unconfirmed actions, in
// order, in unsealed ticks. A guess that comes true costs no rollback.
func (s *Simulation) Guess(guesses []Entry) {
	same := 0
	for same < min(len(guesses), len(s.guesses)) && guesses[same].equal(&s.guesses[same]) {
		same++
	}
	for _, rest := range [][]Entry{guesses[same:], s.guesses[same:]} {
		if len(rest) > 0 {
			s.dirty = min(s.dirty, rest[0].Tick)
		}
	}
	s.guesses = append(s.guesses[:same], guesses[same:]...)
}

// Run brings State up to a tick, first rolling back if entries have arrived for ticks that it has
// executed. It returns how many ticks it rolled back.
func (s *Simulation) Run(to game.Tick) (rollback int, err error) {
	defer s.catch(&err)
	rollback = s.engine.run(s, max(to, s.sealed))
	s.dirty = clean
	return rollback, nil
}

// Seal seals the ticks up to the given one, or up to the game's last. If each is not nil, it is called
// with every sealed tick. Those ticks must hold no guessed entries.
func (s *Simulation) Seal(to game.Tick, each func(Sealed)) (err error) {
	defer s.catch(&err)
	for s.sealed < to && !s.over {
		var snapshot []byte
		snapshot, s.over = s.engine.seal(s)
		l := *s.slot(s.sealed + 1)
		s.slots[copy(s.slots, s.slots[1:])] = l
		s.slots = s.slots[:len(s.slots)-1]
		s.sealed, s.hash = s.sealed+1, hashOf(snapshot)
		if each != nil {
			each(Sealed{Tick: s.sealed, Hash: s.hash, Entries: l.entries, Events: l.events, Private: l.private, Departures: l.gone, Over: s.over,
				Removals: l.removals, Admission: l.admission})
		}
	}
	return nil
}

// step executes a world's next tick.
func (s *Simulation) step(w *world) *slot {
	s.running = w.at + 1
	guesses := s.guesses
	for len(guesses) > 0 && guesses[0].Tick < s.running {
		guesses = guesses[1:]
	}
	n := 0
	for n < len(guesses) && guesses[n].Tick == s.running {
		n++
	}
	l := s.slot(s.running)
	l.events, l.private = l.events[:0], l.private[:0]
	over := w.over || s.last != 0 && s.running > s.last // a client may predict beyond the end
	var events []game.Event
	if over {
		w.at, w.gone = w.at+1, w.gone[:0]
	} else {
		events = w.advance(l.entries, guesses[:n])
		l.removals, l.admission = append(l.removals[:0], w.step.Removals...), w.step.Admission
	}
	l.gone = append(l.gone[:0], w.gone...)
	for i, e := range events {
		if e.Key {
			l.events = append(l.events, e)
		} else if !e.To.Everybody() {
			l.private = append(l.private, e)
		} else if s.Cosmetic != nil && alike(events[:i], e) >= alike(l.emitted, e) {
			l.emitted = append(l.emitted, e)
			s.Cosmetic(s.running, e)
		}
	}
	if !over {
		s.watched = w
	}
	s.notifyWatcher(w)
	s.watched = nil
	return l
}

// alike counts the public events of e's kind and seat. Data is left out: a rollback that moves a shot by a
// little has not fired another.
func alike(events []game.Event, e game.Event) (n int) {
	for _, o := range events {
		if o.Kind == e.Kind && o.Seat == e.Seat && o.To.Everybody() {
			n++
		}
	}
	return n
}

// State returns the game's state as of the last Run. The caller must not change or keep it.
func (s *Simulation) State() game.State { return s.engine.leading().state }

// Present appends the seats of the players who are not absent, as of the last Run.
func (s *Simulation) Present(dst []game.Seat) []game.Seat {
	players := s.engine.leading().players
	for i := range players {
		if !players[i].absent {
			dst = append(dst, players[i].seat)
		}
	}
	return dst
}

// Sealed returns the last sealed tick, and the hash of the state after it.
func (s *Simulation) Sealed() (game.Tick, uint32) { return s.sealed, s.hash }

// Snapshot returns the state after the last sealed tick. Its buffer is reused, so copy what you keep.
func (s *Simulation) Snapshot() []byte { return s.engine.sealedSnapshot() }

// Unsealed appends the entries that follow the Snapshot.
func (s *Simulation) Unsealed(dst []Entry) []Entry {
	for i := range s.slots {
		dst = append(dst, s.slots[i].entries...)
	}
	return dst
}

// States returns how many copies of the game's state are being kept, live or as snapshots.
func (s *Simulation) States() int { return s.engine.states(s) }
