use crate::step::decode_borrowed;
use crate::{Decode, Duration, Malformed, Reader, Vec3};

/// The most bytes that a zone's static data may take.
pub const MAX_LEVEL: usize = 256 << 10;
/// The zone that every match has.
pub const MAIN_ZONE: &str = "main";
/// The most zones that a match has.
pub const MAX_ZONES: usize = 64;
/// The most bytes that a player carries from one zone to another.
pub const MAX_CARRY: usize = 1024;

/// What every copy of a zone's state starts from.
#[derive(Clone, Debug, Default)]
pub struct Setup<'a> {
    /// Start a [`Rand`](crate::Rand) with it.
    pub seed: u64,
    /// The length of a tick.
    pub tick: Duration,
    /// The "options" of match.create, as JSON, or empty. [`Setup::decode_options`] reads them.
    pub options: &'a [u8],
    /// What the game's `level` made.
    pub level: &'a [u8],
    /// This zone's name, in a match of many zones.
    pub zone: &'a str,
    /// All of them, with only `name`, `area` and `entrance` set.
    pub zones: Vec<Zone>,
}
decode_borrowed!(Setup { seed, tick, options, level, zone, zones });

/// One simulated space of a match that has many.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Zone {
    /// 1 to 64 of A-Z a-z 0-9 _ -.
    pub name: String,
    /// The part of the map that the zone covers, if any.
    pub area: Area,
    /// Players begin here.
    pub entrance: bool,
    /// As in match.create, whose value overrides it.
    pub mode: String,
    /// Likewise.
    pub tick: Duration,
    /// Likewise.
    pub replication: String,
}
crate::record!(Zone { name, area, entrance, mode, tick, replication });

/// A rectangle. The minimum is inclusive, and the maximum is exclusive.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Area {
    pub min_x: i32,
    pub min_y: i32,
    pub max_x: i32,
    pub max_y: i32,
}
crate::record!(Area { min_x, min_y, max_x, max_y });

impl Area {
    /// Reports whether a point lies in the area, at any height.
    pub fn contains(&self, p: Vec3) -> bool {
        (self.min_x..self.max_x).contains(&p.x) && (self.min_y..self.max_y).contains(&p.y)
    }
}

/// A player's area of interest: it is sent only the entities around its avatar. Zeros send everything.
#[derive(Clone, Copy, Debug, Default)]
pub struct Interest {
    /// How far entities are kept up to date at every tick.
    pub near: i32,
    /// How far a player sees.
    pub far: i32,
}
crate::record!(Interest { near, far });
