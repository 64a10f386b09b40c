//! The physical world, in metres from the centre spot. web/main.js draws the same sizes.

use rapier2d::prelude::*;
use serde::{Deserialize, Serialize};
use tickmesh_rules::{Duration, Rand, Seat};

const HALF_LENGTH: f32 = 12.0;
const HALF_WIDTH: f32 = 7.0;
const HALF_GOAL: f32 = 2.5;
const GOAL_DEPTH: f32 = 1.5;
const BALL_RADIUS: f32 = 0.4;
/// Walls are thick, so that nothing passes through one in a step.
const HALF_WALL: f32 = 4.0;

#[derive(Clone, Copy)]
pub enum Kind {
    Ball = 1,
    Crate,
    Player,
}

#[derive(Serialize, Deserialize)]
pub struct Pitch {
    pub world: PhysicsWorld,
    pub ball: RigidBodyHandle,
    pub crates: Vec<RigidBodyHandle>,
}

/// Returns where a player stands at a kick-off. Red, which is team 0, defends the left goal.
pub fn start(seat: Seat, team: u8) -> Vector {
    let y = [0.0, 0.0, 2.0, 2.0, -2.0, -2.0, 0.0, 0.0][usize::from(seat % 8)];
    let x = 4.0 + f32::from(seat % 8) * 0.7;
    Vector::new(if team == 0 { -x } else { x }, y)
}

impl Pitch {
    pub fn new(tick: Duration, rand: &mut Rand) -> Pitch {
        let mut world = PhysicsWorld { gravity: Vector::ZERO, ..PhysicsWorld::default() };
        world.integration_parameters.dt = tick.as_secs_f32();
        let mut wall = |half_length: f32, x: f32, y: f32| {
            let shape = ColliderBuilder::cuboid(half_length, HALF_WALL).restitution(0.7);
            world.colliders.insert(shape.translation(Vector::new(x, y)));
        };
        for side in [-1.0, 1.0] {
            wall(HALF_LENGTH + HALF_WALL, 0.0, side * (HALF_WIDTH + HALF_WALL));
            wall(HALF_WALL, side * (HALF_LENGTH + GOAL_DEPTH + HALF_WALL), 0.0);
            wall(HALF_WALL, side * (HALF_LENGTH + HALF_WALL), HALF_GOAL + HALF_WALL);
            wall(HALF_WALL, side * (HALF_LENGTH + HALF_WALL), -HALF_GOAL - HALF_WALL);
        }
        let mut pitch = Pitch { world, ball: RigidBodyHandle::invalid(), crates: Vec::new() };
        pitch.ball = pitch.add(Kind::Ball, Vector::ZERO);
        for y in [3.5, 5.2] {
            // Each crate has a twin in the other half, which keeps the pitch fair.
            let at = Vector::new(rand.below(160) as f32 / 10.0 - 8.0, y);
            let twins = [at, -at].map(|at| pitch.add(Kind::Crate, at));
            pitch.crates.extend(twins);
        }
        pitch
    }

    pub fn add(&mut self, kind: Kind, at: Vector) -> RigidBodyHandle {
        let (damping, shape) = match kind {
            Kind::Ball => (0.6, ColliderBuilder::ball(BALL_RADIUS).mass(0.3).restitution(0.8)),
            Kind::Crate => (2.5, ColliderBuilder::cuboid(0.6, 0.6).mass(1.0).restitution(0.3)),
            Kind::Player => (3.0, ColliderBuilder::ball(0.6).mass(1.5).restitution(0.3)),
        };
        let body = RigidBodyBuilder::dynamic().translation(at).linear_damping(damping).angular_damping(damping);
        self.world.insert(body, shape).0
    }

    /// Puts a body down at rest.
    pub fn place(&mut self, handle: RigidBodyHandle, at: Vector) {
        let body = &mut self.world.bodies[handle];
        body.set_translation(at, true);
        body.set_linvel(Vector::ZERO, true);
        body.set_angvel(0.0, true);
    }

    /// Returns the team that has scored, if the whole ball is over a goal line.
    pub fn goal(&self) -> Option<usize> {
        let x = self.world.bodies[self.ball].translation().x;
        (x.abs() > HALF_LENGTH + BALL_RADIUS).then_some(usize::from(x < 0.0))
    }
}
