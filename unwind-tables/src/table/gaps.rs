//! The rules for code that no FDE describes.

use std::ops::Range;

use crate::{Cfi, Error, Kind, Rule, elf::Elf};

/// What is known of the code between FDEs.
pub(super) struct Gaps {
    entry: Option<u32>,
}

impl Gaps {
    pub fn describe(file: &Elf, cfi: &Cfi) -> Result<Self, Error> {
        let entry = file.entry().0.checked_sub(cfi.base).and_then(|e| e.try_into().ok());
        Ok(Self { entry })
    }

    /// Calls `row` with the start and the rule of each row of `gap`, in order.
    pub fn read(&self, gap: Range<u32>, mut row: impl FnMut(u32, Rule)) {
        let entry = self.entry.filter(|entry| gap.contains(entry));
        if !gap.is_empty() && entry != Some(gap.start) {
            row(gap.start, Rule::of(Kind::NoCfi));
        }
        if let Some(entry) = entry {
            row(entry, Rule::of(Kind::Root));
            if gap.end - entry > 64 {
                row(entry + 64, Rule::of(Kind::NoCfi));
            }
        }
    }
}
