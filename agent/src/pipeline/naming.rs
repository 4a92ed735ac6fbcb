//! Turns places into named frames. Each distinct address is looked up once.

use std::{
    cell::Cell,
    ops::Range,
    sync::{Arc, LazyLock},
    time::Duration,
};

use cairn_unwind_tables::{FileAddress, Pc, functions};
use foldhash::HashMap;

use super::{
    need::{Patience, Want},
    walking::{Place, Walk},
};
use crate::{
    clock::Time,
    process::{FileKey, MappedFile},
    profile::{Frame, FrameKind, Module, Stack},
    symbols::{DebugSearch, KernelSymbols, Symbols, read_cfi},
};

/// How long the names of a file that is not sampled stay.
const KEPT_FOR: Duration = Duration::from_secs(3600);
/// What an entry of a map and the header of an `Arc` add to a frame.
const ENTRY_BYTES: usize = 64;

static JIT: LazyLock<Arc<Frame>> = LazyLock::new(|| Arc::new(Frame::new("[jit]", FrameKind::Jit)));

/// What a worker needs to name addresses of one file. It is lent to one job at a time.
pub(super) struct Namer {
    symbols: Symbols,
    /// The extents of functions, found when an address first has no symbol.
    functions: Option<Box<[Range<u32>]>>,
}

impl Namer {
    /// The frames of each address, outermost first. This reads the file.
    pub fn name(
        &mut self,
        file: &MappedFile,
        search: &DebugSearch,
        memory_limit: usize,
        addresses: &[FileAddress],
    ) -> Vec<Vec<Frame>> {
        let mut named = self.symbols.name(&file.elf, search, memory_limit, addresses);
        let base = file.elf.base().0;
        for (frames, address) in named.iter_mut().zip(addresses).filter(|(f, _)| f.is_empty()) {
            let ranges = self.functions.get_or_insert_with(|| {
                let from_base = |address: FileAddress| (address.0 - base) as u32;
                let cfi = read_cfi(&file.elf, search);
                let ranges = cfi.iter().flat_map(|cfi| functions(&file.elf, cfi));
                ranges.map(|range| from_base(range.start)..from_base(range.end)).collect()
            });
            let offset = address.0.wrapping_sub(base);
            let next = ranges.partition_point(|function| u64::from(function.end) <= offset);
            let start = ranges.get(next).map_or(offset, |f| offset.min(f.start.into()));
            frames.push(unnamed(file.module.clone(), start));
        }
        named
    }

    fn memory(&self) -> usize {
        self.symbols.memory() + self.functions.as_deref().map_or(0, size_of_val)
    }
}

fn unnamed(module: Arc<Module>, offset: u64) -> Frame {
    let name = format!("{}+{offset:#x}", module.name);
    Frame { module: Some(module), ..Frame::new(name, FrameKind::Native) }
}

#[derive(Default)]
struct FileNames {
    /// Absent while it is lent.
    namer: Option<Namer>,
    frames: HashMap<FileAddress, Box<[Arc<Frame>]>>,
    frame_bytes: usize,
    used: Cell<Time>,
}

impl FileNames {
    fn memory(&self) -> u64 {
        (size_of::<Self>() + self.frame_bytes + self.namer.as_ref().map_or(0, Namer::memory)) as u64
    }
}

/// The names that have been looked up.
pub(super) struct Names {
    files: HashMap<FileKey, FileNames>,
    kernel_symbols: Option<KernelSymbols>,
    kernel_frames: HashMap<u64, Arc<Frame>>,
    limit: u64,
}

impl Names {
    pub fn new(limit: u64) -> Self {
        let (files, kernel_symbols, kernel_frames) = Default::default();
        Self { files, kernel_symbols, kernel_frames, limit }
    }

    /// The stack of a sample whose kernel frames are `kernel`, innermost first.
    pub fn stack(
        &self,
        walk: &Walk,
        kernel: &[Pc],
        now: Time,
        patience: Patience,
    ) -> Result<Stack, Want> {
        let mut frames: Vec<Arc<Frame>> = Vec::with_capacity(walk.places.len() + kernel.len());
        for place in walk.places.iter().rev() {
            match place {
                Place::File(file, address) => match self.known(file, *address, now) {
                    Some(known) => frames.extend_from_slice(known),
                    None => {
                        let want = Want::Names(file.clone(), self.unknown(file, walk, now));
                        if patience(&want) {
                            return Err(want);
                        }
                        let offset = address.0.wrapping_sub(file.elf.base().0);
                        frames.push(Arc::new(unnamed(file.module.clone(), offset)));
                    }
                },
                Place::Unusable(origin, offset) => {
                    let name = origin.region.backing.path().file_name().unwrap_or_default();
                    let module =
                        Module { name: name.to_string_lossy().into(), build_id: String::new() };
                    frames.push(Arc::new(unnamed(Arc::new(module), *offset)));
                }
                Place::Generated if frames.last() == Some(&JIT) => {}
                Place::Generated => frames.push(JIT.clone()),
            }
        }
        let kernel = kernel.iter().rev().map(|pc| pc.address().0);
        let unknown: Vec<u64> =
            kernel.clone().filter(|a| !self.kernel_frames.contains_key(a)).collect();
        if !unknown.is_empty() {
            let want = Want::KernelNames(unknown);
            if patience(&want) {
                return Err(want);
            }
        }
        let anonymous = || Arc::new(Frame::new("[kernel]", FrameKind::Kernel));
        frames
            .extend(kernel.map(|a| self.kernel_frames.get(&a).cloned().unwrap_or_else(anonymous)));
        Ok(Stack::new(frames, walk.incomplete))
    }

