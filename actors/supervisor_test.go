package actors

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/runtime/request"
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	"github.com/tickmesh/tickmesh/internal/testkit"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

type fakeConn struct{ closed atomic.Bool }

func (*fakeConn) Send([]byte) {}
func (c *fakeConn) Close()    { c.closed.Store(true) }

// A nil frame or uplink makes the actor that receives it panic.
var (
	badFrame  *sharedFrame
	badUplink *localUplink
)

func TestAZoneThatPanicsGoesOnFromItsJournal(t *testing.T) {
	h := newTestHost(t)
	h.writeJournal("m", "dead", 0)
	_, first := h.take("m")
	testkit.Await(t, "play", func() bool { state, _ := h.state("m"); return state.Final > 0 })
	before, _ := h.state("m")
	h.System.Root.Send(zonePID(h.Self, "m"), badUplink)
	testkit.Await(t, "play in a later epoch", func() bool {
		state, epoch := h.state("m")
		return epoch > first && state.Final > before.Final && state.Crashes == 0 && state.Ending == nil
	})
}

func TestAPeerThatPanicsLosesOnlyItsOwnConnection(t *testing.T) {
	env, _, _ := openEnv(t, scheduler.NewLoop())
	g, bad, good := NewGateway(t.Context(), env, nil), new(fakeConn), new(fakeConn)
	failing := g.Connect(protocol.Pass{Match: "a"}, bad, nil)
	defer g.Connect(protocol.Pass{Match: "b"}, good, nil).Gone()
	testkit.Await(t, "two feeds", func() bool { return g.Feeds() == 2 })
	env.System.Root.Send(failing.peer, badFrame)
	testkit.Await(t, "the connection to close, and its feed to stop", func() bool { return bad.closed.Load() && g.Feeds() == 1 })
	if good.closed.Load() {
		t.Error("the other connection was closed too")
	}
}

func TestAFeedThatPanicsGetsItsPeersBack(t *testing.T) {
	env, _, _ := openEnv(t, scheduler.NewLoop())
	var subscriptions atomic.Int32 // a feed subscribes to its zone for each peer that follows it
	var feed atomic.Pointer[actor.PID]
	sure(0, env.Spawn(zonePID(env.Self, "m").Id, func(c actor.Context) {
		if s, ok := c.Message().(feedSubscription); ok && s.feed != nil {
			feed.Store(s.feed)
			subscriptions.Add(1)
		}
	}))
	g, conn := NewGateway(t.Context(), env, nil), new(fakeConn)
	defer g.Connect(protocol.Pass{Match: "m"}, conn, nil).Gone()
	for want := int32(1); want <= 3; want++ {
		testkit.Await(t, fmt.Sprint("subscription ", want), func() bool { return subscriptions.Load() == want })
		env.System.Root.Send(feed.Load(), badFrame)
	}
	if conn.closed.Load() {
		t.Error("the connection was closed")
	}
}

// deferred runs background work when the test says so.
type deferred struct {
	scheduler.Scheduler
	work func()
}

func (s *deferred) Go(f func()) { s.work = f }

func TestASuccessorDoesNotGetItsPredecessorsResult(t *testing.T) {
	env, _, _ := openEnv(t, scheduler.NewLoop())
	received := make(chan string, 2)
	props := actor.PropsFromFunc(func(c actor.Context) {
		if text, ok := c.Message().(string); ok {
			received <- text
		}
	})
	first := sure(env.System.Root.SpawnNamed(props, "zone"))
	late := new(deferred)
	(&Env{System: env.System, Scheduler: late}).background(t.Context(), first, func() any { return "the predecessor's result" })
	sure(0, env.System.Root.StopFuture(first).Wait())
	second := sure(env.System.Root.SpawnNamed(props, "zone"))
	defer env.System.Root.Stop(second)
	late.work()
	env.System.Root.Send(second, "its own message")
	if got := <-received; got != "its own message" {
		t.Error("the successor has received", got)
	}
}

// A zone that is stuck loses its name while it is in a message, and goes on with that message if its game returns.
func TestAZoneThatWasGivenUpSendsItsSuccessorNothing(t *testing.T) {
	env, _, _ := openEnv(t, scheduler.NewLoop())
	received := make(chan any, 2)
	successor := sure(env.System.Root.SpawnNamed(actor.PropsFromFunc(func(c actor.Context) {
		if text, ok := c.Message().(string); ok {
			received <- text
		}
	}), "zone"))
	defer env.System.Root.Stop(successor)
	life, giveUp := context.WithCancel(t.Context())
	giveUp()
	late := &deferred{work: func() {}}
	(&Env{System: env.System, Scheduler: late}).background(life, env.System.NewLocalPID("zone"), func() any { return "the predecessor's result" })
	late.work()
	env.System.Root.Send(successor, "its own message")
	if got := <-received; got != "its own message" {
		t.Error("the successor has received", got)
	}
}

func TestAMatchIgnoresTheZoneOfAnEarlierEpoch(t *testing.T) {
	h := newTestHost(t)
	h.writeJournal("m", "dead", 0)
	_, epoch := h.take("m")
	match := MatchPID(h.Self, "m")
	h.System.Root.Send(match, zoneFinished{epoch: epoch - 1})
	answer, err := request.Ask(t.Context(), h.System, h.Scheduler, match, &pb.Call{Body: &pb.Call_Get{Get: true}}, 10*time.Second)
	if err != nil || answer.Refusal != nil {
		t.Errorf("the match answers %v, %v", answer, err)
	}
}
