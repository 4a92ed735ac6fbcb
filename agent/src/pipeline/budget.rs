//! How much memory each part of the pipeline may take.

use cairn_ebpf::mapping_set::ARENA_BYTES;

/// Limits in bytes. Memory is taken as it is needed.
#[derive(Clone, Copy, Debug)]
pub(super) struct Budget {
    /// Shards and mapping sets.
    pub tables: u64,
    /// Samples, stack copies and side-band records on their way.
    pub queue: u64,
    /// Symbol indices and named frames.
    pub names: u64,
    /// CFI that is kept for the general unwinder.
    pub cfi: u64,
}

impl Default for Budget {
    fn default() -> Self {
        Self { tables: 96 << 20, queue: 48 << 20, names: 64 << 20, cfi: 16 << 20 }
    }
}

impl Budget {
    pub fn arenas(&self) -> usize {
        (self.tables / ARENA_BYTES) as usize
    }
}
