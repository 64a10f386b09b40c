use crate::bytes::encode_as;
use crate::{Decode, Encode, Malformed, Reader, Writer};
use std::borrow::Cow;

/// Numbers the steps of a zone. Tick 0 is the initial state.
pub type Tick = u32;
/// A player's slot in a zone, counted from 0. It is reused after its player has left.
pub type Seat = u16;
/// The seat of a backend's command, or of an event or an entity without a player.
pub const NOBODY: Seat = 0xFFFF;
/// The most seats that a zone has.
pub const MAX_SEATS: Seat = 256;

/// The input of one tick, and the game's output. Apply leaves, then joins, then inputs and commands. Players' bytes
/// are untrusted: validate them.
#[derive(Debug, Default)]
pub struct Step<'a> {
    /// The tick to run.
    pub tick: Tick,
    /// The players who have gone.
    pub leaves: &'a [Seat],
    /// The players who enter.
    pub joins: &'a [Join<'a>],
    /// One for each player, in seat order.
    pub inputs: &'a [Input<'a>],
    /// By seat, each sender's in the order issued; a backend's last.
    pub commands: &'a [Command<'a>],
    /// The players whose connection was lost. They keep their seats, so a bot can take over.
    pub disconnects: &'a [Seat],
    /// The players whose connection is back.
    pub reconnects: &'a [Seat],
    /// A backend has ended the match. This step is the last, so emit the result in it.
    pub ending: bool,

    /// What the game has emitted in this tick.
    pub events: Vec<Event>,
    /// The players whom the game has sent to other zones in this tick.
    pub transfers: Vec<Transfer>,
    /// The players whom the game has taken out of the match in this tick.
    pub removals: Vec<Removal>,
    /// Set it to change who may join, from this tick on.
    pub admission: Option<Admission>,
    /// Set it to make this tick the last.
    pub over: bool,
}

impl Step<'_> {
    /// Adds an event to the tick.
    #[inline]
    pub fn emit(&mut self, event: Event) {
        self.events.push(event)
    }

    /// Transfers a player to another zone, with up to [`MAX_CARRY`](crate::MAX_CARRY) bytes. Take the player out of
    /// the state now, because no leave follows.
    pub fn send(&mut self, seat: Seat, zone: impl Into<String>, carry: impl Into<Vec<u8>>) {
        self.transfers.push(Transfer { seat, zone: zone.into(), carry: carry.into() })
    }

    /// Takes a player out of the match once this tick is sealed. A later step has the seat in `leaves`.
    pub fn remove(&mut self, removal: Removal) {
        self.removals.push(removal)
    }
}

/// A player who enters the game.
#[derive(Clone, Copy, Debug, Default)]
pub struct Join<'a> {
    /// [`NOBODY`] for one who is only asking to join.
    pub seat: Seat,
    /// The "player" of match.join.
    pub player: &'a str,
    /// The "team" of match.join.
    pub team: &'a str,
    /// The "data" of match.join, or what the player carries from another zone.
    pub data: &'a [u8],
    /// Counts the match's players from 1, and stays with a player from zone to zone.
    pub visitor: u32,
    /// The zone that the player was in, if any.
    pub from: &'a str,
    /// The player is returning, because that zone was full.
    pub turned_away: bool,
}

/// The state of a player's controls. It holds until the player changes it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Controls<'a> {
    /// One bit for each button.
    pub buttons: u32,
    /// Sticks and aim, in the game's own encoding. It can have any length.
    pub data: &'a [u8],
}

impl Controls<'_> {
    /// Returns a byte of the data as a signed number, or 0 past the end.
    #[inline]
    pub fn axis(&self, index: usize) -> i8 {
        self.data.get(index).map_or(0, |&b| b as i8)
    }
}

/// One player's controls for one tick.
#[derive(Clone, Copy, Debug, Default)]
pub struct Input<'a> {
    /// Whose they are.
    pub seat: Seat,
    /// The buttons and the data.
    pub controls: Controls<'a>,
}

/// A one-off action, such as a shot or a purchase.
#[derive(Clone, Copy, Debug, Default)]
pub struct Command<'a> {
    /// [`NOBODY`] for a backend's.
    pub seat: Seat,
    /// The sender asks for a key event.
    pub key: bool,
    /// How many ticks in the past the sender was seeing the other players.
    pub rewind: u8,
    /// In the game's own encoding.
    pub data: &'a [u8],
}

macro_rules! decode_borrowed {
    ($($name:ident { $($field:ident),* })*) => {$(
        impl<'a> Decode<'a> for $name<'a> {
            #[inline]
            fn decode(r: &mut Reader<'a>) -> Result<Self, Malformed> {
                Ok($name { $($field: r.get()?),* })
            }
        }
    )*};
}
pub(crate) use decode_borrowed;

