//! Keeps shards resident. A table belongs to its contents, so all copies of a file share one.

use std::{
    cell::{Cell, RefCell},
    ops::Range,
    rc::{Rc, Weak},
    time::Duration,
};

use cairn_ebpf::mapping_set::Location;
use cairn_unwind_tables::{FileAddress, Rule, Table, shard};
use foldhash::HashMap;

use super::{Arenas, arenas::Stored, sets::Set};
use crate::{clock::Time, process::FileKey, profile::Reason};

/// A shard that was sampled this recently is not evicted. When everything is in use, refusing the
/// newcomer costs its stacks; evicting would cost as many, and a table's building again and again.
const IN_USE: Duration = Duration::from_secs(10);
/// How long a refusal stands before the file is tried again.
pub const RETRY_AFTER: Duration = Duration::from_secs(10);
/// How long the table of a file that is not sampled stays.
const KEPT_FOR: Duration = Duration::from_secs(3600);

/// The place of one shard of a table.
pub(super) struct Slot {
    pub addresses: Range<FileAddress>,
    origin: u32,
    stored: RefCell<Option<Stored>>,
    /// When it last found no room.
    refused: Cell<Option<Time>>,
    sampled: Cell<Time>,
    /// The mapping sets that lead to it, which must be withdrawn before its room is reused.
    pub sets: RefCell<Vec<Weak<Set>>>,
}

impl Slot {
    /// Where it is, or else why it is not to be loaded now, if there is a reason.
    pub fn origin(&self, now: Time) -> Result<Location, Option<Reason>> {
        match &*self.stored.borrow() {
            Some(stored) => Ok(Location(stored.location.0 + self.origin)),
            None => {
                let refusal = self.refused.get().filter(|at| now.since(*at) < RETRY_AFTER);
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

enum Entry {
    Built(Rc<[Slot]>),
    Failed(Reason, Time),
}

/// What the tables say of an address.
pub enum Lookup {
    /// This rule; `None` if the file has no code there.
    Found(Option<Rule>),
    /// The table has to be built, for the first time or again.
    Unloaded,
    /// It cannot be had.
    Unusable(Reason),
}

/// The tables of all files.
pub struct Tables {
    arenas: Arenas,
    by_file: HashMap<FileKey, Entry>,
    by_contents: HashMap<blake3::Hash, Weak<[Slot]>>,
    /// Shards that were evicted to make room.
    pub evictions: u64,
}

impl Tables {
    /// No tables yet.
    pub fn new(arenas: Arenas) -> Self {
        Self { arenas, by_file: HashMap::default(), by_contents: HashMap::default(), evictions: 0 }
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

    /// Makes the table of `file` resident. Only the shards of `wanted` addresses may evict others.
    pub fn insert(
        &mut self,
        file: FileKey,
        table: &Table,
        fingerprint: blake3::Hash,
        wanted: &[FileAddress],
        now: Time,
    ) {
        let slots =
            self.by_contents.get(&fingerprint).and_then(Weak::upgrade).unwrap_or_else(|| {
                let slots = table.shards().iter().map(|shard| Slot {
                    addresses: shard.addresses.clone(),
                    origin: shard.origin,
                    stored: RefCell::default(),
                    refused: Cell::default(),
                    sampled: Cell::default(),
                    sets: RefCell::default(),
                });
                slots.collect()
            });
        self.by_contents.insert(fingerprint, Rc::downgrade(&slots));
        self.by_file.insert(file, Entry::Built(slots.clone()));

        let is_wanted = |slot: &Slot| wanted.iter().any(|address| slot.addresses.contains(address));
        let mut missing: Vec<_> = slots.iter().zip(table.shards()).collect();
        missing.retain(|(slot, _)| slot.stored.borrow().is_none());
        missing.sort_by_key(|(slot, _)| !is_wanted(slot));
        for (slot, shard) in missing {
            let stored = if is_wanted(slot) {
                slot.sampled.set(now);
                let stored = self.store(&shard.bytes, now);
                slot.refused.set(stored.is_none().then_some(now));
                stored
            } else {
                self.arenas.store(&shard.bytes)
            };
            slot.stored.replace(stored);
        }
    }

    /// Records that the table of `file` cannot be built.
    pub fn fail(&mut self, file: FileKey, reason: Reason, now: Time) {
        self.by_file.insert(file, Entry::Failed(reason, now));
    }

    /// Looks `address` up in the table of `file`.
    pub fn rule(&self, file: &FileKey, address: FileAddress, now: Time) -> Lookup {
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

    /// Notes that the kernel has walked through `address`, which keeps its shard resident.
    pub fn touch(&self, file: &FileKey, address: FileAddress, now: Time) {
        if let Some(slot) = self.slots(file, now).ok().and_then(|slots| holding(slots, address)) {
            slot.sampled.set(now);
        }
    }

    /// Forgets the files whose shards have all been evicted, or have long not been sampled.
    pub fn sweep(&mut self, now: Time) {
        self.by_file.retain(|_, entry| match entry {
            Entry::Built(slots) => slots.iter().any(|slot| {
                let resident = slot.stored.borrow().is_some();
                now.since(slot.sampled.get()) < if resident { KEPT_FOR } else { RETRY_AFTER }
            }),
            Entry::Failed(_, at) => now.since(*at) < KEPT_FOR,
        });
        self.by_contents.retain(|_, slots| slots.strong_count() > 0);
    }

    /// The shards of `file`, or else why it is not to be built now, if there is a reason.
    pub(super) fn slots(&self, file: &FileKey, now: Time) -> Result<&[Slot], Option<Reason>> {
        match self.by_file.get(file) {
            Some(Entry::Built(slots)) => Ok(slots),
            Some(Entry::Failed(Reason::MalformedFile, _)) => Err(Some(Reason::MalformedFile)),
            Some(Entry::Failed(reason, at)) if now.since(*at) < RETRY_AFTER => Err(Some(*reason)),
            _ => Err(None),
        }
    }

    /// Stores `bytes`, evicting the shards that were least recently sampled until they fit.
    pub(super) fn store(&mut self, bytes: &[u8], now: Time) -> Option<Stored> {
        if let Some(stored) = self.arenas.store(bytes) {
            return Some(stored);
        }
        let tables: Vec<_> = self.by_contents.values().filter_map(Weak::upgrade).collect();
        let mut idle: Vec<&Slot> = tables.iter().flat_map(|slots| slots.iter()).collect();
        idle.retain(|slot| {
            slot.stored.borrow().is_some() && now.since(slot.sampled.get()) > IN_USE
        });
        idle.sort_by_key(|slot| slot.sampled.get());
        idle.into_iter().find_map(|slot| {
            slot.evict();
            self.evictions += 1;
            self.arenas.store(bytes)
        })
    }
}

fn holding(slots: &[Slot], address: FileAddress) -> Option<&Slot> {
    let slot = slots.get(slots.partition_point(|slot| slot.addresses.end <= address))?;
    slot.addresses.contains(&address).then_some(slot)
}
