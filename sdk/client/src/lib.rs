//! A client for tickmesh matches. It predicts, resends each action until it is final, and reconnects when a node dies.
//!
//! ```no_run
//! # fn play(token: &[u8]) -> Result<(), tickmesh::Error> {
//! let mut client = tickmesh::Client::connect(token, Default::default())?;
//! loop {
//!     client.update()?;
//!     while let Some(event) = client.poll() {
//!         println!("{event:?}");
//!     }
//!     client.input(1, &[])?;
//!     for entity in client.view() {
//!         println!("{} is at {}, {}", entity.state.id, entity.pos.x, entity.pos.y);
//!     }
//!     std::thread::sleep(std::time::Duration::from_millis(16));
//! }
//! # }
//! ```

#![deny(unsafe_code)]
#![warn(missing_docs)]

mod bytes;
mod client;
mod clock;
mod connection;
mod error;
mod event;
#[allow(unsafe_code)]
mod ffi;
mod game;
mod module;
mod netcode;
mod packing;
#[allow(clippy::all, dead_code)]
mod proto;
mod render;
mod replicate;
mod session;
mod simulation;
mod stream;
#[cfg(test)]
mod tests;
mod time;

// Checkouts that share a target folder look alike to Cargo, which would give one the library of another. The tools set
// this to their checkout, and Cargo builds again when it changes.
const _: Option<&str> = option_env!("TICKMESH_CHECKOUT");

pub use client::info::{Details, Phase, State, Status};
pub use client::udp::Link;
pub use client::{Client, Options};
pub use error::{Code, Error};
pub use event::{Event, Fate, GameEvent, Outcome};
pub use game::{
    Command, Controls, Entity, Extras, Globals, Input, Join, MAX_COMMAND, MAX_CONTROLS, MAX_NUMBERS, MAX_TEXT, MoveFn,
    NOBODY, Setup, Step, Text, Vector,
};
pub use render::pose::{Drawn, Point};
