use crate::{METRE, SIZE};
use tickmesh_rules::*;

const MAX_FORWARD: i8 = 50;
const MAX_SIDE: i8 = 40;
const RUN_SPEED: i64 = 6 * METRE as i64;
const INERTIA: i64 = 150_000_000;
const TURNS_RATE: i64 = 35;
const SECOND: i64 = 1_000_000_000;
const UNIT: i64 = ONE as i64;

#[derive(Clone, Copy, Default)]
pub struct Point(pub i32, pub i32);

impl Point {
    pub fn toward(a: Angle, length: i32) -> Point {
        let part = |share: i32| (i64::from(share) * i64::from(length) / UNIT) as i32;
        Point(part(a.cos()), part(a.sin()))
    }

    pub fn minus(self, q: Point) -> Point {
        Point(self.0 - q.0, self.1 - q.1)
    }

    pub fn dot(self, q: Point) -> i64 {
        i64::from(self.0) * i64::from(q.0) + i64::from(self.1) * i64::from(q.1)
    }

    pub fn vec(self) -> Vec3 {
        Vec3::flat(self.0, self.1)
    }

    pub fn in_field(self) -> bool {
        (0..=SIZE).contains(&self.0) && (0..=SIZE).contains(&self.1)
    }
}

/// Everything that movement reads and writes.
#[derive(Default)]
pub struct Body {
    pub pos: Point,
    pub vel: Point,
    pub angle: Angle,
}

/// The rates for one length of tick, each times [`ONE`].
pub struct Motion {
    speed: i64,
    turn: i64,
    grip: i64,
}

impl Motion {
    pub fn new(tick: Duration) -> Motion {
        let t = (tick.as_nanos() as i64).clamp(SECOND / 1000, SECOND);
        Motion {
            speed: RUN_SPEED * UNIT / i64::from(MAX_FORWARD) * t / SECOND,
            turn: 256 * TURNS_RATE * UNIT * t / SECOND,
            grip: UNIT.min(2 * t * UNIT / (2 * INERTIA + t)), // close to 1 - exp(-t/inertia)
        }
    }

    pub fn advance(&self, b: &mut Body, c: Controls) {
        let forward = i64::from(c.axis(0).clamp(-MAX_FORWARD, MAX_FORWARD));
        let side = i64::from(c.axis(1).clamp(-MAX_SIDE, MAX_SIDE));
        b.angle = b.angle + (i64::from(c.axis(2)) * self.turn / UNIT) as i32;
        let (sin, cos) = (i64::from(b.angle.sin()), i64::from(b.angle.cos()));
        self.slide(&mut b.pos.0, &mut b.vel.0, forward * cos + side * sin);
        self.slide(&mut b.pos.1, &mut b.vel.1, forward * sin - side * cos);
    }

    /// Moves along one axis, where push is the sticks' part in it, times [`ONE`].
    fn slide(&self, pos: &mut i32, vel: &mut i32, push: i64) {
        let want = (push * self.speed + UNIT * UNIT / 2) >> 32;
        // Rounding away from zero lets the speed arrive, however short the tick.
        let change = (want - i64::from(*vel)) * self.grip;
        let change = if change > 0 { change + UNIT - 1 } else { change };
        let next = (i64::from(*pos) + i64::from(*vel) + (change >> 16)).clamp(0, SIZE.into()) as i32;
        (*pos, *vel) = (next, next.wrapping_sub(*pos));
    }
}

pub fn move_avatar(e: &mut Entity, c: Controls, tick: Duration) {
    let [health, ..] = e.fields;
    if health > 0 {
        let mut b = Body { pos: Point(e.pos.x, e.pos.y), vel: Point(e.vel.x, e.vel.y), angle: e.angle };
        Motion::new(tick).advance(&mut b, c);
        (e.pos, e.vel, e.angle) = (b.pos.vec(), b.vel.vec(), b.angle);
    }
}
