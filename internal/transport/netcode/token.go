package netcode

import (
	"crypto/cipher"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net/netip"
	"time"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/crypto/chacha20poly1305"
)

// Sizes that the standard fixes.
const (
	TokenSize    = 2048
	UserDataSize = 256
	MaxServers   = 32
)

const (
	version     = "NETCODE 1.02\x00"
	keySize     = chacha20poly1305.KeySize
	macSize     = chacha20poly1305.Overhead
	nonceSize   = chacha20poly1305.NonceSizeX
	privateSize = 1024

	addressIPv4 = 1
	addressIPv6 = 2
)

var le = binary.LittleEndian

// Key is a secret key. The servers share one with whoever mints their tokens.
type Key [keySize]byte

// Grant is what a token allows.
type Grant struct {
	ProtocolID uint64
	// ClientID must differ from that of every connected client.
	ClientID uint64
	// Created and Expires are rounded down to seconds.
	Created, Expires time.Time
	// Timeout is how long a connection survives silence, rounded up to
	// seconds. A negative one never ends.
	Timeout time.Duration
	// Servers are 1 to MaxServers addresses, in the order to try them.
	Servers []netip.AddrPort
	// UserData reaches the server, and the client cannot read it.
	UserData [UserDataSize]byte
}

// Token is the part of a connect token that its client can read.
type Token struct {
	ProtocolID       uint64
	Created, Expires time.Time
	Timeout          time.Duration
	Servers          []netip.AddrPort

	nonce                [nonceSize]byte
	private              [privateSize]byte
	toServer, fromServer Key
}

// session is the run of fields that the public and private parts share.
type session struct {
	timeout              time.Duration
	servers              []netip.AddrPort
	toServer, fromServer Key
}

// Mint makes a connect token of TokenSize bytes, with fresh keys from rand.
func Mint(key Key, g Grant, rand io.Reader) ([]byte, error) {
	if err := g.validate(); err != nil {
		return nil, fmt.Errorf("mint a connect token: %w", err)
	}
	var random [nonceSize + 2*keySize]byte
	if _, err := io.ReadFull(rand, random[:]); err != nil {
		return nil, fmt.Errorf("mint a connect token: read random bytes: %w", err)
	}
	nonce, keys := random[:nonceSize], random[nonceSize:]
	s := session{g.Timeout, g.Servers, Key(keys[:keySize]), Key(keys[keySize:])}
	expires := uint64(g.Expires.Unix())

	private := le.AppendUint64(make([]byte, 0, privateSize), g.ClientID)
	private = append(s.append(private), g.UserData[:]...)

	b := appendHeader(make([]byte, 0, TokenSize), g.ProtocolID)
	b = le.AppendUint64(b, uint64(g.Created.Unix()))
	b = le.AppendUint64(b, expires)
	b = append(b, nonce...)
	b = tokenCipher(key).Seal(b, nonce, private[:privateSize-macSize], le.AppendUint64(appendHeader(nil, g.ProtocolID), expires))
	b = s.append(b)
	return le.AppendUint32(b, checksum(b))[:TokenSize], nil
}

// checksum begins the token's padding, which other netcode clients ignore. A server does not answer a damaged token,
// so without it a client could not tell one from a cluster that is down.
func checksum(b []byte) uint32 { return uint32(xxhash.Sum64(b)) }

func (g *Grant) validate() error {
	switch {
	case len(g.Servers) < 1 || len(g.Servers) > MaxServers:
		return fmt.Errorf("it lists %d servers, want 1 to %d", len(g.Servers), MaxServers)
	case g.Created.Unix() < 0:
		return errors.New("its creation time is unset or before 1970")
	case g.Expires.Before(g.Created):
		return errors.New("it expires before it is created")
	case g.Timeout == 0 || g.Timeout > math.MaxInt32*time.Second:
		return fmt.Errorf("its timeout is %v, want a second to 68 years, or negative for none", g.Timeout)
	}
	for i, addr := range g.Servers {
		if !addr.IsValid() {
			return fmt.Errorf("server %d has no address", i+1)
		}
	}
	return nil
}

// ParseToken reads a connect token. Only a server can tell whether it is genuine.
func ParseToken(b []byte) (*Token, error) {
	if len(b) != TokenSize {
		return nil, fmt.Errorf("connect token has %d bytes, want %d", len(b), TokenSize)
	}
	f := fields(b)
	t, err := f.token()
	if err != nil {
		return nil, err
	}
	// The standard pads with zeroes.
	if sum := le.Uint32(f); sum != 0 && sum != checksum(b[:TokenSize-len(f)]) {
		return nil, errors.New("connect token is damaged: its checksum is wrong")
	}
	return t, nil
}

