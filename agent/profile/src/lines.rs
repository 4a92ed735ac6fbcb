//! A profile by the lines of each function.

use super::{Dictionary, FunctionIndex, Profile, Weight, costs};

/// What one line of a function took in the selection. A base's lines may be those of another build.
#[derive(Clone, Copy, Debug)]
pub struct LineCost<'a> {
    /// The source file.
    pub file: &'a str,
    /// The line in that, from 1.
    pub line: u32,
    /// In its own code.
    pub own: Weight,
    /// With what it calls. Recursion counts once.
    pub total: Weight,
}

/// The sampled lines of each of `functions`, by file and number.
pub fn of<'a>(profile: &'a Profile, functions: &FunctionIndex) -> Vec<Vec<LineCost<'a>>> {
    let mut places = Dictionary::default();
    let of_frame = profile.frames().iter().zip(&functions.of_frame);
    let of_frame =
        Vec::from_iter(of_frame.map(|(frame, &at)| places.index((at, frame.source_line()))));
    let costs = costs::by_class(profile, places.values().len(), &of_frame);
    let mut lines = vec![Vec::new(); functions.all.len()];
    for (&(function, line), cost) in places.values().iter().zip(costs) {
        let (own, total) = (cost.own.selected, cost.total.selected);
        let line = line.filter(|_| total.value > 0);
        lines[function as usize].extend(line.map(|(file, line)| LineCost {
            file,
            line,
            own,
            total,
        }));
    }
    lines.iter_mut().for_each(|lines| lines.sort_unstable_by_key(|it| (it.file, it.line)));
    lines
}

/// The numbers of the functions that have lines, with the most time first. Time in code without lines, or in
/// a standard library, counts for the innermost caller that is neither.
pub fn hottest(profile: &Profile, functions: &FunctionIndex) -> Vec<u32> {
    let ranks = profile.frames().iter().map(|it| it.source_line().map(|_| !it.is_in_library()));
    let (ranks, mut sums) = (Vec::from_iter(ranks), vec![0u64; functions.all.len()]);
    let has_managed =
        |frames: &[u32]| frames.iter().any(|&it| profile.frames()[it as usize].is_managed());
    for entry in profile.entries() {
        // An interpreter that has debug data is still not the program.
        let path = entry.frames.to_vec();
        let is_managed = has_managed(&path);
        let frames = path.iter().map(|&it| it as usize).filter(|&it| ranks[it].is_some());
        let owner =
            frames.max_by_key(|&it| (profile.frames()[it].is_managed() == is_managed, ranks[it]));
        if let Some(frame) = owner {
            let sum = &mut sums[functions.of_frame[frame] as usize];
            *sum = sum.saturating_add(entry.weights.selected.value);
        }
    }
    let mut numbers = Vec::from_iter((0..sums.len() as u32).filter(|&it| sums[it as usize] > 0));
    numbers.sort_by_key(|&it| (std::cmp::Reverse(sums[it as usize]), &functions.all[it as usize]));
    numbers
}
