//! Adds samples up by the numbers of their segment, and then has a profile name each sum once.

use std::{
    mem,
    sync::Arc,
    time::{Duration, SystemTime},
};

use cairn_profile::{LabelSet, Moment, Profile, ROOT, TreeCopier, Weight, Weights};
use foldhash::HashMap;

use super::{
    AttemptError, Detail,
    code::{Hold, SegmentCode},
    collector::{Collector, Hit},
    set_filter::Keys,
};
use crate::format::code::FrameStrings;

/// The profile's number of a label set, and the segment's of a stack. In this order, the frames and the
/// nodes of a program come to lie together, and all later work finds them in the caches.
type SumKey = (u32, u32);

const MAX_PENDING: usize = 1024;

#[derive(Default)]
pub(super) struct Merger {
    pub profile: Profile,
    detail: Detail,
    is_base: bool,
    /// By key: the profile's label set for complete stacks, and for each reason.
    complete: Vec<Option<u32>>,
    incomplete: HashMap<u32, Vec<(Arc<str>, u32)>>,
    /// The profile's stacks, by their fingerprints. A segment with no others needs no dictionary.
    known: HashMap<u64, u32>,
    /// By stack, its sum under the first label set. Most have no other, and a hash table would be slower.
    firsts: Vec<FirstSum>,
    others: HashMap<SumKey, Weight>,
    /// What is yet to be added to those. In a loop of their own, many of those accesses are under way at once.
    pending: Vec<(SumKey, Weight)>,
    moments: Vec<(SumKey, Moment)>,
}

/// It is empty without samples.
#[derive(Clone, Copy, Default)]
struct FirstSum {
    label_set: u32,
    samples: u32,
    value: u64,
}

impl Merger {
    pub fn new(detail: Detail) -> Self {
        Self { detail, ..Self::default() }
    }

    /// The next scan is of the base.
    pub fn begin_base(&mut self) {
        (self.is_base, self.detail.moments) = (true, false);
        (self.complete, self.incomplete) = Default::default();
    }

    #[cold]
    fn label_set(&mut self, Hit { key, incomplete }: Hit<'_>, keys: &Keys) -> u32 {
        let mut new = |incomplete| {
            let labels = Arc::new(keys.all()[key as usize].clone());
            self.profile.label_set(LabelSet { labels, incomplete })
        };
        let Some(reason) = incomplete else {
            self.complete.resize(keys.all().len(), None);
            return *self.complete[key as usize].insert(new(None));
        };
        let known = self.incomplete.entry(key).or_default();
        let found = known.iter().find(|(word, _)| **word == *reason).map(|(_, index)| *index);
        found.unwrap_or_else(|| known.push_mut((reason.into(), new(Some(reason.into())))).1)
    }

    fn add_pending(&mut self) {
        let stacks = self.pending.iter().map(|((_, stack), _)| *stack as usize + 1).max();
        self.firsts.resize(self.firsts.len().max(stacks.unwrap_or(0)), FirstSum::default());
        for (key @ (label_set, stack), weight) in self.pending.drain(..) {
            let first = &mut self.firsts[stack as usize];
            match u32::try_from(weight.samples.saturating_add(first.samples.into())) {
                Ok(samples @ 1..) if first.label_set == label_set || first.samples == 0 => {
                    let value = first.value.saturating_add(weight.value);
                    *first = FirstSum { label_set, samples, value };
                }
                _ => *self.others.entry(key).or_default() += weight,
            }
        }
    }

    /// Those of the segment, in order.
    fn take_sums(&mut self) -> Vec<(SumKey, Weight)> {
        self.add_pending();
        let firsts = (0..).zip(mem::take(&mut self.firsts)).filter(|(_, it)| it.samples > 0);
        let mut sums = Vec::from_iter(firsts.map(|(stack, it)| {
            ((it.label_set, stack), Weight { samples: it.samples.into(), value: it.value })
        }));
        sums.extend(mem::take(&mut self.others));
        sums.sort_unstable_by_key(|(key, _)| *key);
        sums
    }
}

