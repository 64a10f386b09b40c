//! A snapshot of a client's status.

use super::driver::Core;
use crate::bytes::text;
use crate::game::NOBODY;
use crate::proto;
use crate::time::{Nanos, seconds};

/// Where a client stands.
#[repr(i32)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    /// It does not have the match's state yet.
    #[default]
    Connecting = 0,
    /// It follows the match.
    Connected = 1,
    /// Its gateway has gone silent. Actions are kept, and sent on the next connection.
    Reconnecting = 2,
    /// It is of no further use.
    Ended = 3,
}

/// The stage of a match.
#[repr(i32)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    /// For enough players, or for the client to connect.
    #[default]
    Waiting = 0,
    /// The match is ticking, or counting down to its start.
    Running = 1,
    /// The journal is too far behind.
    Paused = 2,
    /// The match is over.
    Ended = 3,
}

/// The numbers of a client's status. Times are in seconds.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Status {
    /// Of the client.
    pub state: State,
    /// Of the match.
    pub phase: Phase,
    /// In the current zone. It is 65535 for a spectator, and until the client is connected.
    pub seat: u16,
    /// Whether the zone sends entities, and not the players' inputs.
    pub state_replication: bool,
    /// Whether the match time is known.
    pub has_time: bool,
    /// The player's number in the whole match.
    pub visitor: u32,
    /// The match time, which is negative during the countdown. It goes back only when the epoch or the zone changes.
    pub time: f64,
    /// The seed of the game, under input replication.
    pub seed: u64,
    /// Rises when the zone moves to another node.
    pub epoch: u32,
    /// The last tick that the zone has shown.
    pub shown_tick: u32,
    /// The last tick that no late action can change.
    pub sealed_tick: u32,
    /// The last tick that survives the loss of a node.
    pub final_tick: u32,
    /// How many actions have no outcome yet.
    pub pending: u32,
    /// How often the client has changed connections.
    pub reconnects: u32,
    /// How often the client's copy of the game has been rolled back.
    pub rollbacks: u32,
    /// How many of the zone's hashes the client has checked.
    pub hashes_checked: u32,
    /// How many of them were not its own.
    pub desyncs: u32,
    /// How often news has moved the predicted avatar.
    pub corrections: u32,
    /// The usual round trip to the gateway.
    pub rtt: f64,
    /// The error bound of `time`.
    pub uncertainty: f64,
    /// How far behind the match time the others are drawn.
    pub view_delay: f64,
    /// How long an action takes to show in the player's own view: the median of the last 64.
    pub response: f64,
    /// How long an action takes until a frame shows it executed: the median of the last 64.
    pub confirm: f64,
    /// Bytes of UDP payload.
    pub bytes_sent: u64,
    /// Bytes of UDP payload.
    pub bytes_received: u64,
}

/// The names in a client's status. They are empty until it is connected.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Details {
    /// The match's id.
    pub match_id: String,
    /// The game's name.
    pub game: String,
    /// The game's version, which changes when the match is upgraded.
    pub version: String,
    /// The zone's scheme.
    pub mode: String,
    /// The player's team.
    pub team: String,
    /// The node that runs the zone.
    pub node: String,
    /// The address of the node that the client is connected to.
    pub gateway: String,
    /// Why the match is paused or has ended, as a fixed word.
    pub reason: String,
    /// The same as a sentence.
    pub detail: String,
    /// The seats that lockstep is waiting for.
    pub waiting_for: Vec<u16>,
}

impl Core {
    pub fn status(&mut self, now: Nanos) -> Status {
        let time = self.machine.session.time(now);
        let (m, s) = (&self.machine, &self.machine.session);
        let (zone, scene, clock) = (&s.zone, s.view.scene.as_ref(), s.active_clock());
        Status {
            state: match s.ended {
                Some(_) => State::Ended,
                None if !self.connected => State::Connecting,
                None if m.is_reconnecting() => State::Reconnecting,
                None => State::Connected,
            },
            phase: match zone.phase() {
                proto::Phase::Unspecified | proto::Phase::Waiting => Phase::Waiting,
                proto::Phase::Running => Phase::Running,
                proto::Phase::Paused => Phase::Paused,
                proto::Phase::Ended => Phase::Ended,
            },
            seat: if zone.spec.is_some() { zone.seat } else { NOBODY },
            state_replication: zone.replicates_state(),
            has_time: time.is_some(),
            visitor: zone.visitor,
            time: time.map_or(0.0, seconds),
            seed: zone.spec.as_ref().map_or(0, |spec| spec.seed),
            epoch: zone.epoch,
            shown_tick: zone.shown,
            sealed_tick: zone.sealed,
            final_tick: zone.last_final,
            pending: s.actions.unsettled() as u32,
            reconnects: m.reconnects,
            rollbacks: s.counts.rollbacks,
            hashes_checked: s.counts.hashes_checked,
            desyncs: s.counts.desyncs,
            corrections: scene.map_or(0, |scene| scene.corrections.own as u32),
            rtt: clock.map_or(0.0, |clock| seconds(clock.rtt)),
            uncertainty: clock.map_or(0.0, |clock| seconds(clock.uncertainty)),
            view_delay: scene.map_or(0.0, |scene| seconds(scene.delay.current)),
            response: seconds(s.actions.response.percentile(50)),
            confirm: seconds(s.actions.confirm.percentile(50)),
            bytes_sent: m.sent,
            bytes_received: m.received,
        }
    }

    pub fn details(&self) -> Details {
        let zone = &self.machine.session.zone;
        let Some(spec) = &zone.spec else { return Details::default() };
        Details {
            match_id: text(&spec.r#match),
            game: text(&spec.game),
            version: text(&spec.game_version),
            mode: text(&spec.mode),
            team: text(&zone.team),
            node: text(&zone.node),
            gateway: self.machine.gateway.map(|address| address.to_string()).unwrap_or_default(),
            reason: text(&zone.status.reason),
            detail: text(&zone.status.detail),
            waiting_for: zone.status.waiting_for.iter().map(|seat| *seat as u16).collect(),
        }
    }
}
