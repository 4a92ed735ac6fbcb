//! Takes each event, lets the samples that it concerns go on, and says what is to be done.

mod delivery;

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use bytemuck::Zeroable;
use cairn_ebpf::record::{RootId, SampleRecord};
use foldhash::{HashMap, HashSet};

use crate::{
    kernel::{ArenaSupply, FamiliarPrograms, MappingSets},
    measures::Measures,
    message::{Accounts, Command, Event, Resolved, ResolverSettings},
    names::{LateSample, LateSamples},
    process::{AddressSpace, ProcessTable, SharedSpace, Snapshot},
    request::{ProcessLocation, Reply, Request, RequestId},
    residents::Residents,
    sample::Batch,
    sleepers::Sleepers,
    stages::{InProgress, Stages},
    time::Time,
    waiting::{Deadline, Outstanding, Waiting},
};

/// After this many events or mappings, the history's size is looked at without waiting.
const GROWTH_BETWEEN_TRIMS: usize = 4096;
/// How often ended processes and overdue samples are looked for.
const EXPIRY_INTERVAL: Duration = Duration::from_secs(1);
/// How often everything that is kept is looked over.
const SWEEP_INTERVAL: Duration = Duration::from_secs(30);
/// How many of a process's files are opened along with the first that is wanted, while it lives.
const OPENED_AHEAD: usize = 16;
/// How much older than the first waiting sample another one of its process may be.
const SAMPLE_SPREAD: Duration = Duration::from_secs(2);
/// A process whose code changes may be sampled as seldom as this.
const RACING_FOR: Duration = Duration::from_secs(60);

/// A sample that has not been delivered.
enum Unresolved {
    Raw(Box<InProgress>),
    /// One that has waited for its process's perf map, until that time.
    Late(LateSample, Time),
}

type Waiter = (SharedSpace, Unresolved);

/// How far the kernel's rings have been read.
#[derive(Default)]
struct Progress {
    /// The time up to which the side band has been recorded; `None` once it has ended.
    events: Option<Time>,
    /// The time up to which every sample has come: that of the batch before the last.
    samples: Time,
    /// The wall clock's time when the monotonic one was zero.
    booted: Duration,
    /// Readings of `/proc` that the side band has not caught up with, each with its request or its pid.
    early: Vec<(Result<RequestId, u32>, Snapshot)>,
}

/// When things were last looked over, and what was found.
#[derive(Default)]
struct Upkeep {
    expired: Time,
    swept: Time,
    /// The events and mappings since the history was last trimmed, and its bytes then.
    growth: usize,
    history_bytes: u64,
    timed_out: u64,
}

/// What the event at hand has led to.
#[derive(Default)]
struct Outcome {
    finished: Vec<Resolved>,
    /// The address spaces whose mapping sets are to be renewed, each with a sample from it.
    lagging: HashMap<u64, (SharedSpace, SampleRecord)>,
    commands: Vec<Command>,
}

/// Owns all that the daemon knows of processes and their code.
pub struct Resolver {
    settings: ResolverSettings,
    processes: ProcessTable,
    stages: Stages,
    sets: MappingSets,
    familiar: FamiliarPrograms,
    waiting: Waiting<Waiter>,
    late: LateSamples,
    measures: Measures,
    sleepers: Sleepers,
    residents: Residents,
    progress: Progress,
    upkeep: Upkeep,
    outcome: Outcome,
}

impl Resolver {
    /// One that knows nothing yet, and keeps its tables in `arenas`.
    pub fn new(settings: ResolverSettings, arenas: ArenaSupply, now: Time) -> Self {
        let mut processes = ProcessTable::new(settings.follows_all);
        settings.running.iter().for_each(|pid| drop(processes.space_at(*pid, now)));
        Self {
            processes,
            stages: Stages::new(arenas, &settings),
            sets: MappingSets::default(),
            familiar: FamiliarPrograms::default(),
            waiting: Waiting::new(),
            late: LateSamples::default(),
            measures: Measures::new(settings.period, settings.wait_period),
            sleepers: Sleepers::new(settings.limits.sleepers),
            residents: Residents::new(settings.resident_interval),
            progress: Progress { events: Some(Time(0)), ..Progress::default() },
            upkeep: Upkeep { expired: now, swept: now, ..Upkeep::default() },
            outcome: Outcome::default(),
            settings,
        }
    }

