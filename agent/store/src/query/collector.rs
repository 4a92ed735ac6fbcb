//! What a scan reads with, and what it hands its samples to.

use std::{
    ops::Range,
    time::{Duration, SystemTime},
};

use cairn_profile::{ProfileType, Summary, Weight};

use super::{
    AttemptError,
    code::{Hold, SegmentCode},
    set_filter::{Keys, SetFilter},
};
use crate::format::{functions::FunctionSum, sets::SetDictionary};

/// Samples of one set.
#[derive(Clone, Copy)]
pub(super) struct Hit<'a> {
    /// The index of their labels among the keys.
    pub key: u32,
    pub incomplete: Option<&'a str>,
}

/// What a query makes of its samples.
pub(super) trait Collector {
    /// Whether it is told the samples by stack, or their total.
    const WANTS_STACKS: bool;
    /// Whether sums by function can stand in for those.
    const TAKES_FUNCTIONS: bool = false;
    /// What it needs to know of their time, and of a [`Hit`].
    type When;
    type Place: Copy;

    /// `start` is that of a bucket, or of the `extent` over which single samples are spread.
    fn when(&self, start: SystemTime, extent: Duration) -> Self::When;
    fn place(&mut self, hit: Hit<'_>, keys: &Keys) -> Self::Place;
    /// `stack` is a number in the segment's `StackDictionary`, or zero for a total.
    fn add(&mut self, place: (&Self::When, Self::Place), stack: u32, weight: Weight);
    fn add_functions(&mut self, _sums: Vec<FunctionSum>) {}
    /// Whether it has no need to tell the times in `span` apart.
    fn is_one_step(&self, _span: &Range<SystemTime>) -> bool {
        true
    }
    /// `hold` is told its memory from time to time.
    fn end_segment(&mut self, _code: &SegmentCode, _hold: Hold) -> Result<(), AttemptError> {
        Ok(())
    }
    fn memory(&self) -> usize;
}

/// What a scan finds beside that which it collects.
#[derive(Default)]
pub(super) struct Scanned {
    pub summary: Summary,
    pub keys: Keys,
    /// The times in the range during which samples were kept, in order.
    pub covered: Vec<Range<SystemTime>>,
}

/// The dictionaries of one segment, and what the query has decided about them.
pub(super) struct SegmentView<'a> {
    pub sets: &'a SetDictionary,
    pub set_filter: SetFilter<'a>,
    /// In a wall profile, that for the buckets of CPU time.
    pub cpu_filter: Option<SetFilter<'a>>,
    pub stacks: Option<usize>,
    /// For each stack, whether it has the function, if one is asked for.
    pub wanted: Option<&'a [bool]>,
}

impl<'a> SegmentView<'a> {
    pub fn filter(&mut self, profile_type: ProfileType) -> &mut SetFilter<'a> {
        let is_cpu = profile_type == ProfileType::Cpu;
        self.cpu_filter.as_mut().filter(|_| is_cpu).unwrap_or(&mut self.set_filter)
    }

    pub fn memory(&self) -> usize {
        self.sets.memory()
            + self.set_filter.memory()
            + self.cpu_filter.as_ref().map_or(0, SetFilter::memory)
    }
}
