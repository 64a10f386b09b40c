package actors

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/cluster/journalwriter"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// The journal holds every key event, so an event stream that has lost its latest ones is filled again from there.

func outgoing(spec *pb.Spec, e *pb.Event) schema.Event {
	body, _ := json.Marshal(journal.EventOf(spec.Match, spec.Zone, e)) // it has only strings, bytes and numbers
	return schema.Event{Seq: e.Seq, Kind: e.Kind, JSON: body}
}

// republish publishes the key events up to a number that a match's journal has and the event stream lacks.
func (env *Env) republish(ctx context.Context, spec *pb.Spec, upTo uint64) error {
	nonce, last, err := env.Journal.LastEvent(ctx, spec.Match)
	var since time.Time
	if err == nil && nonce != spec.Nonce {
		// Events that consumers have read, and that were then removed, must not come a second time.
		last.Seq = 0
		since, err = env.Journal.EventsKeptSince(ctx, spec.Match)
	}
	if err != nil || last.Seq >= upTo {
		return err
	}
	outbox, count := journalwriter.NewOutbox(env.Journal, spec.Match, spec.Nonce), 0
	for e, err := range journaledEvents(ctx, env.Journal, spec, since) {
		if err != nil {
			return err
		}
		if e.Seq <= last.Seq || e.Seq > upTo {
			continue
		}
		if e.Seq > last.Seq+1 && last.Seq > 0 {
			env.Log.Error("key events are gone from both the event stream and the journal", "match", spec.Match, "from", last.Seq+1, "to", e.Seq-1)
		}
		last = outgoing(spec, e)
		last.AfterGap = true
		if err := outbox.Publish(ctx, last); err != nil {
			return err
		}
		count++
	}
	if count > 0 {
		env.Log.Warn("the event stream had lost key events, which have been published again from the journal", "match", spec.Match, "events", count)
	}
	return nil
}

// journaledEvents yields the key events in the records that a match's main zone has stored from a time on.
func journaledEvents(ctx context.Context, store *journal.Store, spec *pb.Spec, since time.Time) iter.Seq2[*pb.Event, error] {
	return func(yield func(*pb.Event, error) bool) {
		for data, err := range store.Since(ctx, ZoneID(spec.Match), spec.Nonce, since) {
			if err != nil {
				yield(nil, err)
				return
			}
			var r pb.Record
			if r.UnmarshalVT(data) != nil {
				continue
			}
			for _, e := range r.Events {
				if protocol.ValidID(e.Kind) && !yield(e, nil) {
					return
				}
			}
		}
	}
}

// Reconcile mends what shows only between streams, in matches that no node would take over: it publishes the lost key
// events of matches that are closed, and has those ended whose whole journal is lost.
func (env *Env) Reconcile(ctx context.Context, d journal.Disagreement) error {
	var errs []error
	for _, match := range d.Unjournaled {
		env.Log.Error("a match has key events and no journal, so it ends", "match", match)
		errs = append(errs, env.Journal.Abandon(ctx, ZoneID(match)))
	}
	for _, match := range slices.Sorted(maps.Keys(d.Unannounced)) {
		if ctx.Err() == nil {
			errs = append(errs, env.announceAgain(ctx, match, d.Unannounced[match]))
		}
	}
	return errors.Join(errs...)
}

// ReconcileReused publishes the lost key events of the matches whose id an open one has taken. It comes before any
// takeover, since no event can follow that of a later match.
func (env *Env) ReconcileReused(ctx context.Context, d journal.Disagreement) error {
	var errs []error
	for _, match := range slices.Sorted(maps.Keys(d.Reused)) {
		if ctx.Err() == nil {
			errs = append(errs, env.announceEarlier(ctx, match, d.Reused[match]))
		}
	}
	return errors.Join(errs...)
}

