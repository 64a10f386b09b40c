package journal

import (
	"slices"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
)

func TestEachMatchWithAnIDHasItsOwnJournalAndRetention(t *testing.T) {
	t.Parallel()
	y := newYard(t, 64<<20)
	id, reader := mainOf("room"), y.consumer("slow")
	stale, cutOff := y.play(id, 0), y.Outbox(id.Match, 1)
	y.end(must(y.Claim(y.ctx, must(y.Tail(y.ctx, id)), "b", []byte("claim"))))
	closed, earlier := must(y.Tail(y.ctx, id)), schema.Earlier{Nonce: 1, Request: []byte("digest")}
	w := must(y.Recreate(y.ctx, closed, earlier, "c", []byte("again")))
	is(t, errOf(y.Recreate(y.ctx, closed, earlier, "d", nil)), schema.ErrExists)
	is(t, y.Outbox(id.Match, 2).Publish(y.ctx, schema.Event{Seq: 1, Kind: "goal"}), nil)
	is(t, stale.Append(y.ctx, nil, schema.Ticks), schema.ErrFenced)
	is(t, cutOff.Publish(y.ctx, schema.Event{Seq: 1, Kind: "goal"}), schema.ErrFenced)
	if all := must(y.Earlier(y.ctx, id)); len(all) != 1 || string(all[0].Request) != "digest" || w.Epoch() != 3 || must(y.Latest(y.ctx, closed)) {
		t.Errorf("epoch %d follows %+v", w.Epoch(), all)
	}
	reads := func(nonce uint64, want ...string) {
		t.Helper()
		var got []string
		span := must(y.Span(y.ctx, id, nonce))
		is(t, y.Scan(y.ctx, id, span.From, span.To, func(e schema.Record) bool {
			got = append(got, string(e.Data))
			return true
		}), nil)
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	reads(1, "genesis", "claim", "end")
	reads(0, "again")

	y.clean(2 * time.Hour)
	y.holds(id, 1, 2)
	y.acknowledge(reader, 2)
	y.clean(2 * time.Hour)
	y.holds(id, 1, 1)
	is(t, errOf(y.EarlierTail(y.ctx, id, 1)), schema.ErrNotFound)
	reads(0, "again")
	if live := must(y.Live(y.ctx)); len(live) != 1 {
		t.Error("the live zones are", live)
	}
}

func TestAnOldOwnerPublishesNothingOfADeletedMatch(t *testing.T) {
	t.Parallel()
	y := newYard(t, 64<<20)
	id := mainOf("m")
	w, old := y.play(id, 0), y.Outbox(id.Match, 1)
	is(t, old.Publish(y.ctx, schema.Event{Seq: 1, Kind: "goal"}), nil)
	y.end(w)
	y.clean(2 * time.Hour)
	is(t, old.Publish(y.ctx, schema.Event{Seq: 2, Kind: "ended"}), schema.ErrFenced)
	y.holds(id, 0, 0)
}

func TestNoEventOfAnEarlierMatchFollowsALaterOne(t *testing.T) {
	t.Parallel()
	y := newYard(t, 64<<20)
	id := mainOf("room")
	w, old := y.play(id, 0), y.Outbox(id.Match, 1)
	is(t, old.Publish(y.ctx, schema.Event{Seq: 1, Kind: "goal"}), nil)
	y.end(w)
	must(y.Recreate(y.ctx, must(y.Tail(y.ctx, id)), schema.Earlier{Nonce: 1}, "b", []byte("again")))
	is(t, must(y.js.Stream(y.ctx, schema.EventStream)).Purge(y.ctx), nil)
	is(t, old.Publish(y.ctx, schema.Event{Seq: 2, Kind: "ended"}), schema.ErrFenced)
	is(t, y.Outbox(id.Match, 2).Publish(y.ctx, schema.Event{Seq: 1, Kind: "goal"}), nil)
	is(t, y.Outbox(id.Match, 1).Publish(y.ctx, schema.Event{Seq: 2, Kind: "ended", AfterGap: true}), schema.ErrFenced)
	y.holds(id, 3, 1)
}
