//! An entity between two ticks.

use std::f64::consts::{PI, TAU};

use crate::game::{Entity, Vector};

const RADIANS: f64 = TAU / 65536.0;

/// A position in the game's unit of length.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[allow(missing_docs)]
pub struct Point {
    pub x: f64,
    pub y: f64,
    pub z: f64,
}

impl From<Vector> for Point {
    fn from(v: Vector) -> Self {
        Self { x: v.x.into(), y: v.y.into(), z: v.z.into() }
    }
}

impl Point {
    pub(crate) fn plus(self, other: Point, times: f64) -> Self {
        Self { x: self.x + other.x * times, y: self.y + other.y * times, z: self.z + other.z * times }
    }

    pub(crate) fn distance(self, other: Point) -> f64 {
        let d = self.plus(other, -1.0);
        (d.x * d.x + d.y * d.y + d.z * d.z).sqrt()
    }
}

/// An entity as it is to be drawn.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Drawn {
    /// Interpolated, or predicted.
    pub pos: Point,
    /// In radians, from -pi to pi.
    pub angle: f64,
    /// The entity at a tick next to the moment that is drawn.
    pub state: Entity,
}

impl Drawn {
    pub(crate) fn still(e: &Entity) -> Self {
        Self { pos: e.pos.into(), angle: wrap(f64::from(e.angle) * RADIANS), state: *e }
    }

    /// Places an entity some ticks later or earlier: on its way to where it is `span` ticks from now, or by dead
    /// reckoning up to the horizon if that is not known or is a jump.
    pub(crate) fn after(e: &Entity, ticks: f64, next: Option<(&Entity, f64)>, horizon: f64) -> Self {
        let mut drawn = Self::still(e);
        if ticks == 0.0 {
            return drawn;
        }
        if let Some((next, span)) = next.filter(|(next, _)| same(e, next)) {
            drawn.pos = drawn.pos.plus(Point::from(next.pos).plus(drawn.pos, -1.0), ticks / span);
            drawn.angle = wrap(drawn.angle + turn(e, next) * RADIANS * ticks / span);
        } else {
            let t = ticks.min(horizon);
            drawn.pos = drawn.pos.plus(e.vel.into(), t).plus(e.acc.into(), t * (t + 1.0) / 2.0);
        }
        drawn
    }

    /// Extrapolates what dead reckoning cannot, from the two tables before: the angle, and the position of an entity
    /// that has no velocity.
    pub(crate) fn carry_on(&mut self, before: &Entity, earlier: &Entity, ticks: f64) {
        self.angle = wrap(self.angle + steady(turn(before, &self.state), turn(earlier, before)) * RADIANS * ticks);
        if self.state.vel == Vector::default() {
            let p = Point::from(before.pos);
            let (v, w) = (Point::from(self.state.pos).plus(p, -1.0), p.plus(earlier.pos.into(), -1.0));
            self.pos = self.pos.plus(Point { x: steady(v.x, w.x), y: steady(v.y, w.y), z: steady(v.z, w.z) }, ticks);
        }
    }
}

fn turn(from: &Entity, to: &Entity) -> f64 {
    f64::from(to.angle.wrapping_sub(from.angle) as i16)
}

/// The shorter of two steps in one direction, and otherwise zero. So a single step is not overshot.
fn steady(a: f64, b: f64) -> f64 {
    0f64.clamp(a.min(b), a.max(b))
}

pub fn wrap(angle: f64) -> f64 {
    if angle.abs() <= PI { angle } else { angle - (angle / TAU).round_ties_even() * TAU }
}

/// Whether `b` is where `a` has moved to, and not a jump or another thing.
pub fn same(a: &Entity, b: &Entity) -> bool {
    a.id == b.id && a.teleports == b.teleports && a.kind == b.kind
}
