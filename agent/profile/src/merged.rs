//! Many samples, merged.

use std::{
    ops::Range,
    sync::Arc,
    time::{Duration, SystemTime},
};

use foldhash::HashMap;

use super::{
    Base, Dictionary, Frame, Labels, Sample, Stack, StackPath, StackTree, Summary, Weight, Weights,
};

/// Roughly what the allocator and an `Arc` add to a value.
const OVERHEAD: usize = 32;

/// What a profile knows of some samples beside their frames.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct LabelSet {
    /// Who was running.
    pub labels: Arc<Labels>,
    /// The word of the reason why the stack has no root. A newer agent may know more words.
    pub incomplete: Option<Arc<str>>,
}

/// When some of an entry's samples were taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    /// The time of the last.
    pub end: SystemTime,
    /// The time before that over which they are spread.
    pub extent: Duration,
    /// What they stand for.
    pub weight: Weight,
}

/// All the samples with one label set and one stack.
#[derive(Clone, Copy, Debug)]
pub struct ProfileEntry<'a> {
    /// An index into [`Profile::label_sets`].
    pub label_set: u32,
    /// Indices into [`Profile::frames`].
    pub frames: StackPath<'a>,
    /// What they stand for.
    pub weights: Weights,
    /// When they were taken, if that was asked for.
    pub moments: &'a [Moment],
}

/// Samples merged by labels and stack, or the difference of two such sets.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    /// What it holds and lacks.
    pub summary: Summary,
    /// What is subtracted, if it is a difference.
    pub base: Option<Base>,
    /// The labels that outputs divide it by.
    pub group_by: Vec<String>,
    /// Whether outputs keep the lines of a function apart.
    pub by_line: bool,
    frames: Dictionary<Arc<Frame>>,
    stacks: StackTree,
    label_sets: Dictionary<LabelSet>,
    /// The label set and the stack of each entry.
    keys: Dictionary<(u32, u32)>,
    weights: Vec<Weights>,
    /// By entry. It ends with the last that has any.
    moments: Vec<Vec<Moment>>,
    /// Spares [`Self::add`] a look at each frame.
    added: HashMap<Arc<Stack>, u32>,
    pointed_to: usize,
    /// The base's scale and the selection's total in the profile which this is a part of.
    pub(super) whole: Option<(f64, u64)>,
}

impl Profile {
    /// Merges one sample in, and widens the time range to it. All must be of one type.
    /// Returns the index of its entry.
    pub fn add(&mut self, sample: &Sample) -> u32 {
        let Sample { profile_type, value, count, time, labels, stack, .. } = sample;
        let index = self.added.get(stack).copied().unwrap_or_else(|| {
            let frames: Vec<_> = stack.frames().iter().map(|it| self.frame(it.clone())).collect();
            let index = self.stack(&frames);
            self.added.insert(stack.clone(), index);
            index
        });
        let reason = stack.incomplete().map(|reason| reason.as_str());
        let label_set = LabelSet { labels: labels.clone(), incomplete: reason.map(Arc::from) };
        let label_set = self.label_set(label_set);
        self.summary.profile_type = *profile_type;
        self.summary.count(*count, *value, reason);
        self.cover(*time..*time);
        self.weigh(label_set, index, sample.weight().into())
    }

    /// Widens the time range to `range`: a recording also covers the time when nothing ran.
    pub fn cover(&mut self, range: Range<SystemTime>) {
        self.summary.cover(range);
    }

    /// Counts samples that were taken but are not in the profile.
    pub fn add_lost(&mut self, samples: u64) {
        self.summary.lost += samples;
    }

    /// The index of `frame`, which is added if it is new.
    pub fn frame(&mut self, frame: Arc<Frame>) -> u32 {
        self.frames.index_of(&*frame, || {
            self.pointed_to += 3 * OVERHEAD + size_of::<Frame>() + frame.text_bytes();
            frame.clone()
        })
    }

    /// The index of the stack with these indices from [`Self::frame`], outermost first.
    pub fn stack(&mut self, frames: &[u32]) -> u32 {
        self.stacks.stack(frames.iter().copied())
    }

