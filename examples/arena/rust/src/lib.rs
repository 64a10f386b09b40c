//! The rules of game/arena in Rust. They give the same states, events and entities as the Go ones.

mod combat;
mod encoding;
mod movement;
mod view;

use combat::{BULLETS_EACH, Bullet, Item};
use movement::{Body, Motion, Point};
use tickmesh_rules::*;

const MAX_PLAYERS: usize = 64;
const METRE: i32 = 1024;
const SIZE: i32 = 20 * METRE;
const MAX_HEALTH: u8 = 100;
const MAX_PAST: usize = 25;
const MAX_SECONDS: i64 = 30 * 24 * 3600;
const BUTTON_FIRE: u32 = 1;

/// What follows from the setup. Periods are in ticks.
struct Constants {
    motion: Motion,
    frag_limit: u16,
    last_tick: Tick,
    depth: usize,
    bullet_speed: i32,
    bullet_life: u16,
    reload: u16,
    recharge: u16,
    respawn: u16,
    cloak: u16,
    item_life: u16,
}

struct Arena {
    rules: Constants,
    tick: Tick,
    rand: Rand,
    /// In seat order.
    players: Vec<Player>,
}

#[derive(Default)]
struct Player {
    body: Body,
    seat: Seat,
    team: u8,
    /// The hash of the team's name.
    team_key: u64,
    health: u8,
    spawns: u8,
    shots: u8,
    frags: u16,
    deaths: u16,
    reload: u16,
    recharge: u16,
    respawn: u16,
    cloak: u16,
    item: Item,
    bullets: [Bullet; BULLETS_EACH],
    /// Where it was at the end of tick t is at t % depth.
    past: [Point; MAX_PAST],
}

export!(Arena);

impl Rules for Arena {
    const GAME: Game<Self> = Game {
        max_players: MAX_PLAYERS as u32,
        view: Some(Arena::view),
        move_avatar: Some(movement::move_avatar),
        reckoning: Reckoning { threshold: METRE / 4, turn: Angle((ONE / 24) as u16), ..Reckoning::EXACT },
        ..Game::new("arena-rust", "1")
    };

