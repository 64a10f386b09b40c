//! Restores the payloads that a gateway has shortened. docs/reference/protocol.md gives the format.

use crate::bytes::{Reader, put_sized, put_varint};

const MAX_PAYLOAD: usize = 1200;
const MAX_KIND_SIZE: usize = 32;

// The flags of a payload.
const MARK: u8 = 6;
const OFFSET: u8 = 1;
const DATA: u8 = 8;
const PONG: u8 = 16;
const APPLIED: u8 = 32;
const WELCOMES: u8 = 64;
const ENTITIES: u8 = 128;

// The flags of an update. The last two are also those of an event.
const ONE_UNSEALED: u8 = 1;
const UNSEALED: u8 = 2;
const HASH: u8 = 4;
const UNFINAL: u8 = 8;
const ENTRIES: u8 = 16;
const EVENTS: u8 = 32;
const REST: u8 = 64;
const MORE: u8 = 128;

// The other flags of an event, above the number of its kind.
const DEFINES: u8 = 16;
const SAME_TICK: u8 = 32;

/// The client's end of one connection.
#[derive(Default)]
pub struct Unpacker {
    kinds: [Vec<u8>; 16],
    /// A bit for each of them.
    known: u32,
    /// The gateway is not waiting for an acknowledgement.
    settled: bool,
}

impl Unpacker {
    /// Returns an `Up` as it is to be sent. Until the gateway has answered, that asks for compact payloads. Later it
    /// acknowledges the kinds that the gateway has spelled out.
    pub fn up(&mut self, payload: &[u8]) -> Vec<u8> {
        let mut out = payload.to_vec();
        if !self.settled && payload.len() + 4 <= MAX_PAYLOAD {
            self.settled = self.known != 0; // if this is lost, the gateway spells them out again
            out.push(15 << 3);
            put_varint(&mut out, self.known << 1 | 1);
        }
        out
    }

    /// Returns the `Down` that a payload stands for, or `None` if it is malformed.
    pub fn unpack(&mut self, payload: &[u8]) -> Option<Vec<u8>> {
        self.settled |= self.known == 0;
        let mut input = Reader(payload);
        let Some(flags) = input.u8().filter(|flags| flags & MARK == MARK) else { return Some(payload.to_vec()) };
        let (mut out, mut tail) = (Vec::new(), Vec::new());
        copy_varint(&mut out, &mut input, flags & OFFSET, 1)?;
        if flags & DATA != 0 {
            put_field(&mut out, 2, &self.updates(&mut input)?);
        }
        if flags & PONG != 0 {
            let (present, mut pong) = (input.u8()?, Vec::new());
            for i in 0..6 {
                copy_varint(&mut pong, &mut input, present & 1 << i, i + 1)?;
            }
            put_field(&mut tail, 4, &pong);
        }
        copy_varint(&mut tail, &mut input, flags & APPLIED, 5)?;
        copy_varint(&mut tail, &mut input, flags & WELCOMES, 6)?;
        if flags & ENTITIES != 0 {
            put_field(&mut out, 3, std::mem::take(&mut input.0));
            if flags & WELCOMES == 0 {
                tail.extend([6 << 3, 1]);
            }
        }
        out.extend(tail);
        (input.0.is_empty() && out.len() <= MAX_PAYLOAD).then_some(out)
    }

    fn updates(&mut self, input: &mut Reader) -> Option<Vec<u8>> {
        let (mut data, mut tick) = (Vec::new(), None);
        loop {
            let (flags, mut out) = (input.u8()?, Vec::new());
            if flags & ONE_UNSEALED != 0 {
                out.extend([2 << 3, 1]);
            }
            copy_varint(&mut out, input, flags & UNSEALED, 2)?;
            if flags & HASH != 0 {
                out.push(3 << 3 | 5);
                out.extend(input.take(4)?);
            }
            copy_varint(&mut out, input, flags & UNFINAL, 4)?;
            if flags & ENTRIES != 0 {
                put_field(&mut out, 5, sized(input)?);
            }
            let mut another = flags & EVENTS != 0;
            while another {
                another = self.event(&mut out, input, &mut tick)?;
            }
            if flags & REST != 0 {
                out.extend(sized(input)?);
            }
            (out.len() < 128).then(|| put_sized(&mut data, &out))?;
            if flags & MORE == 0 {
                return Some(data);
            }
        }
    }

    /// Returns whether another event follows.
    fn event<'a>(&mut self, update: &mut Vec<u8>, input: &mut Reader<'a>, tick: &mut Option<&'a [u8]>) -> Option<bool> {
        let flags = input.u8()?;
        let number = usize::from(flags % 16);
        if flags & DEFINES != 0 {
            self.kinds[number] = sized(input)?.to_vec();
            (self.known, self.settled) = (self.known | 1 << number, false);
        }
        if flags & SAME_TICK == 0 {
            *tick = Some(varint(input)?);
        }
        let kind = Some(&self.kinds[number]).filter(|kind| (1..=MAX_KIND_SIZE).contains(&kind.len()))?;
        let mut out = [&[2 << 3], (*tick)?].concat();
        put_field(&mut out, 3, kind);
        let seat = varint(input)?;
        if seat[0] != 0 {
            out.push(4 << 3);
            out.extend(seat);
        }
        if flags & REST != 0 {
            out.extend(sized(input)?);
        }
        put_field(update, 6, &out);
        Some(flags & MORE != 0)
    }
}

fn put_field(out: &mut Vec<u8>, number: u8, value: &[u8]) {
    out.push(number << 3 | 2);
    put_sized(out, value);
}

/// Appends a field with the next varint, if its flag is set.
fn copy_varint(out: &mut Vec<u8>, input: &mut Reader, flag: u8, number: u8) -> Option<()> {
    if flag != 0 {
        out.push(number << 3);
        out.extend(varint(input)?);
    }
    Some(())
}

fn varint<'a>(input: &mut Reader<'a>) -> Option<&'a [u8]> {
    let last = input.0.iter().take(10).position(|byte| *byte < 0x80)?;
    input.take(last + 1)
}

fn sized<'a>(input: &mut Reader<'a>) -> Option<&'a [u8]> {
    let size = input.u8()?;
    input.take(size.into())
}
