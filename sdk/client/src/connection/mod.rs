//! Keeps a session connected over netcode, through any number of gateways. It does no I/O and reads no clock.

pub mod compact;
mod recovery;

use std::io;
use std::net::SocketAddr;

use self::compact::Unpacker;
use self::recovery::{RETRY_AFTER, Recovery, STOOD_STILL};
use crate::error::{Code, Error, Result};
use crate::netcode::token::Token;
use crate::netcode::{self, Out, State};
use crate::session::{ConnId, Session};
use crate::time::{HOUR, MS, Nanos, SECOND};

/// Long, so that a lost packet does not undo the backend's choice of gateway.
const FIRST_PATIENCE: Nanos = 500 * MS;
/// How long a token is tried that has expired by a clock that may be wrong.
const EXPIRED_GRACE: Nanos = 500 * MS;
/// The longest time between steps.
const MAX_STEP: Nanos = 50 * MS;
/// How long a silent player's seat is usually kept.
const SEAT_HOLD: Nanos = 60 * SECOND;

/// Lines are numbered as they are opened.
pub type LineId = u64;

/// Each line has a socket of its own, since the last one's address may be gone.
pub trait Sockets {
    fn open(&mut self, line: LineId, servers: &[SocketAddr]) -> io::Result<()>;
    fn send(&mut self, line: LineId, to: SocketAddr, packet: &[u8]);
    fn close(&mut self, line: LineId);
}

/// One token on one socket: at first an attempt, and then perhaps the session's connection.
struct Line {
    id: LineId,
    wire: netcode::Client,
    /// Once the gateway has been greeted.
    conn: Option<ConnId>,
    compact: Unpacker,
    fault: Option<Error>,
    /// A token is spent by answering a challenge. Until then an attempt costs nothing to hold back.
    committed: bool,
    /// When it began, committed, or greeted the gateway.
    since: Nanos,
    /// When a packet came that was not taken.
    offered_at: Nanos,
}

/// The lines of one session. Call `step` after anything else.
pub struct Machine<S> {
    pub session: Session,
    pub sockets: S,
    /// The node of the latest connection. `None` until the session has been welcomed.
    pub gateway: Option<SocketAddr>,
    pub reconnects: u32,
    /// Bytes of UDP payload.
    pub sent: u64,
    pub received: u64,
    /// The oldest first.
    lines: Vec<Line>,
    opened: LineId,
    /// `None` if the session's active connection is gone.
    active: Option<LineId>,
    adopted: Option<ConnId>,
    /// Of the last line that failed.
    fault: Error,
    now: Nanos,
    heard_at: Nanos,
    /// When the first token expires.
    expire_at: Nanos,
    recovery: Recovery,
}

impl<S: Sockets> Machine<S> {
    /// Begins to connect. `wall` is the time since 1970.
    pub fn new(now: Nanos, wall: Nanos, token: Token, session: Session, sockets: S) -> Result<Self> {
        let life = (token.expires.min(1 << 33) as Nanos * SECOND).saturating_sub(wall);
        let mut machine = Self {
            session,
            sockets,
            gateway: None,
            reconnects: 0,
            sent: 0,
            received: 0,
            lines: Vec::new(),
            opened: 0,
            active: None,
            adopted: None,
            fault: Error::new(Code::Unavailable, "no connect token is left"),
            now,
            heard_at: now,
            expire_at: now + life.clamp(EXPIRED_GRACE, 2 * SEAT_HOLD),
            recovery: Recovery::default(),
        };
        let opened = machine.sockets.open(machine.opened, &token.servers);
        opened.map_err(|e| Error::new(Code::Unavailable, format!("no UDP socket can be opened: {e}")))?;
        machine.add_line(token, FIRST_PATIENCE);
        Ok(machine)
    }

    /// Whether any node has ever accepted the first token.
    pub fn was_answered(&self) -> bool {
        self.gateway.is_some() || self.opened > 1 || self.lines.iter().any(|line| line.committed)
    }

    fn add_line(&mut self, token: Token, patience: Nanos) {
        let (id, now) = (self.opened, self.now);
        let wire = netcode::Client::new(now, token, patience);
        self.lines.push(Line {
            id,
            wire,
            conn: None,
            compact: Unpacker::default(),
            fault: None,
            committed: false,
            since: now,
            offered_at: now - HOUR,
        });
        self.opened += 1;
    }

    /// Lends a line's netcode client, and the way out for its packets.
    fn on_wire<T>(&mut self, i: usize, f: impl FnOnce(&mut netcode::Client, Out, &mut Session) -> T) -> T {
        let Line { id, wire, committed, since, .. } = &mut self.lines[i];
        let mut out = |to, packet: &[u8]| {
            // In the standard, only a connection request begins with a zero.
            if !*committed && packet[0] != 0 {
                (*committed, *since) = (true, self.now);
            }
            self.sent += packet.len() as u64;
            self.sockets.send(*id, to, packet);
        };
        f(wire, &mut out, &mut self.session)
    }

    fn advance(&mut self, now: Nanos) {
        if now - self.now > STOOD_STILL {
            self.recovery.decide_at = now + MAX_STEP;
        }
        self.now = now;
    }

    /// Takes a packet from a line's socket, and overwrites it.
    pub fn receive(&mut self, now: Nanos, line: LineId, from: SocketAddr, packet: &mut [u8]) {
        self.advance(now);
        let Some(i) = self.lines.iter().position(|l| l.id == line && l.fault.is_none()) else { return };
        self.received += packet.len() as u64;
        if !self.lines[i].committed && !self.may_commit(i) {
            return;
        }
        let payload = self.on_wire(i, |wire, out, _| wire.receive(now, from, packet, out));
        if let Some((payload, conn)) = payload.zip(self.lines[i].conn) {
            self.heard_at = now;
            self.lines[i].fault = match self.lines[i].compact.unpack(payload) {
                Some(payload) => self.session.receive(now, conn, &payload).err(),
                None => Some(Error::invalid("the gateway sent a malformed compact payload")),
            };
        }
    }

