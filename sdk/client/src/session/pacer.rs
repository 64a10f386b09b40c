//! Says when a connection sends.
//!
//! A change goes at once. The zone seals a tick when it has a packet from a later one, so a tick without a change
//! needs a packet too. That waits for the last moment from which it arrives before the zone next ticks.

use super::zone::Config;
use super::{ConnId, Session};
use crate::clock::Estimator;
use crate::time::{HOUR, MS, Nanos, SECOND};

/// Spaces the packets that changes make, which may come in pairs, and early acknowledgements.
const MIN_GAP: Nanos = 8 * MS;
/// The longest time between packets, whatever the tick. Gateways keep time by them.
const MAX_GAP: Nanos = 50 * MS;
/// How long before a tick a packet is aimed to arrive, besides the jitter.
const MARGIN: Nanos = 6 * MS;
/// How many packets of a large transfer make an acknowledgement due.
const ACK_AFTER: u32 = 8;
/// How long a connection counts as lossy after a ping has gone unanswered.
const LOSSY_FOR: Nanos = 60 * SECOND;

#[derive(Default)]
pub struct Pacer {
    /// Packets received since the last was sent.
    pub unacked: u32,
    sent_at: Nanos,
    /// From when a change may go, and when a packet goes without one.
    change_at: Nanos,
    quiet_until: Nanos,
    lossy_until: Nanos,
}

impl Pacer {
    pub fn new(now: Nanos) -> Self {
        Self { unacked: 0, sent_at: now - HOUR, change_at: now - HOUR, quiet_until: now, lossy_until: now }
    }

    pub fn note_loss(&mut self, now: Nanos) {
        self.lossy_until = now + LOSSY_FOR;
    }

    pub fn note_packet(&mut self, now: Nanos, starting: bool) {
        (self.sent_at, self.unacked) = (now, 0);
        self.quiet_until = now + if starting { MAX_GAP / 2 } else { MAX_GAP };
    }

    /// Times what follows a packet that has a stamp.
    pub fn schedule(&mut self, now: Nanos, stamp: Nanos, changed: bool, config: &Config, clock: &Estimator) {
        if changed {
            self.change_at = self.change_at.max(now - MIN_GAP) + MIN_GAP;
        }
        if config.lockstep {
            return;
        }
        // The uncertainty is half of the shortest round trip, so what the usual one adds to it is jitter.
        let uplink = clock.rtt / 2;
        let lead = uplink + (MARGIN + (uplink - clock.uncertainty).max(0)).min(config.tick / 2);
        // The margin must not cost a whole tick, where a packet from the tick's very start would be in time.
        let lead = lead.min(config.end(config.tick_at(uplink)) - MS);
        let latest = config.end(config.tick_at(stamp) + 1) - lead % config.tick;
        // On a lossy link a change is repeated soon. Most often the copy is in time for the same tick.
        let wait = if changed && now < self.lossy_until { MIN_GAP } else { latest - stamp };
        self.quiet_until = now + wait.clamp(MIN_GAP, MAX_GAP);
    }
}

impl Session {
    /// Sends what is due on a connection, and returns when to call it again. Call it after any action too.
    pub fn flush(&mut self, now: Nanos, id: ConnId, send: &mut dyn FnMut(&[u8])) -> Nanos {
        if self.active == Some(id) {
            self.stamp_all(now);
        }
        let next = self.due(now, id);
        if now < next {
            return next;
        }
        self.transmit(now, id, send);
        self.due(now, id)
    }

    fn due(&mut self, now: Nanos, id: ConnId) -> Nanos {
        let (conn, config, unsent) = (self.conn(id), self.zone.config, self.actions.has_unsent());
        let Pacer { unacked, sent_at, change_at, quiet_until, .. } = conn.pacer;
        let (soon, through) = (sent_at + MIN_GAP, conn.through);
        let due = if unacked >= ACK_AFTER || unacked > 0 && conn.stream.has_gap() { soon } else { quiet_until };
        if self.active != Some(id) || !unsent && through > 0 && !config.lockstep {
            return due;
        }
        let Some(stamp) = self.stamp(now) else { return due };
        // In lockstep everybody waits for the consent, so it goes the moment that a tick is over.
        let wait = config.end(config.tick_at(through)) - stamp;
        if unsent {
            due.min(change_at)
        } else if through == 0 && stamp > 0 || config.lockstep && wait <= 0 {
            soon
        } else if config.lockstep && !config.turns {
            due.min(soon.max(now + wait))
        } else {
            due
        }
    }
}
