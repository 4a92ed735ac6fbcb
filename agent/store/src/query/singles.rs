//! Goes through single samples, as a scan does through buckets.

use std::{ops::Range, time::SystemTime};

use cairn_profile::{ProfileType, Weight, spans};

use super::collector::{Collector, Hit, Scanned, SegmentView};
use crate::{
    format::{Damage, singles::Singles},
    segment::SegmentError,
};

pub(super) fn scan(
    singles: &Singles,
    (range, profile_type): (&Range<SystemTime>, ProfileType),
    tables: &mut SegmentView<'_>,
    collector: &mut impl Collector,
    Scanned { summary, keys, .. }: &mut Scanned,
) -> Result<(), SegmentError> {
    if singles.span.as_ref().is_none_or(|all| all.start >= range.end || all.end < range.start) {
        return Ok(());
    }
    let types = profile_type.parts();
    for single in singles.iter().filter(|it| types.contains(it.profile_type)) {
        let (whole, inside) =
            (Weight::of(single.count, single.period), spans::overlap(&single.span, range));
        let weight = if single.span.is_empty() && range.contains(&single.span.end) {
            whole
        } else if inside.is_empty() {
            continue;
        } else {
            // A wait counts for the part of it that is in the range, however small.
            let part =
                whole.scaled(spans::length(&inside).div_duration_f64(spans::length(&single.span)));
            Weight { samples: part.samples.max(1), ..part }
        };
        let set = tables.sets.all().get(single.set as usize);
        let set = set.filter(|_| tables.stacks.is_none_or(|count| (single.stack as usize) < count));
        let set = *set.ok_or(Damage("a dictionary has lost records"))?;
        if tables.wanted.is_none_or(|wanted| wanted[single.stack as usize])
            && let Some(key) = tables.filter(single.profile_type).key(single.set, single.tid, keys)
        {
            let (incomplete, when) =
                (tables.sets.reason(set), collector.when(inside.start, spans::length(&inside)));
            let place = collector.place(Hit { key, incomplete }, keys);
            collector.add((&when, place), single.stack, weight);
            summary.count_weight(weight, single.period, incomplete);
        }
    }
    Ok(())
}
