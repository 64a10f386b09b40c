//! The C forms of what has pointers in it, and the buffers that those point into.

use std::ffi::{c_char, c_void};
use std::ptr::null;

use crate::event::{Event, Fate, GameEvent, Outcome};
use crate::game::{Controls, Entity, Extras, Input, Setup, Step};

/// Bytes that the library owns. They have no terminating zero.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct TmBytes {
    /// Null if there are none.
    pub data: *const u8,
    pub size: usize,
}

fn pointer<T>(items: &[T]) -> *const T {
    if items.is_empty() { null() } else { items.as_ptr() }
}

fn bytes(bytes: &(impl AsRef<[u8]> + ?Sized)) -> TmBytes {
    TmBytes { data: pointer(bytes.as_ref()), size: bytes.as_ref().len() }
}

/// The static data of the player's zone.
#[repr(C)]
pub struct TmSetup {
    /// The length of a tick.
    pub tick_nanos: i64,
    /// The zone's name, in a match of many zones.
    pub zone: TmBytes,
    /// In the game's own encoding.
    pub level: TmBytes,
    /// A JSON object with the options that the game makes public, or nothing.
    pub options: TmBytes,
}

impl TmSetup {
    pub fn of(setup: &Setup) -> Self {
        let Setup { zone, tick, level, options } = setup;
        Self { tick_nanos: tick.as_nanos() as i64, zone: bytes(zone), level: bytes(level), options: bytes(options) }
    }
}

/// Moves the player's avatar by one tick, as the game does. Only `tm_client_update` calls it, on its caller's thread.
/// The pointers are valid until it returns. It must not throw, and any call on the client gives `TM_CODE_IN_USE`.
pub type TmMove = Option<
    unsafe extern "C" fn(
        context: *mut c_void,
        avatar: *mut Entity,
        extras: *mut Extras,
        controls: *const Controls,
        setup: *const TmSetup,
    ),
>;

/// A simulated bad link, for testing. It adds to the real one.
#[repr(C)]
pub struct TmLink {
    /// At most 10,000.
    pub rtt_ms: u32,
    /// How much each direction's delay varies either way. At most half of `rtt_ms`.
    pub jitter_ms: u32,
    /// The share of packets that are lost in each direction, from 0 to 1.
    pub loss: f64,
}

/// Configures a client. Start from all zeroes, which can join any match and predicts with the module that the match
/// offers. The library copies the strings, which are UTF-8 and may be null.
#[repr(C)]
pub struct TmOptions {
    /// If set, a match of any other game or version refuses the client.
    pub game: *const c_char,
    pub version: *const c_char,
    /// The folder in which the last 16 modules are kept. Without one, each client fetches its module.
    pub module_dir: *const c_char,
    /// Predicts the avatar under state replication, in place of the module.
    pub move_avatar: TmMove,
    /// Passed to `move_avatar`.
    pub context: *mut c_void,
    /// How long the client waits for the first answer of a node. Zero means 10 s.
    pub connect_timeout_ms: u32,
    /// How long the client waits for a rematch after the end, at most 10 minutes.
    pub rematch_wait_ms: u32,
    pub link: TmLink,
    /// Keeps the client from fetching and running a module.
    pub no_modules: bool,
    /// Asks for `TM_EVENT_TYPE_TICK` in a match of `relay`.
    pub relay_ticks: bool,
}

/// The names in a client's status. They are UTF-8, end with a zero, and are empty until the client is connected.
#[repr(C)]
pub struct TmDetails {
    pub match_id: *const c_char,
    pub game: *const c_char,
    /// It changes when the match is upgraded.
    pub version: *const c_char,
    /// The zone's scheme.
    pub mode: *const c_char,
    pub team: *const c_char,
    /// The node that runs the zone.
    pub node: *const c_char,
    /// The address of the node that the client is connected to.
    pub gateway: *const c_char,
    /// Why the match is paused or has ended: a fixed word, and a sentence.
    pub reason: *const c_char,
    pub detail: *const c_char,
    /// The seats that lockstep is waiting for.
    pub waiting_for: *const u16,
    pub waiting_for_count: usize,
}

/// What has happened. Ignore a type that you do not know.
#[repr(i32)]
pub enum TmEventType {
    /// No event is waiting.
    None = 0,
    /// The player has the match's state for the first time. The match may not have started.
    Connected = 1,
    /// The player's zone, its level or its public options are new. See `tm_client_setup`.
    Setup = 2,
    /// A key event or a cosmetic one, in `game`.
    Game = 3,
    /// What has become of an action, in `outcome`. Each has exactly one outcome.
    Outcome = 4,
    /// The client's state differed from the zone's at `tick`. It reloads the state by itself.
    Desync = 5,
    /// The client goes on in a rematch, with its controls released.
    Rematch = 6,
    /// The next sealed `tick` of a `relay` match, in `step`.
    Tick = 7,
    /// A failover has undone the ticks of a `relay` match after `tick`, which is never before the final one.
    Rewind = 8,
    /// The ticks of a `relay` match up to `tick` cannot be had, so the game needs its state from another player.
    Gap = 9,
}

/// An event of the game, or of tickmesh. Its strings are UTF-8, and end with a zero.
#[repr(C)]
pub struct TmGameEvent {
    /// Counts the zone's key events from 1, with gaps. It is 0 in a cosmetic event, which a rollback may undo.
    pub seq: u64,
    /// The seat that it concerns, or `TM_CLIENT_NOBODY`.
    pub seat: u16,
    /// The game has addressed it to some players only.
    pub is_private: bool,
    /// The game's name for it, or `ended` or `cheat`.
    pub kind: *const c_char,
    /// The name of the seat's player, in a key event.
    pub player: *const c_char,
    /// Where a key event happened, in a match of many zones.
    pub zone: *const c_char,
    /// The team that it is addressed to, if any.
    pub team: *const c_char,
    /// In `ended` and `cheat`: a fixed word, and a sentence.
    pub reason: *const c_char,
    pub detail: *const c_char,
    pub data: TmBytes,
}

