//! The client's copy of the game, under input replication.

use std::mem::take;

use super::Session;
use crate::error::{Code, Error, Result};
use crate::event::Event;
use crate::game::{NOBODY, Tick};
use crate::packing::Entry;
use crate::proto::{self, Phase};
use crate::render::Scene;
use crate::simulation::Simulation;
use crate::simulation::relay::Relay;
use crate::simulation::world::Fault;
use crate::time::Nanos;

/// The client's copy may fail on a wrong guess, and a Welcome cures that. The session ends once it has failed so often
/// where the zone has not, each time within so many ticks of the last.
const MAX_FAULTS: u32 = 3;
const FORGET_FAULTS: Tick = 250;

#[derive(Default)]
pub struct Replica {
    /// `None` if the client does not run the game, or the game has failed.
    pub sim: Option<Simulation>,
    /// Repeated until a Welcome heals it.
    pub desync: Option<proto::Desync>,
    /// The session cannot end in the middle of a frame, so the next flush ends it.
    pub failure: Option<Error>,
    viewed: Tick,
    /// How often the game has failed lately, and the last tick that counted.
    faults: u32,
    fault_at: Tick,
}

impl Session {
    pub(super) fn load_replica(&mut self, w: &proto::Welcome) -> Result<()> {
        (self.replica.desync, self.replica.viewed) = (None, 0);
        let old = self.replica.sim.take();
        // A spectator who is waiting out its delay has no snapshot yet.
        let Some(spec) = self.zone.spec.as_ref().filter(|spec| !spec.state_replication && !w.snapshot.is_empty())
        else {
            return Ok(());
        };
        let is_relay = spec.game == b"relay" && spec.game_version == b"1" && spec.game_hash.is_empty();
        let failed = |why: Fault| Error::new(Code::GameFailed, format!("the zone's state does not load: {why}"));
        let mut sim = match (old, &self.view.module) {
            (Some(sim), _) => sim,
            (None, Some(module)) => Simulation::new(module.new_state(spec, &self.view.setup).map_err(failed)?),
            (None, None) if is_relay => Simulation::new(Box::<Relay>::default()),
            (None, None) => return Ok(()),
        };
        sim.load(w.sealed, &w.snapshot).map_err(failed)?;
        if self.view.scene.is_some() {
            sim.watch(self.zone.seat).map_err(failed)?;
        }
        self.replica.sim = Some(sim);
        if is_relay && self.settings.relay_ticks {
            self.ticks.welcome(w, &mut self.events);
        }
        Ok(())
    }

    /// Begins to take tables from the simulation. A client that never draws is spared that.
    pub(super) fn watch(&mut self) {
        let (view, zone) = (&mut self.view, &self.zone);
        if let Some(sim) = self.replica.sim.as_mut().filter(|sim| view.scene.is_none() && sim.has_view()) {
            view.scene = Some(Scene::new(zone.config.tick, view.horizon, zone.seat, false));
            if let Err(fault) = sim.watch(zone.seat) {
                self.report_fault(self.zone.shown, fault);
            }
        }
    }

    /// Runs the simulation, with the actions that the zone has not shown yet as guesses.
    fn simulate<T>(&mut self, tick: Tick, f: impl FnOnce(&mut Simulation, &mut Self) -> Result<T, Fault>) -> Option<T> {
        let (mut sim, seat) = (self.replica.sim.take()?, self.zone.seat);
        let guesses = if self.zone.predicts() { self.actions.place(&self.zone) } else { &[] };
        sim.guess(guesses.iter().map(|action| Entry { tick: action.tick, seat, body: action.body.clone() }).collect());
        let result = f(&mut sim, self);
        sim.events.drain(..).for_each(|event| self.events.push(Event::Game(event)));
        self.replica.sim = Some(sim);
        result.map_err(|fault| self.report_fault(tick, fault)).ok()
    }

