//! A dead gateway and a stalled link look alike at first, and a player has only two spare tokens. So an attempt starts
//! early, which is free, and goes on to spend its token only while no better line is to be had.

use super::{Line, MAX_STEP, Machine, Sockets};
use crate::error::Error;
use crate::netcode::State;
use crate::netcode::token::{TOKEN_SIZE, Token};
use crate::time::{MS, Nanos, SECOND};

/// How long a gateway may go unheard, beyond the round trip. A live one answers every 50 ms.
const SILENCE: Nanos = 250 * MS;
/// Caps the round trip that is allowed for, as one that was measured in a stall is too long.
const MAX_RTT: Nanos = SECOND;
/// A time between steps that shows this process to have been held up. What it has not heard may be in its socket.
pub const STOOD_STILL: Nanos = 4 * MAX_STEP;
/// Short, as a challenge that comes after its server's turn is still taken.
const SPARE_PATIENCE: Nanos = 100 * MS;
/// An attempt runs alone for this long after it answers a challenge, and after it greets a gateway that keeps
/// answering: a zone's takeover, or a cluster's restart, takes time.
const CONNECT_WITHIN: Nanos = SECOND;
const WELCOME_WITHIN: Nanos = 20 * SECOND;
/// How long an attempt sends requests before another joins it. A token is bound to the address that first showed it.
const SECOND_AFTER: Nanos = 5 * SECOND;
const MAX_ATTEMPTS: usize = 2;
/// Lets the packets of a spent token come first, when a stall releases all at once.
const YIELD_FOR: Nanos = 100 * MS;
/// Follows an attempt that was turned away.
pub const RETRY_AFTER: Nanos = SECOND;
/// How long a connection must work before its attempts are given up. By then the gateway has replaced their tokens.
const SETTLE_FOR: Nanos = 4 * SECOND;
/// An overloaded cluster is silent too, and every move costs it a snapshot. So each move from a silent gateway is
/// remembered for a while, and from the third on the silence allowed doubles.
const REMEMBER_FOR: Nanos = 10 * SECOND;
const MAX_MOVES: Nanos = 5;

#[derive(Default)]
pub struct Recovery {
    pub moving: bool,
    pub unhealthy_at: Nanos,
    pub retry_at: Nanos,
    pub decide_at: Nanos,
    /// Taken from the session, and not yet used.
    spare: Option<Token>,
    /// When the last move will be forgotten.
    moves_until: Nanos,
}

impl<S: Sockets> Machine<S> {
    /// Whether the session goes on without a gateway that answers.
    pub fn is_reconnecting(&self) -> bool {
        self.session.ended.is_none() && !self.lines.iter().any(|line| self.is_active(line) && self.is_responsive(line))
    }

    pub(super) fn remember_move(&mut self) {
        let until = self.recovery.moves_until.max(self.now) + REMEMBER_FOR;
        self.recovery.moves_until = until.min(self.now + MAX_MOVES * REMEMBER_FOR);
    }

    /// Whether a line's gateway has been greeted, and heard lately.
    fn is_responsive(&self, line: &Line) -> bool {
        let allowed = SILENCE << ((self.recovery.moves_until - self.now) / REMEMBER_FOR - 1).max(0);
        let rtt = self.session.active_clock().map_or(0, |clock| clock.rtt.min(MAX_RTT));
        line.conn.is_some_and(|conn| self.now - self.session.conn(conn).heard_at < allowed + rtt)
    }

    /// Whether the active connection is one to stay on.
    fn is_healthy(&self) -> bool {
        !self.session.should_move && self.lines.iter().any(|line| self.is_active(line) && self.is_responsive(line))
    }

    /// Whether an attempt should go on, or a new one begin: no other line is doing the job, or about to.
    pub(super) fn is_wanted(&self, attempt: Option<&Line>) -> bool {
        let is_rival =
            |line: &&Line| line.committed && !self.is_active(line) && attempt.is_none_or(|a| a.id != line.id);
        !self.is_healthy()
            && !self.lines.iter().filter(is_rival).any(|line| match line.conn {
                Some(_) => self.is_responsive(line) && self.now - line.since < WELCOME_WITHIN,
                // Of two that have both spent their tokens, the first to connect greets its gateway.
                None => attempt.is_none_or(|attempt| !attempt.committed) && self.now - line.since < CONNECT_WITHIN,
            })
    }

    /// Whether an attempt may take a packet, which could be a challenge.
    pub(super) fn may_commit(&mut self, i: usize) -> bool {
        if !self.is_wanted(Some(&self.lines[i])) {
            return false;
        }
        if !self.lines.iter().any(|line| !self.is_active(line) && line.committed) {
            return true;
        }
        let offered_at = &mut self.lines[i].offered_at;
        if self.now - *offered_at > CONNECT_WITHIN {
            *offered_at = self.now;
        }
        self.now - *offered_at >= YIELD_FOR
    }

    /// Starts an attempt when one is called for, and ends those that no longer are.
    pub(super) fn recover(&mut self) {
        let now = self.now;
        if self.is_healthy() {
            if now - self.recovery.unhealthy_at > SETTLE_FOR {
                self.drop_lines(|machine, i| !machine.is_active(&machine.lines[i]));
            }
            self.recovery.spare = None;
            return;
        }
        self.recovery.unhealthy_at = now;
        if self.session.should_move && !self.recovery.moving {
            // Older tokens may lead back to the node that is going away.
            (self.recovery.moving, self.recovery.spare) = (true, None);
            self.drop_lines(|machine, i| machine.lines[i].conn.is_none());
        }
        let is_handshaking = |line: &Line| {
            line.conn.is_none() && (line.wire.state == State::Connected || now - line.since < SECOND_AFTER)
        };
        if now < self.recovery.retry_at.max(self.recovery.decide_at)
            || !self.is_wanted(None)
            || self.lines.iter().any(is_handshaking)
            || !self.has_spare()
        {
            return;
        }
        let attempts: Vec<_> = self.lines.iter().filter(|line| !self.is_active(line)).map(|line| line.id).collect();
        if attempts.len() >= MAX_ATTEMPTS {
            self.drop_lines(|machine, i| machine.lines[i].id == attempts[0]);
        }
        match self.recovery.spare.take_if(|spare| self.sockets.open(self.opened, &spare.servers).is_ok()) {
            Some(spare) => self.add_line(spare, SPARE_PATIENCE),
            None => self.recovery.retry_at = now + SILENCE, // a device between two networks has no socket to give
        }
    }

    pub(super) fn has_spare(&mut self) -> bool {
        while self.recovery.spare.is_none() {
            let Some(mut token) = self.session.spares.pop_front() else { return false };
            token.resize(token.len().max(TOKEN_SIZE), 0);
            self.recovery.spare = Token::parse(&token).ok();
            if self.recovery.spare.is_none() {
                self.fault = Error::invalid("the gateway sent a bad spare token");
            }
        }
        true
    }
}
