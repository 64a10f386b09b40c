package tests

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/client"
	"github.com/tickmesh/tickmesh/cluster/journalwriter"
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
)

// faulty is relay, but for the commands that make it go wrong. With any options it does not start.
func faulty(hang func()) game.Game {
	return game.Game{Name: "faulty", Version: "1", New: func(s game.Setup) (game.State, error) {
		if s.Options != nil {
			panic("no board")
		}
		return &faultyState{must(relay.Game.New(s)), hang}, nil
	}}
}

type faultyState struct {
	game.State
	hang func()
}

func (f *faultyState) Step(s *game.Step) {
	f.State.Step(s)
	for _, c := range s.Commands {
		switch string(c.Data) {
		case "panic":
			panic("out of cheese")
		case "hang":
			f.hang()
		case "over":
			s.Over = true
		case "kind":
			s.Emit(game.Event{Kind: "a.>", Key: true})
		case "large":
			s.Emit(game.Event{Kind: "large", Key: true, Data: make([]byte, 4097)})
		case "many":
			for range 257 + len(s.Commands) + len(s.Joins) {
				s.Emit(game.Event{Kind: "many", Key: true})
			}
		}
	}
}

func TestAGameEndsOnlyItsOwnMatch(t *testing.T) {
	t.Parallel()
	r := startCluster(t, 1, node.Config{}, faulty(nil))
	r.create("neighbour", "faulty", quick)
	neighbour := r.connect(r.join("neighbour", "bob"), loopback)
	r.refused(r.request("match.create", `{"game": "faulty", "options": {}}`), "invalid", "no board")
	for id, want := range map[string]struct{ reason, detail string }{
		"panic": {"panic", "out of cheese"}, "kind": {"panic", `"a.>"`}, "large": {"panic", "4096"}, "many": {"panic", "limit"}, "over": {"over", "over"},
	} {
		r.create(id, "faulty", quick)
		ada := r.connect(r.join(id, "ada"), loopback)
		if reply := r.request("match.command", "%s", commandBody(id, "k", id)); id == "panic" {
			r.refused(reply, "ended", "")
		}
		told := r.next(ada)
		for told.Kind != "ended" {
			told = r.next(ada)
		}
		r.leaves(ada, client.Ended)
		events, m := r.history(id), r.get(id)
		last := events[len(events)-1]
		for who, got := range map[string][2]string{"player": {told.Reason, told.Detail}, "event": {last.Reason, last.Detail}, "match.get": {m.Reason, m.Detail}} {
			if got[0] != want.reason || !strings.Contains(got[1], want.detail) {
				t.Errorf("%s: the %s has %q, want %q", id, who, got, want)
			}
		}
		r.echo(neighbour, id+" is no concern of mine")
	}
	r.await("the ends to be counted", func() bool { return r.metric(`matches_ended_total{reason="panic"}`) == 4 })
}