    /// What is to be done, now that `event` has happened.
    pub fn handle(&mut self, event: Event, now: Time) -> Vec<Command> {
        match event {
            Event::Batch(batch, booted) => self.take_batch(batch, booted, now),
            Event::End => {
                self.progress.events = None;
                self.waiting.hurry(Time(u64::MAX));
                self.resume_late(now);
            }
            Event::Reply(id, Reply::Mappings(snapshot)) => {
                self.progress.early.push((Ok(id), snapshot));
                self.outcome.commands.push(Command::Drain);
            }
            Event::Reply(id, reply) => self.take_reply(id, reply, now),
            Event::Overdue(id) => {
                self.waiting.give_up_on(id);
                self.resume_overdue(now);
            }
            Event::Scanned(pid, snapshot) => self.progress.early.push((Err(pid), snapshot)),
            Event::Gone(pids, time) => {
                pids.into_iter().for_each(|pid| self.processes.end(pid, time))
            }
            Event::Sizes(sizes) => self.take_sizes(sizes, now),
            Event::ProcessRefused(space) => self.sets.refuse(space),
            Event::DebugDataArrived => self.stages.names.search_soon(),
            Event::Hurry => self.waiting.hurry(now),
            Event::Tick => {}
        }
        self.merge_snapshots(now);
        self.keep_up(now);
        self.commands(now)
    }

    /// When the oldest sample that waits came. Only with one does it need an [`Event::Tick`], about
    /// once a second.
    pub fn waiting_since(&self) -> Option<Time> {
        self.waiting.since()
    }

    /// Whether a sample waits.
    pub fn is_waiting(&self) -> bool {
        self.waiting.waiters().next().is_some()
    }

    /// Whether samples have lately been in code that changes, or whose names end with its process. The
    /// next batches should then come soon.
    pub fn is_racing(&self, now: Time) -> bool {
        self.stages.raced.is_some_and(|last| now.since(last) < RACING_FOR)
    }

    /// Its faults and its memory.
    pub fn accounts(&self) -> Accounts {
        let faults = vec![
            ("engine_reads_refused", self.stages.names.engines.refusals),
            ("layout_map_full", self.sets.layout_refusals()),
            ("mappings_shed", self.processes.shed),
            ("perf_map_reads_refused", self.stages.generated.refusals),
            ("process_map_full", self.sets.refusals),
            ("reads_abandoned", self.stages.abandoned),
            ("runtimes_unknown", self.stages.runtimes.unknown),
            ("shards_evicted", self.stages.tables.evictions),
            ("shards_refused", self.stages.tables.refusals),
            ("waits_timed_out", self.upkeep.timed_out),
        ];
        let memory =
            self.stages.memory().into_iter().chain([("mappings", self.upkeep.history_bytes)]);
        let memory = memory.chain(Some(("waits", self.sleepers.memory())).filter(|it| it.1 > 0));
        Accounts {
            faults,
            memory: memory.collect(),
            runtimes: self.stages.runtimes.by_name.clone(),
        }
    }

    fn take_batch(&mut self, batch: Batch, booted: SystemTime, now: Time) {
        self.upkeep.growth += batch.events.len();
        batch.events.into_iter().for_each(|event| self.processes.apply(event));
        self.progress.samples = self.progress.events.replace(batch.until).unwrap_or_default();
        self.progress.booted = booted.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        self.stages.tables.drained = now;
        for raw in batch.samples {
            let space = self.processes.space_of(&raw.record);
            if raw.record.measure.thread != 0 {
                self.sleepers.expect(&raw.record);
            }
            let sample = Box::new(InProgress::new(raw));
            self.advance((space, Unresolved::Raw(sample)), now, now);
        }
        batch.sweeps.iter().for_each(|sweep| self.take_sweep(sweep));
        let due = self.residents.take_due(now);
        self.outcome.commands.extend((!due.is_empty()).then_some(Command::ReadSizes(due)));
    }

