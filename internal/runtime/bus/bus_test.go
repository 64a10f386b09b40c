package bus

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
)

// A rig is the clock and the connection of a Bus. Background work waits until the test runs it.
type rig struct {
	scheduler.Clock
	Conn
	bus *Bus

	now        time.Duration
	work       []func()
	sent       []string
	dropped    []error
	subscribed int
}

func newRig() *rig {
	r := new(rig)
	r.bus = New(r, r)
	return r
}

func (r *rig) Now() time.Duration { return r.now }
func (r *rig) Go(f func())        { r.work = append(r.work, f) }

func (r *rig) Publish(subject string, data []byte) error {
	r.sent = append(r.sent, subject+":"+string(data))
	return nil
}

func (r *rig) Subscribe(string, Limit, func([]byte)) func() {
	r.subscribed++
	return func() { r.subscribed-- }
}

func (r *rig) lane(limit Limit, header []byte) *Lane {
	return r.bus.NewLane(LaneConfig{Limit: limit, BatchHeader: header, Dropped: func(err error) { r.dropped = append(r.dropped, err) }})
}

func (r *rig) run() {
	for _, f := range r.work {
		f()
	}
	r.work = nil
}

var roomy = Limit{Messages: 100, Bytes: 1 << 20}

func TestAllLanesGoOutInOneRound(t *testing.T) {
	r := newRig()
	plain, batched := r.lane(roomy, nil), r.lane(roomy, []byte("v"))
	for _, data := range []string{"1", "2"} {
		plain.Publish("frames", Encoded(data))
		batched.Publish("a", Encoded(data))
		batched.Publish("b", Encoded(data))
	}
	if len(r.work) != 1 || len(r.sent) != 0 {
		t.Fatalf("%d rounds are due, and the publishers have sent %q themselves", len(r.work), r.sent)
	}
	r.run()
	if want := []string{"frames:1", "a:v12", "b:v12", "frames:2"}; !slices.Equal(r.sent, want) || plain.Len() != 0 {
		t.Errorf("got %q, want %q; %d still wait", r.sent, want, plain.Len())
	}
}

func TestAFullLaneRefusesOnlyItsOwnMessages(t *testing.T) {
	for _, limit := range []Limit{{Messages: 3, Bytes: 100}, {Messages: 100, Bytes: 7}} {
		r := newRig()
		full, other := r.lane(limit, nil), r.lane(limit, nil)
		var queued []bool
		for _, lane := range []*Lane{full, full, full, full, other} {
			queued = append(queued, lane.Publish("s", Encoded("ab")))
		}
		if !slices.Equal(queued, []bool{true, true, true, false, true}) || !errors.Is(errors.Join(r.dropped...), errFull) {
			t.Errorf("%+v: queued %v, dropped %v", limit, queued, r.dropped)
		}
		r.run()
		if !full.Publish("s", Encoded("ab")) {
			t.Errorf("%+v: the lane is still full after a round", limit)
		}
	}
}

func TestMessagesWaitTwoSecondsToBeSent(t *testing.T) {
	for waited, want := range map[time.Duration][]string{2 * time.Second: {"s:1", "s:2", "s:3"}, 2*time.Second + 1: {"s:3"}} {
		r := newRig()
		lane := r.lane(roomy, nil)
		lane.Publish("s", Encoded("1")) // its round drops this one
		r.now += waited
		r.run()
		lane.Publish("s", Encoded("2")) // and the next message this one
		r.now += waited
		lane.Publish("s", Encoded("3"))
		r.run()
		if !slices.Equal(r.sent, want) || len(r.dropped) != 3-len(want) {
			t.Errorf("after %v, %q are sent and %d dropped", waited, r.sent, len(r.dropped))
		}
	}
}

func TestACancelMayOvertakeItsSubscription(t *testing.T) {
	r := newRig()
	r.bus.Subscribe("kept", roomy, nil)
	r.bus.Subscribe("cancelled", roomy, nil)()
	slices.Reverse(r.work)
	r.run()
	if r.subscribed != 1 {
		t.Errorf("%d subscriptions are left", r.subscribed)
	}
}
