package replay

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"sort"

	"google.golang.org/protobuf/proto"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

const (
	// A journal has a checkpoint every 10 s. Between two, a Playback saves the state this often, so that a step back is quick.
	saveEvery = 16
	maxSaved  = 64 << 20 // bytes
)

// Playback is a place in one zone of a replay. It is for one goroutine at a time. After Seek or Next has failed for any
// reason but the range, it has no state until a Seek succeeds.
type Playback struct {
	file    *File
	journal *journal
	games   protocol.Library

	sim     *zones.Simulation
	version string
	tick    game.Tick
	emitted []game.Event // in the tick last executed
	events  []Event
	viewErr error

	base       int // the record whose checkpoint the state has come from, or -1
	saved      []savedState
	savedBytes int

	decoded int // the record that these two are of, or -1
	record  *pb.Record
	entries []zones.Entry
}

type savedState struct {
	tick     game.Tick
	snapshot []byte
}

// Play begins at the first tick of a zone, or with an empty name of the file's first. The games must include each version
// that the match has run, unless the file has it as a module.
func (f *File) Play(zone string, games ...game.Game) (*Playback, error) {
	j, err := f.journal(zone)
	if err != nil {
		return nil, err
	}
	p := &Playback{file: f, journal: j, base: -1, decoded: -1}
	if p.games, err = f.catalog(games); err == nil {
		err = p.Seek(j.First)
	}
	if err != nil {
		return nil, err
	}
	return p, nil
}

// Zone describes the zone that is played.
func (p *Playback) Zone() Zone { return p.journal.Zone }

// Tick returns the tick after which the playback stands.
func (p *Playback) Tick() game.Tick { return p.tick }

// Version returns the version of the game that has executed that tick.
func (p *Playback) Version() string { return p.version }

// State lends the game's state until the next Seek or Next. Do not change it.
func (p *Playback) State() game.State {
	if p.sim == nil {
		return nil
	}
	return p.sim.State()
}

// Setup returns the zone's setup, with its options and its level.
func (p *Playback) Setup() game.Setup {
	if p.sim == nil {
		return game.Setup{}
	}
	return p.sim.Prepared().Setup
}

// Entities returns the game's entity view, if it has one, secret entities included.
func (p *Playback) Entities() []game.Entity {
	defer p.catch()
	if viewer, ok := p.State().(game.Viewer); ok {
		return viewer.View(nil)
	}
	return nil
}

// Extras returns the entities' extras, if the game has any.
func (p *Playback) Extras() []game.Extras {
	defer p.catch()
	return game.ExtrasOf(p.State(), nil)
}

// Globals returns the game's globals, if it has any.
func (p *Playback) Globals() game.Globals {
	defer p.catch()
	return game.GlobalsOf(p.State())
}

// Err returns the game's panic, if it has had one in Entities, Extras or Globals at this tick. They then return nothing.
func (p *Playback) Err() error { return p.viewErr }

func (p *Playback) catch() {
	if cause := recover(); cause != nil {
		p.viewErr = fmt.Errorf("the game's view failed in tick %d: %v", p.tick, cause)
	}
}

// Events returns the tick's key events and cosmetic ones, private ones included. The zone's first tick has not been
// executed, so it has no cosmetic ones.
func (p *Playback) Events() []Event { return p.events }

// Next goes on by one tick. After the last it returns io.EOF.
func (p *Playback) Next() error {
	if p.tick == p.journal.Last {
		return io.EOF
	}
	return p.Seek(p.tick + 1)
}

// Seek goes to any of the zone's ticks, and executes at most those since the last checkpoint. If one of them does not give
// the journal's hash, the error is a *Mismatch.
func (p *Playback) Seek(tick game.Tick) error {
	if j := p.journal; tick < j.First || tick > j.Last {
		return fmt.Errorf("tick %d is not from %d to %d, which the replay has of zone %s", tick, j.First, j.Last, j.Name)
	}
	p.viewErr = nil
	err := p.rewind(tick)
	for err == nil && p.tick < tick {
		err = p.step()
	}
	if err == nil {
		err = p.collectEvents()
	}
	if err != nil {
		p.Close()
	}
	return err
}

// Close frees the game's state, which matters for a module's.
func (p *Playback) Close() {
	p.sim.Release()
	p.sim, p.base, p.saved, p.events = nil, -1, nil, nil
}

// recordOf returns the first record that reaches a tick.
func (j *journal) recordOf(tick game.Tick) int {
	return sort.Search(len(j.records), func(i int) bool { return j.records[i].last >= tick })
}

