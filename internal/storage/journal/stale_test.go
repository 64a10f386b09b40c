package journal

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/cluster/journalwriter"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/testkit"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// deposed returns the store as it looks through a replica that was the leader, and has none of what was written since.
// Of the reads that deny picks it says that there is no record, and it takes no write.
func deposed(t *testing.T, s *Store, deny func(query string) bool) *Store {
	front := testkit.ServeNATS(t, &server.Options{DontListen: true})
	replica := testkit.DialNATS(t, "", nats.InProcessServer(front))
	must(replica.Subscribe("$JS.API.>", func(m *nats.Msg) {
		switch {
		case !deny(string(m.Data)):
			inbox := s.js.nc.NewInbox()
			must(s.js.nc.Subscribe(inbox, func(r *nats.Msg) { _ = m.RespondMsg(&nats.Msg{Header: r.Header, Data: r.Data}) }))
			_ = s.js.nc.PublishRequest(m.Subject, inbox, m.Data)
		case strings.Contains(m.Subject, "DIRECT"):
			_ = m.RespondMsg(&nats.Msg{Header: nats.Header{"Status": {"404"}}})
		default:
			_ = m.Respond([]byte(`{"error": {"code": 404, "err_code": 10037}}`))
		}
	}))
	return Reader(replica)
}

func TestADeposedLeadersDenialIsNoDamage(t *testing.T) {
	ctx, s, _ := open(t)
	is(t, must(s.Create(ctx, zone, "a", []byte("c"))).Append(ctx, []byte("t"), schema.Ticks), nil)
	var denials atomic.Int32
	h, err := deposed(t, s, func(q string) bool { return strings.Contains(q, "next_by_subj") && denials.Add(1) <= 6 }).Load(ctx, zone)
	if err != nil || text(h) != "c t" {
		t.Fatalf("after %d denials: %v", denials.Load(), err)
	}
}

// unconfirmed reports whether a confirmed read finds no answer.
func unconfirmed(ctx context.Context, s *Store, nonce uint64) bool {
	ctx, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	return errors.Is(errOf(s.Confirmed(ctx, zone, nonce)), context.DeadlineExceeded)
}

func TestOnlyAWriteConfirmsThatAZoneIsAbsent(t *testing.T) {
	ctx, s, _ := open(t)
	is(t, errOf(s.Confirmed(ctx, zone, 0)), schema.ErrNotFound)
	must(s.Create(ctx, zone, "a", nil))
	stale := deposed(t, s, func(string) bool { return true })
	is(t, errOf(stale.Tail(ctx, zone)), schema.ErrNotFound)
	if must(s.Confirmed(ctx, zone, 0)).Closed || !unconfirmed(ctx, stale, 0) {
		t.Error("a zone that has a journal is absent")
	}
}

func TestOnlyAWriteConfirmsWhatHasBecomeOfAnID(t *testing.T) {
	ctx, s, _ := open(t)
	stale := deposed(t, s, func(query string) bool { return strings.Contains(query, schema.Reuses) })
	checkpoint := func(nonce uint64) []byte {
		return protocol.Marshal(nil, &pb.Record{Checkpoint: &pb.Checkpoint{Spec: &pb.Spec{Nonce: nonce}}})
	}
	w := must(journalwriter.Create(ctx, s, zone, "a", checkpoint(1)))
	is(t, w.Append(ctx, checkpoint(1), schema.Closing), nil)
	if !must(s.Confirmed(ctx, zone, 0)).Closed || !unconfirmed(ctx, stale, 0) {
		t.Error("that a closed journal is the latest is not confirmed by its leader alone")
	}
	if !must(stale.Confirmed(ctx, zone, 1)).Closed {
		t.Error("a match's own end needs no write")
	}
	must(journalwriter.Recreate(ctx, s, must(s.Tail(ctx, zone)), schema.Earlier{Nonce: 1}, "b", checkpoint(2)))
	for nonce, want := range []uint64{2, 1, 2} {
		if h := must(s.Confirmed(ctx, zone, uint64(nonce))); nonceOf(h) != want || h.Closed != (want == 1) {
			t.Errorf("the nonce %d gives the journal of %d", nonce, nonceOf(h))
		}
	}
	is(t, errOf(s.Confirmed(ctx, zone, 3)), schema.ErrNotFound)
	if !unconfirmed(ctx, stale, 1) {
		t.Error("a leader that lacks the note of a match may say that there was none")
	}
}
