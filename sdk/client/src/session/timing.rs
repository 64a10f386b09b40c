//! The client's estimate of match time.

use super::{ConnId, Session};
use crate::clock::Slew;
use crate::proto::Phase;
use crate::time::{MICROSECOND, Nanos};

#[derive(Default)]
pub struct MatchClock {
    slew: Slew,
    last_stamp: Nanos,
    /// A connection of this epoch whose clock is better than the active one's. A client changes connections when the
    /// network is at its worst, and that is no time to set a clock.
    pub earlier: Option<ConnId>,
}

impl Session {
    /// The match time, which never runs backwards within an epoch. It is negative during the countdown.
    pub fn time(&mut self, now: Nanos) -> Option<Nanos> {
        self.times(now).map(|(slewed, _)| slewed)
    }

    fn times(&mut self, now: Nanos) -> Option<(Nanos, Nanos)> {
        if self.zone.phase() == Phase::Waiting || self.zone.intermission.is_some() {
            return None;
        }
        let active = &self.conns[&self.active?];
        let estimate = match (self.clock.earlier.map(|id| &self.conns[&id]), active.clock.is_ready()) {
            (None, false) => return None,
            (None, true) => active.match_time(now),
            (Some(earlier), false) => earlier.match_time(now),
            (Some(earlier), true) => {
                // The active connection's bounds are sure, however loose they are.
                let (middle, slack) = (active.match_time(now), active.clock.uncertainty);
                // A clock that is not being set loses up to a thousandth.
                if active.clock.is_settled() && slack <= earlier.clock.uncertainty + (now - earlier.heard_at) / 1000 {
                    self.clock.earlier = None;
                }
                earlier.match_time(now).clamp(middle - slack, middle + slack)
            }
        };
        Some((self.clock.slew.at(now, estimate), estimate))
    }

    /// Makes the connection of a Welcome the active one.
    pub(super) fn activate(&mut self, id: ConnId, epoch: u32) {
        if epoch != self.zone.epoch {
            self.clock = MatchClock::default();
        } else if self.zone.phase() == Phase::Waiting {
            self.clock.earlier = None;
        } else if let Some(old) = self.active.filter(|old| *old != id).map(|old| &self.conn(old).clock)
            && old.is_ready()
            && self.clock.earlier.is_none_or(|earlier| old.uncertainty < self.conn(earlier).clock.uncertainty)
        {
            self.clock.earlier = self.active;
        }
        self.active = Some(id);
    }

    /// The time to put on an action. While the match time is slewing down it is known to be ahead, so the estimate is
    /// used: an honest client claims nothing from the future.
    pub(super) fn stamp(&mut self, now: Nanos) -> Option<Nanos> {
        let (slewed, estimate) = self.times(now)?;
        if self.zone.config.turns {
            return Some(self.zone.config.end(self.zone.shown.max(self.zone.turn)));
        }
        self.clock.last_stamp = self.clock.last_stamp.max(slewed.min(estimate) / MICROSECOND * MICROSECOND);
        Some(self.clock.last_stamp)
    }

    /// The match time, if ticks follow it. If not, the picture stands still.
    pub(super) fn scene_time(&mut self, now: Nanos) -> Option<Nanos> {
        self.time(now).filter(|_| !self.zone.config.turns && self.zone.phase() == Phase::Running)
    }
}