func TestAStepThatNeverReturnsEndsOnlyItsMatch(t *testing.T) {
	t.Parallel()
	stuck, free := make(chan struct{}), make(chan struct{})
	enter, release := sync.OnceFunc(func() { close(stuck) }), sync.OnceFunc(func() { close(free) })
	defer release()
	r := startCluster(t, 1, node.Config{}, faulty(func() { enter(); <-free }))
	r.create("stuck", "faulty", quick)
	r.create("neighbour", "faulty", quick)
	ada, bob := r.connect(r.join("stuck", "ada"), loopback), r.connect(r.join("neighbour", "bob"), loopback)
	began := time.Now()
	must(ada.Command([]byte("hang")))
	select {
	case <-stuck:
	case <-r.ctx.Done():
		t.Fatal("the command was not executed")
	}
	// The kick takes a third of the time that the match has left, so the rest does not wait for it.
	kick := make(chan *nats.Msg, 1)
	go func() { kick <- r.send("match.kick", `{"id": "stuck", "player": "ada"}`, nil) }()
	r.echo(bob, "playing")
	r.create("new", "faulty", quick)
	r.ticks("new")
	// The node repeats the kick by itself, and must not take its own first try for success or absence.
	r.refused(<-kick, "timeout", "stuck")
	if time.Since(began) < 10*time.Second {
		t.Errorf("the request has timed out after %v", time.Since(began))
	}

	// Requests for the match pile up, to the node's limit.
	replies := must(r.conn.SubscribeSync(nats.NewInbox()))
	for range 4096 + 1 {
		if err := r.conn.PublishRequest("tickmesh.api.match.get", replies.Subject, []byte(`{"id": "stuck"}`)); err != nil {
			t.Fatal(err)
		}
	}
	r.refused(must(replies.NextMsgWithContext(r.ctx)), "busy", "4096")
	r.echo(bob, "still playing")
	if e := r.next(ada); e.Reason != "panic" || !strings.Contains(e.Detail, "has not returned for 30s") || time.Since(began) < 29*time.Second {
		t.Errorf("after %v, its player is told %+v", time.Since(began), e)
	}
	// The step that comes back after all changes nothing.
	release()
	r.echo(bob, "playing on")
	if events, m := r.history("stuck"), r.get("stuck"); len(events) != 1 || m.Status != "ended" {
		t.Errorf("the match is %s, with the events %+v", text(m), events)
	}
}

func TestADamagedJournalCostsOnlyItsMatch(t *testing.T) {
	t.Parallel()
	config := node.Config{Data: t.TempDir()}
	first := startNode(t, config)
	r := newRig(t, dial(t, first.NATSURL()), first)
	ticks := map[string]uint32{}
	for _, id := range []string{"sound", "holed", "garbled"} {
		r.create(id, "relay", quick)
		ticks[id] = r.command(id, "k", "before")
		r.ticks(id)
	}
	// A lone node that drains leaves its matches in the journal, and its store open.
	if err := first.Drain(r.ctx); err != nil {
		t.Fatal(err)
	}
	js := must(jetstream.New(r.conn))
	subject := func(id string) string { return fmt.Sprintf("tickmesh.journal.%d.zone.%s.main", schema.Shard(id), id) }
	must(js.Publish(r.ctx, subject("garbled"), []byte("\x01 what a bad disk leaves")))
	// A node takes "holed" over and dies, and the checkpoint before its record is lost.
	store := must(journal.Open(r.ctx, r.conn, journal.Config{}))
	stream := must(js.Stream(r.ctx, schema.StreamName(schema.Shard("holed"))))
	checkpoint := must(stream.GetLastMsgForSubject(r.ctx, subject("holed")))
	history := must(store.Load(r.ctx, schema.ZoneID{Match: "holed", Zone: "main"}))
	must(journalwriter.Claim(r.ctx, store, history, history.Owner, must(master.ReadState(nil, history.Records)).Claim()))
	if err := errors.Join(stream.DeleteMsg(r.ctx, checkpoint.Sequence), first.Close()); err != nil {
		t.Fatal(err)
	}

	second := startNode(t, config)
	r = newRig(t, dial(t, second.NATSURL()), second)
	r.refused(r.request("match.get", `{"id": "garbled"}`), "ended", "journal is damaged")
	r.await("the holed match to end", func() bool { return r.get("holed").Status == "ended" })
	if m := r.get("holed"); m.Reason != "journal" || !strings.Contains(m.Detail, "damaged") {
		t.Errorf("got %+v", m)
	}
	events := must(must(jetstream.New(r.conn)).Stream(r.ctx, schema.EventStream))
	r.await("the backend to be told", func() bool {
		m, err := events.GetLastMsgForSubject(r.ctx, "tickmesh.event.holed.ended")
		return err == nil && strings.Contains(string(m.Data), `"reason":"journal"`) && strings.Contains(string(m.Data), `"seq":2,`)
	})
	if again, after := r.command("sound", "k", "before"), r.command("sound", "l", "after"); again != ticks["sound"] || after <= again {
		t.Errorf("the command of tick %d is now in %d, and the next in %d", ticks["sound"], again, after)
	}
}
