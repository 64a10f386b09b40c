// Package journalwriter is how a zone's owner writes its journal and publishes its key events. The rules are in package
// machine, and this is their driver. Like all of cluster, it is outside the compatibility promise.
package journalwriter

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/tickmesh/tickmesh/cluster/journalwriter/machine"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

// Store is what is needed of a journal.Store.
type Store interface {
	Streams() streams.Log
	Clock() scheduler.Clock
	Earlier(context.Context, schema.ZoneID) ([]schema.Earlier, error)
	Link(ctx context.Context, id schema.ZoneID, first uint64) error
}

// Writer appends one epoch of one zone. Append is for one goroutine at a time.
type Writer struct {
	driver
	machine *machine.Writer
	epoch   protocol.Epoch
	id      schema.ZoneID
}

// Create starts a zone's journal, at epoch 1, in the stream that the id names. It fails with ErrExists if any stream has one.
func Create(ctx context.Context, s Store, id schema.ZoneID, owner string, checkpoint []byte) (*Writer, error) {
	w, err := start(ctx, s, &schema.History{ID: id}, owner, func(m *machine.Writer) machine.Step { return m.Create(checkpoint) })
	if errors.Is(err, schema.ErrExists) {
		_ = s.Link(ctx, id, 0) // its creator may have died before it could; the listing of live zones would do so later
	} else if err == nil {
		err = s.Link(ctx, id, w.Last())
	}
	if err != nil {
		return nil, err
	}
	return w, nil
}

// Recreate is Create for a zone whose journal is closed. It fails with ErrExists if anything was written after h.
func Recreate(ctx context.Context, s Store, h *schema.History, earlier schema.Earlier, owner string, checkpoint []byte) (*Writer, error) {
	return start(ctx, s, h, owner, func(m *machine.Writer) machine.Step { return m.Create(checkpoint, earlier.Note(h)) })
}

// Claim takes a zone over by appending a record, of kind Ticks, in the next epoch. It fails with ErrFenced if
// anything was written after h, which comes from Load or Tail. If ctx ends first, the claim may still be stored.
func Claim(ctx context.Context, s Store, h *schema.History, owner string, record []byte) (*Writer, error) {
	if h.Last.Index == 0 { // its creator may not have stored the pointer
		if err := s.Link(ctx, h.ID, h.Last.Seq); errors.Is(err, schema.ErrExists) {
			return nil, fmt.Errorf("zone %s: %w", h.ID, schema.ErrFenced)
		} else if err != nil {
			return nil, err
		}
	}
	return start(ctx, s, h, owner, func(m *machine.Writer) machine.Step { return m.Claim(record) })
}

func start(ctx context.Context, s Store, after *schema.History, owner string, first func(*machine.Writer) machine.Step) (*Writer, error) {
	m, err := machine.NewWriter(after, owner, s.Clock().Random())
	if err != nil {
		return nil, err
	}
	w := &Writer{driver{store: s, name: "zone " + after.ID.String(), handle: m.Handle}, m, after.Epoch + 1, after.ID}
	if err := w.run(ctx, first(m)); err != nil {
		return nil, err
	}
	return w, nil
}

// Epoch is the epoch that w writes.
func (w *Writer) Epoch() protocol.Epoch { return w.epoch }

// Zone returns the id, with the stream that w writes to.
func (w *Writer) Zone() schema.ZoneID { return w.id }

// Append stores a record exactly once, retrying through elections and outages. ErrFenced and ErrClosed are
// for good. If ctx ends first the record may still be stored; appending the same one again is then safe.
func (w *Writer) Append(ctx context.Context, data []byte, kind schema.Kind) error {
	return w.run(ctx, w.machine.Append(data, kind))
}

// Last returns the stream sequence of the last record.
func (w *Writer) Last() uint64 { return w.machine.Last() }

// Rebase has the journal read from an earlier record of w's, once the next is stored. It is for schema.Queue.
func (w *Writer) Rebase(seq uint64) { w.machine.Rebase(seq) }

// Outbox publishes one match's key events. It is for one goroutine at a time.
type Outbox struct {
	driver
	machine *machine.Outbox
}

// NewOutbox returns the outbox of a match. The nonce tells it from an older match with the same id.
func NewOutbox(s Store, match string, nonce uint64) *Outbox {
	m := machine.NewOutbox(match, nonce, s.Clock().Random())
	return &Outbox{driver{store: s, name: "a key event of match " + match, handle: m.Handle}, m}
}

// Publish stores e unless the stream has it already, retrying until ctx ends. Events must come in order (ErrGap).
// ErrFenced means that a newer match has the id, or that another owner has ended this one.
func (o *Outbox) Publish(ctx context.Context, e schema.Event) error {
	return o.run(ctx, o.machine.Publish(o.store.Clock().Now(), e))
}

// A driver carries out a machine's steps.
type driver struct {
	store   Store
	name    string // for errors
	handle  func(time.Duration, machine.Reply) machine.Step
	trouble atomic.Pointer[error]
}

// Trouble says why a write is being repeated, or nil. Any goroutine may call it.
func (d *driver) Trouble() error {
	if err := d.trouble.Load(); err != nil {
		return *err
	}
	return nil
}

func (d *driver) run(ctx context.Context, step machine.Step) error {
	defer d.trouble.Store(nil)
	for clock := d.store.Clock(); step.Request != nil; {
		if step.Err != nil {
			d.trouble.Store(new(step.Err))
			if !clock.Sleep(ctx, step.Pause) {
				return fmt.Errorf("%s: %w (the store: %s)", d.name, ctx.Err(), step.Err.Error())
			}
		}
		reply := d.request(ctx, step)
		step = d.handle(clock.Now(), reply)
	}
	if step.Err != nil {
		return fmt.Errorf("%s: %w", d.name, step.Err)
	}
	return nil
}

func (d *driver) request(ctx context.Context, step machine.Step) (r machine.Reply) {
	ctx, cancel := d.store.Clock().WithTimeout(ctx, step.Timeout)
	defer cancel()
	switch request := step.Request.(type) {
	case streams.Write:
		r.Seq, r.Err = d.store.Streams().Append(ctx, request)
	case streams.Query:
		r.Message, r.Err = d.store.Streams().Read(ctx, request)
	case streams.Purge:
		r.Err = d.store.Streams().Purge(ctx, request)
	case machine.ListEarlier:
		r.Earlier, r.Err = d.store.Earlier(ctx, schema.ZoneID(request))
	}
	if errors.Is(r.Err, context.DeadlineExceeded) {
		r.Err = streams.ErrTimeout
	}
	return r
}
