package bus

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

// NewNATS returns the Conn of a real node. Subscribers, if not nil, counts those of a subject in the cluster.
func NewNATS(nc *nats.Conn, subscribers func(subject string) (n int, known bool)) Conn {
	return &natsConn{nc: nc, subscribers: subscribers, own: map[string]int{}}
}

type natsConn struct {
	nc          *nats.Conn
	subscribers func(subject string) (n int, known bool)

	mu  sync.Mutex
	own map[string]int // this node's subscriptions that NATS has for sure
}

func (c *natsConn) Publish(subject string, data []byte) error { return c.nc.Publish(subject, data) }

func (c *natsConn) MaxPayload() int { return int(c.nc.MaxPayload()) }

func (c *natsConn) Subscribe(subject string, pending Limit, deliver func([]byte)) func() {
	sub, err := c.nc.Subscribe(subject, func(m *nats.Msg) { deliver(m.Data) })
	if err != nil { // the connection is closed, and so is the node
		return func() {}
	}
	_ = sub.SetPendingLimits(pending.Messages, pending.Bytes)
	confirmed := 0
	if c.nc.FlushTimeout(time.Second) == nil {
		confirmed = 1
	}
	c.count(subject, confirmed)
	return func() {
		c.count(subject, -confirmed)
		_ = sub.Unsubscribe()
	}
}

func (c *natsConn) count(subject string, change int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.own[subject] += change
	if c.own[subject] == 0 {
		delete(c.own, subject)
	}
}

// Interest also asks about subjects that only a wildcard matches, if NATS may have stopped counting at this node's own
// subscription. They have a name that nothing can have in place of one of the last two tokens.
func (c *natsConn) Interest(subject string) func() bool {
	var others []string
	tokens := strings.Split(subject, ".")
	for i := max(len(tokens)-2, 0); i < len(tokens); i++ {
		other := slices.Clone(tokens)
		other[i] = "~"
		others = append(others, strings.Join(other, "."))
	}
	return func() bool {
		heard, own := c.heard(subject)
		return heard || own && slices.ContainsFunc(others, func(other string) bool {
			heard, _ := c.heard(other)
			return heard
		})
	}
}

// heard reports whether NATS counts a subscription that is not this node's, and whether it counts any.
func (c *natsConn) heard(subject string) (beyond, counted bool) {
	if c.subscribers == nil {
		return true, true
	}
	all, known := c.subscribers(subject)
	c.mu.Lock()
	defer c.mu.Unlock()
	return !known || all > c.own[subject], all > 0
}
