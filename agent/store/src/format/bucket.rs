//! The counts of ten seconds: by set, and within each set by stack.
//!
//! The two are kept apart, so that a sum by label needs no stack read. Both are sorted, and hold the
//! step from one number to the next.
//!
//! `totals` lists the sets. `stacks` lists the stacks of each set in turn, until their counts reach
//! its total. An entry is `2 * step`, plus 1 if a count follows. Otherwise the count is 1.

use cairn_profile::ProfileType;

use super::{
    Damage,
    bytes::{ByteReader, check, put},
};

/// Samples of one set and one stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Count {
    pub set: u32,
    pub stack: u32,
    pub samples: u32,
}

/// Sorts `counts`, and leaves one for each set and stack: their sum, or of readings the highest.
pub fn merge(counts: &mut Vec<Count>, profile_type: ProfileType) {
    let join = if profile_type == ProfileType::Resident { u32::max } else { u32::saturating_add };
    counts.sort_unstable();
    counts.dedup_by(|next, count| {
        let is_same = (next.set, next.stack) == (count.set, count.stack);
        count.samples = join(count.samples, if is_same { next.samples } else { 0 });
        is_same
    });
}

/// The totals and the stacks of merged `counts`.
pub fn encode(counts: &[Count]) -> [Vec<u8>; 2] {
    let (mut totals, mut stacks) = (Vec::new(), Vec::new());
    let mut last_set = 0;
    for of_set in counts.chunk_by(|a, b| a.set == b.set) {
        let samples = of_set.iter().map(|count| u64::from(count.samples)).sum();
        put_step(&mut totals, &mut last_set, of_set[0].set, samples);
        let mut last_stack = 0;
        for count in of_set {
            put_step(&mut stacks, &mut last_stack, count.stack, count.samples.into());
        }
    }
    [totals, stacks]
}

/// Most counts are 1, so the step's lowest bit tells whether a count follows.
pub fn put_step(out: &mut Vec<u8>, last: &mut u32, number: u32, samples: u64) {
    put(out, u64::from(number - std::mem::replace(last, number)) << 1 | u64::from(samples > 1));
    if samples > 1 {
        put(out, samples);
    }
}

/// Reads the totals or the stacks.
pub struct Steps<'a> {
    cursor: ByteReader<'a>,
    /// How many numbers the dictionary has.
    count: usize,
    last: u32,
}

impl<'a> Steps<'a> {
    pub fn new(bytes: &'a [u8], count: usize) -> Self {
        Self { cursor: ByteReader(bytes), count, last: 0 }
    }

    /// The next set and its samples.
    #[inline]
    pub fn next_set(&mut self) -> Result<Option<(u32, u64)>, Damage> {
        if self.cursor.is_empty() { Ok(None) } else { self.step().map(Some) }
    }

    /// Visits each stack of the next set, which has `samples` in all.
    #[inline]
    pub fn next_stacks(
        &mut self,
        mut samples: u64,
        mut visit: impl FnMut(u32, u64),
    ) -> Result<(), Damage> {
        self.last = 0;
        while samples > 0 {
            let (stack, count) = self.step()?;
            samples = samples.checked_sub(count).ok_or(Damage("a bucket does not add up"))?;
            visit(stack, count);
        }
        Ok(())
    }

    #[inline(always)]
    fn step(&mut self) -> Result<(u32, u64), Damage> {
        let step = self.cursor.number()?;
        self.last = check(u64::from(self.last) + (step >> 1), self.count)?;
        Ok((self.last, if step & 1 == 0 { 1 } else { self.cursor.number()? }))
    }
}
