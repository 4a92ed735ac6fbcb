//! What is still to be sent of one bucket, by series.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    sync::Arc,
    time::{Instant, SystemTime, UNIX_EPOCH},
};

use cairn_profile::{Dictionary, Frame, Summary, Weight};
use cairn_store::{Position, StoredBucket};

use super::{
    attributes::Attributes,
    series::{OwnAttributes, Series},
};

pub(super) struct Parcel {
    pub position: Position,
    pub summary: Summary,
    pub frames: Vec<Arc<Frame>>,
    pub resources: Dictionary<Attributes>,
    pub own: Dictionary<OwnAttributes>,
    /// In the order of their resources. One resource's stacks share frames, so they should share a request.
    pub entries: Vec<(Entry, Weight)>,
    pub is_supplement: bool,
    /// How many requests have taken something out of it.
    pub parts_done: usize,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Entry {
    pub resource: u32,
    pub own: u32,
    /// From the root.
    pub path: Box<[u32]>,
    pub incomplete: Option<Box<str>>,
}

impl Parcel {
    pub fn new(bucket: StoredBucket, series: &mut Series) -> Self {
        let StoredBucket { profile, position, is_supplement } = bucket;
        let (label_sets, now) = (profile.label_sets(), Instant::now());
        let mut heat = Vec::from_iter((0..label_sets.len()).map(|at| (Reverse(0), at)));
        profile
            .entries()
            .for_each(|it| heat[it.label_set as usize].0.0 += it.weights.selected.samples);
        heat.sort_unstable();
        let (mut resources, mut own) = (Dictionary::default(), Dictionary::default());
        let mut numbers = vec![(0, 0); label_sets.len()];
        for (_, at) in heat {
            let found = series.of(&label_sets[at].labels, profile.summary.profile_type, now);
            numbers[at] = (resources.index(found.0), own.index(found.1));
        }
        let mut entries = BTreeMap::<_, Weight>::new();
        for it in profile.entries() {
            let (resource, own) = numbers[it.label_set as usize];
            let incomplete =
                label_sets[it.label_set as usize].incomplete.as_deref().map(Into::into);
            *entries
                .entry(Entry { resource, own, path: it.frames.to_vec().into(), incomplete })
                .or_default() += it.weights.selected;
        }
        let (frames, entries) = (profile.frames().into(), entries.into_iter().collect());
        Self {
            position,
            summary: profile.summary,
            frames,
            resources,
            own,
            entries,
            is_supplement,
            parts_done: 0,
        }
    }

    pub fn start(&self) -> SystemTime {
        self.summary.range.as_ref().map_or(UNIX_EPOCH, |it| it.start)
    }

    /// Takes out of the first `count` entries those whose profile `is_settled`. That is told the profile's
    /// place in their request, and its samples.
    pub fn settle(&mut self, count: usize, mut is_settled: impl FnMut(usize, u64) -> bool) {
        let profiles = self.entries[..count].chunk_by(|a, b| a.0.resource == b.0.resource);
        let mut are_settled = Vec::with_capacity(count);
        for (place, entries) in profiles.enumerate() {
            let samples = entries.iter().map(|(_, weight)| weight.samples).sum();
            are_settled.extend(std::iter::repeat_n(is_settled(place, samples), entries.len()));
        }
        self.parts_done += usize::from(are_settled.contains(&true));
        let mut are_settled = are_settled.into_iter();
        self.entries.retain(|_| are_settled.next() != Some(true));
    }
}
