//! How large the kernel's rings and maps are made.

use std::ops::RangeInclusive;

use cairn_ebpf::{
    cpu::{Cpu, RESIDENT_PLACES},
    interpreted::{KNOWN_PROGRAMS, KNOWN_THREADS, Layout, MAX_LAYOUTS, Program, SENT_CODES},
    mirror::Mirror,
    process::{FAMILIAR_PROGRAMS, MAX_PROCESSES, Process},
    wait::{THROTTLINGS, Thread, Throttling},
};
use cairn_profile::{ProfileType, ProfileTypes};

/// The sizes that are fixed when sampling starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sizes {
    /// The CPUs that the host can ever have on line.
    pub cpus: u32,
    /// The ring of samples, which all CPUs share.
    pub ring_bytes: u32,
    /// The ring of side-band records, of which each CPU has one.
    pub side_band_bytes: u32,
    /// The entries in the map of processes.
    pub processes: u32,
    /// The same of threads, if waits are recorded.
    pub most_threads: u32,
    /// The cache of rules, which all CPUs share: a power of two.
    pub rule_cache_bytes: u32,
    /// What is recorded. Waits and growth have maps of their own.
    pub types: ProfileTypes,
}

impl Sizes {
    /// The bytes that a cache of rules may have.
    pub const RULE_CACHE: RangeInclusive<u32> = 4 << 10..=256 << 20;

    /// The sizes for sampling at `frequency` with `memory_limit` bytes in all.
    pub fn new(cpus: u32, frequency: u32, memory_limit: u64) -> Self {
        // Room for a burst of stack copies, and for a second and a half of usual samples.
        let wanted = (2 << 20) + u64::from(cpus) * ((64 << 10) + 1536 * u64::from(frequency));
        let affordable = 1 << (memory_limit / 8).clamp(1 << 20, 64 << 20).ilog2();
        let entries = (memory_limit >> 13).clamp(4096, MAX_PROCESSES.into()) as u32;
        Self {
            cpus,
            ring_bytes: wanted.next_power_of_two().min(affordable) as u32,
            // A process leaves about 1 KiB of records. With more CPUs, each starts fewer of them.
            side_band_bytes: ((2 << 20) / cpus.next_power_of_two()).clamp(64 << 10, 256 << 10),
            processes: entries,
            most_threads: entries,
            rule_cache_bytes: 1 << (memory_limit >> 8).clamp(64 << 10, 1 << 20).ilog2(),
            types: ProfileTypes::default(),
        }
    }

    /// The same with a cache of rules of at most `bytes`, if those are given.
    pub fn with_rule_cache(self, bytes: Option<u32>) -> Self {
        let rounded = bytes.map(|bytes| {
            1 << bytes.clamp(*Self::RULE_CACHE.start(), *Self::RULE_CACHE.end()).ilog2()
        });
        Self { rule_cache_bytes: rounded.unwrap_or(self.rule_cache_bytes), ..self }
    }

    /// The same if no process is chosen by its descent, so that one without an entry is still sampled.
    /// The map is allocated whole: one that grew could not while its cgroup is full of page cache.
    pub fn without_descent(self) -> Self {
        Self { processes: self.processes.min(4096 * self.cpus), ..self }
    }

    /// The entries in the map of threads whose waits are sampled.
    pub fn threads(&self) -> u32 {
        if self.types.gives(ProfileType::OffCpu) { self.most_threads } else { 0 }
    }

    /// The bytes that they take together.
    pub fn memory(&self) -> u64 {
        // Each element of a hash map has a header of 48 bytes, its key, and a bucket of 16.
        let processes = u64::from(self.processes) * (size_of::<Process>() as u64 + 72);
        let per_cpu = u64::from(self.side_band_bytes) + 4096 + size_of::<Cpu>() as u64;
        let walks = u64::from(self.cpus) * size_of::<Cpu>() as u64;
        let waits = walks
            + u64::from(self.cpus) * 2 * 4096
            + u64::from(self.threads()) * (size_of::<Thread>() as u64 + 72)
            + u64::from(THROTTLINGS) * size_of::<Throttling>() as u64
            + (size_of::<Mirror>() + size_of::<Cpu>()) as u64;
        let growth = walks + 16 * u64::from(RESIDENT_PLACES);
        processes
            + if self.types.gives(ProfileType::OffCpu) { waits } else { 0 }
            + if self.types.gives(ProfileType::Memory) { growth } else { 0 }
            + 8 * (SENT_CODES + KNOWN_THREADS) as u64
            + u64::from(KNOWN_PROGRAMS) * size_of::<Program>() as u64
            + 8 * u64::from(FAMILIAR_PROGRAMS)
            + u64::from(MAX_LAYOUTS) * size_of::<Layout>() as u64
            + u64::from(self.ring_bytes + self.rule_cache_bytes)
            + u64::from(self.cpus) * per_cpu
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_figures_for_256_cpus_are_those_in_the_manual() {
        let sizes = Sizes::new(256, 19, 256 << 20);
        assert_eq!((sizes.ring_bytes, sizes.side_band_bytes), (32 << 20, 64 << 10));
        assert_eq!((size_of::<Cpu>() >> 10, sizes.memory() >> 20), (72, 73));
    }
}
