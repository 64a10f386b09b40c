//! The thread that keeps the connection going, whatever the game's own thread is doing.

use std::io::ErrorKind;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use mio::{Events, Poll, Waker};

use super::udp::{Arrival, Udp};
use crate::connection::Machine;
use crate::error::{Code, Error, Result};
use crate::event::Event;
use crate::module::cache;
use crate::netcode::packet::MAX_PACKET;
use crate::session::ModuleRequest;
use crate::time::{Nanos, from_duration, to_duration};

pub struct Core {
    pub machine: Machine<Udp>,
    pub connected: bool,
    /// When the network thread will next wake by itself.
    wake_at: Nanos,
}

pub struct Shared {
    core: Mutex<Core>,
    waker: Waker,
    start: Instant,
    connect_timeout: Nanos,
    module_dir: Option<PathBuf>,
}

pub fn system_error(cause: impl std::fmt::Display) -> Error {
    Error::new(Code::Internal, format!("the system refused the client a resource: {cause}"))
}

impl Shared {
    pub fn new(machine: Machine<Udp>, waker: Waker, connect_timeout: Nanos, module_dir: Option<PathBuf>) -> Self {
        let core = Mutex::new(Core { machine, connected: false, wake_at: 0 });
        Self { core, waker, start: Instant::now(), connect_timeout, module_dir }
    }

    /// A panic ends the session, so what it has left behind is only read.
    pub fn lock(&self) -> MutexGuard<'_, Core> {
        self.core.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn now(&self) -> Nanos {
        from_duration(self.start.elapsed())
    }

    /// Calls a function with the machine, and then sends what that has made due.
    pub fn act<T>(&self, f: impl FnOnce(&mut Machine<Udp>, Nanos) -> T) -> Result<T> {
        let mut core = self.lock();
        let (result, next) = self.step(&mut core, f);
        if next < core.wake_at {
            core.wake_at = next;
            _ = self.waker.wake(); // it wakes by itself within 50 ms
        }
        result
    }

    /// Also returns when the network thread is next needed.
    fn step<T>(&self, core: &mut Core, f: impl FnOnce(&mut Machine<Udp>, Nanos) -> T) -> (Result<T>, Nanos) {
        let (m, now) = (&mut core.machine, self.now());
        m.sockets.now = now;
        let stepped = catch_unwind(AssertUnwindSafe(|| {
            let value = f(m, now);
            if now >= self.connect_timeout && !m.was_answered() {
                let why = "no node has answered: the cluster is down or out of reach, or does not accept the token";
                m.session.abandon(Error::new(Code::Unavailable, why));
            }
            (value, m.step(now).min(m.sockets.next_due()))
        }));
        let (result, next) = match stepped {
            Ok((value, next)) => (Ok(value), next),
            Err(cause) => {
                let error = Error::from_panic(&*cause);
                m.session.abandon(error.clone());
                (Err(error), now)
            }
        };
        if !core.connected && m.gateway.is_some() && !m.session.awaits_game() {
            core.connected = true;
            m.session.events.push(Event::Connected);
        }
        (result, if m.session.ended.is_some() { Nanos::MIN } else { next })
    }

    /// Runs until the session has ended, and its sockets are closed.
    pub fn run(self: Arc<Self>, mut poll: Poll) {
        let (mut events, mut buffer) = (Events::with_capacity(8), [0; MAX_PACKET + 1]);
        let mut loader: Option<JoinHandle<()>> = None;
        loop {
            // The lock is given up after each packet, so that a frame waits for one at most.
            let mut core = self.lock();
            let (more, next) = self.step(&mut core, |machine, now| {
                let arrival = machine.sockets.read(&mut buffer);
                match &arrival {
                    Some(Arrival::Packet(line, from, size)) => machine.receive(now, *line, *from, &mut buffer[..*size]),
                    Some(Arrival::Broken(line, cause)) => machine.break_line(*line, cause),
                    _ => {}
                }
                arrival.is_some()
            });
            let session = &mut core.machine.session;
            if session.ended.is_some() {
                break;
            }
            if loader.as_ref().is_none_or(JoinHandle::is_finished)
                && let Some(request) = session.take_module_request()
            {
                let shared = self.clone();
                match thread::Builder::new().name("tickmesh loader".into()).spawn(move || shared.load(request)) {
                    Ok(thread) => _ = loader.replace(thread).map(JoinHandle::join),
                    Err(cause) => session.abandon(system_error(cause)),
                }
            }
            core.wake_at = next;
            drop(core);
            if more != Ok(true)
                && let Err(cause) = poll.poll(&mut events, Some(to_duration(next - self.now())))
                && cause.kind() != ErrorKind::Interrupted
            {
                self.lock().machine.session.abandon(system_error(cause));
            }
        }
        _ = loader.map(JoinHandle::join);
    }

    fn load(&self, ModuleRequest { hash, fetched }: ModuleRequest) {
        let loaded = catch_unwind(|| cache::load(self.module_dir.as_deref(), &hash, fetched.as_deref()));
        let loaded = loaded.unwrap_or_else(|cause| Err(Error::from_panic(&*cause).message));
        _ = self.act(|machine, _| machine.session.module_loaded(hash, loaded));
    }
}
