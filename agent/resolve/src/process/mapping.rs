//! Regions, and what has been found in them.

use std::{
    cell::{Cell, RefCell},
    ops::Range,
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use cairn_profile::Reason;
use cairn_runtimes::{RuntimePlace, chain_of};

use super::{
    file::ObjectFile,
    region::{Region, RegionReport},
};
use crate::time::Time;

/// How long a file that could not be opened is left alone.
const RETRY_AFTER: Duration = Duration::from_secs(3);

/// What is in a region.
#[derive(Clone, Debug)]
pub enum Contents {
    /// It has not been looked at.
    Unopened,
    /// Code that is not from an ELF file.
    Raw,
    /// Part of an ELF file.
    Elf {
        /// The file.
        file: Arc<ObjectFile>,
        /// The address in the process minus the address in the file.
        bias: u64,
    },
    /// A file that could not be used.
    Failed {
        /// Why not.
        reason: Reason,
        /// When it was tried.
        at: Time,
        /// The address space that it was tried for.
        space: u64,
    },
}

impl Contents {
    /// The interpreter in them, if it is understood.
    pub fn interpreter(&self) -> Option<RuntimePlace> {
        let Self::Elf { file, bias } = self else { return None };
        file.runtime.as_ref().filter(|it| chain_of(it.language).is_some())?.loaded(*bias)
    }

    /// These contents for an address space that shares them, where a failure may be worth another
    /// try. A child that has gone says nothing of what its parent can still reach.
    pub(crate) fn seen_from(&self, from: u64, now: Time) -> &Self {
        match *self {
            Self::Failed { at, space, .. } if space != from || now.since(at) > RETRY_AFTER => {
                &Self::Unopened
            }
            _ => self,
        }
    }
}

/// A region, and what was found when it was opened. Forked children share it with their parent.
#[derive(Debug)]
pub(crate) struct MappedRegion {
    /// What the kernel reported.
    pub region: Arc<Region>,
    /// When it did.
    pub seen: Time,
    /// What is in it.
    pub contents: RefCell<Contents>,
    /// When that was found out, if its process has a JIT.
    pub opened: Cell<Time>,
    /// When reading its file was last given up because the file changed.
    pub abandoned: Cell<Time>,
    pub(super) is_replaced: Cell<bool>,
}

impl MappedRegion {
    pub(super) fn new(region: Region, seen: Time) -> Rc<Self> {
        let contents = if region.is_generated() { Contents::Raw } else { Contents::Unopened };
        Rc::new(Self {
            region: region.into(),
            seen,
            contents: contents.into(),
            opened: Cell::default(),
            abandoned: Cell::default(),
            is_replaced: Cell::default(),
        })
    }

    /// Whether it holds generated code or, if it has not been opened, is likely to.
    pub fn seems_generated(&self) -> bool {
        match *self.contents.borrow() {
            Contents::Raw => true,
            Contents::Unopened | Contents::Failed { .. } => self.region.is_seldom_elf(),
            Contents::Elf { .. } => false,
        }
    }

    /// Whether it is known to be of an ELF file that has no runtime, and has never changed.
    pub fn is_plain(&self) -> bool {
        self.abandoned.get() == Time::default()
            && matches!(&*self.contents.borrow(), Contents::Elf { file, .. } if file.runtime.is_none())
    }

    /// Whether it is unopened, and may be opened before a sample needs it. Text that is being moved
    /// may not have been copied yet.
    pub fn may_be_opened_ahead(&self) -> bool {
        matches!(*self.contents.borrow(), Contents::Unopened) && self.region.former.is_none()
    }

    /// What it takes to find its file.
    pub fn report(&self) -> RegionReport {
        RegionReport {
            region: self.region.clone(),
            seen: self.seen,
            is_replaced: self.is_replaced.get(),
        }
    }
}

/// The part of a region that no later one has replaced.
#[derive(Clone, Debug)]
pub(crate) struct Mapping {
    /// Its addresses.
    pub addresses: Range<u64>,
    /// Since when it is known to have been there.
    pub since: Time,
    /// The whole region.
    pub whole: Rc<MappedRegion>,
}

impl Mapping {
    /// Since when a mapping set has had it for what it is. A memfd may at first pass for a JIT's.
    pub fn known_since(&self) -> Time {
        if self.whole.region.is_seldom_elf() {
            self.since.max(self.whole.opened.get())
        } else {
            self.since
        }
    }

    pub(super) fn part(&self, addresses: Range<u64>) -> Self {
        Self { addresses, ..self.clone() }
    }
}
