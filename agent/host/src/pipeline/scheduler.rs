//! Decides which jobs run, so that neither a file system that hangs nor a process that maps
//! enormous files holds up the others.

use std::{collections::VecDeque, time::Duration};

use cairn_resolve::{DEADLINE, Time};

/// How many jobs of one kind run at once, not counting the slow ones.
const CONCURRENCY: usize = 2;
/// After this, a job no longer keeps others of its kind waiting.
pub const SLOW: Duration = Duration::from_millis(250);
/// After this, samples do without a job that is running. One that needs memory parses, and may be slow.
const OVERDUE: Duration = Duration::from_secs(5);
/// After this, a job is taken to be waiting on a file system, and to need no more memory.
const STUCK: Duration = Duration::from_secs(15);
/// How long smaller jobs pass one that is waiting for memory.
const PASSED_FOR: Duration = Duration::from_secs(2);
/// The most jobs that run on one device, all of which it may never answer.
const MAX_PER_DEVICE: usize = 4;
/// The most jobs that run at all.
const MAX_RUNNING: usize = 32;

/// What a job reads. Each can hang by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Medium {
    /// What the kernel or the daemon has in memory.
    Memory,
    /// It can be slow, but cannot hang.
    Kallsyms,
    Device(u64),
    /// A page of this address space's code may have to come from any file system, or from the process.
    Code(u64),
    /// The `/tmp` of the root with this mount ID.
    Tmp(u64),
    /// A directory service.
    Users,
}

/// What a job needs, and whose it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Demand {
    /// Opening what a process has mapped races with its exit, so it never waits for parsing.
    pub urgent: bool,
    pub pid: u32,
    pub medium: Medium,
    /// The bytes that it may take.
    pub memory: u64,
}

pub(super) struct Scheduler<Key, Job> {
    queued: VecDeque<(Key, Demand, (Job, Time))>,
    running: Vec<(Key, Demand, Time)>,
    /// Those that run, and have been told of as overdue.
    overdue: Vec<Key>,
    memory: u64,
    /// Since when a job has been waiting for memory.
    short_since: Option<Time>,
}

impl<Key: Copy + Eq, Job> Scheduler<Key, Job> {
    /// The jobs that run take at most `memory` bytes together, and none takes more alone.
    pub fn new(memory: u64) -> Self {
        Self {
            queued: VecDeque::new(),
            running: Vec::new(),
            overdue: Vec::new(),
            memory,
            short_since: None,
        }
    }

    pub fn submit(&mut self, key: Key, demand: Demand, job: Job, now: Time) {
        self.queued.push_back((key, demand, (job, now)));
    }

    pub fn finish(&mut self, key: Key) {
        self.running.retain(|(running, ..)| *running != key);
        self.overdue.retain(|overdue| *overdue != key);
    }

    pub fn has_queue(&self) -> bool {
        !self.queued.is_empty()
    }

    /// The jobs that have just become overdue.
    pub fn take_overdue(&mut self, now: Time) -> impl Iterator<Item = Key> {
        let late = self.running.iter().filter(|(key, demand, began)| {
            demand.medium != Medium::Kallsyms
                && now.since(*began) >= if demand.memory == 0 { OVERDUE } else { STUCK }
                && !self.overdue.contains(key)
        });
        let (late, known) = (Vec::from_iter(late.map(|(key, ..)| *key)), self.overdue.len());
        self.overdue.extend(late);
        self.overdue[known..].iter().copied()
    }

    /// Drops the jobs that have not begun, and that no sample waits for any more.
    pub fn take_unwanted(&mut self, now: Time) -> impl Iterator<Item = Key> {
        let old = self
            .queued
            .iter()
            .take_while(|(.., (_, queued))| now.since(*queued) >= DEADLINE)
            .count();
        self.queued.drain(..old).map(|(key, ..)| key)
    }

    /// The oldest job that may begin `now`, which then counts as running.
    pub fn next(&mut self, now: Time) -> Option<(Key, Job)> {
        let working = self.running.iter().filter(|(.., began)| now.since(*began) < STUCK);
        let mut free =
            self.memory.saturating_sub(working.map(|(_, demand, _)| demand.memory).sum());
        let mut index = None;
        for (position, (_, demand, _)) in self.queued.iter().enumerate() {
            if !self.has_turn(demand, now) {
                continue;
            }
            if demand.memory <= free {
                index = Some(position);
                break;
            }
            // Smaller jobs may pass one that waits for memory, but not for ever.
            if now.since(*self.short_since.get_or_insert(now)) > PASSED_FOR {
                free = 0;
            }
        }
        let (key, demand, (job, _)) = self.queued.remove(index?)?;
        if demand.memory > 0
            && !self.queued.iter().take(index?).any(|(_, it, _)| it.memory > demand.memory)
        {
            self.short_since = None;
        }
        self.running.push((key, demand, now));
        Some((key, job))
    }

    fn has_turn(&self, new: &Demand, now: Time) -> bool {
        let alike = || self.running.iter().filter(|(_, demand, _)| demand.urgent == new.urgent);
        let on_device = || alike().filter(|(_, demand, _)| demand.medium == new.medium);
        self.running.len() < MAX_RUNNING
            && alike().filter(|(.., began)| now.since(*began) < SLOW).count() < CONCURRENCY
            && on_device().count()
                < if new.medium == Medium::Memory { MAX_RUNNING / 2 } else { MAX_PER_DEVICE }
            && on_device().all(|(_, demand, _)| demand.pid != new.pid)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scheduler(jobs: impl IntoIterator<Item = (u32, u64)>) -> Scheduler<usize, (u32, u64)> {
        let mut scheduler = Scheduler::new(100);
        for (key, (pid, device)) in jobs.into_iter().enumerate() {
            scheduler.submit(
                key,
                Demand { urgent: false, pid, medium: Medium::Device(device), memory: 1 },
                (pid, device),
                Time(0),
            );
        }
        scheduler
    }

    #[test]
    fn a_process_with_many_files_leaves_room_for_another() {
        let mut scheduler = scheduler([(1, 1); 100].into_iter().chain([(2, 1)]));
        let begun: Vec<_> =
            std::iter::from_fn(|| scheduler.next(Time(0))).map(|job| job.1).collect();
        assert_eq!(begun, [(1, 1), (2, 1)]);
        scheduler.finish(0);
        assert_eq!(scheduler.next(Time(0)), Some((1, (1, 1))));
    }

    #[test]
    fn a_job_waits_for_memory() {
        let mut scheduler = Scheduler::new(100);
        (1..3).for_each(|pid| {
            scheduler.submit(
                pid,
                Demand { urgent: false, pid, medium: Medium::Device(1), memory: 60 },
                (),
                Time(0),
            )
        });
        assert_eq!([scheduler.next(Time(0)), scheduler.next(Time(0))], [Some((1, ())), None]);
        scheduler.finish(1);
        assert_eq!(scheduler.next(Time(0)), Some((2, ())));
    }

    #[test]
    fn a_device_that_never_answers_takes_only_its_share_of_the_workers() {
        let mut scheduler = scheduler((0..100).map(|pid| (pid, 7)).chain([(100, 1)]));
        let seconds = (0..100).map(|second| Time(second * 1_000_000_000));
        let devices: Vec<_> =
            seconds.filter_map(|now| scheduler.next(now)).map(|job| job.1.1).collect();
        assert_eq!(devices, [7, 7, 7, 7, 1]);
    }
}
