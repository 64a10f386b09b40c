package mailbox

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

type tick struct{}

type rig struct {
	*Dispatcher
	root *actor.RootContext
	shed []string
}

// inBubble runs a test on the simulated clock of synctest, with a real Loop.
func inBubble(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		system := actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }))
		loop, r := scheduler.NewLoop(), &rig{root: system.Root}
		r.Dispatcher = NewDispatcher(loop, func(queue string) { r.shed = append(r.shed, queue) })
		ctx, stop := context.WithCancel(t.Context())
		go loop.Run(ctx, scheduler.Work{Poll: func(time.Duration) bool { return true }, Flush: func() {}, Interrupt: func() {}})
		synctest.Wait()
		test(t, r)
		stop()
		time.Sleep(time.Minute)
	})
}

func (r *rig) spawn(m *Mailbox, receive func(message any), options ...actor.PropsOption) *actor.PID {
	return r.root.Spawn(m.Props(func() actor.Actor {
		return actor.ReceiveFunc(func(c actor.Context) { receive(c.Message()) })
	}, options...))
}

func TestASenderNeverRunsAnothersMessage(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		uplink, step := make(chan struct{}), make(chan struct{})
		defer close(step)
		var stepping, returned bool
		zone := r.spawn(r.New("zone", Always), func(message any) {
			switch message.(type) {
			case *pb.Uplink:
				<-uplink
			case tick:
				stepping = true
				<-step
			}
		})
		go func() {
			r.root.Send(zone, &pb.Uplink{})
			returned = true
		}()
		synctest.Wait()
		if returned {
			t.Error("the sender did not run the idle actor")
		}
		r.root.Send(zone, tick{})
		close(uplink)
		synctest.Wait()
		if !stepping || !returned {
			t.Fatalf("the tick began: %v; the sender of the uplink went on: %v", stepping, returned)
		}
	})
}

func TestAFullMailboxRefusesOnlyWhatIsRepeated(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		step := make(chan struct{})
		var got, want []uint32
		const timer = 1 << 20
		zone := r.spawn(r.New("zone", Never), func(message any) {
			switch m := message.(type) {
			case *actor.Started:
				<-step
			case *pb.Uplink:
				got = append(got, m.First)
			case tick:
				got = append(got, timer)
			}
		})
		for i := range uint32(4096 + 3) {
			r.root.Send(zone, &pb.Uplink{First: i})
			want = append(want, i)
		}
		r.root.Send(zone, tick{})
		close(step)
		synctest.Wait()
		if !slices.Equal(got, append(want[:4096], timer)) || !slices.Equal(r.shed, []string{"zone", "zone", "zone"}) {
			t.Errorf("got %d messages, want the first 4096 in order and then the tick; shed: %v", len(got), r.shed)
		}
	})
}

// A peer sends to a zone by its name, at any time. An init function runs when that name is already registered.
func TestAMessageForAnActorThatIsBeingMadeWaitsForItsStart(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		for name, inline := range map[string]func(any) bool{"always": Always, "never": Never} {
			var got []string
			r.spawn(r.New("zone", inline), func(message any) { got = append(got, fmt.Sprintf("%T", message)) },
				actor.WithOnInit(func(c actor.Context) {
					r.root.Send(c.Self(), tick{})
					synctest.Wait()
				}))
			synctest.Wait()
			if !slices.Equal(got, []string{"*actor.Started", "mailbox.tick"}) {
				t.Errorf("%s: it got %v", name, got)
			}
		}
	})
}

func TestPacketsWaitInABatch(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		var got []time.Duration
		zone, inbox := r.New("zone", Always), r.New("peer", Always)
		peer := r.spawn(inbox, func(message any) {
			if p, ok := message.(*Packet); ok {
				got = append(got, p.Arrived)
			}
		})
		zone.JoinBatch("m")
		inbox.JoinBatch("m")
		expect := func(why string, want ...time.Duration) {
			t.Helper()
			if !slices.Equal(got, want) {
				t.Errorf("%s: got %d, want %d", why, got, want)
			}
			got = nil
		}
		send := func(arrived time.Duration, size int) { inbox.Address().SendPacket(arrived, make([]byte, size)) }
		send(1, 1)
		expect("before any hold", 1)
		zone.HoldBatch(10)
		send(2, 1)
		send(3, 1)
		expect("during a hold")
		zone.DeliverBatch()
		expect("at the tick", 2, 3)
		send(4, 16<<10)
		expect("with 16 KiB")
		send(5, 1)
		expect("with more", 4, 5)
		send(6, 1)
		send(10, 1)
		expect("after the hold", 6, 10)

		zone.leaveBatch()
		r.root.Stop(peer)
		if len(r.batches) != 0 {
			t.Error("the batch outlasts its members")
		}
	})
}

func TestAPacketThatWaitsKeepsItsPayload(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		var got []string
		inbox, free := r.New("peer", Never), make(chan struct{})
		r.spawn(inbox, func(message any) {
			<-free
			if p, ok := message.(*Packet); ok {
				got = append(got, string(p.Payload))
			}
		})
		inbox.JoinBatch("m")
		inbox.HoldBatch(10)
		buffer := make([]byte, 1)
		for i, arrived := range []time.Duration{1, 2, 10, 3, 4, 10} { // two batches, and two that cannot wait in one
			buffer[0] = 'a' + byte(i)
			inbox.Address().SendPacket(arrived, buffer)
		}
		close(free)
		synctest.Wait()
		if want := []string{"a", "b", "c", "d", "e", "f"}; !slices.Equal(got, want) {
			t.Errorf("got %q", got)
		}
	})
}

func TestAStuckActorIsGivenUp(t *testing.T) {
	for stop, patience := range map[bool]time.Duration{false: 30 * time.Second, true: time.Second} {
		inBubble(t, func(t *testing.T, r *rig) {
			inbox, free, abandoned, ticks := r.New("zone", Never), make(chan struct{}), make(chan struct{}), 0
			zone := r.spawn(inbox, func(message any) {
				switch m := message.(type) {
				case *actor.Started:
					inbox.Watch(30*time.Second, func() { close(abandoned) })
				case time.Duration:
					time.Sleep(m)
				case tick:
					ticks++
					<-free
				}
			})
			// Slow messages are not added up, and neither is idleness.
			r.root.Send(zone, 29*time.Second)
			r.root.Send(zone, 29*time.Second)
			time.Sleep(2 * time.Minute)
			began := time.Now()
			r.root.Send(zone, tick{})
			r.root.Send(zone, tick{})
			time.Sleep(scheduler.Grid)
			if stop {
				r.root.Stop(zone)
			}
			<-abandoned
			took := time.Since(began)
			close(free)
			synctest.Wait()
			if took < patience || took > patience+2*time.Second || ticks != 1 {
				t.Errorf("told to stop: %v; it is given up after %v, and takes %d messages", stop, took, ticks)
			}
		})
	}
}
