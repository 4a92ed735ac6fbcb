//! Threads that run jobs. One is started when none is idle, and ends when it has long been.

use std::{io, thread, time::Duration};

use crossbeam_channel::{Receiver, Sender, TrySendError};

const IDLE_FOR: Duration = Duration::from_secs(30);

pub(super) type Job = Box<dyn FnOnce() + Send>;

pub(super) struct Workers {
    /// It has no capacity, so a send succeeds only if a worker is waiting.
    hand_over: (Sender<Job>, Receiver<Job>),
}

impl Workers {
    pub fn new() -> Self {
        Self { hand_over: crossbeam_channel::bounded(0) }
    }

    /// Never waits. If no thread can be started, the job is dropped.
    pub fn run(&self, job: Job) -> io::Result<()> {
        let Err(TrySendError::Full(job)) = self.hand_over.0.try_send(job) else { return Ok(()) };
        let more = self.hand_over.1.clone();
        thread::Builder::new().name("cairn-worker".into()).spawn(move || {
            job();
            while let Ok(job) = more.recv_timeout(IDLE_FOR) {
                job();
            }
        })?;
        Ok(())
    }
}
