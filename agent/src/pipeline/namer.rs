//! Names addresses of one file, on a worker.

use std::{ops::Range, sync::Arc};

use cairn_unwind_tables::{FileAddress, functions};

use crate::{
    process::MappedFile,
    profile::{Frame, FrameKind, Module},
    symbols::{DebugSearch, Symbols, read_cfi},
};

/// What has been read of a file. It is lent to one job at a time.
pub(super) struct Namer {
    symbols: Symbols,
    /// The extents of functions, found when an address first has no symbol.
    functions: Option<Box<[Range<u32>]>>,
}

impl Namer {
    pub fn new(file: &MappedFile) -> Self {
        Self { symbols: Symbols::new(file.module.clone()), functions: None }
    }

    /// The frames of each address, outermost first. This reads the file.
    pub fn name(
        &mut self,
        file: &MappedFile,
        search: &DebugSearch,
        memory_limit: u64,
        addresses: &[FileAddress],
    ) -> Vec<Vec<Frame>> {
        let mut named = self.symbols.name(&file.elf, search, memory_limit as usize, addresses);
        let base = file.elf.base().0;
        for (frames, address) in named.iter_mut().zip(addresses).filter(|(f, _)| f.is_empty()) {
            let ranges = self.functions.get_or_insert_with(|| {
                let from_base = |address: FileAddress| (address.0 - base) as u32;
                let cfi = read_cfi(&file.elf, search, memory_limit);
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

    /// Whether debug data has arrived that would give better names.
    pub fn is_outdated(&self) -> bool {
        self.symbols.is_outdated()
    }

    pub fn sweep(&mut self) {
        self.symbols.sweep();
    }

    pub fn memory(&self) -> usize {
        self.symbols.memory() + self.functions.as_deref().map_or(0, size_of_val)
    }
}

/// The frame of code that has no symbol.
pub(super) fn unnamed(module: Arc<Module>, offset: u64) -> Frame {
    let name = format!("{}+{offset:#x}", module.name);
    Frame { module: Some(module), ..Frame::new(name, FrameKind::Native) }
}
