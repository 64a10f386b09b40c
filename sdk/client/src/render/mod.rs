//! Turns entity tables, which come late, unevenly or not at all, into a smooth picture for any moment.
//!
//! The others are drawn a little in the past, between two tables, and by dead reckoning when the next is missing. The
//! avatar is drawn in the present, by prediction. When news moves something that is on the screen, the difference is
//! faded out. All times are match time.

pub mod delay;
pub mod pose;
pub mod predict;

use std::mem::take;
use std::sync::Arc;

use self::delay::{Delay, MAX_CUT, MAX_JITTER, MAX_SLEW};
use self::pose::{Drawn, Point, same, wrap};
use self::predict::{Move, Prediction};
use crate::game::{Controls, Entity, Extras, Object, Seat, Tick, find};
use crate::time::{MS, Nanos};

const DEFAULT_HORIZON: Nanos = 250 * MS;
/// The time constant of a correction: a twentieth of it is left after 100 ms.
const FADE_TIME: Nanos = 33 * MS;

/// An entity of the last picture: where it belonged, and how far from there it was shown.
struct Shown {
    drawn: Drawn,
    offset: Point,
    turn: f64,
}

fn position(list: &[Shown], e: &Entity) -> Option<usize> {
    list.binary_search_by_key(&e.id, |shown| shown.drawn.state.id).ok().filter(|i| same(&list[*i].drawn.state, e))
}

/// Drops what comes before an entity from a table, and returns it if it is the same thing there.
fn seek<'a>(table: &mut &'a [Object], e: &Entity) -> Option<&'a Entity> {
    while table.first().is_some_and(|object| object.entity.id < e.id) {
        *table = &table[1..];
    }
    table.first().map(|object| &object.entity).filter(|found| same(e, found))
}

/// How often news has moved something on the screen by a unit of length or more.
#[derive(Clone, Copy, Default)]
pub struct Corrections {
    pub own: u64,
    pub others: u64,
}

#[derive(Default)]
pub struct Scene {
    pub corrections: Corrections,
    pub delay: Delay,
    tick: Nanos,
    /// How much of its buffer it may give up.
    cut: Nanos,
    /// How much older than a table all but its movement is, as in timewarp. That is drawn so much sooner.
    ahead: Nanos,
    seat: Seat,
    /// In ticks.
    horizon: f64,
    lead: Nanos,
    /// By tick.
    tables: Vec<(Tick, Vec<Object>)>,
    own: Prediction,

    // What the last picture was, to tell a correction from movement.
    shown: Vec<Shown>,
    spare: Vec<Shown>,
    drawn_at: Nanos,
    drawn_picture: Nanos,
    drawn_avatar: Option<(Tick, Entity)>,
    news: bool,
}

impl Scene {
    /// A `steered` avatar is predicted from `control`, and any other from `predict`.
    pub fn new(tick: Nanos, horizon: Nanos, seat: Seat, steered: bool) -> Self {
        let horizon = if horizon > 0 { horizon } else { DEFAULT_HORIZON } as f64 / tick as f64;
        Self { tick, seat, horizon, own: Prediction::new(steered), ..Self::default() }
    }

    /// `waits` says that an action waits for a tick after its own, which leaves less time for the buffer.
    pub fn timed(self, waits: bool, is_guessed: bool) -> Self {
        let cut = if waits { (self.tick / 2).min(MAX_CUT) } else { 0 };
        Self { cut, ahead: if is_guessed { self.tick } else { 0 }, ..self }
    }

    /// Forgets the match so far, for when its ticks start again from an earlier point.
    pub fn reset(&mut self) {
        let Self { corrections, tick, cut, ahead, seat, horizon, lead, .. } = *self;
        let own = Prediction::new(self.own.steered);
        *self = Self { corrections, tick, cut, ahead, seat, horizon, lead, own, ..Self::default() };
    }

