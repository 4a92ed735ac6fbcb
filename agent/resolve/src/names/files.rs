//! The names of one file, and when to look for better ones.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use cairn_profile::{Frame, FrameKind, Module};
use cairn_unwind_tables::FileAddress;
use foldhash::HashSet;

use super::cache::FrameCache;
use crate::{kernel::retry_after, process::ObjectFile, request::Reply, time::Time};

/// The first and the longest pause between searches for a sampled file's debug data.
const SEARCH_PAUSES: (Duration, Duration) = (Duration::from_secs(4), Duration::from_secs(30));
/// How long a file that changed while it was read is left alone.
const CHANGED_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct FileNames {
    pub frames: FrameCache<FileAddress>,
    /// The addresses that samples will ask for. A sample waits for one file at a time.
    pub foreseen: HashSet<FileAddress>,
    /// Until when it is not asked about, since it could not be read.
    pub unreadable_until: Time,
    /// How long its last refusal stood.
    refused_for: Duration,
    /// From when a sample has the debug data that is lacking looked for again, and the last pause.
    search_at: Option<Time>,
    search_pause: Duration,
    /// Whether there may be better names than `frames`.
    may_be_poor: bool,
    pub used: Time,
}

impl FileNames {
    pub fn is_search_due(&self, now: Time) -> bool {
        self.search_at.is_some_and(|at| at <= now) && self.unreadable_until <= now
    }

    /// Whether the longest pause between searches is over.
    pub fn is_search_overdue(&self, now: Time) -> bool {
        self.search_at.is_some_and(|at| at + (SEARCH_PAUSES.1 - self.search_pause) <= now)
    }

    /// Has the next sample look for the debug data that is lacking.
    pub fn search_soon(&mut self) {
        self.search_at = self.search_at.map(|_| Time(0));
    }

    pub fn put_off_search(&mut self, now: Time) {
        self.search_pause = (2 * self.search_pause).clamp(SEARCH_PAUSES.0, SEARCH_PAUSES.1);
        self.search_at = Some(now + self.search_pause);
    }

    /// Records the reply about `addresses` and a search, and says whether names that were given have gone.
    pub fn learn(
        &mut self,
        (addresses, searched): (&BTreeSet<FileAddress>, bool),
        reply: Reply,
        now: Time,
    ) -> bool {
        self.used = now;
        let Reply::Names { frames, lacks_debug_data, supersedes } = reply else {
            // Without addresses it only looked for debug data, which no sample needs.
            if !addresses.is_empty() {
                self.unreadable_until = now + CHANGED_PAUSE;
                if let Reply::Refused(_) = reply {
                    self.refused_for = retry_after(self.refused_for);
                    self.unreadable_until = now + self.refused_for;
                }
            }
            return false;
        };
        // Names from all of its debug data cannot be bettered.
        self.may_be_poor |= supersedes && self.search_at.is_some();
        // Not at any other reply: a sample would never have all its names if each took away the last.
        let is_superseded =
            (searched || !lacks_debug_data) && std::mem::take(&mut self.may_be_poor);
        if is_superseded {
            self.frames = FrameCache::default();
        }
        if !lacks_debug_data {
            self.search_at = None;
        } else if self.search_at.is_none() {
            self.put_off_search(now);
        }
        addresses.iter().zip(frames).for_each(|(at, frames)| self.frames.insert(*at, frames, now));
        is_superseded
    }

    pub fn memory(&self) -> u64 {
        (size_of::<Self>() + 2 * self.foreseen.len() * size_of::<FileAddress>()) as u64
            + self.frames.memory()
    }
}

/// The frame of an address whose file's symbols could not be read.
pub(super) fn by_address(file: &ObjectFile, address: FileAddress) -> Frame {
    let offset = address.0.wrapping_sub(file.headers.base.0);
    Frame { address: address.0, ..unnamed(file.module.clone(), offset) }
}

pub(super) fn unnamed(module: Arc<Module>, offset: u64) -> Frame {
    let name = format!("{}+{offset:#x}", module.name);
    Frame { module: Some(module), ..Frame::new(name, FrameKind::Native) }
}
