//! A profile as JSON, in the shape that `docs/reference/outputs.md` describes.

use std::{
    collections::BTreeMap,
    io::{self, BufWriter, Write},
};

use cairn_profile::{Frame, Profile, StackPath};
use serde::{Serialize, Serializer};

use super::{
    summary::{ComparisonObject, SummaryObject},
    text::is_unprintable,
    value::ValueEntry,
};

/// Rises when a key changes its meaning or goes, not when one is added.
pub(super) const VERSION: u32 = 1;

#[derive(Serialize)]
struct Document<'a> {
    version: u32,
    profile_type: &'static str,
    #[serde(flatten)]
    summary: SummaryObject<'a>,
    #[serde(flatten)]
    comparison: Option<ComparisonObject<'a>>,
    frames: Vec<FrameObject<'a>>,
    stacks: Vec<StackObject<'a>>,
}

#[derive(Serialize)]
struct StackObject<'a> {
    labels: BTreeMap<&'a str, &'a str>,
    #[serde(serialize_with = "from_the_root")]
    frames: StackPath<'a>,
    incomplete: Option<&'a str>,
    samples: u64,
    #[serde(flatten)]
    value: ValueEntry,
    #[serde(skip_serializing_if = "Option::is_none")]
    base_samples: Option<u64>,
    #[serde(flatten)]
    base_value: Option<ValueEntry>,
}

fn from_the_root<S: Serializer>(path: &StackPath, serializer: S) -> Result<S::Ok, S::Error> {
    path.to_vec().serialize(serializer)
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
    #[serde(skip_serializing_if = "Option::is_none")]
    function_file: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    start_line: Option<u32>,
    /// In hex, since JavaScript's numbers cannot hold every one.
    #[serde(skip_serializing_if = "Option::is_none")]
    address: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    text_bytes: Option<u64>,
}

impl<'a> From<&'a Frame> for FrameObject<'a> {
    fn from(frame: &'a Frame) -> Self {
        Self {
            name: &frame.name,
            kind: frame.kind.as_str(),
            inlined: frame.inlined,
            module: frame.module.as_ref().map_or("", |module| &module.name),
            build_id: frame.module.as_ref().map_or("", |module| &module.build_id),
            file: frame.file.as_deref().unwrap_or_default(),
            line: (frame.line != 0).then_some(frame.line),
            function_file: frame.function_file.as_deref(),
            start_line: (frame.start_line != 0).then_some(frame.start_line),
            address: (frame.address != 0).then(|| format!("{:#x}", frame.address)),
            text_bytes: frame
                .module
                .as_ref()
                .map(|it| it.text_bytes)
                .filter(|it| frame.address != 0 && *it != 0),
        }
    }
}

pub(super) fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let profile_type = profile.summary.profile_type;
    let stacks = profile.entries().map(|entry| {
        let label_set = &profile.label_sets()[entry.label_set as usize];
        let base = profile.base.is_some().then_some(entry.weights.base);
        StackObject {
            labels: label_set.labels.iter().collect(),
            frames: entry.frames,
            incomplete: label_set.incomplete.as_deref(),
            samples: entry.weights.selected.samples,
            value: ValueEntry::new(profile_type, entry.weights.selected.value),
            base_samples: base.map(|base| base.samples),
            base_value: base.map(|base| ValueEntry::of_base(profile_type, base.value)),
        }
    });
    let document = Document {
        version: VERSION,
        profile_type: profile_type.as_str(),
        summary: (&profile.summary).into(),
        comparison: profile.base.is_some().then(|| profile.into()),
        frames: profile.frames().iter().map(|frame| FrameObject::from(&**frame)).collect(),
        stacks: stacks.collect(),
    };
    write_line(&document, out)
}

/// Writes `value` as one line that is harmless on a terminal and inside `<script>`.
pub fn write_line(value: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    // Each number and comma is a write of its own.
    let mut out = BufWriter::new(out);
    value.serialize(&mut serde_json::Serializer::with_formatter(&mut out, EscapingFormatter))?;
    out.write_all(b"\n")?;
    out.into_inner().map(drop).map_err(io::Error::from)
}

/// Escapes more than JSON demands. A parser gets the same strings back.
struct EscapingFormatter;

impl serde_json::ser::Formatter for EscapingFormatter {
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
