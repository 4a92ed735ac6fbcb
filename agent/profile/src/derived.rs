//! Profiles that are made from others: sums, differences, parts, and copies with other names.

use std::sync::Arc;

use super::{
    Base, Frame, FunctionPattern, LabelSet, Matcher, Normalization, Profile, ProfileEntry, ROOT,
    ResidentSize, TreeCopier, WaitingFor, Weights,
};

/// The frames that take the place of one, outermost first, or `None` if it stays.
pub type Replacement = Option<Vec<Arc<Frame>>>;

impl Profile {
    /// Adds another host's profile of the same query.
    pub fn merge(&mut self, other: &Self) {
        self.add_entries(other, other.entries(), LabelSet::clone, |_| None);
        self.summary.merge(other.summary.clone());
        if let (Some(base), Some(other)) = (&mut self.base, &other.base) {
            base.summary.merge(other.summary.clone());
        }
    }

    /// Its difference from `base`. Neither may be a difference itself.
    pub fn compared_with(mut self, base: &Self, normalization: Normalization) -> Self {
        let entries = base.entries().map(|entry| {
            let weights = Weights { base: entry.weights.selected, ..Weights::default() };
            ProfileEntry { weights, moments: &[], ..entry }
        });
        self.add_entries(base, entries, LabelSet::clone, |_| None);
        self.base = Some(Base { summary: base.summary.clone(), normalization });
        self
    }

    /// Whether it is a difference from nothing. That is no growth, so pictures leave such a base out.
    pub fn has_empty_base(&self) -> bool {
        self.base.as_ref().is_some_and(|base| base.summary.is_empty())
    }

    /// The same without the waits of threads that have no work, if it has any.
    pub fn without_idle(&self) -> Option<Self> {
        let is_idle =
            Vec::from_iter(self.label_sets().iter().map(|it| WaitingFor::is_idle(&it.labels)));
        is_idle.contains(&true).then(|| self.part(|entry| !is_idle[entry.label_set as usize]))
    }

    /// The part in whose labels all `matchers` hold, and whose stacks have `function`.
    pub fn selected(&self, matchers: &[Matcher], function: Option<&FunctionPattern>) -> Self {
        let sets =
            self.label_sets().iter().map(|it| matchers.iter().all(|m| m.matches(&it.labels)));
        let frames = self.frames().iter().map(|it| function.is_some_and(|f| f.matches_frame(it)));
        let (sets, frames) = (Vec::from_iter(sets), Vec::from_iter(frames));
        let mut part = self.part(|entry| {
            sets[entry.label_set as usize]
                && (function.is_none()
                    || entry.frames.innermost_first().any(|it| frames[it as usize]))
        });
        let of_process = matchers.iter().filter(|it| ResidentSize::LABELS.contains(&it.label()));
        part.summary.resident.retain(|it| of_process.clone().all(|m| m.matches(&it.labels)));
        part
    }

    /// A copy with other labels and frames. `frames` is given the index of one.
    pub fn rewritten(
        &self,
        label_set: impl FnMut(&LabelSet) -> LabelSet,
        frames: impl FnMut(usize) -> Replacement,
    ) -> Self {
        let mut copy = self.without_entries();
        copy.add_entries(self, self.entries(), label_set, frames);
        copy
    }

    /// The totals are those of what is left. A base is scaled as before, or a part that has grown would be
    /// scaled to show nothing.
    fn part(&self, is_wanted: impl Fn(&ProfileEntry) -> bool) -> Self {
        let mut part = self.without_entries();
        part.whole = Some((self.base_scale(), self.whole_value()));
        part.add_entries(self, self.entries().filter(&is_wanted), LabelSet::clone, |_| None);
        for entry in self.entries().filter(|it| !is_wanted(it)) {
            let reason = self.label_sets()[entry.label_set as usize].incomplete.as_deref();
            part.summary.take_away(entry.weights.selected, reason);
            part.base.iter_mut().for_each(|it| it.summary.take_away(entry.weights.base, reason));
        }
        part
    }

    fn without_entries(&self) -> Self {
        let mut empty = Self::default();
        (empty.summary, empty.base) = (self.summary.clone(), self.base.clone());
        (empty.group_by, empty.by_line) = (self.group_by.clone(), self.by_line);
        empty.whole = self.whole;
        empty
    }

    fn add_entries<'a>(
        &mut self,
        other: &Self,
        entries: impl Iterator<Item = ProfileEntry<'a>>,
        mut label_set: impl FnMut(&LabelSet) -> LabelSet,
        mut replacement: impl FnMut(usize) -> Replacement,
    ) {
        let mut label_sets = vec![None; other.label_sets().len()];
        // Where each of its frames has its indices in `indices`.
        let (mut frames, mut indices) = (vec![None; other.frames().len()], Vec::new());
        let mut copier = TreeCopier::new(other.stacks().nodes().len());
        for entry in entries {
            let stack = copier.copy_path(entry.frames, ROOT, |stack, frame| {
                let frame = frame as usize;
                let (start, end) = *frames[frame].get_or_insert_with(|| {
                    let new =
                        replacement(frame).unwrap_or_else(|| vec![other.frames()[frame].clone()]);
                    let start = indices.len();
                    indices.extend(new.into_iter().map(|it| self.frame(it)));
                    (start, indices.len())
                });
                indices[start..end].iter().fold(stack, |stack, it| self.extend_stack(stack, *it))
            });
            let at = entry.label_set as usize;
            let new = || self.label_set(label_set(&other.label_sets()[at]));
            let label_set = *label_sets[at].get_or_insert_with(new);
            let index = self.weigh(label_set, stack, entry.weights);
            self.add_moments(index, entry.moments);
        }
    }
}
