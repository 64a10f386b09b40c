package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"

	"github.com/tickmesh/tickmesh/internal/runtime/retry"
)

const (
	// inboxMessages may wait for the heartbeat loop. More are dropped, and the digests repair the loss.
	inboxMessages = 4096
	sweepEvery    = 3 * time.Second
	sweepTimeout  = 10 * time.Second
	leaveTimeout  = 500 * time.Millisecond
	// proofTimeout is the longest round trip to NATS over which a node is still found dead.
	proofTimeout = 2 * time.Second
)

// Watcher is what Watch needs of the node.
type Watcher struct {
	// Shard returns a match's journal shard. It must not call the Cluster.
	Shard func(match string) int
	// Live returns the matches that the journal holds open. With an error it may return some of them.
	Live func(ctx context.Context) ([]string, error)
	// Adopt starts to take a match over, and must not block. It is repeated until the match is listed, and
	// another node may be trying too. It should leave a match alone whose owner in the journal is Alive.
	Adopt func(match string)
}

type watch struct {
	Watcher
	ctx context.Context
}

// Connect starts heartbeats and the directory over nc. It is called once.
func (c *Cluster) Connect(nc *nats.Conn) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.nc != nil {
		return errors.New("cluster: already connected")
	}
	// One channel for all subjects keeps each sender's order.
	inbox := make(chan *nats.Msg, inboxMessages)
	for _, subject := range []string{subjectAll, subjectOne + token(c.address), c.probeReply("*")} {
		sub, err := nc.ChanSubscribe(subject, inbox)
		if err != nil {
			return fmt.Errorf("cluster: %w", err)
		}
		context.AfterFunc(c.ctx, func() { _ = sub.Unsubscribe() })
	}
	c.nc, c.view.started = nc, c.now()
	l := &loop{Cluster: c, nc: nc, inbox: inbox, reconnects: nc.Stats().Reconnects, complain: rate.Sometimes{Interval: time.Minute}}
	c.tasks.Go(l.run)
	return nil
}

// Watch makes this node take its share of the matches that lose their owner, until ctx ends. It returns at once.
// Only a node that is Ready adopts.
func (c *Cluster) Watch(ctx context.Context, w Watcher) {
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(c.ctx, cancel)
	c.mu.Lock()
	c.watch = &watch{w, ctx}
	c.mu.Unlock()
	go func() {
		for wait := startGrace / 2; retry.Sleep(ctx, wait); {
			asked := c.now()
			try, cancel := context.WithTimeout(ctx, sweepTimeout)
			live, err := w.Live(try)
			cancel()
			if wait = sweepEvery; err != nil {
				c.log.Debug("the journal could not name every live match", "err", err)
				wait = sweepEvery / 3
			}
			c.mu.Lock()
			c.view.sweep(asked, c.now(), live, err == nil)
			c.mu.Unlock()
		}
	}()
}

// loop drives the view with a real clock and NATS.
type loop struct {
	*Cluster
	nc         *nats.Conn
	inbox      chan *nats.Msg
	reconnects uint64
	complain   rate.Sometimes
	proof      chan error    // nil unless a round trip is under way
	provingAt  time.Duration // when it began
}

func (l *loop) run() {
	ticker := time.NewTicker(beatEvery)
	defer ticker.Stop()
	l.tick()
	for {
		select {
		case <-l.ctx.Done():
			return
		case m := <-l.inbox:
			l.receive(m)
		case err := <-l.proof:
			l.judge(err)
			l.adopt()
		case <-l.wake:
		case <-ticker.C:
			l.tick()
		}
		l.deliver(l.nc)
	}
}

func (l *loop) receive(raw *nats.Msg) {
	if process, ok := strings.CutPrefix(raw.Subject, l.probeReply("")); ok {
		l.mu.Lock()
		l.view.unreachable(process)
		l.mu.Unlock()
		return
	}
	var m message
	if err := decode(raw.Data, &m); err != nil {
		l.complain.Do(func() { l.log.Warn("dropped a message from another node", "err", err) })
		return
	}
	if m.Bye {
		l.gossip.forget(m.From)
	}
	l.mu.Lock()
	l.view.receive(l.now(), m)
	l.mu.Unlock()
}

