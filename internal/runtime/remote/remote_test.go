package remote

import (
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/runtime/bus"
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	"github.com/tickmesh/tickmesh/internal/testkit"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// heldRounds is a clock that stands still, and leaves each round of sending to the test.
type heldRounds struct {
	scheduler.Real
	rounds chan func()
}

func (heldRounds) Now() time.Duration { return 0 }
func (h heldRounds) Go(f func())      { h.rounds <- f }

type node struct {
	*actor.ActorSystem
	nc *nats.Conn
}

// twoNodes gives the first node the clock.
func twoNodes(t testing.TB, clock scheduler.Clock) (here, there node) {
	ns, quiet := testkit.ServeNATS(t, &server.Options{DontListen: true}), slog.New(slog.DiscardHandler)
	start := func(incarnation uint64, clock scheduler.Clock) node {
		n := node{actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return quiet })),
			testkit.DialNATS(t, "", nats.InProcessServer(ns), nats.NoEcho())}
		n.ProcessRegistry.Address = membership.Member{Name: "n", Incarnation: incarnation}.Address()
		conn := bus.NewNATS(n.nc, nil)
		t.Cleanup(Start(n.ActorSystem, conn, bus.New(conn, clock), quiet))
		must(0, n.nc.FlushTimeout(time.Minute))
		return n
	}
	return start(1, clock), start(2, scheduler.NewReal())
}

// counter counts numbers that come in order, and answers a string with the count and a header.
func counter(s node) *actor.PID {
	var n int64
	pid := s.Root.Spawn(actor.PropsFromFunc(func(ctx actor.Context) {
		switch m := ctx.Message().(type) {
		case *wrapperspb.Int64Value:
			if m.Value == n {
				n++
			}
		case *wrapperspb.StringValue:
			ctx.Respond(wrapperspb.Int64(n + int64(len(ctx.MessageHeader().Get("plus")))))
		}
	}))
	return actor.NewPID(pid.Address, pid.Id) // without the shortcut to the local process
}

func TestMessagesReachAnotherNodeInOrder(t *testing.T) {
	t.Parallel()
	here, there := twoNodes(t, scheduler.NewReal())
	pid := counter(there)
	for i := range int64(10000) {
		here.Root.Send(pid, wrapperspb.Int64(i))
	}
	future := actor.NewFuture(here.ActorSystem, time.Minute)
	here.Root.Send(pid, &actor.MessageEnvelope{Header: map[string]string{"plus": "123"}, Message: wrapperspb.String(""), Sender: future.PID()})
	if got := must(future.Result()).(*wrapperspb.Int64Value).Value; got != 10003 {
		t.Fatal(got)
	}
	undeliverable := func(pid *actor.PID, message any) {
		t.Helper()
		if err := here.Root.RequestFuture(pid, message, time.Minute).Wait(); !errors.Is(err, actor.ErrDeadLetter) {
			t.Errorf("%T to %s: %v", message, pid, err)
		}
	}
	undeliverable(pid, "not protobuf")
	undeliverable(pid, wrapperspb.Bytes(make([]byte, 2<<20)))
	undeliverable(actor.NewPID("b.>", "x"), wrapperspb.String(""))
	must(0, here.Root.StopFuture(pid).Wait())
	undeliverable(pid, wrapperspb.String(""))
}

func TestNamesAreForgottenFromTimeToTime(t *testing.T) {
	here, _ := twoNodes(t, scheduler.NewReal())
	e := &endpoint{system: here.ActorSystem, forgetting: rate.Sometimes{Every: 10}}
	for i := range 13 {
		name := fmt.Sprint("peer", i)
		e.receive(must(envelope{target: name, sender: actor.NewPID("there", name), message: wrapperspb.Int64(1)}.append([]byte{version})))
	}
	if got := [...]int{len(e.targets), len(e.decoder.targets), len(e.decoder.senders)}; got != [...]int{3, 3, 3} {
		t.Errorf("the caches have %v names", got)
	}
}

