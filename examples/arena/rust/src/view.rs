use crate::Arena;
use crate::combat::{BULLETS_EACH, Item};
use tickmesh_rules::*;

const PLAYER: u16 = 1;
const BULLET: u16 = 2;
const HEALTH: u8 = 3;
pub const CLOAK: u8 = 4;

/// Each seat has a run of ids: its player, its item, and its bullets.
const IDS_EACH: u32 = 2 + BULLETS_EACH as u32;

impl Item {
    /// Returns the kind of its entity, or 0 for no item.
    pub fn kind(&self) -> u8 {
        match self {
            Item { life: 0, .. } => 0,
            Item { cloak: true, .. } => CLOAK,
            _ => HEALTH,
        }
    }
}

impl Arena {
    pub fn view(&self, view: &mut View) {
        for p in &self.players {
            let (id, owner, secret) = (u32::from(p.seat) * IDS_EACH, p.seat, p.cloak > 0);
            let mut seen_by = Seats::default();
            if secret {
                seen_by.extend(self.players.iter().filter(|q| p.sides_with(q)).map(|q| q.seat));
            }
            view.show(&Entity {
                id,
                kind: PLAYER,
                owner,
                pos: p.body.pos.vec(),
                vel: p.body.vel.vec(),
                angle: p.body.angle,
                teleports: p.spawns,
                priority: 3,
                fields: [p.health.into(), p.frags.into(), p.deaths.into(), p.team.into(), secret.into(), 0],
                avatar: true,
                secret,
                seen_by,
                ..Entity::default()
            });
            if p.item.life > 0 {
                let (kind, pos, teleports) = (p.item.kind().into(), p.item.pos.vec(), p.deaths as u8);
                view.show(&Entity { id: id + 1, kind, owner: NOBODY, pos, teleports, ..Entity::default() });
            }
            for (i, b) in (0..).zip(&p.bullets).filter(|(_, b)| b.life > 0) {
                let teleports = p.shots.wrapping_sub(i + 1) / BULLETS_EACH as u8 % 4; // how often this id has been used
                let (id, pos, vel) = (id + 2 + u32::from(i), b.pos.vec(), b.vel.vec());
                view.show(&Entity { id, kind: BULLET, owner, pos, vel, teleports, priority: 1, ..Entity::default() });
            }
        }
    }
}
