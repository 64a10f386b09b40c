//! Random numbers, angles and fixed-point vectors, with the same results as in Go. Nothing here overflows: a result
//! that does not fit is the nearest one that does.

use crate::bytes::encode_as;
use std::ops::{Add, AddAssign, Sub, SubAssign};

/// 1 in fixed point, as [`Angle::sin`] and [`Angle::cos`] return it.
pub const ONE: i32 = 1 << 16;

/// A source of random numbers (SplitMix64). Start it as `Rand(setup.seed)`, and save it with the state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rand(pub u64);
encode_as!(Rand, u64, |r| r.0, Rand);

impl Rand {
    /// Returns the next 64 random bits.
    pub fn next_u64(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let z = (self.0 ^ self.0 >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let z = (z ^ z >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        z ^ z >> 31
    }

    /// Returns a number from 0 to n-1. It panics if n is not positive.
    #[track_caller]
    pub fn below(&mut self, n: i32) -> i32 {
        assert!(n > 0, "Rand::below needs a positive bound");
        ((u128::from(self.next_u64()) * n as u128) >> 64) as i32
    }
}

/// A direction in 1/65536 of a circle, from the X axis toward the Y axis.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Angle(pub u16);
encode_as!(Angle, u16, |a| a.0, Angle);

const QUARTER: i64 = 1 << 14;

impl Angle {
    /// Returns the sine, from -[`ONE`] to [`ONE`].
    #[inline]
    pub fn sin(self) -> i32 {
        let x = i64::from(self.0) % (2 * QUARTER);
        let x = x.min(2 * QUARTER - x) << 16;
        let xx = (x * x) >> 30;
        let y = [85291978, 693522166, 1686624005].iter().fold(4652626, |y, term| term - ((y * xx) >> 30));
        let sin = ((((y * x) >> 30) + (1 << 13)) >> 14) as i32;
        if self.0 >= 1 << 15 { -sin } else { sin }
    }

    /// Returns the cosine, as `sin` does the sine.
    #[inline]
    pub fn cos(self) -> i32 {
        (self + QUARTER as i32).sin()
    }

    /// Returns the flat vector that has this direction and a length.
    pub fn vec(self, length: i32) -> Vec3 {
        Vec3::flat(length, 0).rotate(self)
    }
}

/// Turns by a number of 1/65536 of a circle.
impl Add<i32> for Angle {
    type Output = Angle;
    fn add(self, turn: i32) -> Angle {
        Angle(self.0.wrapping_add(turn as u16))
    }
}

/// Gives the shortest turn from the other angle to this one, which is negative if it is clockwise.
impl Sub for Angle {
    type Output = i32;
    fn sub(self, other: Angle) -> i32 {
        i32::from(self.0.wrapping_sub(other.0) as i16)
    }
}

fn saturate(n: i64) -> i32 {
    n.clamp(i32::MIN.into(), i32::MAX.into()) as i32
}

fn square(n: i32) -> u64 {
    u64::from(n.unsigned_abs()).pow(2)
}

/// Returns a*b/c, rounded toward zero. With [`ONE`] as b or c, it divides or multiplies fixed-point numbers. It
/// panics if c is zero.
#[track_caller]
pub fn mul_div(a: i32, b: i32, c: i32) -> i32 {
    saturate(i64::from(a) * i64::from(b) / i64::from(c))
}

/// Returns the square root, rounded down.
pub fn sqrt(n: u64) -> u32 {
    n.isqrt() as u32
}

/// Returns the direction of the point (x, y), or 0 at the origin.
pub fn atan2(y: i32, x: i32) -> Angle {
    let (across, up) = (i64::from(x).abs(), i64::from(y).abs());
    let slope = (across.min(up) << 30) / across.max(up).max(1);
    let terms = [8012205, 35991981, 79589467, 132299589, 227369854, 683549731];
    let sum = terms.iter().fold(0, |sum, term| term - ((sum * ((slope * slope) >> 30)) >> 30));
    let a = (((sum * slope) >> 30) + (1 << 15)) >> 16;
    let a = if up > across { QUARTER - a } else { a };
    let a = if x < 0 { 2 * QUARTER - a } else { a };
    Angle(if y < 0 { -a } else { a } as u16)
}

/// `Vec` in Go: a vector in the game's own unit of length. A flat game leaves z at zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Vec3 {
    pub x: i32,
    pub y: i32,
    pub z: i32,
}
crate::record!(Vec3 { x, y, z });

impl Vec3 {
    /// Returns a vector whose z is zero.
    pub const fn flat(x: i32, y: i32) -> Vec3 {
        Vec3 { x, y, z: 0 }
    }

