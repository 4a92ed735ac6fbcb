//! pprof: a gzipped protocol buffer, with every frame already named.

pub(crate) mod message;
mod program;

use std::{
    borrow::Cow,
    io::{self, BufWriter, Write},
    sync::Arc,
    time::{SystemTime, UNIX_EPOCH},
};

use cairn_profile::{Dictionary, Frame, LabelSet, Profile, ProfileEntry};
use flate2::{Compression, write::GzEncoder};
use prost::Message;

use super::{folded, summary, text::printable};

/// Higher levels take much longer for little gain.
const COMPRESSION: Compression = Compression::new(3);

/// What marks the samples of a base.
pub(crate) const BASE_LABEL: &str = "pprof::base";

/// Writes `profile`, gzipped. The base of a difference becomes negative samples, labelled as
/// `pprof -diff_base` labels them.
pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let mut gzip = BufWriter::with_capacity(64 << 10, GzEncoder::new(out, COMPRESSION));
    let mut tables = PprofTables { frames: profile.frames(), ..PprofTables::default() };
    // The format reserves index 0 for the empty string.
    tables.string("");
    tables.lone_frames.resize(profile.frames().len(), 0);
    // pprof takes the first mapping for the program.
    program::of(profile)
        .into_iter()
        .for_each(|(path, build_id)| _ = tables.mapping_id(path, build_id));
    let base_label = tables.label((BASE_LABEL, "true"));
    let labels: Vec<_> =
        profile.label_sets().iter().map(|label_set| tables.labels(label_set)).collect();

    // Protocol buffers merge when they are joined, so the samples need not all be held at once.
    let mut bytes = Vec::new();
    let mut one = message::PprofProfile { samples: vec![Default::default()], ..Default::default() };
    for entry in profile.entries() {
        let label_set = entry.label_set as usize;
        tables.locate(entry, &profile.label_sets()[label_set], &mut one.samples[0].location_ids);
        let base = entry.weights.base.scaled(profile.base_scale());
        for (weight, sign) in [(entry.weights.selected, 1), (base, -1)] {
            if weight != Default::default() {
                let sample = &mut one.samples[0];
                sample.values = [weight.samples, weight.value].map(|it| sign * signed(it)).into();
                sample.labels.clone_from(&labels[label_set]);
                sample.labels.extend((sign < 0).then_some(base_label));
                bytes.clear();
                one.encode(&mut bytes)?;
                gzip.write_all(&bytes)?;
            }
        }
    }
    gzip.write_all(&tables.finish(profile).encode_to_vec())?;
    gzip.into_inner()?.finish().map(drop)
}

#[derive(PartialEq, Eq, Hash)]
enum LocationKey<'a> {
    /// A frame and the calls inlined into it.
    Frames(Box<[u32]>),
    /// What stands in for the root of a stack that is incomplete for this reason.
    Missing(&'a str),
}

#[derive(Default)]
struct PprofTables<'a> {
    frames: &'a [Arc<Frame>],
    strings: Dictionary<Cow<'a, str>>,
    locations: Dictionary<LocationKey<'a>>,
    /// The location of each frame where nothing is inlined into it, or zero. Most are such.
    lone_frames: Vec<u64>,
    /// Name, the source file that its lines are in, its first line, and the binary if there is no such file.
    functions: Dictionary<(i64, i64, u32, &'a str)>,
    /// Path and build ID.
    mappings: Dictionary<(i64, i64)>,
}

impl<'a> PprofTables<'a> {
    /// pprof prints its strings to the terminal as they are.
    fn string(&mut self, text: &'a str) -> i64 {
        self.strings.index(printable(text)).into()
    }

    fn own_string(&mut self, text: &str) -> i64 {
        self.strings.index(printable(text).into_owned().into()).into()
    }

    fn labels(&mut self, label_set: &'a LabelSet) -> Vec<message::Label> {
        label_set.labels.iter().map(|it| self.label(it)).collect()
    }

    fn label(&mut self, (key, value): (&'a str, &'a str)) -> message::Label {
        message::Label { key: self.string(key), value: self.string(value), number: 0 }
    }

