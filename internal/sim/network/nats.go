package network

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/runtime/bus"
	"github.com/tickmesh/tickmesh/internal/sim/clock"
)

// routeTimeout is how long a NATS server bears a silent route before it forgets the subscriptions behind it.
const routeTimeout = 4 * time.Second

// Conn is a process's connection to a NATS server on its own host. It implements bus.Conn.
type Conn struct {
	network *Network
	host    Host
	process *clock.Process
	closed  bool
}

type subscription struct {
	conn      *Conn
	subject   string
	deliver   func(subject string, data []byte)
	cancelled bool
}

type subscriptions struct {
	literal   map[string][]*subscription
	wildcards []*subscription
}

// Connect connects a process to NATS.
func (n *Network) Connect(host Host, p *clock.Process) *Conn {
	return &Conn{network: n, host: host, process: p}
}

// Close has NATS forget the connection's subscriptions. If its machine has died without a word, that takes a while.
func (c *Conn) Close(silently bool) {
	if silently {
		c.network.agenda.After(routeTimeout, func() { c.closed = true })
	} else {
		c.closed = true
	}
}

func (c *Conn) subscribe(subject string, deliver func(string, []byte)) (cancel func()) {
	all, s := &c.network.nats, &subscription{conn: c, subject: subject, deliver: deliver}
	if strings.ContainsAny(subject, "*>") {
		all.wildcards = append(all.wildcards, s)
		return func() { s.cancelled = true }
	}
	all.literal[subject] = append(all.literal[subject], s)
	return func() {
		s.cancelled = true
		all.literal[subject] = slices.DeleteFunc(all.literal[subject], func(other *subscription) bool { return other == s })
	}
}

// knows reports whether the connection's server has another connection's subscription.
func (c *Conn) knows(s *subscription) bool {
	return s.conn != c && !s.conn.closed && !c.network.apartFor(c.host, s.conn.host, routeTimeout)
}

// publish reports whether anybody seems to subscribe. Only replies go to wildcards, so it passes those over.
func (c *Conn) publish(subject string, data []byte) (heard bool) {
	n := c.network
	for _, s := range n.nats.literal[subject] {
		if !c.knows(s) {
			continue
		}
		heard = true
		if !n.agenda.Chance(n.Loss) {
			t := &n.traffic[s.conn.host]
			t.Messages, t.Bytes = t.Messages+1, t.Bytes+len(data)
			c.send(s, subject, slices.Clone(data))
		}
	}
	return heard
}

func (c *Conn) send(s *subscription, subject string, data []byte) {
	c.network.Send(c.host, s.conn.host, s.conn.process, func() {
		if !s.cancelled {
			s.deliver(subject, data)
		}
	})
}

// Publish implements bus.Conn.
func (c *Conn) Publish(subject string, data []byte) error {
	c.publish(subject, data)
	return nil
}

// Subscribe implements bus.Conn.
func (c *Conn) Subscribe(subject string, _ bus.Limit, deliver func([]byte)) (cancel func()) {
	return c.subscribe(subject, func(_ string, data []byte) { deliver(data) })
}

// Interest implements bus.Conn.
func (c *Conn) Interest(subject string) func() bool {
	return func() bool { return slices.ContainsFunc(c.network.nats.literal[subject], c.knows) }
}

// MaxPayload implements bus.Conn.
func (*Conn) MaxPayload() int { return protocol.MaxMessage }

// Inbox is the same connection as the heartbeats use it. It implements cluster.Network.
type Inbox struct {
	conn     *Conn
	messages []message
	arrived  clock.Signal
}

type message struct {
	subject string
	data    []byte
}

// NewInbox makes an Inbox.
func (c *Conn) NewInbox() *Inbox { return &Inbox{conn: c} }

// Subscribe implements cluster.Network.
func (in *Inbox) Subscribe(subjects ...string) (func(), error) {
	var cancels []func()
	for _, subject := range subjects {
		cancels = append(cancels, in.conn.subscribe(subject, func(subject string, data []byte) {
			in.messages = append(in.messages, message{subject, data})
			in.arrived.Set()
		}))
	}
	return func() {
		for _, cancel := range cancels {
			cancel()
		}
	}, nil
}

// Receive implements cluster.Network.
func (in *Inbox) Receive(ctx context.Context) (string, []byte, bool) {
	for len(in.messages) == 0 {
		if !in.conn.process.Await(ctx, &in.arrived, clock.Forever) {
			return "", nil, false
		}
	}
	m := in.messages[0]
	in.messages = slices.Delete(in.messages, 0, 1)
	return m.subject, m.data, true
}

// Pending implements cluster.Network.
func (in *Inbox) Pending() int { return len(in.messages) }

// Publish implements cluster.Network.
func (in *Inbox) Publish(subject, reply string, data []byte) error {
	c := in.conn
	if c.publish(subject, data) || reply == "" {
		return nil
	}
	for _, s := range c.network.nats.wildcards {
		if s.conn == c && Matches(s.subject, reply) {
			c.send(s, reply, nil)
		}
	}
	return nil
}

// RoundTrip implements cluster.Network.
func (in *Inbox) RoundTrip(timeout time.Duration) error {
	c, back := in.conn, new(clock.Signal)
	c.network.Send(c.host, c.host, c.process, back.Set)
	if !c.process.Await(context.Background(), back, timeout) {
		return context.DeadlineExceeded
	}
	return nil
}

// Connected implements cluster.Network. A connection to a server in the same process is never lost.
func (*Inbox) Connected() (bool, uint64) { return true, 0 }
