//! The dictionary of code: frames, and the stacks made of them.
//!
//! Stacks form a tree of *nodes*. A stack's record names the node that it shares with an earlier
//! stack, and adds a node for each frame after that.
//!
//! | tag | record | fields |
//! |---|---|---|
//! | 1 | frame | `4 * kind + 2 * has_module + is_inlined`, name, file?, line, and the module's name and build ID if it has one |
//! | 2 | stack | node?, count, frames; the stack is the path from the root to the last node |
//! | 3 | function's file | a text |
//! | 4 | function's first line | a number |
//! | 5 | address | the address in the module, and the size of that's `.text` |
//!
//! A frame's kind is its place in [`FrameKind::ALL`]. Records 3 to 5 add to the frame before them. Format 1
//! lacks them, and is otherwise the same as format 2.

use std::{hash::BuildHasher, sync::Arc};

use cairn_profile::{Definition, Frame, FrameKind, Module, ROOT, Stack};
use foldhash::{HashMap, quality::RandomState};
use twox_hash::XxHash3_64;

use super::{
    Damage, Numbering,
    bytes::{ByteReader, put, put_optional},
    texts::{TEXT, TextEncoder, Texts},
};

const FRAME: u64 = 1;
const STACK: u64 = 2;
const FUNCTION_FILE: u64 = 3;
const START_LINE: u64 = 4;
const ADDRESS: u64 = 5;
const INLINED: u64 = 1;
const HAS_MODULE: u64 = 2;
const KIND_SHIFT: u32 = 2;

/// Numbers stacks, and writes the records of those that are new.
#[derive(Default)]
pub struct StackEncoder {
    /// The records that have not been taken yet.
    pub records: Vec<u8>,
    texts: TextEncoder,
    frames: Numbering,
    stacks: Numbering,
    /// Nodes, by the hash of the frames that lead to them.
    nodes: Numbering,
    hasher: RandomState,
}

impl StackEncoder {
    pub fn number(&mut self, stack: &Stack) -> u32 {
        self.stacks.get(stack.fingerprint()).unwrap_or_else(|| {
            let mut hash = 0;
            let path = Vec::from_iter(stack.frame_fingerprints().iter().map(|frame| {
                hash = self.hasher.hash_one((hash, frame));
                hash
            }));
            let mut known = path.iter().enumerate().rev();
            let shared = known.find_map(|(depth, hash)| Some((depth + 1, self.nodes.get(*hash)?)));
            let (depth, node) = shared.unzip();
            let tail = Vec::from_iter((depth.unwrap_or(0)..path.len()).map(|at| {
                (self.frame(&stack.frames()[at], stack.frame_fingerprints()[at]), path[at])
            }));
            put(&mut self.records, STACK);
            put_optional(&mut self.records, node);
            put(&mut self.records, tail.len() as u64);
            for (frame, hash) in tail {
                put(&mut self.records, frame);
                self.nodes.add(hash);
            }
            self.stacks.add(stack.fingerprint())
        })
    }

    /// Forgets enough to take at most `limit` bytes. Nodes are the most, and missed the least.
    pub fn trim(&mut self, limit: usize) {
        if self.nodes.memory() > limit / 4 {
            self.nodes.forget();
        }
        if self.memory() > limit {
            [&mut self.stacks, &mut self.frames, &mut self.texts.known, &mut self.nodes]
                .into_iter()
                .for_each(Numbering::forget);
        }
    }

    pub fn memory(&self) -> usize {
        self.stacks.memory()
            + self.frames.memory()
            + self.texts.known.memory()
            + self.nodes.memory()
    }

    fn frame(&mut self, frame: &Frame, hash: u64) -> u32 {
        self.frames.get(hash).unwrap_or_else(|| {
            let Self { records, texts, .. } = self;
            let mut text = |text: &str| texts.number(text, records);
            let (name, file) = (text(&frame.name), frame.file.as_deref().map(&mut text));
            let function_file = frame.function_file.as_deref().map(&mut text);
            let module = frame.module.as_ref().map(|it| [text(&it.name), text(&it.build_id)]);
            let kind =
                FrameKind::ALL.iter().position(|kind| *kind == frame.kind).unwrap_or(0) as u64;
            let flags =
                u64::from(frame.inlined) * INLINED + u64::from(module.is_some()) * HAS_MODULE;
            put(records, FRAME);
            put(records, kind << KIND_SHIFT | flags);
            put(records, name);
            put_optional(records, file);
            put(records, frame.line);
            module.into_iter().flatten().for_each(|text| put(records, text));
            if let Some(text) = function_file {
                put(records, FUNCTION_FILE);
                put(records, text);
            }
            if frame.start_line > 0 {
                put(records, START_LINE);
                put(records, frame.start_line);
            }
            if let Some(module) = frame.module.as_ref().filter(|_| frame.address > 0) {
                [ADDRESS, frame.address, module.text_bytes]
                    .into_iter()
                    .for_each(|it| put(records, it));
            }
            self.frames.add(hash)
        })
    }
}

