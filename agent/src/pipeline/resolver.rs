//! The thread that turns raw samples into named ones. It owns all that the daemon knows, and waits
//! only for the next batch or the next report.

use std::{rc::Rc, sync::Arc, time::Duration};

use aya::maps::Map;
use cairn_ebpf::record::{self, End};
use crossbeam_channel::{Receiver, never, select_biased};
use foldhash::HashMap;

use super::{
    Monitor, Sink,
    budget::Budget,
    cfi_cache::CfiCache,
    jobs::{Found, Jobs, Report},
    labelling::Labeller,
    naming::Names,
    need::{Need, Want},
    scheduler,
    waiting::{Pending, Waiters, Waiting},
    walking::Scene,
};
use crate::{
    clock::Time,
    process::{AddressSpace, Contents, Registry, Snapshot, is_alive},
    profile::{Labels, Reason, Sample},
    sampler::{Arenas, Batch, Sets, Supply, Tables, Waker},
    symbols::Debuginfod,
};

/// How often ended processes and overdue samples are looked for.
const EXPIRY_INTERVAL: Duration = Duration::from_secs(1);
/// How often everything that is kept is looked over.
const SWEEP_INTERVAL: Duration = Duration::from_secs(30);

/// What the thread starts with.
pub(super) struct Parts {
    pub processes: Map,
    pub supply: Supply,
    pub budget: Budget,
    pub period: Duration,
    pub labels: Labels,
    pub debuginfod: Option<Arc<Debuginfod>>,
    pub follows_all: bool,
    /// The processes that pass the filter at the start.
    pub running: Vec<u32>,
    pub monitor: Monitor,
    pub waker: Waker,
    pub sink: Sink,
}

pub(super) struct Resolver {
    registry: Registry,
    arenas: Arenas,
    tables: Tables,
    sets: Sets,
    cfi: CfiCache,
    names: Names,
    labeller: Labeller,

    waiting: Waiting,
    jobs: Jobs,
    reports: Receiver<Report>,
    /// Readings of `/proc` that the side band has not caught up with.
    early: Vec<(Option<Need>, u32, Snapshot)>,
    /// The time up to which the side band has been recorded; `None` once it has ended.
    until: Option<Time>,
    /// The address spaces whose mapping sets are to be renewed, each with a sample from it.
    lagging: HashMap<u64, (Rc<AddressSpace>, record::Sample)>,
    /// With whether its walk was deferred.
    finished: Vec<(Sample, bool)>,
    expired: Time,
    swept: Time,

    period: Duration,
    monitor: Monitor,
    waker: Waker,
    sink: Sink,
}

impl Resolver {
    pub fn new(parts: Parts) -> anyhow::Result<Self> {
        let Parts { budget, period, monitor, waker, sink, .. } = parts;
        let now = Time::now();
        let mut registry = Registry::new(parts.follows_all);
        parts.running.iter().for_each(|pid| drop(registry.space_at(*pid, now)));
        let (reporter, reports) = crossbeam_channel::unbounded();
        let jobs = Jobs::new(reporter, parts.debuginfod, budget.names as usize / 2)?;
        jobs.scan(parts.running)?;
        let arenas = Arenas::new(parts.supply);
        Ok(Self {
            registry,
            tables: Tables::new(arenas.clone()),
            arenas,
            sets: Sets::new(parts.processes)?,
            cfi: CfiCache::new(budget.cfi),
            names: Names::new(budget.names),
            labeller: Labeller::new(parts.labels),
            waiting: Waiting::default(),
            jobs,
            reports,
            early: Vec::new(),
            until: Some(Time(0)),
            lagging: HashMap::default(),
            finished: Vec::new(),
            expired: now,
            swept: now,
            period,
            monitor,
            waker,
            sink,
        })
    }

    /// Returns when `batches` has ended and every sample has been delivered.
    pub fn run(mut self, batches: &Receiver<Batch>) {
        let (reports, ended) = (self.reports.clone(), never());
        while self.until.is_some() || self.waiting.has_samples() {
            let pause =
                if self.jobs.scheduler.has_queue() { scheduler::SLOW } else { EXPIRY_INTERVAL };
            select_biased! {
                recv(reports) -> report => report.into_iter().for_each(|report| self.take_report(report)),
                recv(if self.until.is_some() { batches } else { &ended }) -> batch => match batch {
                    Ok(batch) => self.take_batch(batch),
                    Err(_) => self.until = None,
                },
                default(pause) => {}
            }
            self.merge_snapshots();
            self.tidy(batches.is_empty());
            self.act();
        }
    }

