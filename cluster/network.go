package cluster

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"
)

// inboxMessages may wait for the heartbeat loop. More are dropped, and what matters is repeated.
const inboxMessages = 4096

// Network is what the heartbeat loop needs of NATS.
type Network interface {
	// Subscribe collects the messages of some subjects in one inbox, which keeps each sender's order.
	Subscribe(subjects ...string) (cancel func(), err error)
	// Receive waits for the inbox's next message until ctx ends. Pending counts those for which it would not wait.
	Receive(ctx context.Context) (subject string, data []byte, ok bool)
	Pending() int
	// Publish sends a message to the other nodes. If it has a reply subject and no subscriber, an empty message comes back there.
	Publish(subject, reply string, data []byte) error
	// RoundTrip returns nil once all that the server had for this node is in the inbox.
	RoundTrip(timeout time.Duration) error
	// Connected also says how often the connection has been made again.
	Connected() (connected bool, reconnects uint64)
}

// NATS returns the Network of a real connection.
func NATS(nc *nats.Conn) Network { return natsNetwork{nc, make(chan *nats.Msg, inboxMessages)} }

type natsNetwork struct {
	nc    *nats.Conn
	inbox chan *nats.Msg
}

func (n natsNetwork) Subscribe(subjects ...string) (func(), error) {
	var subs []*nats.Subscription
	cancel := func() {
		for _, sub := range subs {
			_ = sub.Unsubscribe() // it fails only if the connection has closed
		}
	}
	for _, subject := range subjects {
		sub, err := n.nc.ChanSubscribe(subject, n.inbox)
		if err != nil {
			cancel()
			return nil, err
		}
		subs = append(subs, sub)
	}
	return cancel, nil
}

func (n natsNetwork) Receive(ctx context.Context) (string, []byte, bool) {
	select {
	case m := <-n.inbox:
		return m.Subject, m.Data, true
	case <-ctx.Done():
		return "", nil, false
	}
}

func (n natsNetwork) Pending() int { return len(n.inbox) }

func (n natsNetwork) Publish(subject, reply string, data []byte) error {
	return n.nc.PublishMsg(&nats.Msg{Subject: subject, Reply: reply, Data: data})
}

func (n natsNetwork) RoundTrip(timeout time.Duration) error { return n.nc.FlushTimeout(timeout) }

func (n natsNetwork) Connected() (bool, uint64) { return n.nc.IsConnected(), n.nc.Stats().Reconnects }