impl Collector for Merger {
    const WANTS_STACKS: bool = true;
    /// The end and the extent of the samples.
    type When = (SystemTime, Duration);
    /// The label set.
    type Place = u32;

    fn when(&self, start: SystemTime, extent: Duration) -> Self::When {
        (start + extent, extent)
    }

    #[inline]
    fn place(&mut self, hit: Hit<'_>, keys: &Keys) -> u32 {
        match self.complete.get(hit.key as usize) {
            Some(Some(label_set)) if hit.incomplete.is_none() => *label_set,
            _ => self.label_set(hit, keys),
        }
    }

    #[inline]
    fn add(&mut self, (&(end, extent), label_set): (&Self::When, u32), stack: u32, weight: Weight) {
        self.pending.push(((label_set, stack), weight));
        if self.pending.len() == MAX_PENDING {
            self.add_pending();
        }
        if self.detail.moments {
            self.moments.push(((label_set, stack), Moment { end, extent, weight }));
        }
    }

    fn end_segment(&mut self, code: &SegmentCode, hold: Hold) -> Result<(), AttemptError> {
        let (sums, mut moments) = (self.take_sums(), mem::take(&mut self.moments));
        if sums.is_empty() {
            return Ok(());
        }
        moments.sort_by_key(|(key, _)| *key);
        let lists = size_of_val(&sums[..]) + size_of_val(&moments[..]);
        let fingerprints =
            code.fingerprints(sums.len(), &|bytes| hold(self.memory() + lists + bytes))?;
        let lists = lists + size_of_val(&fingerprints[..]);
        let (mut frames, mut shared) = (Vec::new(), FrameStrings::default());
        shared.with_addresses = self.detail.addresses;
        let (mut copier, mut moments) = (None, moments.into_iter().peekable());
        for (done, &(key @ (label_set, number), weight)) in sums.iter().enumerate() {
            let fingerprint = fingerprints.get(number as usize);
            let stack = if let Some(known) = fingerprint.and_then(|it| self.known.get(it)) {
                *known
            } else {
                let code = code.dictionary(&|bytes| hold(self.memory() + lists + bytes))?;
                frames.resize(code.frames(), None);
                let copier = copier.get_or_insert_with(|| TreeCopier::new(code.nodes().len()));
                let stack = copier.copy(
                    code.ends()[number as usize],
                    code.nodes(),
                    ROOT,
                    |stack, frame| {
                        let new = || self.profile.frame(code.frame(frame, &mut shared).into());
                        let frame = *frames[frame as usize].get_or_insert_with(new);
                        self.profile.extend_stack(stack, frame)
                    },
                );
                self.known.extend(fingerprint.map(|it| (*it, stack)));
                stack
            };
            let as_base = Weights { base: weight, ..Weights::default() };
            let weights = if self.is_base { as_base } else { weight.into() };
            let entry = self.profile.weigh(label_set, stack, weights);
            let own = std::iter::from_fn(|| Some(moments.next_if(|it| it.0 == key)?.1));
            self.profile.add_moments(entry, &Vec::from_iter(own));
            if done % 256 == 0 {
                let copies = copier.as_ref().map_or(0, TreeCopier::memory) + size_of_val(&*frames);
                hold(self.memory() + lists + code.memory() + copies)?;
            }
        }
        Ok(())
    }

    fn memory(&self) -> usize {
        // Twice each, for the moment when it grows or is sorted.
        let sums = self.others.capacity() * size_of::<(SumKey, Weight)>()
            + self.firsts.capacity() * size_of::<FirstSum>()
            + size_of_val(&self.moments[..]);
        self.profile.memory()
            + size_of_val(&self.complete[..])
            + 128 * self.incomplete.len()
            + 20 * self.known.capacity()
            + 2 * sums
    }
}
