//! One connection to a gateway. A session has two while it moves from one to another.

use std::mem::take;
use std::sync::Arc;

use prost::Message;

use super::Session;
use super::actions::MAX_REPORTS;
use super::pacer::Pacer;
use crate::clock::{Estimator, Sample};
use crate::error::{Error, Result};
use crate::netcode::packet::MAX_PAYLOAD;
use crate::packing::put_action;
use crate::proto::{self, Phase};
use crate::replicate::Receiver;
use crate::stream::Stream;
use crate::time::{MICROSECOND, MS, Nanos, SECOND, from_micros, span};

/// How many ticks' arrival one ping reports.
const MAX_LATE: u32 = 64;
const PROTOCOL_VERSION: u32 = 1;
/// A new connection pings with every packet for a while, to set its clock quickly, and then now and then.
const PING_FAST_FOR: Nanos = 3 * SECOND;
const PING_EVERY: Nanos = 250 * MS;
/// Enough for a round trip of seconds.
const PINGS_KEPT: usize = 256;
/// How many packets a backlog of actions is spread over.
const MAX_TRAIN: usize = 4;
/// The most that an action takes beside its data, and that `through` and the head of the actions take.
const ACTION_OVERHEAD: usize = 14;
const PACKET_OVERHEAD: usize = 16;

/// Connections are numbered as they are opened.
pub type ConnId = u64;

#[derive(Default)]
pub struct Conn {
    /// When the gateway was last heard, or else when the connection was opened.
    pub heard_at: Nanos,
    /// The gateway has turned the connection away.
    pub refused: bool,
    pub clock: Estimator,
    /// Of match time, on the gateway's clock.
    pub(super) origin: Nanos,
    /// The session's count of them when this connection was opened, or brought one.
    pub(super) rematches: u32,
    pub(super) welcomes: u32,
    /// What its gateway takes the client to have.
    pub(super) setup: Arc<proto::PublicSetup>,
    /// What has come of a module.
    pub(super) module: proto::ModuleChunk,
    pub(super) stream: Stream,
    pub(super) entities: Receiver,
    pub(super) pacer: Pacer,
    pub(super) through: Nanos,
    since: Nanos,
    answered: bool,
    closed: bool,
    ping_at: Nanos,
    /// In milliseconds, for the ticks since the last ping.
    late: Vec<u32>,
    late_tick: u32,
    ping_id: u32,
    pong_id: u32,
    /// When each was sent, by id.
    pings: Vec<Nanos>,
}

impl Conn {
    pub(super) fn match_time(&self, now: Nanos) -> Nanos {
        (self.clock.remote(now) - self.origin).clamp(-1 << 60, 1 << 60)
    }
}

fn malformed(what: &str, cause: prost::DecodeError) -> Error {
    Error::invalid(format!("the gateway sent a malformed {what}: {cause}"))
}

impl Session {
    pub fn open(&mut self, now: Nanos) -> ConnId {
        self.opened += 1;
        let conn = Conn {
            heard_at: now,
            since: now,
            rematches: self.counts.rematches,
            setup: self.view.public.clone(),
            pacer: Pacer::new(now),
            pings: vec![0; PINGS_KEPT],
            ..Conn::default()
        };
        self.conns.insert(self.opened, conn);
        self.opened
    }

    /// Says that a connection's id will not be used again. The session keeps what it needs of its clock.
    pub fn close(&mut self, id: ConnId) {
        self.conn_mut(id).closed = true;
        self.conns.retain(|id, conn| !conn.closed || [self.active, self.clock.earlier].contains(&Some(*id)));
    }

    pub fn conn(&self, id: ConnId) -> &Conn {
        &self.conns[&id]
    }

    pub(super) fn conn_mut(&mut self, id: ConnId) -> &mut Conn {
        self.conns.get_mut(&id).expect("the connection is open")
    }

    pub fn active_clock(&self) -> Option<&Estimator> {
        self.active.map(|id| &self.conn(id).clock)
    }

