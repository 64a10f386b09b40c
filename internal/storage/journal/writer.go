package journal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/internal/protocol"
)

// lostAfter is how long the store may deny a writer's last record before the writer gives up. A deposed
// leader that has not noticed yet denies it too, but only until it loses its quorum, in 10 s.
var lostAfter = 15 * time.Second

// Writer appends one epoch of one zone. Append is for one goroutine at a time.
type Writer struct {
	store   *Store
	id      ZoneID
	subject string
	owner   string
	epoch   protocol.Epoch
	nonce   uint64
	tail    record // without its data; seq is 0 before the first record
	over    error
	trouble atomic.Pointer[error]
}

// Create starts a zone's journal, at epoch 1.
func (s *Store) Create(ctx context.Context, id ZoneID, owner string, checkpoint []byte) (*Writer, error) {
	return s.create(ctx, id, owner, record{}, checkpoint)
}

func (s *Store) create(ctx context.Context, id ZoneID, owner string, after record, checkpoint []byte) (*Writer, error) {
	w, err := s.writer(id, owner, after)
	if err != nil {
		return nil, err
	}
	// The marker goes first, so that no crash leaves a zone that Live does not name.
	err = retry(ctx, writeTimeout, nil, func(ctx context.Context) error {
		_, err := s.publish(ctx, &nats.Msg{Subject: id.marker()})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("zone %s: %w", id, err)
	}
	switch err := w.Append(ctx, checkpoint, Checkpoint); {
	case errors.Is(err, ErrFenced):
		return nil, fmt.Errorf("zone %s: %w", id, ErrExists)
	case err != nil:
		return nil, err
	}
	return w, nil
}

// Claim takes a zone over by appending a record, of kind Ticks, in the next epoch. It fails with ErrFenced if
// anything was written after h, which comes from Load or Tail. If ctx ends first, the claim may still be stored.
func (s *Store) Claim(ctx context.Context, h *History, owner string, record []byte) (*Writer, error) {
	if h.Closed {
		return nil, fmt.Errorf("zone %s: %w", h.id, ErrClosed)
	}
	w, err := s.writer(h.id, owner, h.tail)
	if err != nil {
		return nil, err
	}
	if err := w.Append(ctx, record, Ticks); err != nil {
		return nil, err
	}
	return w, nil
}

func (s *Store) writer(id ZoneID, owner string, tail record) (*Writer, error) {
	if err := id.check(); err != nil {
		return nil, err
	}
	if len(owner) > maxOwner {
		return nil, fmt.Errorf("zone %s: the owner's name is over %d bytes", id, maxOwner)
	}
	tail.Data = nil
	return &Writer{store: s, id: id, subject: id.subject(), owner: owner, epoch: tail.Epoch + 1, nonce: rand.Uint64(), tail: tail}, nil
}

// Epoch is the epoch that w writes.
func (w *Writer) Epoch() protocol.Epoch { return w.epoch }

// Trouble says why Append is retrying, or nil. Any goroutine may call it.
func (w *Writer) Trouble() error {
	if err := w.trouble.Load(); err != nil {
		return *err
	}
	return nil
}

// Append stores a record exactly once, retrying through elections and outages. ErrFenced and ErrClosed are
// for good. If ctx ends first the record may still be stored; appending the same one again is then safe.
func (w *Writer) Append(ctx context.Context, data []byte, kind Kind) error {
	if kind > Closing {
		return fmt.Errorf("zone %s: unknown kind of record %d", w.id, kind)
	}
	if w.over != nil {
		return fmt.Errorf("zone %s: %w", w.id, w.over)
	}
	defer w.trouble.Store(nil)
	var denied time.Time
	err := retry(ctx, writeTimeout, func(err error) { w.trouble.Store(&err) }, func(ctx context.Context) error {
		return w.attempt(ctx, data, kind, &denied)
	})
	switch {
	case errors.Is(err, ErrFenced):
		w.over = err
	case err == nil && kind == Closing:
		w.over = ErrClosed
		w.store.unmark(ctx, w.id, w.tail.seq)
	case err == nil && kind == Checkpoint && w.tail.index > 0:
		w.store.mark(w.id)
	}
	if err != nil {
		return fmt.Errorf("zone %s: %w", w.id, err)
	}
	return nil
}

func (w *Writer) attempt(ctx context.Context, data []byte, kind Kind, denied *time.Time) error {
	r := record{Entry: Entry{Epoch: w.epoch, Owner: w.owner, Kind: kind, Data: data}, writer: w.nonce}
	if w.tail.seq != 0 {
		r.index = w.tail.index + 1
	}
	if kind == Ticks {
		r.base = w.tail.checkpoint()
	}
	m := &nats.Msg{Subject: w.subject, Data: r.encode()}
	if fencing || w.tail.seq == 0 {
		m.Header = nats.Header{jetstream.ExpectedLastSubjSeqHeader: {strconv.FormatUint(w.tail.seq, 10)}}
	}
	seq, err := w.store.publish(ctx, m)
	if err == nil {
		r.seq, r.Data = seq, nil
		w.tail = r
		return nil
	}
	if code(err) != codeMismatch {
		*denied = time.Time{}
		return err
	}

	// Something follows the tail. It may be this very record, from an attempt whose answer was lost.
	next, err := w.store.get(ctx, w.id.stream(), query{Seq: w.tail.seq + 1, NextFor: w.subject})
	if errors.Is(err, ErrNotFound) {
		if denied.IsZero() {
			*denied = time.Now()
		} else if time.Since(*denied) > lostAfter {
			return final(fmt.Errorf("%w, or %w: the last record is gone", ErrFenced, ErrDamaged))
		}
		return errors.New("the store does not have the last record")
	}
	if err != nil {
		return err
	}
	found, err := decode(next)
	if err != nil || found.writer != w.nonce {
		return final(ErrFenced)
	}
	found.Data = nil
	w.tail = found
	switch {
	case bytes.Equal(next.Data, m.Data):
		return nil
	case found.Kind == Closing:
		w.over = ErrClosed
		return final(ErrClosed)
	}
	return errors.New("a record that was given up has been stored")
}
