//! The module interface. Only `export!` uses it.

use crate::{Command, Decode, Encode, Event, Input, Interest, Join, Malformed, Move};
use crate::{Reader, Reckoning, Result, Rules, Seat, Step, View, Writer};
use std::mem::take;

/// Makes the crate a module, given the type that implements [`Rules`]. With this crate's feature `client` it is a
/// client module, which has only the game's movement.
#[macro_export]
macro_rules! export {
    ($rules:ty) => {
        const _: () = {
            thread_local! {
                static MODULE: ::std::cell::RefCell<$crate::module::Module<$rules>> = Default::default();
            }
            #[unsafe(no_mangle)]
            extern "C" fn tm_buffer(size: usize) -> *mut u8 {
                MODULE.with_borrow_mut(|m| m.buffer(size))
            }
            #[unsafe(no_mangle)]
            extern "C" fn tm_call(call: u32, size: usize) -> *const u8 {
                MODULE.with_borrow_mut(|m| m.call(call, size))
            }
        };
    };
}

const CLIENT: bool = cfg!(feature = "client");
/// The size of a reply's status and length.
const HEAD: usize = 8;

pub struct Module<R> {
    request: Vec<u8>,
    reply: Writer,
    lists: Lists,
    state: Option<Box<R>>,
    mover: Option<Move>,
}

impl<R> Default for Module<R> {
    fn default() -> Self {
        #[cfg(target_arch = "wasm32")]
        std::panic::set_hook(Box::new(|panic| {
            #[link(wasm_import_module = "tickmesh")]
            unsafe extern "C" {
                #[link_name = "log"]
                fn tickmesh_log(text: *const u8, size: usize);
            }
            let text = panic.to_string().replacen(":\n", ": ", 1);
            // SAFETY: the host only reads these bytes.
            unsafe { tickmesh_log(text.as_ptr(), text.len()) }
        }));
        Module { request: Vec::new(), reply: Writer::default(), lists: Lists::default(), state: None, mover: None }
    }
}

impl<R: Rules> Module<R> {
    pub fn buffer(&mut self, size: usize) -> *mut u8 {
        self.request = Vec::new(); // so that the new one can take its place
        self.request = vec![0; size];
        self.request.as_mut_ptr()
    }

    pub fn call(&mut self, call: u32, size: usize) -> *const u8 {
        let request = take(&mut self.request);
        self.reply.0.clear();
        self.reply.raw(&[0; HEAD]);
        if let Err(error) = self.run(call, &mut Reader(&request[..size])) {
            self.reply.0.truncate(HEAD);
            self.reply.0[0] = 1;
            self.reply.raw(error.to_string().as_bytes());
        }
        self.request = request;
        let reply = &mut self.reply.0;
        let size = (reply.len() - HEAD) as u32;
        reply[4..HEAD].copy_from_slice(&size.to_le_bytes());
        reply.as_ptr()
    }

    // Each `const` block takes one field of the game, so that a client module refers to none of the other functions.
    fn run(&mut self, call: u32, r: &mut Reader) -> Result {
        const MISSING: &str = "the host made a call that this module does not have";
        let w = &mut self.reply;
        match call {
            0 => (const { Description::of::<R>() }).write(w),
            11 => self.mover = Some((const { R::GAME.new_move }).ok_or(MISSING)?(&r.get()?)?),
            12 => {
                let (mut entity, controls, tick) = (r.get()?, r.get()?, r.get()?);
                match &self.mover {
                    Some(mover) => mover(&mut entity, controls, tick),
                    None => (const { R::GAME.move_avatar }).ok_or(MISSING)?(&mut entity, controls, tick),
                }
                w.put(&entity);
            }
            _ if CLIENT => return Err(MISSING.into()),
            1 => w.put(&R::GAME.zones.ok_or(MISSING)?(&r.get()?)?),
            2 => w.raw(&R::GAME.level.ok_or(MISSING)?(&r.get()?)?),
            3 => self.state = Some(Box::new(R::new(&r.get()?)?)),
            _ => {
                let state = &mut **self.state.as_mut().ok_or(MISSING)?;
                match call {
                    4 => step(state, &mut self.lists, r.clone(), w)?,
                    5 => state.save(w),
                    6 => state.load(r).and_then(|()| all_read(r))?,
                    7 => {
                        let (version, mut old) = (r.get()?, Reader(r.get()?));
                        R::GAME.upgrade.ok_or(MISSING)?(state, version, &mut old).and_then(|()| all_read(&old))?
                    }
                    8 => view(state, R::GAME.view.ok_or(MISSING)?, w),
                    9 => w.put(&R::GAME.globals.ok_or(MISSING)?(state)),
                    10 => R::GAME.admit.ok_or(MISSING)?(state, &r.get()?, &r.get::<Vec<Join>>()?)?,
                    _ => return Err(MISSING.into()),
                }
            }
        }
        Ok(())
    }
}

