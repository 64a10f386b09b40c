//! The player's copy of an entity table, under state replication. Each update is a delta against one that the player
//! has acknowledged. `internal/protocol/replicate/wire.go` gives the format.

mod bits;
mod record;

use std::collections::VecDeque;

use self::bits::Bits;
use self::record::{GLOBALS_KEY, Record};
use crate::game::{Globals, MAX_ENTITIES, Object, Tick};

const VERSION: u64 = 1;
const ACK_VALID: u64 = 1;
const ACK_WANT_WHOLE: u64 = 2;
const ACK_NUMBER_SHIFT: u32 = 2;
const ACK_MISSED_SHIFT: u32 = 18;
/// How far an update may be from its base.
const WINDOW: usize = 64 - ACK_MISSED_SHIFT as usize;
/// Leaves room for entities whose removal is still on its way.
const MAX_HELD: usize = 2 * MAX_ENTITIES;

#[derive(Debug, PartialEq, Eq)]
pub enum Unusable {
    /// A repeat, one that has been overtaken, or one that comes while the receiver waits for a whole state.
    Stale,
    /// The receiver does not hold what the sender thinks it does, and now asks for a whole state.
    Mismatch(Tick),
    Malformed,
}

struct Header {
    number: u16,
    back: u16,
    whole: bool,
    max_age: u8,
    /// On the wire it is relative to the base's, unless the update is whole.
    tick: Tick,
}

impl Header {
    fn read(bits: &mut Bits) -> Option<Self> {
        let (number, back, whole) = (bits.take(16)? as u16, bits.golomb(2)? + 1, bits.flag()?);
        let (max_age, tick) = if whole {
            bits.take(4).filter(|version| *version == VERSION)?;
            (bits.take(8)? as u8, bits.take(32)?)
        } else {
            (0, bits.golomb(2)?)
        };
        (back <= WINDOW as u64).then_some(Self {
            number,
            back: back as u16,
            whole,
            max_age,
            tick: tick.try_into().ok()?,
        })
    }
}

struct Held {
    number: u16,
    tick: Tick,
    records: Vec<Record>,
}

#[derive(Default)]
pub struct Receiver {
    /// For every packet to the sender. It is 0 before the first update.
    pub ack: u64,
    started: bool,
    /// Of the last update applied. Bit n of `missed` is for the update n+1 before it.
    number: u16,
    missed: u64,
    max_age: u8,
    /// The table after each update that may yet be a base, the oldest first.
    held: VecDeque<Held>,
}

impl Receiver {
    /// Applies an update, and returns its tick and all that the player may see then.
    pub fn decode(&mut self, update: &[u8]) -> Result<(Tick, Vec<Object>), Unusable> {
        let mut bits = Bits::new(update);
        let mut h = Header::read(&mut bits).ok_or(Unusable::Malformed)?;
        let mut ahead = h.number.wrapping_sub(self.number);
        if self.started && ahead as i16 <= 0 {
            return Err(Unusable::Stale);
        }
        // A whole state goes on over several updates. This is the first of them to arrive if nothing has been
        // applied since its base.
        let restart = h.whole && (!self.started || h.back <= ahead);
        if self.ack & ACK_WANT_WHOLE != 0 && !restart {
            return Err(self.want_whole(&h, Unusable::Stale));
        }
        let base_at = self.held.iter().position(|held| !h.whole && held.number == h.number.wrapping_sub(h.back));
        let mut base: &[Record] = &[];
        if let Some(held) = base_at.map(|i| &self.held[i]) {
            (base, h.tick, h.max_age) = (&held.records, held.tick.wrapping_add(h.tick), self.max_age);
        }
        let (changes, agrees) = read_changes(&mut bits, &h, base).ok_or(Unusable::Malformed)?;
        if !h.whole && base_at.is_none() {
            return Err(self.want_whole(&h, Unusable::Mismatch(0)));
        }
        if !agrees || !restart && self.newest().len() + changes.len() > MAX_HELD {
            return Err(self.want_whole(&h, Unusable::Mismatch(h.tick)));
        }

        if restart {
            self.held.clear();
            ahead = h.back;
        }
        self.held.drain(..base_at.unwrap_or(0)); // a sender's base only moves forward
        self.held.push_back(Held { number: h.number, tick: h.tick, records: merge(self.newest(), changes) });
        self.held.drain(..self.held.len().saturating_sub(WINDOW + 1));
        let ahead = u32::from(ahead).min(63);
        self.missed = (self.missed << ahead | ((1 << (ahead - 1)) - 1)) & ((1 << (h.back - 1)) - 1);
        (self.started, self.number, self.max_age) = (true, h.number, h.max_age);
        self.ack = ACK_VALID | u64::from(h.number) << ACK_NUMBER_SHIFT | self.missed << ACK_MISSED_SHIFT;
        let entities = self.newest().iter().filter(|record| record.key != GLOBALS_KEY);
        Ok((h.tick, entities.map(|record| record.object(h.tick, h.max_age)).collect()))
    }

