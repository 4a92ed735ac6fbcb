//! Which file pprof should take for the program.

use cairn_profile::{Frame, Labels, Profile};
use foldhash::HashMap;

/// The path of a frame's file, or what is known of that, and its build ID.
pub fn file_of(frame: &Frame) -> (&str, &str) {
    let (name, build_id) = frame.module_names();
    (
        frame.module.as_ref().map(|it| &*it.path).filter(|it| !it.is_empty()).unwrap_or(name),
        build_id,
    )
}

/// The same of the executable that has the most samples. Without labels for that, it is the file that is in the
/// most samples, and if possible no library.
pub fn of(profile: &Profile) -> Option<(&str, &str)> {
    let mut sums = HashMap::<_, (u64, usize)>::default();
    for (index, entry) in profile.entries().enumerate() {
        let labels = profile.labels_of(&entry);
        let executable = Some((labels.get(Labels::EXE), labels.get(Labels::BUILD_ID)))
            .filter(|it| !it.0.is_empty());
        let frames =
            entry.frames.innermost_first().map(|it| file_of(&profile.frames()[it as usize]));
        // A frame in the executable has its file under the path of the first process that mapped it.
        let own = executable
            .map(|it| frames.clone().find(|file| !it.1.is_empty() && file.1 == it.1).unwrap_or(it));
        for file in own.into_iter().chain(frames.filter(|_| own.is_none())) {
            let (sum, last_counted_in) = sums.entry(file).or_insert((0, usize::MAX));
            if std::mem::replace(last_counted_in, index) != index {
                *sum = sum.saturating_add(entry.weights.selected.value);
            }
        }
    }
    let files = sums.into_iter().filter(|((path, _), _)| !path.starts_with('['));
    files.max_by_key(|&(file, (sum, _))| (!file.0.contains(".so"), sum, file)).map(|(file, _)| file)
}
