//! Connect tokens. Only a server can tell whether one is genuine.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use xxhash_rust::xxh64::xxh64;

use crate::bytes::Reader;
use crate::error::{Code, Error, Result};
use crate::time::{Nanos, SECOND};

pub const TOKEN_SIZE: usize = 2048;
/// The standard's version, and then tickmesh's protocol id as a little-endian number.
pub const HEADER: &[u8; 21] = b"NETCODE 1.02\0hsemkcit";
/// The nonce and the encrypted part, which go to the server as they are.
const PRIVATE_SIZE: usize = 24 + 1024;
const MAX_SERVERS: u32 = 32;

pub struct Token {
    /// In seconds since 1970.
    pub expires: u64,
    /// How long a connection survives silence, if it is positive.
    pub timeout: Nanos,
    pub servers: Vec<SocketAddr>,
    pub to_server: [u8; 32],
    pub from_server: [u8; 32],
    /// The connection request packet.
    pub request: Vec<u8>,
}

impl Token {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let bad = |what: &str| Error::new(Code::BadToken, format!("the connect token {what}"));
        if bytes.len() != TOKEN_SIZE {
            return Err(bad(&format!("has {} bytes, and should have {TOKEN_SIZE}", bytes.len())));
        }
        let fields = bytes.strip_prefix(HEADER).ok_or_else(|| bad("was not made by tickmesh"))?;
        let mut r = Reader(fields);
        let token = Self::read(&mut r).ok_or_else(|| bad("is damaged"))?;
        let checksum = xxh64(&bytes[..TOKEN_SIZE - r.0.len()], 0) as u32;
        if r.u32().is_some_and(|sum| sum != 0 && sum != checksum) {
            return Err(bad("is damaged: its checksum is wrong"));
        }
        Ok(token)
    }

    fn read(r: &mut Reader) -> Option<Self> {
        let (created, expires) = (r.u64()?, r.u64()?);
        let request = [&[0], &HEADER[..], &expires.to_le_bytes(), r.take(PRIVATE_SIZE)?].concat();
        let (timeout, count) = (Nanos::from(r.i32()?) * SECOND, r.u32()?);
        if created > expires || !(1..=MAX_SERVERS).contains(&count) {
            return None;
        }
        let mut servers = Vec::new();
        for _ in 0..count {
            let address = SocketAddr::new(read_ip(r)?, r.u16()?);
            if !servers.contains(&address) {
                servers.push(address);
            }
        }
        Some(Self { expires, timeout, servers, to_server: r.array()?, from_server: r.array()?, request })
    }
}

fn read_ip(r: &mut Reader) -> Option<IpAddr> {
    match r.u8()? {
        1 => Some(r.array::<4>()?.into()),
        2 => {
            let mut groups = [0; 8];
            for group in &mut groups {
                *group = r.u16()?;
            }
            Some(Ipv6Addr::from(groups).to_canonical())
        }
        _ => None,
    }
}
