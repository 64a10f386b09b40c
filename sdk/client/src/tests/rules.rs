//! What the Go client has no recording for.

use std::io::Write;

use prost::Message;
use sha2::{Digest, Sha256};

use crate::event::MAX_BACKLOG;
use crate::module::cache;
use crate::packing::parse_entries;
use crate::proto::{self, notice::Body};
use crate::session::zone::Config;
use crate::session::{Picture, Session, Settings};
use crate::simulation::Simulation;
use crate::simulation::relay::Relay;
use crate::{Code, Controls, Event, Fate};

/// A session of relay, and its gateway's end of the stream.
pub struct Rig {
    pub session: Session,
    offset: u64,
}

const START: &[u8] = &[0, 1, 0, 0, 0, 0, 0, 0, 0, 0];

/// A backend's command, so many ticks before the base.
fn command(back: u8, byte: u8) -> Vec<u8> {
    vec![back << 4 | 1, 0, 0, 1, byte]
}

impl Rig {
    pub fn new() -> Self {
        let mut session = Session::new(1, Settings { relay_ticks: true, use_modules: true, ..Settings::default() });
        session.open(0);
        Self { session, offset: 0 }
    }

    pub fn send(&mut self, update: proto::Update) {
        let data = update.encode_length_delimited_to_vec();
        let down = proto::Down { offset: self.offset, data, ..Default::default() };
        self.offset += down.data.len() as u64;
        self.session.receive(0, 1, &down.encode_to_vec()).unwrap();
    }

    /// Welcomes the player at a tick that some entries lead to.
    fn welcome(&mut self, epoch: u32, sealed: u32, entries: Vec<u8>, with_history: bool) {
        let (mut sim, mut snapshot) = (Simulation::new(Box::<Relay>::default(), 0), START.to_vec());
        sim.load(0, START).unwrap();
        parse_entries(sealed, &entries).unwrap().into_iter().for_each(|entry| sim.add(entry));
        sim.seal(sealed, |_, sealed| snapshot = sealed.to_vec()).unwrap();
        let spec = Some(proto::Spec { game: "relay".into(), game_version: "1".into(), ..Default::default() });
        let history = with_history.then_some(proto::History { from: 1, entries });
        let welcome = proto::Welcome { spec, epoch, shown: sealed, sealed, snapshot, history, ..Default::default() };
        let notice = Some(proto::Notice { body: Some(Body::Welcome(welcome)) });
        self.send(proto::Update { notice, ..Default::default() });
    }

    fn told(&mut self) -> String {
        let told = std::iter::from_fn(|| self.session.events.pop()).filter_map(|event| match event {
            Event::Setup => None,
            Event::Tick(step) => Some(format!("{}{:?}", step.tick, step.commands.first().map_or(&[][..], |c| &c.data))),
            other => Some(format!("{other:?}")),
        });
        told.collect::<Vec<_>>().join(" ")
    }
}

#[test]
fn a_game_over_relay_is_told_each_tick_once_unless_a_failover_undoes_it() {
    let mut rig = Rig::new();
    rig.welcome(1, 0, Vec::new(), false);
    rig.send(proto::Update { skipped: 2, entries: [command(2, 7), command(0, 8)].concat(), ..Default::default() });
    assert_eq!(rig.told(), "1[7] 2[] 3[8]");
    rig.welcome(1, 4, [command(3, 7), command(1, 8)].concat(), true);
    assert_eq!(rig.told(), "4[]");
    rig.welcome(2, 5, [command(4, 7), command(0, 8)].concat(), true);
    assert_eq!(rig.told(), "Rewind(2) 3[] 4[] 5[8]");
    rig.welcome(3, 9, command(0, 9), false);
    rig.send(proto::Update::default());
    assert_eq!(rig.told(), "Gap(9) 10[]");
}

#[test]
fn a_game_over_relay_is_given_the_steps_that_are_not_sealed() {
    let mut rig = Rig::new();
    rig.welcome(1, 0, Vec::new(), false);
    rig.send(proto::Update { skipped: 2, unsealed: 2, entries: command(1, 7), ..Default::default() });
    let mut picture = Picture::default();
    rig.session.draw(0, &mut picture);
    assert_eq!(rig.told(), "1[]");
    assert_eq!(picture.predicted.iter().map(|s| (s.tick, s.commands.len())).collect::<Vec<_>>(), [(2, 1), (3, 0)]);
}

#[test]
fn a_wrong_hash_is_reported_once() {
    let mut rig = Rig::new();
    rig.welcome(1, 0, Vec::new(), false);
    (0..2).for_each(|_| rig.send(proto::Update { hash: Some(1), ..Default::default() }));
    assert_eq!(rig.told(), "1[] Desync(1) 2[]");
}

#[test]
fn events_that_are_never_polled_end_the_session() {
    let mut rig = Rig::new();
    rig.welcome(1, 0, Vec::new(), false);
    (1..MAX_BACKLOG).for_each(|_| rig.send(proto::Update::default()));
    assert_eq!(rig.session.ended, None);
    rig.send(proto::Update::default());
    assert_eq!(rig.session.ended.map(|why| why.code), Some(Code::Overflow));
}

