//! The executable mappings of one address space, by time.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    ops::Range,
    rc::Rc,
};

use super::{
    mapping::{MappedRegion, Mapping},
    region::{Backing, Region, Snapshot},
};
use crate::time::Time;

/// The most present mappings that are kept. `munmap` sends no record, so stale ones pile up.
pub const MAX_MAPPINGS: usize = 16_384;
/// The most replaced mappings that are kept.
const MAX_REPLACED: usize = 4096;

/// With fewer mappings of generated code, a process has some trampolines and no JIT.
const HABIT: u64 = 3;

/// What is mapped, and what was until a little while ago.
#[derive(Debug, Default)]
pub(crate) struct History {
    /// Sorted, and without overlaps. A forked child shares them until either maps something.
    present: Rc<Vec<Mapping>>,
    /// Each with the time that it ended, oldest first.
    replaced: VecDeque<(Mapping, Time)>,
    /// Nothing is known of the time before this.
    began: Time,
    file_replaced: Time,
    /// Nothing has changed from this time on. It is another after each change.
    settled: Time,
    /// How often memory has been mapped for generated code, and when last.
    generated: (u64, Time),
    /// The bytes of each, unless they have changed since they were counted.
    memory: Cell<Option<(usize, usize)>>,
    /// The indices that [`Self::notable`] last gave, unless the mappings have changed since.
    notable: RefCell<Option<Vec<u32>>>,
}

impl History {
    /// A history that takes the place of one which was dropped at `time`.
    pub fn after(time: Time) -> Self {
        Self { began: time, settled: time, ..Self::default() }
    }

    /// The history of a forked child.
    pub fn fork(&self) -> Self {
        Self {
            present: self.present.clone(),
            began: self.began,
            settled: self.settled,
            file_replaced: self.file_replaced,
            ..Self::default()
        }
    }

    /// The mappings now, by address.
    pub fn present(&self) -> &[Mapping] {
        &self.present
    }

    /// Those that are not known to be plain native code. Of a process's hundreds, they are few.
    pub fn notable(&self) -> Vec<&Mapping> {
        let mut cached = self.notable.borrow_mut();
        let indices = cached.get_or_insert_with(|| (0..self.present.len() as u32).collect());
        indices.retain(|at| !self.present[*at as usize].whole.is_plain());
        indices.iter().map(|at| &self.present[*at as usize]).collect()
    }

    /// To be called when one may no longer be plain.
    pub fn forget_notable(&self) {
        self.notable.take();
    }

    /// The present ones, and the ones that have been replaced.
    pub fn remembered(&self) -> impl Iterator<Item = &Mapping> {
        self.present.iter().chain(self.replaced.iter().map(|(mapping, _)| mapping))
    }

    /// What tells the mappings of `time` from any others, if they are the present ones.
    pub fn version_at(&self, time: Time) -> Option<u64> {
        (self.settled <= time).then_some(self.settled.0)
    }

    /// The present one that holds `address`. Unlike [`Self::at`], it is quick to find none.
    pub fn present_at(&self, address: u64) -> Option<&Mapping> {
        let index = self.present.partition_point(|mapping| mapping.addresses.end <= address);
        self.present.get(index).filter(|mapping| mapping.addresses.start <= address)
    }

    /// The mapping that held `address` at `time`.
    pub fn at(&self, time: Time, address: u64) -> Option<&Mapping> {
        let holds = |m: &&Mapping| m.addresses.contains(&address) && m.since <= time;
        self.present_at(address).filter(holds).or_else(|| {
            let then = self.replaced.iter().filter(|(_, ended)| time < *ended);
            then.map(|(mapping, _)| mapping).find(holds)
        })
    }

    /// How many of `addresses` no present mapping holds.
    pub(super) fn bytes_unmapped_in(&self, addresses: &Range<u64>) -> u64 {
        let held = self.present[self.overlapping(addresses)].iter().map(|mapping| {
            mapping.addresses.end.min(addresses.end) - mapping.addresses.start.max(addresses.start)
        });
        (addresses.end - addresses.start).saturating_sub(held.sum())
    }

    /// When code was last replaced by other code, if that is still remembered.
    pub fn last_replacement(&self) -> Option<Time> {
        self.replaced.back().map(|(_, ended)| *ended)
    }

