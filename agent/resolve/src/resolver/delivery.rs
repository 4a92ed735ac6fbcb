//! What becomes of a sample that has its labels and its stack.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use cairn_ebpf::record::{End, GROWTH_PAGE_BITS, Measure};
use cairn_profile::{Labels, ProfileType};

use super::Resolver;
use crate::{
    measures::Named,
    message::{Command, Resolved},
    process::SharedSpace,
    sample::{RawSample, Sweep},
    stages::InProgress,
    time::Time,
};

impl Resolver {
    pub(super) fn finish(
        &mut self,
        space: &SharedSpace,
        from: &InProgress,
        named: Named,
        now: Time,
    ) {
        let record = &from.raw.record;
        let (profile_type, time) = (RawSample::type_of(record.header.source), Time(record.time));
        let tid = record.tid as u32;
        if record.measure.thread != 0
            && let Some((listed, owed)) = self.sleepers.learn(record, &named)
        {
            self.deliver_swept((&named, tid), &owed, listed);
        }
        if profile_type == ProfileType::Memory {
            self.tell_size(space, &named.0, &record.measure, time);
        }
        let was_deferred = matches!(record.end, End::DEFERRED | End::OVER_BUDGET);
        if record.end == End::DEFERRED {
            let space = space.borrow();
            let is_plain = named.1.incomplete().is_none()
                && space.engine.is_none()
                && space.interpreter().is_none()
                && from.walk.as_ref().is_none_or(|walk| walk.generated().next().is_none());
            self.outcome.commands.extend(self.familiar.note(
                (record.program.in_root(&record.root), &space),
                is_plain,
                now,
            ));
        }
        let may_be_late = self.settings.names_jit_code_late
            && self.progress.events.is_some()
            && !self.stages.generated.are_told(*space.borrow().id);
        let time = self.on_wall_clock(time);
        let samples = self.measures.samples((profile_type, &record.measure), (time, tid), named);
        for resolved in
            samples.into_iter().flatten().map(|sample| Resolved { sample, was_deferred })
        {
            self.outcome.finished.extend(match &from.walk {
                Some(walk) if may_be_late => self.late.offer(space, walk, resolved),
                _ => Some(resolved),
            });
        }
    }

    pub(super) fn take_sweep(&mut self, sweep: &Sweep) {
        let swept = self.sleepers.take(sweep);
        for (named, tid, measure) in &swept.measures {
            self.deliver_swept((named, *tid), measure, sweep.time);
        }
        if !swept.again.is_empty() || swept.lost > 0 {
            self.outcome.commands.push(Command::WalkAgain(swept.again, swept.lost));
        }
    }

    pub(super) fn take_sizes(&mut self, sizes: Vec<(u64, u64)>, now: Time) {
        for (space, pages) in sizes {
            let Some(labels) = self.residents.labels(space) else { continue };
            let sample = self.residents.reading(labels, pages, self.on_wall_clock(now));
            self.outcome.finished.push(Resolved { sample, was_deferred: false });
        }
    }

    /// A process's first growth also tells its size before. Without that, one burst would look level.
    fn tell_size(
        &mut self,
        space: &SharedSpace,
        labels: &Arc<Labels>,
        growth: &Measure,
        time: Time,
    ) {
        let (pages, at) = (growth.extent, self.on_wall_clock(time));
        let before = pages.saturating_sub(u64::from(growth.periods) << GROWTH_PAGE_BITS).max(1);
        let before = self.residents.is_new(space).then(|| (before, at - self.settings.resolution));
        let now = self.residents.is_due(space, labels, pages, time).then_some((pages, at));
        for (pages, time) in before.into_iter().chain(now) {
            let sample = self.residents.reading(labels.clone(), pages, time);
            self.outcome.finished.push(Resolved { sample, was_deferred: false });
        }
    }

    fn deliver_swept(&mut self, (named, tid): (&Named, u32), measure: &Measure, time: Time) {
        let time = self.on_wall_clock(time);
        let samples =
            self.measures.samples((ProfileType::OffCpu, measure), (time, tid), named.clone());
        let resolved =
            samples.into_iter().flatten().map(|sample| Resolved { sample, was_deferred: false });
        self.outcome.finished.extend(resolved);
    }

    fn on_wall_clock(&self, time: Time) -> SystemTime {
        SystemTime::UNIX_EPOCH + self.progress.booted + Duration::from_nanos(time.0)
    }
}
