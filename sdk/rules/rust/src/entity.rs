use crate::{Angle, Decode, Duration, Encode, Malformed, NOBODY, Reader, Seat, Seats, Vec3, Writer};
use std::ops::{Index, IndexMut};

/// The most entities that a view may hold.
pub const MAX_ENTITIES: usize = 1 << 14;
/// How many `fields` an entity has.
pub const ENTITY_FIELDS: usize = 6;
/// The most numbers that a [`Numbers`] in a view may hold.
pub const MAX_NUMBERS: usize = 32;
/// The most bytes that the text of an entity, or of the [`Globals`], may have.
pub const MAX_TEXT: usize = 64;

/// One object in the world, in integers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Entity {
    /// Names it for as long as it exists. Small numbers are cheaper to send.
    pub id: u32,
    /// The game's own numbering.
    pub kind: u16,
    /// A seat, or [`NOBODY`].
    pub owner: Seat,
    /// Where it is.
    pub pos: Vec3,
    /// Dead reckoning adds this to `pos` in each tick.
    pub vel: Vec3,
    /// Dead reckoning first adds this to `vel`.
    pub acc: Vec3,
    /// Where it faces.
    pub angle: Angle,
    /// Must change when the entity jumps, or its id is reused.
    pub teleports: u8,
    /// Decides which entities go first when a packet is full.
    pub priority: u8,
    /// The game's own, such as health. Every change is sent, so keep countdowns out.
    pub fields: [i32; ENTITY_FIELDS],
    /// Continues `fields`.
    pub more: Numbers,
    /// What only the owner is sent, such as its ammunition.
    pub private: Numbers,
    /// Up to [`MAX_TEXT`] bytes, such as a name.
    pub text: Vec<u8>,
    /// Marks the one entity that the owner's controls move.
    pub avatar: bool,
    /// Exempts it from the area of interest.
    pub everywhere: bool,
    /// Hides it from spectators, and from every player who is not in `seen_by`.
    pub secret: bool,
    /// The players who see a secret entity.
    pub seen_by: Seats,
}

impl Entity {
    /// Reports whether the player in a seat may see it. A spectator is [`NOBODY`].
    pub fn visible_to(&self, seat: Seat) -> bool {
        !self.secret || self.seen_by.has(seat)
    }

    /// Reports whether it belongs to the player in a seat.
    pub fn owned_by(&self, seat: Seat) -> bool {
        self.owner == seat && seat != NOBODY
    }

    /// Reports whether it is what the player in a seat controls.
    pub fn avatar_of(&self, seat: Seat) -> bool {
        self.avatar && self.owned_by(seat)
    }

    /// Extrapolates by n ticks of dead reckoning. It wraps around.
    pub fn coast(&mut self, n: u16) {
        let (n, Entity { pos, vel, acc, .. }) = (i64::from(n), self);
        let coast = |pos: &mut i32, vel: &mut i32, acc: i32| {
            *pos = (i64::from(*pos) + i64::from(*vel) * n + i64::from(acc) * (n * (n + 1) / 2)) as i32;
            *vel = (i64::from(*vel) + i64::from(acc) * n) as i32;
        };
        coast(&mut pos.x, &mut vel.x, acc.x);
        coast(&mut pos.y, &mut vel.y, acc.y);
        coast(&mut pos.z, &mut vel.z, acc.z);
    }
}

const SEEN_BY: u32 = 8;
const MORE: u32 = 16;
const PRIVATE: u32 = 32;
const TEXT: u32 = 64;

impl Encode for Entity {
    #[inline(always)] // in a view, most of an entity is constant
    fn encode(&self, w: &mut Writer) {
        let flag = |on: bool, bit: u32| if on { bit } else { 0 };
        let flags = (flag(self.avatar, 1) | flag(self.everywhere, 2) | flag(self.secret, 4))
            | (flag(!self.seen_by.is_empty(), SEEN_BY) | flag(!self.text.is_empty(), TEXT))
            | (flag(!self.more.as_slice().is_empty(), MORE) | flag(!self.private.as_slice().is_empty(), PRIVATE));
        let (Entity { pos: p, vel: v, acc: a, .. }, [f0, f1, f2, f3, f4, f5]) = (self, self.fields);
        let who = i32::from(self.kind) | i32::from(self.owner) << 16;
        let how = i32::from(self.angle.0) | i32::from(self.teleports) << 16 | i32::from(self.priority) << 24;
        let (id, bits) = (self.id as i32, flags as i32);
        let head = [id, who, p.x, p.y, p.z, v.x, v.y, v.z, a.x, a.y, a.z, how, f0, f1, f2, f3, f4, f5, bits];
        w.raw(head.map(i32::to_le_bytes).as_flattened());
        if flags & SEEN_BY != 0 {
            w.put(&self.seen_by);
        }
        if flags & MORE != 0 {
            w.put(&self.more);
        }
        if flags & PRIVATE != 0 {
            w.put(&self.private);
        }
        if flags & TEXT != 0 {
            w.bytes(&self.text);
        }
    }
}

