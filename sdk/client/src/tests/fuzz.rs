//! Damages recorded input at random, and expects no panic. `TICKMESH_FUZZ` sets the rounds, and each has its own seed.

use super::recordings::{Replayer, SESSIONS, dial, step};
use super::{bytes, rows};
use crate::bytes::Reader;
use crate::connection::compact::Unpacker;
use crate::module::abi;
use crate::netcode::packet::{Channel, KINDS, MAX_PACKET, MAX_PAYLOAD, Sealed, Window};
use crate::netcode::token::Token;
use crate::packing::parse_entries;
use crate::replicate::Receiver;

struct Dice(u64);

impl Dice {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = xxhash_rust::xxh64::xxh64(&self.0.to_le_bytes(), 0);
        self.0 as usize % limit.max(1)
    }

    fn damage(&mut self, mut bytes: Vec<u8>) -> Vec<u8> {
        for _ in 0..=self.below(3) {
            let (at, byte) = (self.below(bytes.len()), [0, 1, 0x7f, 0x80, 0xff, self.below(256) as u8][self.below(6)]);
            match self.below(8) {
                _ if bytes.is_empty() => bytes.push(byte),
                0 => bytes.truncate(at),
                1 => _ = bytes.splice(at..at, vec![byte; 1 + self.below(10)]),
                2 => bytes[at..].iter_mut().take(1 + self.below(10)).for_each(|b| *b = byte),
                3 | 4 => bytes[at] = byte,
                _ => bytes[at] ^= 1 << self.below(8),
            }
        }
        bytes
    }
}

fn fuzz(round: impl Fn(&mut Dice)) {
    for seed in 0..std::env::var("TICKMESH_FUZZ").map_or(10, |rounds| rounds.parse().unwrap()) {
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| round(&mut Dice(seed))));
        assert!(result.is_ok(), "the seed is {seed}");
    }
}

#[test]
fn a_damaged_packet_changes_nothing() {
    let calls = rows("connection");
    fuzz(|dice| {
        let mut machine = dial(&calls[0]);
        for call in &calls[1..300] {
            let mut packet = bytes(&call["data"]);
            let mut damaged = dice.damage(packet.clone());
            if let Some(from) = call["from"].as_str().filter(|_| damaged != packet) {
                let (at, line) = (super::int(&call["at"]), super::int(&call["line"]) as u64);
                machine.receive(at, line, from.parse().unwrap(), &mut damaged);
            }
            assert_eq!(step(&mut machine, call, &mut packet), call["result"][0]);
        }
    });
}

#[test]
fn a_packet_opens_once_and_only_whole() {
    fuzz(|dice| {
        let (channel, mut window) = (Channel::new(&[7; 32]), Window::default());
        for shift in 0..64 {
            let (kind, size) = (KINDS[dice.below(6)], [0, 1, 8, 308, 1200][dice.below(5)]);
            let packet = channel.seal(&mut [0; MAX_PACKET], kind, 1 << shift, &vec![9; size]).to_vec();
            let mut open = |mut packet: Vec<u8>| Some(channel.open(Sealed::split(&mut packet)?, &mut window)?.len());
            assert_eq!(
                Some(dice.damage(packet.clone())).filter(|damaged| *damaged != packet).and_then(&mut open),
                None
            );
            assert_eq!(open(packet.clone()), kind.fits(size).then_some(size));
            assert!(kind < KINDS[3] || open(packet).is_none());
        }
    });
}

#[test]
fn a_session_survives_damaged_payloads() {
    let sessions = SESSIONS.map(rows);
    fuzz(|dice| {
        let (mut replayer, one_in) = (Replayer::new(), 2 + dice.below(40));
        for call in &sessions[dice.below(sessions.len())] {
            let data = bytes(&call["data"]);
            let is_damaged = call["op"] == "receive" && dice.below(one_in) == 0;
            _ = replayer.call(call, &if is_damaged { dice.damage(data) } else { data });
        }
    });
}

#[test]
fn a_damaged_compact_payload_stays_within_the_limit() {
    let rows = rows("compact");
    fuzz(|dice| {
        let mut unpacker = Unpacker::default();
        for packed in rows.iter().map(|row| bytes(&row["packed"])) {
            let damaged = dice.damage(packed.clone());
            assert!(unpacker.unpack(&damaged).is_none_or(|payload| payload.len() <= MAX_PAYLOAD || payload == damaged));
            unpacker.unpack(&packed);
        }
    });
}

#[test]
fn the_other_parsers_survive_damage() {
    let (token, packed, updates) = (bytes(&rows("connection")[0]["data"]), rows("packing"), rows("extras"));
    fuzz(|dice| {
        let mut receiver = Receiver::default();
        for (row, update) in packed.iter().zip(&updates) {
            let mut damaged = dice.damage(token[1080..1200].to_vec());
            damaged.resize(120, 0);
            _ = Token::parse(&[&token[..1080], &damaged, &token[1200..]].concat());
            parse_entries(1000, &dice.damage(bytes(&row["packed"])));
            _ = receiver.decode(&dice.damage(bytes(&update["update"])));
            _ = receiver.decode(&bytes(&update["update"]));
            let reply = dice.damage([&[1][..], &[0; 400]].concat());
            abi::read_view(&mut Reader(&reply), 0);
            abi::read_outcome(&mut Reader(&reply), 0);
            abi::read_globals(&mut Reader(&reply));
            abi::read_description(&mut Reader(&reply));
        }
    });
}
