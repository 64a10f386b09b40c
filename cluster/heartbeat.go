package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tickmesh/tickmesh/cluster/view"
)

const (
	subjectAll = "tickmesh.node.all"
	subjectOne = "tickmesh.node.one."

	leaveTimeout = 500 * time.Millisecond
	// proofTimeout is the longest round trip to NATS over which a node is still found dead.
	proofTimeout = 2 * time.Second
)

// Connect starts heartbeats and the directory. It is called once.
func (c *Cluster) Connect(network Network) error {
	unsubscribe, err := network.Subscribe(subjectAll, subjectOne+view.Token(c.address), c.probeReply("*"))
	if err != nil {
		return fmt.Errorf("cluster: %w", err)
	}
	l := &loop{Cluster: c, network: network, probeReplies: c.probeReply("")}
	_, l.reconnects = network.Connected()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.view.Listen(c.clock.Now())
	c.view.TakeOutput() // a heartbeat that has waited would spoil the others' estimate of this clock
	c.connected = true
	c.beating.Go(c.clock, func() {
		l.run()
		unsubscribe()
	})
	return nil
}

// loop drives the view. It has a goroutine of its own, and calls no game, so that no slow tick makes a node seem dead.
type loop struct {
	*Cluster
	network      Network
	probeReplies string // the start of their subjects
	reconnects   uint64
	nextBeat     time.Duration
	quietUntil   time.Duration // no complaint is logged before it
	proving      bool          // a round trip is under way
	proof        atomic.Pointer[proof]
}

// A proof is the result of a round trip to NATS.
type proof struct {
	began     time.Duration
	delivered bool
}

func (l *loop) run() {
	l.nextBeat = l.clock.Now()
	for {
		// Whatever calls wake from here on ends this wait, and all that came before is seen below.
		l.mu.Lock()
		until := l.deadline()
		waiting, wake := l.clock.WithTimeout(l.ctx, until-l.clock.Now())
		l.wake = wake
		l.mu.Unlock()
		if l.ctx.Err() != nil {
			break
		}
		p := l.proof.Swap(nil)
		if p != nil {
			l.judge(*p)
		}
		l.deliver()
		for waiting.Err() == nil && l.receive(waiting) >= until {
			l.deliver()
		}
		wake()
		if now := l.clock.Now(); now >= l.nextBeat {
			l.nextBeat = now + view.HeartbeatEvery - (now-l.nextBeat)%view.HeartbeatEvery
			l.tick()
		}
		l.suspect()
	}
	l.mu.Lock()
	l.view.Leave()
	l.mu.Unlock()
	l.deliver()
	_ = l.network.RoundTrip(leaveTimeout) // without it, missed heartbeats say the same
}

// deadline returns when the loop has work next, whatever arrives. The caller holds the lock.
func (l *loop) deadline() time.Duration {
	if at, ok := l.view.Deadline(l.clock.Now()); ok && !l.proving {
		return min(at, l.nextBeat)
	}
	return l.nextBeat
}

