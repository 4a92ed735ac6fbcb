//! The names of one file, and when to look for better ones.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use cairn_profile::{Frame, FrameKind, Module};
use cairn_unwind_tables::FileAddress;
use foldhash::HashSet;

use super::{cache::FrameCache, search::DebugDataSearch};
use crate::{kernel::retry_after, process::ObjectFile, request::Reply, time::Time};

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
    /// While it lacks debug data.
    pub search: Option<DebugDataSearch>,
    /// Whether there may be better names than `frames`.
    may_be_poor: bool,
    pub used: Time,
}

impl FileNames {
    pub fn due_search(&mut self, now: Time) -> Option<&mut DebugDataSearch> {
        self.search.as_mut().filter(|search| search.is_due(now) && self.unreadable_until <= now)
    }

    /// Records the reply about `addresses` and a search, and says whether names that were given have gone.
    pub fn learn(
        &mut self,
        (addresses, searched): (&BTreeSet<FileAddress>, bool),
        reply: Reply,
        now: Time,
    ) -> bool {
        self.used = now;
        let Reply::Names { frames, lacks_debug_data, supersedes, missed } = reply else {
            self.search.iter_mut().for_each(DebugDataSearch::leave_to_reader);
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
        self.may_be_poor |= supersedes && self.search.is_some();
        // Not at any other reply: a sample would never have all its names if each took away the last.
        let is_superseded =
            (searched || !lacks_debug_data) && std::mem::take(&mut self.may_be_poor);
        if is_superseded {
            self.frames = FrameCache::default();
        }
        if lacks_debug_data {
            // The first request about a file looks everywhere, unasked.
            let search = self.search.get_or_insert_with(|| DebugDataSearch::new(now));
            search.learn(missed, searched || supersedes && !self.may_be_poor);
        } else {
            self.search = None;
        }
        addresses.iter().zip(frames).for_each(|(at, frames)| self.frames.insert(*at, frames, now));
        is_superseded
    }

    pub fn memory(&self) -> u64 {
        (size_of::<Self>() + 2 * self.foreseen.len() * size_of::<FileAddress>()) as u64
            + self.frames.memory()
            + self.search.as_ref().map_or(0, DebugDataSearch::memory) as u64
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
