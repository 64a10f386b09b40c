//! One copy of the game, with the controls that its players hold.

use std::collections::BTreeMap;

use crate::bytes::{Reader, put_sized, put_varint};
use crate::event::GameEvent;
use crate::game::{Command, Controls, Globals, Input, MAX_CONTROLS, MAX_SEATS, NOBODY, Object, Seat, Step, Tick};
use crate::packing::{Body, Entry};

/// Why a game has failed. The copy that has is of no further use.
pub type Fault = String;

/// What a client needs to know of a step's results.
#[derive(Default)]
pub struct Stepped {
    pub over: bool,
    /// The cosmetic events that are for everybody.
    pub events: Vec<GameEvent>,
    /// The seats whose players were sent to other zones.
    pub gone: Vec<Seat>,
}

/// A game's state.
pub trait State: Send {
    fn step(&mut self, step: &Step) -> Result<Stepped, Fault>;
    /// Appends the state.
    fn save(&mut self, out: &mut Vec<u8>) -> Result<(), Fault>;
    fn load(&mut self, saved: &[u8]) -> Result<(), Fault>;

    fn has_view(&self) -> bool {
        false
    }

    /// What the player in a seat may see.
    fn view(&mut self, _seat: Seat) -> Result<Vec<Object>, Fault> {
        Ok(Vec::new())
    }

    fn globals(&mut self) -> Result<Globals, Fault> {
        Ok(Globals::default())
    }
}

#[derive(Default)]
struct Player {
    absent: bool,
    held: Controls,
    /// Every button that was down after any change in the tick being executed.
    pressed: u32,
}

pub struct World {
    pub state: Box<dyn State>,
    pub at: Tick,
    pub over: bool,
    players: BTreeMap<Seat, Player>,
}

impl World {
    pub fn new(state: Box<dyn State>) -> Self {
        Self { state, at: 0, over: false, players: BTreeMap::new() }
    }

    /// Executes the next tick. The result depends on the order of each seat's entries, and not on how the seats'
    /// entries are interleaved.
    pub fn advance<'a>(&mut self, entries: impl Iterator<Item = &'a Entry>) -> Result<(Step, Vec<GameEvent>), Fault> {
        self.at += 1;
        let mut step = Step { tick: self.at, ..Step::default() };
        entries.for_each(|entry| self.apply(entry, &mut step));
        for (&seat, player) in &mut self.players {
            let held = Controls { buttons: player.held.buttons | std::mem::take(&mut player.pressed), ..player.held };
            step.inputs.push(Input { seat, controls: if player.absent { Controls::default() } else { held } });
        }
        step.leaves.sort_unstable();
        step.disconnects.sort_unstable();
        step.reconnects.sort_unstable();
        step.joins.sort_by_key(|join| join.seat);
        step.commands.sort_by_key(|command| command.seat);
        let stepped = self.state.step(&step)?;
        self.over = stepped.over;
        for seat in stepped.gone {
            self.players.remove(&seat);
        }
        Ok((step, stepped.events))
    }

    fn apply(&mut self, entry: &Entry, step: &mut Step) {
        let seat = entry.seat;
        match (&entry.body, self.players.get_mut(&seat)) {
            (Body::Command { key, rewind, data }, player) if player.is_some() || seat == NOBODY => {
                step.commands.push(Command { seat, key: *key, rewind: *rewind, data: data.clone() });
            }
            (Body::Join { join, held, .. }, None) => {
                self.players.insert(seat, Player { held: *held, ..Player::default() });
                step.joins.push((**join).clone());
            }
            (Body::End, _) => {
                // Version 0.1.0 reads this entry as the absence of the highest seat, and must come to the same hash.
                step.ending = true;
                self.players.entry(MAX_SEATS - 1).and_modify(|player| player.absent = true);
            }
            (Body::Leave, Some(_)) => {
                self.players.remove(&seat);
                step.leaves.push(seat);
            }
            (Body::Input(controls), Some(player)) => {
                (player.held, player.pressed) = (*controls, player.pressed | controls.buttons);
            }
            (Body::Absent, Some(player)) => player.absent = true,
            (Body::Present, Some(player)) => player.absent = false,
            (Body::Disconnect, Some(player)) => {
                player.absent = true;
                add_or_cancel(&mut step.disconnects, &mut step.reconnects, seat);
            }
            (Body::Reconnect, Some(player)) => {
                player.absent = false;
                add_or_cancel(&mut step.reconnects, &mut step.disconnects, seat);
            }
            _ => {}
        }
    }

    /// Overwrites `out` with a snapshot.
    pub fn save(&mut self, out: &mut Vec<u8>) -> Result<(), Fault> {
        out.clear();
        put_varint(out, (self.players.len() as u64) << 1 | u64::from(self.over));
        for (&seat, player) in &self.players {
            put_varint(out, u64::from(seat) << 1 | u64::from(player.absent));
            put_varint(out, player.held.buttons);
            put_sized(out, player.held.data());
        }
        self.state.save(out)
    }

    pub fn load(&mut self, at: Tick, snapshot: &[u8]) -> Result<(), Fault> {
        let mut r = Reader(snapshot);
        self.at = at;
        self.load_players(&mut r).ok_or("the snapshot is damaged")?;
        self.state.load(r.0)
    }

    fn load_players(&mut self, r: &mut Reader) -> Option<()> {
        const LIMIT: u64 = (u16::MAX as u64) << 1;
        let head = r.varint(LIMIT)?;
        self.over = head & 1 == 1;
        self.players.clear();
        for _ in 0..head >> 1 {
            let seat = r.varint(LIMIT)?;
            let held = Controls::new(r.varint32()?, r.sized(MAX_CONTROLS)?).ok()?;
            self.players.insert((seat >> 1) as Seat, Player { absent: seat & 1 == 1, held, pressed: 0 });
        }
        Some(())
    }
}

/// Two opposite changes in one tick are none.
fn add_or_cancel(list: &mut Vec<Seat>, opposite: &mut Vec<Seat>, seat: Seat) {
    match opposite.iter().position(|other| *other == seat) {
        Some(i) => _ = opposite.remove(i),
        None => list.push(seat),
    }
}