func (f *fields) token() (*Token, error) {
	if got := f.next(len(version)); string(got) != version {
		return nil, fmt.Errorf("connect token has version %q, want %q", got, version)
	}
	protocolID, created, expires := f.uint64(), f.uint64(), f.uint64()
	if created > expires {
		return nil, errors.New("connect token expires before it was created")
	}
	if expires > math.MaxInt64/2 {
		return nil, errors.New("connect token has an expiry time out of range")
	}
	nonce, private := f.next(nonceSize), f.next(privateSize)
	s, err := f.session()
	if err != nil {
		return nil, fmt.Errorf("connect token %w", err)
	}
	return &Token{
		ProtocolID: protocolID,
		Created:    time.Unix(int64(created), 0),
		Expires:    time.Unix(int64(expires), 0),
		Timeout:    s.timeout,
		Servers:    s.servers,
		nonce:      [nonceSize]byte(nonce),
		private:    [privateSize]byte(private),
		toServer:   s.toServer,
		fromServer: s.fromServer,
	}, nil
}

// request returns the connection request packet.
func (t *Token) request() []byte {
	b := appendHeader(append(make([]byte, 0, requestSize), byte(packetRequest)), t.ProtocolID)
	b = le.AppendUint64(b, uint64(t.Expires.Unix()))
	return append(append(b, t.nonce[:]...), t.private[:]...)
}

func (s *session) append(b []byte) []byte {
	seconds := int32(-1)
	if s.timeout >= 0 {
		seconds = int32((s.timeout + time.Second - 1) / time.Second)
	}
	b = le.AppendUint32(b, uint32(seconds))
	b = le.AppendUint32(b, uint32(len(s.servers)))
	for _, server := range s.servers {
		if ip := server.Addr().Unmap(); ip.Is4() {
			b = append(append(b, addressIPv4), ip.AsSlice()...)
		} else {
			groups := swapPairs(ip.As16())
			b = append(append(b, addressIPv6), groups[:]...)
		}
		b = le.AppendUint16(b, server.Port())
	}
	return append(append(b, s.toServer[:]...), s.fromServer[:]...)
}

// fields reads a buffer whose size has been checked. Both parts of a token
// have room for their longest contents, so it cannot run out.
type fields []byte

func (f *fields) next(n int) []byte {
	b := (*f)[:n]
	*f = (*f)[n:]
	return b
}

func (f *fields) uint64() uint64 { return le.Uint64(f.next(8)) }

func (f *fields) session() (session, error) {
	s := session{timeout: time.Duration(int32(le.Uint32(f.next(4)))) * time.Second}
	count := le.Uint32(f.next(4))
	if count < 1 || count > MaxServers {
		return s, fmt.Errorf("lists %d servers, want 1 to %d", count, MaxServers)
	}
	s.servers = make([]netip.AddrPort, count)
	for i := range s.servers {
		var ip netip.Addr
		switch kind := f.next(1)[0]; kind {
		case addressIPv4:
			ip = netip.AddrFrom4([4]byte(f.next(4)))
		case addressIPv6:
			ip = netip.AddrFrom16(swapPairs([16]byte(f.next(16)))).Unmap()
		default:
			return s, fmt.Errorf("has address type %d for server %d, want 1 or 2", kind, i+1)
		}
		s.servers[i] = netip.AddrPortFrom(ip, le.Uint16(f.next(2)))
	}
	s.toServer, s.fromServer = Key(f.next(keySize)), Key(f.next(keySize))
	return s, nil
}

// swapPairs converts an IPv6 address to or from little-endian 16-bit groups.
func swapPairs(b [16]byte) [16]byte {
	for i := 0; i < len(b); i += 2 {
		b[i], b[i+1] = b[i+1], b[i]
	}
	return b
}

// canonical returns an address as a token would hold it.
func canonical(a netip.AddrPort) netip.AddrPort {
	return netip.AddrPortFrom(a.Addr().Unmap().WithZone(""), a.Port())
}

func appendHeader(b []byte, protocolID uint64) []byte {
	return le.AppendUint64(append(b, version...), protocolID)
}

func tokenCipher(key Key) cipher.AEAD { return must(chacha20poly1305.NewX(key[:])) }

func packetCipher(key Key) cipher.AEAD { return must(chacha20poly1305.New(key[:])) }

// must panics only under GODEBUG=fips140=only, which forbids the standard's
// ciphers: a Key always has the right size.
func must(aead cipher.AEAD, err error) cipher.AEAD {
	if err != nil {
		panic(err)
	}
	return aead
}