func TestMessagesThatWaitToBeSent(t *testing.T) {
	here, there := twoNodes(t, heldRounds{rounds: make(chan func(), 1)})
	const half = 512 << 10
	big, pid, dead := wrapperspb.Bytes(make([]byte, half-100)), actor.NewPID(there.Address(), "x"), 0
	here.EventStream.Subscribe(func(any) { dead++ })
	for range 2*32 + 1 {
		here.Root.Send(pid, big)
	}
	if dead != 1 {
		t.Errorf("%d of 65 halves of a MiB are dead letters", dead)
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

func TestMessagesThatWaitToBeReceived(t *testing.T) {
	t.Parallel()
	here, there := twoNodes(t, scheduler.NewReal())
	zone := held{free: make(chan struct{}), sizes: make(chan int, 100)}
	there.ProcessRegistry.Add(zone, "zone")
	batch := func(size int) []byte {
		return must(envelope{target: "zone", message: &pb.Uplink{Actions: make([]byte, size)}}.append([]byte{version}))
	}
	const half = 512 << 10
	size, subject := 2*half-len(batch(half)), subjectOf(there.Address())
	for range 2*32 + 1 {
		must(0, here.nc.Publish(subject, batch(size)))
	}
	must(0, errors.Join(here.nc.FlushTimeout(time.Minute), there.nc.FlushTimeout(time.Minute)))
	close(zone.free)
	// Once two have been taken, there is room for a message that marks the end.
	got := 0
	for <-zone.sizes == size {
		got++
		if got == 2 {
			must(0, here.nc.Publish(subject, batch(0)))
		}
	}
	if got != 2*32 {
		t.Errorf("%d halves of a MiB arrive", got)
	}
}

func TestARoundIsOneMessageToANode(t *testing.T) {
	clock := heldRounds{rounds: make(chan func(), 1)}
	here, there := twoNodes(t, clock)
	absent := membership.Member{Name: "n", Incarnation: 3}.Address()
	sub := must(there.nc.SubscribeSync(subjectOf(absent)))
	must(0, there.nc.Flush())
	pid, uplink := actor.NewPID(absent, "zone"), &pb.Uplink{Seat: 3, Actions: []byte{1, 2, 3}}
	sent := &actor.MessageEnvelope{Message: uplink, Sender: here.NewLocalPID("peer")}
	const each = 100
	round := func() float64 {
		defer func() { (<-clock.rounds)() }()
		return testing.AllocsPerRun(each-1, func() { here.Root.Send(pid, sent) })
	}
	// Two rounds grow the two buffers.
	round()
	round()
	if n := testkit.Least(round); n > 0 {
		t.Errorf("a message to send allocates %v times", n)
	}
	var d decoder
	batch, got := must(sub.NextMsg(time.Minute)).Data, 0
	read := func() {
		got = 0
		for e, err := range d.envelopes(batch) {
			got++
			if err != nil || e.target != "zone" || !e.sender.Equal(sent.Sender) || !uplink.EqualVT(e.message.(*pb.Uplink)) {
				t.Fatalf("got %+v, %v", e, err)
			}
		}
	}
	allocations := testkit.Least(func() float64 { return testing.AllocsPerRun(1, read) })
	if got != each || allocations > 2*each+5 {
		t.Errorf("the first batch has %d messages, and reading them allocates %v times: more than each Uplink and its actions", got, allocations)
	}
}

func FuzzEnvelopes(f *testing.F) {
	f.Add(must(envelope{target: "t", sender: actor.NewPID("a", "b"), header: map[string]string{"k": "v"}, message: wrapperspb.Int64(1)}.append([]byte{version})))
	f.Fuzz(func(t *testing.T, data []byte) {
		for e, err := range new(decoder).envelopes(data) {
			if err != nil {
				continue
			}
			if _, err := e.append(nil); err != nil {
				t.Fatal(err)
			}
		}
	})
}

func BenchmarkSend(b *testing.B) {
	here, there := twoNodes(b, scheduler.NewReal())
	pid := counter(there)
	b.ReportAllocs()
	for i := int64(0); b.Loop(); i++ {
		here.Root.Send(pid, wrapperspb.Int64(i))
		if i%1000 == 0 {
			must(here.Root.RequestFuture(pid, wrapperspb.String(""), time.Minute).Result())
		}
	}
}