impl Decode<'_> for Entity {
    fn decode(r: &mut Reader) -> Result<Self, Malformed> {
        let mut e = Entity::default();
        (e.id, e.kind, e.owner, e.pos, e.vel, e.acc) = (r.get()?, r.get()?, r.get()?, r.get()?, r.get()?, r.get()?);
        (e.angle, e.teleports, e.priority, e.fields) = (r.get()?, r.get()?, r.get()?, r.get()?);
        let flags: u32 = r.get()?;
        (e.avatar, e.everywhere, e.secret) = (flags & 1 != 0, flags & 2 != 0, flags & 4 != 0);
        if flags & SEEN_BY != 0 {
            e.seen_by = r.get()?;
        }
        if flags & MORE != 0 {
            e.more = r.get()?;
        }
        if flags & PRIVATE != 0 {
            e.private = r.get()?;
        }
        if flags & TEXT != 0 {
            e.text = r.get()?;
        }
        Ok(e)
    }
}

/// Collects the entities of a state.
#[derive(Debug, Default)]
pub struct View {
    pub(crate) out: Writer,
    pub(crate) count: u32,
}

impl View {
    /// Adds an entity. Add them in rising order of id.
    #[inline(always)]
    pub fn show(&mut self, entity: &Entity) {
        entity.encode(&mut self.out);
        self.count += 1;
    }
}

/// The part of a view that belongs to no entity, such as the score. Every player and spectator gets it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Globals {
    /// The game's own.
    pub fields: Numbers,
    /// Up to [`MAX_TEXT`] bytes.
    pub text: Vec<u8>,
}
crate::record!(Globals { fields, text });

/// A list of integers that goes on with zeros for ever, so any index is valid. Make one as `[1, 2].into()`.
#[derive(Clone, Debug, Default, Eq)]
pub struct Numbers(Vec<i32>);

impl Numbers {
    /// Returns the numbers up to the last that is not zero.
    #[inline]
    pub fn as_slice(&self) -> &[i32] {
        &self.0[..self.0.iter().rposition(|&n| n != 0).map_or(0, |last| last + 1)]
    }
}

impl<T: Into<Vec<i32>>> From<T> for Numbers {
    fn from(values: T) -> Self {
        Numbers(values.into())
    }
}

impl PartialEq for Numbers {
    fn eq(&self, other: &Self) -> bool {
        self.as_slice() == other.as_slice()
    }
}

impl Index<usize> for Numbers {
    type Output = i32;
    fn index(&self, i: usize) -> &i32 {
        self.0.get(i).unwrap_or(&0)
    }
}

impl IndexMut<usize> for Numbers {
    fn index_mut(&mut self, i: usize) -> &mut i32 {
        self.0.resize(self.0.len().max(i + 1), 0);
        &mut self.0[i]
    }
}

impl Encode for Numbers {
    fn encode(&self, w: &mut Writer) {
        w.put(self.as_slice())
    }
}

impl Decode<'_> for Numbers {
    fn decode(r: &mut Reader) -> Result<Self, Malformed> {
        r.get().map(Numbers)
    }
}

/// Tunes dead reckoning. An entity is sent again only when its error exceeds these limits.
#[derive(Clone, Copy, Debug)]
pub struct Reckoning {
    /// The error of position, on any axis, that is tolerated.
    pub threshold: i32,
    /// The error of angle that is tolerated.
    pub turn: Angle,
    /// How long a tolerated error may last. Zero means 1 s.
    pub heartbeat: Duration,
    /// How far a client extrapolates when updates are missing. Zero means 250 ms.
    pub horizon: Duration,
}
crate::record!(Reckoning { threshold, turn, heartbeat, horizon });

impl Reckoning {
    /// Sends every deviation.
    pub const EXACT: Self = Self { threshold: 0, turn: Angle(0), heartbeat: Duration::ZERO, horizon: Duration::ZERO };
}
