//! One player's part in one match, over any number of connections and epochs. It does no I/O and reads no clock: its
//! caller gives it payloads and the time, and sends what it writes.

mod actions;
mod events;
mod gateway;
mod modules;
mod pacer;
mod replica;
mod steering;
mod ticks;
mod timing;
mod view;
mod welcome;
pub mod zone;

use std::collections::{BTreeMap, VecDeque};

use self::actions::Actions;
use self::events::KeyEvents;
pub use self::gateway::{Conn, ConnId};
pub use self::modules::ModuleRequest;
use self::modules::Modules;
use self::replica::Replica;
use self::steering::Steering;
use self::ticks::TickLog;
use self::timing::MatchClock;
pub use self::view::Picture;
use self::view::View;
use self::zone::{MAX_LEAP, MAX_TICK, Zone};
use crate::error::{Code, Error, Result};
use crate::event::{EventQueue, MAX_BACKLOG};
use crate::game::MoveFn;
use crate::packing::parse_entries;
use crate::proto::{self, Phase, notice::Body};
use crate::time::{Nanos, from_micros};

#[derive(Default)]
pub struct Settings {
    /// The names and versions of the games that the client can play. With none, it is not checked.
    pub games: Vec<(String, String)>,
    pub move_fn: Option<MoveFn>,
    pub use_modules: bool,
    pub relay_ticks: bool,
    pub rematch_wait: Nanos,
}

#[derive(Default)]
pub struct Counts {
    pub rollbacks: u32,
    pub hashes_checked: u32,
    pub desyncs: u32,
    pub rematches: u32,
}

#[derive(Default)]
pub struct Session {
    pub events: EventQueue,
    /// Why the session is over.
    pub ended: Option<Error>,
    /// Unused connect tokens, less their trailing zeroes.
    pub spares: VecDeque<Vec<u8>>,
    /// The active connection's gateway has asked the player to go elsewhere.
    pub should_move: bool,
    /// The connection that brought the latest Welcome. Any older one can be closed.
    pub active: Option<ConnId>,
    pub counts: Counts,
    pub zone: Zone,
    pub actions: Actions,
    pub view: View,

    id: u64,
    settings: Settings,
    conns: BTreeMap<ConnId, Conn>,
    opened: ConnId,
    clock: MatchClock,
    key_events: KeyEvents,
    replica: Replica,
    steering: Steering,
    ticks: TickLog,
    modules: Modules,
}

impl Session {
    /// The id must be random, and not zero.
    pub fn new(id: u64, settings: Settings) -> Self {
        Self { id, settings, ..Self::default() }
    }

    /// Gives the seat up. The session ends once that is final.
    pub fn leave(&mut self) {
        self.actions.leaving = true;
        if self.ended.is_none() {
            self.ended = self.zone.intermission.clone(); // between two matches there is no seat
        }
    }

    /// Ends the session from this side. The fate of what is not final stays unknown.
    pub fn abandon(&mut self, why: Error) {
        self.end(why, false);
    }

    /// Consents to the open tick of a turn-based match.
    pub fn end_turn(&mut self) {
        self.zone.turn = self.zone.shown + 1;
    }

    fn end(&mut self, why: Error, settled: bool) {
        if self.ended.is_none() {
            self.ended = Some(why);
            self.abandon_actions(settled);
        }
    }

    fn check_backlog(&mut self) {
        if self.events.overflows() {
            self.abandon(Error::new(Code::Overflow, format!("over {MAX_BACKLOG} events are waiting to be polled")));
        }
    }

    /// Whether a later connection is in use.
    fn is_superseded(&self, id: ConnId) -> bool {
        Some(id) < self.active
    }

