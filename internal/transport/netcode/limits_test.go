package netcode

import (
	"testing"
	"time"
)

func TestHandshakesAreBounded(t *testing.T) {
	r := newRig(t, 100)
	for id := range uint64(16_384) {
		r.challenged(player(id), r.mint(grant(id, serverA)))
	}
	late := r.mint(grant(16_384, serverA))
	r.refuses(player(16_384), late.request(), Full, packetDenied)
	r.sweep(5 * time.Second)
	r.challenged(player(16_384), late)
}

func TestSpentTokensAreBounded(t *testing.T) {
	r := newRig(t, 100)
	for i := range uint64(262_144 - 1) {
		var id tokenID
		le.PutUint64(id[:], i)
		r.used[id] = tokenUse{expires: unixSeconds(epoch.Add(time.Minute)), spent: true}
	}
	r.connect(1)
	r.refuses(player(2), r.mint(grant(2, serverA)).request(), Full, packetDenied)
	token, err := Mint(testKey, grant(3, serverA), r.random)
	if _, why, ok := r.Redeem(epoch, token); err != nil || ok || why != Full {
		t.Errorf("over another transport, one more is %v (%v)", why, err)
	}
	r.sweep(time.Minute)
	if len(r.used) != 0 {
		t.Errorf("%d tokens outlive their expiry", len(r.used))
	}
}
