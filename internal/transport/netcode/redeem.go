package netcode

import (
	"crypto/subtle"
	"slices"
	"time"
)

// Redeem spends a whole connect token that came over another transport, and returns its user data.
// It holds the token to all that a handshake would, and shares the memory of spent tokens with it.
// Trailing zero bytes may be missing. It is safe from any goroutine.
func (s *Server) Redeem(wall time.Time, token []byte) (userData [UserDataSize]byte, why DropReason, ok bool) {
	if len(token) > TokenSize {
		return userData, Oversized, false
	}
	var whole [TokenSize]byte
	copy(whole[:], token)
	t, err := ParseToken(whole[:])
	if err != nil {
		return userData, Malformed, false
	}
	if t.ProtocolID != s.config.ProtocolID {
		return userData, Foreign, false
	}
	expires := unixSeconds(t.Expires)
	if expires <= unixSeconds(wall) {
		return userData, Expired, false
	}
	plain, err := s.tokens.Open(nil, t.nonce[:], t.private[:], le.AppendUint64(appendHeader(nil, t.ProtocolID), expires))
	if err != nil {
		return userData, Forged, false
	}
	f := fields(plain[8:]) // after the client id, which only tells UDP connections apart
	granted, err := f.session()
	switch {
	case err != nil:
		return userData, Malformed, false
	// A connection request shows the private part to everybody on its path. Only the bearer has the keys.
	case subtle.ConstantTimeCompare(granted.toServer[:], t.toServer[:])&subtle.ConstantTimeCompare(granted.fromServer[:], t.fromServer[:]) != 1:
		return userData, Forged, false
	case !slices.Contains(granted.servers, s.config.Addr):
		return userData, Misdirected, false
	}
	id := tokenID(t.private[privateSize-macSize:])
	s.usedMu.Lock()
	defer s.usedMu.Unlock()
	if _, known := s.used[id]; known {
		return userData, Reused, false
	}
	if len(s.used) >= maxUsedTokens {
		return userData, Full, false
	}
	s.used[id] = tokenUse{expires: expires, spent: true}
	return [UserDataSize]byte(f.next(UserDataSize)), notDropped, true
}
