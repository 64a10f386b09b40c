//! Encrypted packets.

use chacha20poly1305::{AeadInOut, ChaCha20Poly1305, KeyInit, Nonce, Tag};

use super::token::HEADER;

pub const MAX_PAYLOAD: usize = 1200;
pub const MAX_PACKET: usize = 1 + 8 + MAX_PAYLOAD + MAC_SIZE;
pub const KEEP_ALIVE_SIZE: usize = 8;
const MAC_SIZE: usize = 16;
const CHALLENGE_SIZE: usize = 8 + 300;
/// How far out of order a packet may arrive.
const WINDOW_SIZE: u64 = 256;

/// The kind 0 is a connection request, which is not encrypted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Denied = 1,
    Challenge,
    Response,
    KeepAlive,
    Payload,
    Disconnect,
}

pub const KINDS: [Kind; 6] =
    [Kind::Denied, Kind::Challenge, Kind::Response, Kind::KeepAlive, Kind::Payload, Kind::Disconnect];

impl Kind {
    /// Whether a packet of this kind can have a body of this size.
    pub fn fits(self, size: usize) -> bool {
        match self {
            Kind::Challenge | Kind::Response => size == CHALLENGE_SIZE,
            Kind::KeepAlive => size == KEEP_ALIVE_SIZE,
            Kind::Payload => (1..=MAX_PAYLOAD).contains(&size),
            Kind::Denied | Kind::Disconnect => size == 0,
        }
    }
}

/// A packet that has been taken apart, and not yet decrypted.
pub struct Sealed<'a> {
    pub kind: Kind,
    pub sequence: u64,
    prefix: u8,
    body: &'a mut [u8],
    mac: [u8; MAC_SIZE],
}

impl<'a> Sealed<'a> {
    /// Makes the checks that need no key.
    pub fn split(packet: &'a mut [u8]) -> Option<Self> {
        let (&mut prefix, rest) = packet.split_first_mut()?;
        let kind = *KINDS.iter().find(|kind| **kind as u8 == prefix & 0xf)?;
        let size = Some(usize::from(prefix >> 4)).filter(|size| (1..=8).contains(size))?;
        let (number, rest) = rest.split_at_mut_checked(size)?;
        let (body, mac) = rest.split_last_chunk_mut()?;
        let mut sequence = [0; 8];
        sequence[..size].copy_from_slice(number);
        kind.fits(body.len()).then_some(Self { kind, sequence: u64::from_le_bytes(sequence), prefix, body, mac: *mac })
    }
}

/// One direction of a connection.
pub struct Channel(ChaCha20Poly1305);

fn nonce(sequence: u64) -> Nonce {
    let mut nonce = [0; 12];
    nonce[4..].copy_from_slice(&sequence.to_le_bytes());
    nonce.into()
}

fn associated_data(prefix: u8) -> [u8; HEADER.len() + 1] {
    let mut data = [prefix; HEADER.len() + 1];
    data[..HEADER.len()].copy_from_slice(HEADER);
    data
}

impl Channel {
    pub fn new(key: &[u8; 32]) -> Self {
        Self(ChaCha20Poly1305::new(&(*key).into()))
    }

    pub fn seal<'a>(&self, buffer: &'a mut [u8; MAX_PACKET], kind: Kind, sequence: u64, body: &[u8]) -> &'a [u8] {
        let size = (64 - sequence.leading_zeros()).div_ceil(8).max(1) as usize;
        let (prefix, start, end) = ((size as u8) << 4 | kind as u8, 1 + size, 1 + size + body.len());
        buffer[0] = prefix;
        buffer[1..9].copy_from_slice(&sequence.to_le_bytes());
        buffer[start..end].copy_from_slice(body);
        let mac = self
            .0
            .encrypt_inout_detached(&nonce(sequence), &associated_data(prefix), (&mut buffer[start..end]).into())
            .expect("only a message of gigabytes is refused");
        buffer[end..end + MAC_SIZE].copy_from_slice(&mac);
        &buffer[..end + MAC_SIZE]
    }

    /// Decrypts a packet in place, unless it is forged or replayed.
    pub fn open<'a>(&self, packet: Sealed<'a>, window: &mut Window) -> Option<&'a [u8]> {
        let Sealed { kind, sequence, prefix, body, mac } = packet;
        let guarded = kind >= Kind::KeepAlive;
        if guarded && window.has_seen(sequence) {
            return None;
        }
        let (nonce, data) = (nonce(sequence), associated_data(prefix));
        self.0.decrypt_inout_detached(&nonce, &data, (&mut *body).into(), &Tag::from(mac)).ok()?;
        if guarded {
            window.mark(sequence);
        }
        Some(body)
    }
}

/// The replay protection: a ring with a mark for each recent sequence number.
pub struct Window {
    pub newest: u64,
    seen: [bool; WINDOW_SIZE as usize],
}

impl Default for Window {
    fn default() -> Self {
        Self { newest: 0, seen: [false; WINDOW_SIZE as usize] }
    }
}

impl Window {
    fn has_seen(&self, sequence: u64) -> bool {
        let age = self.newest.checked_sub(sequence);
        age.is_some_and(|age| age >= WINDOW_SIZE || self.seen[(sequence % WINDOW_SIZE) as usize])
    }

    fn mark(&mut self, sequence: u64) {
        for back in 0..sequence.saturating_sub(self.newest).min(WINDOW_SIZE) {
            self.seen[((sequence - back) % WINDOW_SIZE) as usize] = false;
        }
        self.newest = self.newest.max(sequence);
        self.seen[(sequence % WINDOW_SIZE) as usize] = true;
    }
}