    fn take_reply(&mut self, id: RequestId, reply: Reply, now: Time) {
        let Some(Outstanding { request, space, waiters, sent, .. }) = self.waiting.remove(id, now)
        else {
            return;
        };
        self.stages.learn((&request, &space, sent.unwrap_or_default()), reply, now);
        waiters.into_iter().for_each(|(waiter, arrived)| self.advance(waiter, arrived, now));
        self.stages.names.engines.drop_views();
        if matches!(
            *request,
            Request::Names(..)
                | Request::KernelNames(_)
                | Request::Functions(_)
                | Request::NotedFrames(_)
        ) {
            self.stages.names.trim(|| self.waiting.since());
        }
    }

    /// Takes a sample as far as it can go: to delivery, or aside.
    fn advance(&mut self, (space, mut sample): Waiter, arrived: Time, now: Time) {
        let id = *space.borrow().id;
        let may_wait = |request: &Request| self.waiting.may_wait(arrived, request.id(id), now);
        let deadline = Deadline { now, may_wait: &may_wait };
        let request = match sample {
            Unresolved::Raw(ref mut sample) => {
                let passed = self.stages.pass(sample, &mut space.borrow_mut(), deadline);
                let record = sample.raw.record;
                if std::mem::take(&mut sample.kernel_lags) {
                    self.outcome.lagging.insert(id, (space.clone(), record));
                }
                match passed {
                    Ok(named) => return self.finish(&space, sample, named, now),
                    Err(request) => {
                        sample.pack();
                        request
                    }
                }
            }
            Unresolved::Late(late, time) => {
                match self.stages.generated.get(id, (time, late.addresses()), true, deadline) {
                    Ok(reading) => {
                        return self.outcome.finished.push(late.named(reading.as_deref()));
                    }
                    Err(request) => {
                        sample = Unresolved::Late(late, time);
                        request
                    }
                }
            }
        };
        self.waiting.add(request, &space, (space.clone(), sample), arrived);
    }

    fn resume_late(&mut self, now: Time) {
        let is_due = |space: &AddressSpace| {
            self.progress.events.is_none()
                || space.ended.is_some()
                || self.stages.generated.are_told(*space.id)
        };
        for (space, late) in self.late.take(is_due) {
            self.advance((space, Unresolved::Late(late, now)), now, now);
        }
    }

    fn resume_overdue(&mut self, now: Time) {
        for (waiter, arrived) in self.waiting.take_overdue(now) {
            self.upkeep.timed_out += 1;
            self.advance(waiter, arrived, now);
        }
    }

    /// A reading of `/proc` is merged only after the records that were written during it.
    fn merge_snapshots(&mut self, now: Time) {
        let Progress { events, early, .. } = &mut self.progress;
        let due = early.extract_if(.., |(_, it)| events.is_none_or(|until| it.time.end <= until));
        for (origin, snapshot) in Vec::from_iter(due) {
            self.upkeep.growth += snapshot.regions.len();
            match origin {
                Ok(id) => self.take_reply(id, Reply::Mappings(snapshot), now),
                Err(pid) => {
                    self.processes.space_at(pid, snapshot.time.start).borrow_mut().merge(snapshot)
                }
            }
        }
    }

