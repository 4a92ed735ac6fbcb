//! Threads that run jobs. One is started when none is idle, and ends when it has long been.

use std::{
    io,
    sync::{Arc, Mutex, Weak},
    thread::{self, Thread, ThreadId},
    time::{Duration, Instant},
};

use cairn_reader::Readers;
use cairn_resolve::{CpuAllowance, Event};

use super::{post::Post, tuning::run_ahead};
use crate::{
    clock::{self, thread_time},
    lock,
};

const IDLE_FOR: Duration = Duration::from_secs(30);
/// The time for which the workers run ahead of ordinary threads: enough to load a large program,
/// and then a twentieth of a CPU. Past it, a process that makes work for them gains nothing by that.
const AHEAD: CpuAllowance = CpuAllowance::new(Duration::from_secs(10), 20);

type Job = Box<dyn FnOnce() -> Event + Send>;

/// The workers that wait. They end when this has gone.
#[derive(Default)]
struct IdleWorkers {
    /// The last has only just finished, and so gets the next job: it may not even be asleep yet.
    free: Vec<Thread>,
    /// Those that have been woken for a job.
    woken: Vec<(ThreadId, Job)>,
}

pub(super) struct Workers {
    idle: Arc<Mutex<IdleWorkers>>,
    /// With how much of the readers' CPU time it has been told of.
    ahead: Arc<Mutex<(CpuAllowance, Duration)>>,
    readers: Arc<Readers>,
    events: Arc<Post<Event>>,
}

impl Workers {
    /// Workers that send what comes of each job to `events`.
    pub fn new(readers: Arc<Readers>, events: Arc<Post<Event>>) -> Self {
        let ahead = Arc::new(Mutex::new((AHEAD, Duration::ZERO)));
        Self { idle: Arc::default(), ahead, readers, events }
    }

    /// Never waits. If no thread can be started, the job is dropped.
    pub fn run(&self, job: Job) -> io::Result<()> {
        let mut idle = lock(&self.idle);
        let Some(worker) = idle.free.pop() else {
            drop(idle);
            return self.start(job);
        };
        idle.woken.push((worker.id(), job));
        drop(idle);
        worker.unpark();
        Ok(())
    }

    fn start(&self, first: Job) -> io::Result<()> {
        let (idle, ahead) = (Arc::downgrade(&self.idle), self.ahead.clone());
        let (readers, events) = (self.readers.clone(), self.events.clone());
        thread::Builder::new().name("cairn-worker".into()).spawn(move || {
            let mut was_ahead = None;
            for job in std::iter::once(first).chain(std::iter::from_fn(|| next_job(&idle))) {
                let (is_ahead, began) = (!lock(&ahead).0.is_spent(clock::now()), thread_time());
                if was_ahead.replace(is_ahead) != Some(is_ahead) {
                    run_ahead(is_ahead);
                }
                let event = job();
                let took = thread_time() - began;
                {
                    // A reader runs at the niceness of the thread that asks it.
                    let (allowance, told) = &mut *lock(&ahead);
                    let before = std::mem::replace(told, readers.cpu_time());
                    if is_ahead {
                        allowance.spend(took + (*told - before), clock::now());
                    }
                }
                idle.upgrade().inspect(|idle| lock(idle).free.push(thread::current()));
                // Nobody listens once the pipeline has stopped.
                events.send(event);
            }
        })?;
        Ok(())
    }
}

/// Waits for the job of this worker, which has been listed as free.
fn next_job(idle: &Weak<Mutex<IdleWorkers>>) -> Option<Job> {
    let (own, end) = (thread::current().id(), Instant::now() + IDLE_FOR);
    loop {
        let left = end.saturating_duration_since(Instant::now());
        {
            let idle = idle.upgrade()?;
            let IdleWorkers { free, woken } = &mut *lock(&idle);
            if let Some((_, job)) = woken.extract_if(.., |(id, _)| *id == own).next() {
                return Some(job);
            }
            if left.is_zero() {
                free.retain(|worker| worker.id() != own);
                return None;
            }
        }
        thread::park_timeout(left);
    }
}

impl Drop for IdleWorkers {
    fn drop(&mut self) {
        self.free.iter().for_each(Thread::unpark);
    }
}
