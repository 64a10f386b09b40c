//! Each encoding and estimate is the Go client's.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{base64, bytes, int, rows};
use crate::clock::{Estimator, Sample, Slew};
use crate::connection::compact::Unpacker;
use crate::game::{Entity, Extras, Join, trimmed};
use crate::packing::{Body, Entry, parse_entries, put_action};
use crate::replicate::{Receiver, Unusable};
use crate::simulation::Simulation;
use crate::simulation::relay::Relay;
use crate::stream::Stream;
use crate::time::{MS, from_micros};

fn entry_row(e: &Entry) -> Value {
    let (mut key, mut rewind, mut reason, mut buttons, mut ticket) = (false, 0, 0, 0, 0);
    let mut join = Join { data: e.body.data().to_vec(), ..Join::default() };
    let kind = match &e.body {
        Body::Input(controls) => (0, buttons = controls.buttons).0,
        Body::Command { key: k, rewind: r, .. } => (1, (key, rewind) = (*k, *r)).0,
        Body::Dropped(r) => (2, reason = *r).0,
        Body::Join { ticket: t, join: j, .. } => (3, (ticket, join) = (*t, (**j).clone())).0,
        Body::Leave => 4,
        Body::Absent => 5,
        Body::Present => 6,
        Body::Disconnect => 7,
        Body::Reconnect => 8,
        Body::End => 9,
    };
    let [player, team, data] = [&join.player, &join.team, &join.data].map(|bytes| base64(bytes));
    json!([e.tick, e.seat, kind, key, rewind, reason, buttons, ticket, player, team, data])
}

#[test]
fn entries_and_actions_are_packed_as_in_go() {
    for row in rows("packing") {
        let entries = parse_entries(int(&row["base"]) as u32, &bytes(&row["packed"]));
        assert_eq!(json!(entries.as_ref().map(|all| all.iter().map(entry_row).collect::<Vec<_>>())), row["entries"]);
        if row["action"].is_string() {
            let mut packed = Vec::new();
            put_action(&mut packed, &entries.unwrap()[0].body, from_micros(int(&row["age"])));
            assert_eq!(packed, bytes(&row["action"]));
        }
    }
}

#[test]
fn the_stream_is_put_together_as_in_go() {
    let mut stream = Stream::default();
    for row in rows("stream") {
        stream.add(int(&row["offset"]) as u64, &bytes(&row["data"]));
        let messages: Vec<_> = std::iter::from_fn(|| stream.next_message().unwrap().map(base64)).collect();
        assert_eq!(json!([messages, stream.ack()]), json!([row["messages"], [row["received"], row["runs"]]]));
    }
}

#[test]
fn the_clock_is_estimated_as_in_go_to_the_nanosecond() {
    let (mut clock, mut slew) = (Estimator::default(), Slew::default());
    for row in rows("clock") {
        let [sent, received, replied, returned] = [0, 1, 2, 3].map(|i| int(&row[i]));
        clock.add(Sample { sent, received, replied, returned });
        let now = returned + 9 * MS;
        let (remote, settled) = (clock.remote(now), clock.is_settled());
        let slewed = slew.at(now, remote);
        assert_eq!(
            json!([sent, received, replied, returned, remote, slewed, clock.rtt, clock.uncertainty, settled]),
            row
        );
    }
}

fn entity_row(e: &Entity) -> Value {
    let Entity { id, kind, owner, pos: p, vel: v, acc: a, angle, teleports, avatar, fields } = e;
    json!([id, kind, owner, p.x, p.y, p.z, v.x, v.y, v.z, a.x, a.y, a.z, angle, teleports, avatar, fields])
}

fn follow_updates(name: &str) -> BTreeSet<&'static str> {
    let (mut receiver, mut results) = (Receiver::default(), BTreeSet::new());
    for row in rows(name) {
        let (result, tick, table) = match receiver.decode(&bytes(&row["update"])) {
            Ok((tick, table)) => ("applied", tick, table),
            Err(Unusable::Stale) => ("stale", 0, Vec::new()),
            Err(Unusable::Mismatch(tick)) => ("mismatch", tick, Vec::new()),
            Err(Unusable::Malformed) => ("malformed", 0, Vec::new()),
        };
        results.insert(result);
        let got = json!([result, tick, table.len(), receiver.ack.to_string()]);
        assert_eq!(got, json!([row["result"], row["tick"], row["count"], row["ack"]]));
        if row["entities"].is_array() {
            assert_eq!(table.iter().map(|object| entity_row(&object.entity)).collect::<Value>(), row["entities"]);
        }
        if row["extras"].is_array() {
            let globals = receiver.globals();
            let first = Extras { more: globals.fields, text: globals.text, ..Extras::default() };
            let all = [first].into_iter().chain(table.iter().map(|o| o.extras.as_deref().copied().unwrap_or_default()));
            let got = all.map(|x| json!([trimmed(&x.more), trimmed(&x.private), base64(x.text.as_bytes())]));
            assert_eq!(got.collect::<Value>(), row["extras"]);
        }
    }
    results
}

#[test]
fn updates_of_entities_are_applied_hashed_and_acknowledged_as_in_go() {
    assert_eq!(follow_updates("replication").len(), 4);
    assert!(follow_updates("extras").contains("applied"));
}

/// With a lead, each tick is first run without its entries, and so is rolled back.
#[test]
fn a_history_of_relay_has_the_zones_hashes_with_and_without_rollback() {
    let rows = rows("relay");
    for lead in [0, 3] {
        let (mut sim, mut undone) = (Simulation::new(Box::<Relay>::default(), 0), 0);
        sim.load(0, &bytes(&rows[0]["snapshot"])).unwrap();
        for (tick, row) in (1..).zip(&rows[1..]) {
            undone += sim.run(tick - 1 + lead).unwrap();
            parse_entries(tick, &bytes(&row["entries"])).unwrap().into_iter().for_each(|entry| sim.add(entry));
            sim.seal(tick, |_, _| {}).unwrap();
            assert_eq!(i64::from(sim.hash()), int(&row["hash"]), "tick {tick}");
        }
        assert_eq!(undone > 0, lead > 0);
    }
}

#[test]
fn compact_payloads_are_restored_as_in_go() {
    let mut unpacker = Unpacker::default();
    for row in rows("compact") {
        if row["fresh"] == true {
            unpacker = Unpacker::default();
        }
        let packed = bytes(&row["packed"]);
        let payload = unpacker.unpack(&packed);
        assert_eq!(json!(payload.as_deref().map(base64)), row["payload"]);
        if payload.is_some() {
            assert_eq!(unpacker.up(&[8, 1]), bytes(&row["up"]));
        }
    }
}
