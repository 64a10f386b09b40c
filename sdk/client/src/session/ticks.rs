//! Tells a game that simulates itself over `relay` of each sealed tick, across reconnections and failovers.

use std::collections::BTreeMap;

use crate::event::{Event, EventQueue, MAX_BACKLOG};
use crate::game::{NOBODY, Step, Tick};
use crate::packing::parse_entries;
use crate::proto;
use crate::simulation::Simulation;
use crate::simulation::relay::Relay;

/// The longest stretch that is kept or caught up on. The queue of events must have room for it.
const MAX_TICKS: usize = MAX_BACKLOG * 3 / 4;
/// TypeScript clients speak to each other in commands that begin so, and that a game never sees.
const RESERVED: &[u8] = b"\xfftm";

pub fn hide_reserved(step: &mut Step) {
    step.commands.retain(|c| c.key || c.seat == NOBODY || !c.data.starts_with(RESERVED));
}

/// The snapshot after each tick that the game has been told of, from the final one on. A snapshot holds a hash of all
/// the history, so two that are equal have the same ticks behind them. It is empty while the game is told nothing.
#[derive(Default)]
pub struct TickLog(BTreeMap<Tick, Vec<u8>>);

impl TickLog {
    /// The first tick that a new connection's Welcome should bring, or 0 for none.
    pub fn history_from(&self) -> Tick {
        self.0.first_key_value().map_or(0, |(tick, _)| tick + 1)
    }

    pub fn forget_before(&mut self, last_final: Tick) {
        while self.0.len() > MAX_TICKS || self.0.len() > 1 && self.history_from() <= last_final {
            self.0.pop_first();
        }
    }

    pub fn add(&mut self, mut step: Step, snapshot: &[u8], events: &mut EventQueue) {
        if !self.0.is_empty() {
            self.0.insert(step.tick, snapshot.to_vec());
            hide_reserved(&mut step);
            events.push(Event::Tick(step));
        }
    }

    /// Brings the game from the last tick that it was told of to the Welcome's.
    pub fn welcome(&mut self, w: &proto::Welcome, events: &mut EventQueue) {
        let Some((mut common, mut ticks)) = self.replay(w) else {
            if w.sealed > 0 || !self.0.is_empty() {
                events.push(Event::Gap(w.sealed));
            }
            self.0 = BTreeMap::from([(w.sealed, w.snapshot.clone())]);
            return;
        };
        let told = ticks.iter().take_while(|(step, snapshot)| self.0.get(&step.tick) == Some(snapshot)).count();
        common += told as Tick;
        if !self.0.split_off(&(common + 1)).is_empty() {
            events.push(Event::Rewind(common));
        }
        ticks.drain(told..).for_each(|(step, snapshot)| self.add(step, &snapshot, events));
    }

    /// Runs the Welcome's history from a known tick. It returns that tick and the later ones, if they lead to the
    /// Welcome's snapshot.
    #[allow(clippy::type_complexity)]
    fn replay(&self, w: &proto::Welcome) -> Option<(Tick, Vec<(Step, Vec<u8>)>)> {
        let oldest = *self.0.first_key_value()?.0;
        let from = w.history.as_ref().map_or(w.sealed, |history| history.from.saturating_sub(1).max(oldest));
        w.sealed.checked_sub(from).filter(|count| *count as usize <= MAX_TICKS)?;
        let (start, mut sim) = (self.0.get(&from)?, Simulation::new(Box::<Relay>::default(), NOBODY));
        sim.load(from, start).ok()?;
        let entries = parse_entries(w.sealed, w.history.as_ref().map_or(&[], |history| &history.entries))?;
        entries.into_iter().filter(|entry| entry.tick > from).for_each(|entry| sim.add(entry));
        let mut ticks = Vec::new();
        sim.seal(w.sealed, |step, snapshot| ticks.push((step, snapshot.to_vec()))).ok()?;
        (*ticks.last().map_or(start, |(_, snapshot)| snapshot) == w.snapshot).then_some((from, ticks))
    }
}
