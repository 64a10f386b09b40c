//! Reading and writing the formats that are not protobuf.

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

pub fn put_varint(out: &mut Vec<u8>, value: impl Into<u64>) {
    prost::encoding::encode_varint(value.into(), out);
}

/// Appends bytes after their length as a varint.
pub fn put_sized(out: &mut Vec<u8>, bytes: &[u8]) {
    put_varint(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

/// Each method returns `None` if the bytes run out, or a value is over its limit.
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.take(N)?.try_into().ok()
    }

    pub fn u8(&mut self) -> Option<u8> {
        self.array().map(u8::from_le_bytes)
    }

    pub fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_le_bytes)
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn i32(&mut self) -> Option<i32> {
        self.array().map(i32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }

    pub fn varint(&mut self, limit: u64) -> Option<u64> {
        prost::encoding::decode_varint(&mut self.0).ok().filter(|value| *value <= limit)
    }

    pub fn varint32(&mut self) -> Option<u32> {
        self.varint(u32::MAX.into()).map(|value| value as u32)
    }

    /// Reads bytes after their length as a varint.
    pub fn sized(&mut self, limit: usize) -> Option<&'a [u8]> {
        let size = self.varint(limit as u64)?;
        self.take(size as usize)
    }

    /// Reads bytes after their length as a `u32`.
    pub fn counted(&mut self) -> Option<&'a [u8]> {
        let size = self.u32()?;
        self.take(size as usize)
    }
}
