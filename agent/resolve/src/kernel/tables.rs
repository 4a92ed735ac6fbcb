//! Keeps shards resident. A table belongs to its contents, so all copies of a file share one.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
    ops::Range,
    rc::{Rc, Weak},
    time::Duration,
};

use cairn_ebpf::mapping_set::Location;
use cairn_profile::Reason;
use cairn_unwind_tables::{FileAddress, Rule, Table, shard};
use foldhash::HashMap;

use super::{
    arenas::{ArenaSupply, Arenas, ResidentSet, Stored},
    eviction::{Resident, victims},
};
use crate::{
    process::{FileId, SharedSpace, WeakSpace, is_worth_keeping},
    time::Time,
};

/// How long a refusal stands before the file is tried again. It doubles each time, up to the most.
pub(crate) const RETRY_AFTER: Duration = Duration::from_secs(10);
const MOST_RETRY_AFTER: Duration = Duration::from_secs(320);

/// How long a refusal stands, if the one before it stood for `last`.
pub(crate) fn retry_after(last: Duration) -> Duration {
    (2 * last).clamp(RETRY_AFTER, MOST_RETRY_AFTER)
}

/// The place of one shard of a table.
pub(super) struct Slot {
    pub addresses: Range<FileAddress>,
    origin: u32,
    stored: RefCell<Option<Stored>>,
    /// When it last found no room, and how long that stands.
    refused: Cell<Option<(Time, Duration)>>,
    /// The process that it was loaded for.
    owner: RefCell<WeakSpace>,
    sampled: Cell<Time>,
    /// The mapping sets that lead to it, which must be withdrawn before its room is reused.
    pub sets: RefCell<Vec<Weak<ResidentSet>>>,
}

impl Slot {
    /// Where it is, or else why it is not to be loaded now, if there is a reason.
    pub fn origin(&self, now: Time) -> Result<Location, Option<Reason>> {
        match &*self.stored.borrow() {
            Some(stored) => Ok(Location(stored.location.0 + self.origin)),
            None => {
                let refusal = self.refused.get().filter(|(at, stands)| now.since(*at) < *stands);
                Err(refusal.map(|_| Reason::MemoryLimit))
            }
        }
    }

    fn evict(&self) {
        self.sets.take().iter().filter_map(Weak::upgrade).for_each(|set| set.withdraw());
        self.stored.take();
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.evict();
    }
}

enum TableState {
    Built(Rc<[Slot]>),
    /// With how long that stands.
    Failed(Reason, Time, Duration),
}

/// What the tables say of an address.
pub(crate) enum Lookup {
    /// This rule; `None` if the file has no code there.
    Found(Option<Rule>),
    /// The table has to be built, for the first time or again.
    Unloaded,
    /// It cannot be had.
    Unusable(Reason),
}

/// The tables of all files.
pub(crate) struct UnwindTables {
    arenas: Arenas,
    by_file: HashMap<FileId, TableState>,
    by_contents: HashMap<blake3::Hash, Weak<[Slot]>>,
    /// When samples last came. Nothing shows that a shard has been idle since then.
    pub drained: Time,
    /// Shards that were evicted to make room.
    pub evictions: u64,
    /// Shards that found no room, and tables that there was no room to build.
    pub refusals: u64,
}

impl UnwindTables {
    /// No tables yet.
    pub fn new(supply: ArenaSupply) -> Self {
        let (arenas, (by_file, by_contents)) = (Arenas::new(supply), Default::default());
        Self { arenas, by_file, by_contents, drained: Time(0), evictions: 0, refusals: 0 }
    }

    /// Makes the table of `file` resident. Only the shards of `wanted` addresses may evict others.
    pub fn insert(
        &mut self,
        file: FileId,
        (table, fingerprint): (&Table, blake3::Hash),
        wanted: &BTreeSet<FileAddress>,
        owner: &SharedSpace,
        now: Time,
    ) {
        let slots =
            self.by_contents.get(&fingerprint).and_then(Weak::upgrade).unwrap_or_else(|| {
                let slots = table.shards().iter().map(|shard| Slot {
                    addresses: shard.addresses.clone(),
                    origin: shard.origin,
                    stored: RefCell::default(),
                    refused: Cell::default(),
                    owner: RefCell::default(),
                    sampled: Cell::default(),
                    sets: RefCell::default(),
                });
                slots.collect()
            });
        self.by_contents.insert(fingerprint, Rc::downgrade(&slots));
        self.by_file.insert(file, TableState::Built(slots.clone()));

        let is_wanted = |slot: &Slot| wanted.iter().any(|address| slot.addresses.contains(address));
        let mut missing: Vec<_> = slots.iter().zip(table.shards()).collect();
        missing.retain(|(slot, _)| slot.stored.borrow().is_none());
        missing.sort_by_key(|(slot, _)| !is_wanted(slot));
        for (slot, shard) in missing {
            let stored = if is_wanted(slot) {
                slot.sampled.set(now);
                let stored = self.store(&shard.bytes, owner.borrow().pid, now);
                let stands = retry_after(slot.refused.get().unwrap_or_default().1);
                slot.refused.set(stored.is_none().then_some((now, stands)));
                self.refusals += u64::from(stored.is_none());
                stored
            } else {
                self.arenas.store(&shard.bytes)
            };
            slot.owner.replace(Rc::downgrade(owner));
            slot.stored.replace(stored);
        }
    }

