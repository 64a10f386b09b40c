//! How far the picture of the others is behind match time.

use crate::time::{MS, Nanos};

/// How many arrivals the delay is judged by.
const ARRIVALS: usize = 64;
/// The jitter that is buffered. Dead reckoning covers the rest.
pub const MAX_JITTER: Nanos = 200 * MS;
/// A delay that is out by more jumps.
pub const MAX_SLEW: Nanos = 500 * MS;
/// The picture runs at most a tenth fast or slow.
const SLEW_RATE: Nanos = 10;
/// What 150 ms leave for the delay, after an uplink of 30 ms, a tick of 40 and some jitter and loss.
const DELAY_BUDGET: Nanos = 60 * MS;
/// Under state replication and in bucket, the delay is cut toward the budget by at most this, or half a tick.
pub const MAX_CUT: Nanos = 10 * MS;

/// The latest of a series of durations.
#[derive(Default)]
pub struct Recent {
    values: Vec<Nanos>,
    count: usize,
}

impl Recent {
    pub fn add(&mut self, value: Nanos) {
        match self.values.get_mut(self.count % ARRIVALS) {
            Some(oldest) => *oldest = value,
            None => self.values.push(value),
        }
        self.count += 1;
    }

    /// Zero if there are none.
    pub fn percentile(&self, percent: usize) -> Nanos {
        let (mut sorted, count) = ([0; ARRIVALS], self.values.len());
        sorted[..count].copy_from_slice(&self.values);
        sorted[..count].sort_unstable();
        sorted[count * percent / 100]
    }
}

/// It aims for the moment by which 95% of tables have arrived, plus a tick, so that there is nearly always a next one
/// to move toward. Where that is over the budget it is shorter, and the end of each wait is extrapolated.
#[derive(Default)]
pub struct Delay {
    pub current: Nanos,
    late: Recent,
    target: Nanos,
    moved_at: Nanos,
}

impl Delay {
    pub fn observe(&mut self, late: Nanos, tick: Nanos, cut: Nanos, now: Nanos) {
        self.late.add(late);
        // The cap goes by the newest table, so that the backlog after an outage is forgotten at once.
        self.target = self.late.percentile(95).min(late + MAX_JITTER) + tick;
        self.target -= (self.target - DELAY_BUDGET).clamp(0, cut);
        if self.late.count == 1 {
            (self.current, self.moved_at) = (self.target, now);
        }
    }

    /// Moves toward the target, and returns by how much it had to jump.
    pub fn advance(&mut self, now: Nanos) -> Nanos {
        let step = (now - self.moved_at).max(0) / SLEW_RATE;
        self.moved_at = self.moved_at.max(now);
        let off = self.target - self.current;
        if off.abs() > MAX_SLEW {
            self.current = self.target;
            return off;
        }
        self.current += off.clamp(-step, step);
        0
    }
}
