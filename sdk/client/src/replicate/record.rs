//! What a player holds of one entity: its values at some tick, from which it coasts.

use std::sync::Arc;

use super::bits::Bits;
use crate::game::{Entity, Extras, MAX_NUMBERS, MAX_TEXT, NOBODY, Object, Text, Tick, Vector, trimmed};

/// The indexes of the position, the velocity and the acceleration on each axis, and then of the other values.
const AXES: [[usize; 3]; 3] = [[0, 2, 7], [1, 3, 8], [5, 6, 9]];
const ANGLE: usize = 4;
const KIND: usize = 10;
const OWNER: usize = 11;
const TELEPORTS: usize = 12;
const AVATAR: usize = 13;
const FIELDS: usize = 14;
const VALUES: usize = 20;
const COMMON_VALUES: u32 = 5;
/// The order of each value's Exp-Golomb code.
const ORDERS: [u32; VALUES] = [7, 7, 6, 6, 11, 4, 4, 4, 4, 4, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2];

/// Where the globals are among the records: after every entity. Their fields are kept as `more`.
pub const GLOBALS_KEY: u64 = 1 << 32;

#[derive(Clone, Default)]
pub struct Record {
    pub key: u64,
    pub values: [i32; VALUES],
    pub tick: Tick,
    /// If not, the player holds nothing under this key.
    pub live: bool,
    pub extras: Option<Arc<Extras>>,
}

fn mix(hash: u32, value: u32) -> u32 {
    (hash ^ value).wrapping_mul(0x9E37_79B1).rotate_left(15)
}

impl Record {
    /// The values that the player takes the entity to have at a tick.
    pub fn at(&self, tick: Tick, max_age: u8) -> [i32; VALUES] {
        let mut v = self.values;
        if !self.live {
            v = [0; VALUES];
            v[OWNER] = NOBODY.into();
            return v;
        }
        let t = tick.wrapping_sub(self.tick).min(max_age.into()) as i32;
        for [pos, vel, acc] in AXES {
            v[pos] = v[pos].wrapping_add(v[vel].wrapping_mul(t)).wrapping_add(v[acc].wrapping_mul(t * (t + 1) / 2));
            v[vel] = v[vel].wrapping_add(v[acc].wrapping_mul(t));
        }
        v
    }

    pub fn object(&self, tick: Tick, max_age: u8) -> Object {
        let v = self.at(tick, max_age);
        let [pos, vel, acc] = [0, 1, 2].map(|i| Vector { x: v[AXES[0][i]], y: v[AXES[1][i]], z: v[AXES[2][i]] });
        let entity = Entity {
            id: self.key as u32,
            kind: v[KIND] as u16,
            owner: v[OWNER] as u16,
            pos,
            vel,
            acc,
            angle: v[ANGLE] as u16,
            teleports: v[TELEPORTS] as u8,
            avatar: v[AVATAR] != 0,
            fields: std::array::from_fn(|i| v[FIELDS + i]),
        };
        Object { entity, extras: self.extras.clone() }
    }

    /// A table's hash is the sum of its records'.
    pub fn hash(&self) -> u32 {
        if !self.live {
            return 0;
        }
        let numbers = |hash, list: &[i32]| list.iter().fold(hash, |hash, n| mix(hash, *n as u32));
        let mut hash = numbers(mix(mix(0x811C_9DC5, self.key as u32), self.tick), &self.values);
        if let Some(extras) = &self.extras {
            for list in [trimmed(&extras.more), trimmed(&extras.private)] {
                hash = numbers(mix(hash, list.len() as u32), list);
            }
            hash = extras.text.as_bytes().iter().fold(hash, |hash, byte| mix(hash, (*byte).into()));
        }
        hash
    }

    /// Applies a change to the values, which have coasted to its tick.
    pub fn read_values(&mut self, bits: &mut Bits) -> Option<()> {
        self.live = !bits.flag()?;
        if !self.live {
            return Some(());
        }
        let mut mask = bits.take(COMMON_VALUES)?;
        if bits.flag()? {
            mask |= bits.take(VALUES as u32 - COMMON_VALUES)? << COMMON_VALUES;
        }
        let v = &mut self.values;
        for i in (0..VALUES).filter(|i| mask >> i & 1 == 1) {
            v[i] = v[i].wrapping_add(bits.difference(ORDERS[i])?);
        }
        for (i, mask) in [(ANGLE, 0xFFFF), (KIND, 0xFFFF), (OWNER, 0xFFFF), (TELEPORTS, 0xFF)] {
            v[i] &= mask;
        }
        v[AVATAR] = (v[AVATAR] != 0).into();
        Some(())
    }

    pub fn read_extras(&mut self, bits: &mut Bits) -> Option<()> {
        let mut extras = self.extras.as_deref().copied().unwrap_or_default();
        read_numbers(bits, &mut extras.more)?;
        read_numbers(bits, &mut extras.private)?;
        if bits.flag()? {
            let size = bits.golomb(3).filter(|size| *size <= MAX_TEXT as u64)?;
            extras.text = Text { size: size as u32, ..Text::default() };
            for byte in &mut extras.text.bytes[..size as usize] {
                *byte = bits.take(8)? as u8;
            }
        }
        self.extras = extras.share();
        Some(())
    }
}

fn read_numbers(bits: &mut Bits, numbers: &mut [i32; MAX_NUMBERS]) -> Option<()> {
    let mut after = 0;
    while let gap @ 1.. = bits.golomb(0)? {
        after += gap;
        let number = numbers.get_mut(usize::try_from(after - 1).ok()?)?;
        *number = number.wrapping_add(bits.difference(2)?);
    }
    Some(())
}
