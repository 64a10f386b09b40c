//! The client's side of netcode 1.02: one connection, made with one token.

pub mod packet;
pub mod token;

use std::net::SocketAddr;

use self::packet::{Channel, KEEP_ALIVE_SIZE, Kind, Sealed, Window};
use self::token::Token;
use crate::time::{HOUR, MS, Nanos, SECOND};

/// Paces handshake packets and keep-alives.
const RESEND_EVERY: Nanos = 100 * MS;
/// A server that is answered opens a connection, so it is given longer than any playable round trip.
const MIN_RESPONSE_PATIENCE: Nanos = SECOND;
const DISCONNECT_COPIES: usize = 5;
/// How many sequence numbers each server of a token owns.
const SEQUENCE_SHARE: u64 = 1 << 32;

/// Puts a packet on the network.
pub type Out<'a> = &'a mut dyn FnMut(SocketAddr, &[u8]);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Connecting,
    Connected,
    Disconnected,
    Denied,
    TimedOut,
}

struct Server {
    address: SocketAddr,
    /// To answer, when it is this server's turn.
    challenge: Option<Vec<u8>>,
    /// So it may hold a connection.
    answered: bool,
    denied: bool,
    /// It has been answered at some time.
    spent: bool,
}

impl Server {
    fn new(address: SocketAddr) -> Self {
        Self { address, challenge: None, answered: false, denied: false, spent: false }
    }
}

pub struct Client {
    pub state: State,
    request: Vec<u8>,
    timeout: Nanos,
    /// How long one server is tried before the next.
    patience: Nanos,
    incoming: Channel,
    outgoing: Channel,
    servers: Vec<Server>,
    current: usize,
    sequence: u64,
    window: Window,
    /// The shares of sequence numbers that earlier connections have had.
    earlier: Vec<u64>,
    turn_ends: Nanos,
    send_at: Nanos,
    heard_at: Nanos,
}

impl Client {
    /// Begins to connect at the first `update`. A token must not be used twice.
    pub fn new(now: Nanos, token: Token, patience: Nanos) -> Self {
        Self {
            state: State::Connecting,
            request: token.request,
            timeout: token.timeout,
            patience,
            incoming: Channel::new(&token.from_server),
            outgoing: Channel::new(&token.to_server),
            servers: token.servers.into_iter().map(Server::new).collect(),
            current: 0,
            sequence: 0,
            window: Window::default(),
            earlier: Vec::new(),
            turn_ends: now + patience,
            send_at: now,
            heard_at: now,
        }
    }

    /// The server that the client is connected to, or is trying.
    pub fn server(&self) -> SocketAddr {
        self.servers[self.current].address
    }

    /// Sends what is due, and returns when to call it again.
    pub fn update(&mut self, now: Nanos, out: Out) -> Nanos {
        match self.state {
            State::Connecting => {
                if now >= self.turn_ends {
                    self.next_server(now);
                }
                if now >= self.send_at {
                    self.send_handshake(now, out);
                }
                return self.send_at.min(self.turn_ends);
            }
            State::Connected if self.timeout > 0 && now - self.heard_at >= self.timeout => self.state = State::TimedOut,
            State::Connected => {
                if now >= self.send_at {
                    self.keep_alive(now, out);
                }
                return self.send_at;
            }
            _ => {}
        }
        now + HOUR
    }

    pub fn send_payload(&mut self, now: Nanos, payload: &[u8], out: Out) {
        if self.state == State::Connected && Kind::Payload.fits(payload.len()) {
            self.send_at = now + RESEND_EVERY;
            self.send(self.current, Kind::Payload, payload, out);
        }
    }

    /// After a connection has ended, tries the servers that were never answered, and reports whether there are any.
    /// The sequence goes on, so no nonce repeats.
    pub fn retry(&mut self, now: Nanos) -> bool {
        let rest: Vec<_> = self.servers.iter().filter(|s| !s.spent).map(|s| Server::new(s.address)).collect();
        if !matches!(self.state, State::TimedOut | State::Disconnected) || rest.is_empty() {
            return false;
        }
        self.earlier.push(self.window.newest / SEQUENCE_SHARE);
        (self.state, self.servers, self.window) = (State::Connecting, rest, Window::default());
        self.turn_to(now, 0);
        true
    }

