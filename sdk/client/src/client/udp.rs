//! Real sockets, with a simulated bad link in front of them.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use mio::net::UdpSocket;
use mio::{Interest, Registry, Token};

use crate::connection::{LineId, Sockets};
use crate::error::{Error, Result};
use crate::time::{Nanos, from_duration};

/// On some systems one bad packet fails a read, so only this many in a row show a broken socket.
const MAX_READ_ERRORS: u32 = 64;
/// The packets that a simulated link holds. It loses further ones.
const MAX_DELAYED: usize = 4096;
const MAX_RTT: Duration = Duration::from_secs(10);

/// A simulated bad link, for testing. It adds to the real one.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Link {
    /// At most 10 s.
    pub rtt: Duration,
    /// How much each direction's delay varies either way. At most half of `rtt`.
    pub jitter: Duration,
    /// The share of packets that are lost in each direction, from 0 to 1.
    pub loss: f64,
}

impl Link {
    pub(crate) fn check(self) -> Result<Self> {
        if self.rtt > MAX_RTT || self.jitter > self.rtt / 2 || !(0.0..=1.0).contains(&self.loss) {
            return Err(Error::invalid(
                "a link needs an rtt up to 10 s, a jitter up to half of it, and a loss from 0 to 1",
            ));
        }
        Ok(self)
    }
}

struct Delayed {
    incoming: bool,
    line: LineId,
    peer: SocketAddr,
    packet: Vec<u8>,
}

struct Socket {
    line: LineId,
    is_ipv4: bool,
    socket: UdpSocket,
    errors: u32,
}

pub enum Arrival {
    Packet(LineId, SocketAddr, usize),
    Broken(LineId, io::Error),
    /// Something was read, and the link has lost or delayed it.
    Nothing,
}

pub struct Udp {
    pub link: Link,
    pub now: Nanos,
    registry: Registry,
    /// A line has one for each address family of its token.
    sockets: Vec<Socket>,
    /// By when they are due, and then in order.
    delayed: BTreeMap<(Nanos, u64), Delayed>,
    rolls: u64,
}

impl Udp {
    pub fn new(registry: Registry, link: Link, seed: u64) -> Self {
        Self { link, now: 0, registry, sockets: Vec::new(), delayed: BTreeMap::new(), rolls: seed >> 1 }
    }

    pub fn next_due(&self) -> Nanos {
        self.delayed.first_key_value().map_or(Nanos::MAX, |((due, _), _)| *due)
    }

    /// Sends the delayed packets that are due, and reads one packet. It returns `None` once there is nothing to read.
    pub fn read(&mut self, buffer: &mut [u8]) -> Option<Arrival> {
        while self.next_due() <= self.now {
            let (_, Delayed { incoming, line, peer, packet }) = self.delayed.pop_first()?;
            if incoming {
                buffer[..packet.len()].copy_from_slice(&packet);
                return Some(Arrival::Packet(line, peer, packet.len()));
            }
            self.write(line, peer, &packet);
        }
        for socket in &mut self.sockets {
            let line = socket.line;
            match socket.socket.recv_from(buffer) {
                Err(e) if e.kind() == ErrorKind::WouldBlock => socket.errors = 0,
                Err(e) => {
                    socket.errors += 1;
                    return Some(if socket.errors < MAX_READ_ERRORS {
                        Arrival::Nothing
                    } else {
                        Arrival::Broken(line, e)
                    });
                }
                Ok((size, from)) => {
                    socket.errors = 0;
                    let passes = self.passes(true, line, from, &buffer[..size]);
                    return Some(if passes { Arrival::Packet(line, from, size) } else { Arrival::Nothing });
                }
            }
        }
        None
    }

    /// Reports whether the link lets a packet through at once. If not, it loses or delays it.
    fn passes(&mut self, incoming: bool, line: LineId, peer: SocketAddr, packet: &[u8]) -> bool {
        if self.link == Link::default() {
            return true;
        }
        let jitter = from_duration(self.link.jitter) as f64 * (2.0 * self.roll() - 1.0);
        let due = self.now + from_duration(self.link.rtt) / 2 + jitter as Nanos;
        if self.roll() >= self.link.loss && self.delayed.len() < MAX_DELAYED {
            self.delayed.insert((due, self.rolls), Delayed { incoming, line, peer, packet: packet.to_vec() });
        }
        false
    }

    /// A random number from 0 up to 1.
    fn roll(&mut self) -> f64 {
        self.rolls += 1;
        (xxhash_rust::xxh64::xxh64(&self.rolls.to_le_bytes(), 0) >> 11) as f64 / (1u64 << 53) as f64
    }

    /// A failure counts as a lost packet: silence is what tells of a dead link.
    fn write(&self, line: LineId, to: SocketAddr, packet: &[u8]) {
        if let Some(socket) = self.sockets.iter().find(|socket| socket.line == line && socket.is_ipv4 == to.is_ipv4()) {
            _ = socket.socket.send_to(packet, to);
        }
    }

    fn bind(&mut self, line: LineId, any: IpAddr) -> io::Result<()> {
        let mut socket = UdpSocket::bind(SocketAddr::new(any, 0))?;
        self.registry.register(&mut socket, Token(1), Interest::READABLE)?;
        self.sockets.push(Socket { line, is_ipv4: any.is_ipv4(), socket, errors: 0 });
        Ok(())
    }
}

impl Sockets for Udp {
    /// One family is enough, as a device may lack the other.
    fn open(&mut self, line: LineId, servers: &[SocketAddr]) -> io::Result<()> {
        let mut result = Err(ErrorKind::AddrNotAvailable.into());
        for any in [IpAddr::from(Ipv4Addr::UNSPECIFIED), Ipv6Addr::UNSPECIFIED.into()] {
            if servers.iter().any(|server| server.is_ipv4() == any.is_ipv4()) {
                result = result.or(self.bind(line, any));
            }
        }
        result
    }

    fn send(&mut self, line: LineId, to: SocketAddr, packet: &[u8]) {
        if self.passes(false, line, to, packet) {
            self.write(line, to, packet);
        }
    }

    fn close(&mut self, line: LineId) {
        // Its goodbyes cannot wait.
        for (_, last) in self.delayed.iter().filter(|(_, delayed)| delayed.line == line && !delayed.incoming) {
            self.write(line, last.peer, &last.packet);
        }
        self.delayed.retain(|_, delayed| delayed.line != line);
        self.sockets.retain(|socket| socket.line != line);
    }
}
