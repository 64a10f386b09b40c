package arena

import "github.com/tickmesh/tickmesh/game"

// The kinds of entities.
const (
	KindPlayer = iota + 1
	KindBullet
	KindHealth
	KindCloak
)

// The fields of a player's entity.
const (
	FieldHealth = iota // 0 while dead
	FieldFrags
	FieldDeaths
	FieldTeam    // a number from 1 that team-mates share, or 0
	FieldCloaked // 1 or 0
)

// Each seat has a run of IDs: its player, its item, and its bullets.
const idsEach = 2 + bulletsEach

func (s *state) View(dst []game.Entity) []game.Entity {
	for i := range s.players {
		p := &s.players[i]
		id := game.EntityID(p.seat) * idsEach
		dst = append(dst, game.Entity{
			ID: id, Kind: KindPlayer, Owner: p.seat, Avatar: true, Priority: 3,
			Pos: p.pos.vec(), Vel: p.vel.vec(), Angle: p.angle, Teleports: p.spawns,
			Fields: [game.EntityFields]int32{
				FieldHealth: int32(p.health), FieldFrags: int32(p.frags),
				FieldDeaths: int32(p.deaths), FieldTeam: int32(p.team),
			},
		})
		if p.cloak > 0 {
			s.hide(&dst[len(dst)-1], p)
		}
		if p.item.life > 0 {
			kind := uint16(KindHealth)
			if p.item.cloak {
				kind = KindCloak
			}
			dst = append(dst, game.Entity{
				ID: id + 1, Kind: kind, Owner: game.Nobody, Pos: p.item.pos.vec(), Teleports: uint8(p.deaths),
			})
		}
		for j := range p.bullets {
			if b := &p.bullets[j]; b.life > 0 {
				dst = append(dst, game.Entity{
					ID: id + 2 + game.EntityID(j), Kind: KindBullet, Owner: p.seat, Priority: 1,
					Pos: b.pos.vec(), Vel: b.vel.vec(),
					Teleports: (p.shots - 1 - uint8(j)) / bulletsEach % 4, // how often this ID has been used
				})
			}
		}
	}
	return dst
}

func (s *state) hide(e *game.Entity, p *player) {
	e.Secret, e.Fields[FieldCloaked] = true, 1
	for i := range s.players {
		if q := &s.players[i]; p.sidesWith(q) {
			e.SeenBy.Add(q.seat)
		}
	}
}
