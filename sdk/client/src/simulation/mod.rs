//! Executes a zone's history, and rolls back when late entries change ticks that it has already run.

pub mod relay;
pub mod runner;
pub mod world;

use std::collections::{BTreeMap, VecDeque};
use std::mem::take;

use xxhash_rust::xxh64::xxh64;

use self::world::{Fault, State, World};
use crate::event::GameEvent;
use crate::game::{Globals, Object, Seat, Step, Tick};
use crate::packing::{Body, Entry};

const CLEAN: Tick = Tick::MAX;

/// One unsealed tick.
#[derive(Default)]
struct Slot {
    entries: Vec<Entry>,
    /// Of its latest execution.
    step: Step,
    snapshot: Vec<u8>,
    /// The kind and seat of the cosmetic events of all its executions.
    emitted: Vec<(String, Seat)>,
}

/// The entities after the latest execution of a tick.
#[derive(Clone)]
pub struct Table {
    pub objects: Vec<Object>,
    /// The scene lacks it.
    pub fresh: bool,
}

pub struct Simulation {
    pub sealed: Tick,
    /// Each cosmetic event once, however often its tick is executed.
    events: Vec<GameEvent>,
    tables: BTreeMap<Tick, Table>,
    /// Some tables have changed.
    stepped: bool,
    world: World,
    /// The state at `sealed`, and whether the game is over there.
    snapshot: Vec<u8>,
    over: bool,
    /// The ticks after `sealed`.
    slots: VecDeque<Slot>,
    guesses: Vec<Entry>,
    /// The earliest tick whose entries have changed since the last run.
    dirty: Tick,
    /// How many ticks have been rolled back since the last run.
    undone: u32,
    /// The tick that has an end, if one has been added.
    last: Option<Tick>,
    /// Whose view the tables are.
    viewer: Seat,
    globals: Option<Globals>,
}

impl Simulation {
    /// It needs a `load` before anything else.
    pub fn new(state: Box<dyn State>, viewer: Seat) -> Self {
        Self {
            sealed: 0,
            events: Vec::new(),
            tables: BTreeMap::new(),
            stepped: false,
            world: World::new(state),
            snapshot: Vec::new(),
            over: false,
            slots: VecDeque::new(),
            guesses: Vec::new(),
            dirty: CLEAN,
            undone: 0,
            last: None,
            viewer,
            globals: None,
        }
    }

    /// Discards all state, and continues from the snapshot of a sealed tick.
    pub fn load(&mut self, at: Tick, snapshot: &[u8]) -> Result<(), Fault> {
        self.slots.clear();
        self.guesses.clear();
        self.tables.clear();
        (self.sealed, self.snapshot, self.dirty, self.last) = (at, snapshot.to_vec(), CLEAN, None);
        self.world.load(at, snapshot)?;
        self.over = self.world.over;
        self.observe()
    }

    fn observe(&mut self) -> Result<(), Fault> {
        self.globals = None;
        if self.world.state.has_view() {
            self.tables.insert(self.world.at, Table { objects: self.world.state.view(self.viewer)?, fresh: true });
            self.stepped = true;
        }
        Ok(())
    }

    /// Hands over the tables, unless there is nothing new. It keeps a copy of those from the tick before `shown`.
    pub fn take_tables(&mut self, shown: Tick) -> BTreeMap<Tick, Table> {
        if !take(&mut self.stepped) && !self.tables.range(..=shown).any(|(_, table)| table.fresh) {
            return BTreeMap::new();
        }
        let recent = self.tables.range(shown.saturating_sub(1)..);
        let recent = recent.map(|(&tick, table)| (tick, Table { fresh: table.fresh && tick > shown, ..table.clone() }));
        let recent = recent.collect();
        std::mem::replace(&mut self.tables, recent)
    }

    /// The steps after the sealed one, up to a tick that has been run.
    pub fn unsealed_steps(&self, to: Tick) -> impl Iterator<Item = &Step> {
        self.slots.iter().take(to.min(self.world.at).saturating_sub(self.sealed) as usize).map(|slot| &slot.step)
    }

    /// Those of the last tick that was run.
    pub fn globals(&mut self) -> Result<Globals, Fault> {
        match self.globals {
            Some(known) => Ok(known),
            None => Ok(*self.globals.insert(self.world.state.globals()?)),
        }
    }

