package gateway_test

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/gateway"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// act sends a payload of equal actions.
func (p *probe) act(kind zones.Kind, count, size int) {
	up := &pb.Up{Epoch: 1, First: p.up.First + 1,
		Actions: bytes.Repeat(protocol.AppendAction(nil, &zones.Entry{Kind: kind, Data: make([]byte, size)}, 0), count)}
	if p.peer.Receive(p.now, protocol.Marshal(nil, up)) {
		p.up.First += uint32(count)
	}
}

func TestSizesAtAndPastTheLimit(t *testing.T) {
	for name, test := range map[string]struct {
		limit int
		send  func(p *probe, size int)
	}{
		"controls":  {64, func(p *probe, size int) { p.act(zones.Input, 1, size) }},
		"a command": {1000, func(p *probe, size int) { p.act(zones.Command, 1, size) }},
		"a payload": {1200, func(p *probe, size int) { // a field of a later version, with four bytes of head
			p.peer.Receive(0, protowire.AppendBytes(protowire.AppendTag(nil, 1000, protowire.BytesType), make([]byte, size-4)))
		}},
	} {
		p := newProbe(t, meadow{}, api.Settings{})
		test.send(p, test.limit)
		if len(p.discarded) > 0 {
			t.Errorf("%s at the limit: discarded %v", name, p.discarded)
		}
		test.send(p, test.limit+1)
		if p.discarded["malformed"] != 1 {
			t.Errorf("%s past the limit: discarded %v", name, p.discarded)
		}
	}
}

func TestTheSizeOfAMessageForTheMesh(t *testing.T) {
	for size, want := range map[int]int{1100: 1, 1101: 0} {
		p := newProbe(t, meadow{}, api.Settings{Topology: "mesh"})
		p.packets, p.up.Mesh = 0, make([]byte, size)
		p.send()
		p.peer.SendMesh(0, p.up.Mesh)
		if p.meshed != want || p.packets != want {
			t.Errorf("of %d bytes, %d passed up and %d down", size, p.meshed, p.packets)
		}
	}
}

func TestRatesAndTheirBursts(t *testing.T) {
	for name, test := range map[string]struct {
		burst, rate int
		send        func(*probe)
	}{
		"packets":        {1000, 500, (*probe).send},
		"pairs of acts":  {1024 / 2, 250 / 2, func(p *probe) { p.act(zones.Command, 2, 0) }},
		"halves of 1KiB": {2 * 64, 2 * 16, func(p *probe) { p.act(zones.Command, 1, 512) }},
	} {
		p := newProbe(t, meadow{}, api.Settings{})
		admitted := func(after time.Duration) (n int) {
			p.now += after
			for clear(p.discarded); n <= test.burst; n++ {
				test.send(p)
				if p.discarded["flood"] > 0 {
					break
				}
			}
			return n
		}
		if burst, rate := admitted(time.Minute), admitted(time.Second); burst != test.burst || rate != test.rate {
			t.Errorf("%s: %d pass at once and %d a second later, not %d and %d", name, burst, rate, test.burst, test.rate)
		}
	}
}

func TestAPlayerWhoAcknowledgesNothing(t *testing.T) {
	const perTick = 10 * 4000
	p := newProbe(t, meadow{cosmetic: perTick / 4000}, api.Settings{})
	ticks, most := 0, 0
	for ; !p.peer.Done() && ticks < 100; ticks++ {
		p.packets = 0
		p.step()
		most = max(most, p.packets)
	}
	if sent := int(p.up.Received); most != 24 || sent > 256<<10 || sent <= 256<<10-protocol.MaxPayload {
		t.Errorf("it is sent %d bytes, in up to %d packets at once", sent, most)
	}
	if ticks != 1<<20/perTick+1 {
		t.Errorf("it is closed after %d ticks of %d bytes", ticks, perTick)
	}
}

func TestTheSizeOfAnUpdate(t *testing.T) {
	for shedding, limit := range map[bool]int{false: 1000, true: 400} {
		p := newProbe(t, meadow{things: make([]int32, 2000)}, api.Settings{Scheme: api.Scheme{Budget: 128_000}})
		p.peer.Shed(0, shedding)
		p.run(10)
		if p.largest > limit || p.largest < limit/2 {
			t.Errorf("shedding is %v: the largest has %d bytes", shedding, p.largest)
		}
	}
}

