//! The rules of a tickmesh game, as a WebAssembly module. Implement [`Rules`], call [`export!`], and build a `cdylib`
//! for `wasm32-unknown-unknown`. The crate mirrors the Go package `game`.
//!
//! ```
//! use tickmesh_rules::*;
//!
//! struct Tug { rope: i32 }
//!
//! impl Rules for Tug {
//!     const GAME: Game<Self> = Game::new("tug", "1");
//!
//!     fn new(_: &Setup) -> Result<Self> { Ok(Tug { rope: 0 }) }
//!
//!     fn step(&mut self, step: &mut Step) {
//!         for input in step.inputs.iter().filter(|i| i.controls.buttons & 1 != 0) {
//!             self.rope += i32::from(input.seat % 2) * 2 - 1;
//!         }
//!         if self.rope.abs() >= 100 {
//!             step.emit(Event::key("victory", NOBODY, self.rope.to_string()));
//!             step.over = true;
//!         }
//!     }
//!
//!     fn save(&self, out: &mut Writer) { out.put(&self.rope) }
//!
//!     fn load(&mut self, saved: &mut Reader) -> Result { Ok(self.rope = saved.get()?) }
//! }
//!
//! export!(Tug);
//!
//! // A unit test can step the rules without a host.
//! let mut tug = Tug { rope: 99 };
//! let inputs = [Input { seat: 1, controls: Controls { buttons: 1, data: &[] } }];
//! let mut step = Step { tick: 1, inputs: &inputs, ..Step::default() };
//! tug.step(&mut step);
//! assert!(step.over && step.events[0].data == b"100");
//! ```
#![warn(missing_docs)]

mod bytes;
mod entity;
mod math;
#[doc(hidden)]
pub mod module;
mod options;
mod setup;
mod step;

pub use bytes::*;
pub use entity::*;
pub use math::*;
pub use options::*;
pub use setup::*;
pub use std::time::Duration;
pub use step::*;

/// The result of a call that can fail. `?` takes any error, and `"text".into()` makes one.
pub type Result<T = (), E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

/// The whole of a game at one tick. The same state and the same step must always give the same bytes.
pub trait Rules: Sized + 'static {
    /// The game's name and version, and its optional parts.
    const GAME: Game<Self>;

    /// Makes the state at tick 0. Its error refuses the match, so it should name the bad option.
    fn new(setup: &Setup) -> Result<Self>;

    /// Runs one tick. A rollback runs a tick again, so change nothing outside the state.
    fn step(&mut self, step: &mut Step);

    /// Writes everything that `step` reads or changes, except what comes from the [`Setup`].
    fn save(&self, out: &mut Writer);

    /// Replaces all of that, on a state that is already in use. Bytes that are left unread are an error.
    fn load(&mut self, saved: &mut Reader) -> Result;
}

/// Advances an avatar by one tick of a given length, as `step` would.
pub type Move = Box<dyn Fn(&mut Entity, Controls, Duration)>;

/// Describes a game. Give the optional parts as in `Game { view: Some(Self::view), ..Game::new("tug", "1") }`.
#[allow(clippy::type_complexity)]
pub struct Game<R> {
    /// The "game" of match.create: 1 to 64 of A-Z a-z 0-9 _ -.
    pub name: &'static str,
    /// Must change whenever the rules or the state's encoding do.
    pub version: &'static str,
    /// The most players that the game has room for. Zero means [`MAX_SEATS`].
    pub max_players: u32,

    /// Lists the entities, in rising order of id. Clients can then draw the game, and use state replication.
    pub view: Option<fn(&R, &mut View)>,
    /// Gives the part of the view that belongs to no entity.
    pub globals: Option<fn(&R) -> Globals>,
    /// `Move` in Go: advances an avatar by one tick, as `step` would, for client-side prediction.
    pub move_avatar: Option<fn(&mut Entity, Controls, Duration)>,
    /// Takes the place of `move_avatar` if movement depends on the level or the options. Its setup has no seed, and
    /// only the `public_options`.
    pub new_move: Option<fn(&Setup) -> Result<Move>>,
    /// Makes a zone's static data, such as its walls, up to [`MAX_LEVEL`] bytes. Every client is sent it.
    pub level: Option<fn(&Setup) -> Result<Vec<u8>>>,
    /// Lays out a match of many zones.
    pub zones: Option<fn(&Setup) -> Result<Vec<Zone>>>,
    /// Decides whether a player may join those who are seated. The backend gets the error as the reason.
    pub admit: Option<fn(&R, &Join, &[Join]) -> Result>,
    /// Is `load`, for the state of a version in `upgrades_from`.
    pub upgrade: Option<fn(&mut R, &str, &mut Reader) -> Result>,

    /// The versions whose running matches match.upgrade may move to this one.
    pub upgrades_from: &'static [&'static str],
    /// The options that every client is sent.
    pub public_options: &'static [&'static str],
    /// The error that dead reckoning tolerates under state replication.
    pub reckoning: Reckoning,
    /// A player's area of interest under state replication.
    pub interest: Interest,
}

impl<R> Game<R> {
    /// Returns a game that has none of the optional parts.
    pub const fn new(name: &'static str, version: &'static str) -> Self {
        Game {
            name,
            version,
            max_players: 0,
            view: None,
            globals: None,
            move_avatar: None,
            new_move: None,
            level: None,
            zones: None,
            admit: None,
            upgrade: None,
            upgrades_from: &[],
            public_options: &[],
            reckoning: Reckoning::EXACT,
            interest: Interest { near: 0, far: 0 },
        }
    }
}
