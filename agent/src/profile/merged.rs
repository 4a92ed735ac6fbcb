//! Many samples, merged.

use std::{collections::BTreeMap, ops::AddAssign, ops::Range, sync::Arc, time::SystemTime};

use foldhash::HashMap;

use super::{Labels, Reason, Sample, Stack};

/// What a profile measures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ProfileType {
    /// Time spent running on a CPU.
    #[default]
    Cpu,
}

impl ProfileType {
    /// The type's word in files.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
        }
    }
}

/// A number of samples and the time that they stand for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Weight {
    /// How many samples.
    pub samples: u64,
    /// The sum of their periods.
    pub cpu_nanoseconds: u64,
}

impl AddAssign for Weight {
    fn add_assign(&mut self, other: Self) {
        self.samples = self.samples.saturating_add(other.samples);
        self.cpu_nanoseconds = self.cpu_nanoseconds.saturating_add(other.cpu_nanoseconds);
    }
}

/// All the samples with one label set and one stack.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Who was running.
    pub labels: Arc<Labels>,
    /// What they were running.
    pub stack: Arc<Stack>,
    /// For how long.
    pub weight: Weight,
}

/// Samples merged by labels and stack.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    profile_type: ProfileType,
    entries: Vec<Entry>,
    positions: HashMap<(Arc<Labels>, Arc<Stack>), usize>,
    total: Weight,
    period: Option<u64>,
    range: Option<Range<SystemTime>>,
    lost: u64,
}

impl Profile {
    /// An empty profile.
    pub fn new(profile_type: ProfileType) -> Self {
        Self { profile_type, ..Self::default() }
    }

    /// Merges one sample in, and widens the time range to it.
    pub fn add(&mut self, sample: &Sample) {
        let Sample { time, cpu_nanoseconds, labels, stack } = sample;
        let key = (labels.clone(), stack.clone());
        let position = *self.positions.entry(key).or_insert_with_key(|key| {
            let (labels, stack) = key.clone();
            self.entries.push(Entry { labels, stack, weight: Weight::default() });
            self.entries.len() - 1
        });
        let weight = Weight { samples: 1, cpu_nanoseconds: *cpu_nanoseconds };
        self.entries[position].weight += weight;
        self.total += weight;
        self.period = Some(self.period.unwrap_or(u64::MAX).min(*cpu_nanoseconds));
        self.cover(*time..*time);
    }

    /// Widens the time range to `range`: a recording also covers the time when nothing ran.
    pub fn cover(&mut self, range: Range<SystemTime>) {
        let known = self.range.take().unwrap_or_else(|| range.clone());
        self.range = Some(known.start.min(range.start)..known.end.max(range.end));
    }

    /// Counts samples that were taken but are not in the profile.
    pub fn add_lost(&mut self, samples: u64) {
        self.lost += samples;
    }

    /// What it measures.
    pub fn profile_type(&self) -> ProfileType {
        self.profile_type
    }

    /// Each distinct pair of labels and stack, in the order first seen.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The sum of all entries.
    pub fn total(&self) -> Weight {
        self.total
    }

    /// The shortest sampling period among the samples, in nanoseconds.
    pub fn period(&self) -> Option<u64> {
        self.period
    }

    /// The time covered.
    pub fn range(&self) -> Option<Range<SystemTime>> {
        self.range.clone()
    }

    /// How many samples were taken but are not in the profile.
    pub fn lost(&self) -> u64 {
        self.lost
    }

    /// How many samples have an incomplete stack, by reason.
    pub fn incomplete(&self) -> BTreeMap<Reason, u64> {
        let mut counts = BTreeMap::new();
        for entry in &self.entries {
            if let Some(reason) = entry.stack.incomplete() {
                *counts.entry(reason).or_default() += entry.weight.samples;
            }
        }
        counts
    }

    /// The samples that `weight` would have had at the profile's highest rate.
    pub fn scaled_samples(&self, weight: Weight) -> u64 {
        match self.period {
            None | Some(0) => weight.samples,
            Some(period) => weight.cpu_nanoseconds.saturating_add(period / 2) / period,
        }
    }
}

impl<'a> Extend<&'a Sample> for Profile {
    fn extend<I: IntoIterator<Item = &'a Sample>>(&mut self, samples: I) {
        samples.into_iter().for_each(|sample| self.add(sample));
    }
}
