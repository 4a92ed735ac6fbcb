//! Turns samples into numbers as they arrive, and holds them until they are written.

use std::{collections::BTreeSet, mem};

use cairn_profile::{ProfileType, Sample, TypeCounts};

use super::{
    format::{bucket::Count, code::StackEncoder, sets::SetEncoder, singles::Singles},
    time,
};

/// Samples that are alike, by the numbers that it has in its segment.
#[derive(Clone, Copy)]
pub(super) struct NumberedSample {
    pub bucket: i64,
    pub profile_type: ProfileType,
    pub period: i64,
    pub set: u32,
    pub stack: u32,
    pub count: u32,
}

impl NumberedSample {
    /// Those with the same key are counted in one row.
    pub fn key(&self) -> (i64, ProfileType, i64) {
        (self.bucket, self.profile_type, self.period)
    }

    pub fn as_count(&self) -> Count {
        Count { set: self.set, stack: self.stack, samples: self.count }
    }
}

/// What has arrived since the last write.
#[derive(Default)]
pub(super) struct PendingWrite {
    pub set_records: Vec<u8>,
    pub code_records: Vec<u8>,
    /// Those of the whole segment.
    pub label_names: BTreeSet<String>,
    pub samples: Vec<NumberedSample>,
    /// The same one by one, unless there was no room for that.
    pub singles: Option<Singles>,
    /// Samples for which there was no room.
    pub dropped: TypeCounts,
}

impl PendingWrite {
    /// The samples that it has.
    pub fn counts(&self) -> TypeCounts {
        counts(&self.samples)
    }

    pub fn memory(&self) -> usize {
        self.set_records.capacity()
            + self.code_records.capacity()
            + self.samples.capacity() * size_of::<NumberedSample>()
    }
}

fn counts(samples: &[NumberedSample]) -> TypeCounts {
    samples.iter().map(|it| (it.profile_type, it.count.into())).collect()
}

pub(super) struct Intake {
    sets: SetEncoder,
    code: StackEncoder,
    samples: Vec<NumberedSample>,
    singles: Option<Singles>,
    singles_limit: usize,
    dropped: TypeCounts,
    /// The store's memory, of which the rest is for the batch being written and for open buckets.
    limit: usize,
}

impl Intake {
    pub fn new(limit: usize, singles_limit: usize) -> Self {
        let (sets, code, samples, dropped) = Default::default();
        Self {
            sets,
            code,
            samples,
            singles: Some(Singles::default()),
            singles_limit,
            dropped,
            limit,
        }
    }

    pub fn add(&mut self, sample: &Sample) {
        if self.waiting() >= self.limit / 8 {
            self.dropped.count(sample.profile_type, sample.count);
            return;
        }
        self.sets.trim(self.limit / 16);
        self.code.trim(self.limit / 2);
        let reason = sample.stack.incomplete().map(|it| it.as_str());
        let set = self.sets.number(&sample.labels, reason);
        let (stack, period) =
            (self.code.number(&sample.stack), sample.value.try_into().unwrap_or(i64::MAX));
        self.singles.take_if(|it| it.memory() >= self.singles_limit);
        if let Some(singles) = self.singles.as_mut().filter(|_| sample.counted() > 0) {
            singles.add(sample, set, stack);
        }
        for (bucket, count) in time::spread(sample.time, sample.extent, sample.count) {
            let (profile_type, count) = (sample.profile_type, count.try_into().unwrap_or(u32::MAX));
            self.samples.push(NumberedSample { bucket, profile_type, period, set, stack, count });
        }
    }

    /// Whether so much waits that it should be written before its time.
    pub fn is_filling(&self) -> bool {
        self.waiting() >= self.limit / 32
    }

    pub fn take(&mut self) -> PendingWrite {
        PendingWrite {
            set_records: mem::take(&mut self.sets.records),
            code_records: mem::take(&mut self.code.records),
            label_names: self.sets.names.clone(),
            samples: mem::take(&mut self.samples),
            singles: self.singles.replace(Singles::default()),
            dropped: mem::take(&mut self.dropped),
        }
    }

    /// Starts the numbers anew, for the next segment. What waits is dropped.
    pub fn restart(&mut self) {
        let dropped = self.dropped + counts(&self.samples);
        *self = Self { dropped, ..Self::new(self.limit, self.singles_limit) };
    }

    pub fn memory(&self) -> usize {
        self.sets.memory() + self.code.memory() + self.waiting()
    }

    fn waiting(&self) -> usize {
        self.sets.records.len() + self.code.records.len() + size_of_val(&self.samples[..])
    }
}
