//! The pipeline's counters, for other threads.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use cairn_ebpf::cpu::Counter;
use cairn_profile::{Counters, ProfileType, Reason};
use cairn_resolve::Time;
use crossbeam_channel::{Sender, bounded};

use super::post::Post;
use crate::{
    clock,
    sampler::{KernelCounters, Queue, Sizes},
};

/// A batch comes every few seconds, with samples or without.
const STALLED_AFTER: Duration = Duration::from_secs(30);
/// The longest wait for the samples in flight, some of which may be held up by a file.
pub(super) const CATCH_UP: Duration = Duration::from_millis(250);

/// What the resolving thread counts of the samples of one type.
#[derive(Default)]
pub(super) struct TypeTally {
    /// By how the stack ended.
    pub stacks: BTreeMap<Option<Reason>, u64>,
    pub deferred: u64,
    /// Counted on arrival, and so a little ahead of `deferred`.
    pub over_budget: u64,
}

/// All that it counts.
#[derive(Default)]
pub(super) struct Tally {
    types: BTreeMap<ProfileType, TypeTally>,
    pub faults: BTreeMap<&'static str, u64>,
    pub memory: BTreeMap<&'static str, u64>,
    pub runtimes: BTreeMap<String, bool>,
    pub readers_cpu: Duration,
}

impl Tally {
    pub fn of(&mut self, profile_type: ProfileType) -> &mut TypeTally {
        self.types.entry(profile_type).or_default()
    }
}

struct Shared {
    kernel: KernelCounters,
    queue: Arc<Queue>,
    sizes: Sizes,
    tally: Mutex<Tally>,
    ended: AtomicBool,
    /// When the resolving thread last took a batch.
    progress: AtomicU64,
    /// The sweeping thread, if there is one, and then the resolving thread. Each drops what it is sent once it has
    /// passed on its samples.
    hurry: (Sender<Sender<()>>, Post<Sender<()>>),
}

/// Reads a pipeline's counters from any thread.
#[derive(Clone)]
pub struct Monitor(Arc<Shared>);

/// Tells the monitor when it is dropped, which a panic does too.
pub(super) struct Alive(Monitor);

impl Drop for Alive {
    fn drop(&mut self) {
        self.0.0.ended.store(true, Relaxed);
    }
}

impl Monitor {
    pub(super) fn new(
        kernel: KernelCounters,
        queue: Arc<Queue>,
        sizes: Sizes,
        hurry: (Sender<Sender<()>>, Post<Sender<()>>),
    ) -> Self {
        let (tally, ended) = Default::default();
        let progress = clock::now().0.into();
        Self(Arc::new(Shared { kernel, queue, sizes, tally, ended, progress, hurry }))
    }

    /// The counters now.
    pub fn counters(&self) -> Counters {
        let Shared { kernel, queue, sizes, .. } = &*self.0;
        let (bpf_run_ns, bpf_runs) = kernel.run_time().unzip();
        let mut tally = self.tally();
        let faults = tally.faults.clone().into_iter().chain([
            ("side_band_records_lost", queue.lost_records.load(Relaxed)),
            ("cpus_restarted", queue.cpus_restarted.load(Relaxed)),
            ("stalls", queue.stalls.load(Relaxed)),
            ("children_not_followed", kernel.get(ProfileType::Cpu, Counter::Unfollowed)),
            ("threads_not_followed", kernel.get(ProfileType::OffCpu, Counter::Unfollowed)),
        ]);
        let others = sizes.types.iter().filter(|it| *it != ProfileType::Cpu);
        let other_types =
            others.map(|it| (it.to_string(), self.counts(it, tally.of(it)))).collect();
        Counters {
            throttled: queue.throttled.load(Relaxed),
            faults: faults.filter(|(_, n)| *n > 0).map(|(name, n)| (name.to_owned(), n)).collect(),
            runtimes: tally.runtimes.clone(),
            bpf_run_ns,
            bpf_runs,
            other_types,
            ..self.counts(ProfileType::Cpu, tally.of(ProfileType::Cpu))
        }
    }

    fn counts(&self, profile_type: ProfileType, tally: &TypeTally) -> Counters {
        let kernel = |counter| self.0.kernel.get(profile_type, counter);
        // A sample is counted as taken before it is counted as anything else, so this is read last.
        let samples_delivered = tally.stacks.values().sum();
        let samples_lost = self.0.queue.lost(profile_type) + kernel(Counter::Lost);
        let samples_taken = kernel(Counter::Taken);
        let incomplete = tally.stacks.iter().filter_map(|(end, n)| Some(((*end)?.to_string(), *n)));
        Counters {
            samples_taken,
            samples_delivered,
            samples_lost,
            in_flight: samples_taken.saturating_sub(samples_delivered + samples_lost),
            complete: tally.stacks.get(&None).copied().unwrap_or(0),
            incomplete: incomplete.collect(),
            walked_in_kernel: samples_delivered - tally.deferred,
            walked_deferred: tally.deferred,
            deferred_over_budget: tally.over_budget.min(tally.deferred),
            frames_walked: kernel(Counter::Frames),
            rule_cache_misses: kernel(Counter::CacheMisses),
            ..Counters::default()
        }
    }

    pub(super) fn lose(&self, profile_type: ProfileType, count: u64) {
        self.0.queue.lose(profile_type, count);
    }

    /// The bytes of memory in use, by what they are used for.
    pub fn memory(&self) -> BTreeMap<&'static str, u64> {
        let mut memory = self.tally().memory.clone();
        memory.extend([
            ("maps_and_rings", self.0.sizes.memory()),
            ("queue", self.0.queue.bytes.used()),
        ]);
        memory
    }

    /// The CPU time and the resident bytes of the reader processes.
    pub fn readers(&self) -> (Duration, u64) {
        let tally = self.tally();
        (tally.readers_cpu, tally.memory.get("readers").copied().unwrap_or(0))
    }

    /// Has the samples that were taken until now delivered, if that is quickly done.
    pub fn catch_up(&self) {
        let ask = |send: &dyn Fn(Sender<()>) -> bool| {
            let (done, wait) = bounded(0);
            if send(done) {
                let _ = wait.recv_timeout(CATCH_UP);
            }
        };
        let (sweeper, resolver) = &self.0.hurry;
        ask(&|done| sweeper.try_send(done).is_ok());
        ask(&|done| resolver.send(done));
    }

    pub(super) fn is_queue_filling(&self) -> bool {
        self.0.queue.bytes.is_filling()
    }

    /// Whether the pipeline's threads are alive. If not, [`Pipeline::stop`](super::Pipeline::stop)
    /// says why.
    pub fn is_running(&self) -> bool {
        !self.0.ended.load(Relaxed)
    }

    /// Whether its threads have stood still for so long that only a restart will help.
    pub fn is_stalled(&self) -> bool {
        clock::now().since(Time(self.0.progress.load(Relaxed))) > STALLED_AFTER
    }

    pub(super) fn note_progress(&self, now: Time) {
        self.0.progress.store(now.0, Relaxed);
    }

    pub(super) fn watch_thread(&self) -> Alive {
        Alive(self.clone())
    }

    pub(super) fn tally(&self) -> MutexGuard<'_, Tally> {
        crate::lock(&self.0.tally)
    }
}
