//! Keeps names from profiled programs harmless, and writes values for people to read.

use std::{
    borrow::Cow,
    fmt::Write,
    time::{Duration, SystemTime},
};

/// From nothing to a whole cell, in eighths.
pub(super) const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// Whether a character acts on a terminal, breaks or reorders a line, or is illegal in XML.
#[inline]
pub fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}')
        || matches!(character, '\u{2066}'..='\u{2069}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// `text` with each unprintable character written as `\xNN` or `\u{N}`.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unprintable) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for character in text.chars() {
        if is_unprintable(character) {
            push_escaped(&mut escaped, character);
        } else {
            escaped.push(character);
        }
    }
    escaped.into()
}

/// Appends `character` as `\xNN` or `\u{N}`.
pub fn push_escaped(text: &mut String, character: char) {
    let code = u32::from(character);
    // Writing to a string cannot fail.
    let _ =
        if code < 0x80 { write!(text, "\\x{code:02x}") } else { write!(text, "\\u{{{code:x}}}") };
}

/// A time in RFC 3339, in UTC, or `None` outside the years -9999 to 9999.
pub fn rfc3339(time: SystemTime) -> Option<String> {
    jiff::Timestamp::try_from(time).ok().map(|time| time.to_string())
}

/// A time to the second in the local zone, in a form that `--since` takes.
pub fn local(time: SystemTime) -> String {
    let zoned = jiff::ZonedDateTime::try_from(time);
    zoned.map_or_else(|_| "?".into(), |time| time.strftime("%Y-%m-%d %H:%M:%S%:z").to_string())
}

/// The same to the millisecond.
pub fn exact_local(time: SystemTime) -> String {
    let zoned = jiff::ZonedDateTime::try_from(time);
    zoned.map_or_else(|_| "?".into(), |time| time.strftime("%Y-%m-%d %H:%M:%S%.3f%:z").to_string())
}

/// A length of time with all its digits, such as `1s 500ms`.
pub fn exact_duration(length: Duration) -> String {
    humantime::format_duration(length).to_string()
}

/// A length of time to the second, such as `1h 5m 3s`.
pub fn duration(length: Duration) -> String {
    humantime::format_duration(Duration::from_secs(length.as_secs_f64().round() as u64)).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_would_act_is_escaped() {
        assert_eq!(printable("<T as 名前>::f(a; b)\\"), "<T as 名前>::f(a; b)\\");
        assert_eq!(printable("a\n\x1b[2J\u{9b}\u{202e}"), r"a\x0a\x1b[2J\u{9b}\u{202e}");
    }
}
