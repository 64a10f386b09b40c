package netcode

import (
	"crypto/subtle"
	"maps"
	"net/netip"
	"slices"
	"time"
)

const (
	// Only the holder of a genuine token takes up room. Past either limit it is
	// denied, because forgetting a live token would let its nonces repeat.
	maxHandshakes = 1 << 14
	maxUsedTokens = 1 << 18
	// maxHandshakeAge applies to tokens whose own timeout is longer, or off.
	maxHandshakeAge = time.Minute
)

// tokenID is the MAC of a token's private part.
type tokenID [macSize]byte

type tokenUse struct {
	from    netip.AddrPort
	expires uint64
	spent   bool // it has opened its connection
}

// handshake is a client that has been challenged.
type handshake struct {
	token    tokenID
	clientID uint64
	in, out  channel
	timeout  time.Duration
	servers  []netip.AddrPort
	place    int // of this server among them
	deadline time.Duration
}

// unsealed is the private part of a token that is good for this server.
type unsealed struct {
	session
	id                tokenID
	clientID, expires uint64
	place             int // of this server in the token's list
	userData          []byte
}

// unseal decrypts a connection request in place, and makes the checks that need no memory of other tokens.
func (s *Server) unseal(wall time.Time, request []byte) (t unsealed, _ DropReason) {
	f := fields(request[1:])
	data := f[:headerSize+8]
	if string(f.next(len(version))) != version || f.uint64() != s.config.ProtocolID {
		return t, Foreign
	}
	t.expires = f.uint64()
	if t.expires <= unixSeconds(wall) {
		return t, Expired
	}
	nonce, private := f.next(nonceSize), f.next(privateSize)
	t.id = tokenID(private[privateSize-macSize:])
	f, err := s.tokens.Open(private[:0], nonce, private, data)
	if err != nil {
		return t, Forged
	}
	t.clientID = f.uint64()
	if t.session, err = f.session(); err != nil {
		return t, Malformed
	}
	t.place, t.userData = slices.Index(t.servers, s.config.Addr), f.next(UserDataSize)
	if t.place < 0 {
		return t, Misdirected
	}
	return t, notDropped
}

// request makes the standard's checks on a connection request, in its order.
func (s *Server) request(now time.Duration, wall time.Time, from netip.AddrPort, packet []byte) Event {
	t, why := s.unseal(wall, packet)
	if why != notDropped {
		return drop(why)
	}
	if _, taken := s.clientIDs[t.clientID]; taken || s.conns[from] != nil {
		return drop(Duplicate)
	}
	s.usedMu.Lock()
	defer s.usedMu.Unlock()
	use, known := s.used[t.id]
	if known && use.from != from {
		return drop(Reused)
	}

	out := newChannel(t.fromServer, s.config.ProtocolID)
	if use.spent {
		return s.deny(from, out, Reused)
	}
	if !known && len(s.used) >= maxUsedTokens {
		return s.deny(from, out, Full)
	}
	s.used[t.id] = tokenUse{from: from, expires: t.expires}
	if len(s.conns) >= s.config.MaxClients || s.handshakes[from] == nil && len(s.handshakes) >= maxHandshakes {
		return s.deny(from, out, Full)
	}

	age := maxHandshakeAge
	if t.timeout > 0 {
		age = min(age, t.timeout)
	}
	s.handshakes[from] = &handshake{
		token: t.id, clientID: t.clientID, timeout: t.timeout, servers: t.servers, place: t.place, deadline: now + age,
		in: newChannel(t.toServer, s.config.ProtocolID), out: out,
	}
	s.sendOutside(from, out, packetChallenge, s.challenge(t.clientID, t.userData))
	return Event{}
}

// challenge returns the body of a challenge packet.
func (s *Server) challenge(clientID uint64, userData []byte) []byte {
	sequence := s.challengeSequence
	s.challengeSequence++
	body := le.AppendUint64(make([]byte, 0, challengeSize), sequence)
	plain := append(le.AppendUint64(body[len(body):], clientID), userData...)
	return s.challenges.Seal(body, s.scratch.nonce(sequence), plain[:challengeTokenSize-macSize], nil)
}

