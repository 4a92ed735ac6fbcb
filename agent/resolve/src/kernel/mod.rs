//! What the kernel is taught, so that its next walk stays there: shards, mapping sets and layouts.
//! And which programs need not wake the daemon.

mod allocator;
mod arenas;
mod eviction;
mod familiar;
mod layouts;
mod sets;
mod tables;

pub use self::{
    arenas::{ArenaMemory, ArenaSupply},
    tables::fingerprint,
};
pub(crate) use self::{
    familiar::FamiliarPrograms,
    sets::MappingSets,
    tables::{Lookup, RETRY_AFTER, UnwindTables, retry_after},
};