/// A player's arrival in a `relay` match.
#[repr(C)]
pub struct TmJoin {
    pub seat: u16,
    /// The player's number in the whole match.
    pub visitor: u32,
    pub player: TmBytes,
    pub team: TmBytes,
    pub data: TmBytes,
}

/// A one-off action in a `relay` match.
#[repr(C)]
pub struct TmCommand {
    /// `TM_CLIENT_NOBODY` for a backend.
    pub seat: u16,
    pub key: bool,
    /// How many ticks old the player's picture of the others was.
    pub rewind: u8,
    pub data: TmBytes,
}

/// All that the players did in one tick of a `relay` match. Each list is in seat order.
#[repr(C)]
pub struct TmStep {
    /// A backend has ended the match, and this tick is the last.
    pub ending: bool,
    /// The seats that have been given up. Apply them before the joins.
    pub leaves: *const u16,
    pub leave_count: usize,
    pub joins: *const TmJoin,
    pub join_count: usize,
    /// The controls of every seated player.
    pub inputs: *const Input,
    pub input_count: usize,
    pub commands: *const TmCommand,
    pub command_count: usize,
    /// The seats whose connection is lost, and those whose connection is back.
    pub disconnects: *const u16,
    pub disconnect_count: usize,
    pub reconnects: *const u16,
    pub reconnect_count: usize,
}

/// Something that has happened. The parts that its type does not name are empty.
#[repr(C)]
pub struct TmEvent {
    pub r#type: TmEventType,
    pub tick: u32,
    pub outcome: Outcome,
    pub game: TmGameEvent,
    pub step: TmStep,
}

/// Strings with a terminating zero. Each stays where it is until they are cleared.
#[derive(Default)]
pub struct Strings(Vec<Vec<u8>>);

impl Strings {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn add(&mut self, text: &str) -> *const c_char {
        if text.is_empty() {
            return c"".as_ptr();
        }
        self.0.push([text.as_bytes(), &[0]].concat());
        self.0[self.0.len() - 1].as_ptr().cast()
    }
}

/// Owns what the last polled event points to.
#[derive(Default)]
pub struct EventBuffers {
    game: GameEvent,
    step: StepBuffers,
    strings: Strings,
}

/// Owns what a `TmStep` points to.
#[derive(Default)]
pub struct StepBuffers {
    step: Step,
    joins: Vec<TmJoin>,
    commands: Vec<TmCommand>,
}

impl EventBuffers {
    pub fn lend(&mut self, event: Option<Event>) -> TmEvent {
        *self = Self::default();
        let mut outcome = Outcome { action: 0, fate: Fate::Final, tick: 0 };
        let (r#type, tick) = match event {
            None => (TmEventType::None, 0),
            Some(Event::Connected) => (TmEventType::Connected, 0),
            Some(Event::Setup) => (TmEventType::Setup, 0),
            Some(Event::Rematch) => (TmEventType::Rematch, 0),
            Some(Event::Desync(tick)) => (TmEventType::Desync, tick),
            Some(Event::Rewind(tick)) => (TmEventType::Rewind, tick),
            Some(Event::Gap(tick)) => (TmEventType::Gap, tick),
            Some(Event::Outcome(polled)) => {
                outcome = polled;
                (TmEventType::Outcome, outcome.tick)
            }
            Some(Event::Game(game)) => {
                self.game = game;
                (TmEventType::Game, self.game.tick)
            }
            Some(Event::Tick(step)) => {
                self.step = step.into();
                (TmEventType::Tick, self.step.step.tick)
            }
        };
        TmEvent { r#type, tick, outcome, game: self.game(), step: self.step.lend() }
    }

    fn game(&mut self) -> TmGameEvent {
        let (e, strings) = (&self.game, &mut self.strings);
        let [kind, player, zone, team, reason, detail] =
            [&e.kind, &e.player, &e.zone, &e.team, &e.reason, &e.detail].map(|text| strings.add(text));
        let (seq, seat, is_private, data) = (e.seq, e.seat, e.private, bytes(&e.data));
        TmGameEvent { seq, seat, is_private, kind, player, zone, team, reason, detail, data }
    }
}

impl From<Step> for StepBuffers {
    fn from(step: Step) -> Self {
        let (mut joins, mut commands) = (Vec::new(), Vec::new());
        joins.extend(step.joins.iter().map(|j| {
            let [player, team, data] = [&j.player, &j.team, &j.data].map(bytes);
            TmJoin { seat: j.seat, visitor: j.visitor, player, team, data }
        }));
        for c in &step.commands {
            commands.push(TmCommand { seat: c.seat, key: c.key, rewind: c.rewind, data: bytes(&c.data) });
        }
        Self { step, joins, commands }
    }
}

impl StepBuffers {
    pub fn lend(&self) -> TmStep {
        let Self { step, joins, commands } = self;
        TmStep {
            ending: step.ending,
            leaves: pointer(&step.leaves),
            leave_count: step.leaves.len(),
            joins: pointer(joins),
            join_count: joins.len(),
            inputs: pointer(&step.inputs),
            input_count: step.inputs.len(),
            commands: pointer(commands),
            command_count: commands.len(),
            disconnects: pointer(&step.disconnects),
            disconnect_count: step.disconnects.len(),
            reconnects: pointer(&step.reconnects),
            reconnect_count: step.reconnects.len(),
        }
    }
}