    fn update(&mut self, now: Nanos, id: ConnId, mut update: proto::Update) -> Result<()> {
        let is_active = self.active == Some(id);
        match update.notice.take().map(|notice| notice.body) {
            None if is_active && !self.zone.closing => self.frame(now, id, update)?,
            Some(Some(Body::Welcome(welcome))) => self.welcome(now, id, welcome)?,
            Some(Some(Body::Departure(welcome))) => self.leave_zone(now, id, welcome),
            Some(Some(Body::Module(chunk))) => self.take_chunk(id, chunk)?,
            Some(Some(Body::Relayed(relayed))) => self.take_relayed(id, relayed),
            Some(Some(Body::Intermission(refusal))) => self.begin_intermission(id, &refusal),
            Some(Some(Body::Refusal(refusal))) => {
                self.conn_mut(id).refused = true;
                let why = Error::from_refusal(&refusal);
                // A node that is full refuses a connection, and not the session, if there is another to stay on.
                if self.active.is_none() || why.code != Code::Full {
                    let settled = why.code == Code::Removed
                        || why.code == Code::WrongGame && self.zone.closing
                        || self.zone.phase() == Phase::Ended;
                    self.end(why, is_active && settled);
                }
            }
            // They also come on a new connection, which is waiting for its Welcome.
            Some(Some(Body::Spares(spares))) if !self.is_superseded(id) => {
                self.spares = spares.tokens.into();
                self.should_move |= is_active && spares.r#move;
            }
            _ => {}
        }
        Ok(())
    }

    fn frame(&mut self, now: Nanos, id: ConnId, frame: proto::Update) -> Result<()> {
        let (was_shown, was_sealed) = (self.zone.shown, self.zone.sealed);
        let advance = frame.skipped.wrapping_add(1) as u32;
        let shown = was_shown.wrapping_add(advance);
        let sealed = shown.wrapping_sub(frame.unsealed);
        if advance > MAX_LEAP || shown > MAX_TICK || frame.unsealed > MAX_LEAP.min(shown) || sealed < was_sealed {
            return Err(Error::invalid(format!(
                "a frame has shown {shown} and sealed {sealed}, after {was_shown} and {was_sealed}"
            )));
        }
        self.zone.shown = shown;
        if let Some(status) = frame.status {
            self.zone.status = status;
            self.conn_mut(id).origin = from_micros(frame.origin);
        }
        self.add_entries(now, &frame.entries)?;
        self.seal(sealed, frame.hash);
        if let Some(unfinal) = frame.unfinal {
            self.zone.last_final = shown.saturating_sub(unfinal);
        }
        if !self.zone.replicates_state() {
            self.arrived(now, id, shown);
        }
        self.finish_frame(now, frame.events);
        Ok(())
    }

    fn add_entries(&mut self, now: Nanos, packed: &[u8]) -> Result<()> {
        let entries = parse_entries(self.zone.shown, packed);
        for entry in entries.ok_or_else(|| Error::invalid("the gateway sent malformed entries"))? {
            if entry.tick <= self.zone.sealed {
                return Err(Error::invalid(format!("an entry for tick {} came after that was sealed", entry.tick)));
            }
            if entry.seat == self.zone.seat {
                self.match_entry(now, &entry);
            }
            self.replica.add(entry);
        }
        Ok(())
    }

    fn finish_frame(&mut self, now: Nanos, events: Vec<proto::Event>) {
        self.settle_actions();
        self.actions.steered = false;
        self.run_relay(now);
        self.ticks.forget_before(self.zone.last_final);
        let zone = self.zone.name().to_vec();
        self.take_events(&zone, events);
    }

    /// Takes the end of the match, on a connection that stays for a rematch.
    fn begin_intermission(&mut self, id: ConnId, refusal: &proto::Refusal) {
        if self.is_superseded(id) {
            return;
        }
        let (why, is_active) = (Error::from_refusal(refusal), self.active == Some(id));
        let settled = is_active && self.zone.phase() == Phase::Ended;
        if self.zone.spec.is_none() || self.actions.leaving {
            return self.end(why, settled);
        }
        if self.zone.phase() != Phase::Ended {
            self.zone.status = proto::Status { phase: Phase::Ended.into(), ..Default::default() };
        }
        self.should_move &= is_active;
        self.zone.intermission = Some(Error { code: Code::Ended, ..why });
        (self.zone.closing, self.active) = (true, Some(id));
        self.abandon_actions(settled);
    }
}
