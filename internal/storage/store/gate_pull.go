package store

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
)

const (
	ackPrefix  = "$JS.ACK." + schema.EventStream + "."
	pullPrefix = consumerAPI + "MSG.NEXT." + schema.EventStream + "."
)

// A pullGate is the gate of one backend of the embedded server, and also passes on its pulls and acknowledgements.
// They keep their reply subjects, so events go straight from JetStream to the backend.
type pullGate struct {
	*gate
	pipe *pipeDialer
	// Until the store has grown, a consumer may be missing, and an attempt that is given up would undo any change to one.
	grown *atomic.Bool
}

var errGrowing = errors.New("a single node's streams are being copied to the cluster; try again")

func (g *pullGate) serve() error {
	_, calls := g.nc.Subscribe(consumerAPI+">", func(m *nats.Msg) {
		if name, ok := strings.CutPrefix(m.Subject, pullPrefix); ok {
			g.pull(m, name)
		} else if !g.grown.Load() {
			refuse(m, errGrowing)
		} else {
			g.handle(m, strings.TrimPrefix(m.Subject, consumerAPI), always)
		}
	})
	// The consumer's name is followed by five numbers.
	_, acks := g.nc.Subscribe(ackPrefix+"*.*.*.*.*.*", g.acknowledge)
	return errors.Join(calls, acks, g.nc.Flush())
}

func (g *pullGate) pull(m *nats.Msg, name string) {
	stored, err := g.owner.stored(name)
	if err != nil {
		g.noResponders(m)
		return
	}
	g.forward(m, pullPrefix+stored)
}

// acknowledge takes the subject that JetStream gave an event, which has the stored name.
func (g *pullGate) acknowledge(m *nats.Msg) {
	stored, _, _ := strings.Cut(strings.TrimPrefix(m.Subject, ackPrefix), ".")
	if _, own := g.owner.given(stored); !own {
		g.noResponders(m)
		return
	}
	g.forward(m, m.Subject)
}

// forward drops what it cannot pass on. Clients repeat a pull, and JetStream an event.
func (g *pullGate) forward(m *nats.Msg, subject string) {
	switch {
	case !g.grown.Load() || len(subject) > maxSubject || len(m.Reply) > maxSubject:
		g.noResponders(m)
	case !server.IsValidLiteralSubject(m.Reply):
		_ = g.nc.Publish(g.hidden+subject, m.Data)
	case g.unheard(g.hidden+subject, m):
		g.noResponders(m)
	}
}

// unheard sends a request, and reports whether it reached nobody. The server says so at once, and only to
// the sender, if that subscribes to the reply subject.
func (g *pullGate) unheard(subject string, m *nats.Msg) bool {
	replies, err := g.nc.SubscribeSync(m.Reply)
	if err != nil {
		return false
	}
	defer func() { _ = replies.Unsubscribe() }()
	if errors.Join(g.nc.PublishRequest(subject, m.Reply, m.Data), g.nc.FlushTimeout(gateTimeout)) != nil {
		return false
	}
	_, err = replies.NextMsg(0)
	return errors.Is(err, nats.ErrNoResponders)
}

// noResponders answers as the server does when a consumer is missing or has no leader, which clients act on.
// The client library cannot write a status line. It writes whole messages, and a pipe takes one write at a time.
func (g *pullGate) noResponders(m *nats.Msg) {
	const status = "NATS/1.0 503\r\n\r\n"
	if m.Reply != "" {
		_, _ = fmt.Fprintf(g.pipe.last.Load(), "HPUB %s %d %[2]d\r\n%s\r\n", m.Reply, len(status), status)
	}
}
