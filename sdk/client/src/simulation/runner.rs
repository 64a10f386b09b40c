//! Runs the client's copy of the game apart from the session, so that a costly rollback holds up nothing else.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;

use super::relay::Relay;
use super::world::{Fault, State};
use super::{Simulation, Table};
use crate::event::GameEvent;
use crate::game::{Globals, Seat, Setup, Step, Tick};
use crate::module::Module;
use crate::packing::Entry;
use crate::proto;

/// What a copy of the game is made from.
pub enum Rules {
    Relay,
    Module(Arc<Module>, Box<proto::Spec>, Arc<Setup>),
}

/// The state of a Welcome. The copy is made anew unless the rules are the same allocation as before.
pub struct Load {
    pub rules: Arc<Rules>,
    pub seat: Seat,
    pub at: Tick,
    pub snapshot: Vec<u8>,
}

/// A change of the history.
pub enum Change {
    Add(Entry),
    Seal { to: Tick, hash: Option<u32>, guesses: Vec<Entry> },
}

/// All that has happened since the last job, and the tick to predict.
pub struct Job {
    pub load: Option<Load>,
    pub changes: Vec<Change>,
    pub guesses: Vec<Entry>,
    pub to: Tick,
    pub shown: Tick,
}

pub enum Failure {
    Load(Fault),
    Tick(Tick, Fault),
}

/// The results of a job.
#[derive(Default)]
pub struct Output {
    /// Each of the zone's hashes: its tick, and whether the copy has the same.
    pub hashes: Vec<(Tick, bool)>,
    pub events: Vec<GameEvent>,
    pub rolled_back: bool,
    /// Those that have changed, and all from the tick before the shown one.
    pub tables: BTreeMap<Tick, Table>,
    pub globals: Globals,
    /// Under `relay`: the steps that were sealed, each with its snapshot, and those that were predicted after them.
    pub sealed: Vec<(Step, Vec<u8>)>,
    pub predicted: Vec<Step>,
    pub failure: Option<Failure>,
}

/// It has no copy after a failure, until the next load.
#[derive(Default)]
pub struct Runner(Option<(Arc<Rules>, Simulation)>);

impl Runner {
    pub fn run(&mut self, job: Job) -> Output {
        let mut output = Output::default();
        if let Err(failure) = self.try_run(job, &mut output) {
            (self.0, output.failure) = (None, Some(failure));
        }
        output
    }

    fn try_run(&mut self, job: Job, output: &mut Output) -> Result<(), Failure> {
        job.load.map_or(Ok(()), |load| self.load(load)).map_err(Failure::Load)?;
        let Some((rules, sim)) = &mut self.0 else { return Ok(()) };
        let is_relay = matches!(**rules, Rules::Relay);
        for change in job.changes {
            match change {
                Change::Add(entry) => sim.add(entry),
                Change::Seal { to, hash, guesses } => {
                    sim.guess(guesses);
                    let keep =
                        |step, snapshot: &[u8]| output.sealed.extend(is_relay.then(|| (step, snapshot.to_vec())));
                    sim.seal(to, keep).map_err(|fault| Failure::Tick(to, fault))?;
                    output.hashes.extend(hash.map(|hash| (to, (sim.sealed, sim.hash()) == (to, hash))));
                }
            }
        }
        let failed = |fault| Failure::Tick(job.to, fault);
        sim.guess(job.guesses);
        output.rolled_back = sim.run(job.to).map_err(failed)? > 0;
        (output.globals, output.events) = (sim.globals().map_err(failed)?, take(&mut sim.events));
        output.tables = sim.take_tables(job.shown);
        if is_relay {
            output.predicted = sim.unsealed_steps(job.to).cloned().collect();
        }
        Ok(())
    }

    fn load(&mut self, Load { rules, seat, at, snapshot }: Load) -> Result<(), Fault> {
        let mut sim = match self.0.take().filter(|(old, _)| Arc::ptr_eq(old, &rules)) {
            Some((_, sim)) => sim,
            None => {
                let state: Box<dyn State> = match &*rules {
                    Rules::Relay => Box::<Relay>::default(),
                    Rules::Module(module, spec, setup) => module.new_state(spec, setup)?,
                };
                Simulation::new(state, seat)
            }
        };
        sim.load(at, &snapshot)?;
        self.0 = Some((rules, sim));
        Ok(())
    }
}
