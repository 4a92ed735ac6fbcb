//! One life of one process: from a `fork` or an `exec` to the next `exec` or the exit.

use std::{
    cell::{Cell, RefCell},
    sync::Arc,
    time::Duration,
};

use super::{History, Root, Snapshot};
use crate::{clock::Time, profile::Reason};

const PAUSE_PER_MAPPING: Duration = Duration::from_micros(200);

/// An address space, and how well its mappings are known.
#[derive(Debug, Default)]
pub struct AddressSpace {
    /// Unique among all that this daemon meets.
    pub id: u64,
    /// The process.
    pub pid: u32,
    /// When it began, or zero if that was not seen.
    pub began: Time,
    /// When an `exec` replaced it, or its process was found gone.
    pub ended: Cell<Option<Time>>,
    /// Its mappings.
    pub history: RefCell<History>,
    /// Whether it has mappings that came before the side band.
    pub(super) unread: Cell<bool>,
    /// From when until when side-band records about it may be missing.
    pub(super) doubt: Cell<Option<(Time, Time)>>,
    /// When `/proc` was last asked for its mappings, with or without success.
    pub last_read: Cell<Time>,
    /// Its root directory, once a file has been opened for it.
    pub root: RefCell<Option<Arc<Root>>>,
}

impl AddressSpace {
    /// Whether the history can be believed for `time`, without reading `/proc` first.
    pub fn is_known_at(&self, time: Time) -> bool {
        !self.unread.get() && self.doubt.get().is_none_or(|(since, _)| time < since)
    }

    /// Why the history cannot be believed for `time`, if it cannot.
    pub fn ignorance_at(&self, time: Time) -> Option<Reason> {
        let reason = if self.unread.get() { Reason::ProcessGone } else { Reason::RecordsLost };
        (!self.is_known_at(time)).then_some(reason)
    }

    /// Whether `/proc` may know more about `time`, and may be asked `now`.
    ///
    /// Reading it holds up the process's own `mmap` calls, so a large one is read less often.
    pub fn is_worth_reading(&self, time: Time, now: Time) -> bool {
        let time = self.doubt.get().map_or(time, |(_, until)| until.max(time));
        let pause = PAUSE_PER_MAPPING * self.history.borrow().present().len() as u32;
        let last = self.last_read.get();
        self.ended.get().is_none() && last < time && now.since(last) >= pause
    }

    /// Merges what `/proc` showed, unless that may have been another address space of the same pid.
    pub fn merge(&self, snapshot: Snapshot) {
        let read = snapshot.time.clone();
        self.last_read.set(read.start);
        if read.start < self.began || self.ended.get().is_some_and(|ended| ended <= read.end) {
            return;
        }
        let doubt = self.doubt.get();
        self.history.borrow_mut().merge(snapshot, doubt.map(|(since, _)| since));
        self.unread.set(false);
        // Records that were lost after the reading began are still missing.
        let still_missing = doubt.filter(|(_, until)| *until > read.start);
        self.doubt.set(still_missing.map(|(since, until)| (since.max(read.start), until)));
    }

    pub(super) fn cast_doubt(&self, since: Time, until: Time) {
        let (old_since, old_until) = self.doubt.get().unwrap_or((since, until));
        self.doubt.set(Some((since.min(old_since), until.max(old_until))));
    }
}
