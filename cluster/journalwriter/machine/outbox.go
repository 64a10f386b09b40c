package machine

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

// staleAfter is less than another node needs to take a match over and end it, and the cleaner to delete its events.
const staleAfter = 5 * time.Second

type outboxState uint8

const (
	readingLast     outboxState = iota // the last event under the match's id, from any replica
	checkingReuse                      // that is not this match's: has another replaced this one?
	checkingJournal                    // there is none: has this match ended elsewhere, and been deleted?
	confirmingGap                      // a stale replica looks just like a gap, so the leader is asked
	publishing
)

// Outbox publishes one match's key events once each and in order, however many owners try.
type Outbox struct {
	attempts
	main  schema.ZoneID
	nonce uint64
	state outboxState
	event schema.Event  // that is being published
	since time.Duration // when that began

	fresh bool   // fence is thought to be current
	fence uint64 // the stream sequence of the last event under this match id; 0 if the stream holds none
	own   uint64 // the stream sequence of the last event known to be this match's
	seq   uint64 // the last Seq known to be published
	other string // the nonce header of the last event, while checkingReuse
}

// NewOutbox returns the outbox of a match. The nonce tells it from an older match with the same id.
func NewOutbox(match string, nonce, seed uint64) *Outbox {
	return &Outbox{attempts: attempts{streams.Backoff{Seed: seed}}, main: schema.ZoneID{Match: match, Zone: protocol.MainZone}, nonce: nonce}
}

// Publish stores an event, unless the stream has it already.
func (o *Outbox) Publish(now time.Duration, e schema.Event) Step {
	if !protocol.ValidID(o.main.Match) || !protocol.ValidID(e.Kind) || e.Seq == 0 {
		return Step{Err: fmt.Errorf("its kind is %q: seq counts from 1, and ids and kinds are %s", e.Kind, protocol.IDRule)}
	}
	o.reset()
	o.event, o.since = e, now
	if e.Seq <= o.seq || o.fresh && e.Seq == o.seq+1 {
		return o.proceed()
	}
	return o.readLast()
}

// readLast learns where the stream stands. A stale answer is harmless: the write that relies on it is refused.
func (o *Outbox) readLast() Step {
	o.state, o.fresh = readingLast, false
	return o.ask(schema.LastEvent(o.main.Match, false))
}

// Handle takes the reply to the last Step.
func (o *Outbox) Handle(now time.Duration, r Reply) Step {
	if r.Err != nil {
		return o.retry(r.Err, o.readLast())
	}
	switch o.state {
	case readingLast:
		return o.sawLast(now, r.Message)
	case checkingReuse:
		if o.replaced(r.Earlier) {
			return Step{Err: schema.ErrFenced}
		}
		if o.fence == 0 {
			o.state = checkingJournal
			return o.ask(o.main.Last(schema.Records, true))
		}
		o.seq = 0
	case checkingJournal:
		if shard := schema.PointsTo(r.Message); shard != 0 {
			return o.ask(o.main.In(shard).Last(schema.Records, true))
		}
		if !schema.Running(r.Message) {
			return Step{Err: schema.ErrFenced}
		}
		o.seq = 0
	case confirmingGap:
		if r.Seq != o.fence {
			return o.retry(errors.New("a replica is behind"), o.readLast())
		}
		return Step{Err: fmt.Errorf("%w: the last is %d", schema.ErrGap, o.seq)}
	case publishing:
		o.fence, o.own, o.seq = r.Seq, r.Seq, o.event.Seq
	}
	o.fresh = true
	return o.proceed()
}

func (o *Outbox) sawLast(now time.Duration, last streams.Message) Step {
	if version, _ := strconv.Atoi(last.Get(schema.FormatHeader)); version > schema.Format {
		return Step{Err: fmt.Errorf("format %d: %w", version, schema.ErrFormat)}
	}
	o.fence = last.Seq
	switch {
	case last.Get(schema.NonceHeader) == strconv.FormatUint(o.nonce, 16):
		seq, err := strconv.ParseUint(last.Get(schema.SeqHeader), 10, 64)
		if err != nil {
			return Step{Err: fmt.Errorf("%w: event %d has no seq", schema.ErrDamaged, last.Seq)}
		}
		o.own, o.seq = max(o.own, last.Seq), seq // which is lower if the stream has lost events
	case o.own != 0 && last.Seq > o.own:
		return Step{Err: schema.ErrFenced}
	case last.Seq == 0 && (o.event.AfterGap || o.own == 0 && now-o.since < staleAfter):
		o.seq = 0
	default:
		o.state, o.other = checkingReuse, last.Get(schema.NonceHeader)
		return o.ask(ListEarlier(o.main))
	}
	o.fresh = true
	return o.proceed()
}

// replaced reports whether a later match has the id. A repair may be of a match that has ended, but it never follows
// the events of a later one.
func (o *Outbox) replaced(earlier []schema.Earlier) bool {
	own := slices.IndexFunc(earlier, func(e schema.Earlier) bool { return e.Nonce == o.nonce })
	other := slices.IndexFunc(earlier, func(e schema.Earlier) bool { return strconv.FormatUint(e.Nonce, 16) == o.other })
	return own >= 0 && (!o.event.AfterGap || other < 0 || other > own)
}

// proceed acts on what is known of the stream.
func (o *Outbox) proceed() Step {
	e := o.event
	if e.Seq <= o.seq {
		return Step{}
	}
	if e.Seq > o.seq+1 && !e.AfterGap {
		o.state = confirmingGap
		return o.ask(schema.LastEvent(o.main.Match, true))
	}
	header := map[string][]string{
		schema.FormatHeader: {strconv.Itoa(schema.Format)},
		schema.NonceHeader:  {strconv.FormatUint(o.nonce, 16)},
		schema.SeqHeader:    {strconv.FormatUint(e.Seq, 10)},
	}
	if e.Traceparent != "" {
		header["traceparent"] = []string{e.Traceparent}
	}
	if e.Tracestate != "" {
		header["tracestate"] = []string{e.Tracestate}
	}
	o.state = publishing
	return o.ask(streams.Write{Stream: schema.EventStream, Subject: schema.EventPrefix + o.main.Match + "." + e.Kind,
		Header: header, Data: e.JSON, LastOf: schema.Events(o.main.Match), LastSeq: o.fence})
}