    /// Says goodbye to every server that may hold a connection.
    pub fn close(&mut self, out: Out) {
        if matches!(self.state, State::Connecting | State::Connected) {
            self.state = State::Disconnected;
            (0..self.servers.len()).for_each(|i| self.leave(i, out));
        }
    }

    /// Decrypts a packet in place, and returns its payload if it has one.
    pub fn receive<'a>(&mut self, now: Nanos, from: SocketAddr, packet: &'a mut [u8], out: Out) -> Option<&'a [u8]> {
        let from = SocketAddr::new(from.ip().to_canonical(), from.port());
        let i = self.servers.iter().position(|s| s.address == from)?;
        let sealed = Sealed::split(packet).filter(|p| !self.earlier.contains(&(p.sequence / SEQUENCE_SHARE)))?;
        let kind = sealed.kind;
        let expected = match self.state {
            State::Connecting if kind == Kind::KeepAlive => self.servers[i].answered,
            State::Connecting => matches!(kind, Kind::Denied | Kind::Challenge),
            State::Connected => i == self.current && kind >= Kind::KeepAlive,
            _ => false,
        };
        if !expected {
            return None;
        }
        let body = self.incoming.open(sealed, &mut self.window)?;
        if self.state == State::Connecting {
            self.handshake(now, i, kind, body, out);
            return None;
        }
        self.heard_at = now;
        if kind == Kind::Disconnect {
            self.state = State::Disconnected;
        }
        (kind == Kind::Payload).then_some(body)
    }

    /// Takes a packet from any server of the token, however late.
    fn handshake(&mut self, now: Nanos, i: usize, kind: Kind, body: &[u8], out: Out) {
        if kind == Kind::Challenge {
            // One server is answered at a time, or the player would be connected twice.
            let busy = self.servers[self.current].challenge.is_some();
            (self.servers[i].challenge, self.servers[i].denied) = (Some(body.to_vec()), false);
            if !busy {
                self.turn_to(now, i);
                self.send_handshake(now, out);
            }
        } else if kind == Kind::Denied {
            (self.servers[i].challenge, self.servers[i].denied) = (None, true);
            if self.servers.iter().all(|s| s.denied) {
                self.state = State::Denied;
            } else if i == self.current {
                self.next_server(now);
                self.send_handshake(now, out);
            }
        } else {
            (self.state, self.current, self.heard_at) = (State::Connected, i, now);
            self.keep_alive(now, out);
            (0..self.servers.len()).filter(|other| *other != i).for_each(|other| self.leave(other, out));
        }
    }

    /// Gives the turn to a server whose challenge is waiting, or else to the next. The current one starts over when
    /// its turn comes again, as it may have forgotten its challenge.
    fn next_server(&mut self, now: Nanos) {
        self.servers[self.current].challenge = None;
        let waiting = self.servers.iter().position(|s| s.challenge.is_some());
        self.turn_to(now, waiting.unwrap_or((self.current + 1) % self.servers.len()));
    }

    fn turn_to(&mut self, now: Nanos, i: usize) {
        let least = if self.servers[i].challenge.is_some() { MIN_RESPONSE_PATIENCE } else { 0 };
        (self.current, self.send_at, self.turn_ends) = (i, now, now + self.patience.max(least));
    }

    fn send_handshake(&mut self, now: Nanos, out: Out) {
        self.send_at = now + RESEND_EVERY;
        let server = &mut self.servers[self.current];
        let Some(challenge) = server.challenge.clone() else {
            return out(server.address, &self.request);
        };
        (server.answered, server.spent) = (true, true);
        self.send(self.current, Kind::Response, &challenge, out);
    }

    fn keep_alive(&mut self, now: Nanos, out: Out) {
        self.send_at = now + RESEND_EVERY;
        self.send(self.current, Kind::KeepAlive, &[0; KEEP_ALIVE_SIZE], out);
    }

    fn leave(&mut self, i: usize, out: Out) {
        if std::mem::take(&mut self.servers[i].answered) {
            (0..DISCONNECT_COPIES).for_each(|_| self.send(i, Kind::Disconnect, &[], out));
        }
    }

    fn send(&mut self, i: usize, kind: Kind, body: &[u8], out: Out) {
        let mut buffer = [0; packet::MAX_PACKET];
        self.sequence += 1;
        out(self.servers[i].address, self.outgoing.seal(&mut buffer, kind, self.sequence - 1, body));
    }
}
