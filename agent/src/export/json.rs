//! A profile as JSON, in the shape that `docs/outputs.md` describes.

use std::{
    collections::BTreeMap,
    io::{self, Write},
};

use serde::Serialize;

use super::{
    dictionary::Dictionary,
    text::{is_unprintable, rfc3339},
};
use crate::profile::{Frame, FrameKind, Profile};

/// Rises when a key changes its meaning or goes, not when one is added.
const VERSION: u32 = 1;

#[derive(Serialize)]
struct Document<'a> {
    version: u32,
    profile_type: &'static str,
    start: Option<String>,
    end: Option<String>,
    samples: u64,
    cpu_nanoseconds: u64,
    samples_lost: u64,
    incomplete: BTreeMap<&'static str, u64>,
    frames: Vec<FrameObject<'a>>,
    stacks: Vec<StackObject<'a>>,
}

#[derive(Serialize)]
struct StackObject<'a> {
    labels: BTreeMap<&'a str, &'a str>,
    frames: Vec<usize>,
    incomplete: Option<&'static str>,
    samples: u64,
    cpu_nanoseconds: u64,
}

/// A frame as JSON shows it. What is unknown is left out.
#[derive(Serialize)]
pub struct FrameObject<'a> {
    name: &'a str,
    kind: &'static str,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    inlined: bool,
    #[serde(skip_serializing_if = "str::is_empty")]
    module: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    build_id: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    file: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
}

impl<'a> From<&'a Frame> for FrameObject<'a> {
    fn from(frame: &'a Frame) -> Self {
        Self {
            name: &frame.name,
            kind: match frame.kind {
                FrameKind::Native => "native",
                FrameKind::Kernel => "kernel",
                FrameKind::Jit => "jit",
            },
            inlined: frame.inlined,
            module: frame.module.as_ref().map_or("", |module| &module.name),
            build_id: frame.module.as_ref().map_or("", |module| &module.build_id),
            file: frame.file.as_deref().unwrap_or_default(),
            line: (frame.line != 0).then_some(frame.line),
        }
    }
}

pub(super) fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let mut frames = Dictionary::<&Frame>::default();
    let stacks = profile.entries().iter().map(|entry| StackObject {
        labels: entry.labels.iter().collect(),
        frames: entry.stack.frames().iter().map(|frame| frames.index(frame)).collect(),
        incomplete: entry.stack.incomplete().map(|reason| reason.as_str()),
        samples: entry.weight.samples,
        cpu_nanoseconds: entry.weight.cpu_nanoseconds,
    });
    let stacks = stacks.collect();
    let document = Document {
        version: VERSION,
        profile_type: profile.profile_type().as_str(),
        start: profile.range().and_then(|range| rfc3339(range.start)),
        end: profile.range().and_then(|range| rfc3339(range.end)),
        samples: profile.total().samples,
        cpu_nanoseconds: profile.total().cpu_nanoseconds,
        samples_lost: profile.lost(),
        incomplete: profile.incomplete().into_iter().map(|(why, n)| (why.as_str(), n)).collect(),
        frames: frames.values().iter().map(|frame| FrameObject::from(*frame)).collect(),
        stacks,
    };
    write_line(&document, out)
}

/// Writes `value` as one line that is harmless on a terminal and inside `<script>`.
pub fn write_line(value: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    value.serialize(&mut serde_json::Serializer::with_formatter(&mut *out, Harmless))?;
    out.write_all(b"\n")
}

/// Escapes more than JSON demands. A parser gets the same strings back.
struct Harmless;

impl serde_json::ser::Formatter for Harmless {
    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        out: &mut W,
        fragment: &str,
    ) -> io::Result<()> {
        let mut written = 0;
        for (at, character) in fragment.char_indices() {
            let next = at + character.len_utf8();
            if is_unprintable(character)
                || (character == '<' && fragment[next..].starts_with(['/', '!']))
            {
                // All of these fit in one UTF-16 unit.
                write!(out, "{}\\u{:04x}", &fragment[written..at], u32::from(character))?;
                written = next;
            }
        }
        out.write_all(&fragment.as_bytes()[written..])
    }
}
