//! Follows one separate file from call to call, as it is installed, downloaded or removed.

use std::time::{Duration, Instant};

use cairn_unwind_tables::elf::Elf;

use super::{
    DebugSearch,
    debuginfod::Arrival,
    search::{Bookmark, Outcome},
};

/// The wait after a search that found nothing. It doubles each time, up to the longest.
const FIRST_WAIT: Duration = Duration::from_secs(30);
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub(super) struct Separate {
    bookmark: Option<Bookmark>,
    awaited: Option<Arrival>,
    /// When the last search found nothing, and how long to wait from then.
    missed: Option<(Instant, Duration)>,
}

impl Separate {
    /// The file, and whether it is not the one of the last call. `look` searches afresh.
    pub fn open(
        &mut self,
        search: &DebugSearch,
        look: impl FnOnce() -> Outcome,
    ) -> (Option<Elf>, bool) {
        if !self.has_arrived() {
            if let Some(file) = self.bookmark.as_ref().and_then(|bookmark| search.reopen(bookmark))
            {
                return (Some(file), false);
            }
            if self.missed.is_some_and(|(at, wait)| at.elapsed() < wait) {
                return (None, false);
            }
        }
        let Outcome { found, awaited } = look();
        let is_changed = found.is_some() || self.bookmark.is_some();
        let wait = self.missed.map_or(FIRST_WAIT, |(_, wait)| LONGEST_WAIT.min(wait * 2));
        let (bookmark, file) = found.unzip();
        // One that arrived before this search has had its effect.
        let awaited = awaited.filter(|new| !(self.has_arrived() && new.has_arrived()));
        *self = Self { missed: file.is_none().then(|| (Instant::now(), wait)), bookmark, awaited };
        (file, is_changed)
    }

    pub fn bookmark(&self) -> Option<&Bookmark> {
        self.bookmark.as_ref()
    }

    /// Whether a download has finished since the last search.
    pub fn has_arrived(&self) -> bool {
        self.awaited.as_ref().is_some_and(Arrival::has_arrived)
    }

    pub fn memory(&self) -> usize {
        self.bookmark.as_ref().map_or(0, Bookmark::memory)
    }
}
