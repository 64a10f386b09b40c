package arena

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/tickmesh/tickmesh/game"
)

// A state is a header and then its players, in little-endian fields of fixed width. A player's
// team key, item and bullets are there only if it has them. Every state has exactly one encoding.
const (
	format     = 1
	headerSize = 14 // format, players, tick, rand
	playerSize = 29
)

var le = binary.LittleEndian

var errShort = errors.New("arena: the state is cut short")

// appendPoint relies on positions and velocities fitting 16 bits, which they do at any tick.
func appendPoint(b []byte, p point) []byte {
	return le.AppendUint32(b, uint32(uint16(p.x))|uint32(p.y)<<16)
}

func readPoint(b []byte) point {
	v := le.Uint32(b)
	return point{int32(int16(v)), int32(v) >> 16}
}

func (s *state) AppendBinary(b []byte) ([]byte, error) {
	b = append(b, format, byte(len(s.players)))
	b = le.AppendUint32(b, uint32(s.tick))
	b = le.AppendUint64(b, uint64(s.rand))
	for i := range s.players {
		b = s.players[i].append(b, s.depth)
	}
	return b, nil
}

func (p *player) append(b []byte, depth int) []byte {
	var flying, dropped byte
	for i := range p.bullets {
		if p.bullets[i].life > 0 {
			flying |= 1 << i
		}
	}
	if p.item.life > 0 {
		dropped = KindHealth
		if p.item.cloak {
			dropped = KindCloak
		}
	}
	b = append(b, byte(p.seat), p.team, p.health, p.spawns, p.shots, flying, dropped)
	b = appendPoint(appendPoint(b, p.pos), p.vel)
	for _, v := range [...]uint16{uint16(p.angle), p.frags, p.deaths, p.reload, p.recharge, p.respawn, p.cloak} {
		b = le.AppendUint16(b, v)
	}
	for _, at := range p.past[:depth] {
		b = appendPoint(b, at)
	}
	if p.team != 0 {
		b = le.AppendUint64(b, p.teamKey)
	}
	if dropped != 0 {
		b = le.AppendUint16(appendPoint(b, p.item.pos), p.item.life)
	}
	for i := range p.bullets {
		if bl := &p.bullets[i]; bl.life > 0 {
			b = le.AppendUint16(appendPoint(appendPoint(b, bl.pos), bl.vel), bl.life)
		}
	}
	return b
}

// UnmarshalBinary leaves a state without players if it fails part of the way.
func (s *state) UnmarshalBinary(b []byte) (err error) {
	switch {
	case len(b) < headerSize:
		return errShort
	case b[0] != format:
		return fmt.Errorf("arena: the state has format %d, want %d", b[0], format)
	case b[1] > MaxPlayers:
		return fmt.Errorf("arena: the state has %d players, and the limit is %d", b[1], MaxPlayers)
	}
	players := slices.Grow(s.players[:0], int(b[1]))[:b[1]]
	s.tick, s.rand, s.players = game.Tick(le.Uint32(b[2:])), game.Rand(le.Uint64(b[6:])), players[:0]
	b = b[headerSize:]
	for i := range players {
		if b, err = players[i].read(b, s.depth); err != nil {
			return err
		}
		if i > 0 && players[i].seat <= players[i-1].seat {
			return fmt.Errorf("arena: seat %d is out of order in the state", players[i].seat)
		}
	}
	if len(b) > 0 {
		return fmt.Errorf("arena: %d bytes follow the state", len(b))
	}
	s.players = players
	return nil
}

func (p *player) read(b []byte, depth int) (rest []byte, err error) {
	if len(b) < playerSize+4*depth {
		return nil, errShort
	}
	flying, dropped := b[5], b[6]
	p.seat, p.team, p.health, p.spawns, p.shots = game.Seat(b[0]), b[1], b[2], b[3], b[4]
	p.body = body{readPoint(b[7:]), readPoint(b[11:]), game.Angle(le.Uint16(b[15:]))}
	p.frags, p.deaths = le.Uint16(b[17:]), le.Uint16(b[19:])
	p.reload, p.recharge = le.Uint16(b[21:]), le.Uint16(b[23:])
	p.respawn, p.cloak = le.Uint16(b[25:]), le.Uint16(b[27:])
	b = b[playerSize:]
	valid := p.health <= MaxHealth && p.pos.inField()
	for i := range depth {
		p.past[i], b = readPoint(b), b[4:]
		valid = valid && p.past[i].inField()
	}
	p.teamKey, p.item = 0, item{}
	if p.team != 0 {
		if len(b) < 8 {
			return nil, errShort
		}
		p.teamKey, b = le.Uint64(b), b[8:]
	}
	if dropped != 0 {
		if len(b) < 6 {
			return nil, errShort
		}
		p.item, b = item{readPoint(b), le.Uint16(b[4:]), dropped == KindCloak}, b[6:]
		valid = valid && p.item.life > 0 && p.item.pos.inField() && (p.item.cloak || dropped == KindHealth)
	}
	for i := range p.bullets {
		bl := &p.bullets[i]
		bl.life = 0
		if flying>>i&1 == 0 {
			continue
		}
		if len(b) < 10 {
			return nil, errShort
		}
		*bl, b = bullet{readPoint(b), readPoint(b[4:]), le.Uint16(b[8:])}, b[10:]
		valid = valid && bl.life > 0 && bl.pos.inField()
	}
	if !valid {
		return nil, fmt.Errorf("arena: seat %d has an impossible health, place, item or bullet", p.seat)
	}
	return b, nil
}
