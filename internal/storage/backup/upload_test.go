package backup

import (
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/testkit"
)

func TestAChunkWaitsForItsSubscriber(t *testing.T) {
	ns := testkit.ServeNATS(t, &server.Options{DontListen: true})
	sender, receiver := testkit.DialNATS(t, "", nats.InProcessServer(ns)), testkit.DialNATS(t, "", nats.InProcessServer(ns))
	written := make(chan error, 1)
	go func() {
		_, err := chunkWriter{t.Context(), sender, "chunks"}.Write([]byte("data"))
		written <- err
	}()
	testkit.Await(t, "the answer that nobody listens", func() bool { return sender.Stats().InMsgs > 0 })
	chunks, err := receiver.Subscribe("chunks", func(m *nats.Msg) { _ = m.Respond(nil) })
	if err != nil {
		t.Fatal(err)
	}
	if err := <-written; err != nil {
		t.Fatal(err)
	}
	if n, _ := chunks.Delivered(); n != 1 {
		t.Errorf("the chunk has come %d times", n)
	}
}
