//! What a session knows of the zone that the player is in.

use crate::bytes::text;
use crate::error::{Error, Result};
use crate::game::{Seat, Tick};
use crate::proto::{self, Phase};
use crate::time::{MS, Nanos, SECOND, from_micros};

/// More ticks than any frame advances by or leaves unsealed, and than any playout delay.
pub const MAX_LEAP: Tick = 1 << 12;
/// Leaves room to predict without overflow.
pub const MAX_TICK: Tick = Tick::MAX - 4 * MAX_LEAP;

/// The part of a zone's settings that matters to a client.
#[derive(Clone, Copy)]
pub struct Config {
    pub tick: Nanos,
    pub lockstep: bool,
    pub rolls_back: bool,
    pub turns: bool,
    /// How many ticks a client may predict beyond what the zone has shown, besides the playout delay.
    pub horizon: Tick,
    pub max_rewind: u8,
}

impl Default for Config {
    fn default() -> Self {
        Self { tick: 40 * MS, lockstep: false, rolls_back: false, turns: false, horizon: 0, max_rewind: 0 }
    }
}

impl Config {
    pub fn of(spec: &proto::Spec) -> Result<Self> {
        let unknown = |what| Error::invalid(format!("the match's {what} is not one that this client knows"));
        let setting = |name: &str, micros: i64, default, least, most| {
            let value = if micros == 0 { default } else { from_micros(micros) };
            (least..=most).contains(&value).then_some(value).ok_or_else(|| unknown(name.to_string()))
        };
        if !matches!(&spec.mode[..], b"" | b"bucket" | b"timewarp" | b"trailing" | b"lockstep") {
            return Err(unknown(format!("mode, {},", text(&spec.mode))));
        }
        let tick = setting("tick", spec.tick, Self::default().tick, 7 * MS, SECOND)?;
        let window = setting("window", spec.window, 400 * MS, MS, 2 * SECOND)?;
        let max_rewind = setting("max_rewind", spec.max_rewind, 200 * MS, MS, SECOND)?;
        Ok(Self {
            tick,
            lockstep: spec.mode == b"lockstep",
            rolls_back: matches!(&spec.mode[..], b"" | b"timewarp" | b"trailing"),
            turns: spec.turns,
            horizon: ((window + tick - 1) / tick) as Tick,
            max_rewind: (max_rewind / tick) as u8,
        })
    }

    /// The tick whose period holds a match time.
    pub fn tick_at(&self, time: Nanos) -> Tick {
        (time / self.tick).clamp(0, MAX_TICK.into()) as Tick + 1
    }

    /// The match time at which a tick's period ends.
    pub fn end(&self, tick: Tick) -> Nanos {
        Nanos::from(tick) * self.tick
    }
}

#[derive(Default)]
pub struct Zone {
    /// `None` before the first Welcome.
    pub spec: Option<proto::Spec>,
    pub config: Config,
    pub status: proto::Status,
    pub seat: Seat,
    pub ticket: u32,
    pub visitor: u32,
    pub visit: u32,
    pub team: Vec<u8>,
    pub node: Vec<u8>,
    pub epoch: u32,
    pub shown: Tick,
    pub sealed: Tick,
    pub last_final: Tick,
    /// The last turn that the player has ended.
    pub turn: Tick,
    /// The last Welcome has come, and a Refusal follows it.
    pub closing: bool,
    /// Why the match has ended, while the session waits for a rematch.
    pub intermission: Option<Error>,
}

impl Zone {
    pub fn name(&self) -> &[u8] {
        self.spec.as_ref().map_or(&[], |spec| &spec.zone)
    }

    pub fn replicates_state(&self) -> bool {
        self.spec.as_ref().is_some_and(|spec| spec.state_replication)
    }

    pub fn phase(&self) -> Phase {
        self.status.phase()
    }

    /// Whether the player's view runs ahead of the zone.
    pub fn predicts(&self) -> bool {
        !self.config.lockstep
    }

    /// The current playout delay.
    pub fn delay(&self) -> Tick {
        self.status.pace.unwrap_or_default().delay.min(MAX_LEAP)
    }

    /// The tick for an action that is stamped with a match time.
    pub fn place(&self, stamp: Nanos) -> Tick {
        let (pace, issued) = (self.status.pace.unwrap_or_default(), self.config.tick_at(stamp));
        issued + if issued < pace.from { pace.before } else { pace.delay }.min(MAX_LEAP)
    }

    /// How far ahead of a match time an action takes effect.
    pub fn lead(&self, at: Nanos) -> Nanos {
        self.config.end(self.place(at) - self.config.tick_at(at))
    }
}