// announceEarlier is announceClosed for the earlier matches with an id, from the one that has its last event on.
func (env *Env) announceEarlier(ctx context.Context, match string, lastEvent time.Time) error {
	earlier, err := env.Journal.Earlier(ctx, ZoneID(match))
	if err != nil || len(earlier) == 0 {
		return err
	}
	nonce, last, err := env.Journal.LastEvent(ctx, match)
	from := slices.IndexFunc(earlier, func(e schema.Earlier) bool { return e.Nonce == nonce })
	if err != nil || from < 0 && last.Seq != 0 {
		return err
	}
	for _, e := range earlier[max(from, 0):] {
		state, err := finalState(env.Journal.EarlierTail(ctx, ZoneID(match), e.Nonce))
		if errors.Is(err, schema.ErrNotFound) { // retention has removed it
			continue
		}
		if err == nil {
			err = env.announceClosed(ctx, state.Spec, lastEvent)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// announceAgain is announceClosed for all the matches that have had an id, in order.
func (env *Env) announceAgain(ctx context.Context, match string, lastEvent time.Time) error {
	if err := env.announceEarlier(ctx, match, lastEvent); err != nil {
		return err
	}
	state, err := env.Concluded(ctx, match)
	if err != nil {
		return err
	}
	if state == nil { // it is open, and has lost its marker
		return env.Journal.Abandon(ctx, ZoneID(match))
	}
	return env.announceClosed(ctx, state.Spec, lastEvent)
}

// announceClosed publishes a closed match's key events, unless retention has removed them: then the stream has none of
// them, and went on after the match's end.
func (env *Env) announceClosed(ctx context.Context, spec *pb.Spec, lastEvent time.Time) error {
	nonce, last, err := env.Journal.LastEvent(ctx, spec.Match)
	lost := nonce == spec.Nonce
	if err != nil || lost && last.Kind == protocol.EventEnded {
		return err
	}
	for e, failure := range journaledEvents(ctx, env.Journal, spec, lastEvent) {
		err = errors.Join(err, failure)
		lost = lost || failure == nil && e.Kind == protocol.EventEnded
	}
	if err != nil || !lost {
		return err
	}
	return env.republish(ctx, spec, math.MaxUint64)
}

// compareWithEvents looks at a match's last key event before a takeover, and returns the journal's damage. A journal
// that is behind the event stream has lost results that backends have seen, and must not decide them again.
func (h *host) compareWithEvents(ctx context.Context, state *master.State, known error) (damage, err error) {
	spec, published := state.Spec, state.PublishedEvents()
	nonce, last, err := h.Journal.LastEvent(ctx, spec.Match)
	if err != nil {
		return nil, err
	}
	if spec.Nonce == 0 { // it has lost its settings, and Salvage would give it the last event's nonce
		earlier, err := h.Journal.Earlier(ctx, ZoneID(spec.Match))
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(earlier, func(e schema.Earlier) bool { return e.Nonce == nonce }) {
			nonce, last = 0, schema.Event{}
		}
	}
	damage = known
	if damage == nil && state.Behind(nonce, last.Seq) {
		damage = fmt.Errorf("it is older than the event stream, which has key event %d", last.Seq)
	}
	if damage != nil {
		state.Salvage(nonce, last.Seq, endingOf(last))
	} else if published > 0 && (nonce != spec.Nonce || last.Seq < published) {
		h.Scheduler.Go(func() { h.republishOrLog(h.life, spec, published) })
	}
	return damage, nil
}

func (env *Env) republishOrLog(ctx context.Context, spec *pb.Spec, upTo uint64) {
	if err := env.republish(ctx, spec, upTo); err != nil && ctx.Err() == nil {
		env.Log.Error("key events that the event stream has lost cannot be published again", "match", spec.Match, "error", err)
	}
}

// endingOf returns the end of a match as its last key event tells it, or nil if that is another event.
func endingOf(last schema.Event) *pb.Status {
	var e journal.EventBody
	if last.Kind != protocol.EventEnded || json.Unmarshal(last.JSON, &e) != nil {
		return nil
	}
	return &pb.Status{Phase: pb.Phase_PHASE_ENDED, Reason: e.Reason, Detail: e.Detail}
}