struct StoredFrame {
    kind: FrameKind,
    inlined: bool,
    name: u32,
    file: Option<u32>,
    line: u32,
    function_file: Option<u32>,
    module: Option<[u32; 2]>,
    start_line: u32,
    address: u64,
    text_bytes: u64,
}

/// The frames and stacks of a segment.
pub struct StackDictionary {
    texts: Texts,
    frames: Vec<StoredFrame>,
    /// As in a [`StackTree`](cairn_profile::StackTree), so the records' first node is number 1.
    nodes: Vec<(u32, u32)>,
    /// The innermost node of each stack.
    stacks: Vec<u32>,
}

impl Default for StackDictionary {
    fn default() -> Self {
        let (texts, frames, stacks) = Default::default();
        Self { texts, frames, nodes: vec![(ROOT, 0)], stacks }
    }
}

/// What the frames that are made from a dictionary share.
#[derive(Default)]
pub struct FrameStrings {
    modules: HashMap<([u32; 2], u64), Arc<Module>>,
    texts: HashMap<u32, Arc<str>>,
    /// Without those, far more stacks are alike.
    pub with_addresses: bool,
}

impl StackDictionary {
    /// Adds the next records.
    pub fn read(&mut self, records: &[u8]) -> Result<(), Damage> {
        let mut cursor = ByteReader(records);
        while !cursor.is_empty() {
            match cursor.number()? {
                TEXT => self.texts.read(&mut cursor)?,
                FRAME => self.read_frame(&mut cursor)?,
                tag @ FUNCTION_FILE..=ADDRESS => {
                    let frame = self.frames.last_mut().ok_or(Damage("a record is of no frame"))?;
                    match tag {
                        FUNCTION_FILE => {
                            frame.function_file = Some(cursor.reference(self.texts.count())?)
                        }
                        START_LINE => frame.start_line = cursor.small()?,
                        _ => {
                            (frame.address, frame.text_bytes) = (cursor.number()?, cursor.number()?)
                        }
                    }
                }
                STACK => {
                    let mut parent = cursor.reference(self.nodes.len())?;
                    for _ in 0..cursor.number()? {
                        self.nodes.push((parent, cursor.reference(self.frames.len())?));
                        parent = self.nodes.len() as u32 - 1;
                    }
                    self.stacks.push(parent);
                }
                _ => return Err(Damage("a record is of no known kind")),
            }
        }
        Ok(())
    }

    pub fn stacks(&self) -> usize {
        self.stacks.len()
    }

    pub fn frames(&self) -> usize {
        self.frames.len()
    }

    /// The numbers of a stack's frames, from the leaf.
    pub fn path(&self, stack: u32) -> impl Iterator<Item = u32> {
        let node = |number: u32| (number != ROOT).then(|| self.nodes[number as usize]);
        std::iter::successors(node(self.stacks[stack as usize]), move |(parent, _)| node(*parent))
            .map(|(_, frame)| frame)
    }

    /// The parent and the frame of each.
    pub fn nodes(&self) -> &[(u32, u32)] {
        &self.nodes
    }

    /// The innermost node of each stack.
    pub fn ends(&self) -> &[u32] {
        &self.stacks
    }

    /// The bytes that it takes while [`Self::fingerprints`] are made.
    pub fn memory_with_fingerprints(&self) -> usize {
        let hashes = self.texts.count() + self.frames.len() + self.nodes.len() + self.stacks.len();
        self.memory() + hashes * size_of::<u64>()
    }

    /// For each stack a hash of all that its frames say, which is the same in every segment.
    pub fn fingerprints(&self) -> Vec<u64> {
        let texts = Vec::from_iter(self.texts.all().map(hash_text));
        let text = |number: Option<u32>| number.map_or(0, |number| texts[number as usize]);
        let frames = Vec::from_iter(self.frames.iter().map(|it| {
            let [module, build_id] = it.module.map_or([None; 2], |texts| texts.map(Some));
            let [a, b, c, d, e] =
                [Some(it.name), it.file, it.function_file, module, build_id].map(text);
            let (kind, lines) =
                (it.kind as u64, u64::from(it.line) << 32 | u64::from(it.start_line));
            hash(&[
                a,
                b,
                c,
                d,
                e,
                kind << 1 | u64::from(it.inlined),
                lines,
                it.address,
                it.text_bytes,
            ])
        }));
        let mut nodes = vec![0; self.nodes.len()];
        for (node, &(parent, frame)) in self.nodes.iter().enumerate().skip(1) {
            nodes[node] = hash(&[nodes[parent as usize], frames[frame as usize]]);
        }
        self.stacks.iter().map(|node| nodes[*node as usize]).collect()
    }

