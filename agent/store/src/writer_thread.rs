//! The thread that writes. Nothing else waits for the disk.

use std::{
    sync::Arc,
    thread,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, bail};
use cairn_profile::TypeCounts;
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};

use super::{MemoryPool, StoreWriter, rollup::Roller, store::WriterRequest};

/// A sample takes up to four seconds to arrive, and must be on disk within ten.
pub(super) const INTERVAL: Duration = Duration::from_secs(4);
/// Queries ask for a write, and many of them should not make for many writes.
const LEAST_INTERVAL: Duration = Duration::from_millis(100);
/// How long a stop waits for a disk that hangs.
const STOP_TIMEOUT: Duration = Duration::from_secs(20);

/// The running thread.
pub struct WriterThread {
    requests: Sender<WriterRequest>,
    ended: Receiver<()>,
    thread: thread::JoinHandle<anyhow::Result<()>>,
}

impl WriterThread {
    /// Writes from now on. `missing` tells how many samples have been lost so far, and how many withheld.
    /// Rollups are made with memory from `pool`.
    pub fn start(
        writer: StoreWriter,
        pool: Arc<MemoryPool>,
        missing: impl Fn() -> [TypeCounts; 2] + Send + 'static,
    ) -> anyhow::Result<Self> {
        let (requests, received) = bounded(16);
        let (alive, ended) = bounded(0);
        // A disk that is full from the start should say so from the start.
        let _ = requests.send(WriterRequest::Write(None));
        let _ = writer.store().writer_thread().set(requests.clone());
        let thread = thread::Builder::new().name("cairn-store".into()).spawn(move || {
            let _alive = alive;
            keep(writer, Roller::new(pool), &received, missing)
        });
        Ok(Self { requests, ended, thread: thread.context("cannot start the store's thread")? })
    }

    /// Whether it still writes. If it does not, [`Self::stop`] says why.
    pub fn is_running(&self) -> bool {
        !self.thread.is_finished()
    }

    /// Writes what is left, and closes the segment.
    pub fn stop(self) -> anyhow::Result<()> {
        let deadline = Instant::now() + STOP_TIMEOUT;
        let _ = self.requests.send_deadline(WriterRequest::Stop, deadline);
        if self.ended.recv_deadline(deadline) == Err(RecvTimeoutError::Timeout) {
            bail!(
                "cannot store the last samples: the disk has not answered in {} s",
                STOP_TIMEOUT.as_secs()
            );
        }
        self.thread.join().ok().context("the store's thread panicked. Please report it")?
    }
}

fn keep(
    mut writer: StoreWriter,
    mut roller: Roller,
    requests: &Receiver<WriterRequest>,
    missing: impl Fn() -> [TypeCounts; 2],
) -> anyhow::Result<()> {
    let (mut last, mut before) = (Instant::now(), [TypeCounts::default(); 2]);
    loop {
        let first = requests.recv_deadline(last + INTERVAL);
        thread::sleep(LEAST_INTERVAL.saturating_sub(last.elapsed()));
        let asked: Vec<_> = first.into_iter().chain(requests.try_iter()).collect();
        // The monotonic clock gives the length, so a step of the other leaves a gap.
        let (now, end, missing) = (Instant::now(), SystemTime::now(), missing());
        let [lost, withheld] = [0, 1].map(|at| missing[at] - before[at]);
        writer.withhold(withheld);
        writer.flush(end - (now - last)..end, lost);
        (last, before) = (now, missing);
        if writer.is_unmounted {
            let path = writer.store().directory().path().display();
            bail!(
                "{path} was removed, and its mount with it. Start the agent again to make both anew"
            );
        }
        if asked.iter().any(|request| matches!(request, WriterRequest::Stop)) {
            return Ok(());
        }
        roller.tend(writer.store());
    }
}
