//! What a game and its clients share. The types with a C layout are those of the C interface too.

use std::sync::Arc;
use std::time::Duration;

use crate::error::{Error, Result};

/// The seat of a spectator, of a backend's command, and of an entity without an owner.
pub const NOBODY: u16 = 65535;
/// The most bytes of data in the controls.
pub const MAX_CONTROLS: usize = 64;
/// The most bytes in a command.
pub const MAX_COMMAND: usize = 1000;
/// How many numbers each list of the extras and the globals has.
pub const MAX_NUMBERS: usize = 32;
/// The most bytes of text in the extras and the globals.
pub const MAX_TEXT: usize = 64;

pub(crate) const MAX_SEATS: u16 = 256;
pub(crate) const MAX_ENTITIES: usize = 1 << 14;

pub(crate) type Tick = u32;
pub(crate) type Seat = u16;

/// A vector in the game's own unit of length. A flat game leaves `z` at zero.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Vector {
    pub x: i32,
    pub y: i32,
    pub z: i32,
}

impl Vector {
    /// Moves by the difference of two vectors. It wraps around, as a game's arithmetic does.
    pub(crate) fn shift(&mut self, from: Vector, to: Vector) {
        self.x = self.x.wrapping_add(to.x.wrapping_sub(from.x));
        self.y = self.y.wrapping_add(to.y.wrapping_sub(from.y));
        self.z = self.z.wrapping_add(to.z.wrapping_sub(from.z));
    }
}

/// One object of the game at a tick.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Entity {
    /// Names the entity for as long as it exists.
    pub id: u32,
    /// The game's own numbering.
    pub kind: u16,
    /// A seat, or 65535 for nobody.
    pub owner: u16,
    /// The position.
    pub pos: Vector,
    /// The change of position in one tick.
    pub vel: Vector,
    /// The change of velocity in one tick.
    pub acc: Vector,
    /// Where it faces. A full turn is 65,536.
    pub angle: u16,
    /// Changes when the entity jumps, or its id is reused.
    pub teleports: u8,
    /// Whether its owner's controls move it.
    pub avatar: bool,
    /// The game's own values, such as health.
    pub fields: [i32; 6],
}

impl Entity {
    /// Whether this is what the player in a seat controls.
    pub fn is_avatar_of(&self, seat: u16) -> bool {
        self.avatar && self.owner == seat && seat != NOBODY
    }
}

/// A short string of bytes, such as a name. It has no terminating zero.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Text {
    /// How many of the bytes are used.
    pub size: u32,
    /// The bytes.
    pub bytes: [u8; MAX_TEXT],
}

impl Text {
    /// Returns `None` if there are too many bytes.
    pub fn new(bytes: &[u8]) -> Option<Self> {
        let mut text = Self { size: bytes.len() as u32, ..Self::default() };
        text.bytes.get_mut(..bytes.len())?.copy_from_slice(bytes);
        Some(text)
    }

    /// The bytes that are used.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..MAX_TEXT.min(self.size as usize)]
    }
}

impl Default for Text {
    fn default() -> Self {
        Self { size: 0, bytes: [0; MAX_TEXT] }
    }
}

/// What an entity has beyond its six fields.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extras {
    /// More fields.
    pub more: [i32; MAX_NUMBERS],
    /// Zero, unless the player owns the entity.
    pub private: [i32; MAX_NUMBERS],
    /// A name, for example.
    pub text: Text,
}

impl Extras {
    pub(crate) fn share(self) -> Option<Arc<Self>> {
        (self != Self::default()).then(|| Arc::new(self))
    }
}

/// Leaves out the zeroes at the end of a list.
pub(crate) fn trimmed(numbers: &[i32]) -> &[i32] {
    &numbers[..numbers.iter().rposition(|n| *n != 0).map_or(0, |last| last + 1)]
}

/// The part of the view that belongs to no entity, such as the score.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Globals {
    /// The game's own values.
    pub fields: [i32; MAX_NUMBERS],
    /// The game's own text.
    pub text: Text,
}

/// An entity with its extras, which are `None` if they are empty.
#[derive(Clone, Debug, Default)]
pub(crate) struct Object {
    pub entity: Entity,
    pub extras: Option<Arc<Extras>>,
}

/// Finds an entity in a table, which is in rising order of id.
pub(crate) fn find(table: &[Object], id: u32) -> Option<&Object> {
    table.binary_search_by_key(&id, |object| object.entity.id).ok().map(|i| &table[i])
}

/// What a player is holding.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Controls {
    /// One bit for each button.
    pub buttons: u32,
    /// How many bytes of `data` are used.
    pub size: u32,
    /// The game's own encoding of sticks and aim.
    pub data: [u8; MAX_CONTROLS],
}

impl Controls {
    /// Fails if there is too much data.
    pub fn new(buttons: u32, data: &[u8]) -> Result<Self, Error> {
        let size = data.len();
        if size > MAX_CONTROLS {
            return Err(Error::invalid(format!(
                "the controls have {size} bytes of data, and the limit is {MAX_CONTROLS}"
            )));
        }
        let mut controls = Self { buttons, size: size as u32, ..Self::default() };
        controls.data[..size].copy_from_slice(data);
        Ok(controls)
    }

    /// The bytes that are used.
    pub fn data(&self) -> &[u8] {
        &self.data[..MAX_CONTROLS.min(self.size as usize)]
    }
}

impl Default for Controls {
    fn default() -> Self {
        Self { buttons: 0, size: 0, data: [0; MAX_CONTROLS] }
    }
}

/// The static data of the player's zone.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Setup {
    /// The zone's name, in a match of many zones.
    pub zone: String,
    /// The length of a tick.
    pub tick: Duration,
    /// In the game's own encoding.
    pub level: Vec<u8>,
    /// A JSON object with the options that the game makes public, or nothing.
    pub options: Vec<u8>,
}

/// Moves the player's avatar by one tick, as the game does.
pub type MoveFn = Box<dyn FnMut(&mut Entity, &mut Extras, &Controls, &Setup) + Send>;

/// All that the players did in one tick. Each list is in seat order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Step {
    /// The tick's number, from 1.
    pub tick: u32,
    /// A backend has ended the match, and this tick is the last.
    pub ending: bool,
    /// The seats that have been given up. Apply them before the joins.
    pub leaves: Vec<u16>,
    /// The players who arrive.
    pub joins: Vec<Join>,
    /// The controls of every seated player.
    pub inputs: Vec<Input>,
    /// The one-off actions.
    pub commands: Vec<Command>,
    /// The seats whose connection is lost.
    pub disconnects: Vec<u16>,
    /// The seats whose connection is back.
    pub reconnects: Vec<u16>,
}

/// A player's arrival.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Join {
    /// The seat that it takes.
    pub seat: u16,
    /// As the backend gave it.
    pub player: Vec<u8>,
    /// As the backend gave it.
    pub team: Vec<u8>,
    /// From the backend, or from the zone that the player has left.
    pub data: Vec<u8>,
    /// The player's number in the whole match.
    pub visitor: u32,
    /// The zone that the player has left, if any.
    pub from: Vec<u8>,
    /// The zone that the player was sent to has refused it.
    pub turned_away: bool,
}

/// One player's controls in a tick.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Input {
    /// The player's seat.
    pub seat: u16,
    /// The last data, and every button that was down in the tick.
    pub controls: Controls,
}

/// A one-off action.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Command {
    /// 65535 for a backend.
    pub seat: u16,
    /// It asks for a key event.
    pub key: bool,
    /// How many ticks old the player's picture of the others was.
    pub rewind: u8,
    /// In the game's own encoding.
    pub data: Vec<u8>,
}