    fn new(setup: &Setup) -> Result<Self> {
        let (mut frags, mut seconds) = (20_i64, 0_i64);
        setup.decode_options(&mut [("frags", &mut frags), ("seconds", &mut seconds)])?;
        let frag_limit = frags.try_into().or(Err(r#"options: "frags" must be 0 (no limit) to 65535"#))?;
        if !(0..=MAX_SECONDS).contains(&seconds) {
            return Err(format!(r#"options: "seconds" must be 0 (no limit) to {MAX_SECONDS}"#).into());
        }
        if !(Duration::from_millis(1)..=Duration::from_secs(1)).contains(&setup.tick) {
            return Err("arena needs a tick of 1ms to 1s".into());
        }
        let (tick, milli) = (setup.tick.as_nanos() as i64, 1_000_000);
        let ticks = |ms: i64| ((ms * milli + tick / 2) / tick).max(1) as u16;
        let rules = Constants {
            motion: Motion::new(setup.tick),
            frag_limit,
            last_tick: ((seconds * 1000 * milli + tick - 1) / tick) as Tick,
            depth: MAX_PAST.min((200 * milli / tick) as usize),
            bullet_speed: (i64::from(20 * METRE) * tick / (1000 * milli)) as i32,
            bullet_life: ticks(960),
            reload: ticks(240),
            recharge: ticks(800),
            respawn: ticks(2000),
            cloak: ticks(5000),
            item_life: ticks(10_000),
        };
        Ok(Arena { rules, tick: 0, rand: Rand(setup.seed), players: Vec::new() })
    }

    fn step(&mut self, step: &mut Step) {
        self.tick = step.tick;
        if !step.leaves.is_empty() {
            self.players.retain(|p| !step.leaves.contains(&p.seat));
        }
        step.joins.iter().for_each(|j| self.join(j));
        let mut inputs = step.inputs.iter().peekable();
        for i in 0..self.players.len() {
            let seat = self.players[i].seat;
            while inputs.next_if(|input| input.seat < seat).is_some() {}
            let controls = inputs.next_if(|input| input.seat == seat).map(|input| input.controls);
            self.advance(step, i, controls.unwrap_or_default());
        }
        let mut finish = false;
        for c in step.commands {
            match (self.find(c.seat), c.data) {
                (_, b"finish") if c.seat == NOBODY => finish = true,
                (Ok(i), [1]) => self.beam(step, i, c.rewind.into()),
                _ => {}
            }
        }
        for i in 0..self.players.len() {
            self.fly_bullets(step, i);
            self.offer_item(step, i);
        }
        self.judge(step, finish);
    }

    fn save(&self, out: &mut Writer) {
        encoding::save(self, out)
    }

    fn load(&mut self, saved: &mut Reader) -> Result {
        encoding::load(self, saved)
    }
}

impl Arena {
    fn find(&self, seat: Seat) -> Result<usize, usize> {
        self.players.binary_search_by_key(&seat, |p| p.seat)
    }

    fn join(&mut self, j: &Join) {
        let Err(i) = self.find(j.seat) else { return };
        if j.seat >= MAX_SEATS || self.players.len() == MAX_PLAYERS {
            return;
        }
        let mut p = Player { seat: j.seat, spawns: self.tick as u8, ..Player::default() };
        if !j.team.is_empty() {
            // A team's number is its members', or else the lowest free.
            p.team_key = xxhash_rust::xxh64::xxh64(j.team.as_bytes(), 0);
            let known = self.players.iter().find(|q| q.team != 0 && q.team_key == p.team_key).map(|q| q.team);
            let free = || (1..=u8::MAX).find(|&n| self.players.iter().all(|q| q.team != n));
            p.team = known.or_else(free).expect("there are fewer players than numbers");
        }
        p.spawn(&mut self.rand);
        self.players.insert(i, p);
    }

    /// Runs one player's timers and controls.
    fn advance(&mut self, step: &mut Step, i: usize, controls: Controls) {
        let (p, rules) = (&mut self.players[i], &self.rules);
        if rules.depth > 0 {
            p.past[self.tick.wrapping_sub(1) as usize % rules.depth] = p.body.pos;
        }
        p.reload = p.reload.saturating_sub(1);
        p.recharge = p.recharge.saturating_sub(1);
        p.cloak = p.cloak.saturating_sub(1);
        if p.health == 0 {
            p.respawn = p.respawn.saturating_sub(1);
            if p.respawn == 0 {
                p.spawn(&mut self.rand);
            }
            return;
        }
        rules.motion.advance(&mut p.body, controls);
        if controls.buttons & BUTTON_FIRE != 0 && p.reload == 0 {
            p.fire(step, rules);
        }
    }

    /// Ends the match if it is won. The leader has the most frags, then the fewest deaths, then the lowest seat.
    fn judge(&self, step: &mut Step, finish: bool) {
        let leader = self.players.iter().min_by_key(|p| u32::from(!p.frags) << 16 | u32::from(p.deaths));
        let (seat, frags) = leader.map_or((NOBODY, 0), |p| (p.seat, p.frags));
        let reason = match self.rules {
            Constants { frag_limit: limit @ 1.., .. } if frags >= limit => "frags",
            Constants { last_tick: last @ 1.., .. } if self.tick >= last => "time",
            _ if finish => "finish",
            _ => return,
        };
        step.emit(Event::key("victory", seat, format!(r#"{{"reason":"{reason}","frags":{frags}}}"#)));
        step.over = true;
    }
}

impl Player {
    fn spawn(&mut self, rand: &mut Rand) {
        let pos = Point(rand.below(SIZE + 1), rand.below(SIZE + 1));
        self.body = Body { pos, vel: Point(0, 0), angle: Angle(rand.next_u64() as u16) };
        self.health = MAX_HEALTH;
        self.spawns = self.spawns.wrapping_add(1);
        self.past.fill(pos);
    }

    fn sides_with(&self, other: &Player) -> bool {
        self.seat == other.seat || self.team != 0 && self.team == other.team
    }
}