    /// When code from a file was last replaced, or else since when that is known.
    pub fn last_replacement_of_a_file(&self) -> Time {
        self.file_replaced.max(self.began)
    }

    /// Whether it has been seen to map memory for generated code.
    pub fn has_generated(&self) -> bool {
        self.generated.0 > 0
    }

    /// When it last mapped memory for generated code, if it makes a habit of that.
    pub fn last_generated(&self) -> Option<Time> {
        (self.generated.0 >= HABIT).then_some(self.generated.1)
    }

    /// Records a side-band report. Returns false if there are too many mappings to keep it.
    ///
    /// A file that is mapped again counts as new, since it may have been rewritten in between.
    pub fn map(&mut self, time: Time, mut region: Region) -> bool {
        self.settled = time.max(Time(self.settled.0 + 1));
        let overlapped = &self.present[self.overlapping(&region.addresses)];
        overlapped.iter().for_each(|old| region.succeed(&old.whole.region));
        if region.is_generated() || region.is_seldom_elf() {
            self.generated = (self.generated.0 + 1, time);
        }
        if region.is_generated() && self.grow(time, &region) {
            return true;
        }
        let anonymous = region.backing == Backing::Anonymous;
        let stays = |old: &Mapping| anonymous && old.whole.region.backing == Backing::Anonymous;
        self.overlay(MappedRegion::new(region, time), time, time, stays)
    }

    /// Roughly the bytes that it holds. What is shared with relatives counts in part.
    pub fn memory(&self) -> usize {
        let own = |mapping: &Mapping| {
            size_of::<Mapping>() + mapping.whole.region.memory() / Rc::strong_count(&mapping.whole)
        };
        let (present, replaced) = self.memory.get().unwrap_or_else(|| {
            (
                self.present.iter().map(own).sum(),
                self.replaced.iter().map(|(mapping, _)| own(mapping)).sum(),
            )
        });
        self.memory.set(Some((present, replaced)));
        present / Rc::strong_count(&self.present) + replaced
    }

    fn edit(&mut self) -> &mut Vec<Mapping> {
        self.forget_notable();
        Rc::make_mut(&mut self.present)
    }

    /// A JIT makes its memory executable bit by bit. All of it is alike, so it becomes one mapping.
    fn grow(&mut self, time: Time, region: &Region) -> bool {
        let Range { start, end } = region.addresses;
        let touched = self.overlapping(&(start.saturating_sub(1)..end.saturating_add(1)));
        let mut parts = self.present[touched.clone()].iter();
        let Some(first) = parts.position(|old| old.whole.region.is_generated()) else {
            return false;
        };
        let generated = self.present[touched.start + first..touched.end].iter();
        let count = generated.take_while(|old| old.whole.region.is_generated()).count();
        let joined = touched.start + first..touched.start + first + count;
        let overlapped = self.overlapping(&region.addresses);
        // A sample from before now may belong to a file that was here.
        let had_a_file = self
            .replaced
            .iter()
            .any(|(old, _)| old.addresses.start < end && start < old.addresses.end);
        if had_a_file
            || (!overlapped.is_empty()
                && (overlapped.start < joined.start || overlapped.end > joined.end))
        {
            return false;
        }
        let parts = &self.present[joined.clone()];
        let addresses =
            start.min(parts[0].addresses.start)..end.max(parts[count - 1].addresses.end);
        let since = parts.iter().map(|old| old.since).min().unwrap_or(time);
        let joint = Mapping { addresses, since, whole: parts[0].whole.clone() };
        self.edit().splice(joined, [joint]);
        self.memory.take();
        true
    }

