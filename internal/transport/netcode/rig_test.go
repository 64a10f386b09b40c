package netcode

import (
	"bytes"
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"
)

const (
	ms       = time.Millisecond
	protocol = 0x1122334455667788
)

var (
	testKey = Key{1, 2, 3}
	epoch   = time.Unix(1_800_000_000, 0)
	serverA = netip.MustParseAddrPort("127.0.0.1:7450")
	serverB = netip.MustParseAddrPort("[::1]:7450")
	serverC = netip.MustParseAddrPort("127.0.0.3:7450")
)

func player(n uint64) netip.AddrPort { return netip.AddrPortFrom(serverA.Addr(), uint16(1000+n)) }

func grant(id uint64, servers ...netip.AddrPort) Grant {
	return Grant{
		ProtocolID: protocol, ClientID: id, Created: epoch, Expires: epoch.Add(time.Minute),
		Timeout: 5 * time.Second, Servers: servers, UserData: [UserDataSize]byte{0: byte(id), 255: 9},
	}
}

// rig is a server, fed by hand.
type rig struct {
	testing.TB
	*Server
	random *rand.ChaCha8
	now    time.Duration
	sent   [][]byte
}

func newRig(tb testing.TB, maxClients int) *rig {
	r := &rig{TB: tb, random: rand.NewChaCha8([32]byte{})}
	var err error
	r.Server, err = NewServer(ServerConfig{Key: testKey, ProtocolID: protocol, Addr: serverA, MaxClients: maxClients, Rand: r.random,
		Send: func(_ netip.Addr, _ netip.AddrPort, p []byte) { r.sent = append(r.sent, bytes.Clone(p)) }})
	if err != nil {
		tb.Fatal(err)
	}
	return r
}

func (r *rig) mint(g Grant) *Token {
	r.Helper()
	b, err := Mint(testKey, g, r.random)
	if err != nil {
		r.Fatal(err)
	}
	token, err := ParseToken(b)
	if err != nil {
		r.Fatal(err)
	}
	return token
}

func (r *rig) feed(from netip.AddrPort, packet []byte) Event {
	r.sent = nil
	return r.Receive(r.now, epoch.Add(r.now), from, netip.Addr{}, bytes.Clone(packet))
}

// refuses checks that a packet is dropped, and how the server replies.
func (r *rig) refuses(from netip.AddrPort, packet []byte, want DropReason, replies ...packetType) {
	r.Helper()
	before := r.Len()
	if e := r.feed(from, packet); e.Kind != Dropped || e.Reason != want || r.Len() != before {
		r.Fatalf("got %v (%v), want dropped (%v)", e.Kind, e.Reason, want)
	}
	r.replied(replies...)
}

func (r *rig) replied(want ...packetType) {
	r.Helper()
	var got []packetType
	for _, p := range r.sent {
		got = append(got, packetType(p[0]&0xf))
	}
	if string(got) != string(want) {
		r.Fatalf("sent packets of types %v, want %v", got, want)
	}
	r.sent = nil
}

func (r *rig) sweep(after time.Duration) (gone []*Conn) {
	r.now += after
	r.Sweep(r.now, epoch.Add(r.now), func(c *Conn) { gone = append(gone, c) })
	return gone
}

// challenged returns the body of the challenge that a request earns.
func (r *rig) challenged(from netip.AddrPort, token *Token) []byte {
	r.Helper()
	if e := r.feed(from, token.request()); e.Kind != None || len(r.sent) != 1 || len(r.sent[0]) >= requestSize {
		r.Fatalf("request: %v (%v), and %d replies; want one smaller reply", e.Kind, e.Reason, len(r.sent))
	}
	return r.opened(token, r.sent[0])
}

func (r *rig) opened(token *Token, packet []byte) []byte {
	r.Helper()
	p, _ := split(bytes.Clone(packet))
	body, reason := newChannel(token.fromServer, protocol).open(new(scratch), p, new(window))
	if reason != notDropped {
		r.Fatalf("the server's packet is %v", reason)
	}
	return body
}

func (r *rig) connect(id uint64) (*Token, *Conn) {
	r.Helper()
	token := r.mint(grant(id, serverA))
	e := r.feed(player(id), up(token, packetResponse, 0, r.challenged(player(id), token)))
	if e.Kind != Connected {
		r.Fatalf("response: %v (%v)", e.Kind, e.Reason)
	}
	return token, e.Conn
}

func up(t *Token, kind packetType, sequence uint64, body []byte) []byte {
	return newChannel(t.toServer, protocol).seal(new(scratch), kind, sequence, body)
}

func down(t *Token, kind packetType, sequence uint64, body []byte) []byte {
	return newChannel(t.fromServer, protocol).seal(new(scratch), kind, sequence, body)
}

func flipped(b []byte, i int, mask byte) []byte {
	b = bytes.Clone(b)
	b[i] ^= mask
	return b
}
