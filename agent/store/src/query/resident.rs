//! The sizes of the processes that a selection of growth is mostly about.

use std::time::{Duration, SystemTime};

use cairn_profile::{Labels, ProfileType, ResidentSize, Weight};

use super::{
    Attempt, AttemptError, Selection,
    collector::{Collector, Hit},
    set_filter::{Keep, Keys},
};
use crate::{BUCKET, widen};

impl Attempt<'_> {
    /// Nothing, unless `selection` is of memory.
    pub(super) fn resident(
        &mut self,
        selection: &Selection,
    ) -> Result<Vec<ResidentSize>, AttemptError> {
        if selection.profile_type != ProfileType::Memory {
            return Ok(Vec::new());
        }
        let names = ResidentSize::LABELS.map(String::from);
        let keep = Keep::Labels(&names);
        let grown =
            self.timeline(selection, keep, Duration::MAX, ResidentSize::MAX_PROCESSES)?.series;
        let pids = Vec::from_iter(grown.iter().map(|it| it.labels.get(Labels::PID))).join("|");
        let start = widen(&selection.range).start;
        // A reading is of a whole process, whichever of its threads and functions were asked for.
        let readings = Selection {
            profile_type: ProfileType::Resident,
            matchers: format!("{}=~{pids}", Labels::PID).parse().into_iter().collect(),
            // A size before a first growth is in the bucket before.
            ..(start.checked_sub(BUCKET).unwrap_or(start)..selection.range.end).into()
        };
        let sizes = grown.into_iter().map(|it| ResidentSize {
            labels: it.labels,
            growth: it.total.value,
            points: Vec::new(),
        });
        let mut collector = Readings(sizes.collect());
        self.scan(&readings, keep, &mut collector)?;
        let firsts = collector.0.iter_mut().flat_map(|it| &mut it.points).filter(|it| it.0 < start);
        firsts.for_each(|(time, _)| *time = start - Duration::from_millis(1));
        ResidentSize::keep_largest(&mut collector.0);
        Ok(collector.0)
    }
}

struct Readings(Vec<ResidentSize>);

impl Collector for Readings {
    const WANTS_STACKS: bool = false;
    type When = SystemTime;
    type Place = Option<usize>;

    fn when(&self, start: SystemTime, _: Duration) -> SystemTime {
        start
    }

    fn place(&mut self, hit: Hit<'_>, keys: &Keys) -> Self::Place {
        self.0.iter().position(|it| it.labels == keys.all()[hit.key as usize])
    }

    fn add(&mut self, (&time, process): (&SystemTime, Self::Place), _: u32, weight: Weight) {
        process.into_iter().for_each(|at| self.0[at].add(time, weight.value));
    }

    fn memory(&self) -> usize {
        self.0.iter().map(|it| size_of_val(&*it.points)).sum()
    }
}
