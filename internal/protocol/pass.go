package protocol

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"time"

	"github.com/tickmesh/tickmesh/game"
)

// Pass is what a connect token lets its bearer in as. It travels in the token's user data, which
// only nodes can read or make.
type Pass struct {
	Match  string
	Nonce  uint64
	Seat   game.Seat // game.Nobody for a spectator
	Ticket Ticket
	Delay  time.Duration // by which a spectator is kept behind, up to MaxDelay
	// Zone is set in a match of many zones: it is the one to watch, or to ask first. A player's seat
	// changes with the zone, so Ticket is then the player's number in the match.
	Zone string
	// Renewals counts the spare tokens in a row that were minted before any zone had let the bearer in.
	Renewals uint8
	// Via stands for the gateway that the backend has chosen, if it has. A player is not moved away from there.
	Via uint32
	// Moving is set in the tokens of a player who has been asked to change nodes. Misses counts the moves in a row that
	// have not brought it to its zone's node.
	Moving bool
	Misses uint8
}

const (
	passHead     = 1 + 8 + 2 + 4 + 1
	passDelay    = passHead + 64 // after the longest id
	passZone     = passDelay + 4
	passRenewals = passZone + 1 + 65
	passVia      = passRenewals + 1
	passMoving   = passVia + 4
	passMisses   = passMoving + 1
)

// Via returns what stands for a node's name in a Pass, which is 0 only for no name.
func Via(node string) uint32 {
	if node == "" {
		return 0
	}
	return max(crc32.ChecksumIEEE([]byte(node)), 1)
}

// passSpare is the last byte.
const passSpare = 255

// AsSpare marks a token's user data as that of a spare, whose bearer has been connected before. The mark is no part of
// the Pass, which is the same in all of a player's tokens.
func AsSpare(data [256]byte) [256]byte {
	data[passSpare] = 1
	return data
}

// IsSpare reports whether a token's user data has that mark.
func IsSpare(data [256]byte) bool { return data[passSpare] == 1 }

// UserData encodes the pass.
func (p Pass) UserData() (data [256]byte) {
	b := binary.LittleEndian.AppendUint64(append(data[:0], Version), p.Nonce)
	b = binary.LittleEndian.AppendUint16(b, uint16(p.Seat))
	b = binary.LittleEndian.AppendUint32(b, uint32(p.Ticket))
	copy(data[passHead:], p.Match)
	b = append(b, byte(len(p.Match)))
	copy(data[:], b)
	binary.LittleEndian.PutUint32(data[passDelay:], Span(min(p.Delay, MaxDelay)))
	data[passZone] = byte(copy(data[passZone+1:][:64], p.Zone))
	data[passRenewals], data[passMisses] = p.Renewals, p.Misses
	binary.LittleEndian.PutUint32(data[passVia:], p.Via)
	if p.Moving {
		data[passMoving] = 1
	}
	return data
}

// ParsePass decodes a token's user data.
func ParsePass(data [256]byte) (Pass, error) {
	p := Pass{
		Nonce:    binary.LittleEndian.Uint64(data[1:]),
		Seat:     game.Seat(binary.LittleEndian.Uint16(data[9:])),
		Ticket:   Ticket(binary.LittleEndian.Uint32(data[11:])),
		Match:    string(data[passHead:][:min(data[passHead-1], 65)]),
		Delay:    Micros(binary.LittleEndian.Uint32(data[passDelay:])),
		Zone:     string(data[passZone+1:][:min(data[passZone], 65)]),
		Renewals: data[passRenewals],
		Via:      binary.LittleEndian.Uint32(data[passVia:]),
		Moving:   data[passMoving] != 0,
		Misses:   data[passMisses],
	}
	if data[0] != Version || !ValidID(p.Match) || p.Delay > MaxDelay || p.Zone != "" && !ValidID(p.Zone) {
		return Pass{}, errors.New("the token was made by another version of tickmesh")
	}
	return p, nil
}
