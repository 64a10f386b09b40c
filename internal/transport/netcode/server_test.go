package netcode

import (
	"bytes"
	"math"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"
)

// resealed returns the request with one byte of the private part changed.
func resealed(t *testing.T, token *Token, i int, mask byte) []byte {
	b := token.request()
	data, private := b[1:1+headerSize+8], b[len(b)-privateSize:]
	plain, err := tokenCipher(testKey).Open(nil, token.nonce[:], private, data)
	if err != nil {
		t.Fatal(err)
	}
	tokenCipher(testKey).Seal(private[:0], token.nonce[:], flipped(plain, i, mask), data)
	return b
}

func TestRequestChecks(t *testing.T) {
	r := newRig(t, 2)
	token := r.mint(grant(1, serverA))
	good := token.request()
	r.refuses(player(1), nil, Malformed)
	r.refuses(player(1), good[:1077], Malformed)
	r.refuses(player(1), append(token.request(), 0), Malformed)
	r.refuses(player(1), flipped(good, 12, 1), Foreign)
	r.refuses(player(1), flipped(good, 14, 1), Foreign)
	r.refuses(player(1), flipped(good, 27, 1), Forged) // a later expiry
	r.refuses(player(1), flipped(good, 30, 1), Forged)
	r.refuses(player(1), flipped(good, 500, 1), Forged)
	r.refuses(player(1), resealed(t, token, 12, 1), Malformed)  // no servers
	r.refuses(player(1), resealed(t, token, 12, 32), Malformed) // 33 servers
	r.refuses(player(1), resealed(t, token, 16, 2), Malformed)  // address type 3
	r.refuses(player(1), r.mint(grant(1, serverB, serverC)).request(), Misdirected)

	r.challenged(player(1), token)
	r.challenged(player(1), token)
	r.refuses(player(2), good, Reused)

	r.connect(2)
	r.refuses(player(2), r.mint(grant(3, serverA)).request(), Duplicate)
	r.refuses(player(3), r.mint(grant(2, serverA)).request(), Duplicate)
	r.connect(3)
	r.refuses(player(1), good, Full, packetDenied)

	r.now = time.Minute
	r.refuses(player(1), good, Expired)
}

func TestResponseChecks(t *testing.T) {
	r := newRig(t, 2)
	tokens, challenges := map[uint64]*Token{}, map[uint64][]byte{}
	for n, id := range []uint64{1, 1, 2, 3, 4} {
		n := uint64(n)
		tokens[n] = r.mint(grant(id, serverA))
		challenges[n] = r.challenged(player(n), tokens[n])
	}
	response := func(n uint64) []byte { return up(tokens[n], packetResponse, 0, challenges[n]) }

	r.refuses(player(9), response(0), Stranger)
	r.refuses(player(2), response(0), Forged)
	r.refuses(player(0), up(tokens[0], packetResponse, 0, flipped(challenges[0], 50, 1)), Forged)
	r.refuses(player(0), up(tokens[0], packetResponse, 0, challenges[2]), Forged)
	r.refuses(player(0), up(tokens[0], packetResponse, 0, challenges[0][1:]), Malformed)
	r.refuses(player(0), up(tokens[0], packetPayload, 1, []byte("early")), Stranger)

	e := r.feed(player(0), response(0))
	if e.Kind != Connected || e.Conn.ClientID != 1 || e.Conn.Addr != player(0) || e.Conn.UserData != grant(1).UserData {
		t.Fatalf("got %+v", e)
	}
	r.replied(packetKeepAlive)
	r.refuses(player(0), response(0), Duplicate)
	r.refuses(player(1), response(1), Duplicate)
	r.feed(player(2), response(2))
	r.refuses(player(3), response(3), Full, packetDenied)
	r.now = 5 * time.Second
	r.refuses(player(4), response(4), Stranger)
}

func TestEncryptedPacketChecks(t *testing.T) {
	r := newRig(t, 1)
	token, conn := r.connect(1)
	from, hi := player(1), []byte("hi")
	good := up(token, packetPayload, 1000, hi)
	r.refuses(from, good[:17], Malformed)
	r.refuses(from, flipped(good, 0, 0x02), Malformed) // type 7
	r.refuses(from, flipped(good, 0, 0x05), Malformed) // a request
	r.refuses(from, flipped(good, 0, 0x20), Malformed) // no sequence bytes
	r.refuses(from, flipped(good, 0, 0xb0), Malformed) // nine
	r.refuses(from, flipped(good, 0, 0xa0), Malformed) // eight, and too short for them
	r.refuses(from, up(token, packetChallenge, 1, make([]byte, challengeSize)), Malformed)
	r.refuses(from, flipped(good, 0, 0x03), Forged) // made a disconnect
	r.refuses(from, flipped(good, 2, 0x70), Forged) // must not move the window
	r.refuses(from, flipped(good, 3, 1), Forged)
	r.refuses(from, down(token, packetPayload, 1000, hi), Forged)
	r.refuses(from, make([]byte, MaxPacket+1), Oversized)
	r.refuses(from, up(token, packetPayload, 1, make([]byte, MaxPayload+1)), Oversized)
	r.refuses(from, up(token, packetPayload, 2, nil), Malformed)
	r.refuses(from, up(token, packetKeepAlive, 3, hi), Malformed)
	r.refuses(from, up(token, packetDisconnect, 4, hi), Malformed)
	r.refuses(player(2), good, Stranger)

	mapped := netip.AddrPortFrom(netip.AddrFrom16(from.Addr().As16()), from.Port())
	for _, sequence := range []uint64{1000, 745, 70000, math.MaxUint64 - 1, math.MaxUint64, math.MaxUint64 - 255} {
		body := bytes.Repeat(hi, MaxPayload/2)
		if e := r.feed(mapped, up(token, packetPayload, sequence, body)); e.Conn != conn || !bytes.Equal(e.Payload, body) {
			t.Fatalf("sequence %d: %v (%v)", sequence, e.Kind, e.Reason)
		}
		r.refuses(from, up(token, packetPayload, sequence, body), Replayed)
		r.refuses(from, up(token, packetDisconnect, 744, nil), Replayed)
		r.refuses(from, up(token, packetKeepAlive, 744, make([]byte, 8)), Replayed)
	}
}

