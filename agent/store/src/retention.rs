//! Decides when a segment ends, and which segments go.

use std::time::{Duration, SystemTime};

use super::{StoreSettings, catalog::CatalogEntry, directory::Disk, rollup};

/// Retention drops whole segments, so the history is cut into at least this many.
const PIECES: u32 = 8;
/// Each segment repeats the dictionaries, and a query reads those of each segment that it touches.
const LONGEST: Duration = Duration::from_secs(4 * 3600);
/// Room for the next write, and for folding the log into its file.
const HEADROOM: u64 = 1 << 20;

/// When the time has leapt by more than the retention, the clock is more likely wrong, as it is
/// after some boots. So it must first run this long without a step.
const DOUBT: Duration = Duration::from_secs(15 * 60);

/// Why a segment goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cause {
    Age,
    Size,
    Disk,
}

/// The time, and for how long the clock has been seen to run without a step.
#[derive(Clone, Copy)]
pub(super) struct Clock {
    pub now: SystemTime,
    pub steady_for: Duration,
}

/// What to do before the next write.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct RetentionPlan {
    /// The places of the segments to remove.
    pub remove: Vec<(usize, Cause)>,
    /// Whether there is room to write after that.
    pub may_write: bool,
    /// The size at which a segment ends.
    pub segment_bytes: u64,
}

/// `active` is the size of the segment being written, which is not among `closed`. Room is kept for its rollup.
pub(super) fn plan(
    settings: &StoreSettings,
    closed: &[CatalogEntry],
    active: u64,
    disk: Disk,
    clock: Clock,
) -> RetentionPlan {
    let age = |segment: &CatalogEntry| {
        let covered = segment.contents.covered.as_ref();
        covered.map(|covered| clock.now.duration_since(covered.end).unwrap_or_default())
    };
    // The leap can lie between two segments, if the agent has started again since.
    let mut ages: Vec<_> = closed.iter().filter_map(age).chain([Duration::ZERO]).collect();
    ages.sort();
    let is_in_doubt = clock.steady_for < DOUBT.min(settings.retention / PIECES)
        && ages.windows(2).any(|pair| pair[1] - pair[0] > settings.retention);
    let is_expired =
        |segment| age(segment).is_none_or(|age| age > settings.retention && !is_in_doubt);
    let used = active + closed.iter().map(|segment| segment.bytes).sum::<u64>();
    let [by_size, allowed_by_disk] = allowed(settings, used, disk);
    // Where something else has filled the disk, giving up the whole history would not help.
    let may_write = allowed_by_disk > active;
    let allowed = if may_write { by_size.min(allowed_by_disk) } else { by_size };

    let (expired, fresh): (Vec<_>, Vec<_>) =
        (0..closed.len()).partition(|&at| is_expired(&closed[at]));
    let mut left =
        used + rollup::allowance(active) - expired.iter().map(|&at| closed[at].bytes).sum::<u64>();
    let mut remove: Vec<_> = expired.into_iter().map(|at| (at, Cause::Age)).collect();
    for at in fresh {
        if left > allowed {
            remove.push((at, if left > by_size { Cause::Size } else { Cause::Disk }));
            left -= closed[at].bytes;
        }
    }
    RetentionPlan { remove, may_write, segment_bytes: (allowed / u64::from(PIECES)).max(HEADROOM) }
}

/// The bytes that a store which has `used` some may have: by its own limit, and by the disk.
pub(super) fn allowed(settings: &StoreSettings, used: u64, disk: Disk) -> [u64; 2] {
    let floor = settings.min_free.of(disk.size);
    [settings.max_size, (used + disk.free).saturating_sub(floor)]
        .map(|it| it.saturating_sub(HEADROOM))
}

/// Whether a segment has lasted long enough, or has dictionaries as large as a query should read.
pub(super) fn is_due(settings: &StoreSettings, age: Duration, dictionary_bytes: usize) -> bool {
    age >= LONGEST.min(settings.retention / PIECES) || dictionary_bytes >= settings.max_dictionaries
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use super::*;
    use crate::segment::SegmentFacts;

    const GIB: u64 = 1 << 30;

    /// Three segments of 1 GiB, from days 0, 4 and 8, on a disk of 100 GiB.
    fn plan_for(day: u64, active: u64, free: u64) -> (Vec<usize>, bool) {
        let at = |day: u64| UNIX_EPOCH + Duration::from_secs(day * 86_400);
        let closed = [0, 4, 8].map(|day| {
            let contents =
                SegmentFacts { covered: Some(at(day)..at(day)), ..SegmentFacts::default() }.into();
            CatalogEntry {
                path: "x".into(),
                bytes: GIB,
                contents,
                is_sealed: true,
                has_failed: false,
                open_from: None,
                rollup: rollup::RollupState::Lacking,
            }
        });
        let clock = Clock { now: at(day), steady_for: Duration::ZERO };
        let plan =
            plan(&StoreSettings::new(""), &closed, active, Disk { size: 100 * GIB, free }, clock);
        (plan.remove.into_iter().map(|(at, _)| at).collect(), plan.may_write)
    }

    #[test]
    fn the_oldest_go_by_age_or_size_whichever_comes_first() {
        assert_eq!(plan_for(7, 0, 50 * GIB), (vec![], true));
        assert_eq!(plan_for(12, 0, 50 * GIB), (vec![0, 1], true));
        assert_eq!(plan_for(7, GIB, 50 * GIB), (vec![0], true));
    }

    #[test]
    fn a_clock_that_would_end_the_whole_history_is_not_believed_at_once() {
        assert_eq!(plan_for(3650, 0, 50 * GIB), (vec![], true));
    }

    #[test]
    fn history_is_given_up_for_the_last_five_percent_only_if_that_frees_them() {
        assert_eq!(plan_for(7, 0, 4 * GIB + GIB / 2), (vec![0], true));
        assert_eq!(plan_for(7, 0, GIB), (vec![], false));
    }
}
