package actors

import (
	"fmt"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/testkit"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/storage/journal"
)

func TestTakeoversThatLoadAtOnce(t *testing.T) {
	h := newTestHost(t)
	// On this NATS a read of the journal is heard, and never answered.
	ns := sure(server.NewServer(&server.Options{DontListen: true, NoSigs: true}))
	ns.Start()
	defer ns.Shutdown()
	if !ns.ReadyForConnections(time.Minute) {
		t.Fatal("NATS did not start")
	}
	nc := sure(nats.Connect("", nats.InProcessServer(ns), nats.Timeout(time.Minute)))
	defer nc.Close()
	reads := sure(nc.SubscribeSync("$JS.API.DIRECT.GET.*"))
	h.Journal = journal.Reader(nc)

	began := time.Now()
	for i := range 32 + 1 {
		h.Adopt(fmt.Sprint("m", i))
	}
	// A place becomes free only when a load gives up.
	early := 0
	for asked := map[string]bool{}; len(asked) <= 32; {
		asked[string(sure(reads.NextMsg(time.Minute)).Data)] = true
		if time.Since(began) < 3*time.Second {
			early = len(asked)
		}
	}
	if early > 32 {
		t.Errorf("%d of 33 load at once", early)
	}
}

func TestAMatchGetsTwoTakeoversWithoutPlay(t *testing.T) {
	t.Parallel()
	for takeovers, want := range []string{"", "", "crash"} {
		t.Run(fmt.Sprint(takeovers), func(t *testing.T) {
			h := newTestHost(t)
			h.writeJournal("m", "dead", uint32(takeovers))
			h.take("m")
			var state *master.State
			testkit.Await(t, "play, or an end", func() bool {
				state, _ = h.state("m")
				return state.Final > 0 || state.Ending != nil
			})
			if state.Ending.GetReason() != want {
				t.Errorf("after %d, the next ends it as %q", takeovers, state.Ending.GetReason())
			}
		})
	}
}
