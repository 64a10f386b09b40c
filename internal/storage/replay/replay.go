// Package replay executes a match's journal again and verifies its hashes and key events, from a cluster or from a file.
package replay

import (
	"cmp"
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
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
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
	defer state.Release()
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

// keyEvent is what a game decides of a key event.
type keyEvent struct {
	tick       game.Tick
	seat       game.Seat
	kind, data string
}

func (e keyEvent) describe(tick game.Tick) string {
	if e.tick != tick {
		return "no event"
	}
	return fmt.Sprintf("%q of seat %d with the data %.200q", e.kind, e.seat, e.data)
}

// emitted is the key events of the ticks of one record, as they are executed again.
type emitted []keyEvent

func (got *emitted) add(t zones.Sealed) {
	for _, e := range t.Events {
		*got = append(*got, keyEvent{t.Tick, e.Seat, e.Kind, string(e.Data)})
	}
}

// compare returns the first difference from the record's own events.
func (got emitted) compare(r *pb.Record) *Mismatch {
	var want emitted
	for _, e := range r.Events {
		if e.Zone == "" && e.Kind != protocol.EventEnded && e.Kind != protocol.EventCheat {
			want = append(want, keyEvent{game.Tick(e.Tick), game.Seat(e.Seat), e.Kind, string(e.Data)})
		}
	}
	if r.Ending.GetReason() == protocol.EndPanic { // a zone keeps no event from the game's fault on
		got = got[:min(len(got), len(want))]
	}
	for i := range max(len(got), len(want)) {
		if a, b := want.at(i), got.at(i); a != b {
			tick := min(cmp.Or(a.tick, b.tick), cmp.Or(b.tick, a.tick))
			return &Mismatch{Tick: tick, Journal: a.describe(tick), Replay: b.describe(tick), KeyEvent: true}
		}
	}
	return nil
}

func (got emitted) at(i int) keyEvent {
	if i < len(got) {
		return got[i]
	}
	return keyEvent{}
}