    fn locate(&mut self, entry: ProfileEntry<'a>, label_set: &'a LabelSet, ids: &mut Vec<u64>) {
        let Self { frames, locations, lone_frames, .. } = self;
        let mut index = |location| id(locations.index(location));
        ids.clear();
        for calls in entry.frames.to_vec().chunk_by(|_, &next| frames[next as usize].inlined).rev()
        {
            ids.push(match calls {
                &[frame] => {
                    let known = &mut lone_frames[frame as usize];
                    if *known == 0 {
                        *known = index(LocationKey::Frames(calls.into()));
                    }
                    *known
                }
                _ => index(LocationKey::Frames(calls.into())),
            });
        }
        ids.extend(
            label_set.incomplete.as_deref().map(|reason| index(LocationKey::Missing(reason))),
        );
    }

    /// All but the samples.
    fn finish(mut self, profile: &Profile) -> message::PprofProfile {
        let [count, value] = [("samples", "count"), profile.summary.profile_type.value_type()].map(
            |(name, unit)| message::ValueType { name: self.string(name), unit: self.string(unit) },
        );
        let comments = summary::lines(profile).iter().map(|line| self.own_string(line)).collect();
        let locations = std::mem::take(&mut self.locations).into_values();
        let locations = locations.into_iter().zip(0..).map(|(it, n)| self.location(n, it));
        let locations = locations.collect();
        let range = profile.summary.range.clone().unwrap_or(UNIX_EPOCH..UNIX_EPOCH);
        message::PprofProfile {
            sample_types: vec![count, value],
            samples: Vec::new(),
            mappings: self.mappings(),
            locations,
            functions: self.functions(),
            strings: self.strings.values().iter().map(|text| text.to_string()).collect(),
            time_nanos: nanoseconds(UNIX_EPOCH, range.start),
            duration_nanos: nanoseconds(range.start, range.end),
            period_type: Some(value),
            period: signed(profile.summary.period.unwrap_or(0)),
            comments,
            default_sample_type: value.name,
        }
    }

    fn location(&mut self, index: u32, location: LocationKey<'a>) -> message::PprofLocation {
        let frames = self.frames;
        let (mapping_id, address, lines) = match location {
            LocationKey::Frames(calls) => {
                let outermost = &frames[calls[0] as usize];
                let (path, build_id) = program::file_of(outermost);
                let lines =
                    calls.iter().rev().map(|&frame| self.line(&frames[frame as usize])).collect();
                (self.mapping_id(path, build_id), outermost.address, lines)
            }
            LocationKey::Missing(reason) => {
                let function = (self.own_string(&folded::incomplete_frame(reason)), 0, 0, "");
                let line =
                    message::PprofLine { function_id: id(self.functions.index(function)), line: 0 };
                (self.mapping_id("[unknown]", ""), 0, vec![line])
            }
        };
        message::PprofLocation { id: id(index), mapping_id, address, lines }
    }

    fn line(&mut self, frame: &'a Frame) -> message::PprofLine {
        let (file, binary) =
            frame.file.as_deref().map_or(("", frame.module_names().0), |it| (it, ""));
        let function = (self.string(&frame.name), self.string(file), frame.start_line, binary);
        message::PprofLine {
            function_id: id(self.functions.index(function)),
            line: frame.line.into(),
        }
    }

    fn mapping_id(&mut self, path: &'a str, build_id: &'a str) -> u64 {
        let mapping = (self.string(path), self.string(build_id));
        id(self.mappings.index(mapping))
    }

    /// The flags keep pprof from looking for binaries to name frames with. A mapping of all memory tells it
    /// that addresses are as the file's headers count them.
    fn mappings(&self) -> Vec<message::PprofMapping> {
        let mappings = self.mappings.values().iter().zip(0..);
        let mappings = mappings.map(|(&(filename, build_id), index)| message::PprofMapping {
            id: id(index),
            memory_start: 0,
            memory_limit: u64::MAX,
            file_offset: 0,
            filename,
            build_id,
            has_functions: true,
            has_filenames: true,
            has_line_numbers: true,
            has_inline_frames: true,
        });
        mappings.collect()
    }

    fn functions(&self) -> Vec<message::PprofFunction> {
        let functions = self.functions.values().iter().zip(0..);
        functions
            .map(|(&(name, filename, start_line, _), index)| message::PprofFunction {
                id: id(index),
                name,
                system_name: 0,
                filename,
                start_line: start_line.into(),
            })
            .collect()
    }
}

fn id(index: u32) -> u64 {
    u64::from(index) + 1
}

fn signed(value: impl TryInto<i64>) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}

fn nanoseconds(from: SystemTime, to: SystemTime) -> i64 {
    signed(to.duration_since(from).unwrap_or_default().as_nanos())
}