    /// For each frame two such hashes: of its [`Definition`], and of what that has in common with its namesakes.
    /// Only in Go do functions depend on the build.
    pub fn definition_fingerprints(&self) -> impl Iterator<Item = [u64; 2]> {
        let texts = Vec::from_iter(self.texts.all().map(hash_text));
        let mut files = HashMap::default();
        self.frames.iter().map(move |it| {
            let text = |number: Option<u32>| number.map_or(0, |number| texts[number as usize]);
            let [module, build_id] = it.module.map_or([None; 2], |texts| texts.map(Some));
            let kind = (it.kind as u64) << 1 | u64::from(it.inlined);
            let namesakes = hash(&[text(Some(it.name)), kind, text(module)]);
            let file = it.function_file.or(it.file).map_or(0, |file| {
                let new = || hash_text(&Definition::without_detours(self.texts.get(file)));
                *files.entry(file).or_insert_with(new)
            });
            [
                hash(&[namesakes, file, text(build_id.filter(|_| it.kind == FrameKind::Go))]),
                namesakes,
            ]
        })
    }

    pub fn definition(&self, frame: u32) -> Definition<'_> {
        let it = &self.frames[frame as usize];
        let text = |number: Option<u32>| number.map_or("", |number| self.texts.get(number));
        let [module, build_id] = it.module.map_or([None; 2], |texts| texts.map(Some)).map(text);
        let (name, file) = (text(Some(it.name)), text(it.function_file.or(it.file)));
        Definition { name, kind: it.kind, inlined: it.inlined, module, build_id, file }
    }

    pub fn frame(&self, number: u32, shared: &mut FrameStrings) -> Frame {
        let stored = &self.frames[number as usize];
        let StoredFrame { kind, inlined, name, file, line, function_file, start_line, .. } =
            *stored;
        let [address, text_bytes] =
            if shared.with_addresses { [stored.address, stored.text_bytes] } else { [0; 2] };
        let module = stored.module.map(|texts| {
            let new = || {
                let [name, build_id] = texts.map(|text| self.texts.get(text));
                Arc::new(Module { text_bytes, ..Module::new(name, build_id) })
            };
            shared.modules.entry((texts, text_bytes)).or_insert_with(new).clone()
        });
        let mut text = |number| {
            shared.texts.entry(number).or_insert_with(|| self.texts.get(number).into()).clone()
        };
        let [file, function_file] = [file, function_file].map(|it| it.map(&mut text));
        Frame {
            name: text(name),
            file,
            function_file,
            kind,
            inlined,
            line,
            module,
            start_line,
            address,
        }
    }

    /// For each stack, whether a frame of it is of a kind that it `admits`, and has a name that
    /// `is_wanted`, or else `is_at` a wanted build ID and address.
    pub fn having<E>(
        &self,
        admits: impl Fn(FrameKind, bool) -> bool,
        mut is_wanted: impl FnMut(&str) -> Result<bool, E>,
        is_at: impl Fn(&str, u64) -> bool,
    ) -> Result<Vec<bool>, E> {
        let mut names = vec![None; self.texts.count()];
        let mut nodes = vec![false];
        for &(parent, frame) in &self.nodes[1..] {
            let StoredFrame { name, kind, inlined, module, address, .. } =
                self.frames[frame as usize];
            nodes.push(match names[name as usize] {
                _ if nodes[parent as usize] => true,
                _ if address > 0
                    && module.is_some_and(|[_, id]| is_at(self.texts.get(id), address)) =>
                {
                    true
                }
                _ if !admits(kind, inlined) => false,
                Some(known) => known,
                None => *names[name as usize].insert(is_wanted(self.texts.get(name))?),
            });
        }
        Ok(self.stacks.iter().map(|&node| nodes[node as usize]).collect())
    }

    pub fn memory(&self) -> usize {
        let arrays = size_of_val(&self.frames[..]) + size_of_val(&self.nodes[..]);
        self.texts.memory() + arrays + size_of_val(&self.stacks[..])
    }

    fn read_frame(&mut self, cursor: &mut ByteReader<'_>) -> Result<(), Damage> {
        let (flags, texts) = (cursor.number()?, self.texts.count());
        let kind = FrameKind::ALL
            .get((flags >> KIND_SHIFT) as usize)
            .ok_or(Damage("a frame is of no known kind"))?;
        self.frames.push(StoredFrame {
            kind: *kind,
            inlined: flags & INLINED != 0,
            name: cursor.reference(texts)?,
            file: cursor.optional_reference(texts)?,
            line: cursor.small()?,
            function_file: None,
            start_line: 0,
            address: 0,
            text_bytes: 0,
            module: match flags & HAS_MODULE {
                0 => None,
                _ => Some([cursor.reference(texts)?, cursor.reference(texts)?]),
            },
        });
        Ok(())
    }
}

fn hash(words: &[u64]) -> u64 {
    XxHash3_64::oneshot(bytemuck::cast_slice(words))
}

/// An empty text is like none.
fn hash_text(text: &str) -> u64 {
    if text.is_empty() { 0 } else { XxHash3_64::oneshot(text.as_bytes()) }
}
