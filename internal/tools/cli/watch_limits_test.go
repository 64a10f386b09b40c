package cli

import (
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

func TestMessagesThatWaitForTheReaderOfWatch(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ns, err := server.NewServer(&server.Options{DontListen: true, NoSigs: true})
	check(err)
	ns.Start()
	defer ns.Shutdown()
	if !ns.ReadyForConnections(time.Minute) {
		t.Fatal("NATS did not start")
	}
	conn, err := nats.Connect("", nats.InProcessServer(ns), nats.Timeout(time.Minute), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	check(err)
	defer conn.Close()
	messages, err := (&watchCmd{Match: "m", Zone: "main"}).subscribe(conn)
	check(err)

	var seq uint64
	var last frameLine
	w := watcher{match: "m", print: func(line any) error {
		last = line.(frameLine)
		return nil
	}}
	publishThenRead := func(frames int) {
		for range frames {
			seq++
			check(conn.Publish(api.StateSubject("m", "main"), protocol.Marshal(nil, &pb.Frame{Version: protocol.Version, Epoch: 1, Seq: seq})))
		}
		for check(conn.FlushTimeout(time.Minute)); len(messages) > 0; {
			check(w.take(<-messages))
		}
	}
	publishThenRead(4096 + 1)
	if last.Seq != 4096 {
		t.Errorf("%d frames have waited", last.Seq)
	}
	publishThenRead(1)
	if last.Missed != 1 {
		t.Errorf("the next is %+v", last)
	}
}
