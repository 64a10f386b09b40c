//! The client's copy of the game, under input replication. The session collects the history's changes, and its caller
//! runs them as jobs, one at a time. Only `relay`, which costs nothing, runs at once.

use std::mem::take;
use std::sync::Arc;

use super::Session;
use crate::error::{Code, Error};
use crate::event::Event;
use crate::game::{NOBODY, Step, Tick};
use crate::packing::Entry;
use crate::proto::{self, Phase};
use crate::render::Scene;
use crate::simulation::runner::{Change, Failure, Job, Load, Output, Rules, Runner};
use crate::simulation::world::Fault;
use crate::time::{MS, Nanos};

/// The client's copy may fail on a wrong guess, and a Welcome cures that. The session ends once it has failed so often
/// where the zone has not, each time within so many ticks of the last.
const MAX_FAULTS: u32 = 3;
const FORGET_FAULTS: Tick = 250;
/// A copy that is so many frames behind starts again from a Welcome.
const MAX_FRAMES_BEHIND: u32 = 250;
/// A tick is predicted so long before it is drawn, since no frame waits for it.
const HEAD_START: Nanos = 8 * MS;

/// How far a job goes.
#[derive(Clone, Copy, Default)]
pub struct Reach {
    pub tick: Tick,
    /// The id of the last action that it includes.
    pub action: u64,
    shown: Tick,
}

#[derive(Default)]
pub struct Replica {
    /// Repeated until a Welcome heals it.
    pub desync: Option<proto::Desync>,
    /// Of the last job that has finished. `None` if the client does not run the game, or the game has failed.
    pub reached: Option<Reach>,
    /// The unsealed steps of `relay`.
    pub predicted: Vec<Step>,
    /// `None` until the zone's game has been chosen.
    pub rules: Option<Arc<Rules>>,
    is_running: bool,
    /// What the next job takes.
    load: Option<Load>,
    changes: Vec<Change>,
    frames: u32,
    /// Of the job that is out, unless its results are of no use any more.
    out: Option<Reach>,
    relay: Runner,
    viewed: Tick,
    /// How often the game has failed lately, and the last tick that counted.
    faults: u32,
    fault_at: Tick,
}

impl Replica {
    fn stop(&mut self) {
        (self.is_running, self.load, self.frames, self.out, self.reached) = (false, None, 0, None, None);
        self.changes.clear();
        self.predicted.clear();
    }

    fn is_relay(&self) -> bool {
        matches!(self.rules.as_deref(), Some(Rules::Relay))
    }

    pub fn add(&mut self, entry: Entry) {
        self.changes.extend(self.is_running.then_some(Change::Add(entry)));
    }
}

impl Session {
    pub(super) fn load_replica(&mut self, w: &proto::Welcome) {
        let r = &mut self.replica;
        r.stop();
        (r.desync, r.viewed) = (None, 0);
        // A spectator who is waiting out its delay has no snapshot yet.
        let Some(spec) = self.zone.spec.as_ref().filter(|spec| !spec.state_replication && !w.snapshot.is_empty())
        else {
            return;
        };
        let rules = match (&r.rules, &self.view.module) {
            (Some(rules), _) => rules.clone(),
            (None, Some(module)) => Rules::Module(module.clone(), spec.clone().into(), self.view.setup.clone()).into(),
            _ if spec.game == b"relay" && spec.game_version == b"1" && spec.game_hash.is_empty() => Rules::Relay.into(),
            _ => return,
        };
        r.load = Some(Load { rules: rules.clone(), seat: self.zone.seat, at: w.sealed, snapshot: w.snapshot.clone() });
        (r.rules, r.is_running) = (Some(rules), true);
        if r.is_relay() && self.settings.relay_ticks {
            self.ticks.welcome(w, &mut self.events);
        }
    }

    /// The actions that the zone has not shown yet, in the ticks where it is expected to put them.
    fn guesses(&mut self) -> Vec<Entry> {
        let (actions, seat) = (if self.zone.predicts() { self.actions.place(&self.zone) } else { &[] }, self.zone.seat);
        actions.iter().map(|action| Entry { tick: action.tick, seat, body: action.body.clone() }).collect()
    }

