package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
)

const progressEvery = 200 * time.Millisecond

// Result is what Verify found in a zone. That of a file's first zone has the others', and its Verified and Mismatch
// cover them too.
type Result struct {
	Match     string    `json:"match"`
	Zone      string    `json:"zone,omitempty"` // in a match of many
	Game      string    `json:"game"`
	Version   string    `json:"version"` // the last that it has reached
	Mode      string    `json:"mode"`
	Verified  bool      `json:"verified"`
	Mismatch  *Mismatch `json:"mismatch,omitempty"`
	FirstTick game.Tick `json:"first_tick"` // of the checkpoint that it began with
	LastTick  game.Tick `json:"last_tick"`  // the last that agrees
	Ticks     game.Tick `json:"ticks"`
	Hash      string    `json:"hash,omitempty"` // at LastTick, if Verified
	Epochs    []Epoch   `json:"epochs"`
	Reason    string    `json:"reason,omitempty"` // why the match ended, if it has
	Detail    string    `json:"detail,omitempty"`
	Zones     []Result  `json:"zones,omitempty"`
}

// Mismatch is the first tick that differs.
type Mismatch struct {
	Zone    string    `json:"zone"`
	Tick    game.Tick `json:"tick"`
	Journal string    `json:"journal"`
	Replay  string    `json:"replay"`
	// KeyEvent says that the two are key events, and not hashes.
	KeyEvent bool `json:"key_event,omitempty"`
}

func (m *Mismatch) Error() string {
	return fmt.Sprintf("tick %d of zone %s has %s in the journal, and %s when executed again", m.Tick, m.Zone, m.Journal, m.Replay)
}

// Epoch is one owner's stretch of a match.
type Epoch struct {
	Epoch uint32    `json:"epoch"`
	Owner string    `json:"owner"`
	After game.Tick `json:"after"`
}

// Check says what Verify executes.
type Check struct {
	// Games must include each version that the match has run, unless the file has it as a module.
	Games []game.Game
	// Zone is the only one to verify. By default all are.
	Zone string
	// Progress, if set, is lent a zone's result so far a few times a second.
	Progress func(*Result)
}

// Verify executes every tick, and compares its hash and its key events with the journal's. A tick that differs is in the
// Result; an error means that the replay could not be judged.
func (f *File) Verify(ctx context.Context, c Check) (*Result, error) {
	first, err := f.journal(c.Zone)
	if err != nil {
		return nil, err
	}
	games, err := f.catalog(c.Games)
	if err != nil {
		return nil, err
	}
	whole, err := f.verify(ctx, first, games, c.Progress)
	if err != nil || c.Zone != "" {
		return whole, err
	}
	for _, j := range f.zones[1:] {
		r, err := f.verify(ctx, j, games, c.Progress)
		if err != nil {
			return nil, fmt.Errorf("zone %s: %w", j.Name, err)
		}
		whole.Zones, whole.Verified, whole.Mismatch = append(whole.Zones, *r), whole.Verified && r.Verified, cmp.Or(whole.Mismatch, r.Mismatch)
	}
	return whole, nil
}

func (f *File) verify(ctx context.Context, j *journal, games protocol.Library, progress func(*Result)) (*Result, error) {
	state, r := master.NewState(games), new(Result)
	defer state.Release()
	shownAt := time.Now()
	var events emitted
	state.Executed = events.add
	for _, at := range j.records {
		data, err := f.read(at.extent)
		if err = errors.Join(err, ctx.Err()); err != nil {
			return nil, err
		}
		opening, before := state.Spec == nil, state.Final
		events = events[:0]
		record, err := state.Apply(data)
		mismatch, differs := errors.AsType[*master.Mismatch](err)
		if err != nil && !differs {
			return nil, err
		}
		if opening {
			before = game.Tick(record.Last)
			*r = Result{Match: state.Spec.Match, Zone: state.Spec.Zone, Game: state.Spec.Game, Mode: state.Spec.Mode, FirstTick: before}
		}
		r.Version = state.Spec.GameVersion
		if n := len(r.Epochs); n == 0 || r.Epochs[n-1].Epoch != uint32(at.epoch) {
			r.Epochs = append(r.Epochs, Epoch{uint32(at.epoch), membership.NameOf(at.owner), before})
		}
		if !opening {
			r.Mismatch = events.compare(j.Name, record)
		}
		if differs && (r.Mismatch == nil || mismatch.Tick <= r.Mismatch.Tick) {
			r.Mismatch = &Mismatch{Tick: mismatch.Tick, Journal: hex(mismatch.Journal), Replay: hex(mismatch.Replay)}
		}
		if r.Mismatch != nil {
			r.Mismatch.Zone = j.Name
			r.reach(max(r.Mismatch.Tick, r.FirstTick+1) - 1)
			return r, nil
		}
		if !state.Playable() {
			return nil, lacking(games, state.Spec)
		}
		r.reach(state.Final)
		if progress != nil && time.Since(shownAt) > progressEvery {
			shownAt = time.Now()
			progress(r)
		}
	}
	r.Verified, r.Hash, r.Reason, r.Detail = true, hex(state.Hash), j.Reason, j.Detail
	return r, nil
}

func (r *Result) reach(tick game.Tick) { r.LastTick, r.Ticks = tick, tick-r.FirstTick }

func hex(hash uint32) string { return fmt.Sprintf("%08x", hash) }
