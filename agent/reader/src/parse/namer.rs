//! Names the addresses of one file.

use std::{ops::Range, sync::Arc};

use cairn_objects::{DebugSearch, Symbols, read_cfi};
use cairn_profile::{Frame, FrameKind, Module};
use cairn_runtimes::{RUNTIMES, RuntimeSymbols};
use cairn_unwind_tables::{FileAddress, elf::Elf, functions};

use crate::interface::Named;

/// What has been read of a file.
pub(super) struct FileNamer {
    module: Arc<Module>,
    pub symbols: Symbols,
    runtime: Option<Box<dyn RuntimeSymbols>>,
    /// The extents of functions, found when an address first has no symbol.
    functions: Option<Box<[Range<u32>]>>,
}

impl FileNamer {
    pub fn new(file: &Elf, module: &Arc<Module>) -> Self {
        Self {
            module: module.clone(),
            symbols: Symbols::new(module.clone()),
            runtime: RUNTIMES.iter().find_map(|runtime| runtime.file_names(file)),
            functions: None,
        }
    }

    pub fn name(
        &mut self,
        file: &Elf,
        search: &DebugSearch,
        limit: usize,
        addresses: &[FileAddress],
    ) -> Named {
        let own = self.runtime.as_ref().map(|it| it.name(file, &self.module, limit, addresses));
        let mut frames =
            own.and_then(Result::ok).unwrap_or_else(|| vec![Vec::new(); addresses.len()]);
        let all = frames.iter_mut().zip(addresses.iter().copied());
        let (places, rest): (Vec<_>, Vec<_>) = all.filter(|(frames, _)| frames.is_empty()).unzip();
        if !rest.is_empty() || self.symbols.lacks_debug_data() {
            let native = self.symbols.name(file, search, limit, &rest);
            for ((place, mut frames), address) in places.into_iter().zip(native).zip(rest) {
                if frames.is_empty() {
                    frames.push(self.unnamed(file, search, limit, address));
                }
                *place = frames;
            }
        }
        let supersedes = self.symbols.is_outdated();
        if supersedes {
            // The next call counts as the one that replaces the outdated names.
            self.symbols.name(file, search, limit, &[]);
        }
        Named {
            frames,
            lacks_debug_data: self.symbols.lacks_debug_data(),
            supersedes,
            missed: None,
        }
    }

    /// Code that has no symbol goes by the start of its function.
    fn unnamed(
        &mut self,
        file: &Elf,
        search: &DebugSearch,
        limit: usize,
        at: FileAddress,
    ) -> Frame {
        let base = file.base().0;
        let ranges = self.functions.get_or_insert_with(|| {
            let from_base = |address: FileAddress| (address.0 - base) as u32;
            let cfi = read_cfi(file, search, limit as u64);
            let ranges = cfi.iter().flat_map(|cfi| functions(file, cfi));
            ranges.map(|range| from_base(range.start)..from_base(range.end)).collect()
        });
        let offset = at.0.wrapping_sub(base);
        let next = ranges.partition_point(|function| u64::from(function.end) <= offset);
        let start = ranges.get(next).map_or(offset, |it| offset.min(it.start.into()));
        let name = format!("{}+{start:#x}", self.module.name);
        Frame { module: Some(self.module.clone()), ..Frame::new(name, FrameKind::Native) }
    }

    pub fn is_for(&self, module: &Module) -> bool {
        *self.module == *module
    }

    /// Lets go of all that can be read again.
    pub fn shrink(&mut self) {
        self.symbols.shrink();
        self.functions = None;
    }

    pub fn memory(&self) -> usize {
        self.symbols.memory() + self.functions.as_deref().map_or(0, size_of_val)
    }
}
