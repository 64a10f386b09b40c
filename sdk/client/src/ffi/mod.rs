//! The C interface. The comments on its functions and types are those of the header, whose opening states what every
//! caller must keep to.

#![allow(clippy::missing_safety_doc)]

pub mod floats;
mod handle;
mod types;

use std::ffi::{c_char, c_void};
use std::ptr::{null, null_mut};

use self::handle::{TmClient, call, lock, slice, store};
use self::types::{StepBuffers, TmDetails, TmEvent, TmLink, TmOptions, TmSetup, TmStep};
use crate::{Client, Code, Drawn, Error, Extras, Globals, Options, Status};

/// Rises with every change of this header that needs a program to be compiled again.
pub const ABI_VERSION: u32 = 1;

/// Returns the library's `TM_CLIENT_ABI_VERSION`, to compare with the header's.
#[unsafe(no_mangle)]
pub extern "C" fn tm_client_abi_version() -> u32 {
    ABI_VERSION
}

/// Returns a client that is not connected. Free it with `tm_client_destroy`.
#[unsafe(no_mangle)]
pub extern "C" fn tm_client_create() -> *mut TmClient {
    Box::into_raw(Box::new(TmClient(Default::default())))
}

/// Closes and frees a client, and sets your pointer to null. No other thread may be using it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tm_client_destroy(client: *mut *mut TmClient) -> Code {
    let Some(client) = (unsafe { client.as_mut() }) else { return Code::Null };
    let code = unsafe { tm_client_close(*client) };
    if code == Code::Ok {
        drop(unsafe { Box::from_raw(std::mem::replace(client, null_mut())) });
    }
    code
}

/// Begins to connect, with a token from `match.join` or `match.watch`: its bytes, or their base64. `options` may be
/// null. It does not wait: `TM_EVENT_TYPE_CONNECTED` follows, or `tm_client_update` fails. It closes any earlier
/// connection.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tm_client_connect(
    client: *mut TmClient,
    token: *const c_void,
    size: usize,
    options: *const TmOptions,
) -> Code {
    unsafe {
        call(client, |handle| {
            (handle.client, handle.closed) = (None, false);
            let options = options.as_ref().map_or_else(|| Ok(Options::default()), |o| handle::options(o))?;
            handle.client = Some(Client::connect(slice(token, size, "token")?, options)?);
            Ok(())
        })
    }
}

/// Ends the connection at once, and waits for the client's threads. The seat is held for a minute. `tm_client_poll`
/// still gives the last events, and the other calls give `TM_CODE_CLOSED` until the next `tm_client_connect`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tm_client_close(client: *mut TmClient) -> Code {
    unsafe {
        call(client, |handle| {
            handle.closed = true;
            handle.client.iter_mut().for_each(Client::close);
            Ok(())
        })
    }
}

/// Explains the last call that failed on this client. The text is never null, and is valid until another call fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tm_client_message(client: *mut TmClient) -> *const c_char {
    match unsafe { lock(client) } {
        Ok(handle) if handle.message.is_empty() => c"".as_ptr(),
        Ok(handle) => handle.message.as_ptr().cast(),
        Err(Code::Null) => c"the client is null".as_ptr(),
        Err(_) => c"the client is in use by another call".as_ptr(),
    }
}

/// Brings the view and the globals up to this moment. Call it once in each frame.
///
/// It fails once the client has ended, and says why. The first call after the end still succeeds, so that a game which
/// polls after each update gets the last events.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tm_client_update(client: *mut TmClient) -> Code {
    unsafe { call(client, |handle| handle.client()?.update()) }
}

/// Takes the next event, or gives `TM_EVENT_TYPE_NONE`. Poll until then in each frame: a client ends when 16,384
/// events are waiting. What the event points to is valid until the next `tm_client_poll`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tm_client_poll(client: *mut TmClient, event: *mut TmEvent) -> Code {
    unsafe {
        call(client, |handle| {
            let polled = handle.client.as_mut().filter(|_| !event.is_null()).and_then(Client::poll);
            let is_last = polled.is_none();
            store(event, "event", || Ok(handle.event.lend(polled)))?;
            if is_last { handle.client().map(drop) } else { Ok(()) }
        })
    }
}

/// Gives the entities as of the last update, in rising order of id. The avatar is predicted, and the others are
/// interpolated slightly in the past. They are valid until the next `tm_client_update` or `tm_client_connect`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tm_client_view(client: *mut TmClient, entities: *mut *const Drawn, count: *mut usize) -> Code {
    unsafe {
        call(client, |handle| {
            store(count, "count", || Ok(0))?;
            store(entities, "entities", || Ok(null()))?;
            let view = handle.client()?.view();
            store(entities, "entities", || Ok(view.as_ptr()))?;
            store(count, "count", || Ok(view.len()))
        })
    }
}

