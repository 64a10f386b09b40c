//! The avatar's way through the latest ticks.

use super::pose::{Drawn, same};
use crate::game::{Controls, Object, Tick};
use crate::time::{Nanos, SECOND};

/// How far past the newest table the avatar is moved. It then stands still.
const MAX_PREDICTION: Nanos = SECOND;
const MAX_SAMPLES: usize = 64;
const MAX_CHANGES: usize = 1024;

/// Moves an avatar by one tick.
pub type Move<'a> = &'a mut dyn FnMut(&mut Object, &Controls);

#[derive(Clone)]
pub struct Sample {
    pub tick: Tick,
    pub avatar: Object,
}

#[derive(Default)]
pub struct Prediction {
    /// The track is made from the controls, and not by the client's own simulation.
    pub steered: bool,
    /// By tick.
    pub track: Vec<Sample>,
    /// The tick of the newest table.
    known: Tick,
    /// Each change of the controls, with its tick.
    changes: Vec<(Tick, Controls)>,
}

impl Prediction {
    pub fn new(steered: bool) -> Self {
        Self { steered, ..Self::default() }
    }

    /// Sets the controls from a tick on, in place of any for that tick or later.
    pub fn control(&mut self, from: Tick, controls: Controls) {
        while self.changes.pop_if(|(tick, _)| *tick >= from).is_some() {}
        if self.changes.len() == MAX_CHANGES {
            self.changes.remove(0);
        }
        self.changes.push((from, controls));
        self.cut(from.max(self.known + 1));
    }

    fn cut(&mut self, from: Tick) {
        while self.track.pop_if(|sample| sample.tick >= from).is_some() {}
    }

    /// Drops what was predicted for a tick and later ones, and puts the avatar there.
    pub fn put(&mut self, tick: Tick, avatar: Option<&Object>) {
        let Some(avatar) = avatar else { return self.track.clear() };
        self.cut(tick);
        if self.track.len() >= MAX_SAMPLES {
            self.track.drain(..self.track.len() - MAX_SAMPLES / 2);
        }
        self.track.push(Sample { tick, avatar: avatar.clone() });
    }

    /// Starts again from the avatar of the newest table.
    pub fn reconcile(&mut self, tick: Tick, avatar: Option<&Object>) {
        if !self.steered {
            return;
        }
        // The ticks before move by the same error, so that all of it is faded and none interpolated.
        let was = self.before(tick.into()).filter(|sample| sample.tick == tick).map(|sample| sample.avatar.entity);
        if let Some((was, is)) = was.zip(avatar.map(|a| a.entity)).filter(|(was, is)| same(was, is)) {
            for e in self.track.iter_mut().map(|sample| &mut sample.avatar.entity).filter(|e| same(e, &is)) {
                e.pos.shift(was.pos, is.pos);
                e.angle = e.angle.wrapping_add(is.angle.wrapping_sub(was.angle));
            }
        }
        self.known = tick;
        self.put(tick, avatar);
        while self.changes.get(1).is_some_and(|(from, _)| *from <= tick) {
            self.changes.remove(0);
        }
    }

    /// Moves the avatar until the track reaches past a moment, which is in ticks.
    fn extend(&mut self, to: f64, length: Nanos, step: Move) {
        let limit = self.known + (MAX_PREDICTION / length).max(2) as Tick;
        while let Some(last) = self.track.last().filter(|last| f64::from(last.tick) <= to && last.tick < limit) {
            let mut next = Sample { tick: last.tick + 1, avatar: last.avatar.clone() };
            let change = self.changes.iter().rfind(|(from, _)| *from <= next.tick);
            step(&mut next.avatar, &change.map(|(_, controls)| *controls).unwrap_or_default());
            self.track.push(next);
        }
    }

    fn index(&self, at: f64) -> Option<usize> {
        self.track.iter().rposition(|sample| f64::from(sample.tick) <= at)
    }

    /// The last sample at or before a moment.
    pub fn before(&self, at: f64) -> Option<&Sample> {
        self.index(at).map(|i| &self.track[i])
    }

    pub fn draw(&mut self, at: f64, length: Nanos, horizon: f64, step: Move) -> Option<Drawn> {
        if self.steered {
            self.extend(at, length, step);
        }
        let i = self.index(at).unwrap_or(0);
        let from = self.track.get(i)?;
        let next = self.track.get(i + 1).map(|next| (&next.avatar.entity, f64::from(next.tick - from.tick)));
        let ticks = if next.is_none() && self.steered { 0.0 } else { (at - f64::from(from.tick)).max(0.0) };
        Some(Drawn::after(&from.avatar.entity, ticks, next, horizon))
    }
}
