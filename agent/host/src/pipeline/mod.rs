//! The running profiler: the threads that take a sample from the kernel to a sink.
//!
//! ```text
//! kernel rings -> draining thread -> queue -> resolving thread -> sink
//!                                               |          ^
//!                                               v          |
//!                                            workers, and their readers
//! ```
//!
//! Only the workers touch another process or a file system.

mod answers;
mod budget;
mod driver;
mod early;
mod jobs;
mod monitor;
mod post;
mod scheduler;
mod scope;
mod settings;
mod tuning;
mod workers;

use std::{
    sync::atomic::Ordering::Relaxed,
    thread::{self, JoinHandle},
    time::Duration,
};

use anyhow::{Context, anyhow};
use cairn_profile::{Counters, Labels, ProfileType, Sink};
use cairn_resolve::{ByteAccount, Resolver, ResolverSettings, Time};
use crossbeam_channel::Sender;
use crossbeam_utils::sync::Parker;
use rustix::process::{DumpableBehavior, set_dumpable_behavior};

use self::{
    answers::Answerer, driver::Driver, early::EarlyInterpreters, jobs::Jobs, post::Post,
    scope::Scope,
};
pub use self::{
    budget::Budget,
    monitor::Monitor,
    settings::{Filter, Settings},
};
use crate::{
    clock, doctor, process,
    sampler::{
        Choice, Drain, ProcessMaps, Programs, Queue, Sampler, Sources, Supply, Sweeper, Waker,
    },
};

/// More callers than this do not wait for the samples in flight.
const MAX_HURRIES: usize = 16;

/// How often the size of a process that has grown is read, by an agent and in a recording.
const RESIDENT_INTERVALS: [Duration; 2] = [Duration::from_secs(4), Duration::from_millis(100)];
/// The finest step in time of each. The first is a store's bucket.
const RESOLUTIONS: [Duration; 2] = [Duration::from_secs(10), Duration::from_micros(1)];

type Thread = JoinHandle<anyhow::Result<()>>;

/// A running profiler. Dropping it stops it.
pub struct Pipeline {
    monitor: Monitor,
    waker: Waker,
    threads: Vec<Thread>,
    sources: Sources,
    /// It ends when the channel does.
    sweeper: Option<(Sender<()>, Thread)>,
    _programs: Programs,
}

