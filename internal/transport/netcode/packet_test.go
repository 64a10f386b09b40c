package netcode

import (
	"bytes"
	"math"
	"math/rand/v2"
	"net/netip"
	"testing"
)

func TestPacketLayout(t *testing.T) {
	nonce := []byte{0, 0, 0, 0, 0xe8, 0x03, 0, 0, 0, 0, 0, 0}
	data := []byte("NETCODE 1.02\x00\x88\x77\x66\x55\x44\x33\x22\x11\x25")
	want := packetCipher(testKey).Seal([]byte{0x25, 0xe8, 0x03}, nonce, []byte("hi"), data)
	if got := newChannel(testKey, protocol).seal(new(scratch), packetPayload, 1000, []byte("hi")); !bytes.Equal(got, want) {
		t.Fatalf("got % x, want % x", got, want)
	}
}

func TestWindowAgreesWithASet(t *testing.T) {
	for seed, base := range []uint64{0, 1 << 32, math.MaxUint64 - 20000} {
		r := rand.New(rand.NewPCG(uint64(seed), 0))
		var w window
		var newest uint64
		set := map[uint64]bool{}
		for i := range uint64(30000) {
			sequence := base + min(i+r.Uint64N(400)+i/5000*1000, 20000)
			want := set[sequence] || newest >= windowSize && sequence <= newest-windowSize
			if w.seen(sequence) != want {
				t.Fatalf("seed %d: seen(%d) is %v with %d the newest", seed, sequence, !want, newest)
			}
			if !want {
				w.mark(sequence)
				set[sequence], newest = true, max(newest, sequence)
			}
		}
	}
}

// FuzzPackets feeds both ends raw bytes, and the same bytes properly sealed.
func FuzzPackets(f *testing.F) {
	r := newRig(f, 2)
	token := r.mint(grant(1, serverA))
	f.Add(token.request(), byte(packetPayload), uint64(1))
	f.Add(up(token, packetPayload, 1, []byte("hi")), byte(packetDisconnect), uint64(1<<63))
	f.Add(r.challenged(player(1), token), byte(packetResponse), uint64(300))
	f.Fuzz(func(t *testing.T, b []byte, kind byte, sequence uint64) {
		r := newRig(t, 2)
		token, _ := r.connect(1)
		accept := r.sent[0]
		pending := r.mint(grant(2, serverA))
		r.challenged(player(2), pending)
		if e := r.feed(player(3), b); e.Kind != Dropped || len(r.sent) > 0 {
			t.Fatalf("a stranger got %v and %d replies", e.Kind, len(r.sent))
		}
		r.feed(player(1), b)

		body, typ := b[:min(len(b), MaxPayload)], packetType(kind&0xf)
		if e := r.feed(player(1), up(token, typ, sequence, body)); e.Kind == Payload && !bytes.Equal(e.Payload, body) {
			t.Fatalf("sent % x, got % x", body, e.Payload)
		}
		if e := r.feed(player(2), up(pending, typ, sequence, body)); e.Kind == Payload {
			t.Fatal("a payload before the handshake")
		}

		c := NewClient(token, ClientConfig{Send: func(netip.AddrPort, []byte) {}}, 0)
		for _, p := range [][]byte{b, down(token, packetChallenge, 1<<63, make([]byte, challengeSize)), accept, b, down(token, typ, sequence, body)} {
			if got := c.Receive(0, serverA, bytes.Clone(p)); got != nil && !bytes.Equal(got, body) {
				t.Fatalf("the client got % x", got)
			}
		}
	})
}

// exchange returns a function that passes a payload each way.
func exchange(tb testing.TB) func() {
	r := newRig(tb, 1)
	token, conn := r.connect(1)
	var wire [MaxPacket]byte
	var packet []byte
	send := func(_ netip.AddrPort, p []byte) { packet = append(wire[:0], p...) }
	c := NewClient(token, ClientConfig{Send: send}, 0)
	c.state, r.config.Send = Connected, func(_ netip.Addr, to netip.AddrPort, p []byte) { send(to, p) }
	return func() {
		var payload [100]byte
		c.Send(0, payload[:])
		conn.Send(r.Receive(0, epoch, player(1), netip.Addr{}, packet).Payload)
		if got := c.Receive(0, serverA, packet); len(got) != len(payload) {
			tb.Fatalf("got %d bytes back", len(got))
		}
	}
}

func TestPayloadsAllocateNothing(t *testing.T) {
	if n := testing.AllocsPerRun(1000, exchange(t)); n != 0 {
		t.Errorf("%v allocations for an exchange", n)
	}
}

// BenchmarkExchange seals and opens 100 bytes twice.
func BenchmarkExchange(b *testing.B) {
	once := exchange(b)
	b.ReportAllocs()
	for b.Loop() {
		once()
	}
}
