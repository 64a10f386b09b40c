//! Predicts the player's avatar under state replication.

use std::collections::VecDeque;

use super::actions::Action;
use super::zone::{MAX_LEAP, MAX_TICK};
use super::{ConnId, Session};
use crate::error::{Error, Result};
use crate::game::{Controls, Entity, Object, Tick};
use crate::proto;
use crate::render::predict::{Move, Sample};
use crate::replicate::Unusable;
use crate::time::Nanos;

/// How many tables wait for the game's thread. Older ones could no longer be drawn.
const MAX_ARRIVALS: usize = 64;

/// A table that the scene does not have yet.
struct Arrival {
    tick: Tick,
    /// The match time, if the picture is moving.
    at: Option<Nanos>,
    table: Vec<Object>,
    applied: u32,
}

#[derive(Default)]
pub struct Steering {
    /// How many of this seat's actions the newest entities include.
    pub applied: u32,
    /// The avatar as it will be once the zone has every action, by tick.
    track: Vec<Sample>,
    arrivals: VecDeque<Arrival>,
}

impl Session {
    /// Every connection's receiver must follow its sender, also while what it brings is of no use.
    pub(super) fn receive_entities(&mut self, now: Nanos, id: ConnId, down: &proto::Down) -> Result<()> {
        let decoded = self.conn_mut(id).entities.decode(&down.entities);
        let is_current = self.active == Some(id) && down.welcomes == self.welcomes() && self.view.scene.is_some();
        match decoded {
            Err(Unusable::Malformed) | Ok((MAX_TICK.., _)) => {
                return Err(Error::invalid("the gateway sent malformed entities"));
            }
            Err(Unusable::Mismatch(tick)) if is_current => self.report_desync(tick),
            Ok((tick, table)) if is_current => {
                self.counts.hashes_checked = self.counts.hashes_checked.wrapping_add(1);
                self.view.globals = self.conn(id).entities.globals();
                self.arrived(now, id, tick);
                let arrival = Arrival { tick, at: self.scene_time(now), table, applied: down.applied };
                if self.steering.arrivals.len() == MAX_ARRIVALS {
                    self.steering.arrivals.pop_front();
                }
                self.steering.arrivals.push_back(arrival);
                // The game's own function is called only while the game is drawing, and so on its thread.
                if self.settings.move_fn.is_none() {
                    self.take_arrivals();
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Gives the scene the tables that have come. It may move the avatar.
    pub fn take_arrivals(&mut self) {
        while let Some(Arrival { tick, at, mut table, applied }) = self.steering.arrivals.pop_front() {
            self.steering.applied = applied;
            let avatar = table.iter_mut().find(|object| object.entity.is_avatar_of(self.zone.seat));
            if let Some(avatar) = avatar.filter(|_| self.steers()) {
                self.replay_pending(tick, avatar);
            }
            self.view.show(tick, at, table, true);
        }
        self.check_movement();
    }

    /// Whether the avatar is predicted with the game's movement.
    pub(super) fn steers(&self) -> bool {
        self.view.movement.is_enabled && self.zone.predicts()
    }

    /// Adds to the zone's avatar what the actions still on their way will do to it. Timewarp puts those into ticks
    /// that it has shown already, so without this every change of the controls would look like an error.
    fn replay_pending(&mut self, tick: Tick, avatar: &mut Object) {
        self.actions.place(&self.zone);
        let (track, q) = (&mut self.steering.track, &self.actions);
        track.retain(|sample| sample.tick < tick);
        while track.get(1).is_some_and(|next| next.tick <= self.zone.sealed || track.len() > MAX_LEAP as usize) {
            track.remove(0);
        }
        let (known, e) = (q.count_up_to(self.steering.applied), &mut avatar.entity);
        if let Some(missing) = q.pending.get(known).filter(|action| action.stamped && action.tick <= tick)
            && let Some(from) = track.iter().rfind(|sample| sample.tick < missing.tick).or(track.first())
            && from.avatar.entity.teleports == e.teleports
            && tick - from.tick <= MAX_LEAP
        {
            let (view, own) = (&mut self.view, &mut self.settings.move_fn);
            let step: Move = &mut |avatar, controls| view.movement.step(own, avatar, controls, &view.setup);
            let without = steer(from, tick, q.held, &q.pending[..known], step);
            let with = steer(from, tick, q.held, &q.pending, step);
            e.pos.shift(without.pos, with.pos);
            e.vel.shift(without.vel, with.vel);
            e.acc.shift(without.acc, with.acc);
            e.angle = e.angle.wrapping_add(with.angle.wrapping_sub(without.angle));
        }
        track.push(Sample { tick, avatar: avatar.clone() });
    }

    /// Gives the scene the controls of each tick, as the zone will execute them.
    pub(super) fn flush_controls(&mut self) {
        let is_due = !self.actions.steered && self.steers();
        let Some(scene) = self.view.scene.as_mut().filter(|_| is_due) else { return };
        let q = &mut self.actions;
        q.place(&self.zone);
        scene.control(0, q.held);
        let (mut tick, mut pressed) = (0, 0);
        for (i, action) in q.pending.iter().enumerate() {
            if let Some(controls) = action.controls().filter(|_| action.stamped || i < q.confirmed) {
                pressed = if action.tick == tick { pressed | controls.buttons } else { controls.buttons };
                tick = action.tick;
                scene.control(tick, Controls { buttons: pressed, ..controls });
                if pressed != controls.buttons {
                    scene.control(tick.saturating_add(1), controls);
                }
            }
        }
        q.steered = true;
    }
}

/// Moves an avatar on to a tick, under some of the pending actions.
fn steer(from: &Sample, to: Tick, mut held: Controls, actions: &[Action], step: Move) -> Entity {
    let (mut avatar, mut actions) = (from.avatar.clone(), actions.iter().peekable());
    for tick in from.tick + 1..=to {
        let mut pressed = 0;
        while let Some(action) = actions.next_if(|action| action.stamped && action.tick <= tick) {
            if let Some(controls) = action.controls() {
                held = controls;
                pressed |= if action.tick == tick { controls.buttons } else { 0 };
            }
        }
        step(&mut avatar, &Controls { buttons: held.buttons | pressed, ..held });
    }
    avatar.entity
}
