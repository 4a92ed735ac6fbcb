//! pprof: a gzipped protocol buffer, with every frame already named.

mod message;

use std::{
    borrow::Cow,
    io::{self, Write},
    sync::Arc,
    time::{SystemTime, UNIX_EPOCH},
};

use flate2::{Compression, write::GzEncoder};
use foldhash::HashMap;
use prost::Message;

use super::{dictionary::Dictionary, folded, text::printable, top};
use crate::profile::{Entry, Frame, FrameKind, Profile, Reason};

/// Writes `profile`, gzipped.
pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let mut gzip = GzEncoder::new(out, Compression::default());
    gzip.write_all(&convert(profile).encode_to_vec())?;
    gzip.finish().map(drop)
}

fn convert(profile: &Profile) -> message::Profile {
    let markers = profile.incomplete().into_keys().map(|reason| {
        let name = folded::incomplete_frame(reason.as_str());
        (reason, [Arc::new(Frame::new(name, FrameKind::Native))])
    });
    let markers: Markers = markers.collect();
    let summary = top::summary(profile);

    let mut tables = Tables::default();
    // The format reserves index 0 for the empty string.
    tables.string("");
    let [count, time] = [("samples", "count"), ("cpu", "nanoseconds")].map(|(name, unit)| {
        message::ValueType { name: tables.string(name), unit: tables.string(unit) }
    });
    let comments = vec![tables.string(&summary)];
    let samples = profile.entries().iter().map(|entry| tables.sample(entry, &markers)).collect();
    let locations = tables.locations();
    let range = profile.range().unwrap_or(UNIX_EPOCH..UNIX_EPOCH);
    message::Profile {
        sample_types: vec![count, time],
        samples,
        mappings: tables.mappings(),
        locations,
        functions: tables.functions(),
        strings: tables.strings.values().iter().map(|text| text.to_string()).collect(),
        time_nanos: nanoseconds(UNIX_EPOCH, range.start),
        duration_nanos: nanoseconds(range.start, range.end),
        period_type: Some(time),
        period: signed(profile.period().unwrap_or(0)),
        comments,
        default_sample_type: time.name,
    }
}

/// The frame that stands in for the root of an incomplete stack.
type Markers = HashMap<Reason, [Arc<Frame>; 1]>;

#[derive(Default)]
struct Tables<'a> {
    strings: Dictionary<Cow<'a, str>>,
    /// A frame and the calls inlined into it.
    locations: Dictionary<&'a [Arc<Frame>]>,
    /// Name and source file.
    functions: Dictionary<(i64, i64)>,
    /// File name and build ID.
    mappings: Dictionary<(i64, i64)>,
}

impl<'a> Tables<'a> {
    /// pprof prints its strings to the terminal as they are.
    fn string(&mut self, text: &'a str) -> i64 {
        self.strings.index(printable(text)) as i64
    }

    fn sample(&mut self, entry: &'a Entry, markers: &'a Markers) -> message::Sample {
        let marker = entry.stack.incomplete().map(|reason| &markers[&reason][..]);
        let calls = entry.stack.frames().chunk_by(|_, next| next.inlined);
        let location_ids = calls.rev().chain(marker).map(|frames| id(self.locations.index(frames)));
        let location_ids = location_ids.collect();
        let labels = entry.labels.iter().map(|(key, value)| message::Label {
            key: self.string(key),
            value: self.string(value),
        });
        message::Sample {
            location_ids,
            values: vec![signed(entry.weight.samples), signed(entry.weight.cpu_nanoseconds)],
            labels: labels.collect(),
        }
    }

    fn locations(&mut self) -> Vec<message::Location> {
        let locations = self.locations.values().to_vec().into_iter().enumerate();
        let locations = locations.map(|(index, frames)| message::Location {
            id: id(index),
            mapping_id: self.mapping_id(&frames[0]),
            lines: frames.iter().rev().map(|frame| self.line(frame)).collect(),
        });
        locations.collect()
    }

    fn line(&mut self, frame: &'a Frame) -> message::Line {
        let function = (self.string(&frame.name), self.string(frame.file.as_deref().unwrap_or("")));
        message::Line { function_id: id(self.functions.index(function)), line: frame.line.into() }
    }

    fn mapping_id(&mut self, frame: &'a Frame) -> u64 {
        let (name, build_id) = match (&frame.module, frame.kind) {
            (Some(module), _) => (module.name.as_str(), module.build_id.as_str()),
            (None, FrameKind::Kernel) => ("[kernel]", ""),
            (None, FrameKind::Jit) => ("[jit]", ""),
            (None, FrameKind::Native) => ("[unknown]", ""),
        };
        let mapping = (self.string(name), self.string(build_id));
        id(self.mappings.index(mapping))
    }

    /// The flags keep pprof from looking for binaries to name frames with.
    fn mappings(&self) -> Vec<message::Mapping> {
        let mappings = self.mappings.values().iter().enumerate();
        let mappings = mappings.map(|(index, &(filename, build_id))| message::Mapping {
            id: id(index),
            filename,
            build_id,
            has_functions: true,
            has_filenames: true,
            has_line_numbers: true,
            has_inline_frames: true,
        });
        mappings.collect()
    }

    fn functions(&self) -> Vec<message::Function> {
        let functions = self.functions.values().iter().enumerate();
        functions
            .map(|(index, &(name, filename))| message::Function { id: id(index), name, filename })
            .collect()
    }
}

fn id(index: usize) -> u64 {
    index as u64 + 1
}

fn signed(value: impl TryInto<i64>) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}

fn nanoseconds(from: SystemTime, to: SystemTime) -> i64 {
    signed(to.duration_since(from).unwrap_or_default().as_nanos())
}