    /// Takes a payload. After an error the connection is of no further use.
    pub fn receive(&mut self, now: Nanos, id: ConnId, payload: &[u8]) -> Result<()> {
        if self.conn(id).rematches != self.counts.rematches {
            self.conn_mut(id).refused = true; // it was opened for the match before this one
            return Ok(());
        }
        let down = proto::Down::decode(payload).map_err(|e| malformed("payload", e))?;
        let conn = self.conn_mut(id);
        (conn.heard_at, conn.answered) = (now, true);
        conn.pacer.unacked += 1;
        conn.stream.add(down.offset, &down.data);
        if let Some(pong) = down.pong.filter(|pong| pong.id != 0) {
            self.pong(now, id, pong);
        }
        while self.ended.is_none() {
            let Some(message) = self.conn_mut(id).stream.next_message()? else {
                return if down.entities.is_empty() { Ok(()) } else { self.receive_entities(now, id, &down) };
            };
            let update = proto::Update::decode(message).map_err(|e| malformed("update", e))?;
            self.update(now, id, update)?;
            self.check_backlog();
        }
        Ok(())
    }

    fn pong(&mut self, now: Nanos, id: ConnId, pong: proto::Pong) {
        let is_active = self.active == Some(id);
        let is_current = is_active && pong.epoch == self.zone.epoch && pong.visit == self.zone.visit;
        let conn = self.conn_mut(id);
        if pong.id > conn.ping_id || conn.ping_id - pong.id >= PINGS_KEPT as u32 {
            return;
        }
        let (sent, received) = (conn.pings[pong.id as usize % PINGS_KEPT], from_micros(pong.arrived));
        // Early pings come so fast that one pong may do for two.
        if pong.id - 1 > conn.pong_id && sent - conn.since > 2 * PING_FAST_FOR {
            conn.pacer.note_loss(now);
        }
        conn.pong_id = conn.pong_id.max(pong.id);
        conn.clock.add(Sample { sent, received, replied: received + from_micros(pong.held), returned: now });
        if is_current {
            conn.origin = from_micros(pong.origin);
        }
        if is_active {
            self.actions.reports.retain(|report| report.ping.is_none_or(|ping| ping > pong.id));
        }
    }

    /// Sends every unconfirmed action, so that a lost packet costs no round trip.
    pub(super) fn transmit(&mut self, now: Nanos, id: ConnId, send: &mut dyn FnMut(&[u8])) {
        let (conn, q, is_active) = (self.conn(id), &self.actions, self.active == Some(id));
        let waiting = self.zone.phase() == Phase::Waiting;
        let (received, runs) = conn.stream.ack();
        let mut up = proto::Up {
            received,
            runs,
            entities_ack: conn.entities.ack,
            leave: q.leaving && (waiting || q.pending.len() == q.confirmed),
            hello: (!conn.answered).then(|| self.hello(conn)),
            ..Default::default()
        };
        // With nothing to acknowledge the payload would be empty, and no transport carries that.
        if now - conn.since < PING_FAST_FOR || now - conn.ping_at >= PING_EVERY || received == 0 {
            up.ping = Some(self.ping(now, id));
        }
        let starting = waiting || self.zone.spec.is_none();
        self.conn_mut(id).pacer.note_packet(now, starting);
        if is_active {
            (up.desync, up.fetch) = (self.replica.desync, self.modules.being_fetched());
        }
        let Some(stamp) = self.stamp(now).filter(|_| is_active) else { return send(&up.encode_to_vec()) };

        let (conn, q) = (self.conns.get_mut(&id).expect("the connection is open"), &mut self.actions);
        conn.pacer.schedule(now, stamp, q.has_unsent(), &self.zone.config, &conn.clock);
        let mut next = q.confirmed;
        for _ in 0..MAX_TRAIN {
            let mut up = std::mem::replace(&mut up, proto::Up { received, ..Default::default() });
            (up.epoch, up.visit, up.first) = (self.zone.epoch, self.zone.visit, q.seq(next));
            let mut size = up.encoded_len() + PACKET_OVERHEAD;
            let fitting = q.pending[next..].iter().take_while(|action| {
                size += ACTION_OVERHEAD + action.body.data().len();
                size <= MAX_PAYLOAD
            });
            let end = next + fitting.count();
            conn.through = q.pending.get(end).map_or(stamp, |left_out| left_out.sent);
            for action in &q.pending[next..end] {
                put_action(&mut up.actions, &action.body, conn.through - action.sent);
            }
            (up.through, next) = (conn.through / MICROSECOND, end);
            send(&up.encode_to_vec());
            if next == q.pending.len() {
                break;
            }
        }
        // What did not fit goes with later packets, in no more hurry.
        q.pending.iter_mut().for_each(|action| action.transmitted = true);
    }

