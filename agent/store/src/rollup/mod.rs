//! A closed segment's sums over long times, in a file beside it.
//!
//! They are sums of whole buckets, by sets that keep only some labels. A query that needs no other label
//! gets from them exactly what the buckets would give. The file holds nothing that its segment lacks, so
//! one that is missing or damaged is made again.

mod builder;
mod file;
mod roller;
mod sums;

use std::time::Instant;

pub(crate) use self::{file::Rollup, roller::Roller};

/// Whether a segment has a rollup.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RollupState {
    Lacking,
    Ready,
    /// It could not be made, and is tried again at this time.
    Failed(Instant),
}

/// A smaller segment is read quickly enough.
const LEAST_SEGMENT_BYTES: u64 = 2 << 20;

/// The most bytes that the rollup of a segment of `bytes` takes.
pub(crate) fn allowance(bytes: u64) -> u64 {
    if bytes < LEAST_SEGMENT_BYTES { 0 } else { bytes / 5 }
}