    /// Lets go of what is no longer needed.
    fn keep_up(&mut self, now: Time) {
        let is_due = now.since(self.upkeep.expired) >= EXPIRY_INTERVAL;
        if is_due || self.upkeep.growth > GROWTH_BETWEEN_TRIMS {
            let bytes =
                self.processes.trim(self.settings.limits.mappings, self.progress.samples, now);
            (self.upkeep.growth, self.upkeep.history_bytes) = (0, bytes);
        }
        if !is_due {
            return;
        }
        self.upkeep.expired = now;
        self.resume_overdue(now);
        self.progress.events.inspect(|until| self.processes.expire(*until));
        self.resume_late(now);
        self.sets.expire(now, &mut self.outcome.commands);
        self.familiar.expire(now, &mut self.outcome.commands);
        self.stages.generated.expire(now);
        self.stages.names.expire(now);
        self.stages.names.trim(|| self.waiting.since());
        if now.since(self.upkeep.swept) >= SWEEP_INTERVAL {
            self.upkeep.swept = now;
            self.processes.sweep(now);
            self.stages.sweep(now);
            self.measures.sweep();
        }
        // A sample that waits for one file will need others, when its container may have gone.
        let mut seen = HashSet::default();
        for (space, _) in self.waiting.waiters().filter(|(it, _)| seen.insert(*it.borrow().id)) {
            self.stages.sampled_files.extend(space.borrow().files().map(|file| file.id));
        }
        let sampled = self.stages.sampled_files.drain().collect();
        self.outcome
            .commands
            .extend([Command::KeepOpen(sampled), Command::Report(self.accounts())]);
    }

    fn commands(&mut self, now: Time) -> Vec<Command> {
        let Outcome { finished, lagging, commands: upkeep } = std::mem::take(&mut self.outcome);
        // Requests go first, since some race with the end of their process.
        let mut commands = Vec::new();
        self.waiting.send(now, |id, new| {
            let space = new.space.borrow();
            match Arc::get_mut(&mut new.request) {
                Some(Request::Names(it, addresses, searches)) => {
                    *searches = self.stages.names.complete(it.file.id, addresses, now)
                }
                Some(Request::DebugData(_, files)) => {
                    files.retain(|file, _| self.stages.names.begin_search(*file, now))
                }
                Some(Request::Generated(_, jitdump)) => *jitdump = space.jitdump(),
                Some(request @ Request::Open(_)) => open_ahead(request, &space),
                _ => {}
            }
            commands.push(Command::Ask(id, new.request.clone(), locate(&space, &new.waiters)));
        });
        for (until, (space, sample)) in
            lagging.into_values().filter_map(|it| Some((self.progress.events?, it)))
        {
            self.sets.publish(&space, &sample, &mut self.stages.tables, until, &mut commands);
        }
        commands.extend((!finished.is_empty()).then_some(Command::Deliver(finished)));
        commands.extend(upkeep);
        let checks = self.processes.take_checks();
        commands.extend((!checks.is_empty()).then_some(Command::CheckAlive(checks)));
        commands
    }
}

/// Adds to `request` other regions of its device, which later samples may need.
fn open_ahead(request: &mut Request, space: &AddressSpace) {
    let regions = space.history.present().iter().map(|mapping| &mapping.whole);
    let ahead =
        regions.filter(|it| it.may_be_opened_ahead()).map(|it| Request::Open(vec![it.report()]));
    let id = request.id(*space.id);
    ahead.filter(|it| it.id(*space.id) == id).take(OPENED_AHEAD).for_each(|it| request.absorb(it));
}

fn locate(space: &AddressSpace, waiters: &[(Waiter, Time)]) -> ProcessLocation {
    let records = waiters.iter().filter_map(|((_, sample), _)| match sample {
        Unresolved::Raw(sample) => Some(&sample.raw.record),
        Unresolved::Late(..) => None,
    });
    ProcessLocation {
        space: space.id.clone(),
        lineage: space.lineage().collect(),
        alike: 1 + usize::from(space.forked_from),
        started: Time(space.identity.map_or(0, |identity| identity.start_time)),
        root: space.root.clone(),
        sampled_root: records.clone().map(|it| it.root).find(|root| *root != RootId::zeroed()),
        time: Time(records.map(|it| it.time).min().unwrap_or(0)) - SAMPLE_SPREAD,
        is_restless: space.history.last_replacement().is_some(),
        engine: space.engine.as_ref().and_then(|engine| engine.place.clone()),
    }
}
