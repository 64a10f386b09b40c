//! The handle, and the checks that stand between C and the client.

use std::ffi::{CStr, c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, TryLockError};
use std::time::Duration;

use super::types::{EventBuffers, StepBuffers, Strings, TmLink, TmOptions, TmSetup, TmStep};
use crate::error::{Code, Error, Result};
use crate::{Client, Link, MoveFn, Options, Setup};

/// One player, or one spectator, in one match at a time.
pub struct TmClient(pub(super) Mutex<Handle>);

/// The client, and what each call has lent to its caller.
#[derive(Default)]
pub struct Handle {
    pub client: Option<Client>,
    pub closed: bool,
    pub message: Vec<u8>,
    pub event: EventBuffers,
    pub predicted: (Vec<StepBuffers>, Vec<TmStep>),
    pub details: Strings,
    pub waiting_for: Vec<u16>,
    pub setup: Arc<Setup>,
}

impl Handle {
    pub fn client(&mut self) -> Result<&mut Client> {
        let client = self.client.as_mut().filter(|_| !self.closed);
        client.ok_or_else(|| Error::new(Code::Closed, "the client is closed, or has not been connected"))
    }
}

/// It never waits, since a callback that calls its own client would wait for ever.
pub unsafe fn lock<'a>(client: *mut TmClient) -> Result<MutexGuard<'a, Handle>, Code> {
    match unsafe { client.as_ref() }.ok_or(Code::Null)?.0.try_lock() {
        Ok(handle) => Ok(handle),
        Err(TryLockError::Poisoned(handle)) => Ok(handle.into_inner()),
        Err(TryLockError::WouldBlock) => Err(Code::InUse),
    }
}

/// Runs one call of the interface, and keeps its error's message.
pub unsafe fn call(client: *mut TmClient, f: impl FnOnce(&mut Handle) -> Result<()>) -> Code {
    let mut handle = match unsafe { lock(client) } {
        Ok(handle) => handle,
        Err(code) => return code,
    };
    let result = catch_unwind(AssertUnwindSafe(|| f(&mut handle)));
    let Err(error) = result.unwrap_or_else(|cause| Err(Error::from_panic(&*cause))) else { return Code::Ok };
    handle.message = [error.message.as_bytes(), &[0]].concat();
    error.code
}

fn null(name: &str) -> Error {
    Error::new(Code::Null, format!("{name} is null"))
}

/// Stores a result. The pointer is checked first, so that nothing is lost to a null one.
pub unsafe fn store<T>(out: *mut T, name: &str, value: impl FnOnce() -> Result<T>) -> Result<()> {
    if out.is_null() {
        return Err(null(name));
    }
    unsafe { out.write(value()?) };
    Ok(())
}

pub unsafe fn slice<'a>(data: *const c_void, size: usize, name: &str) -> Result<&'a [u8]> {
    match size {
        0 => Ok(&[]),
        _ if data.is_null() => Err(null(name)),
        _ if size > isize::MAX as usize => Err(Error::invalid(format!("the size of {name} is negative"))),
        _ => Ok(unsafe { std::slice::from_raw_parts(data.cast(), size) }),
    }
}

unsafe fn string(text: *const c_char, name: &str) -> Result<Option<String>> {
    if text.is_null() {
        return Ok(None);
    }
    let text = unsafe { CStr::from_ptr(text) }.to_str().map_err(|_| Error::invalid(format!("{name} is not UTF-8")))?;
    Ok(Some(text.to_owned()).filter(|text| !text.is_empty()))
}

fn millis(count: u32) -> Duration {
    Duration::from_millis(count.into())
}

pub fn link(link: &TmLink) -> Link {
    Link { rtt: millis(link.rtt_ms), jitter: millis(link.jitter_ms), loss: link.loss }
}

pub unsafe fn options(o: &TmOptions) -> Result<Options> {
    let (game, version) = unsafe { (string(o.game, "game")?, string(o.version, "version")?) };
    // The client only carries the context from one call of tm_client_update to the next.
    let context = o.context.expose_provenance();
    let move_fn = o.move_avatar.map(|step| -> MoveFn {
        Box::new(move |avatar, extras, controls, setup| unsafe {
            step(std::ptr::with_exposed_provenance_mut(context), avatar, extras, controls, &TmSetup::of(setup));
        })
    });
    Ok(Options {
        games: game.map(|game| (game, version.unwrap_or_default())).into_iter().collect(),
        move_fn,
        no_modules: o.no_modules,
        module_dir: unsafe { string(o.module_dir, "module_dir") }?.map(Into::into),
        relay_ticks: o.relay_ticks,
        rematch_wait: millis(o.rematch_wait_ms),
        connect_timeout: millis(o.connect_timeout_ms),
        link: link(&o.link),
    })
}
