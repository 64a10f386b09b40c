//! Replays the calls that the Go client was given, and expects its results, byte for byte.

use std::io;
use std::net::SocketAddr;

use serde_json::{Map, Value, json};
use xxhash_rust::xxh64::xxh64;

use super::{base64, bytes, int, rows};
use crate::connection::{LineId, Machine, Sockets};
use crate::netcode::token::Token;
use crate::session::{ConnId, Picture, Session, Settings};
use crate::{Code, Controls, Event, Fate};

pub const SESSIONS: [&str; 3] = ["session-timewarp", "session-bucket", "session-failover"];

pub struct Replayer {
    pub session: Session,
    conns: Vec<ConnId>,
}

impl Replayer {
    pub fn new() -> Self {
        let settings = Settings {
            games: vec![("arena".into(), "1".into())],
            // This is not how arena moves, so there is much to correct.
            move_fn: Some(Box::new(|e, _, controls, _| {
                e.pos.x = e.pos.x.wrapping_add(controls.buttons as i32 * 7);
                for byte in controls.data() {
                    e.pos.y = e.pos.y.wrapping_add((*byte).into());
                    e.angle = e.angle.wrapping_add(u16::from(*byte) * 9);
                }
            })),
            ..Settings::default()
        };
        Self { session: Session::new(77, settings), conns: Vec::new() }
    }

    /// Makes a call with some data, and returns its results as Go writes them.
    pub fn call(&mut self, call: &Value, data: &[u8]) -> Result<Value, crate::Error> {
        let (s, at, buttons) = (&mut self.session, int(&call["at"]), int(&call["buttons"]) as u32);
        let conn = self.conns.get(int(&call["link"]) as usize).copied().unwrap_or_default();
        let (mut result, mut number) = (Map::new(), 0);
        let mut note = |key: &str, item| result.entry(key).or_insert(json!([])).as_array_mut().unwrap().push(item);
        match call["op"].as_str().unwrap() {
            "open" => self.conns.push(s.open(at)),
            "receive" => s.receive(at, conn, data).map(|()| s.take_arrivals())?,
            "flush" => number = s.flush(at, conn, &mut |payload| note("sent", base64(payload).into())),
            "input" => number = s.input(at, Controls::new(buttons, data)?)? as i64,
            "command" => number = s.command(at, data, buttons != 0)? as i64,
            "leave" => s.leave(),
            "view" => {
                let mut picture = Picture::default();
                s.draw(at, &mut picture);
                for (i, e) in picture.entities.iter().enumerate() {
                    let (drawn, want) = ([e.state.id.into(), e.pos.x, e.pos.y, e.angle], &call["result"]["view"][i]);
                    let close = (0..4).all(|j| want[j].as_f64().is_some_and(|want| (drawn[j] - want).abs() < 0.001));
                    note("view", if close { want.clone() } else { json!(drawn) });
                }
                let corrections = s.view.scene.as_ref().map(|scene| scene.corrections).unwrap_or_default();
                for count in [s.counts.hashes_checked.into(), corrections.own, corrections.others] {
                    note("counts", count.into());
                }
            }
            op => panic!("the call {op} is unknown"),
        }
        while let Some(event) = s.events.pop() {
            match event {
                Event::Game(e) => note("events", json!([e.seq, e.tick, e.kind, e.seat])),
                Event::Outcome(o) if o.fate == Fate::Final => note("outcomes", json!([o.action, "final", o.tick])),
                Event::Outcome(o) if o.fate == Fate::Unknown => note("outcomes", json!([o.action, "unknown"])),
                Event::Outcome(o) => {
                    note("outcomes", json!([o.action, "dropped", format!("{:?}", o.fate).to_lowercase()]))
                }
                _ => {}
            }
        }
        result.extend((number != 0).then(|| ("number".into(), number.into())));
        result.extend(s.ended.as_ref().map(|why| ("refusal".into(), why.code.reason().into())));
        Ok(if result.is_empty() { Value::Null } else { result.into() })
    }
}

#[test]
fn recorded_sessions_send_the_go_clients_bytes_and_draw_its_picture() {
    for name in SESSIONS {
        let mut replayer = Replayer::new();
        for (line, call) in (1..).zip(rows(name)) {
            assert_eq!(replayer.call(&call, &bytes(&call["data"])), Ok(call["result"].clone()), "{name}:{line}");
        }
        assert!(replayer.session.zone.epoch >= 2, "{name}");
        assert_eq!(replayer.session.ended.map(|why| why.code), Some(Code::Removed), "{name}");
    }
}

/// Notes what is done to the sockets, as Go does.
#[derive(Default)]
pub struct Noted(Vec<String>);

impl Sockets for Noted {
    fn open(&mut self, line: LineId, _: &[SocketAddr]) -> io::Result<()> {
        self.0.push(format!("open {line}"));
        Ok(())
    }

    fn send(&mut self, line: LineId, to: SocketAddr, packet: &[u8]) {
        self.0.push(format!("{line} {to} {:x}", xxh64(packet, 0) as u32));
    }

    fn close(&mut self, line: LineId) {
        self.0.push(format!("close {line}"));
    }
}

pub fn dial(call: &Value) -> Machine<Noted> {
    let (token, session) = (Token::parse(&bytes(&call["data"])).unwrap(), Session::new(1, Settings::default()));
    Machine::new(int(&call["at"]), int(&call["wall"]), token, session, Noted::default()).unwrap()
}

/// Takes the call's packet, if it has one, and steps.
pub fn step(machine: &mut Machine<Noted>, call: &Value, packet: &mut [u8]) -> i64 {
    if let Some(from) = call["from"].as_str() {
        machine.receive(int(&call["at"]), int(&call["line"]) as u64, from.parse().unwrap(), packet);
    }
    machine.step(int(&call["at"]))
}

#[test]
fn a_recorded_connection_sends_the_go_clients_packets_through_every_reconnection() {
    let calls = rows("connection");
    let mut machine = dial(&calls[0]);
    for (line, call) in (2..).zip(&calls[1..]) {
        let next = step(&mut machine, call, &mut bytes(&call["data"]));
        let (did, reason) = (std::mem::take(&mut machine.sockets.0), machine.session.ended.as_ref());
        let reason = reason.and_then(|why| why.code.reason()).unwrap_or_default();
        let got = json!([next, did, machine.reconnects, machine.is_reconnecting(), reason]);
        assert_eq!(got, call["result"], "connection:{line}");
    }
    assert!(machine.reconnects >= 4 && machine.session.ended.is_some());
}
