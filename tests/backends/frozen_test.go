//go:build unix

package backends

import (
	"context"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/testkit"
)

// answered sends requests side by side, and counts the replies that come to each within a while.
type answered struct {
	replies *nats.Subscription
	counts  map[string]int
}

func ask(nc *nats.Conn, subject, body string, times int) *answered {
	inbox := nats.NewInbox()
	a := &answered{replies: must(nc.SubscribeSync(inbox + ".*")), counts: map[string]int{}}
	for i := range times {
		must(0, nc.PublishRequest(subject, fmt.Sprint(inbox, ".", i), []byte(body)))
	}
	return a
}

// all waits for a reply to each of so many requests.
func (a *answered) all(requests int, within time.Duration) bool {
	ctx, cancel := context.WithTimeout(context.Background(), within)
	defer cancel()
	for len(a.counts) < requests {
		m, err := a.replies.NextMsgWithContext(ctx)
		if err != nil {
			return false
		}
		a.counts[m.Subject]++
	}
	return true
}

func TestRequestsPassAFrozenNode(t *testing.T) {
	eitherNATS(t, func(t *testing.T, outside *server.Server) {
		const requests = 60 // one in three goes to the frozen node
		c := start(t, 3, outside)
		nc, frozen := c.dial(), c.nodes[2]
		must(0, frozen.Signal(syscall.SIGSTOP))
		for _, n := range c.nodes[:2] {
			n.Says(`heartbeats have stopped","node":"n2`)
		}
		// NATS itself gives up on the node after minutes, or after 4 s if it is embedded. A busy machine can
		// make a live node miss its turn, so a round may fail, but not every round.
		var round *answered
		testkit.Await(t, "a round of requests to be answered", func() bool {
			round = ask(nc, api.ClusterStatus, "", requests)
			return round.all(requests, time.Second)
		})
		if outside != nil {
			testkit.Await(t, "a round of consumers to be made", func() bool {
				return ask(nc, create+"d", `{"stream_name":"TICKMESH_EVENTS","config":{"durable_name":"d"}}`, requests).all(requests, 5*time.Second)
			})
		}

		// On waking it finds its share of the round, and must leave that alone.
		must(0, frozen.Signal(syscall.SIGCONT))
		testkit.Await(t, "the node to be back", func() bool {
			m, err := nc.Request(api.ClusterStatus, nil, time.Second)
			return err == nil && strings.Count(string(m.Data), `"ready"`) == 3
		})
		testkit.Await(t, "a later round to be answered", func() bool { return ask(nc, api.ClusterStatus, "", requests).all(requests, 5*time.Second) })
		if late, _, _ := round.replies.Pending(); late > 0 {
			t.Errorf("%d requests were served twice", late)
		}
		for reply, count := range round.counts {
			if count > 1 {
				t.Errorf("%s was served %d times", reply, count)
			}
		}
	})
}
