//! Reads a string of bits, each byte from its lowest.

/// Bounds the numbers in Exp-Golomb codes: 32 bits, and what the code adds.
const MAX_CODE_BITS: u32 = 33;

pub struct Bits<'a> {
    rest: &'a [u8],
    pending: u64,
    count: u32,
}

impl<'a> Bits<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, pending: 0, count: 0 }
    }

    pub fn take(&mut self, count: u32) -> Option<u64> {
        while self.count < count {
            self.pending |= u64::from(*self.rest.split_off_first()?) << self.count;
            self.count += 8;
        }
        let value = self.pending & ((1 << count) - 1);
        self.pending >>= count;
        self.count -= count;
        Some(value)
    }

    pub fn flag(&mut self) -> Option<bool> {
        Some(self.take(1)? != 0)
    }

    pub fn golomb(&mut self, order: u32) -> Option<u64> {
        for size in order..MAX_CODE_BITS {
            if self.flag()? {
                return Some((1 << size) + self.take(size)? - (1 << order));
            }
        }
        None
    }

    /// Reads a number that is not zero.
    pub fn difference(&mut self, order: u32) -> Option<i32> {
        let zigzag = (self.golomb(order)? + 1) as u32;
        Some((zigzag >> 1) as i32 ^ -((zigzag & 1) as i32))
    }

    /// Whether nothing but padding is left.
    pub fn is_done(&self) -> bool {
        self.rest.is_empty() && self.pending == 0
    }
}