    fn take_batch(&mut self, batch: Batch) {
        batch.events.into_iter().for_each(|event| self.registry.apply(event));
        self.until = Some(batch.until);
        let now = Time::now();
        for raw in batch.samples {
            let space = self.registry.space_at(raw.record.pid, Time(raw.record.time));
            self.advance(Pending { raw, space, arrived: now, walk: None }, now);
        }
    }

    /// Takes a sample as far as it can go: to `finished`, or aside.
    fn advance(&mut self, mut sample: Pending, now: Time) {
        let Pending { raw, space, arrived, walk } = &mut sample;
        let time = Time(raw.record.time);
        let patience = |want: &Want| self.waiting.may_wait(*arrived, want.need(space.id), now);
        let stack = match walk {
            Some(walk) => Ok(walk),
            None => {
                let (history, tables, cfi) = (&space.history.borrow(), &self.tables, &self.cfi);
                let mut scene =
                    Scene { space, history, time, now, tables, cfi, patience: &patience };
                scene.settle(raw).map(|settled| {
                    raw.copy = None;
                    if settled.kernel_lags {
                        self.lagging.insert(space.id, (space.clone(), raw.record));
                    }
                    walk.insert(settled)
                })
            }
        }
        .and_then(|walk| self.names.stack(walk, &raw.kernel_frames, now, &patience));
        match stack {
            Err(want) => self.waiting.add(sample, want, now),
            Ok(stack) => {
                let named = Sample {
                    time: time.on_wall_clock(),
                    cpu_nanoseconds: self.period.as_nanos() as u64,
                    labels: self.labeller.labels(&raw.record),
                    stack: Arc::new(stack),
                };
                self.finished.push((named, raw.record.end == End::DEFERRED));
            }
        }
    }

    fn take_report(&mut self, report: Report) {
        let (need, found) = match report {
            Report::Scanned(pid, snapshot) => return self.early.push((None, pid, snapshot)),
            Report::Done(need, found) => (need, found),
        };
        self.jobs.scheduler.finish(need);
        if let Found::Mappings(Ok(snapshot)) = found {
            self.early.push((Some(need), 0, snapshot));
            return self.waker.wake();
        }
        let Some(waiters) = self.waiting.remove(need) else { return };
        let now = Time::now();
        self.learn(&waiters, found, now);
        waiters.samples.into_iter().for_each(|sample| self.advance(sample, now));
        if matches!(need, Need::Names(_) | Need::KernelNames) {
            self.names.trim();
        }
    }

    /// Records what a job found. Where it found nothing, records that, so that none asks again.
    fn learn(&mut self, waiters: &Waiters, found: Found, now: Time) {
        let Waiters { space, wants, .. } = waiters;
        if matches!(found, Found::Nothing) {
            *self.monitor.tally().faults.entry("reads_abandoned").or_default() += 1;
        }
        match (wants.first(), found) {
            (Some(Want::Mappings) | None, _) => space.last_read.set(now),
            (Some(Want::File(_)), found) => {
                let (root, opened) = if let Found::Files(root, opened) = found {
                    (root, opened)
                } else {
                    Default::default()
                };
                let failed = Contents::Failed { reason: Reason::UnreadableFile, at: now };
                for (want, contents) in
                    wants.iter().zip(opened.into_iter().chain(std::iter::repeat(failed)))
                {
                    if let Want::File(origin) = want {
                        origin.contents.replace(contents);
                    }
                }
                if root.is_some() {
                    space.root.replace(root);
                }
            }
            (Some(Want::Table(file, _)), Found::Table(Ok((table, fingerprint)))) => {
                let wanted = wants.iter().filter_map(|want| match want {
                    Want::Table(_, address) => Some(*address),
                    _ => None,
                });
                self.tables.insert(file.key, &table, fingerprint, &wanted.collect::<Vec<_>>(), now);
            }
            (Some(Want::Table(file, _)), Found::Table(Err(reason))) => {
                self.tables.fail(file.key, reason, now)
            }
            (Some(Want::Table(file, _)), _) => {
                self.tables.fail(file.key, Reason::UnreadableFile, now)
            }
            (Some(Want::Cfi(file)), Found::Cfi(cfi)) => self.cfi.insert(file.key, cfi, now),
            (Some(Want::Cfi(file)), _) => {
                self.cfi.insert(file.key, Err(Reason::UnreadableFile), now)
            }
            (Some(Want::Names(file, addresses)), Found::Names(namer, named)) => {
                self.names.learn(file, Some(*namer), addresses.iter().copied().zip(named), now);
            }
            (Some(Want::Names(file, addresses)), _) => {
                self.names.learn(
                    file,
                    None,
                    addresses.iter().map(|address| (*address, Vec::new())),
                    now,
                );
            }
            (Some(Want::KernelNames(addresses)), Found::KernelNames(symbols, named)) => {
                self.names.learn_kernel(*symbols, addresses.iter().copied().zip(named));
            }
            (Some(Want::KernelNames(_)), _) => {}
        }
    }

