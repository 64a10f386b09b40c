//! A Welcome replaces all that the session knows of its zone.

use std::mem::take;
use std::sync::Arc;

use super::zone::{Config, MAX_LEAP, MAX_TICK, Zone};
use super::{ConnId, Session};
use crate::error::{Error, Result};
use crate::event::Event;
use crate::game::NOBODY;
use crate::proto;
use crate::render::Scene;
use crate::time::{Nanos, from_micros};

impl Session {
    pub(super) fn welcome(&mut self, now: Nanos, id: ConnId, mut w: proto::Welcome) -> Result<()> {
        if w.epoch == 0 {
            self.closing_welcome(now, id, w);
            return Ok(());
        }
        self.conn_mut(id).welcomes += 1;
        let public = self.take_setup(id, w.setup.take())?;
        self.begin_rematch(id, &w);
        if self.zone.closing || (w.visit, w.epoch) < (self.zone.visit, self.zone.epoch) || self.is_superseded(id) {
            return Ok(());
        }
        if w.sealed > w.shown || w.shown - w.sealed > MAX_LEAP || w.shown > MAX_TICK {
            return Err(Error::invalid(format!("a welcome has shown {} and sealed {}", w.shown, w.sealed)));
        }
        let inherits = self.zone.spec.is_none() && w.accepted_actions > 0;
        match self.zone.spec.as_mut().filter(|_| w.visit == self.zone.visit) {
            None => self.enter_zone(&mut w)?,
            Some(spec) => {
                // For a game that is compiled in, each gateway offers its own module, or none. One that is running is
                // as good as any.
                let lacks_module = self.modules.awaited.is_some() || spec.client_hash.is_empty();
                let differs = |new: &proto::Spec| {
                    new.game_version != spec.game_version || lacks_module && new.client_hash != spec.client_hash
                };
                if let Some(changed) = w.spec.take().filter(differs) {
                    (*spec, self.view.prepared) = (changed, false);
                }
            }
        }
        if (!self.view.prepared || public.hash != self.view.public.hash)
            && let Err(why) = self.prepare(public, &w)
        {
            self.abandon(why);
            return Ok(());
        }
        if self.zone.seat == NOBODY {
            self.abandon_actions(true);
        }
        self.should_move &= self.active == Some(id);
        self.actions.between_zones = false;
        self.activate(id, w.epoch);

        let (view, zone) = (&mut self.view, &mut self.zone);
        if view.scene.is_none() && zone.replicates_state() {
            let scene = Scene::new(zone.config.tick, view.horizon, zone.seat, view.movement.is_enabled);
            view.scene = Some(scene.timed(true, zone.config.rolls_back));
        }
        if w.epoch != zone.epoch {
            view.scene.iter_mut().for_each(Scene::reset);
            self.steering = Default::default();
            self.actions.unstamp(zone);
            // An earlier session's last actions, which this one's numbers went on from, may be void.
            self.actions.first = self.actions.first.min(w.accepted_actions.wrapping_add(1));
        }
        (zone.epoch, zone.node, zone.status) = (w.epoch, take(&mut w.node), w.status.take().unwrap_or_default());
        (zone.shown, zone.sealed, zone.last_final) = (w.shown, w.sealed, w.r#final);
        self.conn_mut(id).origin = from_micros(w.origin);
        self.confirm_sealed(now, &w);
        self.load_replica(&w);
        self.add_entries(now, &w.entries)?;
        if inherits {
            self.repeat_controls(now); // the seat has an earlier session's
        }
        self.finish_frame(now, w.events);
        self.key_events.advance(self.zone.name(), w.last_event);
        Ok(())
    }

    /// Follows the setups that a connection brings, also in Welcomes that are of no other use: its gateway counts
    /// them all as delivered.
    fn take_setup(&mut self, id: ConnId, setup: Option<proto::PublicSetup>) -> Result<Arc<proto::PublicSetup>> {
        let known = &mut self.conn_mut(id).setup;
        match setup {
            Some(setup) if setup.level.is_empty() && setup.options.is_empty() => {
                if setup.hash != known.hash {
                    return Err(Error::invalid("a welcome names a level that the client was not sent"));
                }
            }
            setup => *known = Arc::new(setup.unwrap_or_default()),
        }
        Ok(known.clone())
    }

    /// Forgets the last match, if a Welcome is that of its rematch.
    fn begin_rematch(&mut self, id: ConnId, w: &proto::Welcome) {
        let nonce = |spec: &Option<proto::Spec>| spec.as_ref().map(|spec| spec.nonce);
        if self.zone.intermission.is_some() && nonce(&w.spec) != nonce(&self.zone.spec) && !self.is_superseded(id) {
            self.counts.rematches += 1;
            self.conn_mut(id).rematches = self.counts.rematches;
            (self.zone, self.key_events) = (Zone::default(), Default::default());
            self.actions.begin_rematch();
            self.view.newest.clear();
            self.events.push(Event::Rematch);
        }
    }

    /// Begins a visit to a zone. Only the actions go on from the last one.
    fn enter_zone(&mut self, w: &mut proto::Welcome) -> Result<()> {
        let spec = w.spec.take().ok_or_else(|| Error::invalid("a welcome lacks the match's settings"))?;
        let zone = &mut self.zone;
        zone.config = Config::of(&spec)?;
        if zone.spec.is_none() {
            self.actions.first = w.accepted_actions.wrapping_add(1);
            self.key_events.advance(&spec.zone, w.last_event);
        }
        (zone.spec, zone.seat, zone.ticket, zone.team) = (Some(spec), w.seat as u16, w.ticket, take(&mut w.team));
        (zone.visitor, zone.visit, zone.epoch, zone.turn) = (w.visitor, w.visit, 0, 0);
        (self.view.prepared, self.ticks) = (false, Default::default());
        self.actions.pending.iter_mut().for_each(|action| action.stamped = false);
        Ok(())
    }

    /// Takes the Welcome that settles the actions of a player whom its game has sent away.
    pub(super) fn leave_zone(&mut self, now: Nanos, id: ConnId, mut w: proto::Welcome) {
        if self.zone.spec.is_none() || self.zone.closing {
            return;
        }
        if self.is_superseded(id) {
            w.events.clear();
        }
        if w.visit != self.zone.visit || !w.accounted {
            w.events.retain(|event| !event.zone.is_empty());
            return self.take_events(&[], w.events);
        }
        let last_final = std::mem::replace(&mut self.zone.last_final, self.zone.sealed);
        self.actions.unstamp(&self.zone);
        self.confirm_sealed(now, &w);
        self.finish_frame(now, w.events);
        (self.zone.last_final, self.actions.between_zones) = (last_final, true);
    }

    /// Takes the Welcome that comes before a Refusal, and settles this player's actions.
    fn closing_welcome(&mut self, now: Nanos, id: ConnId, mut w: proto::Welcome) {
        if self.zone.spec.is_none() || self.zone.intermission.is_some() {
            return;
        }
        self.zone.closing = true;
        if let Some(status) = w.status.take() {
            self.zone.status = status;
        }
        if w.visit > self.zone.visit && w.events.first().is_some_and(|event| event.zone.is_empty()) {
            self.key_events.last.remove(self.zone.name()); // a node of 0.1.0 does not name the zone
        }
        if w.accounted {
            (self.active, self.zone.sealed, self.zone.last_final) = (Some(id), w.r#final, w.r#final);
            self.actions.unstamp(&self.zone);
            self.confirm_sealed(now, &w);
        }
        self.finish_frame(now, w.events);
        if !w.accounted {
            self.abandon_actions(false);
        }
    }
}