    /// Merges what `/proc` showed. Side-band records up to the end of its reading have been
    /// recorded, and outrank it.
    ///
    /// If records were lost from `doubtful_since`, then whatever differs changed at an unknown time
    /// after that, and neither the old nor the new mapping is believed for the time in between.
    /// Otherwise it came by `mremap`: at the time `moved`, if a sample has shown that code had gone.
    pub fn merge(&mut self, snapshot: Snapshot, doubtful_since: Option<Time>, moved: Option<Time>) {
        self.settled = snapshot.time.end.max(Time(self.settled.0 + 1));
        let read = snapshot.time.start;
        let ended = doubtful_since.unwrap_or(read);
        let Snapshot { regions, shared, .. } = snapshot;
        let confirmed = |mapping: &Mapping| {
            let first = regions.partition_point(|r| r.addresses.end <= mapping.addresses.start);
            let is_paused = |it: &Range<u64>| it.contains(&mapping.addresses.start);
            mapping.since >= read
                || (mapping.whole.region.is_generated() && shared.iter().any(is_paused))
                || regions.get(first).is_some_and(|r| r.addresses.start < mapping.addresses.end)
        };
        let (kept, unmapped): (Vec<_>, Vec<_>) = self.present.iter().cloned().partition(confirmed);
        (self.present, self.notable) = (Rc::new(kept), RefCell::default());
        self.memory.take();
        for mapping in unmapped {
            self.remember(mapping, ended);
        }
        for mut region in regions {
            let overlapped = &self.present[self.overlapping(&region.addresses)];
            overlapped.iter().for_each(|old| region.succeed(&old.whole.region));
            let others = overlapped.iter().filter(|old| !old.whole.region.agrees_with(&region));
            let (since, ended) = match others.map(|old| old.since).max() {
                _ if doubtful_since.is_some() => (read, ended),
                Some(mapped) => [moved.unwrap_or(read).max(mapped).min(read); 2].into(),
                // Code that fills a hole came before the records, or by `mremap`.
                None => (self.last_file_in(&region.addresses).unwrap_or(self.began), ended),
            };
            let whole = MappedRegion::new(region, read);
            let stays =
                |old: &Mapping| old.since >= read || old.whole.region.agrees_with(&whole.region);
            self.overlay(whole.clone(), since, ended, stays);
        }
    }

    /// Forgets what was replaced before `time`.
    pub fn forget_before(&mut self, time: Time) {
        self.replaced.retain(|(_, ended)| *ended >= time);
        self.memory.take();
        if self.replaced.is_empty() {
            self.replaced.shrink_to_fit();
        }
    }

    /// When the last file that lay in `addresses` went, if that is remembered.
    fn last_file_in(&self, addresses: &Range<u64>) -> Option<Time> {
        let files = self.replaced.iter().filter(|(old, _)| {
            old.addresses.start < addresses.end
                && addresses.start < old.addresses.end
                && !old.whole.seems_generated()
        });
        files.map(|(_, ended)| *ended).max()
    }

    fn overlapping(&self, addresses: &Range<u64>) -> Range<usize> {
        self.present.partition_point(|mapping| mapping.addresses.end <= addresses.start)
            ..self.present.partition_point(|mapping| mapping.addresses.start < addresses.end)
    }

    /// Puts `whole` wherever no mapping `stays`. It holds from `since`, and the others `ended`.
    fn overlay(
        &mut self,
        whole: Rc<MappedRegion>,
        since: Time,
        ended: Time,
        stays: impl Fn(&Mapping) -> bool,
    ) -> bool {
        let Range { start, end } = whole.region.addresses;
        if start >= end || self.present.len() >= MAX_MAPPINGS {
            return start >= end;
        }
        let new = Mapping { addresses: start..end, since, whole };
        self.memory.take();
        let overlapped = self.overlapping(&new.addresses);
        let mut pieces = Vec::new();
        let mut done = start;
        for index in overlapped.clone() {
            let old = self.present[index].clone();
            let Range { start: old_start, end: old_end } = old.addresses;
            if stays(&old) {
                pieces.push(new.part(done..old_start));
                pieces.push(old);
                done = old_end;
            } else {
                pieces.extend([old.part(old_start..start), old.part(end..old_end)]);
                self.remember(old.part(old_start.max(start)..old_end.min(end)), ended);
            }
        }
        pieces.push(new.part(done..end));
        pieces.retain(|piece| !piece.addresses.is_empty());
        pieces.sort_by_key(|piece| piece.addresses.start);
        self.edit().splice(overlapped, pieces);
        true
    }

