//! The thread that runs the resolver: it gives it each event, and carries out its commands. It
//! waits only for the next batch or the next reply.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant, SystemTime},
};

use cairn_ebpf::record::End;
use cairn_profile::{ProfileType, Sample, Sink};
use cairn_reader::Debuginfod;
use cairn_resolve::{
    Accounts, Batch, ByteAccount, Command, Event, RawSample, Resolved, Resolver, Time,
};
use crossbeam_channel::{Receiver, Sender, never, select_biased};
use crossbeam_utils::sync::Parker;

use super::{
    jobs::Jobs,
    monitor::{CATCH_UP, Monitor},
    scheduler,
};
use crate::{
    clock,
    process::{is_alive, resident_pages},
    sampler::{Exclusions, ProcessMaps, Sweeps, Waker},
};

/// A larger change of the wall clock against the monotonic one is counted as a step.
const CLOCK_STEP: Duration = Duration::from_secs(1);
/// How often the resolver is told the time while a sample waits, unless batches come, each second.
const TICK: Duration = Duration::from_millis(1500);
/// How often free memory goes back to the kernel.
const TRIM_INTERVAL: Duration = Duration::from_secs(30);
/// The most samples that the sink gets at once.
const DELIVERED_AT_ONCE: usize = 4096;

pub(super) struct Driver {
    pub jobs: Jobs,
    pub maps: ProcessMaps,
    pub exclusions: Option<Exclusions>,
    /// With how many files it had downloaded at the last look.
    pub debuginfod: Option<(Arc<Debuginfod>, u64)>,
    /// What interpreted functions count against.
    pub functions: Arc<ByteAccount>,
    pub monitor: Monitor,
    pub waker: Waker,
    pub sweeps: Arc<Sweeps>,
    pub sink: Sink,
    pub is_watched: Arc<dyn Fn() -> bool + Send + Sync>,
    /// What [`Resolver::is_racing`] last said.
    pub is_racing: Arc<AtomicBool>,
    /// From [`Monitor::catch_up`].
    pub hurries: Receiver<Sender<()>>,
    /// It is rung after anything has been sent to this thread.
    pub bell: Parker,
    /// The wall clock's time when the monotonic one was zero.
    pub booted: SystemTime,
    pub trimmed: Time,
}

impl Driver {
    /// Returns when `batches` has ended and every sample has been delivered.
    pub fn run(
        mut self,
        mut resolver: Resolver,
        batches: &Receiver<Batch>,
        replies: &Receiver<Event>,
    ) {
        let (ended, mut has_ended, mut events) = (never(), false, VecDeque::new());
        let (hurries, mut callers) = (self.hurries.clone(), Vec::new());
        let mut drained = Time(0);
        while !has_ended || resolver.is_waiting() {
            let pause = match () {
                () if self.jobs.scheduler.has_queue() => scheduler::SLOW,
                () if resolver.is_waiting() => TICK,
                // A batch will come sooner.
                () => TRIM_INTERVAL,
            };
            let tick = Instant::now() + pause;
            events.push_back(loop {
                select_biased! {
                    recv(replies) -> reply => break reply.unwrap_or(Event::Tick),
                    recv(if has_ended { &ended } else { batches }) -> batch => {
                        has_ended = batch.is_err();
                        break batch.map_or(Event::End, |batch| self.see(batch));
                    },
                    recv(hurries) -> caller => {
                        callers.push((clock::now(), None, caller));
                        self.waker.wake();
                        break Event::Hurry;
                    },
                    default => {},
                }
                if Instant::now() >= tick {
                    break Event::Tick;
                }
                self.bell.park_deadline(tick);
            });
            if let Event::Batch(batch, _) = &events[0] {
                drained = batch.until;
                if !callers.is_empty() || (self.is_watched)() || self.monitor.is_queue_filling() {
                    events.push_back(Event::Hurry);
                }
            }
            while let Some(event) = events.pop_front() {
                let now = clock::now();
                if let Event::Reply(id, _) = &event {
                    // The next job runs while the samples that waited for this one go on.
                    self.jobs.scheduler.finish(*id);
                    self.jobs.dispatch(now, &mut events);
                }
                for command in resolver.handle(event, now) {
                    if !matches!(command, Command::Ask(..)) {
                        self.jobs.dispatch(now, &mut events);
                    }
                    events.extend(self.carry_out(command, now));
                }
                self.jobs.dispatch(now, &mut events);
            }
            self.is_racing.store(resolver.is_racing(clock::now()), Relaxed);
            // A caller waits for the rings to be read, and then for the samples that had arrived by then.
            callers.retain_mut(|(came, arrived, _)| {
                let now = clock::now();
                *arrived = arrived.or((drained >= *came).then_some(now));
                now.since(*came) < CATCH_UP
                    && arrived.is_none_or(|by| resolver.waiting_since().is_some_and(|it| it <= by))
            });
        }
        self.report(resolver.accounts());
    }