    fn zip(self, w: Vec3, f: impl Fn(i32, i32) -> i32) -> Vec3 {
        Vec3 { x: f(self.x, w.x), y: f(self.y, w.y), z: f(self.z, w.z) }
    }

    fn square(self) -> u64 {
        square(self.x) + square(self.y) + square(self.z)
    }

    /// Returns the direction of x and y, as [`atan2`] does.
    pub fn angle(self) -> Angle {
        atan2(self.y, self.x)
    }

    /// Turns it about the Z axis, and rounds to the nearest.
    pub fn rotate(self, a: Angle) -> Vec3 {
        let round = |n: i64| saturate((n + n.signum() * i64::from(ONE / 2)) / i64::from(ONE));
        let [x, y, sin, cos] = [self.x, self.y, a.sin(), a.cos()].map(i64::from);
        Vec3 { x: round(x * cos - y * sin), y: round(x * sin + y * cos), z: self.z }
    }

    /// Multiplies it by num/den, as [`mul_div`] does.
    pub fn scale(self, num: i32, den: i32) -> Vec3 {
        self.zip(self, |n, _| mul_div(n, num, den))
    }

    /// Returns the dot product.
    pub fn dot(self, w: Vec3) -> i64 {
        let times = |a: i32, b: i32| i128::from(i64::from(a) * i64::from(b));
        (times(self.x, w.x) + times(self.y, w.y) + times(self.z, w.z)).clamp(i64::MIN.into(), i64::MAX.into()) as i64
    }

    /// Returns the z of the cross product. It is positive if the shortest turn toward w is.
    pub fn cross(self, w: Vec3) -> i64 {
        i64::from(self.x) * i64::from(w.y) - i64::from(self.y) * i64::from(w.x)
    }

    /// Returns the length, rounded down.
    pub fn length(self) -> i32 {
        saturate(sqrt(self.square()).into())
    }

    /// Returns the distance between two points, rounded down.
    pub fn distance(self, w: Vec3) -> i32 {
        (self - w).length()
    }

    /// Returns the vector that has this direction and a length, rounded toward zero. The zero vector stays as it is.
    pub fn with_length(self, length: i32) -> Vec3 {
        let whole = u128::from(self.square().max(1));
        self.zip(self, |n, _| {
            let size = i64::from(sqrt((u128::from(square(n)) * u128::from(square(length)) / whole) as u64));
            saturate(if (n < 0) == (length < 0) { size } else { -size })
        })
    }

    /// Shortens it if it is longer than a length. A negative length counts as zero.
    pub fn limit(self, length: i32) -> Vec3 {
        let length = length.max(0);
        if self.square() > square(length) { self.with_length(length) } else { self }
    }
}

impl Add for Vec3 {
    type Output = Vec3;
    fn add(self, w: Vec3) -> Vec3 {
        self.zip(w, i32::saturating_add)
    }
}

impl Sub for Vec3 {
    type Output = Vec3;
    fn sub(self, w: Vec3) -> Vec3 {
        self.zip(w, i32::saturating_sub)
    }
}

impl AddAssign for Vec3 {
    fn add_assign(&mut self, w: Vec3) {
        *self = *self + w
    }
}

impl SubAssign for Vec3 {
    fn sub_assign(&mut self, w: Vec3) {
        *self = *self - w
    }
}