    /// Follows the zone's sealed tick, whose hash is to be checked.
    pub(super) fn seal(&mut self, to: Tick, hash: Option<u32>) {
        self.zone.sealed = to;
        if self.replica.frames == MAX_FRAMES_BEHIND {
            self.replica.stop();
            self.replica.desync = Some(proto::Desync { tick: 0, welcomes: self.welcomes(), reload: true });
        } else if self.replica.is_running {
            let guesses = self.guesses();
            self.replica.changes.push(Change::Seal { to, hash, guesses });
            self.replica.frames += 1;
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
    fn report_fault(&mut self, tick: Tick, fault: Fault) {
        let welcomes = self.welcomes();
        self.replica.desync.get_or_insert(proto::Desync { tick, welcomes, reload: false });
        let r = &mut self.replica;
        r.stop();
        if tick.abs_diff(r.fault_at) > FORGET_FAULTS {
            r.faults = 0;
        } else if r.faults > 0 && self.zone.sealed < r.fault_at {
            return; // it may be the same fault, which the zone is about to have too
        }
        (r.faults, r.fault_at) = (r.faults + 1, tick);
        if r.faults >= MAX_FAULTS {
            self.abandon(Error::new(Code::GameFailed, format!("the game failed in tick {tick}: {fault}")));
        }
    }

    /// The tick to show: the one that an action issued so long from now would go into. A client that has predicted a
    /// whole window ahead waits.
    pub(super) fn view_tick(&mut self, now: Nanos, later: Nanos) -> Tick {
        let (stamp, zone) = (self.stamp(now), &self.zone);
        let Some(stamp) = stamp.filter(|_| !zone.closing && zone.predicts() && zone.phase() == Phase::Running) else {
            return zone.shown;
        };
        let ahead = zone.place(stamp + later).min(zone.shown + zone.config.horizon + zone.delay());
        self.replica.viewed = self.replica.viewed.max(ahead).max(zone.shown);
        self.replica.viewed
    }

    fn head_start(&self) -> Nanos {
        if self.replica.is_relay() || self.zone.config.turns { 0 } else { HEAD_START }
    }

    /// Whether a frame or an action has given `take_job` something to do.
    pub fn has_job(&self) -> bool {
        self.replica.is_running && !self.replica.is_relay() && !self.actions.steered
    }

    /// How long it is until `take_job` has another tick to predict, if nothing else happens.
    pub fn next_job_in(&mut self, now: Nanos) -> Option<Nanos> {
        let (tick, predicts) = (self.zone.config.tick, !self.replica.is_relay() && self.zone.predicts());
        let stamp = self.stamp(now).filter(|_| self.replica.is_running && predicts)?;
        Some(tick - (stamp + self.head_start()).rem_euclid(tick))
    }

    /// Give the job to a `Runner`, always the same one, and its output to `finish_job`.
    pub fn take_job(&mut self, now: Nanos) -> Option<Job> {
        if self.replica.is_relay() { None } else { self.next_job(now) }
    }

    pub(super) fn run_relay(&mut self, now: Nanos) {
        if let Some(job) = self.replica.is_relay().then(|| self.next_job(now)).flatten() {
            let output = self.replica.relay.run(job);
            self.finish_job(now, output);
        }
    }

    fn next_job(&mut self, now: Nanos) -> Option<Job> {
        if !self.replica.is_running {
            return None;
        }
        self.stamp_all(now);
        let (to, shown) = (self.view_tick(now, self.head_start()), self.zone.shown);
        let is_known = std::mem::replace(&mut self.actions.steered, true);
        if is_known && self.replica.reached.is_some_and(|reached| reached.tick == to) {
            return None;
        }
        let (guesses, r) = (self.guesses(), &mut self.replica);
        (r.out, r.frames) = (Some(Reach { tick: to, action: self.actions.last_id, shown }), 0);
        Some(Job { load: r.load.take(), changes: take(&mut r.changes), guesses, to, shown })
    }

    pub fn finish_job(&mut self, now: Nanos, output: Output) {
        let Some(reach) = self.replica.out.take() else { return };
        for (step, snapshot) in output.sealed {
            self.ticks.add(step, &snapshot, &mut self.events);
        }
        for (tick, agrees) in output.hashes {
            if self.replica.desync.is_none() {
                self.counts.hashes_checked = self.counts.hashes_checked.wrapping_add(1);
                if !agrees {
                    self.report_desync(tick);
                }
            }
        }
        match output.failure {
            // Another connection would only repeat it.
            Some(Failure::Load(why)) => {
                self.replica.stop();
                return self.abandon(Error::new(Code::GameFailed, format!("the zone's state does not load: {why}")));
            }
            Some(Failure::Tick(tick, fault)) => return self.report_fault(tick, fault),
            None => {}
        }
        output.events.into_iter().for_each(|event| self.events.push(Event::Game(event)));
        self.counts.rollbacks = self.counts.rollbacks.wrapping_add(output.rolled_back.into());
        (self.replica.reached, self.view.globals) = (Some(reach), output.globals);
        if self.settings.relay_ticks {
            self.replica.predicted = output.predicted;
            self.replica.predicted.iter_mut().for_each(super::ticks::hide_reserved);
        }

        // The scene gets the others as far as the zone has shown, and the avatar beyond that.
        let (at, zone, view) = (self.scene_time(now), &self.zone, &mut self.view);
        for (tick, table) in output.tables {
            let scene = view.scene.get_or_insert_with(|| {
                Scene::new(zone.config.tick, view.horizon, zone.seat, false)
                    .timed(zone.predicts() && !zone.config.rolls_back, false)
            });
            if tick + 1 >= reach.shown && zone.predicts() && zone.seat != NOBODY {
                scene.predict(tick, &table.objects);
            }
            if tick <= reach.shown && table.fresh {
                view.show(tick, at, table.objects, tick == reach.shown);
            }
        }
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