    pub fn lend(&mut self, file: &MappedFile) -> Namer {
        let kept = self.files.get_mut(&file.key).and_then(|names| names.namer.take());
        kept.unwrap_or_else(|| Namer {
            symbols: Symbols::new(file.module.clone()),
            functions: None,
        })
    }

    pub fn lend_kernel(&mut self) -> KernelSymbols {
        self.kernel_symbols.take().unwrap_or_default()
    }

    /// Takes back a namer, if it is still good, and what it found.
    pub fn learn(
        &mut self,
        file: &MappedFile,
        namer: Option<Namer>,
        named: impl Iterator<Item = (FileAddress, Vec<Frame>)>,
        now: Time,
    ) {
        let names = self.files.entry(file.key).or_default();
        names.namer = namer;
        names.used.set(now);
        for (address, mut frames) in named {
            if frames.is_empty() {
                frames
                    .push(unnamed(file.module.clone(), address.0.wrapping_sub(file.elf.base().0)));
            }
            names.frame_bytes += frames.iter().map(frame_bytes).sum::<usize>();
            names.frames.insert(address, frames.into_iter().map(Arc::new).collect());
        }
    }

    pub fn learn_kernel(
        &mut self,
        symbols: KernelSymbols,
        named: impl Iterator<Item = (u64, Frame)>,
    ) {
        self.kernel_symbols = Some(symbols);
        self.kernel_frames.extend(named.map(|(address, frame)| (address, Arc::new(frame))));
    }

    /// Forgets the files that were least recently sampled, until the rest is inside the limit.
    pub fn trim(&mut self) {
        let mut excess = self.memory().saturating_sub(self.limit);
        if excess == 0 {
            return;
        }
        let mut by_use: Vec<_> =
            self.files.iter().map(|(key, n)| (n.used.get(), *key, n.memory())).collect();
        by_use.sort_by_key(|(used, ..)| *used);
        for (_, key, memory) in by_use {
            self.files.remove(&key);
            excess = excess.saturating_sub(memory);
            if excess == 0 {
                return;
            }
        }
        self.kernel_frames = HashMap::default();
    }

    pub fn sweep(&mut self, now: Time) {
        self.files.retain(|_, names| now.since(names.used.get()) < KEPT_FOR);
    }

    /// Forgets the names in modules and BPF programs, which come and go, and those that newly
    /// arrived debug data will improve.
    pub fn expire(&mut self) {
        for names in self.files.values_mut() {
            if names.namer.as_ref().is_some_and(|namer| namer.symbols.is_outdated()) {
                (names.frames, names.frame_bytes) = Default::default();
            }
        }
        if let Some(symbols) = &self.kernel_symbols {
            self.kernel_frames.retain(|address, _| symbols.is_permanent(*address));
        }
    }

    pub fn memory(&self) -> u64 {
        let kernel = self.kernel_symbols.as_ref().map_or(0, KernelSymbols::memory)
            + self.kernel_frames.len() * (2 * ENTRY_BYTES + size_of::<Frame>());
        kernel as u64 + self.files.values().map(FileNames::memory).sum::<u64>()
    }

    fn known(&self, file: &MappedFile, address: FileAddress, now: Time) -> Option<&[Arc<Frame>]> {
        let names = self.files.get(&file.key)?;
        names.used.set(now);
        names.frames.get(&address).map(|frames| &**frames)
    }

    fn unknown(&self, wanted: &MappedFile, walk: &Walk, now: Time) -> Vec<FileAddress> {
        let addresses = walk.places.iter().filter_map(|place| match place {
            Place::File(file, address) if file.key == wanted.key => Some(*address),
            _ => None,
        });
        addresses.filter(|address| self.known(wanted, *address, now).is_none()).collect()
    }
}

fn frame_bytes(frame: &Frame) -> usize {
    ENTRY_BYTES
        + size_of::<Frame>()
        + frame.name.len()
        + frame.file.as_ref().map_or(0, |file| file.len())
}
