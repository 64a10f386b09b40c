//! The conformance suite, whose recordings the Go client writes, and tests of what those do not reach.

mod fuzz;
mod jobs;
mod recordings;
mod rules;
mod vectors;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

/// Reads one of the files that all three clients share, a row a line.
fn rows(name: &str) -> Vec<Value> {
    let path = format!("../../web/test/vectors/{name}.jsonl");
    let text = std::fs::read_to_string(&path).expect(&path);
    let rows: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(rows.len() > 50, "{path} is too short");
    rows
}

fn bytes(value: &Value) -> Vec<u8> {
    BASE64_STANDARD.decode(value.as_str().unwrap_or_default()).unwrap()
}

fn base64(bytes: &[u8]) -> String {
    BASE64_STANDARD.encode(bytes)
}

/// Go leaves out a zero.
fn int(value: &Value) -> i64 {
    value.as_i64().unwrap_or_default()
}
