package netcode

import (
	"crypto/cipher"
	"math/bits"
	"sync"
	"time"

	"golang.org/x/crypto/chacha20poly1305"
)

const (
	// MaxPayload is the largest payload; the smallest is one byte.
	MaxPayload = 1200
	// MaxPacket is the largest valid packet.
	MaxPacket = 1 + 8 + MaxPayload + macSize

	minPacket          = 1 + 1 + macSize
	headerSize         = len(version) + 8
	requestSize        = 1 + headerSize + 8 + nonceSize + privateSize
	challengeTokenSize = 300
	challengeSize      = 8 + challengeTokenSize
	keepAliveSize      = 8

	// resendEvery paces handshake packets and keep-alives.
	resendEvery = 100 * time.Millisecond
	// disconnectCopies makes it unlikely that loss hides a disconnect.
	disconnectCopies = 5
)

type packetType byte

const (
	packetRequest packetType = iota
	packetDenied
	packetChallenge
	packetResponse
	packetKeepAlive
	packetPayload
	packetDisconnect
)

// fits reports whether a packet of this type can have a body of n bytes.
func (t packetType) fits(n int) bool {
	switch t {
	case packetChallenge, packetResponse:
		return n == challengeSize
	case packetKeepAlive:
		return n == keepAliveSize
	case packetPayload:
		return n >= 1 && n <= MaxPayload
	default:
		return n == 0
	}
}

// sealed is an encrypted packet, taken apart.
type sealed struct {
	prefix   byte
	sequence uint64
	body     []byte // with its MAC
}

func (p sealed) kind() packetType { return packetType(p.prefix & 0xf) }

// split makes the checks that need no key.
func split(packet []byte) (sealed, DropReason) {
	if len(packet) > MaxPacket {
		return sealed{}, Oversized
	}
	if len(packet) < minPacket {
		return sealed{}, Malformed
	}
	p := sealed{prefix: packet[0]}
	n := int(p.prefix >> 4)
	if p.kind() == packetRequest || p.kind() > packetDisconnect || n < 1 || n > 8 || len(packet) < 1+n+macSize {
		return sealed{}, Malformed
	}
	var sequence [8]byte
	copy(sequence[:], packet[1:1+n])
	p.sequence, p.body = le.Uint64(sequence[:]), packet[1+n:]
	return p, notDropped
}

// scratch holds the cipher's arguments, which would otherwise be allocated for
// each packet, because they escape through an interface.
type scratch struct {
	nonceBytes [chacha20poly1305.NonceSize]byte
	dataBytes  [headerSize + 1]byte
	packet     [MaxPacket]byte
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func (s *scratch) nonce(sequence uint64) []byte {
	le.PutUint64(s.nonceBytes[4:], sequence)
	return s.nonceBytes[:]
}

func (s *scratch) data(protocolID uint64, prefix byte) []byte {
	return append(appendHeader(s.dataBytes[:0], protocolID), prefix)
}

// channel is one direction of a connection.
type channel struct {
	aead       cipher.AEAD
	protocolID uint64
}

func newChannel(key Key, protocolID uint64) channel { return channel{packetCipher(key), protocolID} }

// seal returns a packet, which lives in s.
func (c channel) seal(s *scratch, kind packetType, sequence uint64, body []byte) []byte {
	n := max(1, (bits.Len64(sequence)+7)/8)
	s.packet[0] = byte(n<<4) | byte(kind)
	le.PutUint64(s.packet[1:], sequence)
	head := s.packet[:1+n]
	// Sealing a copy in place keeps the caller's buffer from escaping.
	plain := append(head[len(head):], body...)
	return c.aead.Seal(head, s.nonce(sequence), plain, s.data(c.protocolID, head[0]))
}

// open decrypts a packet in place. The window guards the types of a live
// connection, and may be nil for the others.
func (c channel) open(s *scratch, p sealed, w *window) ([]byte, DropReason) {
	guarded := p.kind() >= packetKeepAlive
	if guarded && w.seen(p.sequence) {
		return nil, Replayed
	}
	body, err := c.aead.Open(p.body[:0], s.nonce(p.sequence), p.body, s.data(c.protocolID, p.prefix))
	if err != nil {
		return nil, Forged
	}
	if guarded {
		w.mark(p.sequence)
	}
	switch {
	case len(body) > MaxPayload:
		return nil, Oversized
	case !p.kind().fits(len(body)):
		return nil, Malformed
	}
	return body, notDropped
}

// windowSize is how far out of order a packet may arrive.
const windowSize = 256

// window is the replay protection: a ring of one bit for each recent sequence.
type window struct {
	newest uint64
	bits   [windowSize / 64]uint64
}

func (w *window) bit(sequence uint64) (word *uint64, mask uint64) {
	return &w.bits[sequence%windowSize/64], 1 << (sequence % 64)
}

func (w *window) seen(sequence uint64) bool {
	if sequence > w.newest {
		return false
	}
	word, mask := w.bit(sequence)
	// Adding windowSize to the sequence instead would overflow.
	return w.newest-sequence >= windowSize || *word&mask != 0
}

func (w *window) mark(sequence uint64) {
	if sequence > w.newest {
		for i := range min(sequence-w.newest, windowSize) {
			word, mask := w.bit(sequence - i)
			*word &^= mask
		}
		w.newest = sequence
	}
	word, mask := w.bit(sequence)
	*word |= mask
}
