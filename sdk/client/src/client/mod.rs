//! The client that a game uses: the core, with sockets and threads.

mod driver;
pub mod info;
pub mod udp;

use std::path::PathBuf;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, UNIX_EPOCH};

use base64::Engine;
use mio::{Poll, Waker};

use self::driver::{Shared, system_error};
use self::info::{Details, Status};
use self::udp::{Link, Udp};
use crate::connection::Machine;
use crate::error::{Code, Error, Result};
use crate::event::Event;
use crate::ffi::floats;
use crate::game::{Controls, Extras, Globals, MoveFn, Setup, Step};
use crate::netcode::token::{TOKEN_SIZE, Token};
use crate::render::pose::Drawn;
use crate::session::{Picture, Session, Settings};
use crate::time::from_duration;

const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REMATCH_WAIT: Duration = Duration::from_secs(600);
/// They must fit the first packet.
const MAX_GAMES: usize = 4;
const MAX_GAME_NAME: usize = 64;

/// Configures a client. The default can join any match, and predicts with the module that the match offers.
#[derive(Default)]
pub struct Options {
    /// The names and versions of up to 4 games that the client can play. If there are any, other matches refuse it.
    pub games: Vec<(String, String)>,
    /// Predicts the avatar under state replication, in place of the module. Only [`Client::update`] calls it.
    pub move_fn: Option<MoveFn>,
    /// Keeps the client from fetching and running a module.
    pub no_modules: bool,
    /// The folder in which the last 16 modules are kept. Without one, each client fetches its module.
    pub module_dir: Option<PathBuf>,
    /// Asks for [`Event::Tick`] in a match of `relay`.
    pub relay_ticks: bool,
    /// How long the client waits for a rematch after the end, at most 10 minutes.
    pub rematch_wait: Duration,
    /// How long the client waits for the first answer of a node. Zero means 10 s.
    pub connect_timeout: Duration,
    /// A simulated bad link.
    pub link: Link,
}

/// One player, or one spectator, in one match. No method waits for the network. A thread of the client keeps it
/// connected, so a game may stop calling it for a while. Dropping it closes it.
pub struct Client {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
    picture: Picture,
    setup: Arc<Setup>,
    /// The tick of `relay` that the polled events have brought the game to.
    polled_tick: u32,
    /// An update has seen the end, and has left the game a frame in which to poll the last events.
    saw_end: bool,
}

fn parse_token(token: &[u8]) -> Result<Token> {
    let text = Some(token).filter(|token| token.len() != TOKEN_SIZE);
    let decoded = text.and_then(|text| base64::prelude::BASE64_STANDARD.decode(text.trim_ascii()).ok());
    Token::parse(decoded.as_deref().unwrap_or(token))
}

pub(crate) fn spawn<T: Send + 'static>(name: &str, run: impl FnOnce() -> T + Send + 'static) -> Result<JoinHandle<T>> {
    let start = || {
        floats::use_default_mode();
        run()
    };
    thread::Builder::new().name(name.into()).spawn(start).map_err(system_error)
}

impl Client {
    /// Begins to connect, with a token from `match.join` or `match.watch`: its bytes, or their base64.
    pub fn connect(token: &[u8], options: Options) -> Result<Self, Error> {
        let Options { games, move_fn, no_modules, module_dir, relay_ticks, rematch_wait, connect_timeout, link } =
            options;
        if rematch_wait > MAX_REMATCH_WAIT {
            return Err(Error::invalid("the wait for a rematch is over 10 minutes"));
        }
        if games.len() > MAX_GAMES || games.iter().any(|(name, version)| name.len().max(version.len()) > MAX_GAME_NAME)
        {
            return Err(Error::invalid("a client names up to 4 games, with up to 64 bytes in a name or a version"));
        }
        let (token, link) = (parse_token(token)?, link.check()?);
        let rematch_wait = from_duration(rematch_wait);
        let settings = Settings { games, move_fn, use_modules: !no_modules, relay_ticks, rematch_wait };
        let id = getrandom::u64().map_err(system_error)? | 1;

        let poll = Poll::new().map_err(system_error)?;
        let waker = Waker::new(poll.registry(), mio::Token(0)).map_err(system_error)?;
        let udp = Udp::new(poll.registry().try_clone().map_err(system_error)?, link, id);
        let wall = from_duration(UNIX_EPOCH.elapsed().unwrap_or_default());
        let machine = Machine::new(0, wall, token, Session::new(id, settings), udp)?;
        let timeout = if connect_timeout.is_zero() { DEFAULT_CONNECT_TIMEOUT } else { connect_timeout };
        let shared = Arc::new(Shared::new(machine, waker, from_duration(timeout), module_dir));
        let (picture, setup) = Default::default();
        let mut client = Self { shared, threads: Vec::new(), picture, setup, polled_tick: 0, saw_end: false };
        let (network, game) = (client.shared.clone(), client.shared.clone());
        client.threads.push(spawn("tickmesh", move || network.run_network(poll))?);
        client.threads.push(spawn("tickmesh game", move || game.run_game())?);
        Ok(client)
    }

