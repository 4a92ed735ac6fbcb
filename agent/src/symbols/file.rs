//! Names the addresses of one file, from the best source that has each.

use std::sync::Arc;

use cairn_unwind_tables::{FileAddress, elf::Elf};

use super::{
    DebugSearch,
    complaints::Complaints,
    demangle::demangle,
    table::{Layout, Table},
};
use crate::profile::{Frame, FrameKind, Module};

/// What has been read of one file. It holds no descriptor between calls.
pub struct Symbols {
    module: Arc<Module>,
    complaints: Complaints,
    tables: Option<Vec<Table>>,
}

impl Symbols {
    /// Reads nothing yet.
    pub fn new(module: Arc<Module>) -> Self {
        Self { complaints: Complaints::new(module.clone()), module, tables: None }
    }

    /// The frames of each address, outermost first, or none if no symbol's extent holds it.
    ///
    /// `file` must have the same contents in every call. A return address must already have been
    /// moved into its call instruction. Detail and speed give way to stay within `memory_limit`.
    pub fn name(
        &mut self,
        file: &Elf,
        _search: &DebugSearch<'_>,
        memory_limit: usize,
        addresses: &[FileAddress],
    ) -> Vec<Vec<Frame>> {
        if self.memory() > memory_limit {
            self.tables.iter_mut().flatten().for_each(Table::shrink);
        }
        let mut room = memory_limit.saturating_sub(self.memory());
        let tables = self.tables.get_or_insert_with(|| {
            let layouts = [(Layout::full(file), true), (Layout::dynamic(file), false)];
            let table = |(layout, is_complete)| {
                Some(Table::new(self.complaints.check("a symbol table", layout)??, is_complete))
            };
            layouts.into_iter().filter_map(table).collect()
        });
        let mut frames = vec![Vec::new(); addresses.len()];
        let mut unnamed: Vec<usize> = (0..addresses.len()).collect();
        unnamed.sort_by_key(|i| addresses[*i]);
        for table in tables {
            if unnamed.is_empty() {
                break;
            }
            let wanted: Vec<u64> = unnamed.iter().map(|i| addresses[*i].0).collect();
            let before = table.memory();
            let names =
                self.complaints.check("a symbol table", table.find(file, file, room, &wanted));
            room = room.saturating_sub(table.memory() - before);
            for (i, name) in unnamed.iter().zip(names.unwrap_or_default()) {
                frames[*i].extend(name.map(|name| Frame {
                    module: Some(self.module.clone()),
                    ..Frame::new(demangle(&name), FrameKind::Native)
                }));
            }
            unnamed.retain(|i| frames[*i].is_empty());
        }
        frames
    }

    /// The heap bytes held between calls.
    pub fn memory(&self) -> usize {
        let tables = self.tables.iter().flatten().map(|table| size_of::<Table>() + table.memory());
        self.complaints.memory() + tables.sum::<usize>()
    }
}
