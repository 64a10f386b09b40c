//! The tightest bounds on a clock's offset over the last minute, and the drift that they show.

use super::scale;
use crate::time::{Nanos, SECOND, seconds};

const BIN_WIDTH: Nanos = 4 * SECOND;
const MAX_BINS: usize = 16;
/// Assumed between two hardware clocks before any measurement.
const USUAL_DRIFT: f64 = 200e-6;
/// Allows for two clocks that NTP slews in opposite directions.
pub const MAX_DRIFT: f64 = 1000e-6;
/// The least error assumed of a bin's offset, in seconds.
const MIN_NOISE: f64 = 0.0005;

/// A limit on the offset at a local time.
#[derive(Clone, Copy)]
pub struct Bound {
    pub at: Nanos,
    pub offset: Nanos,
}

impl Bound {
    pub fn carried(self, to: Nanos, drift: f64) -> Nanos {
        self.offset + scale(to - self.at, drift)
    }
}

/// The tightest bounds of a few seconds. The two need not come from one sample.
pub struct Bin {
    pub upper: Bound,
    lower: Bound,
}

impl Bin {
    fn width(&self) -> f64 {
        seconds(self.upper.offset - self.lower.offset)
    }
}

#[derive(Default)]
pub struct History {
    /// The oldest first. Only a sample opens one, so an outage does not flush the good ones.
    pub bins: Vec<Bin>,
    opened: Nanos,
}

impl History {
    /// Reports whether the bounds have opened a bin. The first bins are shorter, to learn the drift sooner.
    pub fn add(&mut self, upper: Bound, lower: Bound, drift: f64) -> bool {
        let is_open = lower.at - self.opened < BIN_WIDTH.min(self.bins.len() as Nanos * SECOND);
        if let Some(bin) = self.bins.last_mut().filter(|_| is_open) {
            if upper.offset <= bin.upper.carried(upper.at, drift) {
                bin.upper = upper;
            }
            if lower.offset >= bin.lower.carried(lower.at, drift) {
                bin.lower = lower;
            }
            return false;
        }
        if self.bins.len() == MAX_BINS {
            self.bins.remove(0);
        }
        self.bins.push(Bin { upper, lower });
        self.opened = lower.at;
        true
    }

    /// The best upper and lower bound at a time. Each loosens with age, so that fresh ones take over from lucky ones.
    pub fn tightest(&self, at: Nanos, drift: f64, decay: f64) -> (Nanos, Nanos) {
        self.bins.iter().fold((Nanos::MAX, Nanos::MIN), |(high, low), bin| {
            (high.min(bin.upper.carried(at, drift + decay)), low.max(bin.lower.carried(at, drift - decay)))
        })
    }

    /// Fits a slope to the finished bins by least squares, and returns it with its standard error. Two bins with
    /// unlike round trips saw different routes or queues, so such a pair has little weight.
    pub fn drift(&self) -> (f64, f64) {
        let bins = &self.bins[..self.bins.len() - 1];
        if bins.len() < 2 {
            return (0.0, USUAL_DRIFT);
        }
        let mut steps: Vec<_> = bins.windows(2).map(|pair| (pair[1].width() - pair[0].width()).abs()).collect();
        steps.sort_by(f64::total_cmp);
        let noise = steps[steps.len() / 2].max(MIN_NOISE);
        let (mut sum_xy, mut sum_xx) = (0.0, 0.0);
        for (i, a) in bins.iter().enumerate() {
            for b in &bins[i + 1..] {
                let dx = (seconds(b.upper.at - a.upper.at) + seconds(b.lower.at - a.lower.at)) / 2.0;
                let dy = (seconds(b.upper.offset - a.upper.offset) + seconds(b.lower.offset - a.lower.offset)) / 2.0;
                if dy.abs() <= MAX_DRIFT * dx.abs() + 4.0 * noise {
                    let unlike = a.width() - b.width();
                    let weight = 1.0 / (noise * noise + unlike * unlike) / bins.len() as f64;
                    sum_xy += weight * dx * dy;
                    sum_xx += weight * dx * dx;
                }
            }
        }
        let precision = sum_xx + 1.0 / (USUAL_DRIFT * USUAL_DRIFT);
        ((sum_xy / precision).clamp(-MAX_DRIFT, MAX_DRIFT), 1.0 / precision.sqrt())
    }
}