// response makes the standard's checks on a challenge response, and connects.
func (s *Server) response(now time.Duration, from netip.AddrPort, p sealed) Event {
	if s.conns[from] != nil {
		return drop(Duplicate)
	}
	h := s.handshakes[from]
	if h == nil || now >= h.deadline {
		return drop(Stranger)
	}
	body, reason := h.in.open(&s.scratch, p, nil)
	if reason != notDropped {
		return drop(reason)
	}
	sequence, token := le.Uint64(body), body[8:]
	plain, err := s.challenges.Open(token[:0], s.scratch.nonce(sequence), token, nil)
	// A challenge that was made for another client is no proof of this address.
	if err != nil || le.Uint64(plain) != h.clientID {
		return drop(Forged)
	}
	if _, taken := s.clientIDs[h.clientID]; taken {
		return drop(Duplicate)
	}
	if len(s.conns) >= s.config.MaxClients || s.declines(plain[8:], h.servers) {
		return s.deny(from, h.out, Full)
	}

	delete(s.handshakes, from)
	s.usedMu.Lock()
	if use, known := s.used[h.token]; known { // or else it has expired since
		use.spent = true
		s.used[h.token] = use
	}
	s.usedMu.Unlock()
	first := uint64(h.place) * sequenceShare
	c := &Conn{
		ClientID: h.clientID, Addr: from, UserData: [UserDataSize]byte(plain[8:]),
		server: s, local: s.localAddr, in: h.in, out: h.out, timeout: h.timeout, heard: now, sentAt: now,
		sequenceEnd: first + sequenceShare, sweptSequence: first + 1,
	}
	c.sequence.Store(first)
	s.add(c)
	c.keepAlive()
	return Event{Kind: Connected, Conn: c}
}

func (s *Server) declines(userData []byte, servers []netip.AddrPort) bool {
	return s.config.Decline != nil && s.config.Decline([UserDataSize]byte(userData), servers)
}

func (s *Server) deny(to netip.AddrPort, out channel, reason DropReason) Event {
	s.sendOutside(to, out, packetDenied, nil)
	return drop(reason)
}

// sendOutside sends a packet that belongs to no connection.
func (s *Server) sendOutside(to netip.AddrPort, out channel, kind packetType, body []byte) {
	s.sequence++
	s.config.Send(s.localAddr, to, out.seal(&s.scratch, kind, s.sequence, body))
}

// forget frees dead handshakes and expired tokens, once a second.
func (s *Server) forget(now time.Duration, wall time.Time) {
	if (now - s.forgotAt).Abs() < time.Second {
		return
	}
	s.forgotAt = now
	seconds := unixSeconds(wall)
	maps.DeleteFunc(s.handshakes, func(_ netip.AddrPort, h *handshake) bool { return now >= h.deadline })
	s.usedMu.Lock()
	defer s.usedMu.Unlock()
	maps.DeleteFunc(s.used, func(_ tokenID, use tokenUse) bool { return use.expires <= seconds })
}

func unixSeconds(wall time.Time) uint64 { return uint64(max(wall.Unix(), 0)) }

// Redeem spends a whole connect token that came over another transport, and returns its user data.
// It holds the token to all that a handshake would, and shares the memory of spent tokens with it.
// Trailing zero bytes may be missing. It is safe from any goroutine.
func (s *Server) Redeem(wall time.Time, token []byte) (userData [UserDataSize]byte, why DropReason, ok bool) {
	if len(token) > TokenSize {
		return userData, Oversized, false
	}
	var whole [TokenSize]byte
	copy(whole[:], token)
	f := fields(whole[:])
	public, err := f.token()
	if err != nil {
		return userData, Malformed, false
	}
	t, why := s.unseal(wall, public.request())
	if why != notDropped {
		return userData, why, false
	}
	// A connection request shows the private part to everybody on its path. Only the bearer has the keys.
	if subtle.ConstantTimeCompare(t.toServer[:], public.toServer[:])&subtle.ConstantTimeCompare(t.fromServer[:], public.fromServer[:]) != 1 {
		return userData, Forged, false
	}
	if s.declines(t.userData, t.servers) {
		return userData, Full, false
	}
	s.usedMu.Lock()
	defer s.usedMu.Unlock()
	if _, known := s.used[t.id]; known {
		return userData, Reused, false
	}
	if len(s.used) >= maxUsedTokens {
		return userData, Full, false
	}
	s.used[t.id] = tokenUse{expires: t.expires, spent: true}
	return [UserDataSize]byte(t.userData), notDropped, true
}
