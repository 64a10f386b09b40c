package netcode

import (
	"bytes"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"
)

// Offsets in a token, from the standard.
const (
	createdAt = 13 + 8
	sessionAt = 13 + 8 + 8 + 8 + 24 + 1024
)

func minted(tb testing.TB, g Grant) []byte {
	b, err := Mint(testKey, g, rand.NewChaCha8([32]byte{}))
	if err != nil {
		tb.Fatal(err)
	}
	return b
}

func TestTokenLayout(t *testing.T) {
	g := grant(1, serverA, netip.MustParseAddrPort("[2001:db8::102]:258"))
	g.Timeout = 4100 * ms
	b := minted(t, g)
	want := []byte{5, 0, 0, 0, 2, 0, 0, 0, 1, 127, 0, 0, 1, 0x1a, 0x1d,
		2, 0x01, 0x20, 0xb8, 0x0d, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 2, 1, 2, 1}
	if len(b) != 2048 || !bytes.HasPrefix(b[sessionAt:], want) {
		t.Fatalf("%d bytes, with % x", len(b), b[sessionAt:][:len(want)])
	}
	token, err := ParseToken(b)
	if err != nil || !slices.Equal(token.Servers, g.Servers) || !token.Expires.Equal(g.Expires) ||
		!token.Created.Equal(g.Created) || token.Timeout != 5*time.Second || token.toServer == token.fromServer {
		t.Fatalf("got %+v, %v", token, err)
	}
}

func TestLongestToken(t *testing.T) {
	r := newRig(t, 1)
	servers := append(slices.Repeat([]netip.AddrPort{serverB}, MaxServers-1), serverA)
	if body := r.challenged(player(1), r.mint(grant(1, servers...))); len(body) != 308 {
		t.Fatalf("challenge of %d bytes", len(body))
	}
}

func TestBadGrants(t *testing.T) {
	for want, spoil := range map[string]func(*Grant){
		"0 servers":    func(g *Grant) { g.Servers = nil },
		"33 servers":   func(g *Grant) { g.Servers = slices.Repeat(g.Servers, 33) },
		"no address":   func(g *Grant) { g.Servers[0] = netip.AddrPort{} },
		"expires":      func(g *Grant) { g.Expires = epoch.Add(-time.Second) },
		"unset":        func(g *Grant) { g.Created = time.Time{} },
		"timeout":      func(g *Grant) { g.Timeout = 0 },
		"random bytes": func(*Grant) {},
	} {
		g := grant(1, serverA)
		spoil(&g)
		if _, err := Mint(testKey, g, strings.NewReader("short")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestBadTokens(t *testing.T) {
	good := minted(t, grant(1, serverA))
	for want, b := range map[string][]byte{
		"2047 bytes":     good[1:],
		"version":        flipped(good, 11, 1),
		"expires before": flipped(good, createdAt+5, 1),
		"out of range":   flipped(good, createdAt+15, 0x80),
		"0 servers":      flipped(good, sessionAt+4, 1),
		"33 servers":     flipped(good, sessionAt+4, 32),
		"type 0":         flipped(good, sessionAt+8, 1),
		"type 3":         flipped(good, sessionAt+8, 2),
	} {
		if _, err := ParseToken(b); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAClientNoticesAnyDamageToAToken(t *testing.T) {
	good := minted(t, grant(1, serverA))
	end := sessionAt + 8 + 7 + 2*keySize
	for at := range end + 4 {
		if _, err := ParseToken(flipped(good, at, 1)); err == nil {
			t.Errorf("a flip in byte %d passes", at)
		}
	}
	clear(good[end:])
	if _, err := ParseToken(good); err != nil {
		t.Errorf("a token without a checksum: %v", err)
	}
}

func FuzzToken(f *testing.F) {
	good := minted(f, grant(1, serverA, serverB))
	f.Add(good[:sessionAt-1024], good[sessionAt:sessionAt+100])
	f.Fuzz(func(t *testing.T, head, tail []byte) {
		b := make([]byte, TokenSize)
		copy(b, head)
		copy(b[sessionAt:], tail)
		token, err := ParseToken(b)
		if err != nil {
			return
		}
		if n := len(token.Servers); n < 1 || n > MaxServers || token.Expires.Before(token.Created) || len(token.request()) != 1078 {
			t.Fatalf("accepted %+v", token)
		}
	})
}
