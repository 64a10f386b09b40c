//! Estimates a remote clock from exchanges of four timestamps.

mod history;

use self::history::{Bound, History, MAX_DRIFT};
use crate::time::{MS, Nanos};

/// How many samples a match waits for.
const SETTLED_AFTER: usize = 8;
const MAX_TRIPS: usize = 16;
/// Keeps sums and differences of stamps from overflowing.
const MAX_STAMP: Nanos = (1 << 61) - (1 << 56);
/// Allows for clocks that tick coarsely.
const GRANULARITY: Nanos = MS;
/// So many samples in a row that contradict the history prove that a clock has stepped.
const RESTART_AFTER: u32 = 3;
/// The rate at which a bound loosens with age, even when the drift is known.
const WANDER: f64 = 50e-6;

fn scale(duration: Nanos, by: f64) -> Nanos {
    (duration as f64 * by) as Nanos
}

/// One exchange. `received` and `replied` are on the remote clock.
#[derive(Clone, Copy, Default)]
pub struct Sample {
    pub sent: Nanos,
    pub received: Nanos,
    pub replied: Nanos,
    pub returned: Nanos,
}

impl Sample {
    fn round_trip(&self) -> Nanos {
        (self.returned - self.sent) - (self.replied - self.received)
    }

    fn is_possible(&self) -> bool {
        [self.sent, self.received, self.replied, self.returned].iter().all(|stamp| stamp.abs() <= MAX_STAMP)
            && self.returned >= self.sent
            && self.replied >= self.received
            && self.round_trip() >= -GRANULARITY - scale(self.returned - self.sent, MAX_DRIFT)
    }
}

/// No packet arrives before it is sent, so each direction of a sample bounds the offset from one side. The estimate
/// is the middle of the tightest two bounds.
#[derive(Default)]
pub struct Estimator {
    /// The usual round trip: the mean of the middle half of the latest.
    pub rtt: Nanos,
    /// The worst-case error of the estimate, however asymmetric the path.
    pub uncertainty: Nanos,
    history: History,
    trips: Vec<Nanos>,
    last: Sample,
    /// The local time of the estimate, and remote minus local at that time.
    at: Nanos,
    offset: Nanos,
    drift: f64,
    drift_error: f64,
    contradictions: u32,
}

impl Estimator {
    pub fn add(&mut self, s: Sample) {
        if !s.is_possible() {
            return;
        }
        let upper = Bound { at: s.sent, offset: s.received - s.sent };
        let lower = Bound { at: s.returned, offset: s.replied - s.returned };
        if self.is_ready() && self.contradicts(upper, lower) {
            self.contradictions += 1;
            if self.contradictions < RESTART_AFTER {
                return;
            }
            *self = Self::default();
        }
        self.contradictions = 0;
        if !self.is_ready() || s.returned > self.at {
            self.at = s.returned;
        }
        self.add_trip(s);
        if self.history.add(upper, lower, self.drift) {
            (self.drift, self.drift_error) = self.history.drift();
        }
        let (high, low) = self.history.tightest(self.at, self.drift, WANDER + self.drift_error);
        (self.offset, self.uncertainty) = (low + (high - low) / 2, (high - low).abs() / 2);
    }

    fn contradicts(&self, upper: Bound, lower: Bound) -> bool {
        // Drift that is not known yet can have moved any bound in the history.
        let age = (lower.at - self.history.bins[0].upper.at).abs();
        let slack = self.uncertainty + GRANULARITY + scale(age, MAX_DRIFT);
        upper.carried(self.at, self.drift) < self.offset - slack
            || lower.carried(self.at, self.drift) > self.offset + slack
    }

    fn add_trip(&mut self, s: Sample) {
        let rtt = s.round_trip().max(0);
        // Samples that return much closer together than they were sent have waited in one queue, and count as one.
        let queued = s.returned - self.last.returned <= (s.sent - self.last.sent).abs() / 4;
        if let Some(last) = self.trips.last_mut().filter(|_| queued) {
            *last = rtt.min(*last);
        } else {
            if self.trips.len() == MAX_TRIPS {
                self.trips.remove(0);
            }
            self.trips.push(rtt);
        }
        self.last = s;
        let mut sorted = self.trips.clone();
        sorted.sort_unstable();
        let middle = &sorted[sorted.len() / 4..sorted.len() - sorted.len() / 4];
        self.rtt = middle.iter().sum::<Nanos>() / middle.len() as Nanos;
    }

    pub fn is_ready(&self) -> bool {
        !self.history.bins.is_empty()
    }

    /// Whether the estimate is good enough to start a match.
    pub fn is_settled(&self) -> bool {
        self.trips.len() >= SETTLED_AFTER
    }

    /// What the remote clock reads at a local time.
    pub fn remote(&self, local: Nanos) -> Nanos {
        local + self.offset + scale(local - self.at, self.drift)
    }
}

/// How much faster or slower than the local clock a `Slew` runs, and the largest error that it corrects so.
const MAX_STEER: f64 = 0.05;
const MAX_SLEWED: Nanos = 500 * MS;

/// A clock that follows a moving target, and never runs backwards.
#[derive(Default)]
pub struct Slew {
    local: Nanos,
    now: Nanos,
    started: bool,
    waiting: bool,
}

impl Slew {
    /// Far behind its target it jumps. Far ahead, it stands still until the target has caught up.
    pub fn at(&mut self, local: Nanos, target: Nanos) -> Nanos {
        if !self.started {
            *self = Self { local, now: target, started: true, waiting: false };
            return target;
        }
        let elapsed = (local - self.local).max(0);
        self.local += elapsed;
        let behind = target - (self.now + elapsed);
        if self.waiting || behind.abs() > MAX_SLEWED {
            (self.waiting, self.now) = (target < self.now, self.now.max(target));
        } else {
            let limit = scale(elapsed, MAX_STEER);
            self.now += elapsed + behind.clamp(-limit, limit);
        }
        self.now
    }
}
