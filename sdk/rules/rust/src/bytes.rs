//! The encoding of the module interface, which a game can use for its state too: little-endian, without padding.

use std::fmt;
use std::time::Duration;

/// A value that a [`Writer`] takes. [`record!`](crate::record) implements it for a struct.
pub trait Encode {
    /// Appends the value.
    fn encode(&self, w: &mut Writer);
}

/// A value that a [`Reader`] gives. [`record!`](crate::record) implements it for a struct.
pub trait Decode<'a>: Sized {
    /// Takes the value.
    fn decode(r: &mut Reader<'a>) -> Result<Self, Malformed>;
}

/// The error of bytes that are cut short, or are not what was asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Malformed;

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("the bytes are cut short or malformed")
    }
}

impl std::error::Error for Malformed {}

/// A buffer that grows.
#[derive(Debug, Default)]
pub struct Writer(pub Vec<u8>);

impl Writer {
    /// Appends a value. A slice, a `Vec` or a string begins with its length, and an array does not.
    #[inline]
    pub fn put<T: Encode + ?Sized>(&mut self, value: &T) {
        value.encode(self)
    }

    /// Appends bytes as they are.
    #[inline]
    pub fn raw(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes)
    }

    /// Is `put` for bytes, but faster.
    #[inline]
    pub fn bytes(&mut self, bytes: &[u8]) {
        self.put(&(bytes.len() as u32));
        self.raw(bytes)
    }
}

/// The bytes that are left to read.
#[derive(Clone, Debug)]
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    /// Takes a value.
    #[inline]
    pub fn get<T: Decode<'a>>(&mut self) -> Result<T, Malformed> {
        T::decode(self)
    }

    /// Takes `size` bytes as they are.
    #[inline]
    pub fn raw(&mut self, size: usize) -> Result<&'a [u8], Malformed> {
        let taken;
        (taken, self.0) = self.0.split_at_checked(size).ok_or(Malformed)?;
        Ok(taken)
    }

    /// Takes all that is left, as for another crate's decoder.
    pub fn rest(&mut self) -> &'a [u8] {
        std::mem::take(&mut self.0)
    }
}

/// Implements [`Encode`] and [`Decode`] for a struct, as in `record!(Player { pos, score })`. A field that is left out
/// does not compile.
#[macro_export]
macro_rules! record {
    ($name:ident { $($field:ident),* $(,)? }) => {
        impl $crate::Encode for $name {
            #[inline]
            fn encode(&self, w: &mut $crate::Writer) {
                $(w.put(&self.$field);)*
            }
        }
        impl $crate::Decode<'_> for $name {
            #[inline]
            fn decode(r: &mut $crate::Reader) -> $crate::Result<Self, $crate::Malformed> {
                Ok($name { $($field: r.get()?),* })
            }
        }
    };
}

macro_rules! numbers {
    ($($t:ty)*) => {$(
        impl Encode for $t {
            #[inline]
            fn encode(&self, w: &mut Writer) {
                w.raw(&self.to_le_bytes())
            }
        }
        impl Decode<'_> for $t {
            #[inline]
            fn decode(r: &mut Reader) -> Result<Self, Malformed> {
                let taken;
                (taken, r.0) = r.0.split_first_chunk().ok_or(Malformed)?;
                Ok(<$t>::from_le_bytes(*taken))
            }
        }
    )*};
}
numbers!(u8 u16 u32 u64 i8 i16 i32 i64 f32 f64);

/// Encodes a type as another, given the ways there and back.
macro_rules! encode_as {
    ($t:ty, $plain:ty, $there:expr, $back:expr) => {
        impl $crate::Encode for $t {
            #[inline]
            fn encode(&self, w: &mut $crate::Writer) {
                let there: fn(&$t) -> $plain = $there;
                w.put(&there(self))
            }
        }
        impl $crate::Decode<'_> for $t {
            #[inline]
            fn decode(r: &mut $crate::Reader) -> Result<Self, $crate::Malformed> {
                r.get::<$plain>().map($back)
            }
        }
    };
}
pub(crate) use encode_as;

encode_as!(bool, u8, |b| u8::from(*b), |b| b != 0);
encode_as!(Duration, u64, |d| d.as_nanos() as u64, Duration::from_nanos);

impl<T: Encode + ?Sized> Encode for &T {
    fn encode(&self, w: &mut Writer) {
        w.put(*self)
    }
}

impl<T: Encode> Encode for [T] {
    fn encode(&self, w: &mut Writer) {
        w.put(&(self.len() as u32));
        self.iter().for_each(|item| w.put(item))
    }
}

impl<T: Encode> Encode for Vec<T> {
    fn encode(&self, w: &mut Writer) {
        w.put(self.as_slice())
    }
}

impl<'a, T: Decode<'a>> Decode<'a> for Vec<T> {
    #[inline]
    fn decode(r: &mut Reader<'a>) -> Result<Self, Malformed> {
        let count = r.get::<u32>()? as usize;
        let mut items = Vec::with_capacity(count.min(64)); // a wrong count must not take all the memory
        for _ in 0..count {
            items.push(r.get()?);
        }
        Ok(items)
    }
}

impl<T: Encode, const N: usize> Encode for [T; N] {
    #[inline]
    fn encode(&self, w: &mut Writer) {
        self.iter().for_each(|item| w.put(item))
    }
}

impl<'a, T: Decode<'a> + Default, const N: usize> Decode<'a> for [T; N] {
    #[inline]
    fn decode(r: &mut Reader<'a>) -> Result<Self, Malformed> {
        let mut items: [T; N] = std::array::from_fn(|_| T::default());
        for item in &mut items {
            *item = r.get()?;
        }
        Ok(items)
    }
}

impl<T: Encode> Encode for Option<T> {
    fn encode(&self, w: &mut Writer) {
        w.put(&self.is_some());
        self.iter().for_each(|item| w.put(item))
    }
}

impl<'a, T: Decode<'a>> Decode<'a> for Option<T> {
    fn decode(r: &mut Reader<'a>) -> Result<Self, Malformed> {
        r.get::<bool>()?.then(|| r.get()).transpose()
    }
}

impl<'a> Decode<'a> for &'a [u8] {
    #[inline]
    fn decode(r: &mut Reader<'a>) -> Result<Self, Malformed> {
        let size = r.get::<u32>()?;
        r.raw(size as usize)
    }
}

impl Encode for str {
    #[inline]
    fn encode(&self, w: &mut Writer) {
        w.bytes(self.as_bytes())
    }
}

impl<'a> Decode<'a> for &'a str {
    fn decode(r: &mut Reader<'a>) -> Result<Self, Malformed> {
        std::str::from_utf8(r.get()?).map_err(|_| Malformed)
    }
}

impl Encode for String {
    fn encode(&self, w: &mut Writer) {
        w.put(self.as_str())
    }
}

impl Decode<'_> for String {
    fn decode(r: &mut Reader) -> Result<Self, Malformed> {
        r.get::<&str>().map(String::from)
    }
}
