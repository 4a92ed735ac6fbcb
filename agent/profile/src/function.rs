//! Which frames are of one function.

use std::{borrow::Cow, hash::BuildHasher};

use foldhash::{HashMap, fast::RandomState};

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

/// All that a frame says about which function it is of. What it does not know is empty.
#[derive(Clone, Copy)]
pub struct Definition<'a> {
    /// As in the frame.
    pub name: &'a str,
    /// What kind of code it is.
    pub kind: FrameKind,
    /// Whether it is an inlined call.
    pub inlined: bool,
    /// The name of the file that holds its code.
    pub module: &'a str,
    /// The build ID of that.
    pub build_id: &'a str,
    /// The source file that defines it.
    pub file: &'a str,
}

impl<'a> Definition<'a> {
    /// Samples without frames count for this, so that shares of self time add up.
    pub const NO_FRAMES: Self = Self {
        name: "[unknown]",
        kind: FrameKind::Native,
        inlined: false,
        module: "",
        build_id: "",
        file: "",
    };

    fn of(frame: &'a Frame) -> Self {
        let (module, build_id) =
            frame.module.as_ref().map_or(("", ""), |it| (&*it.name, &*it.build_id));
        let file = frame.function_file.as_deref().or(frame.file.as_deref()).unwrap_or_default();
        Self { name: &frame.name, kind: frame.kind, inlined: frame.inlined, module, build_id, file }
    }

    /// Each unit spells a header's path from its own directory, as `src/io/../list.h`.
    pub fn without_detours(path: &str) -> Cow<'_, str> {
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
        let definitions = profile.frames().iter().map(|frame| Definition::of(frame));
        Self::of_definitions(definitions, profile.base.as_ref().map(|_| profile))
    }

    /// The same for the frames with these `definitions`, which may be those of a `difference`.
    pub(super) fn of_definitions(
        definitions: impl Iterator<Item = Definition<'a>> + Clone,
        difference: Option<&Profile>,
    ) -> Self {
        let mut functions = Self::by_files(definitions);
        // Only those that share a name are worth sorting by their texts.
        let hasher = RandomState::default();
        let hashes = functions.all.iter().map(|it| hasher.hash_one(it.name));
        let mut hashes = Vec::from_iter(hashes.zip(0..));
        hashes.sort_unstable();
        let shared = hashes.chunk_by(|a, b| a.0 == b.0).filter(|alike| alike.len() > 1);
        let mut order = Vec::from_iter(shared.flatten().map(|(_, number): &(_, usize)| *number));
        order.sort_unstable_by_key(|&number| &functions.all[number]);
        let groups = order.chunk_by(|&a, &b| functions.all[a].is_namesake_of(&functions.all[b]));
        let groups: Vec<_> = groups.filter(|group| group.len() > 1).collect();
        let mut sides = functions.sides(difference);
        let mut same_as: Vec<usize> = (0..functions.all.len()).collect();
        for group in groups {
            let mut namesakes = Namesakes {
                all: &functions.all,
                numbers: group.into(),
                sides: &mut sides,
                same_as: &mut same_as,
            };
            namesakes.join_those_without_debug_data();
            if difference.is_some() {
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

    fn by_files(definitions: impl Iterator<Item = Definition<'a>> + Clone) -> Self {
        // A Go program has one function of a name, but a package's `init` has lines from all its files.
        let mut go_files = HashMap::default();
        for it in definitions.clone().filter(|it| it.kind == FrameKind::Go) {
            let file = Definition::without_detours(it.file);
            let first = go_files.entry([it.name, it.module, it.build_id]).or_insert(file.clone());
            *first = file.min(first.clone());
        }
        let mut all = Dictionary::default();
        let of_frame =
            definitions.map(|Definition { name, kind, inlined, module, build_id, file }| {
                let file = match kind {
                    FrameKind::Go => go_files[&[name, module, build_id]].clone(),
                    _ => Definition::without_detours(file),
                };
                all.index(FunctionKey {
                    name,
                    kind,
                    inlined,
                    module,
                    file,
                    ..FunctionKey::default()
                })
            });
        Self { of_frame: of_frame.collect(), all: all.into_values() }
    }

    fn sides(&self, difference: Option<&Profile>) -> Vec<Sides> {
        let mut sides = vec![0; self.all.len()];
        for entry in difference.iter().flat_map(|it| it.entries()) {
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
