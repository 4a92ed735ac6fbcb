//! Decides which segment gets its rollup when.

use std::{
    fs,
    path::PathBuf,
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use super::{RollupState, allowance, builder::build};
use crate::{
    Cancel, MemoryPool, QueryBudget, QueryError, Store, query::AttemptError, retention, segment,
};

/// After an upgrade every segment lacks one. With this between them, they take little of a CPU.
const PAUSE: Duration = Duration::from_secs(60);
const TIME_LIMIT: Duration = Duration::from_secs(600);
/// Behind the host's own work.
const NICENESS: i32 = 10;

/// Runs one thread at a time, so that writing never waits for a rollup. Dropping it ends that.
pub(crate) struct Roller {
    pool: Arc<MemoryPool>,
    running: Option<(Cancel, JoinHandle<()>)>,
    next: Instant,
}

impl Roller {
    /// Rollups are made with the memory of queries.
    pub fn new(pool: Arc<MemoryPool>) -> Self {
        Self { pool, running: None, next: Instant::now() }
    }

    /// Begins a rollup, if one is lacking and it is time.
    pub fn tend(&mut self, store: &Store) {
        self.running.take_if(|(_, thread)| thread.is_finished());
        let now = Instant::now();
        if now < self.next || self.running.is_some() || store.next_to_roll_up().is_none() {
            return;
        }
        self.next = now + PAUSE;
        let (store, budget) =
            (store.clone(), QueryBudget::new(self.pool.clone(), now + TIME_LIMIT));
        let cancel = budget.cancel_on_drop();
        let thread = thread::Builder::new().name("cairn-rollup".into()).spawn(move || {
            let _ = rustix::process::nice(NICENESS);
            store.roll_up(&budget);
        });
        self.running = thread.ok().map(|thread| (cancel, thread));
    }
}

impl Drop for Roller {
    fn drop(&mut self) {
        if let Some((cancel, thread)) = self.running.take() {
            drop(cancel);
            let _ = thread.join();
        }
    }
}

impl Store {
    /// Makes the rollup of the newest closed segment that lacks one and has room for it. Says whether
    /// there was one. A [`WriterThread`](crate::WriterThread) does this by itself.
    pub fn roll_up(&self, budget: &QueryBudget) -> bool {
        let Some((path, limit)) = self.next_to_roll_up() else { return false };
        let state = match build(&path, limit, budget) {
            Ok(()) => RollupState::Ready,
            Err(AttemptError::Query(QueryError::Crowded | QueryError::Cancelled)) => {
                RollupState::Lacking
            }
            Err(AttemptError::Segment(error @ segment::SegmentError::Damaged(_))) => {
                self.note_failure(&path, error);
                RollupState::Failed
            }
            Err(error) => {
                let path = path.display();
                tracing::warn!(
                    "queries of {path} will be slower, as it cannot be summed up: {error}"
                );
                RollupState::Failed
            }
        };
        if !self.note_rollup(&path, state) {
            // Retention has taken the segment meanwhile.
            let _ = fs::remove_file(segment::rollup(&path));
        }
        true
    }

    /// Says whether the segment at `path` is still listed.
    pub(crate) fn note_rollup(&self, path: &std::path::Path, state: RollupState) -> bool {
        if state != RollupState::Ready {
            let _ = fs::remove_file(segment::rollup(path));
        }
        let bytes = segment::size(path);
        self.catalog()
            .get(path)
            .map(|listed| (listed.rollup, listed.bytes) = (state, bytes))
            .is_some()
    }

    /// The segment, and the bytes that its rollup may take. No history is given up for those.
    fn next_to_roll_up(&self) -> Option<(PathBuf, u64)> {
        let catalog = self.catalog();
        let lacking = catalog.segments.iter().rfind(|it| {
            it.is_sealed && it.rollup == RollupState::Lacking && allowance(it.bytes) > 0
        })?;
        let (path, wanted) = (lacking.path.clone(), allowance(lacking.bytes));
        let active = catalog.segments.iter().filter(|it| it.open_from.is_some());
        let (used, reserved) = (catalog.bytes(), active.map(|it| allowance(it.bytes)).sum::<u64>());
        drop(catalog);
        let allowed = retention::allowed(self.settings(), used, self.directory().disk().ok()?);
        let room = allowed.into_iter().min()?.saturating_sub(used + reserved);
        (room >= wanted / 2).then_some((path, room.min(wanted)))
    }
}