    /// A reading of `/proc` is merged only after the records that were written during it.
    fn merge_snapshots(&mut self) {
        let until = self.until;
        let is_due = |(.., snapshot): &mut (_, _, Snapshot)| {
            until.is_none_or(|until| snapshot.time.end <= until)
        };
        for (need, pid, snapshot) in self.early.extract_if(.., is_due).collect::<Vec<_>>() {
            match need.and_then(|need| self.waiting.remove(need)) {
                None => self.registry.space_at(pid, snapshot.time.start).merge(snapshot),
                Some(waiters) => {
                    waiters.space.merge(snapshot);
                    let now = Time::now();
                    waiters.samples.into_iter().for_each(|sample| self.advance(sample, now));
                }
            }
        }
    }

    /// Does what the samples that have just been advanced call for.
    fn act(&mut self) {
        self.waiting.start_jobs(|need, waiters| self.jobs.submit(need, waiters, &mut self.names));
        self.jobs.dispatch(Time::now());
        for (_, (space, sample)) in self.lagging.drain() {
            if let Some(until) = self.until {
                self.sets.publish(&space, &sample, &mut self.tables, until);
            }
        }
        if self.finished.is_empty() {
            return;
        }
        let (samples, deferred): (Vec<Sample>, Vec<bool>) =
            std::mem::take(&mut self.finished).into_iter().unzip();
        (self.sink)(&samples);
        let mut tally = self.monitor.tally();
        tally.deferred += deferred.into_iter().map(u64::from).sum::<u64>();
        samples
            .iter()
            .for_each(|sample| *tally.stacks.entry(sample.stack.incomplete()).or_default() += 1);
    }

    /// Lets go of what is no longer needed. Processes are forgotten only when `caught_up`.
    fn tidy(&mut self, caught_up: bool) {
        let now = Time::now();
        if now.since(self.expired) < EXPIRY_INTERVAL {
            return;
        }
        self.expired = now;
        let overdue = self.waiting.take_overdue(now);
        let waited_in_vain = overdue.len() as u64;
        overdue.into_iter().for_each(|sample| self.advance(sample, now));
        if let Some(until) =
            self.until.filter(|until| caught_up && now.since(*until) < EXPIRY_INTERVAL)
        {
            self.registry.expire(until, is_alive);
        }
        self.sets.expire(now, is_alive);
        self.names.expire();
        if now.since(self.swept) >= SWEEP_INTERVAL {
            self.swept = now;
            self.registry.sweep(now);
            self.tables.sweep(now);
            self.cfi.sweep(now);
            self.names.sweep(now);
            self.jobs.files.sweep();
        }
        let mut tally = self.monitor.tally();
        *tally.faults.entry("waits_timed_out").or_default() += waited_in_vain;
        tally.faults.extend([
            ("shards_evicted", self.tables.evictions),
            ("process_map_full", self.sets.refusals),
        ]);
        tally.memory.extend([
            ("tables", self.arenas.memory()),
            ("names", self.names.memory()),
            ("cfi", self.cfi.memory()),
        ]);
    }
}
