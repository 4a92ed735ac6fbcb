//! Divides the memory limit among the parts of the daemon.
//!
//! Each part has a share of its own, so that pressure on one cannot take what another needs.

use std::collections::BTreeMap;

use anyhow::ensure;
use cairn_ebpf::mapping_set::ARENA_BYTES;

use cairn_profile::{ProfileType, ProfileTypes};
use cairn_reader::ReaderLimits;
use cairn_resolve::ResolverLimits;

use crate::sampler::Sizes;

const MIB: u64 = 1 << 20;
/// The daemon's code, its threads' stacks, its small caches, and what the allocator holds back.
const BASE_BYTES: u64 = 14 * MIB;
/// The least that is worth dividing.
const MIN_SHARED_BYTES: u64 = 12 * MIB;
/// A larger host has more processes. This is for the mappings of about six.
const HISTORY_BYTES_PER_CPU: u64 = 40 << 10;

/// Limits in bytes. Memory is taken as it is needed.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// The kernel's rings and maps.
    pub(super) sizes: Sizes,
    /// Shards and mapping sets.
    pub(super) tables: u64,
    /// What the readers take while they read files.
    pub(super) work: u64,
    /// Symbol indices and named frames.
    pub(super) names: u64,
    /// The names of JIT code and of interpreted functions.
    pub(super) runtimes: u64,
    /// Samples, stack copies and side-band records on their way.
    pub(super) queue: u64,
    /// The stacks of waits that go on, and the pages that are copied to walk them.
    waits: u64,
    /// The processes' mappings.
    pub(super) history: u64,
    /// The headers of mapped files.
    pub(super) files: u64,
    /// CFI and its rows, for the general unwinder.
    pub(super) cfi: u64,
    /// What the sink may hold.
    pub sink: u64,
    /// What the store may hold while it writes.
    pub store: u64,
    /// The single samples of the last minutes.
    pub recent: u64,
    /// Samples that wait for the labels of their pods.
    pub held: u64,
}

impl Budget {
    /// Divides `limit` on a host with `cpus`, or fails if it is too small for that host.
    pub fn new(
        limit: u64,
        cpus: u32,
        frequency: u32,
        rule_cache: Option<u32>,
        types: ProfileTypes,
    ) -> anyhow::Result<Self> {
        let sizes = |limit| Sizes {
            types,
            ..Sizes::new(cpus, frequency, limit).with_rule_cache(rule_cache)
        };
        let needed = |limit| BASE_BYTES + sizes(limit).memory() + MIN_SHARED_BYTES;
        let least = || (limit / MIB..).find(|mib| mib * MIB >= needed(mib * MIB)).unwrap_or(0);
        ensure!(
            limit >= needed(limit),
            "cannot sample {cpus} CPUs at {frequency} Hz within that memory limit. Give --memory-limit {}MiB or more",
            least()
        );
        let shared = limit - needed(limit) + MIN_SHARED_BYTES;
        let for_processes = (u64::from(cpus) * HISTORY_BYTES_PER_CPU).min(shared / 10);
        let percent = (shared - for_processes) / 100;
        // They come in whole arenas, and the smallest limits would have only one.
        let tables = (32 * percent).max(2 * ARENA_BYTES);
        let waits = if types.gives(ProfileType::OffCpu) { 6 * percent } else { 0 };
        Ok(Self {
            sizes: sizes(limit),
            tables,
            work: 52 * percent - tables,
            names: 18 * percent - waits / 2,
            runtimes: 5 * percent,
            queue: 14 * percent - waits / 2,
            waits,
            history: 4 * percent + for_processes,
            files: 3 * percent,
            cfi: 2 * percent,
            sink: 2 * percent,
            store: 0,
            recent: 0,
            held: 0,
        })
    }

    /// The same, with a seventh of each share but the tables' given to the store, and a twentieth to its single
    /// samples.
    pub fn with_store(mut self) -> Self {
        let Self { work, names, runtimes, queue, history, files, cfi, sink, .. } = &mut self;
        let (mut store, mut recent) = (0, 0);
        for share in [work, names, runtimes, queue, history, files, cfi, sink] {
            (store, recent) = (store + *share / 7, recent + *share / 20);
            *share -= *share / 7 + *share / 20;
        }
        Self { store, recent, ..self }
    }

    /// The same, with a sixth of the queue's share given to samples that wait for their pods.
    pub fn with_pods(self) -> Self {
        Self { held: self.queue / 6, queue: self.queue - self.queue / 6, ..self }
    }

    /// Each limit, under the name that its use is reported by.
    pub fn limits(&self) -> BTreeMap<&'static str, u64> {
        let readers = self.readers();
        BTreeMap::from([
            ("maps_and_rings", self.sizes.memory()),
            ("tables", self.tables),
            ("readers", self.work + readers.names + readers.generated),
            ("names", self.names - self.names_in_readers()),
            ("runtimes", self.functions()),
            ("queue", self.queue),
            ("waits", self.waits),
            ("mappings", self.history),
            ("files", self.files),
            ("cfi", self.resolver().rows),
            ("watch_queues", self.sink),
            ("store", self.store),
            ("recent", self.recent),
            ("held", self.held),
        ])
    }

    /// How many arenas the tables may have.
    pub fn arenas(&self) -> usize {
        (self.tables / ARENA_BYTES) as usize
    }

    /// For what the kernel has sent of interpreted functions.
    pub(super) fn functions(&self) -> u64 {
        self.runtimes / 4
    }

    /// The shares that the resolver keeps to.
    pub fn resolver(&self) -> ResolverLimits {
        let (names, sleepers) = (self.names / 16 * 7, self.waits - self.mirror());
        ResolverLimits { mappings: self.history, names, rows: self.cfi / 4, sleepers }
    }

    pub(super) fn mirror(&self) -> u64 {
        self.waits / 2
    }

    pub(super) fn readers(&self) -> ReaderLimits {
        let names = self.names_in_readers() + self.cfi - self.resolver().rows;
        ReaderLimits { work: self.work, names, generated: self.runtimes - self.functions() }
    }

    /// The rest is for named frames, and for the kernel's symbols.
    fn names_in_readers(&self) -> u64 {
        self.names / 2
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_stay_inside_the_limit() {
        let hosts = [(34, 2, 997), (256, 2, 19), (256, 256, 19), (4096, 64, 99)];
        let all = hosts.map(|host| ("all", host));
        for (types, (mib, cpus, frequency)) in all.into_iter().chain([("cpu", (32, 2, 997))]) {
            let b = Budget::new(mib * MIB, cpus, frequency, None, types.parse().unwrap())
                .unwrap()
                .with_store()
                .with_pods();
            assert!(BASE_BYTES + b.limits().values().sum::<u64>() <= mib * MIB);
            assert!(b.arenas() >= 2);
        }
    }

    #[test]
    fn a_refusal_names_a_limit_that_is_accepted() {
        let refusal = Budget::new(MIB, 256, 19, None, Default::default()).unwrap_err().to_string();
        let mib = refusal.split("--memory-limit ").nth(1).and_then(|rest| rest.split("MiB").next());
        let mib: u64 = mib.unwrap().parse().unwrap();
        assert!(
            Budget::new(mib * MIB, 256, 19, None, Default::default()).is_ok()
                && Budget::new((mib - 1) * MIB, 256, 19, None, Default::default()).is_err()
        );
    }
}
