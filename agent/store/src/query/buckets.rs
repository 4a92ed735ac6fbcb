//! Goes through the counts of one bucket, or of a rollup's part.

use std::{
    ops::Range,
    time::{Duration, SystemTime},
};

use cairn_profile::Weight;

use super::collector::{Collector, Hit, Scanned, SegmentView};
use crate::{
    format::{
        Damage,
        bucket::Steps,
        bytes::ByteReader,
        rollup::{Level, Part},
    },
    segment::Bucket,
    time,
};

pub(super) fn scan<C: Collector>(
    bucket: &Bucket<'_>,
    tables: &mut SegmentView<'_>,
    collector: &mut C,
    Scanned { summary, keys, .. }: &mut Scanned,
) -> Result<(), Damage> {
    let SegmentView { sets, stacks, wanted, .. } = *tables;
    let (filter, mut complete) = (tables.filter(bucket.profile_type), 0);
    let mut totals = Steps::new(bucket.totals, sets.all().len());
    let mut stacks = stacks.map(|count| Steps::new(bucket.stacks, count));
    let when = collector.when(bucket.start, Duration::ZERO);
    while let Some((set, total)) = totals.next_set()? {
        let Some(key) = filter.key(set, 0, keys) else {
            stacks.iter_mut().try_for_each(|stacks| stacks.next_stacks(total, |_, _| {}))?;
            continue;
        };
        let hit = Hit { key, incomplete: sets.reason(sets.all()[set as usize]) };
        let (mut place, mut found) = (None, 0);
        let mut add = |stack: u32, samples| {
            if wanted.is_none_or(|wanted| wanted[stack as usize]) {
                let place = *place.get_or_insert_with(|| collector.place(hit, keys));
                collector.add((&when, place), stack, Weight::of(samples, bucket.period));
                found += samples;
            }
        };
        match &mut stacks {
            Some(stacks) => stacks.next_stacks(total, add)?,
            None => add(0, total),
        }
        match hit.incomplete {
            Some(reason) if found > 0 => summary.count(found, bucket.period, Some(reason)),
            _ => complete += found,
        }
    }
    if complete > 0 {
        summary.count(complete, bucket.period, None);
    }
    Ok(())
}

/// Visits the buckets in the `contents` of `part` that start in `range`.
pub(super) fn of_part(
    (part, contents): (&Part, &[u8]),
    range: &Range<SystemTime>,
    mut visit: impl FnMut(&Bucket<'_>) -> Result<(), Damage>,
) -> Result<(), Damage> {
    let (&Part { profile_type, period, .. }, mut cursor) = (part, ByteReader(contents));
    if part.level != Level::Totals {
        let (start, totals) = (part.span().start, cursor.bytes()?);
        return visit(&Bucket { start, profile_type, period, totals, stacks: cursor.0 });
    }
    while !cursor.is_empty() {
        let (start, totals) = (time::from_milliseconds(cursor.number()? as i64), cursor.bytes()?);
        if range.contains(&start) {
            visit(&Bucket { start, profile_type, period, totals, stacks: &[] })?;
        }
    }
    Ok(())
}
