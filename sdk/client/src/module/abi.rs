//! The bytes that a host and a module exchange, as `docs/reference/modules.md` specifies them.

use crate::bytes::{Reader, text};
use crate::event::GameEvent;
use crate::game::*;
use crate::proto;
use crate::simulation::world::Stepped;
use crate::time::Nanos;

pub const VERSION: u32 = 1;

#[derive(Clone, Copy, Debug)]
pub enum Call {
    Describe = 0,
    New = 3,
    Step = 4,
    Save = 5,
    Load = 6,
    View = 8,
    Globals = 9,
    NewMove = 11,
    Move = 12,
}

impl Call {
    pub fn name(self) -> &'static str {
        match self {
            Call::Describe => "describe",
            Call::New => "new",
            Call::Step => "step",
            Call::Save => "save",
            Call::Load => "load",
            Call::View => "view",
            Call::Globals => "globals",
            Call::NewMove => "new_move",
            Call::Move => "move",
        }
    }
}

pub const HAS_STATE: u32 = 1;
pub const HAS_VIEW: u32 = 2;
pub const HAS_GLOBALS: u32 = 4;
pub const HAS_MOVE: u32 = 128;
pub const HAS_NEW_MOVE: u32 = 256;
pub const KNOWN_FEATURES: u32 = 511;

const AVATAR: u32 = 1;
const SECRET: u32 = 4;
const SEEN_BY: u32 = 8;
const MORE: u32 = 16;
const PRIVATE: u32 = 32;
const TEXT: u32 = 64;
const SEATS_SIZE: usize = 32;

#[derive(Default)]
struct Writer(Vec<u8>);

impl Writer {
    fn put<const N: usize>(&mut self, bytes: [u8; N]) -> &mut Self {
        self.0.extend(bytes);
        self
    }

    fn u16(&mut self, value: u16) -> &mut Self {
        self.put(value.to_le_bytes())
    }

    fn u32(&mut self, value: u32) -> &mut Self {
        self.put(value.to_le_bytes())
    }

    fn numbers(&mut self, values: &[i32]) -> &mut Self {
        self.0.extend(values.iter().flat_map(|value| value.to_le_bytes()));
        self
    }

    fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.u32(bytes.len() as u32).0.extend_from_slice(bytes);
        self
    }

    fn controls(&mut self, controls: &Controls) -> &mut Self {
        self.u32(controls.buttons).bytes(controls.data())
    }

    fn list<T>(&mut self, items: &[T], each: impl for<'w> Fn(&'w mut Self, &T) -> &'w mut Self) -> &mut Self {
        items.iter().fold(self.u32(items.len() as u32), each)
    }
}

pub fn setup_request(seed: u64, options: &[u8], zones: &[proto::Zone], setup: &Setup) -> Vec<u8> {
    let mut w = Writer::default();
    w.put(seed.to_le_bytes()).put((setup.tick.as_nanos() as u64).to_le_bytes());
    w.bytes(options).bytes(&setup.level).bytes(setup.zone.as_bytes()).list(zones, |w, zone| {
        w.bytes(&zone.name).numbers(&[zone.min_x, zone.min_y, zone.max_x, zone.max_y]).put([zone.entrance.into()]);
        w.bytes(&[]).put([0; 8]).bytes(&[]) // a zone's state is not told the schemes
    });
    w.0
}

pub fn step_request(step: &Step) -> Vec<u8> {
    let mut w = Writer::default();
    w.u32(step.tick).put([step.ending.into()]).list(&step.leaves, |w, seat| w.u16(*seat));
    w.list(&step.joins, |w, join| {
        w.u16(join.seat).bytes(&join.player).bytes(&join.team).bytes(&join.data);
        w.u32(join.visitor).bytes(&join.from).put([join.turned_away.into()])
    });
    w.list(&step.inputs, |w, input| w.u16(input.seat).controls(&input.controls));
    w.list(&step.commands, |w, c| w.u16(c.seat).put([c.key.into(), c.rewind]).bytes(&c.data));
    w.list(&step.disconnects, |w, seat| w.u16(*seat)).list(&step.reconnects, |w, seat| w.u16(*seat));
    w.0
}

