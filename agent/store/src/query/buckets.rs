//! Goes through the counts of one bucket, or of a rollup's part.

use std::{
    ops::Range,
    time::{Duration, SystemTime},
};

use cairn_profile::Weight;

use super::{
    collector::{Collector, Hit, Scanned, SegmentView},
    set_filter::Keys,
};
use crate::{
    format::{
        Damage,
        bucket::Steps,
        bytes::ByteReader,
        functions,
        rollup::{Level, Part},
        totals,
    },
    segment::Bucket,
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

/// Goes through what the `contents` of `part` have in `range`.
pub(super) fn scan_part<C: Collector>(
    (part, contents): (&Part, &[u8]),
    range: &Range<SystemTime>,
    tables: &mut SegmentView<'_>,
    collector: &mut C,
    scanned: &mut Scanned,
) -> Result<(), Damage> {
    let (&Part { profile_type, period, .. }, mut cursor) = (part, ByteReader(contents));
    let bucket = |start, totals, stacks| Bucket { start, profile_type, period, totals, stacks };
    if part.level == Level::Totals {
        let blocks = totals::blocks(contents, range, |span| collector.is_one_step(span))?;
        let mut buckets = blocks.into_iter().map(|(start, totals)| bucket(start, totals, &[]));
        return buckets.try_for_each(|bucket| scan(&bucket, tables, collector, scanned));
    }
    let bucket = bucket(part.span().start, cursor.bytes()?, cursor.0);
    if part.level != Level::ByFunction {
        return scan(&bucket, tables, collector, scanned);
    }
    collector.add_functions(functions::decode(bucket.stacks, period)?);
    let stacks = tables.stacks.take();
    let scanned = scan(&bucket, tables, &mut OnlySummary, scanned);
    tables.stacks = stacks;
    scanned
}

struct OnlySummary;

impl Collector for OnlySummary {
    const WANTS_STACKS: bool = false;
    type When = ();
    type Place = ();

    fn when(&self, _: SystemTime, _: Duration) {}
    fn place(&mut self, _: Hit<'_>, _: &Keys) {}
    fn add(&mut self, _: (&(), ()), _: u32, _: Weight) {}

    fn memory(&self) -> usize {
        0
    }
}
