package cli

import (
	"encoding/json"
	"io"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/testkit"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

func TestWatchDoesNotGoOnWithTheNextMatchThatHasTheID(t *testing.T) {
	url := testkit.ServeNATS(t, &server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT}).ClientURL()
	node := testkit.DialNATS(t, url)
	var replaced atomic.Bool
	_, err := node.Subscribe(api.MatchGet, func(m *nats.Msg) {
		var ref api.Ref
		_ = json.Unmarshal(m.Data, &ref)
		switch {
		case !replaced.Swap(true): // its end is lost, and what comes next is all of the second match
			_ = m.Respond([]byte(`{"nonce": "a", "status": "running", "epoch": 1}`))
			_ = node.PublishMsg(&nats.Msg{Subject: api.EventSubject("m", "ended"), Header: nats.Header{"Tickmesh-Nonce": {"b"}},
				Data: []byte(`{"seq": 1, "kind": "ended"}`)})
			_ = node.Publish(api.StateSubject("m", "main"), protocol.Marshal(nil, &pb.Frame{Version: protocol.Version, Epoch: 2, Seq: 1}))
		case ref.Nonce == "a":
			_ = m.Respond([]byte(`{"nonce": "a", "status": "ended", "reason": "over"}`))
		default:
			_ = m.Respond([]byte(`{"nonce": "b", "status": "ended", "reason": "backend"}`))
		}
	})
	if err != nil || node.Flush() != nil {
		t.Fatal("the node does not listen:", err)
	}
	var out strings.Builder
	watch := watchCmd{Match: "m", Zone: "main", clusterFlags: clusterFlags{Server: url}}
	err = watch.Run(t.Context(), &env{console: &console{out: &out, err: io.Discard, width: func() int { return 0 }}})
	if got := out.String(); err != nil || strings.Count(got, "\n") != 1 || !strings.Contains(got, `"reason":"over"`) {
		t.Errorf("it prints %s, and gives %v", got, err)
	}
}
