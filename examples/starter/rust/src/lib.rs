//! The game: players race for a coin, and the first to collect ten wins.

use tickmesh_rules::*;

const WIDTH: i32 = 800; // pixels
const HEIGHT: i32 = 600;
const SPEED: f32 = 300.0; // pixels a second
const REACH: i32 = 30;
const GOAL: i32 = 10;
const SEATS: usize = 8;

const PLAYER: u16 = 1;
const COIN: u16 = 2;

struct State {
    tick: Duration,
    saved: Saved,
}

/// Everything that a step changes.
#[derive(Default)]
struct Saved {
    rand: Rand,
    coin: Vec3,
    players: [Option<Player>; SEATS],
}
record!(Saved { rand, coin, players });

struct Player {
    pos: Vec3,
    score: i32,
}
record!(Player { pos, score });

export!(State);

impl Rules for State {
    // Change the version whenever you release other rules.
    const GAME: Game<Self> = Game {
        max_players: SEATS as u32,
        view: Some(view),
        // This lets a browser predict its own player, with the same code as `step`.
        move_avatar: Some(|entity, controls, tick| entity.pos = walk(entity.pos, controls, tick)),
        ..Game::new("starter", "1")
    };

    fn new(setup: &Setup) -> Result<Self> {
        let mut rand = Rand(setup.seed);
        let coin = anywhere(&mut rand);
        Ok(State { tick: setup.tick, saved: Saved { rand, coin, ..Saved::default() } })
    }

    fn step(&mut self, step: &mut Step) {
        let Saved { rand, coin, players } = &mut self.saved;
        for &seat in step.leaves {
            players[usize::from(seat)] = None;
        }
        for join in step.joins {
            players[usize::from(join.seat)] = Some(Player { pos: anywhere(rand), score: 0 });
        }
        for input in step.inputs {
            let Some(player) = &mut players[usize::from(input.seat)] else { continue };
            player.pos = walk(player.pos, input.controls, self.tick);
            if player.pos.distance(*coin) < REACH {
                player.score += 1;
                *coin = anywhere(rand);
            }
            if player.score >= GOAL {
                step.emit(Event::key("victory", input.seat, []));
                step.over = true;
                return;
            }
        }
    }

    fn save(&self, out: &mut Writer) {
        out.put(&self.saved)
    }

    fn load(&mut self, saved: &mut Reader) -> Result {
        self.saved = saved.get()?;
        Ok(())
    }
}

fn anywhere(rand: &mut Rand) -> Vec3 {
    Vec3::flat(rand.below(WIDTH), rand.below(HEIGHT))
}

/// Reads the controls' data as a direction, in two signed bytes.
fn walk(pos: Vec3, controls: Controls, tick: Duration) -> Vec3 {
    let way = Vec3::flat(controls.axis(0).into(), controls.axis(1).into());
    let pos = pos + way.with_length((SPEED * tick.as_secs_f32()).round() as i32);
    Vec3::flat(pos.x.clamp(0, WIDTH), pos.y.clamp(0, HEIGHT))
}

/// Lists what the page draws, in rising order of id.
fn view(state: &State, view: &mut View) {
    let mut coins = 0;
    for (owner, player) in (0..).zip(&state.saved.players) {
        let &Some(Player { pos, score }) = player else { continue };
        let fields = [score, 0, 0, 0, 0, 0];
        view.show(&Entity { id: owner.into(), kind: PLAYER, owner, avatar: true, pos, fields, ..Entity::default() });
        coins += score;
    }
    let (pos, teleports) = (state.saved.coin, coins as u8);
    view.show(&Entity { id: SEATS as u32, kind: COIN, owner: NOBODY, pos, teleports, ..Entity::default() });
}