    /// Brings the view, the globals and the setup up to this moment. Call it once in each frame.
    ///
    /// It fails once the client has ended, and says why. The first call after the end still succeeds, so that a
    /// game which polls after each update gets the last events.
    pub fn update(&mut self) -> Result<(), Error> {
        let core = self.shared.look(|session, now| {
            if !self.saw_end {
                session.draw(now, &mut self.picture);
                self.setup = session.view.setup.clone();
            }
        });
        match core.machine.session.ended.clone().filter(|_| core.finished) {
            Some(why) if std::mem::replace(&mut self.saw_end, true) => Err(why),
            _ => Ok(()),
        }
    }

    /// Takes the next event. Poll until there is none in each frame: a client ends when 16,384 are waiting.
    pub fn poll(&mut self) -> Option<Event> {
        let session = &mut self.shared.lock().machine.session;
        self.setup = session.view.setup.clone(); // it must not be older than the event that announces it
        let event = session.events.pop()?;
        match event {
            Event::Tick(Step { tick, .. }) | Event::Rewind(tick) | Event::Gap(tick) => self.polled_tick = tick,
            Event::Rematch => self.polled_tick = 0,
            _ => {}
        }
        Some(event)
    }

    /// In a match of `relay`, the steps from the last polled [`Event::Tick`] up to the last update, with the player's
    /// own actions where the zone is expected to put them. Run them on a copy of the game, and draw that.
    pub fn predicted(&self) -> &[Step] {
        let steps = &self.picture.predicted;
        steps.iter().position(|step| step.tick - 1 == self.polled_tick).map_or(&[], |first| &steps[first..])
    }

    /// The entities as of the last update, in rising order of id. The avatar is predicted, and the others are
    /// interpolated slightly in the past.
    pub fn view(&self) -> &[Drawn] {
        &self.picture.entities
    }

    /// Those of an entity in the view, unless they are empty.
    pub fn extras(&self, id: u32) -> Option<&Extras> {
        let i = self.view().binary_search_by_key(&id, |drawn| drawn.state.id).ok()?;
        self.picture.extras.get(i)?.as_deref()
    }

    /// The part of the view that belongs to no entity.
    pub fn globals(&self) -> &Globals {
        &self.picture.globals
    }

    /// The level and the public options of the player's zone.
    pub fn setup(&self) -> &Arc<Setup> {
        &self.setup
    }

    /// The client's current numbers.
    pub fn status(&self) -> Status {
        let mut core = self.shared.lock();
        core.status(self.shared.now())
    }

    /// The client's current names.
    pub fn details(&self) -> Details {
        self.shared.lock().details()
    }

    /// Sets the controls, which hold until they are set again. It returns the action's id, or 0 if nothing changed.
    pub fn input(&mut self, buttons: u32, data: &[u8]) -> Result<u64, Error> {
        let controls = Controls::new(buttons, data)?;
        self.shared.act(|machine, now| machine.session.input(now, controls))?
    }

    /// Sends a one-off action, and returns its id. It is executed once, or reported as dropped.
    pub fn command(&mut self, data: &[u8]) -> Result<u64, Error> {
        self.shared.act(|machine, now| machine.session.command(now, data, false))?
    }

    /// Sends a command that asks the game for a key event.
    pub fn key_command(&mut self, data: &[u8]) -> Result<u64, Error> {
        self.shared.act(|machine, now| machine.session.command(now, data, true))?
    }

    /// Ends the player's turn in a turn-based match. The tick runs once all players have done so.
    pub fn end_turn(&mut self) -> Result<(), Error> {
        self.shared.act(|machine, _| machine.session.check_acting().map(|()| machine.session.end_turn()))?
    }

    /// Gives up the seat after the pending actions. Once that is final, the client ends with [`Code::Removed`].
    pub fn leave(&mut self) {
        _ = self.shared.act(|machine, _| machine.session.leave());
    }

    /// Changes the simulated link.
    pub fn set_link(&mut self, link: Link) -> Result<(), Error> {
        self.shared.lock().machine.sockets.link = link.check()?;
        Ok(())
    }

    /// Ends the client at once, and waits for its threads. The seat is held for a minute. The outcomes of the pending
    /// actions can still be polled.
    pub fn close(&mut self) {
        _ = self.shared.act(|machine, _| machine.session.abandon(Error::new(Code::Closed, "the client was closed")));
        self.threads.drain(..).for_each(|thread| _ = thread.join());
        self.saw_end = true;
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.close();
    }
}