    /// Follows the zone's sealed tick, and checks its hash.
    pub(super) fn seal(&mut self, to: Tick, hash: Option<u32>) {
        self.zone.sealed = to;
        let own = self.simulate(to, |sim, session| {
            sim.seal(to, |step, snapshot| session.ticks.add(step, snapshot, &mut session.events))?;
            Ok((sim.sealed, sim.hash()))
        });
        if let Some((own, hash)) = own.zip(hash).filter(|_| self.replica.desync.is_none()) {
            self.counts.hashes_checked = self.counts.hashes_checked.wrapping_add(1);
            if own != (to, hash) {
                self.report_desync(to);
            }
        }
    }

    /// How many Welcomes the active connection has brought.
    pub(super) fn welcomes(&self) -> u32 {
        self.active.map_or(0, |id| self.conn(id).welcomes)
    }

    /// Reports a state that is not the zone's, which a new Welcome will replace.
    pub(super) fn report_desync(&mut self, tick: Tick) {
        if self.replica.desync.is_none() {
            self.replica.desync = Some(proto::Desync { tick, welcomes: self.welcomes(), reload: false });
            self.counts.desyncs += 1;
            self.events.push(Event::Desync(tick));
        }
    }

    /// If the game has failed here, it has in the zone too, and the match ends. Or else this copy had gone wrong.
    pub(super) fn report_fault(&mut self, tick: Tick, fault: Fault) {
        let welcomes = self.welcomes();
        self.replica.desync.get_or_insert(proto::Desync { tick, welcomes, reload: false });
        let r = &mut self.replica;
        r.sim = None;
        if tick.abs_diff(r.fault_at) > FORGET_FAULTS {
            r.faults = 0;
        } else if r.faults > 0 && self.zone.sealed < r.fault_at {
            return; // it may be the same fault, which the zone is about to have too
        }
        (r.faults, r.fault_at) = (r.faults + 1, tick);
        if r.faults >= MAX_FAULTS {
            r.failure = Some(Error::new(Code::GameFailed, format!("the game failed in tick {tick}: {fault}")));
        }
    }

    /// The tick to show: the one that an action issued now would go into. A client that has predicted a whole window
    /// ahead waits.
    pub(super) fn view_tick(&mut self, now: Nanos) -> Tick {
        let (stamp, zone) = (self.stamp(now), &self.zone);
        let Some(stamp) = stamp.filter(|_| !zone.closing && zone.predicts() && zone.phase() == Phase::Running) else {
            return zone.shown;
        };
        let ahead = zone.place(stamp).min(zone.shown + zone.config.horizon + zone.delay());
        self.replica.viewed = self.replica.viewed.max(ahead).max(zone.shown);
        self.replica.viewed
    }

    /// Runs the game up to the tick to show, and returns that.
    pub(super) fn predict(&mut self, now: Nanos) -> Option<Tick> {
        self.replica.sim.as_ref()?;
        self.stamp_all(now);
        let tick = self.view_tick(now);
        let undone = self.simulate(tick, |sim, _| sim.run(tick))?;
        self.counts.rollbacks = self.counts.rollbacks.wrapping_add((undone > 0).into());

        // The scene gets the others as far as the zone has shown, and the avatar beyond that.
        let (at, zone, sim) = (self.scene_time(now), &self.zone, self.replica.sim.as_mut()?);
        let predicts = take(&mut sim.stepped) && zone.predicts() && zone.seat != NOBODY;
        sim.tables.retain(|&tick, table| {
            if tick <= zone.shown && take(&mut table.fresh) {
                self.view.show(tick, at, table.objects.clone(), tick == zone.shown);
            }
            let is_recent = tick + 1 >= zone.shown;
            if let Some(scene) = self.view.scene.as_mut().filter(|_| is_recent && predicts) {
                scene.predict(tick, &table.objects);
            }
            is_recent
        });
        Some(tick)
    }

    /// How many ticks older than an action's own tick the player's picture of the others was.
    pub(super) fn rewind(&mut self, stamp: Nanos) -> u8 {
        let zone = &self.zone;
        match &mut self.view.scene {
            _ if zone.config.turns => 0,
            Some(scene) => {
                scene.set_lead(zone.lead(stamp));
                scene.rewind(stamp)
            }
            None if zone.predicts() => 0,
            None => zone.place(stamp).saturating_sub(zone.shown).min(255) as u8,
        }
    }
}
