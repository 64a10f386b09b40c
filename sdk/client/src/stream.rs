//! The player's end of the reliable stream.

use std::collections::BTreeMap;

use crate::bytes::Reader;
use crate::error::{Error, Result};

/// How many bytes beyond a gap are kept, and in how many pieces.
const WINDOW: u64 = 256 << 10;
const MAX_AHEAD: usize = 4096;
/// How many gaps an acknowledgement describes.
const MAX_RUNS: usize = 16;
const MAX_MESSAGE: u64 = 8 << 20;
const MAX_VARINT: usize = 10;

#[derive(Default)]
pub struct Stream {
    received: u64,
    /// In order. What is before `read` has been returned.
    data: Vec<u8>,
    read: usize,
    ahead: BTreeMap<u64, Vec<u8>>,
}

impl Stream {
    /// Takes a piece, in any order and any number of times.
    pub fn add(&mut self, offset: u64, data: &[u8]) {
        if offset > self.received {
            let room = offset < self.received + WINDOW && self.ahead.len() < MAX_AHEAD;
            if self.ahead.get(&offset).map_or(room && !data.is_empty(), |known| data.len() > known.len()) {
                self.ahead.insert(offset, data.to_vec());
            }
            return;
        }
        self.data.drain(..std::mem::take(&mut self.read));
        if self.data.is_empty() {
            self.data.shrink_to(WINDOW as usize);
        }
        self.extend(offset, data);
        while let Some(piece) = self.ahead.first_entry().filter(|piece| *piece.key() <= self.received) {
            let (offset, data) = piece.remove_entry();
            self.extend(offset, &data);
        }
    }

    fn extend(&mut self, offset: u64, data: &[u8]) {
        let end = offset + data.len() as u64;
        if end > self.received {
            self.data.extend_from_slice(&data[(self.received - offset) as usize..]);
            self.received = end;
        }
    }

    /// Returns the next message, if all of it has come.
    pub fn next_message(&mut self) -> Result<Option<&[u8]>> {
        let rest = &self.data[self.read..];
        if rest.len() < MAX_VARINT && rest.iter().all(|byte| *byte >= 0x80) {
            return Ok(None);
        }
        let mut r = Reader(rest);
        let size = r.varint(MAX_MESSAGE).ok_or_else(|| Error::invalid("a message of the stream is over the limit"))?;
        let message = r.take(size as usize);
        if message.is_some() {
            self.read += rest.len() - r.0.len();
        }
        Ok(message)
    }

    pub fn has_gap(&self) -> bool {
        !self.ahead.is_empty()
    }

    /// Returns how much has arrived without a gap, and the lengths of the missing and arrived runs beyond it.
    pub fn ack(&self) -> (u64, Vec<u32>) {
        let (mut end, mut runs) = (self.received, Vec::new());
        for (&offset, data) in &self.ahead {
            if offset > end {
                if runs.len() == 2 * MAX_RUNS {
                    break;
                }
                runs.extend([(offset - end) as u32, 0]);
                end = offset;
            }
            let to = end.max(offset + data.len() as u64);
            if let Some(run) = runs.last_mut() {
                *run += (to - end) as u32;
            }
            end = to;
        }
        (self.received, runs)
    }
}
