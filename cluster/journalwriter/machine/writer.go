package machine

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

type writerState uint8

const (
	preparing writerState = iota // storing what must come before a journal's first record
	appending
	resolving // the append was refused: reading what follows the tail
	marking   // the record is stored: adding a marker, or removing them all
)

// Writer appends one epoch of one zone. Every write names the record that it follows, so at most one owner can
// extend a journal.
type Writer struct {
	attempts
	id    schema.ZoneID
	tail  schema.Record // without its data; Seq is 0 before the first record
	over  error         // why it will never write again
	state writerState

	record      schema.Record // that is being appended
	write       streams.Write // which stores it
	creating    bool          // it is the journal's first
	before      []streams.Write
	denied      bool // the store has denied having the tail, since deniedSince
	deniedSince time.Duration
}

// NewWriter returns the writer of the epoch that follows a history, which is empty for a new zone. The nonce is
// random, so that the writer knows its own records.
func NewWriter(after *schema.History, owner string, nonce uint64) (*Writer, error) {
	if len(owner) > schema.MaxOwner {
		return nil, fmt.Errorf("zone %s: the owner's name is over %d bytes", after.ID, schema.MaxOwner)
	}
	w := &Writer{id: after.ID, tail: after.Last}
	w.record = schema.Record{Entry: schema.Entry{Epoch: w.tail.Epoch + 1, Owner: owner}, Writer: nonce}
	w.tail.Data, w.backoff.Seed = nil, nonce
	return w, w.id.Check()
}

// Create stores the notes, and then the journal's first record.
func (w *Writer) Create(checkpoint []byte, notes ...streams.Write) Step {
	if w.tail.Seq != 0 && w.tail.Kind != schema.Closing {
		return w.stop(schema.ErrExists)
	}
	// The marker goes first, so that no crash leaves a zone that is not listed as live.
	w.creating, w.before = true, append(notes, w.id.Write(schema.Markers, nil))
	return w.Append(checkpoint, schema.Checkpoint)
}

// Claim takes the zone over with a record of kind Ticks.
func (w *Writer) Claim(record []byte) Step {
	if w.tail.Kind == schema.Closing {
		w.over = schema.ErrClosed
	}
	return w.Append(record, schema.Ticks)
}

// Append stores a record exactly once. It may be called before the last one has ended, which gives that one up.
func (w *Writer) Append(data []byte, kind schema.Kind) Step {
	if kind > schema.Closing {
		return Step{Err: fmt.Errorf("unknown kind of record %d", kind)}
	}
	if w.over != nil {
		return Step{Err: w.over}
	}
	w.reset()
	w.record.Kind, w.record.Data, w.denied = kind, data, false
	return w.attempt()
}

// Last returns the stream sequence of the last record.
func (w *Writer) Last() uint64 { return w.tail.Seq }

// Rebase has the next record name an earlier one of this writer's as the first that a reader needs.
func (w *Writer) Rebase(seq uint64) { w.tail.Kind, w.tail.Base = schema.Ticks, seq }

func (w *Writer) attempt() Step {
	if len(w.before) > 0 {
		w.state = preparing
		return w.ask(w.before[0])
	}
	w.record.Follow(w.tail)
	w.state, w.write = appending, w.id.Write(schema.Records, w.record.Encode())
	if fencing || w.tail.Seq == 0 {
		w.write.LastOf, w.write.LastSeq = w.write.Subject, w.tail.Seq
	}
	return w.ask(w.write)
}

// Handle takes the reply to the last Step.
func (w *Writer) Handle(now time.Duration, r Reply) Step {
	switch {
	case w.state == marking:
		return Step{} // the next checkpoint repeats a marker, and the listing of live zones a removal
	case w.state == appending && errors.Is(r.Err, streams.ErrConflict):
		// Something follows the tail. It may be this very record, from an attempt whose answer was lost.
		w.state = resolving
		return w.ask(w.id.Next(w.tail.Seq+1, false))
	case r.Err != nil:
		w.denied = w.denied && w.state == resolving
		return w.retry(r.Err, w.attempt())
	case w.state == preparing:
		w.before = w.before[1:]
		w.reset()
		return w.attempt()
	case w.state == appending:
		return w.stored(r.Seq)
	case r.Seq == 0:
		return w.tailDenied(now)
	}
	return w.resolve(r.Message)
}

func (w *Writer) resolve(next streams.Message) Step {
	found, err := schema.Decode(next)
	switch {
	case err != nil || found.Writer != w.record.Writer:
		return w.stop(schema.ErrFenced)
	case bytes.Equal(next.Data, w.write.Data):
		return w.stored(next.Seq)
	case found.Kind == schema.Closing:
		return w.stop(schema.ErrClosed)
	}
	found.Data = nil
	w.tail = found
	return w.retry(errors.New("a record that was given up has been stored"), w.attempt())
}

// tailDenied is for a store that refuses the append, and yet shows nothing after the tail.
func (w *Writer) tailDenied(now time.Duration) Step {
	if !w.denied {
		w.denied, w.deniedSince = true, now
	} else if now-w.deniedSince > streams.DeposedFor {
		return w.stop(fmt.Errorf("%w, or %w: the last record is gone", schema.ErrFenced, schema.ErrDamaged))
	}
	return w.retry(errors.New("the store does not have the last record"), w.attempt())
}

func (w *Writer) stored(seq uint64) Step {
	w.record.Seq, w.record.Data, w.write.Data = seq, nil, nil
	w.state, w.tail, w.creating = marking, w.record, false
	w.reset()
	switch {
	case w.tail.Kind == schema.Closing:
		w.over = schema.ErrClosed
		return w.ask(w.id.Unmark(seq))
	case w.tail.Kind == schema.Checkpoint && w.tail.Index > 0:
		return w.ask(w.id.Mark())
	}
	return Step{}
}

func (w *Writer) stop(why error) Step {
	if w.creating {
		why = schema.ErrExists
	}
	w.over = why
	return Step{Err: why}
}
