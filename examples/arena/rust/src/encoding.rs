use crate::combat::{Bullet, Item};
use crate::movement::{Body, Point};
use crate::view::CLOAK;
use crate::{Arena, MAX_HEALTH, MAX_PLAYERS, Player};
use tickmesh_rules::*;

const FORMAT: u8 = 1;

// Positions and velocities fit 16 bits at any tick.
impl Encode for Point {
    fn encode(&self, w: &mut Writer) {
        w.put(&(self.0 & 0xFFFF | self.1 << 16))
    }
}

impl Decode<'_> for Point {
    fn decode(r: &mut Reader) -> Result<Self, Malformed> {
        r.get().map(|both: i32| Point((both as i16).into(), both >> 16))
    }
}

record!(Body { pos, vel, angle });
record!(Bullet { pos, vel, life });

pub fn save(arena: &Arena, w: &mut Writer) {
    w.raw(&[FORMAT, arena.players.len() as u8]);
    w.put(&arena.tick);
    w.put(&arena.rand);
    for p in &arena.players {
        let flying = p.bullets.iter().rev().fold(0, |bits, b| bits << 1 | u8::from(b.life > 0));
        w.raw(&[p.seat as u8, p.team, p.health, p.spawns, p.shots, flying, p.item.kind()]);
        w.put(&p.body);
        w.raw([p.frags, p.deaths, p.reload, p.recharge, p.respawn, p.cloak].map(u16::to_le_bytes).as_flattened());
        p.past[..arena.rules.depth].iter().for_each(|at| w.put(at));
        if p.team != 0 {
            w.put(&p.team_key);
        }
        if p.item.life > 0 {
            w.put(&p.item.pos);
            w.put(&p.item.life);
        }
        p.bullets.iter().filter(|b| b.life > 0).for_each(|b| w.put(b));
    }
}

pub fn load(arena: &mut Arena, r: &mut Reader) -> Result {
    let [format, count]: [u8; 2] = r.get()?;
    if format != FORMAT || usize::from(count) > MAX_PLAYERS {
        return Err("arena: the state has another format, or too many players".into());
    }
    (arena.tick, arena.rand) = (r.get()?, r.get()?);
    arena.players.resize_with(count.into(), Player::default);
    let mut valid = true;
    for p in &mut arena.players {
        valid &= load_player(p, arena.rules.depth, r)?;
    }
    if !valid || !arena.players.is_sorted_by(|p, q| p.seat < q.seat) {
        arena.players.clear();
        return Err("arena: a player is out of order, or has an impossible health, place, item or bullet".into());
    }
    Ok(())
}

/// Returns whether the player is a possible one.
fn load_player(p: &mut Player, depth: usize, r: &mut Reader) -> Result<bool, Malformed> {
    let (seat, flying, dropped): (u8, u8, u8);
    [seat, p.team, p.health, p.spawns, p.shots, flying, dropped] = r.get()?;
    (p.seat, p.body) = (seat.into(), r.get()?);
    [p.frags, p.deaths, p.reload, p.recharge, p.respawn, p.cloak] = r.get()?;
    let mut valid = p.health <= MAX_HEALTH && p.body.pos.in_field();
    for at in &mut p.past[..depth] {
        *at = r.get()?;
        valid &= at.in_field();
    }
    p.team_key = if p.team != 0 { r.get()? } else { 0 };
    p.item = Item::default();
    if dropped != 0 {
        p.item = Item { pos: r.get()?, life: r.get()?, cloak: dropped == CLOAK };
        valid &= p.item.pos.in_field() && p.item.kind() == dropped;
    }
    for (i, b) in p.bullets.iter_mut().enumerate() {
        b.life = 0;
        if flying >> i & 1 != 0 {
            *b = r.get()?;
            valid &= b.life > 0 && b.pos.in_field();
        }
    }
    Ok(valid)
}
