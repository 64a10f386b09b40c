package standby

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	"github.com/tickmesh/tickmesh/internal/testkit"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var a, b, frozen = member("a", 1), member("b", 2), member("frozen", 3)

func member(name string, incarnation uint64) membership.Member {
	return membership.Member{Name: name, Incarnation: incarnation, Status: membership.Ready}
}

// A view is what a node believes of the cluster. It hears nobody, and so asks before it serves.
type view struct {
	membership.View
	self       membership.Member
	live, lost []membership.Member
}

func (v view) Self() membership.Member      { return v.self }
func (v view) Members() []membership.Member { return slices.Clone(v.live) }
func (v view) Frozen() bool                 { return len(v.lost) > 0 }
func (v view) Heard() []string              { return nil }

// On a patientClock no node is late. One that is leaves a request to its sender's retry, and the tests send each only once.
type patientClock struct{ scheduler.Real }

// Now stands still, or else a busy machine would look like a pause, after which a node takes no copies.
func (patientClock) Now() time.Duration { return time.Hour }

func (c patientClock) Sleep(ctx context.Context, d time.Duration) bool {
	if d >= secondTry {
		d = testkit.Patience
	}
	return c.Real.Sleep(ctx, d)
}

func (patientClock) WithTimeout(ctx context.Context, _ time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, testkit.Patience)
}

type rig struct {
	t      *testing.T
	server *server.Server
	mu     sync.Mutex
	served map[string]int
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	return &rig{t: t, server: testkit.ServeNATS(t, &server.Options{DontListen: true}), served: map[string]int{}}
}

func (r *rig) dial() *nats.Conn { return testkit.DialNATS(r.t, "", nats.InProcessServer(r.server)) }

func (r *rig) serve(m *nats.Msg) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.served[string(m.Data)]++
}

func (r *rig) times(request string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.served[request]
}

func (r *rig) join(v view) *Group {
	g := must(Join(r.t.Context(), "test", r.dial(), patientClock{scheduler.NewReal()}, v, func([]string) bool { return true }))
	g.Cover("api", r.serve)
	testkit.Await(r.t, "the node to stand by", func() bool {
		g.mu.Lock()
		defer g.mu.Unlock()
		return g.requests.doubtUntil != 0 && g.conn.NumSubscriptions() == 1+len(v.lost)
	})
	must(0, g.conn.Flush())
	return g
}

func TestEachRequestIsServedOnce(t *testing.T) {
	r, live := newRig(t), []membership.Member{a, b}
	for _, m := range live {
		g := r.join(view{nil, m, live, []membership.Member{frozen}})
		must(g.conn.QueueSubscribe("api", "queue", func(m *nats.Msg) {
			if g.Claim(m) {
				r.serve(m)
			}
		}))
		must(0, g.conn.Flush())
	}
	woken := r.join(view{nil, frozen, append(live, frozen), nil})
	backlog := must(woken.conn.QueueSubscribeSync("api", "queue"))
	must(0, woken.conn.Flush())

	const requests = 100
	backend := r.dial()
	for i := range requests {
		must(0, backend.PublishRequest("api", "reply", fmt.Append(nil, i)))
	}
	for i := range requests {
		testkit.Await(t, "a live node to serve every request", func() bool { return r.times(fmt.Sprint(i)) > 0 })
	}
	waiting, _, _ := backlog.Pending()
	if waiting == 0 {
		t.Error("NATS gave the frozen node nothing")
	}
	for range waiting {
		if m := must(backlog.NextMsg(time.Minute)); woken.Claim(m) {
			r.serve(m)
		}
	}
	for i := range requests {
		if n := r.times(fmt.Sprint(i)); n != 1 {
			t.Errorf("request %d was served %d times", i, n)
		}
	}
}

func TestNoCopyIsServedWhileALiveNodeDoesNotAnswer(t *testing.T) {
	r := newRig(t)
	g := r.join(view{nil, a, []membership.Member{a, b}, []membership.Member{frozen}})
	m := &nats.Msg{Subject: "api", Data: []byte("x"), Sub: &nats.Subscription{Subject: "api"}}
	g.cover(m, identify(m))
	if r.times("x") > 0 {
		t.Error("it was served, though b may have it")
	}
	if !g.Claim(m) {
		t.Error("the node refuses its own request")
	}
}

// The other node has promised the request to this one, and so would refuse a second question about it.
func TestARequestThatFollowsItsOwnCopyIsServed(t *testing.T) {
	r, live := newRig(t), []membership.Member{a, b}
	g := r.join(view{nil, a, live, []membership.Member{frozen}})
	other := &Group{clock: g.clock, requests: newRequestLog(g.clock.Now())}
	m := &nats.Msg{Subject: "api", Data: []byte("x"), Sub: &nats.Subscription{Subject: "api"}}
	questions := must(g.conn.SubscribeSync(g.subject(b)))
	var running sync.WaitGroup
	running.Go(func() { g.cover(m, identify(m)) })
	first := must(questions.NextMsg(testkit.Patience))
	running.Go(func() {
		if g.Claim(m) {
			r.serve(m)
		}
	})
	testkit.Await(t, "the request itself to arrive", func() bool {
		g.mu.Lock()
		defer g.mu.Unlock()
		return g.requests.known(identify(m))
	})
	other.answer(first)
	go func() {
		if second, err := questions.NextMsg(testkit.Patience); err == nil {
			other.answer(second)
		}
	}()
	if running.Wait(); r.times("x") != 1 {
		t.Errorf("it was served %d times", r.times("x"))
	}
}

func TestLedger(t *testing.T) {
	now := time.Hour
	l := newRequestLog(now)
	run := func(d time.Duration) {
		for end := now + d; now < end; l.look(now, false) {
			now += lookEvery
		}
	}
	check := func(what string, holds bool) {
		t.Helper()
		if !holds {
			t.Error("it is not so that " + what)
		}
	}
	receive := func(id uint64) string { return fmt.Sprint(l.receive(now, id)) }
	check("a request is served without asking", receive(1) == "true false")
	check("it is served again", receive(1) == "true false")
	check("it is not given away", !l.open(now, 1) && !l.cover(now, 1))
	check("one that was given away is left alone", l.cover(now, 2) && receive(2) == "false false" && !l.concede(2) && !l.cover(now, 2))
	check("a conceded one is not covered", l.concede(3) && !l.cover(now, 3))
	run(staleAfter)
	check("a later request with the same id is served", receive(2) == "true false")

	now += time.Minute
	check("after a pause it asks, and takes no copies", receive(4) == "true true" && !l.open(now, 5))
	run(doubtFor)
	check("that passes", receive(6) == "true false" && l.open(now, 5))

	check("a copy is asked about once", !l.open(now, 5) && l.decide(now, 5, false, false) && len(l.asking) == 0)
	check("the request itself comes first", l.open(now, 7) && receive(7) == "true false" && !l.decide(now, 7, false, false))
	l.look(now, true)
	check("in doubt, a refusal of the copy holds for it", l.open(now, 8) && receive(8) == "false false" && !l.decide(now, 8, true, false))
	check("silence does not", l.open(now, 9) && receive(9) == "false false" && l.decide(now, 9, false, true))

	for id := range uint64(3 * keepReceived) {
		receive(100 + id)
	}
	check("the latest are kept, and the oldest forgotten", l.known(100+2*keepReceived) && !l.known(100) && !l.concede(2))
}
