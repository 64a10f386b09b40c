//! Reads a match's options as Go's `Setup.DecodeOptions` does, without the code of a whole JSON library.

use crate::{Result, Setup};

/// A place for the value of an option: an `i64`, `f64`, `bool`, `String` or [`Json`].
pub trait OptionValue {
    /// Takes the value from its JSON text, or returns what it should have been.
    fn set(&mut self, json: &str) -> Result<(), &'static str>;
}

/// An option as it was written, such as an object for a JSON crate.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Json(pub String);

impl Setup<'_> {
    /// Fills the options that the match has, and leaves the others unchanged. Names ignore case, and `null` counts as
    /// left out. An unknown option is an error that names it. An integer may be written as 4.0, or as a string of digits.
    ///
    /// ```
    /// let setup = tickmesh_rules::Setup { options: br#"{"laps": 5}"#, ..Default::default() };
    /// let (mut laps, mut rain) = (3, false);
    /// setup.decode_options(&mut [("laps", &mut laps), ("rain", &mut rain)]).unwrap();
    /// assert_eq!((laps, rain), (5, false));
    /// ```
    pub fn decode_options(&self, options: &mut [(&str, &mut dyn OptionValue)]) -> Result {
        let text = String::from_utf8_lossy(self.options);
        let text = text.trim_ascii();
        let empty_list = text.strip_prefix('[').is_some_and(|rest| rest.trim_ascii() == "]"); // Lua's empty table
        if text.is_empty() || text == "null" || empty_list {
            return Ok(());
        }
        let mut rest = text.strip_prefix('{').ok_or("options: want a JSON object")?;
        loop {
            let (key, value) = (take_value(&mut rest), take_value(&mut rest));
            if key.is_empty() {
                return Ok(());
            }
            let name = unquote(key).unwrap_or_default();
            let Some((name, place)) = options.iter_mut().find(|o| o.0.eq_ignore_ascii_case(&name)) else {
                return Err(format!("options: unknown field {key}").into());
            };
            if value != "null" {
                place.set(value).map_err(|want| format!("options: \"{name}\" must be {want}"))?;
            }
        }
    }
}

/// Takes one value, and the comma or colon after it. The host has checked the syntax.
fn take_value<'a>(rest: &mut &'a str) -> &'a str {
    let text = rest.trim_ascii_start();
    let (mut depth, mut quoted, mut escaped) = (0, false, false);
    let end = text.bytes().position(|c| {
        match c {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => quoted = !quoted,
            _ if quoted => {}
            ..=b' ' | b',' | b':' | b'}' if depth == 0 => return true,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        false
    });
    let (value, after) = text.split_at(end.unwrap_or(text.len()));
    let after = after.trim_ascii_start();
    *rest = after.strip_prefix([',', ':']).unwrap_or(after);
    value
}

fn between_quotes(json: &str) -> Option<&str> {
    json.strip_prefix('"')?.strip_suffix('"')
}

fn unquote(json: &str) -> Option<String> {
    let (mut units, mut chars) = (Vec::new(), between_quotes(json)?.chars());
    while let Some(c) = chars.next() {
        if c != '\\' {
            units.extend_from_slice(c.encode_utf16(&mut [0; 2]));
            continue;
        }
        units.push(match chars.next()? {
            'b' => 8,
            't' => 9,
            'n' => 10,
            'f' => 12,
            'r' => 13,
            'u' => (0..4).try_fold(0, |unit, _| Some(unit << 4 | chars.next()?.to_digit(16)? as u16))?,
            other => other as u16,
        });
    }
    Some(String::from_utf16_lossy(&units))
}

fn integer(json: &str) -> Option<i64> {
    if let Some(digits) = between_quotes(json) {
        return digits.parse().ok().filter(|n: &i64| n.to_string() == digits || digits == "-0");
    }
    json.parse().ok().or_else(|| {
        // Past these limits, a float may have lost digits on its way here.
        let limit = if json.contains(['e', 'E']) { 1e14 } else { (1u64 << 53) as f64 };
        json.parse().ok().filter(|f: &f64| f.abs() < limit && f.fract() == 0.0).map(|f| f as i64)
    })
}

macro_rules! option_values {
    ($($t:ty, $want:literal, $parse:expr;)*) => {$(
        impl OptionValue for $t {
            fn set(&mut self, json: &str) -> Result<(), &'static str> {
                let parse: fn(&str) -> Option<$t> = $parse;
                *self = parse(json).ok_or($want)?;
                Ok(())
            }
        }
    )*};
}

option_values! {
    i64, "an integer", integer;
    f64, "a number", |json| json.parse().ok().filter(|f: &f64| f.is_finite());
    bool, "true or false", |json| json.parse().ok();
    String, "a string", unquote;
    Json, "JSON", |json| Some(Json(json.into()));
}