    /// Tables may come in any order, and one for a tick that is already there replaces it.
    pub fn add(&mut self, tick: Tick, arrived: Nanos, table: Vec<Object>) {
        let i = match self.tables.binary_search_by_key(&tick, |(tick, _)| *tick) {
            Ok(i) => i,
            Err(0) if !self.tables.is_empty() => return, // from before anything that can still be drawn
            Err(i) => {
                self.tables.insert(i, (tick, Vec::new()));
                self.delay.observe(arrived - self.time(tick), self.tick, self.cut, arrived);
                self.advance(arrived);
                i
            }
        };
        let last = self.tables.len() - 1;
        if i == last {
            self.own.reconcile(tick, table.iter().find(|object| object.entity.is_avatar_of(self.seat)));
        }
        (self.tables[i].1, self.news) = (table, true);
        // The picture is never further behind the newest table than this.
        let oldest = self.time(self.tables[last].0) - MAX_JITTER - MAX_SLEW - 2 * self.tick;
        self.tables.drain(..self.table_at(oldest));
    }

    /// Says how far ahead of match time the player's actions take effect. The avatar is drawn that far ahead.
    pub fn set_lead(&mut self, lead: Nanos) {
        self.news |= lead != self.lead;
        self.lead = lead;
    }

    /// Takes the avatar from a tick of the client's own simulation.
    pub fn predict(&mut self, tick: Tick, table: &[Object]) {
        self.news = true;
        self.own.put(tick, table.iter().find(|object| object.entity.is_avatar_of(self.seat)));
    }

    pub fn control(&mut self, from: Tick, controls: Controls) {
        self.news = true;
        self.own.control(from, controls);
    }

    /// Replaces `out` with the picture for a moment, in rising order of id.
    pub fn draw(&mut self, now: Nanos, out: &mut Vec<Drawn>, step: Move) {
        self.advance(now);
        if self.news {
            self.sample(self.drawn_picture, self.drawn_at, out, step);
            self.absorb(out);
        }
        let picture = now - self.delay.current;
        self.sample(picture, now, out, step);
        self.fade(out, now - self.drawn_at);
        (self.drawn_at, self.drawn_picture, self.news) = (now, picture, false);
        self.drawn_avatar = self.own.before(self.ticks(now + self.lead)).map(|s| (s.tick, s.avatar.entity));
    }

    /// Those of an entity that has just been drawn.
    pub fn extras(&self, e: &Entity) -> Option<Arc<Extras>> {
        if let Some(first) = self.own.track.first().filter(|_| e.is_avatar_of(self.seat)) {
            return self.own.before(self.ticks(self.drawn_at + self.lead)).unwrap_or(first).avatar.extras.clone();
        }
        find(&self.tables.get(self.table_at(self.drawn_picture.saturating_add(self.ahead)))?.1, e.id)?.extras.clone()
    }

    /// How many ticks the picture of the others is older than the tick in which a command of this moment will run.
    pub fn rewind(&mut self, now: Nanos) -> u8 {
        let Some(&(newest, _)) = self.tables.last() else { return 0 };
        self.advance(now);
        let runs = self.ticks(now + self.lead).floor() + 1.0;
        let picture = self.ticks(now - self.delay.current).min(f64::from(newest) + self.horizon);
        (runs - picture).round() as u8
    }

    fn time(&self, tick: Tick) -> Nanos {
        Nanos::from(tick) * self.tick
    }

    fn ticks(&self, time: Nanos) -> f64 {
        time as f64 / self.tick as f64
    }

    /// The last table at or before a time, or else the first.
    fn table_at(&self, time: Nanos) -> usize {
        self.tables.iter().rposition(|(tick, _)| self.time(*tick) <= time).unwrap_or(0)
    }

    fn advance(&mut self, now: Nanos) {
        let jump = self.delay.advance(now);
        self.drawn_picture = self.drawn_picture.saturating_sub(jump);
        self.news |= jump != 0;
    }

