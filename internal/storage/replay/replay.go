// Package replay executes a match's journal again and verifies its hashes and key events, from a cluster or from a file.
package replay

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
)

const progressEvery = 200 * time.Millisecond

// Journal yields a zone's records in order. An error is the last thing that it yields.
type Journal = iter.Seq2[schema.Entry, error]

// Result is what a replay found.
type Result struct {
	Match     string    `json:"match"`
	Game      string    `json:"game"`
	Version   string    `json:"version"`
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
}

// Mismatch is the first tick that differs.
type Mismatch struct {
	Tick    game.Tick `json:"tick"`
	Journal string    `json:"journal"`
	Replay  string    `json:"replay"`
	// KeyEvent says that the two are key events, and not hashes.
	KeyEvent bool `json:"key_event,omitempty"`
}

// Epoch is one owner's stretch of a match.
type Epoch struct {
	Epoch protocol.Epoch `json:"epoch"`
	Owner string         `json:"owner"`
	After game.Tick      `json:"after"`
}

// Verify executes a journal, and calls progress a few times a second. A tick that differs is in the
// Result; an error means that the journal could not be judged.
func Verify(ctx context.Context, games protocol.Games, records Journal, progress func(*Result)) (*Result, error) {
	state, r := master.NewState(games), new(Result)
	shownAt := time.Now()
	var events emitted
	state.Executed = events.add
	for entry, err := range records {
		if err = errors.Join(err, ctx.Err()); err != nil {
			return nil, err
		}
		opening, before := state.Spec == nil, state.Final
		events = events[:0]
		record, err := state.Apply(entry.Data)
		mismatch, differs := errors.AsType[*master.Mismatch](err)
		if err != nil && !differs {
			return nil, err
		}
		if opening {
			before = game.Tick(record.Last)
			*r = Result{Match: state.Spec.Match, Game: state.Spec.Game, Version: state.Spec.GameVersion, Mode: state.Spec.Mode, FirstTick: before}
		}
		if n := len(r.Epochs); n == 0 || r.Epochs[n-1].Epoch != entry.Epoch {
			r.Epochs = append(r.Epochs, Epoch{entry.Epoch, membership.NameOf(entry.Owner), before})
		}
		if !opening {
			r.Mismatch = events.compare(record)
		}
		if differs && (r.Mismatch == nil || mismatch.Tick <= r.Mismatch.Tick) {
			r.Mismatch = &Mismatch{Tick: mismatch.Tick, Journal: hex(mismatch.Journal), Replay: hex(mismatch.Replay)}
		}
		if r.Mismatch != nil {
			r.reach(max(r.Mismatch.Tick, r.FirstTick+1) - 1)
			return r, nil
		}
		if !state.Playable() {
			return nil, whyNot(games, r)
		}
		r.reach(state.Final)
		if progress != nil && time.Since(shownAt) > progressEvery {
			shownAt = time.Now()
			progress(r)
		}
	}
	if state.Spec == nil {
		return nil, errors.New("the journal is empty")
	}
	r.Verified, r.Hash, r.Reason, r.Detail = true, hex(state.Hash), state.Ending.GetReason(), state.Ending.GetDetail()
	return r, nil
}

func (r *Result) reach(tick game.Tick) { r.LastTick, r.Ticks = tick, tick-r.FirstTick }

func hex(hash uint32) string { return fmt.Sprintf("%08x", hash) }

func whyNot(games protocol.Games, r *Result) error {
	if _, ok := games.Find(r.Game, r.Version); ok {
		return fmt.Errorf("only the end of match %s is still kept, so there is no tick to execute", r.Match)
	}
	var have []string
	for _, g := range games {
		have = append(have, g.Name+" version "+g.Version)
	}
	return fmt.Errorf("match %s needs the game %s version %s, and this program has %s; replay it with the program that ran it",
		r.Match, r.Game, r.Version, strings.Join(have, ", "))
}