func TestKeepAlivesAndTimeout(t *testing.T) {
	r := newRig(t, 1)
	token, conn := r.connect(1)
	r.replied(packetKeepAlive)
	conn.Send([]byte("unconfirmed"))
	r.replied(packetKeepAlive, packetPayload)
	r.feed(player(1), up(token, packetKeepAlive, 1, make([]byte, 8)))
	conn.Send([]byte("confirmed"))
	conn.Send(nil)
	conn.Send(make([]byte, MaxPayload+1))
	r.sweep(100 * ms)
	r.sweep(10 * ms)
	r.replied(packetPayload)
	if r.Unsent() != 2 {
		t.Errorf("%d unsent, want 2", r.Unsent())
	}
	r.sweep(90 * ms)
	r.replied(packetKeepAlive)

	r.refuses(player(1), up(token, packetKeepAlive, 1, make([]byte, 8)), Replayed) // is no sign of life
	if len(r.sweep(4799*ms)) != 0 || !slices.Equal(r.sweep(ms), []*Conn{conn}) || r.Len() != 0 {
		t.Error("did not time out at 5 s")
	}
}

func TestEndings(t *testing.T) {
	r := newRig(t, 3)
	goodbye := slices.Repeat([]packetType{packetDisconnect}, disconnectCopies)
	first, leaver := r.connect(1)
	second, kicked := r.connect(2)
	if e := r.feed(player(1), up(first, packetDisconnect, 1, nil)); e.Kind != Disconnected || e.Conn != leaver {
		t.Fatalf("got %v", e.Kind)
	}
	kicked.Close()
	r.refuses(player(2), up(second, packetPayload, 1, []byte("late")), Stranger)
	leaver.Send([]byte("late"))
	kicked.Send([]byte("late"))
	if gone := r.sweep(ms); !slices.Equal(gone, []*Conn{kicked}) {
		t.Fatalf("%d gone, want the closed one", len(gone))
	}
	r.replied(goodbye...)
	r.refuses(player(1), first.request(), Reused, packetDenied)

	indexes := map[uint32]bool{}
	for id := range uint64(3) {
		token, _ := r.connect(id)
		body := r.opened(token, r.sent[0])
		if index := le.Uint32(body); index > 2 || indexes[index] || le.Uint32(body[4:]) != 3 {
			t.Fatalf("keep-alive says % x", body)
		}
		indexes[le.Uint32(body)] = true
	}
	r.sent = nil
	r.DisconnectAll(func(c *Conn) { delete(indexes, c.index) })
	r.replied(slices.Repeat(goodbye, 3)...)
	if len(indexes) > 0 || r.Len() > 0 {
		t.Error("a client is left")
	}
}

func TestConcurrentSendsNeverShareANonce(t *testing.T) {
	r := newRig(t, 1)
	_, conn := r.connect(1)
	conn.sequenceEnd = 1000
	var sequences sync.Map
	r.config.Send = func(_ netip.Addr, _ netip.AddrPort, packet []byte) {
		p, _ := split(packet)
		if _, again := sequences.LoadOrStore(p.sequence, true); again || p.sequence >= 1000 {
			t.Errorf("sent sequence %d", p.sequence)
		}
	}
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for range 500 {
				conn.Send([]byte("hi"))
			}
		})
	}
	gone := r.sweep(100 * ms)
	wg.Wait()
	if gone = append(gone, r.sweep(ms)...); len(gone) != 1 {
		t.Error("the connection outlived its sequence numbers")
	}
}

func TestConnectionsAreSweptInTheOrderOfTheirIndexes(t *testing.T) {
	r := newRig(t, 32)
	var conns []*Conn
	for id := range uint64(32) {
		_, c := r.connect(id)
		conns = append(conns, c)
	}
	conns[5].Close()
	r.sweep(0)
	_, conns[5] = r.connect(99)
	if gone := r.sweep(time.Minute); !slices.Equal(gone, conns) || r.Len() != 0 {
		t.Errorf("%d connections ended, in another order, and %d are left", len(gone), r.Len())
	}
}
