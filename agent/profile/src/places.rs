//! A profile by where in a program's own code it waited or grew.
//!
//! By the innermost frame, all waits would be in the scheduler and most growth in `memset`.

use std::borrow::Cow;

use foldhash::HashMap;

use super::{
    Frame, FrameKind, Labels, Profile, ProfileType, Weights, frame::title, wait::takes_lock,
};

/// How many of the program's functions a place has.
const CALLERS: usize = 3;

/// A few functions of a stack, and whose they are.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place<'a> {
    /// What was waited for, or which pages were touched.
    pub kind: &'a str,
    /// The name of the process.
    pub comm: &'a str,
    /// Innermost first. For a wait, the first is the library's function that it is in.
    pub functions: Vec<Cow<'a, str>>,
}

/// The weights of each place: the heaviest first, or in a difference those that changed most.
pub fn heaviest(profile: &Profile) -> Vec<(Place<'_>, Weights)> {
    let is_wait = profile.summary.profile_type != ProfileType::Memory;
    let mut sums = HashMap::<_, Weights>::default();
    for entry in profile.entries() {
        let labels = &profile.label_sets()[entry.label_set as usize].labels;
        let kinds = [Labels::WAITING_FOR, Labels::THREAD_STATE, Labels::PAGE_KIND];
        let kind = kinds.map(|it| labels.get(it)).into_iter().find(|it| !it.is_empty());
        let frames = entry.frames.innermost_first().map(|frame| &*profile.frames()[frame as usize]);
        let functions = functions(&Vec::from_iter(frames), is_wait).into_iter();
        let titles = functions
            .map(|it| title(without_parameters(it), it.source_line().filter(|_| profile.by_line)));
        let functions = titles.collect();
        let place =
            Place { kind: kind.unwrap_or_default(), comm: labels.get(Labels::COMM), functions };
        *sums.entry(place).or_default() += entry.weights;
    }
    let (mut places, scale) = (Vec::from_iter(sums), profile.base_scale());
    let rank = |weights: &Weights| weights.change(scale).abs().round() as u64;
    places.sort_unstable_by(|a, b| rank(&b.1).cmp(&rank(&a.1)).then_with(|| a.0.cmp(&b.0)));
    places
}

/// `frames` are innermost first.
fn functions<'a>(frames: &[&'a Frame], with_call: bool) -> Vec<&'a Frame> {
    let user = &frames[frames.iter().take_while(|it| it.kind == FrameKind::Kernel).count()..];
    let after_lock = user.iter().rposition(|it| takes_lock(it)).map_or(0, |at| at + 1);
    // Where there is managed code, that is the program. A thread may run nothing but a library's.
    let has_managed = user.iter().any(|it| it.is_managed());
    let is_in_language = |it: &Frame| it.is_managed() || !has_managed;
    let tests: [&dyn Fn(&Frame) -> bool; 2] =
        [&|it| is_in_language(it) && !it.is_in_library(), &|it| {
            is_in_language(it) && !it.is_in_c_library()
        }];
    let found = tests.into_iter().find_map(|is_own| {
        Some((is_own, after_lock + user[after_lock..].iter().position(|it| is_own(it))?))
    });
    let Some((is_own, first)) = found else {
        let all = if user.is_empty() { frames } else { user };
        return all.iter().take(1 + CALLERS).copied().collect();
    };
    let (inside, outside) = user.split_at(first);
    let is_telling = |it: &Frame| {
        it.is_in_c_library() || takes_lock(it) || (is_in_language(it) && !it.is_in_system())
    };
    let call = inside.iter().rfind(|it| with_call && is_telling(it));
    let callers = outside.iter().filter(|it| is_own(it)).take(CALLERS);
    call.into_iter().chain(callers).copied().collect()
}

/// C++ names end in those, and would fill the line.
fn without_parameters(frame: &Frame) -> &str {
    let name = frame.name.strip_suffix(" const").unwrap_or(&frame.name);
    let mut depth = 0;
    let opening = name.char_indices().rev().find(|(_, it)| {
        depth += i32::from(*it == ')') - i32::from(*it == '(');
        depth == 0
    });
    let has_parameters = frame.kind == FrameKind::Native && name.ends_with(')');
    opening.filter(|(at, _)| has_parameters && *at > 0).map_or(&frame.name, |(at, _)| &name[..at])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wait::tests::frames;

    #[test]
    fn a_place_begins_where_the_program_calls_what_waits() {
        for (stack, with_call, expected) in [
            ("a b c d fsync@libc.so.6 vfs_fsync@k", true, "fsync d c b"),
            (
                "a b XactLockTableWait ProcSleep WaitLatch x@libc.so.6",
                true,
                "XactLockTableWait b a",
            ),
            ("main f@/a.py x@python3 loads@/lib/python3.9/json.py memset@libc.so.6", false, "f"),
            (
                "A.b@java x@libjvm.so pthread_cond_wait@libc.so.6 y@libc.so.6",
                true,
                "pthread_cond_wait A.b",
            ),
            (
                "start_thread@libc.so.6 Gc::run(f(int))@libjvm.so a@libc.so.6 b@libc.so.6",
                true,
                "a Gc::run",
            ),
            ("kthread@k worker_thread@k", true, "worker_thread kthread"),
        ] {
            let frames = frames(stack);
            let frames = Vec::from_iter(frames.iter().rev().map(|it| &**it));
            let names = functions(&frames, with_call).into_iter().map(without_parameters);
            assert_eq!(Vec::from_iter(names).join(" "), expected);
        }
    }
}
