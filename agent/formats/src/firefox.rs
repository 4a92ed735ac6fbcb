//! The Firefox Profiler's processed format: each thread's samples in time.

use std::{
    collections::BTreeMap,
    io::{self, Write},
    time::{SystemTime, UNIX_EPOCH},
};

use cairn_profile::{
    Dictionary, Frame, FrameKind, Labels, Profile, ProfileEntry, ProfileType, spans,
};
use foldhash::HashMap;
use serde_json::{Value, json};

use super::{folded::incomplete_frame, json::write_line, summary};

/// The profiler upgrades every earlier version when it loads one.
const VERSION: u32 = 48;
const GECKO_VERSION: u32 = 27;
/// A wait is written as a sample for each of its periods. Past this many in all, each stands for several.
const MAX_SAMPLES: u64 = 2_000_000;
/// Names and colours. The first is for what has no other.
const CATEGORIES: [(&str, &str); 6] = [
    ("Other", "grey"),
    ("Native", "yellow"),
    ("Kernel", "orange"),
    ("Managed", "green"),
    ("Waiting", "lightblue"),
    ("Waiting for a CPU", "red"),
];
/// The type of a resource that is only a name.
const NAMED_RESOURCE: u8 = 0;

pub(super) fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let summary = &profile.summary;
    let range = summary.range.clone().unwrap_or(UNIX_EPOCH..UNIX_EPOCH);
    let period = summary.period.filter(|_| !summary.profile_type.is_in_bytes());
    let categories = CATEGORIES
        .map(|(name, color)| json!({ "name": name, "color": color, "subcategories": ["Other"] }));
    let notes = summary::lines(profile)
        .into_iter()
        .map(|it| json!({ "label": "", "format": "string", "value": it }));
    let meta = json!({
        "version": GECKO_VERSION,
        "preprocessedProfileVersion": VERSION,
        "product": format!("cairn: {}", summary.profile_type.quantity()),
        "interval": period.map_or(1.0, |it| it as f64 / 1e6),
        "startTime": milliseconds(UNIX_EPOCH, range.start),
        "profilingStartTime": 0,
        "profilingEndTime": milliseconds(range.start, range.end),
        "processType": 0,
        "stackwalk": 1,
        "symbolicated": true,
        "sourceCodeIsNotOnSearchfox": true,
        "categories": categories,
        "markerSchema": [],
        "sampleUnits": { "time": "ms", "eventDelay": "ms", "threadCPUDelta": "ns" },
        "extra": [{ "label": "cairn", "entries": Vec::from_iter(notes) }],
    });
    out.write_all(br#"{"meta":"#)?;
    write_line(&meta, out)?;
    out.write_all(br#","libs":[],"threads":["#)?;

    let mut threads = BTreeMap::<_, Vec<_>>::new();
    for entry in profile.entries() {
        let labels = profile.labels_of(&entry);
        let [pid, tid] =
            [Labels::PID, Labels::TID].map(|it| labels.get(it).parse::<u32>().unwrap_or(0));
        threads.entry((labels.get(Labels::HOST), pid, tid)).or_default().push(entry);
    }
    let has_hosts =
        threads.keys().next().map(|it| it.0) != threads.keys().next_back().map(|it| it.0);
    let stride = summary.total.samples.div_ceil(MAX_SAMPLES).max(1);
    for (at, ((host, pid, tid), entries)) in threads.into_iter().enumerate() {
        let mut thread = thread(profile, &entries, range.start, stride);
        let on_host = |id: u32| if has_hosts { format!("{id} on {host}") } else { id.to_string() };
        (thread["pid"], thread["isMainThread"]) = (on_host(pid).into(), (pid == tid).into());
        thread["tid"] = if has_hosts { on_host(tid).into() } else { tid.into() };
        out.write_all(if at == 0 { b"" } else { b"," })?;
        write_line(&thread, out)?;
    }
    out.write_all(b"]}\n")
}

/// One thread's tables.
#[derive(Default)]
struct ThreadTables {
    strings: Dictionary<String>,
    /// The names of modules.
    resources: Dictionary<u32>,
    /// Name, resource, file, first line, and whether it is in a managed language.
    functions: Dictionary<(u32, u32, Option<u32>, u32, bool)>,
    /// Function, line, depth of inlining, and category.
    frames: Dictionary<(u32, u32, u32, u8)>,
    /// Prefix and frame.
    stacks: Dictionary<(Option<u32>, u32)>,
    /// Functions, by the profile's frames.
    known: HashMap<u32, u32>,
}

impl ThreadTables {
    fn function(&mut self, frame: &Frame, by_line: bool) -> u32 {
        let mut string = |text: &str| self.strings.index_of(text, || text.into());
        let (name, module) = (string(&frame.title(by_line)), string(frame.module_names().0));
        let file = frame.function_file.as_deref().or(frame.file.as_deref()).map(string);
        let resource = self.resources.index(module);
        self.functions.index((
            name,
            resource,
            file,
            frame.start_line,
            frame.kind.mark(false) == "_[j]",
        ))
    }

    fn stack(&mut self, profile: &Profile, entry: &ProfileEntry) -> u32 {
        let label_set = &profile.label_sets()[entry.label_set as usize];
        let root = label_set.incomplete.as_deref().map(incomplete_frame);
        let path = entry.frames.to_vec();
        let root = root.or(path.is_empty().then(|| "[unknown]".into())).map(|name| {
            let function = self.function(&Frame::new(name, FrameKind::Native), false);
            self.stacks.index((None, self.frames.index((function, 0, 0, 0))))
        });
        let (mut stack, mut depth) = (root, 0);
        for (at, &index) in path.iter().enumerate() {
            let frame = &profile.frames()[index as usize];
            let function = self
                .known
                .get(&index)
                .copied()
                .unwrap_or_else(|| self.function(frame, profile.by_line));
            self.known.insert(index, function);
            // A thread's track has the colour of its innermost frames.
            let state = (at + 1 == path.len()).then(|| label_set.labels.get(Labels::THREAD_STATE));
            let category = match (state, frame.kind) {
                (Some("runnable"), _) => 5,
                (Some("sleeping" | "blocked"), _) => 4,
                (_, FrameKind::Native | FrameKind::Go) => 1,
                (_, FrameKind::Kernel) => 2,
                _ => 3,
            };
            depth = if frame.inlined { depth + 1 } else { 0 };
            let line = if frame.function_file.is_some() { 0 } else { frame.line };
            stack = Some(
                self.stacks.index((stack, self.frames.index((function, line, depth, category)))),
            );
        }
        stack.unwrap_or_default()
    }
}

fn thread(profile: &Profile, entries: &[ProfileEntry], start: SystemTime, stride: u64) -> Value {
    let (mut tables, mut samples) = (ThreadTables::default(), Vec::new());
    for entry in entries {
        let stack = tables.stack(profile, entry);
        for moment in entry.moments {
            let pieces = if moment.extent.is_zero() {
                1
            } else {
                moment.weight.samples.div_ceil(stride).max(1)
            };
            let (step, value) =
                (moment.extent.div_f64(pieces as f64), moment.weight.value as f64 / pieces as f64);
            let times = (0..pieces).map(|piece| moment.end - step.mul_f64(piece as f64 + 0.5));
            samples.extend(times.map(|time| (time, stack, value, entry)));
        }
    }
    samples.sort_by_key(|it| it.0);
    // A thread may rename itself, or run another program.
    let labels = profile.labels_of(samples.last().map_or(&entries[0], |it| it.3));
    let (profile_type, period) =
        (profile.summary.profile_type, profile.summary.period.unwrap_or(1).max(1));
    let (weight_type, unit) = match profile_type {
        ProfileType::Cpu => ("samples", period as f64),
        ProfileType::Memory => ("bytes", 1.0),
        _ => ("tracing-ms", 1e6),
    };
    let mut sample_table = json!({
        "length": samples.len(),
        "stack": column(&samples, |it| it.1),
        "time": column(&samples, |it| milliseconds(start, it.0)),
        "weightType": weight_type,
        "weight": column(&samples, |it| it.2 / unit),
    });
    if profile_type == ProfileType::Cpu {
        // Without it, a track would be drawn as busy from each sample to the next.
        sample_table["threadCPUDelta"] = column(&samples, |it| it.2);
    }
    let (stacks, frames) = (tables.stacks.values(), tables.frames.values());
    let (functions, resources) = (tables.functions.values(), tables.resources.values());
    let number = |it: u32| (it > 0).then_some(it);
    json!({
        "name": labels.get(Labels::THREAD),
        "processName": labels.get(Labels::COMM),
        "processType": "default",
        "processStartupTime": 0,
        "processShutdownTime": null,
        "registerTime": 0,
        "unregisterTime": null,
        "pausedRanges": [],
        "samples": sample_table,
        "markers": { "length": 0, "category": [], "data": [], "endTime": [], "name": [], "phase": [], "startTime": [] },
        "stackTable": {
            "length": stacks.len(),
            "prefix": column(stacks, |it| it.0),
            "frame": column(stacks, |it| it.1),
            "category": column(stacks, |it| frames[it.1 as usize].3),
            "subcategory": column(stacks, |_| 0),
        },
        "frameTable": {
            "length": frames.len(),
            "func": column(frames, |it| it.0),
            "line": column(frames, |it| number(it.1)),
            "inlineDepth": column(frames, |it| it.2),
            "category": column(frames, |it| it.3),
            "subcategory": column(frames, |_| 0),
            "address": column(frames, |_| -1),
            "column": column(frames, |_| ()),
            "implementation": column(frames, |_| ()),
            "innerWindowID": column(frames, |_| ()),
            "nativeSymbol": column(frames, |_| ()),
        },
        "funcTable": {
            "length": functions.len(),
            "name": column(functions, |it| it.0),
            "resource": column(functions, |it| it.1),
            "fileName": column(functions, |it| it.2),
            "lineNumber": column(functions, |it| number(it.3)),
            "columnNumber": column(functions, |_| ()),
            "isJS": column(functions, |it| it.4),
            "relevantForJS": column(functions, |_| false),
        },
        "resourceTable": {
            "length": resources.len(),
            "name": resources,
            "lib": column(resources, |_| ()),
            "host": column(resources, |_| ()),
            "type": column(resources, |_| NAMED_RESOURCE),
        },
        "nativeSymbols": { "length": 0, "libIndex": [], "address": [], "name": [], "functionSize": [] },
        "stringArray": tables.strings.values(),
    })
}

fn column<T, V: Into<Value>>(rows: &[T], value: impl Fn(&T) -> V) -> Value {
    rows.iter().map(value).collect()
}

/// To the microsecond.
fn milliseconds(from: SystemTime, to: SystemTime) -> f64 {
    spans::length(&(from..to)).as_micros() as f64 / 1e3
}
