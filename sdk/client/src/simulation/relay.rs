//! The bundled game `relay`, whose state is a running hash of the players' actions.

use xxhash_rust::xxh64::xxh64;

use super::world::{Fault, State, Stepped};
use crate::bytes::{put_sized, put_varint};
use crate::game::{NOBODY, Step};

const FORMAT: u8 = 1;

#[derive(Default)]
pub struct Relay {
    hash: u64,
}

impl State for Relay {
    fn step(&mut self, step: &Step) -> Result<Stepped, Fault> {
        let b = &mut self.hash.to_le_bytes().to_vec();
        put_varint(b, step.leaves.len() as u64);
        step.leaves.iter().for_each(|seat| put_varint(b, *seat));
        put_varint(b, step.joins.len() as u64);
        for join in &step.joins {
            put_varint(b, join.seat);
            [&join.player, &join.team, &join.data].iter().for_each(|bytes| put_sized(b, bytes));
        }
        put_varint(b, step.inputs.len() as u64);
        for input in &step.inputs {
            put_varint(b, input.seat);
            put_varint(b, input.controls.buttons);
            put_sized(b, input.controls.data());
        }
        for command in &step.commands {
            put_varint(b, command.seat);
            put_varint(b, command.key || command.seat == NOBODY);
            put_sized(b, &command.data);
        }
        self.hash = xxh64(b, 0);
        Ok(Stepped::default())
    }

    fn save(&mut self, out: &mut Vec<u8>) -> Result<(), Fault> {
        out.push(FORMAT);
        out.extend(self.hash.to_le_bytes());
        Ok(())
    }

    fn load(&mut self, saved: &[u8]) -> Result<(), Fault> {
        let hash = saved.strip_prefix(&[FORMAT]).and_then(|hash| hash.try_into().ok());
        self.hash = u64::from_le_bytes(hash.ok_or("the bytes are not a state of relay")?);
        Ok(())
    }
}