    /// The index of `stack` with one more frame inside.
    #[inline]
    pub fn extend_stack(&mut self, stack: u32, frame: u32) -> u32 {
        self.stacks.child(stack, frame)
    }

    /// Its stacks, whose indices are nodes of this.
    pub fn stacks(&self) -> &StackTree {
        &self.stacks
    }

    /// The index of `label_set`, which is added if it is new.
    pub fn label_set(&mut self, label_set: LabelSet) -> u32 {
        self.label_sets.index_of(&label_set, || {
            self.pointed_to += label_set.labels.memory();
            label_set.clone()
        })
    }

    /// Adds to the entry of a label set and a stack, and returns its index. The summaries are left to
    /// the caller.
    pub fn weigh(&mut self, label_set: u32, stack: u32, weights: Weights) -> u32 {
        let index = self.keys.index((label_set, stack));
        match self.weights.get_mut(index as usize) {
            Some(sum) => *sum += weights,
            None => self.weights.push(weights),
        }
        index
    }

    /// Notes when samples of the entry with this index were taken.
    pub fn add_moments(&mut self, entry: u32, moments: &[Moment]) {
        if !moments.is_empty() {
            self.moments.resize_with(self.moments.len().max(entry as usize + 1), Vec::new);
            self.moments[entry as usize].extend(moments);
            self.pointed_to += 2 * size_of_val(moments) + OVERHEAD;
        }
    }

    /// Has each sample stand for `period`.
    pub fn assume_period(&mut self, period: u64) {
        let weights =
            self.weights.iter_mut().map(|it| &mut it.selected).chain([&mut self.summary.total]);
        weights.for_each(|it| *it = Weight::of(it.samples, period));
        self.summary.period = Some(period);
    }

    /// Each distinct frame.
    pub fn frames(&self) -> &[Arc<Frame>] {
        self.frames.values()
    }

    /// Each distinct label set.
    pub fn label_sets(&self) -> &[LabelSet] {
        self.label_sets.values()
    }

    /// Each distinct pair of label set and stack, in the order first seen.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = ProfileEntry<'_>> + Clone {
        (0..self.weights.len() as u32).map(|index| self.entry(index))
    }

    /// The one with this index.
    #[inline]
    pub fn entry(&self, index: u32) -> ProfileEntry<'_> {
        let (label_set, stack) = self.keys.values()[index as usize];
        ProfileEntry {
            label_set,
            frames: self.stacks.path(stack),
            weights: self.weights[index as usize],
            moments: self.moments.get(index as usize).map_or(&[], Vec::as_slice),
        }
    }

    /// The labels of `entry`.
    pub fn labels_of(&self, entry: &ProfileEntry) -> &Labels {
        &self.label_sets()[entry.label_set as usize].labels
    }

    /// The factor for the base's weights, or 1.
    pub fn base_scale(&self) -> f64 {
        let own = || self.base.as_ref().map_or(1.0, |base| base.scale(&self.summary));
        self.whole.map_or_else(own, |(scale, _)| scale)
    }

    /// The value of the selection that a base is scaled to, even if this is only a part of that.
    pub fn whole_value(&self) -> u64 {
        self.whole.map_or(self.summary.total.value, |(_, value)| value)
    }

    /// `weight` in its type's folded unit. Samples are as many as the profile's highest rate would give.
    pub fn folded_count(&self, weight: Weight) -> u64 {
        let base = self.base.as_ref().and_then(|base| base.summary.period);
        let (_, unit) = self.summary.profile_type.folded_unit();
        match unit.or(self.summary.period.into_iter().chain(base).min()) {
            None | Some(0) => weight.samples,
            Some(period) => weight.value.saturating_add(period / 2) / period,
        }
    }

    /// Roughly the bytes that it takes.
    pub fn memory(&self) -> usize {
        let dictionaries = self.frames.memory()
            + self.stacks.memory()
            + self.label_sets.memory()
            + self.keys.memory();
        dictionaries + size_of_val(&self.weights[..]) + self.pointed_to
    }
}

impl<'a> Extend<&'a Sample> for Profile {
    fn extend<I: IntoIterator<Item = &'a Sample>>(&mut self, samples: I) {
        samples.into_iter().for_each(|sample| _ = self.add(sample));
    }
}