    fn see(&mut self, batch: Batch) -> Event {
        let before = std::mem::replace(&mut self.booted, clock::on_wall_clock(Time(0)));
        let moved = self.booted.duration_since(before).unwrap_or_else(|back| back.duration());
        for sample in &batch.samples {
            if let (Some(exclusions), Some(path)) = (&self.exclusions, &sample.cgroup) {
                exclusions.see(path, sample.cgroup_number);
            }
        }
        self.monitor.note_progress(clock::now());
        let mut tally = self.monitor.tally();
        for record in
            batch.samples.iter().map(|it| &it.record).filter(|it| it.end == End::OVER_BUDGET)
        {
            tally.of(RawSample::type_of(record.header.source)).over_budget +=
                record.measure.count();
        }
        *tally.faults.entry("clock_steps").or_default() += u64::from(moved > CLOCK_STEP);
        Event::Batch(batch, self.booted)
    }

    /// Returns what the resolver must be told of it.
    fn carry_out(&mut self, command: Command, now: Time) -> Option<Event> {
        match command {
            Command::Ask(id, request, process) => {
                match self.jobs.answerer.answer_at_once(&request, &process, now) {
                    Some(reply) => return Some(Event::Reply(id, reply)),
                    None => self.jobs.submit(id, request, process, now),
                }
            }
            Command::Deliver(resolved) => self.deliver(resolved),
            Command::SetLayout(index, layout) => self.maps.set_layout(index, layout),
            Command::SetProgram(program) => self.maps.set_program(program),
            Command::SetFamiliar(place, program) => self.maps.set_familiar(place, program),
            Command::SetProcess { space, global_pid, entry } => {
                return (!self.maps.set(global_pid, entry)).then_some(Event::ProcessRefused(space));
            }
            Command::RemoveProcess { pid, global_pid, identity } => {
                if self.maps.identity(global_pid) == Some(identity) && !is_alive(pid) {
                    self.maps.remove(global_pid);
                }
            }
            Command::CheckAlive(mut pids) => {
                pids.retain(|pid| !is_alive(*pid));
                return Some(Event::Gone(pids, clock::now()));
            }
            Command::ReadSizes(spaces) => {
                let sizes =
                    spaces.into_iter().filter_map(|(id, pid)| Some((id, resident_pages(pid)?)));
                return Some(Event::Sizes(sizes.collect()));
            }
            Command::WalkAgain(tasks, lost) => {
                self.sweeps.walk_again(tasks);
                self.monitor.lose(ProfileType::OffCpu, lost);
            }
            Command::Drain => self.waker.wake(),
            Command::KeepOpen(files) => self.jobs.answerer.expire(&files, now),
            Command::Report(accounts) => {
                self.report(accounts);
                if now.since(self.trimmed) >= TRIM_INTERVAL {
                    self.trimmed = now;
                    cairn_daemon::heap::trim();
                }
                let (debuginfod, arrived) = self.debuginfod.as_mut()?;
                let before = std::mem::replace(arrived, debuginfod.arrived());
                return (*arrived != before).then_some(Event::DebugDataArrived);
            }
        }
        None
    }

    fn deliver(&mut self, resolved: Vec<Resolved>) {
        let (samples, deferred): (Vec<Sample>, Vec<bool>) =
            resolved.into_iter().map(|it| (it.sample, it.was_deferred)).unzip();
        samples.chunks(DELIVERED_AT_ONCE).for_each(&mut self.sink);
        let mut tally = self.monitor.tally();
        for (sample, was_deferred) in
            samples.iter().zip(deferred).filter(|(it, _)| it.counted() > 0)
        {
            let tally = tally.of(sample.profile_type);
            tally.deferred += if was_deferred { sample.count } else { 0 };
            *tally.stacks.entry(sample.stack.incomplete()).or_default() += sample.count;
        }
    }

    /// Brings the monitor's faults and memory up to date.
    fn report(&self, resolver: Accounts) {
        let (host, mut memory) =
            (self.jobs.answerer.accounts(), BTreeMap::from([("runtimes", self.functions.used())]));
        for (budget, bytes) in resolver.memory.into_iter().chain(host.memory) {
            *memory.entry(budget).or_default() += bytes;
        }
        let mut tally = self.monitor.tally();
        tally.faults.extend(resolver.faults.into_iter().chain(host.faults));
        tally.runtimes = resolver.runtimes;
        (tally.memory, tally.readers_cpu) = (memory, self.jobs.answerer.readers.cpu_time());
    }
}
