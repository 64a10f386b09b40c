package player

import (
	"encoding/binary"
	"slices"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	ms       = time.Millisecond
	wireTick = 40 * ms
)

// A wire is a session whose gateway has its clock, and whose match began at zero. The gateway answers
// pings, and sends a frame for each tick. It confirms nothing.
type wire struct {
	*testing.T
	s        *Session
	l        *GatewayConn
	now, rtt time.Duration
	losePing bool
	sent     []time.Duration

	up             pb.Up
	ping           pb.Ping
	pong           pb.Pong
	update         pb.Update
	offset         uint64
	stream, packet []byte
}

func newWire(t *testing.T, rtt time.Duration) *wire {
	w := &wire{T: t, s: NewSession(nil, 1, Hooks{}), rtt: rtt}
	w.l = w.s.Open(0, func(b []byte) {
		w.ping = pb.Ping{Late: append(w.ping.Late[:0], 0)} // the decoder appends to a list that has an element
		w.up, w.sent = pb.Up{Ping: &w.ping}, append(w.sent, w.now)
		if err := w.up.UnmarshalVTUnsafe(b); err != nil {
			t.Fatal(err)
		}
		if w.ping.Id != 0 && w.losePing {
			w.losePing = false
		} else if w.ping.Id != 0 && w.pong.Id == 0 {
			w.pong = pb.Pong{Id: w.ping.Id, Arrived: (w.now + rtt/2).Microseconds()}
		}
	})
	w.receive(nil, &pb.Update{Notice: &pb.Notice{Body: &pb.Notice_Welcome{Welcome: &pb.Welcome{Epoch: 1,
		Spec:   &pb.Spec{Game: "none", Mode: "timewarp", Tick: wireTick.Microseconds(), MaxPlayers: 8},
		Status: &pb.Status{Phase: pb.Phase_PHASE_RUNNING}}}}})
	w.run(8 * time.Second)
	return w
}

func (w *wire) receive(pong *pb.Pong, u *pb.Update) {
	w.stream = w.stream[:0]
	if u != nil {
		w.stream = protocol.Marshal(binary.AppendUvarint(w.stream, uint64(u.SizeVT())), u)
	}
	w.l.down = pb.Down{Offset: w.offset, Data: w.stream, Pong: pong}
	w.packet, w.offset = protocol.Marshal(w.packet[:0], &w.l.down), w.offset+uint64(len(w.stream))
	if err := w.s.Receive(w.now, w.l, w.packet); err != nil {
		w.Fatal(err)
	}
}

// run returns the times at which packets were sent, from the start of the run.
func (w *wire) run(d time.Duration) []time.Duration {
	w.sent = w.sent[:0]
	start := w.now
	for ; w.now < start+d; w.now += ms {
		if w.pong.Id != 0 && w.now >= protocol.Micros(w.pong.Arrived)+w.rtt/2 {
			w.receive(&w.pong, nil)
			w.pong.Id = 0
		}
		if w.now%wireTick == w.rtt/2%wireTick {
			w.update = pb.Update{Hash: &w.ping.Id, Unfinal: &w.ping.Spares}
			w.receive(nil, &w.update)
		}
		w.s.Flush(w.now, w.l)
	}
	for i := range w.sent {
		w.sent[i] -= start
	}
	return w.sent
}

func (w *wire) expect(what string, d time.Duration, want ...time.Duration) {
	w.Helper()
	if got := w.run(d); !slices.EqualFunc(got, want, func(a, b time.Duration) bool { return (a - b).Abs() <= ms }) {
		w.Errorf("%s: packets went at %v, want %v", what, got, want)
	}
}

func (w *wire) change() {
	_, _ = w.s.Input(w.now, game.Controls{Buttons: w.s.actions.controls.Buttons + 1})
}

func TestAQuietPacketArrivesJustBeforeTheTick(t *testing.T) {
	newWire(t, 2*ms).expect("near", 2*wireTick, 33*ms, 73*ms)
	newWire(t, 100*ms).expect("far", 2*wireTick, 24*ms, 64*ms)
}

func TestTheMarginDoesNotCostAWholeTick(t *testing.T) {
	newWire(t, 72*ms).expect("at the very start of each tick", 2*wireTick, ms, 41*ms)
}

func TestAChangeNeverWaitsForAQuietPacket(t *testing.T) {
	w := newWire(t, 2*ms)
	w.expect("quiet", 35*ms, 33*ms)
	w.change()
	w.expect("a change just after it", ms, 0)
	w.change()
	w.expect("a second", ms, 0)
	w.change()
	w.expect("a third", 23*ms, 6*ms)
	w.change()
	w.expect("a change saves its tick's quiet packet", 100*ms, 0, maxGap, 93*ms)
}

func TestAChangeGoesTwiceOnALossyLink(t *testing.T) {
	w := newWire(t, 2*ms)
	w.losePing = true
	w.run(time.Second)
	w.change()
	w.expect("after a loss", wireTick, 0, minGap)
	w.run(lossyFor)
	w.change()
	w.expect("long after", wireTick, 0)
}

func TestALinkInPlayAllocatesNothing(t *testing.T) {
	w := newWire(t, 2*ms)
	w.change()
	if n := testing.AllocsPerRun(10, func() { w.run(time.Second) }); n != 0 {
		t.Errorf("a second of frames, pings and repeats allocates %v times", n)
	}
}

// FuzzUpdates holds the decoder to the generated one.
func FuzzUpdates(f *testing.F) {
	f.Add(protocol.Marshal(nil, &pb.Update{Skipped: -1, Unsealed: 300, Hash: new(uint32(7)), Unfinal: new(uint32(0)), Entries: []byte{1, 2}}))
	f.Add(protocol.Marshal(nil, &pb.Update{Skipped: 9, Entries: []byte{3}, Events: []*pb.Event{{Seq: 1}}, Origin: -5}))
	f.Add([]byte{tagEntries, 9, 1})
	f.Fuzz(func(t *testing.T, b []byte) {
		want := new(pb.Update)
		wantErr := want.UnmarshalVT(b)
		if got, err := new(updates).decode(b); (err == nil) != (wantErr == nil) || err == nil && !got.EqualVT(want) {
			t.Errorf("got %v and %v, want %v and %v", got, err, want, wantErr)
		}
	})
}