pub fn move_request(avatar: &Object, controls: &Controls, tick: Nanos) -> Vec<u8> {
    let (e, mut w) = (&avatar.entity, Writer::default());
    w.u32(e.id).u16(e.kind).u16(e.owner);
    for v in [e.pos, e.vel, e.acc] {
        w.numbers(&[v.x, v.y, v.z]);
    }
    w.u16(e.angle).put([e.teleports, 0]).numbers(&e.fields);
    if let Some(extras) = &avatar.extras {
        w.u32(u32::from(e.avatar) | MORE | PRIVATE | TEXT);
        for list in [trimmed(&extras.more), trimmed(&extras.private)] {
            w.u32(list.len() as u32).numbers(list);
        }
        w.bytes(extras.text.as_bytes());
    } else {
        w.u32(e.avatar.into());
    }
    w.controls(controls).put(tick.to_le_bytes());
    w.0
}

/// Returns what follows the interface's version: the features, and the horizon of dead reckoning.
pub fn read_description(r: &mut Reader) -> Option<(u32, Nanos)> {
    let features = r.u32()?;
    let (_name, _version) = (r.counted()?, r.counted()?);
    r.take(4 + 4 + 2 + 8)?; // the most players, and the threshold, turn and heartbeat of dead reckoning
    Some((features, r.u64()? as Nanos))
}

pub fn read_outcome(r: &mut Reader, tick: Tick) -> Option<Stepped> {
    let [over, _admission] = r.array()?;
    let mut stepped = Stepped { over: over != 0, ..Stepped::default() };
    for _ in 0..r.u32()? {
        let (kind, seat, key, data, private) = (r.counted()?, r.u16()?, r.u8()?, r.counted()?, r.u8()?);
        if private != 0 {
            r.take(SEATS_SIZE)?;
            r.counted()?;
        } else if key == 0 {
            stepped.events.push(GameEvent {
                tick,
                kind: text(kind),
                seat,
                data: data.to_vec(),
                ..GameEvent::default()
            });
        }
    }
    for _ in 0..r.u32()? {
        let (seat, _zone, _carry) = (r.u16()?, r.counted()?, r.counted()?);
        stepped.gone.push(seat);
    }
    Some(stepped)
}

/// Leaves out what a gateway would not send to the player in a seat, so that a game is drawn alike under both kinds
/// of replication.
pub fn read_view(r: &mut Reader, seat: Seat) -> Option<Vec<Object>> {
    let count = r.u32().filter(|count| *count as usize <= MAX_ENTITIES)?;
    let mut table: Vec<Object> = Vec::with_capacity(count as usize);
    for _ in 0..count {
        let (object, visible) = read_entity(r, seat)?;
        if table.last().is_some_and(|last| last.entity.id >= object.entity.id) {
            return None;
        }
        table.extend(visible.then_some(object));
    }
    Some(table)
}

/// Also reports whether the player in a seat may see it.
pub fn read_entity(r: &mut Reader, seat: Seat) -> Option<(Object, bool)> {
    let (id, kind, owner) = (r.u32()?, r.u16()?, r.u16()?);
    let mut vector = || Some(Vector { x: r.i32()?, y: r.i32()?, z: r.i32()? });
    let (pos, vel, acc) = (vector()?, vector()?, vector()?);
    let (angle, [teleports, _priority]) = (r.u16()?, r.array()?);
    let (fields, flags) = (read_numbers(r, 6)?, r.u32()?);
    let entity = Entity { id, kind, owner, pos, vel, acc, angle, teleports, avatar: flags & AVATAR != 0, fields };
    let seen_by = if flags & SEEN_BY != 0 { r.take(SEATS_SIZE)? } else { &[] };
    let seen = seen_by.get(usize::from(seat / 8)).is_some_and(|byte| byte >> (seat % 8) & 1 == 1);
    let mut object = Object { entity, extras: None };
    if flags & (MORE | PRIVATE | TEXT) != 0 {
        let mut list = |flag| if flags & flag != 0 { read_list(r) } else { Some([0; MAX_NUMBERS]) };
        let (more, private) = (list(MORE)?, list(PRIVATE)?);
        let text = if flags & TEXT != 0 { Text::new(r.counted()?)? } else { Text::default() };
        let private = if owner == seat && seat != NOBODY { private } else { [0; MAX_NUMBERS] };
        object.extras = Extras { more, private, text }.share();
    }
    Some((object, flags & SECRET == 0 || seen))
}

pub fn read_globals(r: &mut Reader) -> Option<Globals> {
    Some(Globals { fields: read_list(r)?, text: Text::new(r.counted()?)? })
}

fn read_list(r: &mut Reader) -> Option<[i32; MAX_NUMBERS]> {
    let count = r.u32()?;
    read_numbers(r, count as usize)
}

fn read_numbers<const N: usize>(r: &mut Reader, count: usize) -> Option<[i32; N]> {
    let mut numbers = [0; N];
    for number in numbers.get_mut(..count)? {
        *number = r.i32()?;
    }
    Some(numbers)
}
