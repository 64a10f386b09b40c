//! The client's two threads. One keeps the connection going, whatever the game's own thread is doing. The other loads
//! modules and simulates, without the lock, so that neither a frame nor a packet waits for a rollback.

use std::io::ErrorKind;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use mio::{Events, Poll, Waker};

use super::udp::{Arrival, Udp};
use crate::connection::Machine;
use crate::error::{Code, Error, Result};
use crate::event::Event;
use crate::module::cache;
use crate::netcode::packet::MAX_PACKET;
use crate::session::{ModuleRequest, Session};
use crate::simulation::runner::Runner;
use crate::time::{Nanos, SECOND, from_duration, to_duration};

pub struct Core {
    pub machine: Machine<Udp>,
    pub connected: bool,
    /// The session has ended, and the view has its last tick.
    pub finished: bool,
    /// When the network thread will next wake by itself.
    wake_at: Nanos,
}

pub struct Shared {
    core: Mutex<Core>,
    waker: Waker,
    work: Condvar,
    start: Instant,
    connect_timeout: Nanos,
    module_dir: Option<PathBuf>,
}

pub fn system_error(cause: impl std::fmt::Display) -> Error {
    Error::new(Code::Internal, format!("the system refused the client a resource: {cause}"))
}

impl Shared {
    pub fn new(machine: Machine<Udp>, waker: Waker, connect_timeout: Nanos, module_dir: Option<PathBuf>) -> Self {
        let core = Mutex::new(Core { machine, connected: false, finished: false, wake_at: 0 });
        Self { core, waker, work: Condvar::new(), start: Instant::now(), connect_timeout, module_dir }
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

    /// Calls a function with the session, and leaves all sending to the network thread.
    pub fn look(&self, f: impl FnOnce(&mut Session, Nanos)) -> MutexGuard<'_, Core> {
        let mut core = self.lock();
        let session = &mut core.machine.session;
        if let Err(cause) = catch_unwind(AssertUnwindSafe(|| f(session, self.now()))) {
            session.abandon(Error::from_panic(&*cause));
        }
        core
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
        if m.session.ended.is_some() || m.session.has_job() || m.session.has_module_request() {
            self.work.notify_one();
        }
        (result, if m.session.ended.is_some() { Nanos::MIN } else { next })
    }

    /// Runs until the session has ended, and its sockets are closed.
    pub fn run_network(&self, mut poll: Poll) {
        let (mut events, mut buffer) = (Events::with_capacity(8), [0; MAX_PACKET + 1]);
        loop {
            // The lock is given up after each packet, so that a frame need not wait for a whole burst.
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
            if core.machine.session.ended.is_some() {
                break;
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
    }

    /// Runs until the session has ended.
    pub fn run_game(&self) {
        if let Err(cause) = catch_unwind(AssertUnwindSafe(|| self.work_until_the_end())) {
            _ = self.act(|machine, _| machine.session.abandon(Error::from_panic(&*cause)));
        }
        self.lock().finished = true;
    }

    fn work_until_the_end(&self) {
        let mut runner = Runner::default();
        loop {
            let (mut core, now) = (self.lock(), self.now());
            let session = &mut core.machine.session;
            let end = session.ended.as_ref().map(|why| why.code);
            // The last ticks of a match are still to be drawn.
            if let Some(job) = matches!(end, None | Some(Code::Ended)).then(|| session.take_job(now)).flatten() {
                drop(core);
                let output = runner.run(job);
                _ = self.act(|machine, now| machine.session.finish_job(now, output));
            } else if end.is_some() {
                return;
            } else if let Some(ModuleRequest { hash, fetched }) = session.take_module_request() {
                drop(core);
                let loaded = cache::load(self.module_dir.as_deref(), &hash, fetched.as_deref());
                _ = self.act(|machine, _| machine.session.module_loaded(hash, loaded));
            } else {
                let wait = session.next_job_in(now).unwrap_or(SECOND);
                drop(self.work.wait_timeout(core, to_duration(wait)));
            }
        }
    }
}
