package netcode

import (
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
	place    int // of this server in the token's list
	deadline time.Duration
}

// request makes the standard's checks on a connection request, in its order.
func (s *Server) request(now time.Duration, wall time.Time, from netip.AddrPort, packet []byte) Event {
	f := fields(packet[1:])
	data := f[:headerSize+8]
	if string(f.next(len(version))) != version || f.uint64() != s.config.ProtocolID {
		return drop(Foreign)
	}
	expires := f.uint64()
	if expires <= unixSeconds(wall) {
		return drop(Expired)
	}
	nonce, private := f.next(nonceSize), f.next(privateSize)
	id := tokenID(private[privateSize-macSize:])
	f, err := s.tokens.Open(private[:0], nonce, private, data)
	if err != nil {
		return drop(Forged)
	}
	clientID := f.uint64()
	granted, err := f.session()
	if err != nil {
		return drop(Malformed)
	}
	place := slices.Index(granted.servers, s.config.Addr)
	if place < 0 {
		return drop(Misdirected)
	}
	if _, taken := s.clientIDs[clientID]; taken || s.conns[from] != nil {
		return drop(Duplicate)
	}
	s.usedMu.Lock()
	defer s.usedMu.Unlock()
	use, known := s.used[id]
	if known && use.from != from {
		return drop(Reused)
	}

	out := newChannel(granted.fromServer, s.config.ProtocolID)
	if use.spent {
		return s.deny(from, out, Reused)
	}
	if !known && len(s.used) >= maxUsedTokens {
		return s.deny(from, out, Full)
	}
	s.used[id] = tokenUse{from: from, expires: expires}
	if len(s.conns) >= s.config.MaxClients || s.handshakes[from] == nil && len(s.handshakes) >= maxHandshakes {
		return s.deny(from, out, Full)
	}

	age := maxHandshakeAge
	if granted.timeout > 0 {
		age = min(age, granted.timeout)
	}
	s.handshakes[from] = &handshake{
		token: id, clientID: clientID, timeout: granted.timeout, place: place, deadline: now + age,
		in: newChannel(granted.toServer, s.config.ProtocolID), out: out,
	}
	s.sendOutside(from, out, packetChallenge, s.challenge(clientID, f.next(UserDataSize)))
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
	if len(s.conns) >= s.config.MaxClients {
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
