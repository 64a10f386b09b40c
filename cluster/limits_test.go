package cluster

import (
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"

	"github.com/nats-io/nats.go"
)

func TestMessagesThatWaitForTheHeartbeatLoop(t *testing.T) {
	t.Parallel()
	c := connected(t, "a")[0]
	other := must(nats.Connect("", nats.InProcessServer(c.nc.Opts.InProcessServer)))
	defer other.Close()
	list := func(match string) error {
		return other.Publish(subjectAll, encode(message{From: membership.Member{Name: "b"}.Address(), Changes: &changes{Set: []Listing{{Match: match}}}}))
	}
	c.mu.Lock() // which stalls the loop
	err := c.nc.FlushTimeout(time.Minute)
	for i := range 5000 {
		err = errors.Join(err, list(fmt.Sprint(i)))
	}
	err = errors.Join(err, other.FlushTimeout(time.Minute), c.nc.FlushTimeout(time.Minute))
	if c.mu.Unlock(); err != nil {
		t.Fatal(err)
	}
	eventually(t, "the queue is empty", func() bool {
		_, _, found := c.Find("last")
		return found || list("last") != nil
	})
	// The loop may have had one in hand.
	if got := len(c.Listings()) - 1; got != 4096 && got != 4096+1 {
		t.Errorf("%d of 5,000 arrive", got)
	}
}

// held is an actor that takes no message until it is freed.
type held struct {
	actor.Process
	free  chan struct{}
	sizes chan int
}

func (h held) SendUserMessage(_ *actor.PID, message any) {
	<-h.free
	h.sizes <- len(message.(*pb.Uplink).Actions)
}

func TestActorsMessagesThatWaitToBeReceived(t *testing.T) {
	t.Parallel()
	nodes, there := connected(t, "a", "b"), quietSystem()
	a, b := nodes[0], nodes[1]
	must(0, b.Carry(there))
	zone := held{free: make(chan struct{}), sizes: make(chan int, 100)}
	there.ProcessRegistry.Add(zone, "zone")
	batch := func(size int) []byte {
		return must(letter{target: "zone", message: &pb.Uplink{Actions: make([]byte, size)}}.append([]byte{version}))
	}
	const half = 512 << 10
	size, subject := 2*half-len(batch(half)), subjectActor+token(b.address)
	err := b.nc.FlushTimeout(time.Minute)
	for range 2*32 + 1 {
		err = errors.Join(err, a.nc.Publish(subject, batch(size)))
	}
	err = errors.Join(err, a.nc.FlushTimeout(time.Minute), b.nc.FlushTimeout(time.Minute))
	if close(zone.free); err != nil {
		t.Fatal(err)
	}
	// Once two have been taken, there is room for a message that marks the end.
	got := 0
	for <-zone.sizes == size {
		if got++; got == 2 {
			must(0, a.nc.Publish(subject, batch(0)))
		}
	}
	if got != 2*32 {
		t.Errorf("%d halves of a MiB arrive", got)
	}
}

func TestActorsMessagesWaitTwoSecondsToBeSent(t *testing.T) {
	for waited, want := range map[time.Duration]int{2 * time.Second: 2, 2*time.Second + 1: 1} {
		synctest.Test(t, func(t *testing.T) {
			r := &carrier{cluster: &Cluster{log: slog.New(slog.DiscardHandler)}, open: map[string]int{}, send: func() {}}
			must(0, r.add("b", []byte{1}))
			time.Sleep(waited)
			if must(0, r.add("b", []byte{2})); r.queued != want {
				t.Errorf("after %v, %d of 2 are left", waited, r.queued)
			}
		})
	}
}
