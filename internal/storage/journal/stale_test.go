package journal

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/cluster/journalwriter"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/testkit"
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

func TestOnlyAWriteConfirmsThatAZoneIsAbsent(t *testing.T) {
	ctx, s, _ := open(t)
	if !s.Absent(ctx, zone) {
		t.Error("a zone that was never made is not absent")
	}
	must(s.Create(ctx, zone, "a", nil))
	stale := deposed(t, s, func(string) bool { return true })
	is(t, errOf(stale.Tail(ctx, zone)), schema.ErrNotFound)
	if s.Absent(ctx, zone) || stale.Absent(ctx, zone) {
		t.Error("a zone that has a journal is absent")
	}
}

func TestOnlyAWriteConfirmsWhatHasBecomeOfAnID(t *testing.T) {
	ctx, s, _ := open(t)
	stale := deposed(t, s, func(query string) bool { return strings.Contains(query, schema.Reuses) })
	w := must(journalwriter.Create(ctx, s, zone, "a", nil))
	if !s.StillOpen(ctx, zone) || stale.StillOpen(ctx, zone) {
		t.Error("an open journal is not confirmed by its leader alone")
	}
	is(t, w.Append(ctx, nil, schema.Closing), nil)
	if s.StillOpen(ctx, zone) {
		t.Error("a closed journal is still open")
	}
	must(journalwriter.Recreate(ctx, s, must(s.Tail(ctx, zone)), schema.Earlier{Nonce: 1}, "b", nil))
	if s.Forgotten(ctx, zone, 1, 2) || stale.Forgotten(ctx, zone, 1, 2) || s.Forgotten(ctx, zone, 2, 1) || !s.Forgotten(ctx, zone, 3, 2) {
		t.Error("the journals of the nonces 1 and 2 are not all that is kept")
	}
}