    /// Says that a line's socket is of no further use.
    pub fn break_line(&mut self, line: LineId, cause: &io::Error) {
        if let Some(line) = self.lines.iter_mut().find(|l| l.id == line) {
            line.fault = Some(Error::new(Code::Unavailable, format!("the socket failed: {cause}")));
        }
    }

    /// Sends what is due, and returns when to call it again. Once the session has ended, it closes every socket.
    pub fn step(&mut self, now: Nanos) -> Nanos {
        self.advance(now);
        if self.session.ended.is_none() {
            self.drop_lines(Self::has_failed);
            self.adopt();
            self.recover();
            self.give_up();
        }
        if self.session.ended.is_some() {
            self.drop_lines(|_, _| true);
        }
        let mut next = now + MAX_STEP;
        for i in 0..self.lines.len() {
            let line = &self.lines[i];
            if line.conn.is_none() && line.wire.state == State::Connected && self.is_wanted(Some(line)) {
                (self.lines[i].conn, self.lines[i].since) = (Some(self.session.open(now)), now);
            }
            if let Some(conn) = self.lines[i].conn {
                let mut compact = std::mem::take(&mut self.lines[i].compact);
                next = next.min(self.on_wire(i, |wire, out, session| {
                    session.flush(now, conn, &mut |payload| wire.send_payload(now, &compact.up(payload), out))
                }));
                self.lines[i].compact = compact;
            }
            if self.lines[i].committed || self.is_wanted(Some(&self.lines[i])) {
                next = next.min(self.on_wire(i, |wire, out, _| wire.update(now, out)));
            }
        }
        next
    }

    fn is_active(&self, line: &Line) -> bool {
        self.active == Some(line.id)
    }

    fn drop_lines(&mut self, mut which: impl FnMut(&mut Self, usize) -> bool) {
        let mut i = 0;
        while i < self.lines.len() {
            if !which(self, i) {
                i += 1;
                continue;
            }
            self.on_wire(i, |wire, out, _| wire.close(out));
            let line = self.lines.remove(i);
            self.sockets.close(line.id);
            self.active.take_if(|active| *active == line.id);
            if let Some(conn) = line.conn {
                self.session.close(conn);
            }
        }
    }

    fn has_failed(&mut self, i: usize) -> bool {
        let line = &self.lines[i];
        let (state, is_active) = (line.wire.state, self.is_active(line));
        let lost = |how| Error::new(Code::Unavailable, format!("the node at {} {how}", line.wire.server()));
        if let Some(fault) = &line.fault {
            self.fault = fault.clone();
        } else if state == State::Denied || line.conn.is_some_and(|conn| self.session.conn(conn).refused) {
            self.fault = Error::new(Code::Full, "no node has room for another player");
        } else if state == State::Disconnected {
            self.fault = lost("closed the connection");
            if self.redial(i) {
                return false;
            }
        } else if state == State::TimedOut {
            self.fault = lost("fell silent");
            return !self.redial(i);
        } else {
            return false;
        }
        if !is_active {
            self.recovery.retry_at = self.now + RETRY_AFTER;
        }
        true
    }

    /// Uses the last token again, on other nodes. A gateway that goes before its Welcome has taken no action, and may
    /// have left no spare token.
    fn redial(&mut self, i: usize) -> bool {
        let again = !self.is_active(&self.lines[i]) && !self.has_spare() && self.lines[i].wire.retry(self.now);
        if again {
            let line = &mut self.lines[i];
            (line.committed, line.since, line.compact) = (false, self.now, Unpacker::default());
            if let Some(conn) = line.conn.take() {
                self.session.close(conn);
            }
        }
        again
    }

    /// Follows the session to the line that was welcomed last, and closes those that it replaces.
    fn adopt(&mut self) {
        let conn = self.session.active;
        if conn == self.adopted {
            return;
        }
        if self.active.is_some() && !self.recovery.moving {
            self.remember_move();
        }
        self.drop_lines(|machine, i| machine.lines[i].conn.is_some() && machine.lines[i].conn != conn);
        let Some(line) = self.lines.iter().find(|line| line.conn == conn) else { return }; // its Welcome was of no use
        let gateway = Some(line.wire.server());
        self.reconnects += u32::from(self.gateway.is_some());
        if self.recovery.moving && self.gateway == gateway {
            self.recovery.retry_at = self.now + RETRY_AFTER; // there is nowhere else to go yet
        }
        (self.active, self.adopted, self.gateway) = (Some(line.id), conn, gateway);
        (self.recovery.moving, self.recovery.unhealthy_at) = (false, self.now);
    }

    fn give_up(&mut self) {
        let unanswered = self.gateway.is_none() && self.lines.first().is_some_and(|line| !line.committed);
        let why = if self.lines.is_empty() && !self.has_spare() {
            self.fault.clone()
        } else if unanswered && self.now >= self.expire_at {
            Error::new(Code::Expired, "the connect token has expired; ask the backend for another")
        } else if self.now - self.heard_at > SEAT_HOLD && self.now >= self.recovery.decide_at {
            Error::new(Code::Unavailable, "no node has answered for a minute")
        } else {
            return;
        };
        self.session.abandon(why);
    }
}
