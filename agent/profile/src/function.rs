//! Which frames are of one function.

use std::borrow::Cow;

use foldhash::HashMap;

use super::{Dictionary, Frame, FrameKind, Profile, Weight, frame::title};

/// Lines of one function merge. Functions of one name in different files do not.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionKey<'a> {
    /// As in its frames.
    pub name: &'a str,
    /// What kind of code it is.
    pub kind: FrameKind,
    /// Whether these are its inlined calls.
    pub inlined: bool,
    /// The name of the file that holds its code, or empty.
    pub module: &'a str,
    /// The source file that defines it, or empty.
    pub file: Cow<'a, str>,
    /// The end of `file` that tells it from its namesakes in `module`. Empty if it has none.
    pub file_end: String,
    /// In a profile [by line](Profile::by_line), the file and the line that it stands for.
    pub line: Option<(&'a str, u32)>,
}

impl<'a> FunctionKey<'a> {
    /// What outputs call it.
    pub fn title(&self) -> Cow<'a, str> {
        title(self.name, self.line)
    }

    /// What tells it from any other of its name: `app`, `app:parse.c` or `shop/models.py`.
    pub fn place(&self) -> String {
        let separator = if self.module.is_empty() || self.file_end.is_empty() { "" } else { ":" };
        [self.module, separator, &self.file_end].concat()
    }

    fn is_namesake_of(&self, other: &Self) -> bool {
        (self.name, self.kind, self.inlined) == (other.name, other.kind, other.inlined)
    }

    fn path_from_end(&self) -> impl Iterator<Item = &str> {
        self.file.rsplit('/').filter(|part| !part.is_empty())
    }
}

/// The functions of a profile.
pub struct FunctionIndex<'a> {
    /// By number. Those that were found to be another one have no frames.
    pub all: Vec<FunctionKey<'a>>,
    /// The number of each frame's function.
    pub of_frame: Vec<u32>,
}

impl<'a> FunctionIndex<'a> {
    /// Sorts the frames of `profile` into functions, or into their lines if it asks for that.
    pub fn of(profile: &'a Profile) -> Self {
        let functions = Self::of_whole_functions(profile);
        if !profile.by_line {
            return functions;
        }
        let (mut all, mut numbers) = (Vec::new(), HashMap::default());
        let of_frame = profile.frames().iter().zip(&functions.of_frame).map(|(frame, &number)| {
            let line = frame.source_line();
            // The two sides of a difference may have been built in different directories.
            let place = line.map(|(file, line)| (file.rsplit('/').next(), line));
            *numbers.entry((number, place)).or_insert_with(|| {
                all.push(FunctionKey { line, ..functions.all[number as usize].clone() });
                all.len() as u32 - 1
            })
        });
        Self { of_frame: of_frame.collect(), all }
    }

    /// Sorts the frames of `profile` into functions.
    pub fn of_whole_functions(profile: &'a Profile) -> Self {
        let mut functions = Self::by_files(profile);
        let mut counts = HashMap::<_, u32>::default();
        functions.all.iter().for_each(|it| *counts.entry(it.name).or_default() += 1);
        // Only those that share a name are worth sorting.
        let mut order = Vec::from_iter(
            (0..functions.all.len()).filter(|&it| counts[functions.all[it].name] > 1),
        );
        order.sort_unstable_by_key(|&number| &functions.all[number]);
        let groups = order.chunk_by(|&a, &b| functions.all[a].is_namesake_of(&functions.all[b]));
        let groups: Vec<_> = groups.filter(|group| group.len() > 1).collect();
        let mut sides = functions.sides(profile);
        let mut same_as: Vec<usize> = (0..functions.all.len()).collect();
        for group in groups {
            let mut namesakes = Namesakes {
                all: &functions.all,
                numbers: group.into(),
                sides: &mut sides,
                same_as: &mut same_as,
            };
            namesakes.join_those_without_debug_data();
            if profile.base.is_some() {
                namesakes.match_sides();
            }
            for (number, end) in namesakes.file_ends() {
                functions.all[number].file_end = end;
            }
        }
        for number in &mut functions.of_frame {
            while same_as[*number as usize] != *number as usize {
                *number = same_as[*number as usize] as u32;
            }
        }
        functions
    }

    fn by_files(profile: &'a Profile) -> Self {
        let file_of = |frame: &'a Frame| frame.function_file.as_deref().or(frame.file.as_deref());
        // A Go program has one function of a name, but a package's `init` has lines from all its files.
        let mut go_files = HashMap::default();
        for frame in profile.frames().iter().filter(|frame| frame.kind == FrameKind::Go) {
            let first = go_files.entry((&frame.name, &frame.module)).or_insert(file_of(frame));
            *first = file_of(frame).min(*first);
        }
        let mut all = Dictionary::default();
        let of_frame = profile.frames().iter().map(|frame| {
            let Frame { name, kind, inlined, module, .. } = &**frame;
            let file =
                if *kind == FrameKind::Go { go_files[&(name, module)] } else { file_of(frame) };
            all.index(FunctionKey {
                name,
                kind: *kind,
                inlined: *inlined,
                module: module.as_ref().map_or("", |module| &module.name),
                file: without_detours(file.unwrap_or_default()),
                ..FunctionKey::default()
            })
        });
        Self { of_frame: of_frame.collect(), all: all.into_values() }
    }

