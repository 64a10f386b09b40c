//! Entries and actions, which are packed by hand inside protobuf's bytes fields.

use crate::bytes::{Reader, put_sized, put_varint};
use crate::game::{Controls, Join, MAX_COMMAND, MAX_CONTROLS, MAX_SEATS, NOBODY, Seat, Tick};
use crate::time::{MICROSECOND, Nanos};

const KEY_BIT: u8 = 0x08;
/// In the head's upper four bits: the distance follows.
const FAR_BACK: u32 = 15;
/// In an input's lower three bits: the length follows.
const LONG_DATA: usize = 7;
const MAX_NAME: usize = 128;
const MAX_JOIN_DATA: usize = 1024;

/// One item of a zone's history.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub tick: Tick,
    pub seat: Seat,
    pub body: Body,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Body {
    Input(Controls),
    Command { key: bool, rewind: u8, data: Vec<u8> },
    Dropped(u8),
    Join { ticket: u32, join: Box<Join>, held: Controls },
    Leave,
    Absent,
    Present,
    Disconnect,
    Reconnect,
    End,
}

impl Body {
    /// Whether it takes one of its seat's sequence numbers.
    pub fn is_action(&self) -> bool {
        matches!(self, Body::Input(_) | Body::Command { .. } | Body::Dropped(_))
    }

    /// Compares two actions, whatever the zone has made of their rewind.
    pub fn same_action(&self, other: &Body) -> bool {
        match (self, other) {
            (Body::Command { key, data, .. }, Body::Command { key: k, data: d, .. }) => key == k && data == d,
            _ => self == other,
        }
    }

    pub fn data(&self) -> &[u8] {
        match self {
            Body::Input(controls) => controls.data(),
            Body::Command { data, .. } => data,
            _ => &[],
        }
    }
}

/// Packs an input or a command that was stamped `age` before its packet's `through`.
pub fn put_action(out: &mut Vec<u8>, action: &Body, age: Nanos) {
    let age = (age / MICROSECOND) as u64;
    match action {
        Body::Input(controls) => {
            let data = controls.data();
            out.push(0);
            put_varint(out, age);
            put_varint(out, u64::from(controls.buttons) << 3 | data.len().min(LONG_DATA) as u64);
            if data.len() >= LONG_DATA { put_sized(out, data) } else { out.extend_from_slice(data) }
        }
        Body::Command { key, rewind, data } => {
            out.push(if *key { 1 | KEY_BIT } else { 1 });
            put_varint(out, age);
            out.push(*rewind);
            put_sized(out, data);
        }
        _ => unreachable!("a player issues only inputs and commands"),
    }
}

/// Returns `None` for bytes that no node wrote.
pub fn parse_entries(base: Tick, packed: &[u8]) -> Option<Vec<Entry>> {
    let mut r = Reader(packed);
    let mut entries = Vec::new();
    while !r.0.is_empty() {
        let head = r.u8()?;
        let back = match u32::from(head >> 4) {
            FAR_BACK => r.varint32()?,
            near => near,
        };
        let before = r.0.len();
        let number = r.varint(MAX_SEATS.into())?;
        let padding = before - r.0.len() - prost::encoding::encoded_len_varint(number);
        let seat = (number as Seat).wrapping_sub(1);
        let body = parse_body(&mut r, head, seat)?;
        if back >= base || seat == NOBODY && !matches!(body, Body::Command { .. }) {
            return None;
        }
        // The later kinds are packed as earlier ones, with needless bytes in the seat's varint.
        let (seat, body) = match (body, padding) {
            (Body::Absent, 1) => (seat, Body::Disconnect),
            (Body::Present, 1) => (seat, Body::Reconnect),
            (Body::Absent, 2) => (NOBODY, Body::End),
            (body, _) => (seat, body),
        };
        entries.push(Entry { tick: base - back, seat, body });
    }
    Some(entries)
}

fn parse_body(r: &mut Reader, head: u8, seat: Seat) -> Option<Body> {
    Some(match (head & 7, head & KEY_BIT != 0) {
        (0, false) => {
            let value = r.varint(u64::from(u32::MAX) << 3 | 7)?;
            let data = match (value & 7) as usize {
                LONG_DATA => r.sized(MAX_CONTROLS)?,
                size => r.take(size)?,
            };
            Body::Input(Controls::new((value >> 3) as u32, data).ok()?)
        }
        (1, key) => Body::Command { key, rewind: r.u8()?, data: r.sized(MAX_COMMAND)?.to_vec() },
        (2, false) => Body::Dropped(r.u8().filter(|reason| *reason != 0)?),
        (3, arrival) => {
            let ticket = r.varint32()?;
            let (player, team) = (r.sized(MAX_NAME)?.to_vec(), r.sized(MAX_NAME)?.to_vec());
            let data = r.sized(MAX_JOIN_DATA)?.to_vec();
            let mut join = Box::new(Join { seat, player, team, data, visitor: ticket, ..Join::default() });
            let mut held = Controls::default();
            if arrival {
                let number = r.varint(u64::from(u32::MAX) << 1 | 1)?;
                (join.visitor, join.turned_away) = ((number >> 1) as u32, number & 1 == 1);
                join.from = r.sized(MAX_NAME)?.to_vec();
                held = Controls::new(r.varint32()?, r.sized(MAX_CONTROLS)?).ok()?;
            }
            Body::Join { ticket, join, held }
        }
        (4, false) => Body::Leave,
        (5, false) => Body::Absent,
        (6, false) => Body::Present,
        _ => return None,
    })
}