/// In a match of `relay`, gives the steps from the last polled `TM_EVENT_TYPE_TICK` up to the last update, with the
/// player's own actions where the zone is expected to put them. Run them on a copy of your game, and draw that. They
/// are valid until the next `tm_client_predicted`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tm_client_predicted(
    client: *mut TmClient,
    steps: *mut *const TmStep,
    count: *mut usize,
) -> Code {
    unsafe {
        call(client, |handle| {
            store(count, "count", || Ok(0))?;
            store(steps, "steps", || Ok(null()))?;
            let buffers: Vec<StepBuffers> =
                handle.client()?.predicted().iter().map(|step| step.clone().into()).collect();
            let lent = buffers.iter().map(StepBuffers::lend).collect();
            handle.predicted = (buffers, lent);
            store(steps, "steps", || Ok(handle.predicted.1.as_ptr()))?;
            store(count, "count", || Ok(handle.predicted.1.len()))
        })
    }
}

/// Copies the extras of an entity in the view. They are zero if it has none, or is not in the view.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tm_client_extras(client: *mut TmClient, id: u32, extras: *mut Extras) -> Code {
    unsafe {
        call(client, |handle| store(extras, "extras", || Ok(handle.client()?.extras(id).copied().unwrap_or_default())))
    }
}

/// Copies the part of the view that belongs to no entity.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tm_client_globals(client: *mut TmClient, globals: *mut Globals) -> Code {
    unsafe { call(client, |handle| store(globals, "globals", || Ok(*handle.client()?.globals()))) }
}

/// Gives the level and the public options of the player's zone. They are valid until the next `tm_client_setup`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tm_client_setup(client: *mut TmClient, setup: *mut TmSetup) -> Code {
    unsafe {
        call(client, |handle| {
            store(setup, "setup", || {
                handle.setup = handle.client()?.setup().clone();
                Ok(TmSetup::of(&handle.setup))
            })
        })
    }
}

/// Copies the client's current numbers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tm_client_status(client: *mut TmClient, status: *mut Status) -> Code {
    unsafe { call(client, |handle| store(status, "status", || Ok(handle.client()?.status()))) }
}

/// Gives the client's current names. They are valid until the next `tm_client_details`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tm_client_details(client: *mut TmClient, details: *mut TmDetails) -> Code {
    unsafe {
        call(client, |handle| {
            store(details, "details", || {
                let (d, strings) = (handle.client()?.details(), &mut handle.details);
                strings.clear();
                handle.waiting_for = d.waiting_for;
                Ok(TmDetails {
                    match_id: strings.add(&d.match_id),
                    game: strings.add(&d.game),
                    version: strings.add(&d.version),
                    mode: strings.add(&d.mode),
                    team: strings.add(&d.team),
                    node: strings.add(&d.node),
                    gateway: strings.add(&d.gateway),
                    reason: strings.add(&d.reason),
                    detail: strings.add(&d.detail),
                    waiting_for: handle.waiting_for.as_ptr(),
                    waiting_for_count: handle.waiting_for.len(),
                })
            })
        })
    }
}

unsafe fn act(
    client: *mut TmClient,
    data: *const c_void,
    size: usize,
    action: *mut u64,
    issue: impl FnOnce(&mut Client, &[u8]) -> Result<u64, Error>,
) -> Code {
    unsafe {
        call(client, |handle| {
            let id = issue(handle.client()?, slice(data, size, "data")?)?;
            _ = store(action, "action", || Ok(id)); // the caller need not want it
            Ok(())
        })
    }
}

/// Sets the controls, which hold until they are set again. Call it as often as you like: only changes are sent.
/// `action` may be null, and gets the action's id, or 0 if nothing changed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tm_client_input(
    client: *mut TmClient,
    buttons: u32,
    data: *const c_void,
    size: usize,
    action: *mut u64,
) -> Code {
    unsafe { act(client, data, size, action, |client, data| client.input(buttons, data)) }
}

/// Sends a one-off action. It is executed once, or reported as dropped. `action` may be null, and gets its id.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tm_client_command(
    client: *mut TmClient,
    data: *const c_void,
    size: usize,
    action: *mut u64,
) -> Code {
    unsafe { act(client, data, size, action, Client::command) }
}

/// Sends a command that asks the game for a key event.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tm_client_key_command(
    client: *mut TmClient,
    data: *const c_void,
    size: usize,
    action: *mut u64,
) -> Code {
    unsafe { act(client, data, size, action, Client::key_command) }
}

/// Ends the player's turn in a turn-based match. The tick runs once all players have done so.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tm_client_end_turn(client: *mut TmClient) -> Code {
    unsafe { call(client, |handle| handle.client()?.end_turn()) }
}

/// Gives up the seat after the pending actions. Once that is final, `tm_client_update` gives `TM_CODE_REMOVED`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tm_client_leave(client: *mut TmClient) -> Code {
    unsafe { call(client, |handle| handle.client().map(Client::leave)) }
}

/// Changes the simulated link.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tm_client_set_link(client: *mut TmClient, link: TmLink) -> Code {
    unsafe { call(client, |handle| handle.client()?.set_link(handle::link(&link))) }
}
