//! Folded stacks: `comm;root;...;leaf COUNT`.

use std::{
    collections::BTreeMap,
    io::{self, Write},
};

use foldhash::HashMap;

use super::text::{printable, push_escaped};
use crate::profile::{Frame, FrameKind, Labels, Profile, Stack, Weight};

/// Writes one line for each distinct text, in sorted order.
pub(super) fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    fold(profile).iter().try_for_each(|(line, count)| writeln!(out, "{line} {count}"))
}

/// Each distinct line and its count.
pub(super) fn fold(profile: &Profile) -> Vec<(String, u64)> {
    // Many processes and threads share a name and a stack, whose text need be built only once.
    let mut stacks: HashMap<(&str, &Stack), Weight> = HashMap::default();
    for entry in profile.entries() {
        *stacks.entry((entry.labels.get(Labels::COMM), &entry.stack)).or_default() += entry.weight;
    }
    let mut lines: BTreeMap<String, Weight> = BTreeMap::new();
    for ((comm, stack), weight) in stacks {
        let reason = stack.incomplete().map(|reason| reason.as_str());
        let frames = stack.frames().iter().map(|frame| &**frame);
        *lines.entry(line(comm, reason, frames)).or_default() += weight;
    }
    lines.into_iter().map(|(line, weight)| (line, profile.scaled_samples(weight))).collect()
}

/// A line without its count. `incomplete` is the word of a reason.
pub fn line<'a>(
    comm: &str,
    incomplete: Option<&str>,
    frames: impl IntoIterator<Item = &'a Frame>,
) -> String {
    let mut line = String::new();
    // Readers trim a line, and skip one that starts like a comment.
    match comm.chars().next() {
        Some(first) if first == '#' || first.is_whitespace() => {
            push_escaped(&mut line, first);
            push_text(&mut line, &comm[first.len_utf8()..]);
        }
        _ => push_text(&mut line, or_unknown(comm)),
    }
    if let Some(reason) = incomplete {
        line.push(';');
        push_text(&mut line, &incomplete_frame(reason));
    }
    for frame in frames {
        line.push(';');
        push_text(&mut line, or_unknown(&frame.name));
        line.push_str(suffix(frame));
    }
    // Readers take `name 2 7` for the two counts of a difference.
    let before_digits = line.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    if let Some((at, space)) = before_digits.char_indices().next_back()
        && space.is_whitespace()
    {
        let mut escaped = String::new();
        push_escaped(&mut escaped, space);
        line.replace_range(at..at + space.len_utf8(), &escaped);
    }
    line
}

/// The name of the frame that stands in for a missing root.
pub(super) fn incomplete_frame(reason: &str) -> String {
    format!("[incomplete: {reason}]")
}

/// The mark of a frame's kind that flame graph tools know.
pub(super) fn suffix(frame: &Frame) -> &'static str {
    match frame.kind {
        _ if frame.inlined => "_[i]",
        FrameKind::Native => "",
        FrameKind::Kernel => "_[k]",
        FrameKind::Jit => "_[j]",
    }
}

fn or_unknown(name: &str) -> &str {
    if name.is_empty() { "[unknown]" } else { name }
}

fn push_text(line: &mut String, text: &str) {
    // The format has no quoting, and Rust's `[u8; 4]` is common enough to keep readable.
    line.extend(printable(text).chars().map(|c| if c == ';' { ':' } else { c }));
}