    /// Places the others as of one time and the avatar as of another, with nothing faded.
    fn sample(&mut self, picture: Nanos, now: Nanos, out: &mut Vec<Drawn>, step: Move) {
        out.clear();
        let own = self.own.draw(self.ticks(now + self.lead), self.tick, self.horizon, step);
        let i = self.table_at(picture.saturating_add(self.ahead));
        if let Some((tick, table)) = self.tables.get(i) {
            let ticks = self.ticks(picture.saturating_sub(self.time(*tick)).max(if i > 0 { -self.ahead } else { 0 }));
            let other = self.tables.get(if ticks < 0.0 { i - 1 } else { i + 1 });
            let (span, mut next) = other.map_or((0.0, &[][..]), |(t, table)| (f64::from(*t) - f64::from(*tick), table));
            let past = |back: usize| if other.is_none() && i >= 2 { &self.tables[i - back].1[..] } else { &[][..] };
            let (mut before, mut earlier) = (past(1), past(2));
            for e in table.iter().map(|object| &object.entity) {
                if own.is_none_or(|own| e.id != own.state.id && !e.is_avatar_of(self.seat)) {
                    let mut drawn = Drawn::after(e, ticks, seek(&mut next, e).map(|next| (next, span)), self.horizon);
                    if let Some((p, q)) = seek(&mut before, e).zip(seek(&mut earlier, e)) {
                        drawn.carry_on(p, q, ticks.min(self.ticks(self.cut)));
                    }
                    out.push(drawn);
                }
            }
        }
        if let Some(own) = own {
            out.insert(out.partition_point(|other| other.state.id < own.state.id), own);
        }
    }

    /// Takes the last picture as it would have been with what is known now. Whatever has moved goes into the entity's
    /// offset, so that nothing jumps on the screen.
    fn absorb(&mut self, revised: &[Drawn]) {
        // After a long pause between pictures, what the last was made from is gone.
        let others_kept = self.tables.first().is_some_and(|(tick, _)| self.drawn_picture >= self.time(*tick));
        let own_kept = self.own.before(self.ticks(self.drawn_at + self.lead)).is_some();
        for e in revised {
            let own = !self.own.track.is_empty() && e.state.is_avatar_of(self.seat);
            if let Some(i) = position(&self.shown, &e.state).filter(|_| if own { own_kept } else { others_kept }) {
                let shown = &mut self.shown[i];
                shown.offset = shown.offset.plus(shown.drawn.pos, 1.0).plus(e.pos, -1.0);
                shown.turn = wrap(shown.turn + shown.drawn.angle - e.angle);
                self.corrections.others += u64::from(!own && shown.drawn.pos.distance(e.pos) >= 1.0);
            }
        }
        // The avatar is judged at a whole tick: new controls change the tick under way, and are no error.
        if let Some((tick, was)) = self.drawn_avatar
            && let Some(is) = self.own.before(tick.into()).filter(|sample| sample.tick == tick)
        {
            self.corrections.own += u64::from(same(&was, &is.avatar.entity) && was.pos != is.avatar.entity.pos);
        }
    }

    /// Adds to a picture what is left of the offsets, and remembers it.
    fn fade(&mut self, picture: &mut [Drawn], elapsed: Nanos) {
        let left = (-(elapsed.max(0) as f64) / FADE_TIME as f64).exp();
        let (last, zero) = (take(&mut self.shown), Point::default());
        self.shown = take(&mut self.spare);
        self.shown.clear();
        for e in picture {
            let mut shown = Shown { drawn: *e, offset: zero, turn: 0.0 };
            // An offset that is too small to see is dropped, before it decays into slow denormal numbers.
            let was = position(&last, &e.state).map(|i| &last[i]);
            if let Some(was) = was.filter(|was| was.offset.distance(zero) + was.turn.abs() > 1e-6) {
                (shown.offset, shown.turn) = (zero.plus(was.offset, left), was.turn * left);
                (e.pos, e.angle) = (e.pos.plus(shown.offset, 1.0), wrap(e.angle + shown.turn));
            }
            self.shown.push(shown);
        }
        self.spare = last;
    }
}