func TestDesyncsBringOneWelcomeASecond(t *testing.T) {
	p := newProbe(t, meadow{}, api.Settings{})
	for range 3*time.Second/tick + 1 {
		before := p.attaches
		p.up.Desync = &pb.Desync{Welcomes: uint32(before)}
		p.run(1)
		if p.attaches > before {
			p.peer.Attached(p.now, p.answer)
		}
	}
	if p.attaches != 1+3 {
		t.Errorf("the first Welcome and 3 s of reports make %d", p.attaches)
	}
}

func TestFramesThatAreKeptUntilAWelcome(t *testing.T) {
	for frames, again := range map[int]int{64: 0, 65: 1} {
		p := newProbe(t, meadow{}, api.Settings{})
		p.run(2)
		p.now += tick
		p.master.Advance(p.now) // lost, so the next makes the peer ask
		p.step()
		for range frames {
			p.step()
		}
		before := p.attaches
		p.peer.Attached(p.now, p.answer)
		if p.attaches-before != again {
			t.Errorf("a Welcome that is %d frames late is followed by %d more", frames, p.attaches-before)
		}
	}
}

func TestActionsThatAwaitTheirLatencyReport(t *testing.T) {
	for actions, oldest := range map[int]uint32{256: 1, 257: 129} {
		p := newProbe(t, meadow{}, api.Settings{})
		p.run(2)
		p.act(zones.Command, actions, 0)
		p.run(5)
		seq := uint32(0)
		for p.confirmed == 0 && int(seq) < actions {
			seq++
			p.up.Ping = &pb.Ping{Id: seq, Seqs: []uint32{seq}, Took: []uint32{1}, Ages: []uint32{1}}
			p.send()
		}
		if seq != oldest {
			t.Errorf("of %d actions, the first to be measured is %d", actions, seq)
		}
	}
}

func TestSparesAreReplacedAfterFourMinutes(t *testing.T) {
	out := &ownerless{}
	peer := gateway.NewPlayerConn(protocol.Pass{Match: "m", Ticket: 1}, out, 0)
	ping := protocol.Marshal(nil, &pb.Up{Hello: &pb.Hello{Version: protocol.Version, Session: 1, Resumed: true}, Ping: &pb.Ping{Id: 1, Spares: 2}})
	var minted []int
	for _, at := range []time.Duration{0, time.Second, 4 * time.Minute, 4*time.Minute + 1} {
		peer.Receive(at, ping)
		minted = append(minted, out.minted)
	}
	if !slices.Equal(minted, []int{1, 1, 1, 2}) {
		t.Errorf("they have been minted %v times", minted)
	}
}

// tattler notes what a probe's peer tells the zone of floods.
type tattler struct {
	*probe
	flooding bool
}

func (o *tattler) Uplink(_ string, u *protocol.Uplink) { o.flooding = u.Flooding }

// reconnect gives a probe another peer, which has had its Welcome.
func (p *probe) reconnect(pass protocol.Pass, out gateway.Driver) {
	p.peer, p.up = gateway.NewPlayerConn(pass, out, p.now), pb.Up{Hello: &pb.Hello{Version: protocol.Version, Session: 1}}
	p.receiver.Reset()
	p.send()
	p.peer.Attached(p.now, p.answer)
	p.up.Hello, p.up.Epoch = nil, 1
}

func TestAFloodIsReportedAfterFiveSeconds(t *testing.T) {
	out := &tattler{probe: newProbe(t, meadow{}, api.Settings{})}
	out.reconnect(protocol.Pass{Match: "m", Ticket: 1}, out)
	for ; !out.flooding && out.now < time.Minute; out.now += 10 * time.Millisecond {
		for clear(out.discarded); out.discarded["flood"] == 0; {
			out.send()
		}
	}
	// The packets that bring the word are those of the round after.
	if want := 5*time.Second + 3*10*time.Millisecond; out.now != want {
		t.Errorf("it is reported by %v, and not %v", out.now, want)
	}
}

func TestFramesThatAreHeldForASpectator(t *testing.T) {
	const perTick = 100 * 4000
	p := newProbe(t, meadow{cosmetic: perTick / 4000}, api.Settings{})
	p.reconnect(protocol.Pass{Match: "m", Seat: game.Nobody, Ticket: 7, Delay: time.Minute}, p)
	ticks := 0
	for ; !bytes.Contains(p.down.Data, []byte("ask for a shorter delay")) && ticks < 100; ticks++ {
		p.step()
	}
	if ticks != 32<<20/perTick+1 {
		t.Errorf("it is refused after %d ticks of %d bytes", ticks, perTick)
	}
}
