package journal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/internal/protocol"
)

const (
	eventPrefix  = "tickmesh.event."
	outboxPrefix = "tickmesh.outbox."

	formatHeader = "Tickmesh-Format"
	nonceHeader  = "Tickmesh-Nonce"
	seqHeader    = "Tickmesh-Seq"
)

// staleAfter is less than another node needs to take a match over and end it, and the cleaner to delete its events.
const staleAfter = 5 * time.Second

// Event is a key event that is final.
type Event struct {
	Seq         uint64 // counts from 1 in each match
	Kind        string // 1 to 64 of A-Z a-z 0-9 _ -
	JSON        []byte
	Traceparent string
	Tracestate  string
	// AfterGap lets it follow an event that neither the stream nor the journal has any more.
	AfterGap bool
}

// Outbox publishes one match's key events once each and in order, however many owners try.
// It is for one goroutine at a time.
type Outbox struct {
	store *Store
	match string
	nonce string

	since time.Time // when the current Publish began
	fresh bool      // fence is thought to be current
	fence uint64    // the stream sequence of the last event under this match id; 0 if the stream holds none
	own   uint64    // the stream sequence of the last event known to be this match's
	seq   uint64    // the last Seq known to be published
}

// Outbox returns the outbox of a match. The nonce tells it from an older match with the same id.
func (s *Store) Outbox(match string, nonce uint64) *Outbox {
	return &Outbox{store: s, match: match, nonce: strconv.FormatUint(nonce, 16)}
}

// LastEvent returns the last key event under a match's id and the nonce of its match, or zeroes. Any replica may answer.
func (s *Store) LastEvent(ctx context.Context, match string) (nonce uint64, e Event, err error) {
	var last stored
	err = retry(ctx, readTimeout, nil, func(ctx context.Context) (err error) {
		if last, err = s.get(ctx, EventStream, query{LastFor: eventPrefix + match + ".*"}); errors.Is(err, ErrNotFound) {
			return nil
		}
		return err
	})
	nonce, _ = strconv.ParseUint(last.Header.Get(nonceHeader), 16, 64)
	e.Seq, _ = strconv.ParseUint(last.Header.Get(seqHeader), 10, 64)
	e.Kind, e.JSON = strings.TrimPrefix(last.Subject, eventPrefix+match+"."), last.Data
	return nonce, e, err
}

// Publish stores e unless the stream has it already, retrying until ctx ends. Events must come in order (ErrGap).
// ErrFenced means that a newer match has the id, or that another owner has ended this one.
func (o *Outbox) Publish(ctx context.Context, e Event) error {
	if !protocol.ValidID(o.match) || !protocol.ValidID(e.Kind) || e.Seq == 0 {
		return fmt.Errorf("key event %d, %q, of match %q: seq counts from 1, and ids and kinds are %s",
			e.Seq, e.Kind, o.match, protocol.IDRule)
	}
	o.since = time.Now()
	if err := retry(ctx, writeTimeout, nil, func(ctx context.Context) error { return o.attempt(ctx, e) }); err != nil {
		return fmt.Errorf("key event %d of match %s: %w", e.Seq, o.match, err)
	}
	return nil
}

func (o *Outbox) attempt(ctx context.Context, e Event) error {
	all := eventPrefix + o.match + ".*"
	if e.Seq > o.seq && (!o.fresh || e.Seq > o.seq+1) {
		if err := o.read(ctx, all, e.AfterGap); err != nil {
			return err
		}
	}
	if e.Seq <= o.seq {
		return nil
	}
	if e.Seq > o.seq+1 && !e.AfterGap {
		// A stale replica looks just like a gap.
		last, err := o.store.getFromLeader(ctx, EventStream, query{LastFor: all})
		if err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
		if last.Seq != o.fence {
			return errors.New("a replica is behind")
		}
		return final(fmt.Errorf("%w: the last is %d", ErrGap, o.seq))
	}
	m := &nats.Msg{Subject: outboxPrefix + o.match + "." + e.Kind, Data: e.JSON, Header: nats.Header{
		formatHeader:                            {strconv.Itoa(format)},
		nonceHeader:                             {o.nonce},
		seqHeader:                               {strconv.FormatUint(e.Seq, 10)},
		jetstream.ExpectedLastSubjSeqHeader:     {strconv.FormatUint(o.fence, 10)},
		jetstream.ExpectedLastSubjSeqSubjHeader: {all},
	}}
	if e.Traceparent != "" {
		m.Header.Set("traceparent", e.Traceparent)
	}
	if e.Tracestate != "" {
		m.Header.Set("tracestate", e.Tracestate)
	}
	seq, err := o.store.publish(ctx, m)
	if err != nil {
		o.fresh = false
		return err
	}
	o.fence, o.own, o.seq = seq, seq, e.Seq
	return nil
}

// read learns where the stream stands. A stale answer is harmless: the publish that relies on it is refused.
func (o *Outbox) read(ctx context.Context, subject string, repair bool) error {
	last, err := o.store.get(ctx, EventStream, query{LastFor: subject})
	if err != nil && !errors.Is(err, ErrNotFound) {
		return err
	}
	if version, _ := strconv.Atoi(last.Header.Get(formatHeader)); version > format {
		return final(fmt.Errorf("format %d: %w", version, ErrFormat))
	}
	if last.Header.Get(nonceHeader) == o.nonce {
		seq, err := strconv.ParseUint(last.Header.Get(seqHeader), 10, 64)
		if err != nil {
			return final(fmt.Errorf("%w: event %d has no seq", ErrDamaged, last.Seq))
		}
		o.own, o.seq = max(o.own, last.Seq), seq // which is lower if the stream has lost events
	} else if o.own != 0 && last.Seq > o.own {
		return final(ErrFenced)
	} else if err := o.checkCurrent(ctx, last, repair); err != nil {
		return err
	} else {
		o.seq = 0
	}
	o.fence, o.fresh = last.Seq, true
	return nil
}

// checkCurrent is for a stream whose last event under the id is not this match's. An owner that was cut off
// sees that too, once the match has ended elsewhere and its events were deleted or its id was used again.
// A repair may be of a match that has ended, but it never follows the events of a later one.
func (o *Outbox) checkCurrent(ctx context.Context, last stored, repair bool) error {
	if last.Seq == 0 && (repair || o.own == 0 && time.Since(o.since) < staleAfter) {
		return nil
	}
	id := ZoneID{o.match, protocol.MainZone}
	earlier, err := o.store.Earlier(ctx, id)
	index := func(nonce string) int {
		return slices.IndexFunc(earlier, func(e Earlier) bool { return strconv.FormatUint(e.Nonce, 16) == nonce })
	}
	if own, other := index(o.nonce), index(last.Header.Get(nonceHeader)); own >= 0 && (!repair || other < 0 || other > own) {
		return final(ErrFenced)
	}
	if err != nil || last.Seq != 0 {
		return err
	}
	if _, running, err := o.store.running(ctx, id); err != nil || running {
		return err
	}
	return final(ErrFenced)
}