// rewind goes to the latest state at hand from before a tick, since only executing the tick gives its events. It goes
// through every checkpoint, as that is where a match changes to another version of its game.
func (p *Playback) rewind(tick game.Tick) error {
	base := max(p.journal.recordOf(tick)-1, 0)
	for base > 0 && !p.journal.records[base].snapshot {
		base--
	}
	if base != p.base {
		return p.loadCheckpoint(base)
	}
	from := p.saved[max(sort.Search(len(p.saved), func(i int) bool { return p.saved[i].tick >= tick })-1, 0)]
	if from.tick <= p.tick && p.tick < tick {
		return nil
	}
	p.tick, p.emitted = from.tick, nil
	return p.sim.Load(from.tick, from.snapshot)
}

func (p *Playback) loadCheckpoint(base int) error {
	at := p.journal.records[base]
	r, err := p.file.decode(at)
	if err != nil {
		return err
	}
	c := r.Checkpoint
	g, ok := protocol.GameOf(p.games, c.GetSpec())
	if c.GetSpec() == nil {
		return fmt.Errorf("%w: the checkpoint of tick %d has no settings", ErrDamaged, at.last)
	} else if !ok || !at.snapshot {
		return lacking(p.games, c.Spec)
	}
	if p.sim == nil || p.version != c.Spec.GameVersion {
		if err := p.start(g, c); err != nil {
			return err
		}
	}
	if err := p.sim.Load(at.last, c.Snapshot); err != nil {
		return fmt.Errorf("the checkpoint of tick %d does not load: %w", at.last, err)
	}
	p.base, p.tick, p.emitted, p.saved, p.savedBytes = base, at.last, nil, []savedState{{at.last, c.Snapshot}}, 0
	return p.checkHash(c.Hash)
}

func (p *Playback) start(g game.Game, c *pb.Checkpoint) (err error) {
	spec := proto.CloneOf(c.Spec)
	if zones.Mode(spec.Mode) == zones.Trailing { // nothing rolls back here, so one copy of the game will do
		spec.Mode, spec.Delays = string(zones.Timewarp), nil
	}
	p.sim.Release()
	if p.sim, err = protocol.Simulate(g, spec); err != nil {
		return err
	}
	if c.LevelHash != 0 && c.LevelHash != protocol.LevelHash(p.sim.Prepared().Setup.Level) {
		return errors.New("the game makes another level than the match had")
	}
	p.version = spec.GameVersion
	return p.sim.Watch(func(game.Tick, game.State) { p.emitted = append(p.emitted[:0], p.sim.Step().Events...) })
}

func (p *Playback) checkHash(want uint32) error {
	if at, got := p.sim.Sealed(); got != want || at != p.tick {
		return &Mismatch{Zone: p.journal.Name, Tick: p.tick, Journal: hex(want), Replay: hex(got)}
	}
	return nil
}

func (p *Playback) decode(i int) (err error) {
	if i == p.decoded {
		return nil
	}
	p.decoded = -1
	if p.record, err = p.file.decode(p.journal.records[i]); err == nil {
		p.entries, err = protocol.ParseEntries(p.entries[:0], game.Tick(p.record.Last), p.record.Entries)
	}
	if err == nil {
		p.decoded = i
	}
	return err
}

func (p *Playback) step() error {
	p.tick++
	if err := p.decode(p.journal.recordOf(p.tick)); err != nil {
		return err
	}
	hashes, later := p.record.Hashes, int(game.Tick(p.record.Last)-p.tick)
	if later >= len(hashes) {
		return fmt.Errorf("%w: tick %d has no hash", ErrDamaged, p.tick)
	}
	for _, e := range p.entries {
		if e.Tick == p.tick {
			p.sim.Add(e)
		}
	}
	if err := p.sim.Seal(p.tick, nil); err != nil {
		return err
	}
	if p.tick >= p.saved[len(p.saved)-1].tick+saveEvery && p.savedBytes < maxSaved {
		p.saved = append(p.saved, savedState{p.tick, bytes.Clone(p.sim.Snapshot())})
		p.savedBytes += len(p.sim.Snapshot())
	}
	return p.checkHash(hashes[len(hashes)-1-later])
}

// collectEvents also reads the records that follow the tick's own and begin at it, where "ended" may be.
func (p *Playback) collectEvents() error {
	var journaled []Event
	records := p.journal.records
	for i := p.journal.recordOf(p.tick); i < len(records) && (i == 0 || records[i-1].last <= p.tick); i++ {
		if err := p.decode(i); err != nil {
			return err
		}
		journaled = appendKeyEvents(journaled, p.journal.Name, p.record)
	}
	p.events = mergeEvents(p.tick, p.emitted, slices.DeleteFunc(journaled, func(e Event) bool { return e.Tick != p.tick }))
	return nil
}
