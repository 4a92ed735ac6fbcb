//! Samples by set and stack, over many buckets. They are millions, so most are kept as a bucket has them.

use crate::format::{
    Damage,
    bucket::{Steps, put_step},
    bytes::put_bytes,
};

/// Fewer of a set's counts than this are not worth merging.
const LEAST_PENDING: usize = 64;

#[derive(Default)]
pub(super) struct Sums(Vec<OfSet>);

#[derive(Default)]
struct OfSet {
    /// Its part of a bucket's `stacks`, and the total of that.
    merged: (Vec<u8>, u64),
    /// Stacks and their samples.
    pending: Vec<(u32, u64)>,
}

impl Sums {
    pub fn add(&mut self, set: u32, stack: u32, samples: u64) -> Result<(), Damage> {
        if self.0.len() <= set as usize {
            self.0.resize_with(set as usize + 1, OfSet::default);
        }
        let of_set = &mut self.0[set as usize];
        of_set.pending.push((stack, samples));
        let is_due = of_set.pending.len() >= LEAST_PENDING.max(of_set.merged.0.len() / 4);
        if is_due { of_set.merge() } else { Ok(()) }
    }

    /// The `totals` of a bucket with them all, after their length, and then its `stacks`.
    pub fn finish(self) -> Result<Vec<u8>, Damage> {
        let (mut totals, mut stacks, mut last) = (Vec::new(), Vec::new(), 0);
        for (set, mut of_set) in (0..).zip(self.0) {
            of_set.merge()?;
            if let (bytes, total @ 1..) = of_set.merged {
                put_step(&mut totals, &mut last, set, total);
                stacks.extend(bytes);
            }
        }
        let mut all = Vec::new();
        put_bytes(&mut all, &totals);
        all.extend(stacks);
        Ok(all)
    }

    /// The least that [`Self::finish`] will give.
    pub fn bytes(&self) -> usize {
        self.0.iter().map(|it| it.merged.0.len()).sum()
    }

    pub fn memory(&self) -> usize {
        let each = |it: &OfSet| it.merged.0.capacity() + 16 * it.pending.capacity();
        size_of_val(&*self.0) + self.0.iter().map(each).sum::<usize>()
    }
}

impl OfSet {
    fn merge(&mut self) -> Result<(), Damage> {
        let (mut all, (bytes, total)) = (std::mem::take(&mut self.pending), &mut self.merged);
        all.sort_unstable_by_key(|(stack, _)| *stack);
        Steps::new(bytes, usize::MAX)
            .next_stacks(*total, |stack, count| all.push((stack, count)))?;
        // It has two sorted runs, which this sort only merges.
        all.sort_by_key(|(stack, _)| *stack);
        bytes.clear();
        let mut last = 0;
        *total = 0;
        for same in all.chunk_by(|a, b| a.0 == b.0) {
            let samples = same.iter().map(|(_, samples)| samples).sum();
            put_step(bytes, &mut last, same[0].0, samples);
            *total += samples;
        }
        Ok(())
    }
}
