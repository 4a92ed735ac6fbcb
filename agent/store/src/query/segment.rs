//! Goes through the samples of one segment: its rollup as far as that serves, its buckets for the rest,
//! and its single samples where those must stand in.

use std::{cmp::Reverse, ops::Range, time::SystemTime};

use cairn_profile::{ProfileType, spans};

use super::{
    AttemptError, QueryBudget, Selection, buckets,
    code::SegmentCode,
    collector::{Collector, Scanned, SegmentView},
    set_filter::{Keep, SetFilter, named},
    singles,
};
use crate::{
    format::{
        rollup::{Level, Part},
        sets::SetDictionary,
        singles::Singles,
    },
    rollup::Rollup,
    segment::SegmentError,
};

pub(super) struct SegmentScan<'a> {
    pub code: SegmentCode<'a>,
    pub selection: &'a Selection,
    pub keep: Keep<'a>,
    pub budget: &'a QueryBudget,
}

/// How many stacks the segment has if they are looked at, and which have the function if one is asked for.
type Stacks<'a> = (Option<usize>, Option<&'a [bool]>);

#[derive(Default)]
struct Plan<'a> {
    parts: Vec<&'a Part>,
    /// Whether no bucket can be left.
    is_complete: bool,
}

impl SegmentScan<'_> {
    /// It reads the buckets before `from`, and `batches` for the rest.
    pub fn run<C: Collector>(
        &self,
        (from, batches): (SystemTime, &[&Singles]),
        collector: &mut C,
        scanned: &mut Scanned,
    ) -> Result<(), AttemptError> {
        let Selection { range, profile_type, function, .. } = self.selection;
        let before = collector.memory() + scanned.keys.memory();
        let hold = |bytes| self.budget.hold(before + bytes);
        let with_stacks = C::WANTS_STACKS || function.is_some();
        let wanted = self.wanted(&hold)?;
        let stacks = (with_stacks.then(|| self.code.stacks(&hold)).transpose()?, wanted.as_deref());
        let (early, types) = (range.start..from, profile_type.parts());

        let Plan { parts, is_complete } = self.plan::<C>(&early);
        if let Some(rollup) = self.code.rollup {
            self.read_parts((rollup, &parts, &early), stacks, collector, scanned)?;
        }
        let is_left = |start, profile_type, period| {
            let holds = |part: &&Part| {
                (part.profile_type, part.period) == (profile_type, period)
                    && part.span().contains(&start)
            };
            types.contains(profile_type) && early.contains(&start) && !parts.iter().any(holds)
        };
        let has_buckets = !early.is_empty() && !is_complete;
        if has_buckets || !batches.is_empty() {
            let sets = self.code.reader.sets(|bytes| self.hold(bytes, collector, scanned))?;
            let mut tables = self.view(&sets, stacks);
            if has_buckets {
                self.code.reader.buckets(is_left, with_stacks, |bucket| {
                    buckets::scan(&bucket, &mut tables, collector, scanned)
                        .map_err(SegmentError::from)?;
                    self.hold(tables.memory(), collector, scanned)
                })?;
            }
            for batch in batches {
                let late = (&(from..range.end), *profile_type);
                singles::scan(batch, late, &mut tables, collector, scanned)?;
                self.hold(tables.memory(), collector, scanned)?;
            }
        }
        let keys = scanned.keys.memory();
        collector.end_segment(&self.code, &|bytes| self.budget.hold(keys + bytes))
    }

    /// The parts of the rollup that stand in for buckets in `range`: the longest of the smallest level first.
    fn plan<C: Collector>(&self, range: &Range<SystemTime>) -> Plan<'_> {
        let Selection { matchers, function, profile_type, .. } = self.selection;
        let levels = match (C::WANTS_STACKS, function) {
            _ if *profile_type == ProfileType::Resident => &[][..],
            (true, None) if C::TAKES_FUNCTIONS => {
                &[Level::ByFunction, Level::ByName, Level::ByContainer]
            }
            (true, _) => &[Level::ByName, Level::ByContainer],
            (false, None) => &[Level::Totals],
            (false, Some(_)) => &[],
        };
        let mut plan = Plan::default();
        let Some(rollup) = self.code.rollup else { return plan };
        for &level in levels {
            if !named(matchers, self.keep).all(|label| level.keeps(label)) {
                continue;
            }
            let mut parts = Vec::from_iter(rollup.parts(level));
            // The others have a part for every bucket, or none at all.
            let has_all = level != Level::ByFunction && !parts.is_empty();
            parts.retain(|part| {
                profile_type.parts().contains(part.profile_type) && part.meets(range)
            });
            parts.sort_by_key(|part| Reverse(spans::length(&part.span())));
            let mut cut = Vec::new();
            for part in parts {
                if plan.parts.iter().any(|taken| taken.shares_buckets_with(part)) {
                    continue;
                }
                let is_inside = spans::overlap(&part.span(), range) == part.span();
                if is_inside || level == Level::Totals { &mut plan.parts } else { &mut cut }
                    .push(part);
            }
            if has_all {
                plan.is_complete = cut.is_empty();
                break;
            }
        }
        plan
    }

    fn read_parts(
        &self,
        (rollup, parts, range): (&Rollup, &[&Part], &Range<SystemTime>),
        stacks: Stacks<'_>,
        collector: &mut impl Collector,
        scanned: &mut Scanned,
    ) -> Result<(), AttemptError> {
        let mut tables = self.view(&rollup.index.sets, stacks);
        for part in parts {
            // It is there both packed and not.
            let bytes = 3 * (part.bytes.end - part.bytes.start) as usize;
            self.hold(tables.memory() + bytes, collector, scanned)?;
            let read = rollup.read(&part.bytes, |contents| {
                buckets::scan_part((part, contents), range, &mut tables, collector, scanned)
            });
            read.and_then(|scanned| Ok(scanned?)).map_err(AttemptError::Rollup)?;
        }
        self.hold(tables.memory(), collector, scanned)
    }

    /// For each stack, whether it has the function, if one is asked for.
    fn wanted(&self, hold: super::code::Hold) -> Result<Option<Vec<bool>>, AttemptError> {
        let Selection { function: Some(pattern), function_at, .. } = self.selection else {
            return Ok(None);
        };
        Ok(Some(self.code.dictionary(hold)?.having(
            |kind, inlined| pattern.admits(kind, inlined),
            |name| self.budget.check().map(|()| pattern.matches(name)),
            |id, address| function_at.get(id).is_some_and(|it| it.contains(&address)),
        )?))
    }

    fn view<'a>(
        &'a self,
        sets: &'a SetDictionary,
        (stacks, wanted): Stacks<'a>,
    ) -> SegmentView<'a> {
        let Selection { matchers, profile_type, .. } = self.selection;
        let filter = |is_running| SetFilter::new(sets, matchers, self.keep, is_running);
        let cpu_filter = (*profile_type == ProfileType::Wall).then(|| filter(true));
        SegmentView { sets, set_filter: filter(false), cpu_filter, stacks, wanted }
    }

    fn hold(
        &self,
        bytes: usize,
        collector: &impl Collector,
        scanned: &Scanned,
    ) -> Result<(), AttemptError> {
        let all = bytes + self.code.memory() + collector.memory() + scanned.keys.memory();
        Ok(self.budget.hold(all)?)
    }
}