decode_borrowed! {
    Join { seat, player, team, data, visitor, from, turned_away }
    Controls { buttons, data }
    Command { seat, key, rewind, data }
}

// Every step has many of these, so their fixed part is taken at once.
impl<'a> Decode<'a> for Input<'a> {
    #[inline]
    fn decode(r: &mut Reader<'a>) -> Result<Self, Malformed> {
        let mut head = Reader(r.raw(10)?);
        let (seat, buttons, size): (_, _, u32) = (head.get()?, head.get()?, head.get()?);
        Ok(Input { seat, controls: Controls { buttons, data: r.raw(size as usize)? } })
    }
}

/// Something that happened in a step, such as a hit or a victory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    /// 1 to 64 of A-Z a-z 0-9 _ -, and not "ended" or "cheat".
    pub kind: Cow<'static, str>,
    /// Whom it concerns, or [`NOBODY`].
    pub seat: Seat,
    /// In the game's own encoding.
    pub data: Vec<u8>,
    /// Whether it is a key event.
    pub key: bool,
    /// Who gets it, or `None` for everybody. An audience needs state replication.
    pub to: Option<Audience>,
}

impl Event {
    /// Returns a key event, which is published once, in order, when its tick is final.
    pub fn key(kind: impl Into<Cow<'static, str>>, seat: Seat, data: impl Into<Vec<u8>>) -> Event {
        Event { key: true, ..Event::cosmetic(kind, seat, data) }
    }

    /// Returns a cosmetic event, which is shown at once. A rollback may undo its cause.
    pub fn cosmetic(kind: impl Into<Cow<'static, str>>, seat: Seat, data: impl Into<Vec<u8>>) -> Event {
        Event { kind: kind.into(), seat, data: data.into(), key: false, to: None }
    }

    /// Addresses the event to these players, and to those that it is addressed to already.
    pub fn to_seats(mut self, seats: impl IntoIterator<Item = Seat>) -> Event {
        self.to.get_or_insert_default().seats.extend(seats);
        self
    }

    /// Addresses the event to the players of a team, and to the seats that it is addressed to already.
    pub fn to_team(mut self, team: impl Into<String>) -> Event {
        self.to.get_or_insert_default().team = team.into();
        self
    }
}

impl Encode for Event {
    #[inline]
    fn encode(&self, w: &mut Writer) {
        w.put(&*self.kind);
        let ([s0, s1], [n0, n1, n2, n3]) = (self.seat.to_le_bytes(), (self.data.len() as u32).to_le_bytes());
        if self.data.is_empty() && self.to.is_none() {
            return w.raw(&[s0, s1, self.key.into(), 0, 0, 0, 0, 0]); // as most cosmetic events are
        }
        w.raw(&[s0, s1, self.key.into(), n0, n1, n2, n3]);
        w.raw(&self.data);
        w.put(&self.to);
    }
}

/// The players that an event is addressed to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Audience {
    /// These get it.
    pub seats: Seats,
    /// If it is not empty, so do the players of this team.
    pub team: String,
}
crate::record!(Audience { seats, team });

/// A player who is sent to another zone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transfer {
    /// The player.
    pub seat: Seat,
    /// Another of the match's zones.
    pub zone: String,
    /// Arrives as [`Join::data`].
    pub carry: Vec<u8>,
}
crate::record!(Transfer { seat, zone, carry });

/// A player whom the game takes out of the match.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Removal {
    /// The player.
    pub seat: Seat,
    /// Keeps the player from joining this match again.
    pub ban: bool,
    /// Is shown to the player.
    pub reason: String,
}
crate::record!(Removal { seat, ban, reason });

/// Who may join a running match.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    /// Backends may add players while there is a free seat.
    Open = 1,
    /// New players are refused.
    Closed,
    /// Is `Open`, and also asks the matchmaking queue to fill the free seats.
    Backfill,
}

/// A set of seats. [`NOBODY`] is never in one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Seats([u64; 4]);
encode_as!(Seats, [u64; 4], |s| s.0, Seats);

impl Seats {
    /// Puts a seat in the set.
    pub fn add(&mut self, seat: Seat) {
        if let Some(word) = self.0.get_mut(usize::from(seat / 64)) {
            *word |= 1 << (seat % 64);
        }
    }

    /// Reports whether a seat is in the set.
    pub fn has(&self, seat: Seat) -> bool {
        self.0.get(usize::from(seat / 64)).is_some_and(|word| word >> (seat % 64) & 1 != 0)
    }

    /// Reports whether no seat is.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|&word| word == 0)
    }
}

impl Extend<Seat> for Seats {
    fn extend<I: IntoIterator<Item = Seat>>(&mut self, seats: I) {
        seats.into_iter().for_each(|seat| self.add(seat))
    }
}