    fn remember(&mut self, mapping: Mapping, ended: Time) {
        mapping.whole.is_replaced.set(true);
        if !mapping.whole.seems_generated() {
            self.file_replaced = self.file_replaced.max(ended);
        }
        if self.replaced.len() == MAX_REPLACED {
            self.replaced.pop_front();
        }
        self.replaced.push_back((mapping, ended));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn file(inode: u64, addresses: Range<u64>) -> Region {
        Region::new(addresses, 0, Backing::new(1, inode, b"/lib/a.so"))
    }

    fn inode_at(history: &History, time: u64, address: u64) -> Option<u64> {
        history.at(Time(time), address).map(|mapping| match mapping.whole.region.backing {
            Backing::File { inode, .. } => inode,
            _ => 0,
        })
    }

    fn snapshot(time: u64, regions: Vec<Region>) -> Snapshot {
        Snapshot { time: Time(time)..Time(time + 1), regions, shared: Vec::new(), executable: None }
    }

    #[test]
    fn generated_code_that_grows_page_by_page_stays_one_mapping() {
        let mut history = History::default();
        history.map(Time(0), file(1, 0..10));
        (1..50_000).for_each(|pages| assert!(history.map(Time(pages), file(0, 10..10 + pages))));
        let addresses: Vec<_> = history.present().iter().map(|it| it.addresses.clone()).collect();
        assert_eq!(addresses, [0..10, 10..50_009]);
    }

    #[test]
    fn a_child_keeps_what_its_parent_later_replaces() {
        let mut parent = History::default();
        parent.map(Time(1), file(1, 10..20));
        let child = parent.fork();
        parent.map(Time(2), file(2, 10..20));
        assert_eq!((inode_at(&parent, 3, 15), inode_at(&child, 3, 15)), (Some(2), Some(1)));
    }

    #[test]
    fn a_snapshot_fills_in_the_past_but_yields_to_newer_records() {
        let mut history = History::default();
        history.map(Time(100), file(2, 10..20));
        history.merge(snapshot(100, vec![file(1, 10..20), file(3, 30..40)]), None, None);
        assert_eq!(inode_at(&history, 50, 35), Some(3));
        assert_eq!(inode_at(&history, 101, 15), Some(2));
    }

    #[test]
    fn after_lost_records_only_what_is_unchanged_is_believed_for_the_gap() {
        let mut history = History::default();
        for (inode, start) in [(1, 10), (2, 20), (3, 30)] {
            history.map(Time(1), file(inode, start..start + 10));
        }
        let now = vec![file(1, 10..20), file(4, 20..30), file(5, 40..50)];
        history.merge(snapshot(100, now), Some(Time(50)), None);
        let at = |time| [15, 25, 35, 45].map(|address| inode_at(&history, time, address));
        assert_eq!(at(40), [Some(1), Some(2), Some(3), None]);
        assert_eq!(at(70), [Some(1), None, None, None]);
        assert_eq!(at(110), [Some(1), Some(4), None, Some(5)]);
    }

    #[test]
    fn code_that_was_moved_to_a_files_place_counts_from_when_the_file_was_missed() {
        let mut history = History::default();
        history.map(Time(1), file(1, 10..20));
        history.map(Time(1), file(2, 30..40));
        history.merge(snapshot(100, vec![file(3, 10..20)]), None, Some(Time(50)));
        history.merge(snapshot(200, vec![file(3, 10..20), file(4, 30..40)]), None, None);
        let at = |time| [15, 35].map(|address| inode_at(&history, time, address));
        assert_eq!([49, 50, 150].map(at), [[1, 2], [3, 2], [3, 4]].map(|it| it.map(Some)));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::with_cases(200)
        })]

        #[test]
        fn an_address_belongs_to_the_last_region_mapped_over_it_by_then(
            regions in prop::collection::vec((0..3u64, 0..30u64, 1..12u64), 1..12),
        ) {
            let mut history = History::default();
            for (time, &(inode, start, length)) in regions.iter().enumerate() {
                history.map(Time(time as u64), file(inode, start..start + length));
            }
            for time in 0..regions.len() {
                for address in 0..42 {
                    let last = regions[..=time].iter().rfind(|r| (r.1..r.1 + r.2).contains(&address));
                    let found = inode_at(&history, time as u64, address);
                    match last {
                        Some(&(inode, ..)) => prop_assert_eq!(found, Some(inode)),
                        // Generated code counts from when the first of its neighbours came.
                        None => prop_assert!(matches!(found, None | Some(0))),
                    }
                }
            }
        }
    }
}