    fn hello(&self, conn: &Conn) -> proto::Hello {
        let (games, spec) = (&self.settings.games, self.zone.spec.as_ref());
        let claim = |(name, version): &(String, String)| proto::GameVersion {
            name: name.clone().into(),
            version: version.clone().into(),
            follows_upgrades: games.iter().any(|(n, v)| n == name && v != version),
        };
        proto::Hello {
            version: PROTOCOL_VERSION,
            session: self.id,
            resumed: spec.is_some(),
            rematch_wait: self.settings.rematch_wait / MICROSECOND,
            nonce: spec.filter(|_| self.settings.rematch_wait > 0).map_or(0, |spec| spec.nonce),
            last_event: self.key_events.last_of(self.zone.name()),
            games: games.iter().map(claim).collect(),
            zone: self.zone.name().to_vec(),
            visit: self.zone.visit,
            history_from: self.ticks.history_from(),
            extras: true,
            setup_hash: conn.setup.hash,
            heard: self.key_events.heard(),
        }
    }

    fn ping(&mut self, now: Nanos, id: ConnId) -> proto::Ping {
        let (is_active, has_game) = (self.active == Some(id), self.modules.awaited.is_none());
        let view_delay = self.view.scene.as_ref().map_or(0, |scene| span(scene.delay.current));
        let (spares, mut reports) = (self.spares.len() as u32, take(&mut self.actions.reports));
        let conn = self.conn_mut(id);
        conn.ping_id += 1;
        (conn.pings[conn.ping_id as usize % PINGS_KEPT], conn.ping_at) = (now, now);
        let mut ping = proto::Ping {
            id: conn.ping_id,
            rtt: span(conn.clock.rtt),
            uncertainty: span(conn.clock.uncertainty),
            synchronized: conn.clock.is_settled() && has_game,
            spares,
            ..Default::default()
        };
        if is_active && conn.clock.is_ready() {
            (ping.late, ping.late_tick, ping.view_delay) = (take(&mut conn.late), conn.late_tick, view_delay);
            for report in reports.iter_mut().take(MAX_REPORTS) {
                report.ping.get_or_insert(ping.id);
                ping.seqs.push(report.seq);
                ping.took.push(span(report.took));
                ping.ages.push(span(now - report.issued));
                ping.now = conn.clock.remote(now) / MICROSECOND;
            }
        }
        self.actions.reports = reports;
        ping
    }

    /// Notes how late a tick of the others has come, and those that it stands in for.
    pub(super) fn arrived(&mut self, now: Nanos, id: ConnId, tick: u32) {
        let length = self.zone.config.tick;
        let conn = self.conn_mut(id);
        for t in conn.late_tick.max(tick.saturating_sub(MAX_LATE))..tick {
            conn.late.push(span(conn.match_time(now) - Nanos::from(t + 1) * length) / 1000);
        }
        conn.late.drain(..conn.late.len().saturating_sub(MAX_LATE as usize));
        conn.late_tick = tick;
    }
}
