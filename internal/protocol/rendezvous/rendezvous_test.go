package rendezvous_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/rendezvous"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// desk is an agent, and all that it has done.
type desk struct {
	*rendezvous.Agent
	t         testing.TB
	now       time.Duration
	board     rendezvous.Board
	stun      []string
	downs     []*pb.MeshDown
	signals   []*pb.MeshNote
	discarded []string
	entered   int
}

func newDesk(t testing.TB) *desk {
	d := &desk{t: t}
	d.Agent = rendezvous.NewAgent(d)
	d.Welcomed(0, &pb.Welcome{Spec: &pb.Spec{Match: "m", Mesh: true, Zone: "a"}, Team: "red", Player: "ann", Visitor: 50})
	return d
}

func (d *desk) Enter(string, uint32)    { d.entered++ }
func (d *desk) STUN() []string          { return d.stun }
func (d *desk) Discarded(reason string) { d.discarded = append(d.discarded, reason) }

func (d *desk) Mates(self *pb.Mate, s *pb.Seek) []*pb.Mate { return d.board.Mates(d.now, self, s) }

func (d *desk) Post(n *pb.MeshNote) {
	d.board.Note(d.now, n.From)
	if n.Signal != nil {
		d.signals = append(d.signals, n)
	}
}

func (d *desk) ToPlayer(message []byte) {
	down := new(pb.MeshDown)
	if err := down.UnmarshalVT(message); err != nil || len(message) > protocol.MaxMesh {
		d.t.Fatalf("a message of %d bytes: %v", len(message), err)
	}
	d.downs = append(d.downs, down)
}

func (d *desk) say(up *pb.MeshUp) {
	up.Version = rendezvous.Version
	d.FromPlayer(d.now, protocol.Marshal(nil, up))
}

func (d *desk) seek(s *pb.Seek) (visitors []uint32) {
	d.downs = nil
	d.say(&pb.MeshUp{Seek: s})
	for _, down := range d.downs {
		for _, m := range down.Mates {
			visitors = append(visitors, m.Visitor)
		}
	}
	return visitors
}

// largest is an offer at every limit.
func largest() *pb.Signal {
	e := &pb.Endpoint{Ufrag: strings.Repeat("u", 32), Password: strings.Repeat("p", 64), Fingerprint: make([]byte, 32)}
	for range rendezvous.MaxCandidates {
		e.Candidates = append(e.Candidates, &pb.Candidate{Host: strings.Repeat("h", 48), Port: 65535, Reflexive: true})
	}
	return &pb.Signal{To: 7, Call: 1 << 31, Offer: e}
}

func TestTheNearComeFirstThenTheZoneThenTheLinked(t *testing.T) {
	d := newDesk(t)
	d.stun = slices.Repeat([]string{strings.Repeat("s", 128)}, rendezvous.MaxSTUN)
	for v := uint32(1); v <= 200; v++ {
		m := &pb.Mate{Visitor: v, Seat: v, Zone: "b", Player: strings.Repeat("n", protocol.MaxName)}
		if v%40 == 0 {
			m.Zone = "a"
		}
		d.board.Note(0, m)
	}
	got := d.seek(&pb.Seek{Near: []uint32{200, 51, 160, 1 << 20}, Linked: []uint32{3, 40, 999, 50}})
	if want := "[200 160 40 80 120 51 49 52 48 53 47 54 3]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
	if m := d.downs[0].Mates[0]; !m.Here || m.Rank != 1 || m.Zone != "" {
		t.Errorf("the first is %v", m)
	}
	d.now += 5 * time.Second
	if d.seek(&pb.Seek{Linked: []uint32{3}}) != nil {
		t.Error("members are listed after five seconds of silence")
	}
}

func TestSignalsPassOnlyWhileThePlayerOptsIn(t *testing.T) {
	d := newDesk(t)
	passes := func() (up, down int) {
		d.signals, d.downs = nil, nil
		d.say(&pb.MeshUp{Signal: largest()})
		d.Deliver(d.now, &pb.MeshNote{From: &pb.Mate{Player: strings.Repeat("n", protocol.MaxName)}, Signal: largest()})
		return len(d.signals), len(d.downs)
	}
	if up, down := passes(); up+down != 0 {
		t.Error("a signal has passed before a Seek")
	}
	d.seek(new(pb.Seek))
	if up, down := passes(); up != 1 || down != 1 || d.signals[0].From.Player != "ann" || !d.signals[0].Signal.EqualVT(largest()) {
		t.Errorf("passed %v and %v", d.signals, d.downs)
	}
	d.now += 5 * time.Second
	if up, down := passes(); up+down != 0 {
		t.Error("a signal has passed five seconds after the last Seek")
	}
}

func TestBadSignalsAndFloodsAreDiscarded(t *testing.T) {
	d := newDesk(t)
	d.seek(new(pb.Seek))
	spoilers := []func(*pb.Endpoint){
		func(e *pb.Endpoint) { e.Ufrag = "ab\r\na=x" },
		func(e *pb.Endpoint) { e.Password = "short" },
		func(e *pb.Endpoint) { e.Fingerprint = nil },
		func(e *pb.Endpoint) { e.Candidates[0].Host = "a b" },
		func(e *pb.Endpoint) { e.Candidates[0].Port = 1 << 16 },
		func(e *pb.Endpoint) { e.Candidates = append(e.Candidates, e.Candidates[0]) },
	}
	for _, spoil := range spoilers {
		s := largest()
		spoil(s.Offer)
		d.say(&pb.MeshUp{Signal: s})
	}
	if len(d.signals) > 0 || !slices.Equal(d.discarded, slices.Repeat([]string{"malformed"}, len(spoilers))) {
		t.Errorf("passed %d, discarded %q", len(d.signals), d.discarded)
	}
	for range 1000 {
		d.now += time.Millisecond
		d.say(&pb.MeshUp{Signal: largest()})
	}
	if n := len(d.signals); n < 60 || n > 90 || d.discarded[len(d.discarded)-1] != "flood" {
		t.Errorf("passed %d of 1,000 in a second", n)
	}
}

func FuzzFromPlayer(f *testing.F) {
	f.Add(protocol.Marshal(nil, &pb.MeshUp{Version: 1, Signal: largest()}))
	f.Add(protocol.Marshal(nil, &pb.MeshUp{Version: 1, Seek: &pb.Seek{Near: []uint32{1}, Linked: []uint32{2}}}))
	f.Fuzz(func(t *testing.T, message []byte) {
		d := newDesk(t)
		d.seek(new(pb.Seek))
		d.FromPlayer(time.Second, message)
		for _, note := range d.signals {
			d.Deliver(time.Second, note)
			if note.From.Visitor != 50 {
				t.Errorf("a signal is from %v", note.From)
			}
		}
	})
}

func BenchmarkMatesOf1000(b *testing.B) {
	var board rendezvous.Board
	for v := range uint32(1000) {
		board.Note(0, &pb.Mate{Visitor: v + 1, Seat: v / 16, Zone: fmt.Sprint("zone-", v%16)})
	}
	for b.Loop() {
		board.Mates(0, &pb.Mate{Visitor: 500, Zone: "zone-3"}, &pb.Seek{Near: []uint32{5, 9, 1}})
	}
}