    /// Those of the last update that was applied.
    pub fn globals(&self) -> Globals {
        let extras = globals_of(self.newest()).and_then(|record| record.extras.as_ref());
        extras.map(|extras| Globals { fields: extras.more, text: extras.text }).unwrap_or_default()
    }

    fn newest(&self) -> &[Record] {
        self.held.back().map_or(&[], |held| &held.records)
    }

    /// The acknowledgement names the update, so that the sender can tell a new request from the echo of an old one.
    fn want_whole(&mut self, h: &Header, why: Unusable) -> Unusable {
        self.ack = ACK_VALID | ACK_WANT_WHOLE | u64::from(h.number) << ACK_NUMBER_SHIFT;
        why
    }
}

fn globals_of(records: &[Record]) -> Option<&Record> {
    records.last().filter(|record| record.key == GLOBALS_KEY)
}

fn position(records: &[Record], key: u64) -> Option<usize> {
    records.binary_search_by_key(&key, |record| record.key).ok()
}

/// Returns the update's records, and whether the base with those in it has the sender's hash.
fn read_changes(bits: &mut Bits, h: &Header, base: &[Record]) -> Option<(Vec<Record>, bool)> {
    let (mut changes, mut after) = (Vec::new(), 0);
    while let gap @ 1.. = bits.golomb(3)? {
        after += gap;
        if after > GLOBALS_KEY || changes.len() == MAX_HELD {
            return None;
        }
        let old = position(base, after - 1).map(|i| base[i].clone()).unwrap_or_default();
        let mut change = Record { key: after - 1, values: old.at(h.tick, h.max_age), tick: h.tick, ..old };
        change.read_values(bits)?;
        changes.push(change);
    }
    let expected = bits.take(32)? as u32;
    if !bits.is_done() {
        read_extras(bits, h.tick, base, &mut changes)?;
    }
    let unchanged = base.iter().filter(|record| position(&changes, record.key).is_none());
    let hash = unchanged.chain(&changes).fold(h.tick, |sum, record| sum.wrapping_add(record.hash()));
    bits.is_done().then_some((changes, hash == expected))
}

fn read_extras(bits: &mut Bits, tick: Tick, base: &[Record], changes: &mut Vec<Record>) -> Option<()> {
    bits.flag().filter(|set| *set)?;
    let mut globals = None;
    if bits.flag()? {
        let extras = globals_of(base).and_then(|old| old.extras.clone());
        globals.insert(Record { key: GLOBALS_KEY, tick, live: true, extras, ..Record::default() }).read_extras(bits)?;
    }
    let mut after = 0;
    while let gap @ 1.. = bits.golomb(3)? {
        after += gap;
        let i = position(changes, after - 1).filter(|i| changes[*i].live)?;
        changes[i].read_extras(bits)?;
    }
    changes.extend(globals);
    Some(())
}

fn merge(old: &[Record], changes: Vec<Record>) -> Vec<Record> {
    let mut records = Vec::with_capacity(old.len());
    let mut old = old.iter().peekable();
    for change in changes {
        while let Some(record) = old.next_if(|record| record.key <= change.key) {
            if record.key < change.key {
                records.push(record.clone());
            }
        }
        if change.live {
            records.push(change);
        }
    }
    records.extend(old.cloned());
    records
}
