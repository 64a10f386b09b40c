package tests

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"google.golang.org/protobuf/proto"

	"github.com/tickmesh/tickmesh"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// Of tickmesh's code the backend has only the frame's type, so this also pins the JSON's names.
func TestABackendNeedsOnlyNATS(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	node := must(tickmesh.Start(ctx, tickmesh.Config{Name: "n1", Data: t.TempDir()}, games...))
	defer node.Close()

	conn := must(nats.Connect(node.NATSURL(), nats.Timeout(time.Minute)))
	defer conn.Close()
	object := func(m *nats.Msg, fields string) (v map[string]any) {
		t.Helper()
		err := json.Unmarshal(m.Data, &v)
		if err != nil || slices.ContainsFunc(strings.Fields(fields), func(f string) bool { return v[f] == nil }) {
			t.Fatalf("got %s, want the fields %s", m.Data, fields)
		}
		return v
	}
	call := func(name, request, fields string) map[string]any {
		t.Helper()
		for ; ; time.Sleep(100 * time.Millisecond) {
			reply := must(conn.RequestWithContext(ctx, "tickmesh.api."+name, []byte(request)))
			if !slices.Contains([]string{"timeout", "unavailable", "busy", "full"}, reply.Header.Get("Nats-Service-Error-Code")) {
				return object(reply, fields)
			}
		}
	}
	frames, events := must(conn.SubscribeSync("tickmesh.state.m.*")), must(conn.SubscribeSync("tickmesh.event.m.*"))

	match := call("match.create", `{"id": "m", "game": "relay", "min_players": 0}`, "id game mode status node epoch shown sealed final hash players")
	if match["mode"] != "timewarp" || match["tick"] != "40ms" || match["status"] != "running" {
		t.Errorf("the match is %v", match)
	}
	token := must(base64.StdEncoding.DecodeString(call("match.join", `{"id": "m", "player": "ada"}`, "match token")["token"].(string)))
	if len(token) != 2048 || !strings.HasPrefix(string(token), "NETCODE 1.02\x00") {
		t.Errorf("the token has %d bytes, and begins %.13q", len(token), token)
	}
	tick := call("match.command", `{"id": "m", "key": "k", "data": "aGVsbG8="}`, "tick")["tick"].(float64)

	m := must(events.NextMsgWithContext(ctx))
	if e := object(m, "match seq tick kind data"); m.Subject != "tickmesh.event.m.message" ||
		e["match"] != "m" || e["seq"] != 1.0 || e["tick"] != tick || e["kind"] != "message" || e["data"] != "aGVsbG8=" {
		t.Errorf("%s: %s", m.Subject, m.Data)
	}
	for last := new(pb.Frame); len(last.Events) == 0; {
		f := new(pb.Frame)
		if err := proto.Unmarshal(must(frames.NextMsgWithContext(ctx)).Data, f); err != nil || f.Version != 1 ||
			f.Final > f.Sealed || f.Sealed > f.Shown || f.Shown < last.Shown || f.Epoch == last.Epoch && f.Seq != last.Seq+1 {
			t.Fatalf("after %v came %v (%v)", last, f, err)
		}
		last = f
		if len(f.Events) > 0 && (string(f.Events[0].Data) != "hello" || float64(f.Final) < tick) {
			t.Errorf("the command of tick %v gave %v", tick, f)
		}
	}
	object(must(conn.RequestWithContext(ctx, "$SRV.INFO.tickmesh", nil)), "name version endpoints")
	call("match.list", "", "matches")
	object(&nats.Msg{Data: must(json.Marshal(call("cluster.status", "{}", "nodes")["nodes"].([]any)[0]))}, "name status matches peers")
}
