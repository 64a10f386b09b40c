package sim

import (
	"context"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/core"
	"github.com/tickmesh/tickmesh/internal/protocol"
)

// retryAfter is how soon a backend tries again after a failure, or notices that its node has stopped.
const retryAfter = 100 * time.Millisecond

// passing lists the failures after which a backend tries again.
var passing = []string{protocol.Unavailable, protocol.Busy, protocol.NotRunning, api.Timeout}

// A Request is one call of a node's API.
type Request[Reply any] func(context.Context, *core.Core) (Reply, error)

// Call makes a request as a backend does: of any node, and again until one gives a definite answer. A node that was only
// paused answers too, so done may be called more than once.
func Call[Reply any](c *Cluster, request Request[Reply], done func(Reply, error)) {
	var asked *run
	settled := false
	try := func() bool {
		if settled || asked != nil && asked.Running() {
			return !settled
		}
		r := c.apiNode().run
		if !r.node.Serving() {
			return true
		}
		asked = r
		r.Go(func() {
			ctx, cancel := r.WithTimeout(context.Background(), protocol.RequestTimeout)
			defer cancel()
			reply, err := request(ctx, r.core)
			if err != nil && slices.Contains(passing, api.AsError(err).Code) { // as the API gives it to a backend
				asked = nil
				return
			}
			settled = true
			c.After(0, func() { done(reply, err) })
		})
		return true
	}
	try()
	c.Every(retryAfter, try)
}

func (c *Cluster) apiNode() *Node {
	before := len(c.Nodes) - 1
	if c.config.AnyNode {
		before = c.Rand().IntN(len(c.Nodes))
	}
	return c.nodeAfter(c.Nodes[before])
}

// A backendCommand is what a backend has asked for under one key, and has been told.
type backendCommand struct {
	key      string
	data     []byte
	answered bool
	tick     uint32 // 0 if it was refused
}

// Command gives a backend's command. Giving the same again must have the same answer, and no further effect.
func (m *Match) Command(key string, data []byte) {
	command := m.commands[key]
	if command == nil {
		command = &backendCommand{key: key, data: data}
		m.commands[key] = command
	}
	m.unanswered++
	first := true
	Call(m.Cluster, func(ctx context.Context, node *core.Core) (api.Executed, error) {
		return node.Matches.Command(ctx, "", api.Command{ID: m.id, Nonce: m.nonce, Key: key, Data: data})
	}, func(reply api.Executed, err error) {
		if first {
			first, m.unanswered = false, m.unanswered-1
		}
		m.answered(command, reply.Tick, err)
	})
}

// EndAsked reports whether End has been called.
func (m *Match) EndAsked() bool { return m.ended }

// Kick takes a player's seat away.
func (m *Match) Kick(c *Client) {
	seated := !c.dismissed && !c.Over()
	c.dismissed = true
	Call(m.Cluster, func(ctx context.Context, node *core.Core) (api.Match, error) {
		return node.Matches.Kick(ctx, "", api.Kick{ID: m.id, Nonce: m.nonce, Player: c.name, Reason: kickReason})
	}, func(_ api.Match, err error) {
		m.Note("backend", "has kicked %s: %v", c.name, outcome(err))
		c.kicked = c.kicked || err == nil && seated
	})
}

// End has a backend end the match.
func (m *Match) End() {
	m.ended = true
	Call(m.Cluster, func(ctx context.Context, node *core.Core) (api.Match, error) {
		return node.Matches.End(ctx, "", api.Ref{ID: m.id, Nonce: m.nonce})
	}, func(_ api.Match, err error) {
		m.Note("backend", "has ended %s: %v", m.id, outcome(err))
		if err != nil || m.main.ending == nil {
			m.Fault("a backend ends %s, and is told %v while the journal has the ending %v", m.id, outcome(err), m.main.ending)
		}
	})
}

func outcome(err error) string {
	if err == nil {
		return "ok"
	}
	return err.Error()
}
