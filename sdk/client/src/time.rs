//! Time in the core, which reads no clock.

/// A duration, or a time since an arbitrary origin.
pub type Nanos = i64;

pub const MICROSECOND: Nanos = 1_000;
pub const MS: Nanos = 1_000_000;
pub const SECOND: Nanos = 1_000 * MS;
pub const HOUR: Nanos = 3_600 * SECOND;

/// Converts a time from the wire. It is held to 71 years, so that sums and differences do not overflow.
pub fn from_micros(micros: impl Into<i64>) -> Nanos {
    micros.into().clamp(-1 << 51, 1 << 51) * MICROSECOND
}

/// Converts a duration for a 32-bit field of the wire.
pub fn span(duration: Nanos) -> u32 {
    (duration / MICROSECOND).clamp(0, u32::MAX.into()) as u32
}

pub fn seconds(duration: Nanos) -> f64 {
    (duration / SECOND) as f64 + (duration % SECOND) as f64 / 1e9
}

pub fn from_duration(duration: std::time::Duration) -> Nanos {
    duration.as_nanos().min(1 << 60) as Nanos
}

pub fn to_duration(duration: Nanos) -> std::time::Duration {
    std::time::Duration::from_nanos(duration.max(0) as u64)
}