func (l *loop) drain() {
	for range len(l.inbox) {
		l.receive(<-l.inbox)
	}
}

func (l *loop) tick() {
	l.drain()
	reconnects, connected := l.nc.Stats().Reconnects, l.nc.IsConnected()
	l.mu.Lock()
	now := l.now()
	if !connected || reconnects != l.reconnects {
		l.reconnects = reconnects
		l.view.excuse(now + rejoinGrace)
	}
	l.view.tick(now)
	suspects := len(l.view.overdue(now))
	l.mu.Unlock()
	l.deliver(l.nc)
	if suspects > 0 && l.proof == nil {
		l.prove(now)
	}
	l.adopt()
}

func (l *loop) adopt() {
	connected := l.nc.IsConnected()
	l.mu.Lock()
	w := l.watch
	var mine []string
	if w != nil && w.ctx.Err() == nil && connected {
		mine = l.view.adoptions(l.now(), w.Shard)
	}
	l.mu.Unlock()
	for _, match := range mine {
		w.Adopt(match)
	}
}

// prove starts a round trip, which shows that NATS works, and brings in all that was on its way.
// Heartbeats go on meanwhile, as the link may be slower than they are.
func (l *loop) prove(now time.Duration) {
	proof := make(chan error, 1)
	l.proof, l.provingAt = proof, now
	go func() {
		began := time.Now()
		err := l.nc.FlushTimeout(proofTimeout)
		if err == nil && time.Since(began) > beatEvery {
			// NATS may have stood still, and have answered before it read what the others sent.
			time.Sleep(beatEvery)
			err = l.nc.FlushTimeout(proofTimeout)
		}
		proof <- err
	}()
}

// judge blames those who were overdue when the round trip began, and have not been heard since.
func (l *loop) judge(proof error) {
	l.proof = nil
	l.drain()
	l.mu.Lock()
	if now := l.now(); proof != nil || now-l.view.ticked > pausedAfter {
		l.view.excuse(now)
	}
	dead := l.view.judge(l.provingAt)
	l.mu.Unlock()
	for _, n := range dead {
		l.log.Warn("a node's heartbeats have stopped", "node", n.address)
	}
}

// deliver carries out what the view has collected, outside its lock.
func (c *Cluster) deliver(nc *nats.Conn) {
	c.mu.Lock()
	c.announceDeaths()
	c.view.flush()
	out, probes, changed, listeners := c.view.out, c.view.probes, c.view.changed, c.onChange
	c.view.out, c.view.probes, c.view.changed = nil, nil, nil
	c.mu.Unlock()
	// Old heartbeats must not wait in the reconnect buffer. The digests repair what is lost.
	if len(out) > 0 && nc.IsConnected() {
		for _, m := range out {
			subject := subjectAll
			if m.To != "" {
				subject = subjectOne + token(m.To)
			}
			if err := nc.Publish(subject, encode(m)); err != nil {
				c.log.Debug("could not reach the other nodes", "err", err)
			}
		}
		for _, address := range probes {
			// The next heartbeat asks again.
			_ = nc.PublishRequest(subjectOne+token(address), c.probeReply(token(address)), encode(message{From: c.address}))
		}
	}
	for _, match := range changed {
		for _, f := range listeners {
			f(match)
		}
	}
}

// probeReply is the reply subject of an empty message to a silent process. No node replies, so all that
// ever comes is NATS's own "no responders".
func (c *Cluster) probeReply(process string) string {
	return subjectOne + token(c.address) + "." + process
}

// token is the incarnation in a valid address: unlike a name, it is always one token of a subject.
func token(address string) string { return address[len(address)-16:] }
