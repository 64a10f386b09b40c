//! Lets each key event through once, though it may come on two connections, or from two zones.

use std::collections::BTreeMap;

use super::{ConnId, Session};
use crate::event::{Event, GameEvent};
use crate::proto;

const MAX_ZONES: usize = 64;

#[derive(Default)]
pub struct KeyEvents {
    /// The number of the last one, by zone.
    pub last: BTreeMap<Vec<u8>, u64>,
    /// In the order of `Hello.heard`, once a gateway has named them.
    zones: Vec<Vec<u8>>,
}

impl KeyEvents {
    pub fn last_of(&self, zone: &[u8]) -> u64 {
        self.last.get(zone).copied().unwrap_or(0)
    }

    /// Reports whether the number is new.
    pub fn advance(&mut self, zone: &[u8], seq: u64) -> bool {
        let fresh = seq > self.last_of(zone);
        if fresh {
            self.last.insert(zone.to_vec(), seq);
        }
        fresh
    }

    pub fn heard(&self) -> Vec<u64> {
        self.zones.iter().map(|zone| self.last_of(zone)).collect()
    }
}

impl Session {
    /// Passes events on. Those that name no zone are of the one given.
    pub(super) fn take_events(&mut self, zone: &[u8], events: Vec<proto::Event>) {
        for mut event in events {
            if self.key_events.last.len() > MAX_ZONES + 1 {
                return; // no honest gateway names more
            }
            if event.zone.is_empty() {
                event.zone = zone.to_vec();
            }
            if event.seq == 0 || self.key_events.advance(&event.zone, event.seq) {
                self.events.push(Event::Game(GameEvent::from_wire(event)));
            }
        }
    }

    /// Takes the key events of zones that the player was not in. Those of a superseded connection would leave a gap,
    /// since its frames are ignored.
    pub(super) fn take_relayed(&mut self, id: ConnId, relayed: proto::Relayed) {
        if self.is_superseded(id) || self.zone.closing {
            return;
        }
        let proto::Relayed { events, zones, heard } = relayed;
        if self.key_events.zones.is_empty() && zones.len() <= MAX_ZONES && zones.len() == heard.len() {
            for (zone, seq) in zones.iter().zip(heard) {
                self.key_events.advance(zone, seq);
            }
            self.key_events.zones = zones;
        }
        self.take_events(&[], events);
    }
}
