//! Knows a raw stack again, so that one which repeats is neither checked nor named a second time.

use std::{hash::BuildHasher, sync::Arc};

use cairn_ebpf::record::End;
use cairn_profile::Stack;
use cairn_unwind_tables::FileAddress;
use foldhash::HashMap;

use crate::{
    process::{AddressSpace, FileId},
    sample::RawSample,
    time::Time,
};

/// The headers of an entry and of its parts.
const ENTRY_BYTES: usize = 224;
const SEEN: usize = 1024;

pub(crate) struct KnownStack {
    pub stack: Arc<Stack>,
    /// One address in each shard that it passes through. A sample keeps those from eviction.
    pub shards: Vec<(FileId, FileAddress)>,
}

pub(crate) struct StackCache {
    by_key: HashMap<Box<[u64]>, KnownStack>,
    /// That of the sample at hand, or empty if it has none.
    key: Vec<u64>,
    /// Hashes of the keys that have come once, direct-mapped. Most stacks never come again.
    seen: Box<[u32]>,
    bytes: u64,
    limit: u64,
}

impl StackCache {
    pub fn new(limit: u64) -> Self {
        Self {
            by_key: HashMap::default(),
            key: Vec::new(),
            seen: vec![0; SEEN].into(),
            bytes: 0,
            limit,
        }
    }

    pub fn get(&mut self, sample: &RawSample, space: &AddressSpace) -> Option<&KnownStack> {
        self.make_key(sample, space)?;
        self.by_key.get(self.key.as_slice())
    }

    /// Keeps the stack of the sample that [`Self::get`] was last asked about, if it has lately
    /// come before.
    pub fn insert(
        &mut self,
        stack: Arc<Stack>,
        shards: impl Iterator<Item = (FileId, FileAddress)>,
    ) {
        let hash = self.by_key.hasher().hash_one(&self.key);
        let last = std::mem::replace(&mut self.seen[(hash >> 32) as usize % SEEN], hash as u32);
        if self.key.is_empty() || last != hash as u32 {
            return;
        }
        let mut shards = Vec::from_iter(shards);
        shards.sort_unstable();
        shards.dedup();
        shards.shrink_to_fit();
        let parts = size_of_val(&*self.key) + stack.memory() + size_of_val(&*shards);
        if self.bytes > self.limit {
            self.clear();
        }
        self.bytes += (ENTRY_BYTES + parts) as u64;
        self.by_key.insert(self.key.as_slice().into(), KnownStack { stack, shards });
    }

    pub fn clear(&mut self) {
        (self.by_key, self.bytes) = Default::default();
    }

    pub fn memory(&self) -> u64 {
        self.bytes
    }

    /// The key is all that a stack's names follow from. Only a whole walk of the kernel's has one,
    /// and only if the mappings have not changed since. Stacks in an engine seldom repeat, and their
    /// keys would be long.
    fn make_key(&mut self, sample: &RawSample, space: &AddressSpace) -> Option<()> {
        let RawSample { record, user_frames, kernel_frames, interpreted, notes, .. } = sample;
        self.key.clear();
        let version = space
            .history
            .version_at(Time(record.time))
            .filter(|_| record.end == End::ROOT && notes.is_empty())?;
        let counts = (user_frames.len() << 32 | kernel_frames.len()) as u64;
        self.key.extend([*space.id, version, record.set_as_of, counts]);
        self.key.extend(user_frames.iter().chain(kernel_frames).map(|pc| pc.address().0));
        if let Some(interpreted) = interpreted {
            self.key.push((interpreted.frames.len() as u64) << 32 | u64::from(interpreted.end.0));
            for frame in &interpreted.frames {
                let function = frame.function.as_ref().map_or(0, |function| function.key);
                self.key
                    .extend([function, u64::from(frame.position) << 32 | u64::from(frame.entry)]);
            }
            self.key.extend(sample.stack_pointers.iter().map(|rsp| u64::from(*rsp)));
        }
        Some(())
    }
}