impl Pipeline {
    /// Checks the settings and the host, loads the BPF programs and starts sampling.
    pub fn start(settings: &Settings, sink: Sink) -> anyhow::Result<Self> {
        let scope = Scope::resolve(&settings.filter)?;
        doctor::preflight(settings.frequency, settings.types)?;
        let period = Duration::from_secs(1) / settings.frequency;
        let budget = settings.budget()?;
        cairn_daemon::heap::keep_small();
        process::read_vdso();
        // A core dump would hold copies of other processes' stacks, whatever catches it.
        set_dumpable_behavior(DumpableBehavior::NotDumpable)
            .context("cannot turn core dumps off")?;
        let bell = Parker::new();
        // Before this process's children are followed, since a reader is none of the user's commands.
        let (replier, replies) = crossbeam_channel::unbounded();
        let jobs = Jobs::new(
            Answerer::new(settings, budget)?,
            budget.work,
            Post::new(replier, bell.unparker()),
        );
        let early = EarlyInterpreters::look_for(jobs.answerer.clone(), scope.running())?;

        let choice = Choice {
            has_exclusions: settings.exclusions.is_some(),
            wait_bits: settings.wait_bits(),
            pace: (period / settings.pace_factor).as_nanos().max(1) as u32,
            ..scope.choice()
        };
        let mut programs = Programs::new(&choice, budget.sizes)?;
        let mut sources = Sources::load(&programs)?;
        let supply = Supply::start(programs.take_map("ARENAS")?, budget.arenas())?;
        let has_ticks = settings.types.gives(ProfileType::Cpu);
        let program = has_ticks.then(|| programs.load_for_timer("cairn_sample")).transpose()?;
        programs.follow_forks()?;
        let mut maps = ProcessMaps::new(&mut programs)?;
        early.teach(&mut maps);
        // Loading has parsed the kernel's BTF.
        cairn_daemon::heap::trim();
        let (queue, functions) = (Queue::new(budget.queue), ByteAccount::new(budget.functions()));
        let counters = sources.counters(&programs, program.as_ref(), settings.bpf_statistics)?;
        let (when_idle, cpus_left_out) =
            (programs.samples_idle_cpus, settings.cpus_left_out.clone());
        let hooks = std::mem::take(&mut sources.hooks);
        let sampler = Sampler { program, hooks, period, when_idle, cpus_left_out };
        let drain =
            Drain::start((&mut programs, &sources), sampler, queue.clone(), functions.clone())?;
        // The side band runs from here, so nothing falls between it and this look at `/proc`.
        let running = scope.enrol(&mut programs)?;

        let [(ask, asks), (hurry, hurries)] = [MAX_HURRIES; 2].map(crossbeam_channel::bounded);
        let monitor =
            Monitor::new(counters, queue, budget.sizes, (ask, Post::new(hurry, bell.unparker())));
        let (waker, sweeps) = (drain.waker(), drain.sweeps());
        if let Some(exclusions) = &settings.exclusions {
            exclusions.attach(programs.take_map("EXCLUDED")?)?;
        }
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let resolving = ResolverSettings {
            period,
            wait_period: Duration::from_nanos(1 << settings.wait_bits()),
            resolution: RESOLUTIONS[usize::from(!settings.has_store)],
            resident_interval: RESIDENT_INTERVALS[usize::from(!settings.has_store)],
            labels: settings.labels.iter().chain([(Labels::HOST, &*host)]).collect(),
            running,
            follows_all: scope.follows_all(),
            names_jit_code_late: settings.names_jit_code_late,
            keeps_addresses: settings.keeps_addresses,
            limits: budget.resolver(),
        };
        let driver = Driver {
            jobs,
            maps,
            exclusions: settings.exclusions.clone(),
            debuginfod: settings.debuginfod.clone().map(|debuginfod| (debuginfod, 0)),
            functions,
            monitor: monitor.clone(),
            waker: waker.clone(),
            sweeps: sweeps.clone(),
            sink,
            is_watched: settings.is_watched.clone(),
            is_racing: Default::default(),
            hurries,
            bell,
            booted: clock::on_wall_clock(Time(0)),
            trimmed: clock::now(),
        };
        programs.close_maps();
        sources.begin(clock::now(), &settings.cpus_left_out);
        let sweeper =
            sources.sweep.take().map(|it| Sweeper::new(it, budget.mirror(), sweeps, waker.clone()));
        let mut pipeline = Self {
            monitor,
            waker,
            threads: Vec::new(),
            sources,
            sweeper: None,
            _programs: programs,
        };
        // The queue's account bounds the samples in it. This bounds batches that hold none.
        let (sender, batches) = crossbeam_channel::unbounded();
        let sender = Post::new(sender, driver.bell.unparker());
        let (has_store, is_watched) = (settings.has_store, settings.is_watched.clone());
        let is_racing = driver.is_racing.clone();
        let draining = pipeline.spawn("cairn-drain", move || {
            let is_calm = || has_store && !is_watched() && !is_racing.load(Relaxed);
            drain.run(is_calm, |batch| {
                let is_empty =
                    batch.events.is_empty() && batch.samples.is_empty() && batch.sweeps.is_empty();
                (is_empty && !sender.is_empty()) || sender.send(batch)
            });
            Ok(())
        })?;
        let resolving = pipeline.spawn("cairn-resolve", move || {
            driver.jobs.scan(resolving.running.clone())?;
            driver.run(
                Resolver::new(resolving, supply.into_arenas(), clock::now()),
                &batches,
                &replies,
            );
            Ok(())
        })?;
        pipeline.threads.extend([draining, resolving]);
        if let Some(sweeper) = sweeper {
            let ((sender, stop), is_watched) =
                (crossbeam_channel::bounded(0), settings.is_watched.clone());
            let thread =
                pipeline.spawn("cairn-sweep", move || sweeper.run((&stop, &asks), &*is_watched))?;
            pipeline.sweeper = Some((sender, thread));
        }
        Ok(pipeline)
    }

    /// A handle on the counters.
    pub fn monitor(&self) -> Monitor {
        self.monitor.clone()
    }

    /// Stops sampling, delivers what is in flight, and returns the final counters.
    pub fn stop(mut self) -> anyhow::Result<Counters> {
        let join = |thread: Thread| {
            thread.join().map_err(|_| anyhow!("a thread of the profiler panicked"))?
        };
        self.sources.end(clock::now());
        self.waker.end_ticks();
        let swept = self.sweeper.take().map(|(_, thread)| thread);
        let swept = swept.map_or(Ok(()), join);
        self.sources.stop();
        self.waker.stop();
        self.threads.drain(..).try_for_each(join)?;
        swept.map(|()| self.monitor.counters())
    }

    fn spawn(
        &self,
        name: &str,
        run: impl FnOnce() -> anyhow::Result<()> + Send + 'static,
    ) -> anyhow::Result<Thread> {
        let alive = self.monitor.watch_thread();
        Ok(thread::Builder::new().name(name.into()).spawn(move || {
            let _alive = alive;
            tuning::run_ahead(true);
            cairn_daemon::slices::shorten(rustix::process::getpriority_process(None)?);
            run()
        })?)
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        self.waker.stop();
    }
}
