//! What the player sees, under either kind of replication.

use std::sync::Arc;

use super::Session;
use crate::bytes::text;
use crate::error::{Code, Error, Result};
use crate::event::Event;
use crate::game::{Controls, Extras, Globals, MoveFn, NOBODY, Object, Setup, Step, Text, Tick};
use crate::module::{Module, Mover};
use crate::packing::Body;
use crate::proto;
use crate::render::Scene;
use crate::render::pose::Drawn;
use crate::simulation::world::Fault;
use crate::time::{Nanos, from_micros, to_duration};

/// Moves the avatar under state replication, with the game's own function or else with its module.
#[derive(Default)]
pub struct Movement {
    pub is_enabled: bool,
    mover: Option<Mover>,
    fault: Option<Fault>,
}

impl Movement {
    pub fn step(&mut self, own: &mut Option<MoveFn>, avatar: &mut Object, controls: &Controls, setup: &Setup) {
        if let Some(step) = own {
            let mut extras = avatar.extras.as_deref().copied().unwrap_or_default();
            step(&mut avatar.entity, &mut extras, controls, setup);
            extras.text = Text::new(extras.text.as_bytes()).unwrap_or_default();
            avatar.extras = extras.share();
        } else if let Some(Err(fault)) = self.mover.as_mut().map(|mover| mover.step(avatar, controls, setup)) {
            (self.mover, self.fault) = (None, Some(fault));
        }
    }
}

#[derive(Default)]
pub struct View {
    pub setup: Arc<Setup>,
    /// Under input replication, `None` until the game has given a view.
    pub scene: Option<Scene>,
    /// The last table that the zone has shown.
    pub newest: Vec<Object>,
    /// The setup as it was sent.
    pub(super) public: Arc<proto::PublicSetup>,
    /// The game is that of the player's zone.
    pub(super) prepared: bool,
    pub(super) module: Option<Arc<Module>>,
    pub(super) movement: Movement,
    /// How far dead reckoning goes.
    pub(super) horizon: Nanos,
    pub(super) globals: Globals,
}

impl View {
    /// Takes a table that the zone has shown. `at` is the match time, if the picture is moving.
    pub(super) fn show(&mut self, tick: Tick, at: Option<Nanos>, table: Vec<Object>, is_newest: bool) {
        if is_newest {
            self.newest.clone_from(&table);
        }
        if let Some((scene, at)) = self.scene.as_mut().zip(at) {
            scene.add(tick, at, table);
        }
    }
}

/// One moment of the game, as the player should see it.
#[derive(Default)]
pub struct Picture {
    /// In rising order of id.
    pub entities: Vec<Drawn>,
    /// One for each entity.
    pub extras: Vec<Option<Arc<Extras>>>,
    pub globals: Globals,
    /// The unsealed steps of `relay`.
    pub predicted: Vec<Step>,
}

impl Session {
    /// Makes the game afresh, for the player's zone and its level.
    pub(super) fn prepare(&mut self, public: Arc<proto::PublicSetup>, w: &proto::Welcome) -> Result<()> {
        let (module, zone) = (self.find_module(), &self.zone);
        if !zone.replicates_state() && module.as_ref().is_some_and(|module| !module.has_state()) {
            let why = "the match replicates inputs, and its module for players can only move an avatar";
            return Err(Error::new(Code::WrongGame, why));
        }
        let (level, options) = (public.level.clone(), public.options.clone());
        let setup = Setup { zone: text(zone.name()), tick: to_duration(zone.config.tick), level, options };
        let mut movement = Movement::default();
        if zone.replicates_state() && zone.seat != NOBODY {
            let mover = module.as_ref().map_or(Ok(None), |module| module.new_mover(&setup));
            movement.mover = mover
                .map_err(|why| Error::new(Code::GameFailed, format!("the game's prediction does not start: {why}")))?;
            movement.is_enabled = movement.mover.is_some() || self.settings.move_fn.is_some();
        }
        let view = &mut self.view;
        if !zone.replicates_state() && module.is_none() && self.modules.awaited.is_none() {
            view.newest.clear(); // nothing will replace the last zone's entities
        }
        if setup != *view.setup {
            view.setup = Arc::new(setup);
            self.events.push(Event::Setup);
        }
        let sent = from_micros(w.reckoning.unwrap_or_default().horizon);
        view.horizon = module.as_ref().map_or(sent, |module| module.horizon);
        (view.public, view.module, view.movement, view.prepared) = (public, module, movement, true);
        (view.scene, view.globals, self.replica.rules) = (None, Globals::default(), None);
        Ok(())
    }

    pub(super) fn check_movement(&mut self) {
        if let Some(fault) = self.view.movement.fault.take() {
            self.abandon(Error::new(Code::GameFailed, format!("the game's prediction has failed: {fault}")));
        }
    }

    /// Draws the game as the player should see it now, at any frame rate. The avatar is predicted, and the others are
    /// drawn a little in the past, for which commands are then compensated.
    pub fn draw(&mut self, now: Nanos, picture: &mut Picture) {
        self.take_arrivals();
        if self.zone.replicates_state() {
            self.steer_view(now);
        } else {
            self.simulate_view(now);
        }
        picture.globals = self.view.globals;
        picture.predicted.clone_from(&self.replica.predicted);
        picture.entities.clear();
        picture.extras.clear();
        // The picture stands still through an upgrade.
        let at = if self.awaits_game() || self.view.scene.is_none() { None } else { self.scene_time(now) };
        let View { scene, newest, movement, setup, .. } = &mut self.view;
        if let Some((scene, at)) = scene.as_mut().zip(at) {
            let own = &mut self.settings.move_fn;
            scene.set_lead(self.zone.lead(at));
            scene.draw(at, &mut picture.entities, &mut |avatar, controls| movement.step(own, avatar, controls, setup));
            picture.extras.extend(picture.entities.iter().map(|drawn| scene.extras(&drawn.state)));
        } else {
            picture.entities.extend(newest.iter().map(|object| Drawn::still(&object.entity)));
            picture.extras.extend(newest.iter().map(|object| object.extras.clone()));
        }
        self.check_movement();
    }

    fn steer_view(&mut self, now: Nanos) {
        self.stamp_all(now);
        self.flush_controls();
        // Inputs show once they are predicted, and the rest once the zone's entities include them.
        let (tick, steers) = (self.view_tick(now, 0), self.steers());
        let applied = self.actions.count_up_to(self.steering.applied);
        self.actions.respond(now, |i, action| {
            i < applied || steers && matches!(action.body, Body::Input(_)) && action.stamped && action.tick <= tick
        });
    }

    fn simulate_view(&mut self, now: Nanos) {
        self.run_relay(now);
        let (confirmed, predicts) = (self.actions.confirmed, self.zone.predicts());
        let (sealed, reached) = (self.zone.sealed, self.replica.reached);
        self.actions.respond(now, |i, action| match reached {
            Some(r) => (i < confirmed || predicts && action.stamped && action.id <= r.action) && action.tick <= r.tick,
            None => i < confirmed && action.tick <= sealed,
        });
    }
}
