//! Soccer for up to eight players, on the physics engine Rapier. Players push a ball and some crates about a pitch.

mod pitch;

use pitch::{Kind, Pitch};
use rapier2d::prelude::{RigidBodyHandle, Vector};
use serde::{Deserialize, Serialize};
use tickmesh_rules::*;

const KICK: u32 = 1;
const TEAMS: [&str; 2] = ["red", "blue"];
/// In newtons. With the players' mass and damping, it gives about 8 m/s.
const RUN_FORCE: f32 = 36.0;
const KICK_REACH: f32 = 1.5;
const KICK_SPEED: f32 = 16.0;
/// The view's units in a metre.
const METRE: f32 = 1000.0;

struct Soccer {
    goals_to_win: i64,
    play: Play,
}

/// Everything that changes. It has Rapier's whole world, with the contacts and the solver's impulses, because the next
/// step depends on those too. Positions and velocities alone would not restore it exactly.
#[derive(Serialize, Deserialize)]
struct Play {
    pitch: Pitch,
    /// In seat order.
    players: Vec<Player>,
    score: [i32; 2],
    kickoffs: u8,
}

#[derive(Serialize, Deserialize)]
struct Player {
    seat: Seat,
    team: u8,
    body: RigidBodyHandle,
    /// The button must come up between two kicks.
    has_kicked: bool,
}

export!(Soccer);

impl Rules for Soccer {
    const GAME: Game<Self> =
        Game { max_players: 8, view: Some(Soccer::view), globals: Some(Soccer::globals), ..Game::new("soccer", "1") };

    fn new(setup: &Setup) -> Result<Self> {
        let mut goals_to_win = 5;
        setup.decode_options(&mut [("goals", &mut goals_to_win)])?;
        if goals_to_win < 0 {
            return Err(r#"options: "goals" must be 0 (no limit) or more"#.into());
        }
        let pitch = Pitch::new(setup.tick, &mut Rand(setup.seed));
        Ok(Soccer { goals_to_win, play: Play { pitch, players: Vec::new(), score: [0, 0], kickoffs: 0 } })
    }

    fn step(&mut self, step: &mut Step) {
        let play = &mut self.play;
        step.leaves.iter().for_each(|&seat| play.leave(seat));
        step.joins.iter().for_each(|join| play.join(join));
        for input in step.inputs {
            play.control(step, input);
        }
        play.pitch.world.step();

        let scorers = play.pitch.goal();
        if let Some(team) = scorers {
            play.score[team] += 1;
            step.emit(Event::key("goal", NOBODY, TEAMS[team]));
            play.kick_off();
        }
        let [red, blue] = play.score;
        if step.ending || scorers.is_some() && i64::from(red.max(blue)) == self.goals_to_win {
            step.emit(Event::key("result", NOBODY, format!(r#"{{"red":{red},"blue":{blue}}}"#)));
            step.over = true;
        }
    }

    fn save(&self, out: &mut Writer) {
        out.0 = postcard::to_extend(&self.play, std::mem::take(&mut out.0)).expect("Rapier's world can be encoded");
    }

    fn load(&mut self, saved: &mut Reader) -> Result {
        (self.play, saved.0) = postcard::take_from_bytes(saved.0).map_err(|error| error.to_string())?;
        Ok(())
    }
}

impl Play {
    /// A player gets the team that it asks for, or else the smaller one.
    fn join(&mut self, join: &Join) {
        let blues = self.players.iter().filter(|p| p.team == 1).count();
        let smaller = usize::from(2 * blues < self.players.len());
        let team = TEAMS.iter().position(|&name| name == join.team).unwrap_or(smaller) as u8;
        let body = self.pitch.add(Kind::Player, pitch::start(join.seat, team));
        let at = self.players.partition_point(|p| p.seat < join.seat);
        self.players.insert(at, Player { seat: join.seat, team, body, has_kicked: false });
    }

    fn leave(&mut self, seat: Seat) {
        if let Some(i) = self.players.iter().position(|p| p.seat == seat) {
            self.pitch.world.remove_body(self.players.remove(i).body);
        }
    }

    /// The controls' data is the direction in which to run, as two signed bytes.
    fn control(&mut self, step: &mut Step, &Input { seat, controls }: &Input) {
        let Some(player) = self.players.iter_mut().find(|p| p.seat == seat) else { return };
        let way = Vector::new(controls.axis(0).into(), controls.axis(1).into()).normalize_or_zero();
        let (dt, bodies) = (self.pitch.world.integration_parameters.dt, &mut self.pitch.world.bodies);
        bodies[player.body].apply_impulse(way * RUN_FORCE * dt, true);

        let to_ball = bodies[self.pitch.ball].translation() - bodies[player.body].translation();
        if controls.buttons & KICK == 0 {
            player.has_kicked = false;
        } else if !player.has_kicked && to_ball.length() < KICK_REACH {
            player.has_kicked = true;
            bodies[self.pitch.ball].set_linvel(to_ball.normalize_or_zero() * KICK_SPEED, true);
            step.emit(Event::cosmetic("kick", seat, []));
        }
    }

    fn kick_off(&mut self) {
        self.kickoffs = self.kickoffs.wrapping_add(1);
        self.pitch.place(self.pitch.ball, Vector::ZERO);
        for p in &self.players {
            self.pitch.place(p.body, pitch::start(p.seat, p.team));
        }
    }
}

impl Soccer {
    fn view(&self, view: &mut View) {
        let Play { pitch, players, kickoffs, .. } = &self.play;
        let entity = |id: u32, kind: Kind, handle: RigidBodyHandle| {
            let body = &pitch.world.bodies[handle];
            let units = |v: Vector| Vec3::flat((v.x * METRE) as i32, (v.y * METRE) as i32);
            let (pos, vel) = (units(body.translation()), units(body.linvel() * pitch.world.integration_parameters.dt));
            let angle = Angle(0) + (body.rotation().angle() / std::f32::consts::TAU * 65536.0) as i32;
            Entity { id, kind: kind as u16, owner: NOBODY, pos, vel, angle, teleports: *kickoffs, ..Entity::default() }
        };
        view.show(&entity(0, Kind::Ball, pitch.ball));
        for (id, &handle) in (1..).zip(&pitch.crates) {
            view.show(&entity(id, Kind::Crate, handle));
        }
        for p in players {
            let body = entity(16 + u32::from(p.seat), Kind::Player, p.body);
            view.show(&Entity { owner: p.seat, avatar: true, fields: [p.team.into(), 0, 0, 0, 0, 0], ..body });
        }
    }

    fn globals(&self) -> Globals {
        Globals { fields: self.play.score.into(), ..Globals::default() }
    }
}