// receive takes one message, if it comes before ctx ends, and returns the deadline.
func (l *loop) receive(ctx context.Context) time.Duration {
	subject, data, ok := l.network.Receive(ctx)
	if process, unreachable := strings.CutPrefix(subject, l.probeReplies); unreachable {
		l.mu.Lock()
		l.view.Unreachable(l.clock.Now(), process)
		l.mu.Unlock()
	} else if ok {
		l.take(data)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.deadline()
}

func (l *loop) take(data []byte) {
	var m view.Message
	if err := view.Decode(data, &m); err != nil {
		if now := l.clock.Now(); now >= l.quietUntil {
			l.quietUntil = now + time.Minute
			l.log.Warn("dropped a message from another node", "err", err)
		}
		return
	}
	if m.Bye {
		l.gossip.Forget(m.From)
	}
	l.mu.Lock()
	now := l.clock.Now()
	l.view.Receive(now, m)
	value, timed := l.view.Offset(now, m.From)
	l.mu.Unlock()
	if stored, ok := l.offsets.Load(m.From); ok {
		stored.(*offset).value.Store(int64(value))
	} else if timed {
		o := new(offset)
		o.value.Store(int64(value))
		l.offsets.Store(m.From, o)
	}
	if len(m.Adopt) > 0 {
		l.adopt()
	}
}

func (l *loop) receivePending() {
	for range l.network.Pending() {
		l.receive(l.ctx)
	}
}

func (l *loop) tick() {
	l.receivePending()
	connected, reconnects := l.network.Connected()
	l.mu.Lock()
	now := l.clock.Now()
	if !connected || reconnects != l.reconnects {
		l.reconnects = reconnects
		l.view.Disconnected(now)
	}
	l.view.Tick(now)
	l.mu.Unlock()
	l.adopt()
	l.deliver()
}

// suspect begins a round trip if a node is overdue.
func (l *loop) suspect() {
	l.mu.Lock()
	now := l.clock.Now()
	at, suspects := l.view.Deadline(now)
	l.mu.Unlock()
	if suspects && at <= now && !l.proving {
		l.proving = true
		l.clock.Go(func() { l.prove(now) })
	}
}

// prove makes a round trip beside the loop. Heartbeats go on meanwhile, as the link may be slower than they are.
func (l *loop) prove(asked time.Duration) {
	began := l.clock.Now()
	err := l.network.RoundTrip(proofTimeout)
	// NATS may have stood still, and have answered before it read what the others sent.
	if err == nil && l.clock.Now()-began > view.HeartbeatEvery {
		l.clock.Sleep(l.ctx, view.HeartbeatEvery)
		err = l.network.RoundTrip(proofTimeout)
	}
	l.proof.Store(&proof{asked, err == nil})
	l.mu.Lock()
	defer l.mu.Unlock()
	l.wake()
}

func (l *loop) judge(p proof) {
	l.proving = false
	l.receivePending()
	l.mu.Lock()
	dead := l.view.Judge(p.began, l.clock.Now(), p.delivered)
	l.mu.Unlock()
	for _, address := range dead {
		l.log.Warn("a node's heartbeats have stopped", "node", address)
	}
	l.adopt()
}

func (l *loop) adopt() {
	connected, _ := l.network.Connected()
	l.mu.Lock()
	w := l.watch
	var mine []string
	if w != nil && w.ctx.Err() == nil && connected {
		mine = l.view.Adoptions(l.clock.Now(), w.Shard)
	}
	l.mu.Unlock()
	for _, match := range mine {
		w.Adopt(match)
	}
}

// deliver carries out what the view has collected, outside its lock.
func (l *loop) deliver() {
	l.mu.Lock()
	l.tellDeaths()
	l.wakeWaiters()
	out, listeners := l.view.TakeOutput(), l.onChange
	l.mu.Unlock()
	if len(out.Messages) > 0 {
		l.publish(out)
	}
	for _, address := range out.Forgotten {
		l.offsets.Delete(address)
	}
	for _, match := range out.Changed {
		for _, f := range listeners {
			f(match)
		}
	}
}

func (l *loop) tellDeaths() {
	var dead []string
	for address, waiting := range l.onDeath {
		if len(waiting) == 0 {
			delete(l.onDeath, address)
		} else if l.view.Dead(address) {
			dead = append(dead, address)
		}
	}
	slices.Sort(dead)
	for _, address := range dead {
		for _, tell := range l.onDeath[address] {
			(*tell)()
		}
		delete(l.onDeath, address)
	}
}

func (l *loop) publish(out view.Output) {
	// Old heartbeats must not wait in the reconnect buffer. What matters is repeated.
	if connected, _ := l.network.Connected(); !connected {
		return
	}
	for _, m := range out.Messages {
		subject, reply := subjectAll, ""
		if m.To != "" {
			subject = subjectOne + view.Token(m.To)
		}
		if m.Probe {
			reply = l.probeReply(view.Token(m.To))
		}
		if err := l.network.Publish(subject, reply, view.Encode(m)); err != nil {
			l.log.Debug("could not reach the other nodes", "err", err)
		}
	}
}

// probeReply is the reply subject of a probe to a silent process. No node replies there, so all that
// ever comes is NATS's own "no responders".
func (c *Cluster) probeReply(process string) string {
	return subjectOne + view.Token(c.address) + "." + process
}
