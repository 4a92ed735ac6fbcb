//! Between the data model and the API's messages.

pub mod labels;
mod parts;
pub mod profile;
pub mod ranking;
mod summary;
pub mod timeline;

use std::sync::Arc;

use cairn_profile::{Counters, Frame, FrameKind, Module, ProfileType, Reason, Sample};
use cairn_proto::v1;

pub use self::parts::MessageWriter;

/// The header in which the answer to `Watch` has the agent's ID.
pub const AGENT_ID: &str = "cairn-agent-id";

/// The most that one sample's frames and labels take in a message.
const SAMPLE_BYTES: usize = 1 << 20;
/// More than a frame or a label takes beside its text: tags, lengths and numbers.
const FIELD_BYTES: usize = 48;
/// With this many, each string can still have 16 bytes. Only inlined calls can get near it.
const MAX_FRAMES: usize = 8192;
const MIN_TEXT: usize = 16;
const ELLIPSIS: &str = "…";

/// The type that a message names. A request that names none means the default.
pub fn profile_type_from(number: i32) -> Result<ProfileType, String> {
    let known = if number == 0 {
        Some(ProfileType::default())
    } else {
        ProfileType::ALL.into_iter().find(|it| it.number() == number)
    };
    known.ok_or_else(|| {
        let names = ProfileType::ALL.iter().flat_map(|it| v1::ProfileType::try_from(it.number()));
        let names = Vec::from_iter(names.map(|it| it.as_str_name()));
        format!("there is no profile type {number}. Use {}", names.join(" or "))
    })
}

/// `value` in the first of two fields if it is CPU time, and otherwise in the second.
fn by_type<T: Default>(profile_type: ProfileType, value: T) -> (T, T) {
    if profile_type == ProfileType::Cpu { (value, T::default()) } else { (T::default(), value) }
}

/// The message for `sample`, with its longest strings cut if it would be too large.
pub fn sample(sample: &Sample) -> v1::Sample {
    let all = sample.stack.frames();
    let frames = &all[all.len().saturating_sub(MAX_FRAMES)..];
    let too_deep = (frames.len() < all.len()).then_some(Reason::DepthLimit);
    let limit = text_limit(sample, frames);
    let labels = sample.labels.with_tid(sample.tid);
    let labels = labels.iter().map(|(name, value)| (name.into(), cut(value, limit)));
    let (cpu_nanoseconds, value) = by_type(sample.profile_type, sample.weight().value);
    v1::Sample {
        time: Some(sample.time.into()),
        cpu_nanoseconds,
        value,
        labels: labels.collect(),
        frames: frames.iter().map(|each| frame(each, limit)).collect(),
        incomplete: too_deep.or(sample.stack.incomplete()).map_or("", Reason::as_str).into(),
    }
}

/// The largest power of two to cut strings at so that the sample fits.
fn text_limit(sample: &Sample, frames: &[Arc<Frame>]) -> usize {
    let size = |limit: usize| -> usize {
        let labels = sample.labels.iter().map(|(name, value)| name.len() + value.len().min(limit));
        let frames =
            frames.iter().map(|frame| texts(frame).iter().map(|text| text.len().min(limit)).sum());
        labels.chain(frames).map(|text| FIELD_BYTES + text).sum()
    };
    let mut limit = SAMPLE_BYTES;
    while limit > MIN_TEXT && size(limit) > SAMPLE_BYTES {
        limit /= 2;
    }
    limit
}

fn texts(frame: &Frame) -> [&str; 5] {
    let (module, build_id) =
        frame.module.as_ref().map_or(("", ""), |module| (&module.name, &module.build_id));
    let [file, function_file] =
        [&frame.file, &frame.function_file].map(|it| it.as_deref().unwrap_or_default());
    [&frame.name, module, build_id, file, function_file]
}

fn cut(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.into();
    }
    [&text[..text.floor_char_boundary(limit - ELLIPSIS.len())], ELLIPSIS].concat()
}

fn frame(frame: &Frame, limit: usize) -> v1::Frame {
    let [name, module, build_id, file, function_file] = texts(frame).map(|text| cut(text, limit));
    let Frame { inlined, line, start_line, address, .. } = *frame;
    let kind = kind(frame.kind).into();
    let text_bytes = frame.module.as_ref().filter(|_| address > 0).map_or(0, |it| it.text_bytes);
    v1::Frame {
        name,
        kind,
        inlined,
        module,
        build_id,
        file,
        line,
        function_file,
        start_line,
        address,
        text_bytes,
    }
}

fn kind(kind: FrameKind) -> v1::FrameKind {
    match kind {
        FrameKind::Native => v1::FrameKind::Native,
        FrameKind::Kernel => v1::FrameKind::Kernel,
        FrameKind::Jit => v1::FrameKind::Jit,
        FrameKind::Go => v1::FrameKind::Go,
        FrameKind::Python => v1::FrameKind::Python,
        FrameKind::Java => v1::FrameKind::Java,
        FrameKind::JavaScript => v1::FrameKind::Javascript,
        FrameKind::Ruby => v1::FrameKind::Ruby,
        FrameKind::Php => v1::FrameKind::Php,
        FrameKind::DotNet => v1::FrameKind::Dotnet,
    }
}

/// A kind that only a newer agent knows becomes native.
pub fn frame_from(frame: v1::Frame) -> Frame {
    let kind = match frame.kind() {
        v1::FrameKind::Native | v1::FrameKind::Unspecified => FrameKind::Native,
        v1::FrameKind::Kernel => FrameKind::Kernel,
        v1::FrameKind::Jit => FrameKind::Jit,
        v1::FrameKind::Go => FrameKind::Go,
        v1::FrameKind::Python => FrameKind::Python,
        v1::FrameKind::Java => FrameKind::Java,
        v1::FrameKind::Javascript => FrameKind::JavaScript,
        v1::FrameKind::Ruby => FrameKind::Ruby,
        v1::FrameKind::Php => FrameKind::Php,
        v1::FrameKind::Dotnet => FrameKind::DotNet,
    };
    let v1::Frame {
        name,
        inlined,
        module,
        build_id,
        file,
        line,
        function_file,
        start_line,
        address,
        text_bytes,
        ..
    } = frame;
    Frame {
        name: name.into(),
        kind,
        inlined,
        module: (!module.is_empty())
            .then(|| Arc::new(Module { text_bytes, ..Module::new(module, build_id) })),
        start_line,
        address,
        file: (!file.is_empty()).then(|| file.into()),
        line,
        function_file: (!function_file.is_empty()).then(|| function_file.into()),
    }
}

/// Both ways from one list, so that a counter added to either side does not compile without it.
macro_rules! counters {
    ($($field:ident),+ $(,)?) => {
        /// The message for `counters`.
        pub fn counters(counters: Counters) -> v1::Counters {
            let other_types = counters.other_types.into_iter().map(|(word, it)| (word, self::counters(it))).collect();
            v1::Counters { other_types, $($field: counters.$field),+ }
        }

        /// The counters in a message.
        pub fn counters_from(counters: v1::Counters) -> Counters {
            let other_types = counters.other_types.into_iter().map(|(word, it)| (word, counters_from(it))).collect();
            Counters { other_types, $($field: counters.$field),+ }
        }
    };
}

counters! {
    samples_taken, samples_delivered, samples_lost, in_flight, complete, incomplete,
    walked_in_kernel, walked_deferred, deferred_over_budget, frames_walked, rule_cache_misses,
    throttled, faults, runtimes, bpf_run_ns, bpf_runs,
}
