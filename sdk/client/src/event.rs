//! What a client tells its game.

use std::collections::VecDeque;

use crate::bytes::text;
use crate::game::Step;
use crate::proto;

/// The backlog past which cosmetic events are skipped.
const MAX_COSMETIC: usize = 1 << 10;
/// The backlog past which the client ends, as nothing else may be skipped.
pub(crate) const MAX_BACKLOG: usize = 1 << 14;

/// Something that has happened. Events come in order.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// The player has the match's state for the first time. The match may not have started.
    Connected,
    /// The player's zone, its level or its public options are new.
    Setup,
    /// A key event or a cosmetic one.
    Game(GameEvent),
    /// What has become of an action. Each has exactly one outcome.
    Outcome(Outcome),
    /// The client's state differed from the zone's at this tick. It reloads the state by itself.
    Desync(u32),
    /// The client goes on in a rematch, with its controls released.
    Rematch,
    /// The next sealed tick of a `relay` match.
    Tick(Step),
    /// A failover has undone the ticks of a `relay` match after this one, which is never before the final one.
    Rewind(u32),
    /// The ticks of a `relay` match up to this one cannot be had, so the game needs its state from another player.
    Gap(u32),
}

/// An event of the game, or of tickmesh.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GameEvent {
    /// Counts the zone's key events from 1, with gaps. It is 0 in a cosmetic event, which a rollback may undo.
    pub seq: u64,
    /// The tick in which it happened.
    pub tick: u32,
    /// The game's name for it, or `ended` or `cheat`.
    pub kind: String,
    /// The seat that it concerns, or 65535.
    pub seat: u16,
    /// The name of that seat's player, in a key event.
    pub player: String,
    /// In the game's own encoding.
    pub data: Vec<u8>,
    /// A fixed word, in `ended` and `cheat`.
    pub reason: String,
    /// A sentence, in `ended` and `cheat`.
    pub detail: String,
    /// Where a key event happened, in a match of many zones.
    pub zone: String,
    /// The game has addressed it to some players only.
    pub private: bool,
    /// The team that it is addressed to, if any.
    pub team: String,
}

impl GameEvent {
    pub(crate) fn from_wire(e: proto::Event) -> Self {
        Self {
            seq: e.seq,
            tick: e.tick,
            kind: text(&e.kind),
            seat: e.seat as u16,
            player: text(&e.player),
            data: e.data,
            reason: text(&e.reason),
            detail: text(&e.detail),
            zone: text(&e.zone),
            private: e.to.is_some(),
            team: e.to.map(|to| text(&to.team)).unwrap_or_default(),
        }
    }
}

/// Whether an action was executed.
#[repr(i32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It was executed, and that survives the loss of a node.
    Final = 0,
    /// It was dropped, because it missed its tick in a match that does not defer actions.
    Late = 1,
    /// It was dropped, because it was held up for too long.
    Stale = 2,
    /// It was dropped, because the match or the player's part in it ended first.
    Ended = 3,
    /// The client ended before it could find out.
    Unknown = 4,
}

/// The result of an action.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// The id that the action was given.
    pub action: u64,
    /// Whether it was executed.
    pub fate: Fate,
    /// The tick in which a final action was executed.
    pub tick: u32,
}

/// The events that have not been polled. Changes of the controls that were merged share one item.
#[derive(Default)]
pub(crate) struct EventQueue(VecDeque<(Event, u64)>);

impl EventQueue {
    pub fn push(&mut self, event: Event) {
        let cosmetic = matches!(event, Event::Game(GameEvent { seq: 0, .. }));
        if !cosmetic || self.0.len() < MAX_COSMETIC {
            self.0.push_back((event, 1));
        }
    }

    pub fn push_outcomes(&mut self, first: Outcome, count: u64) {
        if count > 0 {
            self.0.push_back((Event::Outcome(first), count));
        }
    }

    pub fn pop(&mut self) -> Option<Event> {
        if let Some((Event::Outcome(outcome), count @ 2..)) = self.0.front_mut() {
            let first = *outcome;
            outcome.action += 1;
            *count -= 1;
            return Some(Event::Outcome(first));
        }
        self.0.pop_front().map(|(event, _)| event)
    }

    pub fn overflows(&self) -> bool {
        self.0.len() > MAX_BACKLOG
    }
}
