//! Goes through the samples of a selection, one segment at a time.

use std::time::SystemTime;

use cairn_profile::{Labels, spans};

use super::{
    Attempt, AttemptError, QueryError, Selection,
    code::SegmentCode,
    collector::{Collector, Scanned},
    segment::SegmentScan,
    set_filter::{Keep, is_named},
};
use crate::{
    BUCKET,
    rollup::{Rollup, RollupState},
    segment::SegmentReader,
    writer_thread,
};

/// An agent that keeps restarting could have more gaps than a message holds.
const MAX_GAPS: usize = 1000;

impl Attempt<'_> {
    pub(super) fn scan(
        &mut self,
        selection: &Selection,
        keep: Keep<'_>,
        collector: &mut impl Collector,
    ) -> Result<Scanned, AttemptError> {
        let range = selection.widened();
        let mut selection = Selection { range: range.clone(), ..selection.clone() };
        let mut scanned = Scanned::default();
        let recent = self.store.recent().clone();
        scanned.summary.stored = recent.window.as_ref().map(|it| it.end);
        let is_of_singles = self.needs_singles(&selection, keep);
        if is_of_singles {
            let now = SystemTime::now();
            let window = recent.window.clone().unwrap_or(now..now);
            if window.start >= range.end || window.is_empty() {
                return Err(
                    QueryError::NotRecent(window.start.try_into().unwrap_or_default()).into()
                );
            }
            scanned.summary.singles_start = Some(window.start).filter(|it| *it > range.start);
            selection.range = spans::overlap(&range, &window);
        }
        let (segments, newest) = {
            let catalog = self.store.catalog();
            let segments = catalog.touching(&selection.range);
            (
                Vec::from_iter(
                    segments.filter(|it| it.contents.types.gives(selection.profile_type)).cloned(),
                ),
                catalog.covered().map(|covered| covered.end),
            )
        };
        for segment in segments.into_iter().filter(|it| !self.skipped.contains(&it.path)) {
            self.reading = segment.path;
            let reader = SegmentReader::open(&self.reading)?;
            let covered = Vec::from_iter(
                reader.spans()?.iter().map(|it| spans::overlap(it, &selection.range)),
            );
            if covered.iter().any(|span| !span.is_empty()) {
                scanned.summary.cpus_left_out.add(&segment.contents.cpus_left_out);
            }
            scanned.covered.extend(covered);
            scanned.summary.lost +=
                reader.lost(&selection.range, selection.profile_type.parts())?;
            let from = if is_of_singles {
                selection.range.start
            } else {
                recent.takes_over(&segment.contents, &selection.range, selection.stored_by)
            };
            let batches = recent.batches.iter().filter(|it| {
                it.segment == segment.contents.id
                    && selection.stored_by.is_none_or(|by| it.stored <= by)
            });
            let batches = Vec::from_iter(
                batches.map(|it| &it.singles).filter(|_| from < selection.range.end),
            );
            let is_rolled_up = segment.rollup == RollupState::Ready
                && !self.without_rollups.contains(&self.reading);
            let rollup = is_rolled_up.then(|| Rollup::open(&self.reading, &reader));
            let rollup = rollup.transpose().map_err(AttemptError::Rollup)?;
            let code = SegmentCode::new(&reader, rollup.as_ref(), self.budget.limit());
            let scan = SegmentScan { code, selection: &selection, keep, budget: self.budget };
            scan.run((from, &batches), collector, &mut scanned)?;
            if segment.has_failed {
                self.store.note_success(&self.reading);
            }
        }
        scanned.covered = spans::union(scanned.covered);
        let summary = &mut scanned.summary;
        summary.covered = scanned.covered.iter().map(spans::length).sum();
        summary.gaps = spans::complement(&range, &scanned.covered);
        // The rest of the bucket that is being written has not been missed: it is yet to come.
        let is_writing = self.store.writer_thread().get().is_some()
            && self.store.progress().problem.is_none()
            && self.store.settings().types.gives(selection.profile_type);
        summary.gaps.pop_if(|gap| {
            let is_at_the_head =
                newest.is_some_and(|newest| gap.start + writer_thread::INTERVAL >= newest);
            let has_begun = gap.start <= SystemTime::now();
            is_writing
                && is_at_the_head
                && has_begun
                && gap.end == range.end
                && spans::length(gap) <= BUCKET + writer_thread::INTERVAL
        });
        spans::coarsen(&mut summary.gaps, MAX_GAPS);
        summary.range = Some(range);
        (summary.profile_type, summary.is_exact) = (selection.profile_type, selection.is_exact);
        Ok(scanned)
    }

    /// Whether the buckets cannot answer.
    fn needs_singles(&self, selection: &Selection, keep: Keep<'_>) -> bool {
        // The agent may have been given a label of that name.
        let needs_tids = is_named(Labels::TID, &selection.matchers, keep)
            && !self.store.label_names().contains(Labels::TID);
        selection.is_exact || selection.detail.moments || needs_tids
    }
}
