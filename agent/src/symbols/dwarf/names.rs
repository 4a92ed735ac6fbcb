//! The names of functions, by their entries.

use std::sync::Arc;

use foldhash::HashMap;
use gimli::UnitOffset;

use super::{
    DwarfError,
    directory::Directory,
    room::{Room, shared_text_bytes},
    unit::{Context, Entry, Place},
};
use crate::symbols::demangle::demangle;

/// A call leads to an abstract function, and that to a declaration. LTO adds a step or two.
const MAX_REFERENCES: usize = 8;

#[derive(Default)]
pub(super) struct Names {
    known: HashMap<Place, Option<Arc<str>>>,
    text_bytes: usize,
}

impl Names {
    /// The name for `entry`, which `read` is asked for unless it is known.
    pub fn get(
        &mut self,
        entry: Place,
        room: usize,
        read: impl FnOnce() -> Option<String>,
    ) -> Option<Arc<str>> {
        // Growing doubles the table while the old one is still held.
        if self.memory() > room / 3 {
            *self = Self::default();
        }
        let name = self.known.entry(entry).or_insert_with(|| {
            read().inspect(|name| self.text_bytes += shared_text_bytes(name)).map(Arc::from)
        });
        name.clone()
    }

    pub fn memory(&self) -> usize {
        let slot_bytes = size_of::<(Place, Option<Arc<str>>)>() + 1;
        self.text_bytes + self.known.capacity() * 8 / 7 * slot_bytes
    }
}

/// Follows references from `place` to a mangled name, which has the namespace, or else a plain one.
pub(super) fn read(
    context: &Context,
    directory: &mut Directory,
    room: &mut Room,
    mut likely_unit: Place,
    mut place: Place,
) -> Result<Option<String>, DwarfError> {
    let mut plain = None;
    for _ in 0..MAX_REFERENCES {
        likely_unit = directory.unit_holding(context, room, likely_unit, place)?;
        let unit = context.unit(likely_unit)?;
        let offset = UnitOffset((place.offset - unit.place.offset) as usize);
        let mut entries = unit.inner.entries_raw(Some(offset))?;
        let Some(abbreviation) = entries.read_abbreviation()? else { break };
        let entry = Entry::read(context, &mut entries, abbreviation, |_| {})?;
        // In C a linkage name is an alias, such as glibc's `__GI_read`.
        let is_mangled = |name: &String| name.starts_with("_Z") || name.starts_with("_R");
        if let Some(name) = unit.text(entry.linkage_name).filter(is_mangled) {
            return Ok(Some(demangle(&name)));
        }
        plain = plain.or_else(|| unit.text(entry.name));
        match entry.origin.and_then(|origin| unit.target(origin)) {
            Some(origin) => place = origin,
            None => break,
        }
    }
    Ok(plain.filter(|name| !name.is_empty()).map(|name| demangle(&name)))
}
