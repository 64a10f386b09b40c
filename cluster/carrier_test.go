package cluster

import (
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/internal/testkit"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

func TestARoundIsOneMessageToANode(t *testing.T) {
	nodes, here := connected(t, "a", "b"), quietSystem()
	a, b := nodes[0], nodes[1]
	must(0, a.Carry(here))
	rounds := make(chan func(), 1)
	a.SendWith(func(send func()) { rounds <- send })
	sub := must(b.nc.SubscribeSync(subjectActor + token(b.address)))
	must(0, b.nc.Flush())
	pid, uplink := actor.NewPID(b.address, "zone"), &pb.Uplink{Seat: 3, Actions: []byte{1, 2, 3}}
	sent := &actor.MessageEnvelope{Message: uplink, Sender: here.NewLocalPID("peer")}
	const each = 100
	queue := func() { here.Root.Send(pid, sent) }
	round := func() float64 {
		defer func() { (<-rounds)() }()
		return testing.AllocsPerRun(each-1, queue)
	}
	// Two rounds grow the two buffers.
	round()
	round()
	if n := testkit.Least(round); n > 0 {
		t.Errorf("a letter to send allocates %v times", n)
	}
	var known names
	batch, got := must(sub.NextMsg(time.Minute)).Data, 0
	read := func() {
		got = 0
		for l, err := range known.letters(batch) {
			if got++; err != nil || l.target != "zone" || !l.sender.Equal(sent.Sender) || !uplink.EqualVT(l.message.(*pb.Uplink)) {
				t.Fatalf("got %+v, %v", l, err)
			}
		}
	}
	allocations := testkit.Least(func() float64 { return testing.AllocsPerRun(1, read) })
	if got != each || allocations > 2*each+5 {
		t.Errorf("the first message has %d letters, and reading them allocates %v times: more than each Uplink and its actions", got, allocations)
	}
}

func TestStaleMessagesAreDropped(t *testing.T) {
	nodes, here := connected(t, "a", "b"), quietSystem()
	a, b := nodes[0], nodes[1]
	must(0, a.Carry(here))
	rounds := make(chan func(), 1)
	a.SendWith(func(send func()) { rounds <- send })
	sub := must(b.nc.SubscribeSync(subjectActor + token(b.address)))
	must(0, b.nc.Flush())
	send := func(seat uint32, waited time.Duration) {
		here.Root.Send(actor.NewPID(b.address, "zone"), &pb.Uplink{Seat: seat})
		a.carrier.mu.Lock()
		defer a.carrier.mu.Unlock()
		a.carrier.since = time.Now().Add(-waited)
	}
	send(1, 2*maxWait) // dropped by its round
	(<-rounds)()
	send(2, 2*maxWait) // and this by the next message
	send(3, -time.Hour)
	(<-rounds)()
	for l, err := range new(names).letters(must(sub.NextMsg(time.Minute)).Data) {
		if err != nil || l.message.(*pb.Uplink).Seat != 3 {
			t.Errorf("got %v, %v", l.message, err)
		}
	}
}
