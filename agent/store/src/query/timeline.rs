//! Values by labels, over time or in all.

use std::{
    ops::Range,
    time::{Duration, SystemTime},
};

use cairn_profile::{LabelList, ProfileType, Series, Timeline, Weight, spans};

use super::{
    Attempt, AttemptError, QueryBudget, QueryError, Selection,
    collector::{Collector, Hit, Scanned},
    set_filter::{Keep, Keys},
};
use crate::Store;

impl Store {
    /// The `limit` hottest series of `selection`. `step` is rounded up to its whole units, and the
    /// caller keeps it long enough for the steps to fit in memory.
    pub fn timeline(
        &self,
        selection: &Selection,
        group_by: &[String],
        step: Duration,
        limit: usize,
        budget: &QueryBudget,
    ) -> Result<Timeline, QueryError> {
        let units = step.as_nanos().div_ceil(selection.unit().as_nanos());
        let step = selection.unit().saturating_mul(units.try_into().unwrap_or(u32::MAX));
        self.attempt(budget, |attempt| {
            let mut timeline = attempt.timeline(selection, Keep::Labels(group_by), step, limit)?;
            timeline.summary = attempt.explain(selection, timeline.summary)?;
            timeline.summary.resident = attempt.resident(selection)?;
            Ok(timeline)
        })
    }

    /// The `limit` hottest values of `label` in `selection`, or without one the names of its labels.
    pub fn labels(
        &self,
        selection: &Selection,
        label: Option<&str>,
        limit: usize,
        budget: &QueryBudget,
    ) -> Result<LabelList, QueryError> {
        let names = Vec::from_iter(label.map(String::from));
        let (keep, limit) =
            label.map_or((Keep::Names, usize::MAX), |_| (Keep::Labels(&names), limit));
        self.attempt(budget, |attempt| {
            let Timeline { summary, series, omitted, .. } =
                attempt.timeline(selection, keep, Duration::MAX, limit)?;
            let mut list = LabelList {
                summary: attempt.explain(selection, summary)?,
                omitted,
                ..LabelList::default()
            };
            for Series { labels, total, .. } in series {
                match label {
                    Some(label) => list.values.push((labels.get(label).into(), total)),
                    None => list.names.extend(labels.iter().map(|(name, _)| name.into())),
                }
            }
            Ok(list)
        })
    }
}

impl Attempt<'_> {
    pub(super) fn timeline(
        &mut self,
        selection: &Selection,
        keep: Keep<'_>,
        step: Duration,
        limit: usize,
    ) -> Result<Timeline, AttemptError> {
        let range = selection.widened();
        let step = step.min(spans::length(&range)).max(selection.unit());
        let mut tally = TimelineCollector { start: range.start, step, rows: Vec::new(), cells: 0 };
        let Scanned { summary, keys, covered } = self.scan(selection, keep, &mut tally)?;
        let covered = covered_by_step(&range, step, &covered);

        let rows = tally.rows.iter().zip(keys.all()).filter(|(row, _)| row.total.samples > 0);
        let mut rows: Vec<_> = rows.collect();
        let heat = |row: &SeriesSum| std::cmp::Reverse(row.total.value);
        rows.sort_unstable_by_key(|&(row, labels)| (heat(row), labels));
        let (hottest, rest) = rows.split_at(rows.len().min(limit));
        let rates = hottest.len() * (size_of::<Series>() + covered.len() * size_of::<f64>());
        self.budget.hold(tally.memory() + 2 * keys.memory() + rates)?;
        let series = hottest.iter().map(|&(row, labels)| Series {
            labels: labels.clone(),
            ..sum([row], &covered, selection.profile_type)
        });
        Ok(Timeline {
            series: series.collect(),
            other: (!rest.is_empty())
                .then(|| sum(rest.iter().map(|(row, _)| *row), &covered, selection.profile_type)),
            omitted: rest.len() as u64,
            summary,
            step,
            covered,
        })
    }
}

struct TimelineCollector {
    start: SystemTime,
    step: Duration,
    /// By key.
    rows: Vec<SeriesSum>,
    cells: usize,
}

#[derive(Default)]
struct SeriesSum {
    total: Weight,
    /// Steps and their values. Most processes live for few of the steps.
    cells: Vec<(u32, u64)>,
}

impl Collector for TimelineCollector {
    const WANTS_STACKS: bool = false;
    /// The first step of the samples, and for each but their last the share of them up to its end, as a
    /// fraction.
    type When = (u32, Vec<(u128, u128)>);
    /// The key.
    type Place = u32;

    fn when(&self, start: SystemTime, extent: Duration) -> Self::When {
        let (start, length) =
            (spans::length(&(self.start..start)).as_nanos(), self.step.as_nanos());
        let (first, last) =
            (start / length, (start + extent.as_nanos().saturating_sub(1)) / length);
        let share = |step| ((step + 1) * length - start, extent.as_nanos());
        (first as u32, (first..last).map(share).collect())
    }

    fn is_one_step(&self, span: &Range<SystemTime>) -> bool {
        self.when(span.start, spans::length(span)).1.is_empty()
    }

    fn place(&mut self, hit: Hit<'_>, keys: &Keys) -> u32 {
        if self.rows.len() < keys.all().len() {
            self.rows.resize_with(keys.all().len(), SeriesSum::default);
        }
        hit.key
    }

    #[inline]
    fn add(&mut self, ((first, shares), key): (&Self::When, u32), _: u32, weight: Weight) {
        let row = &mut self.rows[key as usize];
        row.total += weight;
        let mut add = |step, value: u64| match row.cells.last_mut() {
            Some((last, sum)) if *last == step => *sum = sum.saturating_add(value),
            _ => {
                self.cells -= row.cells.capacity();
                row.cells.push((step, value));
                self.cells += row.cells.capacity();
            }
        };
        let mut spent = 0;
        for (step, (part, whole)) in (*first..).zip(shares) {
            let until = (u128::from(weight.value) * part / whole) as u64;
            add(step, until - std::mem::replace(&mut spent, until));
        }
        add(first + shares.len() as u32, weight.value - spent);
    }

    fn memory(&self) -> usize {
        self.rows.capacity() * size_of::<SeriesSum>() + self.cells * size_of::<(u32, u64)>()
    }
}

fn sum<'a>(
    rows: impl IntoIterator<Item = &'a SeriesSum>,
    covered: &[Duration],
    profile_type: ProfileType,
) -> Series {
    let (mut total, mut values) = (Weight::default(), vec![0u64; covered.len()]);
    for row in rows {
        total += row.total;
        for &(step, value) in &row.cells {
            values.get_mut(step as usize).into_iter().for_each(|it| *it = it.saturating_add(value));
        }
    }
    let rates =
        values.into_iter().zip(covered).map(|(value, time)| profile_type.rate(value, *time));
    Series { total, rates: rates.collect(), ..Series::default() }
}

fn covered_by_step(
    range: &Range<SystemTime>,
    step: Duration,
    covered: &[Range<SystemTime>],
) -> Vec<Duration> {
    let starts = std::iter::successors(Some(range.start), |start| start.checked_add(step));
    let steps = starts.take_while(|start| *start < range.end).map(|start| start..start + step);
    steps
        .map(|step| {
            let later = &covered[covered.partition_point(|span| span.end <= step.start)..];
            let touching = later.iter().take_while(|span| span.start < step.end);
            touching.map(|span| spans::length(&spans::overlap(span, &step))).sum()
        })
        .collect()
}