fn all_read(r: &Reader) -> Result {
    if r.0.is_empty() { Ok(()) } else { Err("the state is too long".into()) }
}

/// The room of the lists that most steps have, so that those steps allocate nothing. They are empty between steps.
#[derive(Default)]
struct Lists {
    inputs: Vec<Input<'static>>,
    events: Vec<Event>,
}

/// Reads a list that is empty in most steps.
#[inline(always)]
fn rare<'a, T: Decode<'a>>(r: &mut Reader<'a>) -> Result<Vec<T>, Malformed> {
    #[inline(never)]
    fn read<'a, T: Decode<'a>>(mut r: Reader<'a>) -> Result<(Vec<T>, Reader<'a>), Malformed> {
        Ok((r.get()?, r))
    }
    let whole = r.clone();
    if r.get::<u32>()? == 0 {
        return Ok(Vec::new());
    }
    let list;
    (list, *r) = read(whole)?;
    Ok(list)
}

/// Moves a list into the reply.
#[inline(always)]
fn put_list<T: Encode>(w: &mut Writer, list: &mut Vec<T>) {
    w.put(&(list.len() as u32));
    if !list.is_empty() {
        for item in list.iter() {
            w.put(item);
        }
        list.clear();
    }
}

fn step(state: &mut impl Rules, lists: &mut Lists, mut r: Reader, w: &mut Writer) -> Result {
    let r = &mut r;
    let (tick, ending) = (r.get()?, r.get()?);
    let (leaves, joins) = (&rare::<Seat>(r)?, &rare::<Join>(r)?);
    let mut room: Vec<Input> = take(&mut lists.inputs);
    let count = r.get::<u32>()? as usize;
    room.reserve(count);
    for slot in &mut room.spare_capacity_mut()[..count] {
        slot.write(r.get()?);
    }
    // SAFETY: the loop has written them. They need no drop, so the list itself stays empty.
    let inputs = unsafe { std::slice::from_raw_parts(room.as_ptr(), count) };
    let (commands, disconnects, reconnects) = (&rare::<Command>(r)?, &rare::<Seat>(r)?, &rare::<Seat>(r)?);
    let events = take(&mut lists.events);
    let mut step =
        Step { tick, ending, leaves, joins, inputs, commands, disconnects, reconnects, events, ..Step::default() };
    state.step(&mut step);
    let Step { over, admission, mut events, mut transfers, mut removals, .. } = step;
    w.raw(&[over.into(), admission.map_or(0, |a| a as u8)]);
    put_list(w, &mut events);
    put_list(w, &mut transfers);
    put_list(w, &mut removals);
    // SAFETY: the types differ only in a lifetime, and the list is empty.
    lists.inputs = unsafe { std::mem::transmute::<Vec<Input<'_>>, Vec<Input<'static>>>(room) };
    lists.events = events;
    Ok(())
}

fn view<R>(state: &R, list: fn(&R, &mut View), w: &mut Writer) {
    w.put(&0u32);
    let mut view = View { out: take(w), count: 0 };
    list(state, &mut view);
    *w = view.out;
    w.0[HEAD..HEAD + 4].copy_from_slice(&view.count.to_le_bytes());
}

/// A game without its functions.
struct Description {
    features: u32,
    name: &'static str,
    version: &'static str,
    max_players: u32,
    reckoning: Reckoning,
    interest: Interest,
    public_options: &'static [&'static str],
    upgrades_from: &'static [&'static str],
}

impl Description {
    const fn of<R: Rules>() -> Self {
        let g = R::GAME;
        let server = (1 | (g.view.is_some() as u32) << 1 | (g.globals.is_some() as u32) << 2)
            | ((g.admit.is_some() as u32) << 3 | (g.upgrade.is_some() as u32) << 4)
            | ((g.level.is_some() as u32) << 5 | (g.zones.is_some() as u32) << 6);
        let movement = if g.new_move.is_some() { 256 } else { (g.move_avatar.is_some() as u32) << 7 };
        let crate::Game { name, version, max_players, reckoning, interest, public_options, upgrades_from, .. } = g;
        let features = if CLIENT { movement } else { movement | server };
        Self { features, name, version, max_players, reckoning, interest, public_options, upgrades_from }
    }

    fn write(&self, w: &mut Writer) {
        w.put(&[1, self.features]);
        w.put(&[self.name, self.version]);
        w.put(&self.max_players);
        w.put(&self.reckoning);
        w.put(&self.interest);
        w.put(&[self.public_options, self.upgrades_from]);
    }
}