    fn sides(&self, profile: &Profile) -> Vec<Sides> {
        let mut sides = vec![0; self.all.len()];
        for entry in profile.entries().filter(|_| profile.base.is_some()) {
            let side = |weight: Weight, side| if weight == Weight::default() { 0 } else { side };
            let both = side(entry.weights.base, BASE) | side(entry.weights.selected, SELECTION);
            for frame in entry.frames.innermost_first() {
                sides[self.of_frame[frame as usize] as usize] |= both;
            }
        }
        sides
    }
}

/// The sides of a difference on which a function has samples.
type Sides = u8;
const BASE: Sides = 1;
const SELECTION: Sides = 2;

/// The functions of one name.
struct Namesakes<'s, 'a> {
    all: &'s [FunctionKey<'a>],
    /// Those that have not been found to be another, by module and then by file.
    numbers: Vec<usize>,
    sides: &'s mut [Sides],
    same_as: &'s mut [usize],
}

impl<'s> Namesakes<'s, '_> {
    /// Samples from before a debug file came, or from a host without it, belong to the function of
    /// that name in that binary. If it has several, nothing tells to which.
    fn join_those_without_debug_data(&mut self) {
        let all = self.all;
        let modules = self.numbers.chunk_by(|&a, &b| all[a].module == all[b].module);
        let pairs = modules.filter_map(|numbers| match *numbers {
            [bare, other] if all[bare].file.is_empty() => Some((bare, other)),
            _ => None,
        });
        self.join(pairs.collect());
    }

    /// A release may move a function, or lie in another directory or binary than the last. So the
    /// sides match by name. Of several, those match that are more like each other than like any other.
    fn match_sides(&mut self) {
        if self.numbers.len() == 2 {
            return self.join(Vec::from_iter(self.opposed(self.numbers[0], self.numbers[1])));
        }
        self.match_by(2, |it| [it.module].into_iter().chain(it.path_from_end()).collect());
        self.match_by(1, |it| it.path_from_end().collect());
        // `libz.so.1.2` and `libz.so.1.3`.
        self.match_by(1, |it| {
            let stem = it.module.split(['.', '-']).next();
            Vec::from_iter(stem.filter(|stem| !stem.is_empty() && it.file.is_empty()))
        });
        // A binary without debug data may have any new name.
        let [gone, new] = [BASE, SELECTION].map(|side| {
            Vec::from_iter(
                self.numbers
                    .iter()
                    .copied()
                    .filter(|&it| self.sides[it] == side && self.all[it].file.is_empty()),
            )
        });
        if let ([gone], [new]) = (&gone[..], &new[..]) {
            self.join(vec![(*gone, *new)]);
        }
    }

    /// Matches those whose `parts` begin alike for at least `least` of them.
    fn match_by(&mut self, least: usize, parts: impl Fn(&'s FunctionKey) -> Vec<&'s str>) {
        let all = self.all;
        let (order, alike) = by_likeness(&self.numbers, |number| parts(&all[number]));
        let pairs = order.windows(2).zip(alike.windows(3)).filter_map(|(pair, alike)| {
            let is_closest = alike[1] >= least && alike[1] > alike[0].max(alike[2]);
            self.opposed(pair[0], pair[1]).filter(|_| is_closest)
        });
        self.join(pairs.collect());
    }

    /// The base's and then the selection's, if each is on one side only.
    fn opposed(&self, a: usize, b: usize) -> Option<(usize, usize)> {
        match (self.sides[a], self.sides[b]) {
            (BASE, SELECTION) => Some((a, b)),
            (SELECTION, BASE) => Some((b, a)),
            _ => None,
        }
    }

    /// Makes the first of each pair the second.
    fn join(&mut self, pairs: Vec<(usize, usize)>) {
        for (gone, kept) in pairs {
            self.same_as[gone] = kept;
            self.sides[kept] |= self.sides[gone];
        }
        self.numbers.retain(|number| self.same_as[*number] == *number);
    }

    fn file_ends(self) -> Vec<(usize, String)> {
        let (all, mut ends) = (self.all, Vec::new());
        let modules = self.numbers.chunk_by(|&a, &b| all[a].module == all[b].module);
        for numbers in modules.filter(|numbers| numbers.len() > 1) {
            let (order, alike) = by_likeness(numbers, |it| all[it].path_from_end().collect());
            for (number, alike) in order.into_iter().zip(alike.windows(2)) {
                let mut parts: Vec<_> =
                    all[number].path_from_end().take(alike[0].max(alike[1]) + 1).collect();
                parts.reverse();
                ends.push((number, parts.join("/")));
            }
        }
        ends
    }
}

/// Sorts `numbers` by their parts. Also returns, for each and for the end, how many first parts it
/// has in common with the one before.
fn by_likeness<'s>(
    numbers: &[usize],
    parts: impl Fn(usize) -> Vec<&'s str>,
) -> (Vec<usize>, Vec<usize>) {
    let mut sorted: Vec<_> = numbers.iter().map(|&number| (parts(number), number)).collect();
    sorted.sort_unstable();
    let alike = sorted
        .windows(2)
        .map(|pair| pair[0].0.iter().zip(&pair[1].0).take_while(|(a, b)| a == b).count());
    let alike = [0].into_iter().chain(alike).chain([0]).collect();
    (sorted.into_iter().map(|(_, number)| number).collect(), alike)
}

/// Each unit spells a header's path from its own directory, as `src/io/../list.h`.
fn without_detours(path: &str) -> Cow<'_, str> {
    if !path.contains("/../") {
        return path.into();
    }
    let mut parts = Vec::new();
    for part in path.split('/') {
        if part != ".." || parts.pop_if(|last| !matches!(*last, "" | "." | "..")).is_none() {
            parts.push(part);
        }
    }
    parts.join("/").into()
}