#[test]
fn a_refusal_keeps_its_reason_and_text_that_is_not_utf8() {
    for (reason, code, message) in [
        ("wrong_protocol", Code::WrongProtocol, "a\u{fffd}"),
        ("full", Code::Full, "a\u{fffd}"),
        ("novel", Code::Refused, "novel: a\u{fffd}"),
    ] {
        let mut rig = Rig::new();
        let refusal = proto::Refusal { reason: reason.into(), detail: b"a\xff".into(), ..Default::default() };
        let notice = Some(proto::Notice { body: Some(Body::Refusal(refusal)) });
        rig.send(proto::Update { notice, ..Default::default() });
        assert_eq!(rig.session.ended, Some(crate::Error::new(code, message)));
    }
}

#[test]
fn actions_have_limits_and_each_gets_one_outcome() {
    let mut s = Rig::new().session;
    assert_eq!(Controls::new(0, &[0; 65]).unwrap_err().code, Code::Invalid);
    assert_eq!(s.command(0, &[0; 1001], false).unwrap_err().code, Code::Invalid);
    (1..=3).for_each(|id| assert_eq!(s.input(0, Controls::new(0, &[id; 64]).unwrap()), Ok(id.into())));
    (4..=1026).for_each(|id| assert_eq!(s.command(0, &[0; 1000], false), Ok(id)));
    assert_eq!(s.command(0, &[], false).unwrap_err().code, Code::Busy);
    s.abandon(crate::Error::new(Code::Closed, ""));
    for action in 1..=1026 {
        assert_eq!(s.events.pop(), Some(Event::Outcome(crate::Outcome { action, fate: Fate::Ended, tick: 0 })));
    }
    assert_eq!(s.events.pop(), None);
}

#[test]
fn a_module_must_have_its_hash_and_be_valid() {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(b"\0asm\x01\0\0\0").unwrap();
    let (compressed, hash) = (gzip.finish().unwrap(), Sha256::digest(b"\0asm\x01\0\0\0"));
    let fault = |hash: &[u8], fetched: &[u8]| cache::load(None, hash, Some(fetched)).err().unwrap();
    assert!(fault(&[0; 32], &compressed).contains("hash"));
    assert!(fault(&hash, &compressed[..12]).contains("damaged"));
    assert!(fault(&hash, &compressed).contains("cannot be instantiated"));
}

#[test]
fn a_module_is_fetched_through_a_zone_that_needs_none_and_afresh_if_a_gateway_offers_another() {
    let mut rig = Rig::new();
    let notice = |body| proto::Update { notice: Some(proto::Notice { body: Some(body) }), ..Default::default() };
    let welcome = |visit, hash: &str| {
        let spec = Some(proto::Spec { client_hash: hash.into(), ..Default::default() });
        notice(Body::Welcome(proto::Welcome { spec, epoch: 1, visit, ..Default::default() }))
    };
    for hash in ["a", "b"] {
        rig.send(welcome(0, hash));
        let request = rig.session.take_module_request().unwrap();
        assert_eq!((&request.hash[..], request.fetched), (hash.as_bytes(), None));
        rig.session.module_loaded(request.hash, Ok(None));
    }
    rig.send(welcome(1, ""));
    rig.send(notice(Body::Module(proto::ModuleChunk { hash: "b".into(), data: vec![7], last: true })));
    assert_eq!(rig.session.take_module_request().unwrap().fetched, Some(vec![7]));
}

#[test]
fn a_zone_without_a_view_does_not_show_the_last_ones_entities() {
    for (client_hash, entities) in [("", 0), ("still loading", 1)] {
        let (mut rig, mut picture) = (Rig::new(), Picture::default());
        rig.session.view.newest.push(Default::default());
        let spec = Some(proto::Spec { client_hash: client_hash.into(), ..Default::default() });
        let body = Some(Body::Welcome(proto::Welcome { spec, epoch: 1, visit: 1, ..Default::default() }));
        rig.send(proto::Update { notice: Some(proto::Notice { body }), ..Default::default() });
        rig.session.draw(0, &mut picture);
        assert_eq!(picture.entities.len(), entities);
    }
}

#[test]
fn a_match_without_a_mode_is_in_timewarp() {
    assert!(Config::of(&proto::Spec::default()).unwrap().rolls_back);
}

#[test]
fn a_state_that_does_not_load_ends_the_session() {
    let mut rig = Rig::new();
    let spec = Some(proto::Spec { game: "relay".into(), game_version: "1".into(), ..Default::default() });
    let body = Some(Body::Welcome(proto::Welcome { spec, epoch: 1, snapshot: vec![0, 9], ..Default::default() }));
    rig.send(proto::Update { notice: Some(proto::Notice { body }), ..Default::default() });
    assert_eq!(rig.session.ended.map(|why| why.code), Some(Code::GameFailed));
}