    /// The hash of the state at `sealed`.
    pub fn hash(&self) -> u32 {
        xxh64(&self.snapshot, 0) as u32
    }

    fn slot(&mut self, tick: Tick) -> usize {
        let i = (tick - self.sealed - 1) as usize;
        self.slots.resize_with(self.slots.len().max(i + 1), Slot::default);
        i
    }

    /// Puts an entry into the history. Its tick must not be sealed.
    pub fn add(&mut self, entry: Entry) {
        if self.over {
            return;
        }
        match self.guesses.iter().position(|guess| guess.seat == entry.seat) {
            Some(i) if self.guesses[i] == entry => _ = self.guesses.remove(i),
            _ if matches!(entry.body, Body::Dropped(_)) => {}
            _ => self.dirty = self.dirty.min(entry.tick),
        }
        if entry.body == Body::End {
            self.last = Some(entry.tick);
        }
        let i = self.slot(entry.tick);
        self.slots[i].entries.push(entry);
    }

    /// Replaces the entries that the zone is expected to add, in order. A guess that comes true costs no rollback.
    pub fn guess(&mut self, guesses: Vec<Entry>) {
        let same = guesses.iter().zip(&self.guesses).take_while(|(new, old)| new == old).count();
        for changed in [guesses.get(same), self.guesses.get(same)].into_iter().flatten() {
            self.dirty = self.dirty.min(changed.tick);
        }
        self.guesses = guesses;
    }

    /// Brings the state up to a tick, and returns how many ticks were rolled back.
    pub fn run(&mut self, to: Tick) -> Result<u32, Fault> {
        if !self.over {
            self.reach(to)?;
        }
        Ok(take(&mut self.undone))
    }

    /// Seals the ticks up to one, or up to the game's last, and passes on the step and the snapshot of each.
    pub fn seal(&mut self, to: Tick, mut each: impl FnMut(Step, &[u8])) -> Result<(), Fault> {
        while self.sealed < to && !self.over {
            let tick = self.sealed + 1;
            if self.dirty <= tick || self.world.at < tick {
                self.reach(tick)?;
            }
            let slot = self.slots.pop_front().expect("the tick has been run");
            // A snapshot's first bit says that the game is over.
            (self.sealed, self.over, self.snapshot) = (tick, slot.snapshot[0] & 1 == 1, slot.snapshot);
            each(slot.step, &self.snapshot);
        }
        Ok(())
    }

    /// Rolls back once, however many entries were late.
    fn reach(&mut self, to: Tick) -> Result<(), Fault> {
        let back = self.dirty.saturating_sub(1).max(self.sealed);
        if back < self.world.at {
            self.undone = self.undone.max(self.world.at - back);
            let slot = (back - self.sealed).checked_sub(1).map(|i| &self.slots[i as usize]);
            self.world.load(back, slot.map_or(&self.snapshot, |slot| &slot.snapshot))?;
            self.globals = None;
        }
        self.dirty = CLEAN;
        while self.world.at < to {
            self.step()?;
        }
        Ok(())
    }

    fn step(&mut self) -> Result<(), Fault> {
        let tick = self.world.at + 1;
        let i = self.slot(tick);
        let slot = &mut self.slots[i];
        if self.world.over || self.last.is_some_and(|last| tick > last) {
            (self.world.at, slot.step) = (tick, Step { tick, ..Step::default() }); // a client may predict beyond the end
        } else {
            let guesses = self.guesses.iter().filter(|guess| guess.tick == tick);
            let (step, events) = self.world.advance(slot.entries.iter().chain(guesses))?;
            slot.step = step;
            // The data is left out of the comparison: a rollback that moves a shot by a little has not fired another.
            let mut earlier = slot.emitted.clone();
            for event in events {
                match earlier.iter().position(|(kind, seat)| *kind == event.kind && *seat == event.seat) {
                    Some(i) => _ = earlier.swap_remove(i),
                    None => {
                        slot.emitted.push((event.kind.clone(), event.seat));
                        self.events.push(event);
                    }
                }
            }
        }
        self.world.save(&mut slot.snapshot)?;
        self.observe()
    }
}
