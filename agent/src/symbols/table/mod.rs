//! ELF symbol tables: which symbol holds an address, and which of its names to show.

mod dynamic;
mod index;
mod label;
mod layout;
mod mini;
mod nearby;
mod set;

use cairn_unwind_tables::{Error, elf::Elf};

pub(super) use self::{dynamic::Dynamic, layout::Layout, set::Tables};
use self::{index::Index, nearby::Nearby};
use super::demangle::undecorated;

/// What a name is wanted for. An IFUNC has the address of the function that resolves it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// The code at the address.
    Code,
    /// What a call through the resolver at the address reaches.
    Resolved,
}

/// One symbol table. Names stay in the file, and so does the rest if an index would not fit.
struct Table {
    layout: Layout,
    /// Whether it lists local functions too, so that code without a symbol is the exception.
    is_complete: bool,
    code_symbols: Option<usize>,
    index: Option<Index>,
}

impl Table {
    pub fn new(layout: Layout, is_complete: bool) -> Self {
        Self { layout, is_complete, code_symbols: None, index: None }
    }

    /// The raw name of the symbol that holds each of `addresses`, which are sorted. The table is
    /// in `file`, and the code in `code`. An index is built if it takes at most `room` bytes.
    pub fn find(
        &mut self,
        file: &Elf,
        code: &Elf,
        room: usize,
        purpose: Purpose,
        addresses: &[u64],
    ) -> Result<Vec<Option<String>>, Error> {
        let most = self.code_symbols.unwrap_or(self.layout.count as usize);
        if self.index.is_none() && Index::memory_for(most) <= room {
            self.index = Some(Index::build(file, &self.layout, most)?);
        }
        let nearby = match &self.index {
            Some(index) => addresses.iter().map(|address| index.nearby(*address)).collect(),
            None => {
                let (nearby, code_symbols) = nearby::scan(file, &self.layout, addresses)?;
                self.code_symbols = Some(code_symbols);
                nearby
            }
        };
        let name =
            |(nearby, address)| self.best_name(file, purpose, self.holders(nearby, code, address));
        Ok(nearby.iter().zip(addresses.iter().copied()).map(name).collect())
    }

    fn holders<'a>(&self, nearby: &'a Nearby, code: &Elf, address: u64) -> &'a [u32] {
        nearby.holders(|start| {
            start == address || self.is_complete && label::reaches(code, start, address)
        })
    }

    /// Of several names for one function, the one that its callers are likeliest to have written.
    fn best_name(&self, file: &Elf, purpose: Purpose, aliases: &[u32]) -> Option<String> {
        let symbols = aliases.iter().filter_map(|number| {
            let symbol = self.layout.symbol(file, *number).ok()?;
            let name = self.layout.name(file, &symbol).ok().filter(|name| !name.is_empty())?;
            let bare = undecorated(&name);
            let underscores = bare.bytes().take_while(|byte| *byte == b'_').count();
            let (is_local, is_weak) = (
                symbol.st_bind() == object::elf::STB_LOCAL,
                symbol.st_bind() == object::elf::STB_WEAK,
            );
            let is_ifunc = symbol.st_type() == object::elf::STT_GNU_IFUNC;
            let is_other_kind = is_ifunc != (purpose == Purpose::Resolved);
            Some(((is_other_kind, is_local, underscores, is_weak, bare.len()), name))
        });
        symbols.min().map(|(_, name)| name)
    }

    /// Frees the index. Lookups go on without it.
    pub fn shrink(&mut self) {
        self.code_symbols = self.index.take().map(|index| index.len()).or(self.code_symbols);
    }

    pub fn memory(&self) -> usize {
        self.index.as_ref().map_or(0, Index::memory)
    }
}
