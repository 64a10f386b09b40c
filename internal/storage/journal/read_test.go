package journal

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/testkit"
)

// narrow is a link that carries at most 16 MB a second to the node.
type narrow struct{ net.Conn }

func (narrow) Dial(network, address string) (net.Conn, error) {
	conn, err := net.Dial(network, address)
	return narrow{conn}, err
}

func (c narrow) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	time.Sleep(time.Duration(n) * time.Second / 16e6)
	return n, err
}

// NATS drops a client for which 64 MiB are waiting, and every match on the node would pause.
// All sizes here are a quarter of the real ones.
func TestLargeCheckpointsDoNotCostTheConnection(t *testing.T) {
	t.Parallel()
	const zones = 32 // as many as a node loads at once
	ns := testkit.ServeNATS(t, &server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true,
		MaxPayload: 2 << 20, MaxPending: 16 << 20, WriteDeadline: testkit.Patience})
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	owner, state := must(Open(ctx, testkit.DialNATS(t, ns.ClientURL()), Config{MaxBytes: 256 << 20})), make([]byte, 1<<20)
	for i := range zones {
		w := must(owner.Create(ctx, schema.ZoneID{Match: fmt.Sprint(i), Zone: "z"}, "a", state))
		if i%2 == 0 {
			is(t, w.Append(ctx, nil, schema.Ticks), nil)
		}
	}
	nc := testkit.DialNATS(t, ns.ClientURL(), nats.SetCustomDialer(narrow{}), nats.NoReconnect())
	successor := Reader(nc)
	var loads sync.WaitGroup
	for i := range zones {
		loads.Go(func() {
			if h, err := successor.Load(ctx, schema.ZoneID{Match: fmt.Sprint(i), Zone: "z"}); err != nil || !bytes.Equal(h.Records[0], state) {
				t.Errorf("zone %d is not loaded: %v", i, err)
			}
		})
	}
	loads.Wait()
	is(t, nc.FlushWithContext(ctx), nil)
	if came := nc.Stats().InBytes >> 20; came > 2*zones {
		t.Errorf("%d MiB came for %d MiB of state", came, zones)
	}
}

func TestReadsInFlight(t *testing.T) {
	// Nothing comes back on this link once it is held, so no read is answered, and no ping.
	ns := testkit.ServeNATS(t, &server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT})
	link := &held{}
	s := Reader(testkit.DialNATS(t, ns.ClientURL(), nats.SetCustomDialer(link)))
	link.Lock()
	var sent atomic.Int64
	answer := make(chan struct{})
	var reads sync.WaitGroup
	for range 8 + 1 {
		reads.Go(func() {
			_, _ = hedge(t.Context(), s.js, hedgeReplica, func(context.Context) (int64, error) {
				n := sent.Add(1)
				<-answer
				return n, nil
			})
		})
	}
	testkit.Await(t, "a ping for each read", func() bool { return link.pings.Load() >= 1+8 }) // the first is the handshake's
	testkit.Await(t, "the reads", func() bool { return sent.Load() >= 8 })
	if sent.Load() != 8 {
		t.Errorf("%d reads are in flight", sent.Load())
	}
	link.Unlock()
	testkit.Await(t, "the last read, and copies of the others", func() bool { return sent.Load() > 2*8 })
	close(answer)
	reads.Wait()
}

// held is a link that counts the node's pings, and delivers nothing to it while it is locked.
type held struct {
	net.Conn
	sync.RWMutex
	pings atomic.Int64
}

func (h *held) Dial(network, address string) (_ net.Conn, err error) {
	h.Conn, err = net.Dial(network, address)
	return h, err
}

func (h *held) Read(p []byte) (int, error) {
	n, err := h.Conn.Read(p)
	h.RLock()
	defer h.RUnlock()
	return n, err
}

func (h *held) Write(p []byte) (int, error) {
	h.pings.Add(int64(bytes.Count(p, []byte("PING"))))
	return h.Conn.Write(p)
}
