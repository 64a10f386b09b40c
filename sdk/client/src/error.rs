use std::fmt;

use crate::bytes::text;
use crate::proto;

/// Why a call failed, or why a client has ended.
#[repr(i32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Code {
    /// Success. No error has this code.
    Ok = 0,
    /// An argument is wrong or too large, or a node has sent a malformed message.
    Invalid = 1,
    /// The token is damaged, or was not made by tickmesh.
    BadToken = 2,
    /// The token is too old.
    Expired = 3,
    /// The match has another game or version than the client, or its module does not run.
    WrongGame = 4,
    /// The node speaks another version of the protocol.
    WrongProtocol = 5,
    /// No node has room for another player.
    Full = 6,
    /// No node could be reached.
    Unavailable = 7,
    /// The cluster does not know the match.
    NotFound = 8,
    /// The match is over.
    Ended = 9,
    /// The player left, was kicked, or was silent for too long.
    Removed = 10,
    /// The same player has connected from elsewhere.
    Replaced = 11,
    /// Too many actions are not final yet, or a node is overloaded.
    Busy = 12,
    /// Too many events have not been polled.
    Overflow = 13,
    /// The client was closed, or has never been connected.
    Closed = 14,
    /// A newer node has given a reason that this client does not know. The message begins with it.
    Refused = 15,
    /// The handle, or another pointer that is needed, is null.
    Null = 16,
    /// The handle is in use by another thread, or by the call that is running a callback.
    InUse = 17,
    /// The library has a bug, or the system has refused it a resource.
    Internal = 18,
    /// The game's module has failed in the client, and not in the zone.
    GameFailed = 19,
}

const REASONS: [(&str, Code); 11] = [
    ("invalid", Code::Invalid),
    ("expired", Code::Expired),
    ("wrong_game", Code::WrongGame),
    ("wrong_protocol", Code::WrongProtocol),
    ("full", Code::Full),
    ("unavailable", Code::Unavailable),
    ("not_found", Code::NotFound),
    ("ended", Code::Ended),
    ("removed", Code::Removed),
    ("replaced", Code::Replaced),
    ("busy", Code::Busy),
];

impl Code {
    /// The word that the protocol has for this code, if it has one.
    pub fn reason(self) -> Option<&'static str> {
        REASONS.iter().find(|(_, code)| *code == self).map(|(reason, _)| *reason)
    }
}

/// A code with an explanation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// What a program should test.
    pub code: Code,
    /// If a backend or the game has removed the player and said why, this is exactly that text.
    pub message: String,
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(Code::Invalid, message)
    }

    pub(crate) fn from_refusal(refusal: &proto::Refusal) -> Self {
        match REASONS.iter().find(|(reason, _)| reason.as_bytes() == refusal.reason) {
            Some((_, code)) => Self::new(*code, text(&refusal.detail)),
            None => Self::new(Code::Refused, format!("{}: {}", text(&refusal.reason), text(&refusal.detail))),
        }
    }

    pub(crate) fn from_panic(cause: &(dyn std::any::Any + Send)) -> Self {
        let cause = cause.downcast_ref::<String>().map(String::as_str).or(cause.downcast_ref::<&str>().copied());
        Self::new(Code::Internal, format!("the client panicked: {}", cause.unwrap_or("no cause is known")))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}: {}", self.code, self.message)
    }
}

impl std::error::Error for Error {}
