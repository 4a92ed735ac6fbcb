//! Inlined calls, files and lines from DWARF, read a unit at a time inside a memory limit.
//!
//! The `addr2line` crate is not used because it cannot be given a limit: it keeps the header,
//! abbreviations and file list of every unit, and all that it has ever parsed.

mod directory;
mod fuel;
mod lines;
mod names;
mod pages;
mod reader;
mod room;
mod scopes;
mod span;
mod unit;
mod units;
mod zlib;

use std::sync::Arc;

use cairn_unwind_tables::elf::Elf;

use self::{
    directory::Directory,
    names::Names,
    pages::{PAGE_BYTES, Pages},
    reader::Pager,
    room::Room,
    span::Code,
    unit::{Context, Place},
    units::Units,
};
use super::complaints::Complaints;

/// With less than this, no debug data is read.
const MIN_ROOM: usize = 1 << 20;
/// The page that each section is at, and the buffers of a read.
const FIXED_BYTES: usize = 256 << 10;
const MAX_CACHED_PAGES: usize = 128;
/// The work that one call may do: a few seconds.
const FUEL_PER_CALL: u64 = 500_000_000;
/// After this many calls that ran out of fuel, a file's debug data is left alone.
const MAX_SPENT_CALLS: u8 = 3;

#[derive(Debug, thiserror::Error)]
enum DwarfError {
    #[error("it does not fit in the memory limit")]
    NoRoom,
    #[error(transparent)]
    Parse(#[from] gimli::Error),
    #[error(transparent)]
    File(#[from] cairn_unwind_tables::Error),
}

impl DwarfError {
    /// Whether more memory or more fuel might help.
    fn is_limit(&self) -> bool {
        matches!(self, Self::NoRoom | Self::Parse(gimli::Error::TooManyIterations))
    }
}

/// One function at an address, and the place in the source that it had reached.
#[derive(Default)]
pub(super) struct Call {
    pub name: Option<Arc<str>>,
    pub file: Option<Arc<str>>,
    pub line: u32,
}

/// What has been read of one file's debug data.
#[derive(Default)]
pub(super) struct Dwarf {
    open: Option<Box<Open>>,
    spent_calls: u8,
}

struct Open {
    pages: Pages,
    directory: Directory,
    units: Units,
    names: Names,
    /// The room that proved too small for the directory.
    refused_in: Option<usize>,
}

/// An address, and whether the function that holds it still lacks a name.
pub(super) type Question = (u64, bool);

impl Dwarf {
    /// Whether a file has debug data.
    pub fn is_in(file: &Elf) -> bool {
        file.section(".debug_info").is_some()
    }

    /// For each question the function and its inlined calls, outermost first. With no usable
    /// debug data at all, the list is empty.
    pub fn calls(
        &mut self,
        file: &Elf,
        supplement: Option<&Elf>,
        complaints: &mut Complaints,
        room: usize,
        questions: &[Question],
    ) -> Vec<Vec<Call>> {
        let files = [Some(file), supplement];
        self.open.take_if(|open| !open.suits(room));
        if self.open.is_none() && self.spent_calls < MAX_SPENT_CALLS {
            let open = Open::new(files, room);
            if open.as_ref().is_err_and(|error| !error.is_limit()) {
                self.give_up();
            }
            self.open = complaints.check("the debug data", open).map(Box::new);
        }
        let Some(open) = &mut self.open else { return Vec::new() };
        let (calls, is_spent) = open.calls(files, Code::of(file), complaints, room, questions);
        open.pages.rest();
        self.spent_calls += u8::from(is_spent);
        if self.spent_calls == MAX_SPENT_CALLS {
            complaints.check("all debug data", Err::<(), _>("it takes too long to read"));
            self.give_up();
        }
        calls
    }

    /// Reads no debug data from now on.
    pub fn give_up(&mut self) {
        *self = Self { open: None, spent_calls: MAX_SPENT_CALLS };
    }

    pub fn sweep(&mut self) {
        if let Some(open) = &mut self.open {
            open.units.sweep();
            open.names = Names::default();
        }
    }

    /// Frees what is needed to hold no more than `room` bytes.
    pub fn trim(&mut self, room: usize) {
        let excess = self.memory().saturating_sub(room);
        if let Some(open) = self.open.as_mut().filter(|_| excess > 0) {
            open.units.trim(open.units.memory().saturating_sub(excess));
        }
        if self.memory() > room {
            self.open = None;
        }
    }

    pub fn memory(&self) -> usize {
        self.open.as_ref().map_or(0, |open| {
            let caches = open.units.memory() + open.names.memory();
            size_of::<Open>() + open.pages.memory() + open.directory.memory() + caches
        })
    }
}

impl Open {
    fn new(files: [Option<&Elf>; 2], room: usize) -> Result<Self, DwarfError> {
        if room < MIN_ROOM {
            return Err(DwarfError::NoRoom);
        }
        Ok(Self {
            pages: Pages::open(files, room / 3)?,
            directory: Directory::default(),
            units: Units::default(),
            names: Names::default(),
            refused_in: None,
        })
    }

    /// Whether it is better to go on than to start afresh, now that the limit is `room`.
    fn suits(&self, room: usize) -> bool {
        room >= MIN_ROOM
            && self.pages.reserved() + self.directory.memory() <= room / 2
            && self.refused_in.is_none_or(|refused| room / 2 <= refused)
    }

    /// Also returns whether the fuel ran out.
    fn calls(
        &mut self,
        files: [Option<&Elf>; 2],
        code: Code,
        complaints: &mut Complaints,
        room: usize,
        questions: &[Question],
    ) -> (Vec<Vec<Call>>, bool) {
        // gimli holds up to two and a half times `scratch`: see `Context`.
        let (scratch, name_room) = (room / 10, room / 16);
        let most_pages = (room / 32 / PAGE_BYTES).min(MAX_CACHED_PAGES);
        let set_aside = FIXED_BYTES + scratch * 5 / 2 + name_room + most_pages * PAGE_BYTES;
        let free = room.saturating_sub(set_aside + self.pages.reserved());
        let directory_limit = (room / 2 - self.pages.reserved()).min(free / 2);
        let mut directory_room = Room(directory_limit.saturating_sub(self.directory.memory()));
        self.pages.keep_only(most_pages);

        let Self { pages, directory, units, names, refused_in } = self;
        let pager = Pager::new(files, pages, most_pages, FUEL_PER_CALL);
        let context = Context::new(&pager, code, scratch);
        let addresses: Vec<u64> = questions.iter().map(|question| question.0).collect();
        let growth = if directory.is_ready_for(&addresses) { 0 } else { directory_room.0 };
        units.trim(free.saturating_sub(directory.memory() + growth));
        let prepared = directory.prepare(&context, &mut directory_room, &addresses);
        if prepared.as_ref().is_err_and(DwarfError::is_limit) {
            *refused_in = Some(room);
        }
        complaints.check("part of the list of units", prepared);
        // From here on the directory grows by four bytes a unit.
        let mut directory_room = Room(free / 16);
        let unit_room = free.saturating_sub(directory.memory() + directory_room.0);

        // Each unit is read once, and the file from front to back.
        let mut order: Vec<(u32, usize)> = addresses
            .iter()
            .zip(0..)
            .filter_map(|(a, i)| Some((directory.unit_at(*a)?, i)))
            .collect();
        order.sort_unstable();
        let mut answers: Vec<Vec<Call>> = questions.iter().map(|_| Vec::new()).collect();
        for (offset, i) in order.into_iter().take_while(|_| !pager.is_spent()) {
            let unit = units.get(&context, complaints, unit_room, offset);
            let mut name = |entry| {
                names.get(entry, name_room, || {
                    let unit = Place { in_supplement: false, offset };
                    let name = names::read(&context, directory, &mut directory_room, unit, entry);
                    complaints.check("the name of an inlined call", name)?
                })
            };
            answers[i] = unit.calls(questions[i], &mut name);
        }
        let is_spent = pager.is_spent();
        if is_spent {
            // Some of those that are remembered as having none do have one.
            *names = Names::default();
        }
        (answers, is_spent)
    }
}
