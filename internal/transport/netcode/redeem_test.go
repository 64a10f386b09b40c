package netcode

import (
	"bytes"
	"net/netip"
	"slices"
	"testing"
	"time"
)

func (r *rig) whole(key Key, g Grant) []byte {
	b, err := Mint(key, g, r.random)
	if err != nil {
		r.Fatal(err)
	}
	return b
}

func TestRedeemRefuses(t *testing.T) {
	r := newRig(t, 4)
	good, foreign := r.whole(testKey, grant(1, serverA)), grant(1, serverA)
	foreign.ProtocolID++
	for name, c := range map[string]struct {
		token []byte
		after time.Duration
		want  DropReason
	}{
		"empty":            {nil, 0, Malformed},
		"too long":         {append(bytes.Clone(good), 0), 0, Oversized},
		"expired":          {good, time.Minute, Expired},
		"a later expiry":   {flipped(good, len(version)+8+8+4, 1), 0, Forged},
		"another key":      {r.whole(Key{9}, grant(1, serverA)), 0, Forged},
		"another protocol": {r.whole(testKey, foreign), 0, Foreign},
		"another server":   {r.whole(testKey, grant(1, serverB, serverC)), 0, Misdirected},
		// This is all that a connection request shows to those on its path.
		"without its keys": {good[:len(bytes.TrimRight(good, "\x00"))-2*keySize], 0, Forged},
	} {
		if _, why, ok := r.Redeem(epoch.Add(c.after), c.token); ok || why != c.want {
			t.Errorf("%s: got %v, want %v", name, why, c.want)
		}
	}
	if data, why, ok := r.Redeem(epoch, bytes.TrimRight(good, "\x00")); !ok || data != grant(1).UserData {
		t.Errorf("after all those refusals the token itself is %v, with user data %v", why, data)
	}
}

func TestATokenOpensOneConnectionOnEitherTransport(t *testing.T) {
	r := newRig(t, 4)
	first, second := r.whole(testKey, grant(1, serverA)), r.whole(testKey, grant(2, serverA))
	if _, why, ok := r.Redeem(epoch, first); !ok {
		t.Fatal(why)
	}
	r.refuses(player(1), parsed(ParseToken(first)).request(), Reused)
	r.challenged(player(2), parsed(ParseToken(second)))
	for _, token := range [][]byte{first, second} {
		if _, why, _ := r.Redeem(epoch, token); why != Reused {
			t.Errorf("a token that has been shown is %v", why)
		}
	}
}

func TestATokenThatIsDeclinedIsNotSpent(t *testing.T) {
	r, declining := newRig(t, 4), true
	r.config.Decline = func(data [UserDataSize]byte, servers []netip.AddrPort) bool {
		return declining && data == grant(1).UserData && slices.Equal(servers, []netip.AddrPort{serverA, serverB})
	}
	token := r.whole(testKey, grant(1, serverA, serverB))
	if _, why, _ := r.Redeem(epoch, token); why != Full {
		t.Errorf("the token is %v", why)
	}
	declining = false
	if _, why, ok := r.Redeem(epoch, token); !ok {
		t.Errorf("once there is room, the token is %v", why)
	}
}

func parsed(t *Token, err error) *Token {
	if err != nil {
		panic(err)
	}
	return t
}

func FuzzRedeem(f *testing.F) {
	good := newRig(f, 1).whole(testKey, grant(1, serverA))
	f.Add(good)
	f.Fuzz(func(t *testing.T, token []byte) {
		if data, _, ok := newRig(t, 1).Redeem(epoch, token); ok && data != grant(1).UserData {
			t.Fatalf("a changed token gives the user data %v", data)
		}
	})
}