    /// Records that the table of `file` cannot be built.
    pub fn fail(&mut self, file: FileId, reason: Reason, now: Time) {
        self.refusals += u64::from(reason == Reason::MemoryLimit);
        let last = if let Some(TableState::Failed(.., last)) = self.by_file.get(&file) {
            *last
        } else {
            Duration::ZERO
        };
        self.by_file.insert(file, TableState::Failed(reason, now, retry_after(last)));
    }

    /// Looks `address` up in the table of `file`.
    pub fn rule(&self, file: &FileId, address: FileAddress, now: Time) -> Lookup {
        let slot = match self.slots(file, now).map(|slots| holding(slots, address)) {
            Ok(Some(slot)) => slot,
            Ok(None) => return Lookup::Found(None),
            Err(reason) => return reason.map_or(Lookup::Unloaded, Lookup::Unusable),
        };
        slot.sampled.set(now);
        let offset = address.0 - slot.addresses.start.0;
        match &*slot.stored.borrow() {
            Some(stored) => Lookup::Found(Some(
                stored.read(|bytes| shard::rule_at(bytes, slot.origin.into(), offset)),
            )),
            None => slot.origin(now).err().flatten().map_or(Lookup::Unloaded, Lookup::Unusable),
        }
    }

    /// Notes that the kernel has walked through `addresses`, which keeps their shards resident. Gives for
    /// each the first address for which that does the same.
    pub fn touch(
        &self,
        file: FileId,
        addresses: impl Iterator<Item = FileAddress>,
        now: Time,
    ) -> impl Iterator<Item = FileAddress> {
        let slots = self.slots(&file, now).ok();
        addresses.map(move |address| {
            let slot = slots.and_then(|slots| holding(slots, address));
            slot.inspect(|slot| slot.sampled.set(now)).map_or(address, |slot| slot.addresses.start)
        })
    }

    pub fn memory(&self) -> u64 {
        self.arenas.memory()
    }

    /// Forgets the files that have long not been sampled.
    pub fn sweep(&mut self, now: Time, is_mapped: impl Fn(&FileId) -> bool) {
        self.by_file.retain(|key, entry| {
            let sampled = match entry {
                TableState::Built(slots) => slots.iter().map(|slot| slot.sampled.get()).max(),
                TableState::Failed(_, at, _) => Some(*at),
            };
            // Copies of a file share its slots, so they would keep each other here.
            let is_shared =
                matches!(entry, TableState::Built(slots) if Rc::strong_count(slots) > 1);
            let is_mapped = is_mapped(key);
            (is_mapped || !is_shared)
                && is_worth_keeping(now.since(sampled.unwrap_or_default()), is_mapped)
        });
        self.by_contents.retain(|_, slots| slots.strong_count() > 0);
    }

    /// The shards of `file`, or else why it is not to be built now, if there is a reason.
    pub(super) fn slots(&self, file: &FileId, now: Time) -> Result<&[Slot], Option<Reason>> {
        match self.by_file.get(file) {
            Some(TableState::Built(slots)) => Ok(slots),
            // Neither the file nor the room for building it will change.
            Some(TableState::Failed(
                reason @ (Reason::MalformedFile | Reason::MemoryLimit),
                ..,
            )) => Err(Some(*reason)),
            Some(TableState::Failed(reason, at, stands)) if now.since(*at) < *stands => {
                Err(Some(*reason))
            }
            _ => Err(None),
        }
    }

    /// Stores `bytes` for the process `owner`, evicting shards until they fit.
    pub(super) fn store(&mut self, bytes: &[u8], owner: u32, now: Time) -> Option<Stored> {
        if let Some(stored) = self.arenas.store(bytes) {
            return Some(stored);
        }
        let tables: Vec<_> = self.by_contents.values().filter_map(Weak::upgrade).collect();
        let residents = tables.iter().flat_map(|slots| slots.iter()).filter_map(|slot| {
            let bytes = slot.stored.borrow().as_ref()?.length;
            let owner = slot.owner.borrow().upgrade().filter(|it| it.borrow().ended.is_none());
            let (is_orphan, owner) = (owner.is_none(), owner.map_or(0, |it| it.borrow().pid));
            Some((slot, Resident { owner, is_orphan, bytes, sampled: slot.sampled.get() }))
        });
        let (slots, residents): (Vec<&Slot>, Vec<_>) = residents.unzip();
        victims(&residents, owner, bytes.len(), now.min(self.drained)).into_iter().find_map(
            |index| {
                let slot = slots[index];
                slot.evict();
                self.evictions += 1;
                self.arenas.store(bytes)
            },
        )
    }
}

/// Tells a table from every other. A build ID would not: files can be given the same one.
pub fn fingerprint(table: &Table) -> blake3::Hash {
    let mut hasher = blake3::Hasher::new();
    for shard in table.shards() {
        let Range { start, end } = shard.addresses;
        let header = [start.0, end.0, shard.origin.into(), shard.bytes.len() as u64];
        hasher.update(bytemuck::bytes_of(&header)).update(&shard.bytes);
    }
    hasher.finalize()
}

fn holding(slots: &[Slot], address: FileAddress) -> Option<&Slot> {
    let slot = slots.get(slots.partition_point(|slot| slot.addresses.end <= address))?;
    slot.addresses.contains(&address).then_some(slot)
}
