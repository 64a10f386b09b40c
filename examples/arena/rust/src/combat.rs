use crate::movement::Point;
use crate::{Arena, Constants, MAX_HEALTH, METRE, Player, SIZE};
use tickmesh_rules::*;

pub const BULLETS_EACH: usize = 8;
const RADIUS: i64 = METRE as i64 * 5 / 8;
const BULLET_DAMAGE: u8 = 34;
const BEAM_RANGE: i32 = SIZE * 3 / 2;
const BEAM_DAMAGE: u8 = 50;
const ITEM_REACH: i64 = RADIUS + METRE as i64 / 2;
const ITEM_HEALTH: u8 = 50;

#[derive(Clone, Copy, Default)]
pub struct Bullet {
    pub pos: Point,
    pub vel: Point,
    /// Ticks left, 0 for no bullet.
    pub life: u16,
}

#[derive(Clone, Copy, Default)]
pub struct Item {
    pub pos: Point,
    /// Ticks left, 0 for no item.
    pub life: u16,
    pub cloak: bool,
}

impl Item {
    fn name(&self) -> &'static str {
        if self.cloak { "cloak" } else { "health" }
    }
}

impl Player {
    pub fn fire(&mut self, step: &mut Step, rules: &Constants) {
        let (pos, vel) = (self.body.pos, Point::toward(self.body.angle, rules.bullet_speed));
        self.bullets[usize::from(self.shots) % BULLETS_EACH] = Bullet { pos, vel, life: rules.bullet_life };
        self.shots = self.shots.wrapping_add(1);
        self.reload = rules.reload;
        step.emit(Event::cosmetic("shot", self.seat, []));
    }
}

impl Arena {
    pub fn fly_bullets(&mut self, step: &mut Step, by: usize) {
        let bullets = self.players[by].bullets;
        for (i, &Bullet { pos, vel, life }) in bullets.iter().enumerate() {
            if life == 0 {
                continue;
            }
            let victim = self.trace(by, pos, vel, 0);
            let pos = Point(pos.0 + vel.0, pos.1 + vel.1);
            let life = if victim.is_none() && pos.in_field() { life - 1 } else { 0 };
            self.players[by].bullets[i] = Bullet { pos, vel, life };
            if let Some(victim) = victim {
                self.hurt(step, by, victim, BULLET_DAMAGE, "bullet");
            }
        }
    }

    pub fn beam(&mut self, step: &mut Step, by: usize, rewind: usize) {
        let p = &mut self.players[by];
        if p.health == 0 || p.recharge > 0 {
            return;
        }
        p.recharge = self.rules.recharge;
        step.emit(Event::cosmetic("beam", p.seat, []));
        let (from, path) = (p.body.pos, Point::toward(p.body.angle, BEAM_RANGE));
        if let Some(victim) = self.trace(by, from, path, rewind.min(self.rules.depth)) {
            self.hurt(step, by, victim, BEAM_DAMAGE, "beam");
        }
    }

    /// Returns the first living enemy along a path, by the positions of `rewind` ticks ago.
    fn trace(&self, by: usize, from: Point, path: Point, rewind: usize) -> Option<usize> {
        let (team, length2) = (self.players[by].team, path.dot(path));
        let then = (rewind > 0).then(|| self.tick.wrapping_sub(rewind as Tick) as usize % self.rules.depth);
        let (mut first, mut nearest) = (usize::MAX, i64::MAX);
        for (i, q) in self.players.iter().enumerate() {
            if q.health == 0 || i == by || team != 0 && team == q.team {
                continue;
            }
            let to = then.map_or(q.body.pos, |t| q.past[t]).minus(from);
            let along = to.dot(path);
            if along < 0 || along >= nearest {
                continue;
            }
            let hit = if along >= length2 {
                to.minus(path).dot(to.minus(path)) <= RADIUS * RADIUS
            } else {
                to.dot(Point(-path.1, path.0)).pow(2) <= RADIUS * RADIUS * length2
            };
            if hit {
                (first, nearest) = (i, along);
            }
        }
        (nearest < i64::MAX).then_some(first)
    }

    fn hurt(&mut self, step: &mut Step, by: usize, victim: usize, damage: u8, weapon: &str) {
        let (killer, p) = (self.players[by].seat, &mut self.players[victim]);
        step.emit(Event::cosmetic("hit", p.seat, []));
        p.health = p.health.saturating_sub(damage);
        if p.health > 0 {
            return;
        }
        p.deaths = p.deaths.saturating_add(1);
        (p.body.vel, p.cloak, p.respawn) = (Point(0, 0), 0, self.rules.respawn);
        p.item = Item { pos: p.body.pos, life: self.rules.item_life, cloak: self.rand.below(3) == 0 };
        let (item, Point(x, y)) = (p.item.name(), p.body.pos);
        step.emit(Event::key("death", p.seat, format!(r#"{{"by":{killer},"weapon":"{weapon}"}}"#)));
        step.emit(Event::key("drop", p.seat, format!(r#"{{"item":"{item}","x":{x},"y":{y}}}"#)));
        self.players[by].frags = self.players[by].frags.saturating_add(1);
    }

    /// Ages a player's item, and gives it to the nearest living player in reach.
    pub fn offer_item(&mut self, step: &mut Step, of: usize) {
        let item = self.players[of].item;
        if item.life == 0 {
            return;
        }
        self.players[of].item.life -= 1;
        let distance2 = |p: &Player| p.body.pos.minus(item.pos).dot(p.body.pos.minus(item.pos));
        let in_reach = self.players.iter_mut().filter(|p| p.health > 0 && distance2(p) <= ITEM_REACH * ITEM_REACH);
        let Some(taker) = in_reach.min_by_key(|p| distance2(p)) else { return };
        if item.cloak {
            taker.cloak = self.rules.cloak;
        } else {
            taker.health = MAX_HEALTH.min(taker.health + ITEM_HEALTH);
        }
        step.emit(Event::key("pickup", taker.seat, format!(r#"{{"item":"{}"}}"#, item.name())));
        self.players[of].item.life = 0;
    }
}
