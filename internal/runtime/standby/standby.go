// Package standby gets requests to a live node when NATS gives them to one that is frozen or cut off.
//
// NATS keeps such a node in a queue group until its pings time out, which by default takes minutes. So until
// then, the others also subscribe outside the group, and get a copy of every request.
// One of them asks the live nodes whether NATS gave it to them, and serves it if none has it. A node that may
// have been taken for dead asks the others in turn before it serves a request, so that none is served twice.
package standby

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
)

const (
	lookEvery = 100 * time.Millisecond
	// headStart lets a request reach its node, in the usual case, before anybody asks.
	headStart = 20 * time.Millisecond
	// A second node tries after secondTry, as the first may have started too late to know of the silent one.
	secondTry = 250 * time.Millisecond
	// askFor is how long a node has to answer a question.
	askFor = 500 * time.Millisecond
	// maxCopies may be waiting on a node. More are dropped.
	maxCopies = 4096
)

// A question is one of these bytes and a request's id. The answer is empty if the asker may serve the request.
const (
	mayCover = 'c' // it has a copy
	mayServe = 's' // NATS gave it the request
)

// Group is one node's part in a queue group.
type Group struct {
	ctx     context.Context
	name    string
	conn    *nats.Conn
	clock   scheduler.Clock
	cluster membership.View
	copies  chan struct{} // a semaphore

	mu       sync.Mutex
	requests requestLog
	handlers map[string]nats.MsgHandler
}

// Join answers the other nodes for as long as conn is open, and stands in for silent ones until ctx ends.
// Given the nodes that this one hears, reachable reports whether it is on the working side of a partition.
func Join(ctx context.Context, name string, conn *nats.Conn, clock scheduler.Clock, c membership.View, reachable func(heard []string) bool) (*Group, error) {
	g := &Group{ctx: ctx, name: name, conn: conn, clock: clock, cluster: c, copies: make(chan struct{}, maxCopies),
		requests: newRequestLog(clock.Now()), handlers: map[string]nats.MsgHandler{}}
	if _, err := conn.Subscribe(g.subject(c.Self()), g.answer); err != nil {
		return nil, err
	}
	go g.watch(reachable)
	return g, nil
}

// Cover has serve called with the requests on a subject that this node takes in a silent one's place.
func (g *Group) Cover(subject string, serve nats.MsgHandler) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.handlers[subject] = serve
}

// Claim is called with each request that comes through the queue group. It returns false if another node has
// taken it, or this one serves its copy. After this node has been paused or cut off, it waits for their answers.
func (g *Group) Claim(m *nats.Msg) bool {
	id := identify(m)
	g.mu.Lock()
	mine, doubt := g.requests.receive(g.clock.Now(), id)
	g.mu.Unlock()
	if mine && doubt {
		refused, _ := g.ask(mayServe, id)
		return !refused
	}
	return mine
}

func (g *Group) subject(m membership.Member) string {
	return fmt.Sprintf("tickmesh.node.standby.%s.%016x", g.name, m.Incarnation)
}

// identify gives a request and its copies the same id.
func identify(m *nats.Msg) uint64 {
	h := xxhash.New()
	_, _ = h.WriteString(m.Subject + " " + m.Reply + " ")
	_, _ = h.Write(m.Data)
	return h.Sum64()
}

// watch keeps the subscriptions for copies while they are needed.
func (g *Group) watch(reachable func([]string) bool) {
	subs := map[string]*nats.Subscription{}
	for g.clock.Sleep(g.ctx, lookEvery) {
		heard := g.cluster.Heard()
		needed := g.cluster.Frozen() && g.cluster.Self().Status == membership.Ready && reachable(heard)
		g.mu.Lock()
		g.requests.look(g.clock.Now(), len(heard) == 0)
		var change []string
		for subject := range g.handlers {
			if needed != (subs[subject] != nil) {
				change = append(change, subject)
			}
		}
		g.mu.Unlock()
		for _, subject := range change { // both calls fail only once the connection is closed
			if needed {
				subs[subject], _ = g.conn.Subscribe(subject, g.takeCopy)
			} else {
				_ = subs[subject].Unsubscribe()
				delete(subs, subject)
			}
		}
	}
}

// takeCopy spreads the copies over the nodes by their ids.
func (g *Group) takeCopy(m *nats.Msg) {
	id, self := identify(m), g.cluster.Self().Name
	ready := slices.DeleteFunc(g.cluster.Members(), func(m membership.Member) bool { return m.Status != membership.Ready })
	place := slices.IndexFunc(ready, func(m membership.Member) bool { return m.Name == self })
	if place < 0 {
		return
	}
	rank := (place + int(id%uint64(len(ready)))) % len(ready)
	if rank > 1 {
		return
	}
	select {
	case g.copies <- struct{}{}:
		g.clock.Go(func() {
			defer func() { <-g.copies }()
			if g.clock.Sleep(g.ctx, headStart+time.Duration(rank)*secondTry) {
				g.cover(m, id)
			}
		})
	default:
	}
}

func (g *Group) cover(m *nats.Msg, id uint64) {
	g.mu.Lock()
	open, serve := g.requests.open(g.clock.Now(), id), g.handlers[m.Sub.Subject]
	g.mu.Unlock()
	if !open {
		return
	}
	refused, unanswered := g.ask(mayCover, id)
	g.mu.Lock()
	mine := g.requests.decide(g.clock.Now(), id, refused, unanswered)
	g.mu.Unlock()
	if mine && g.ctx.Err() == nil {
		serve(m)
	}
}

// ask puts a question to every other node that may be serving requests.
func (g *Group) ask(kind byte, id uint64) (refused, unanswered bool) {
	ctx, cancel := g.clock.WithTimeout(g.ctx, askFor)
	defer cancel()
	question, self := binary.BigEndian.AppendUint64([]byte{kind}, id), g.cluster.Self().Name
	var no, silence atomic.Bool
	var asking sync.WaitGroup
	for _, m := range g.cluster.Members() {
		if m.Name == self || m.Status == membership.Starting {
			continue
		}
		asking.Go(func() {
			reply, err := g.conn.RequestWithContext(ctx, g.subject(m), question)
			if err != nil {
				silence.Store(true)
			} else if len(reply.Data) > 0 {
				no.Store(true)
			}
		})
	}
	asking.Wait()
	return no.Load(), silence.Load()
}

func (g *Group) answer(m *nats.Msg) {
	allowed := false
	if len(m.Data) == 1+8 {
		id := binary.BigEndian.Uint64(m.Data[1:])
		g.mu.Lock()
		allowed = m.Data[0] == mayCover && g.requests.cover(g.clock.Now(), id) || m.Data[0] == mayServe && g.requests.concede(id)
		g.mu.Unlock()
	}
	var answer []byte
	if !allowed {
		answer = []byte("no")
	}
	_ = m.Respond(answer) // the asker counts silence as no answer
}
