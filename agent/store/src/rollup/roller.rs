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
const RETRY_AFTER: Duration = Duration::from_secs(1800);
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
        if now < self.next || self.running.is_some() {
            return;
        }
        self.next = now + PAUSE;
        if store.next_to_roll_up().is_none() {
            return;
        }
        let (store, budget) =
            (store.clone(), QueryBudget::giving_way(self.pool.clone(), now + TIME_LIMIT));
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
        let built = build(&path, limit, budget);
        let failed = RollupState::Failed(Instant::now() + RETRY_AFTER);
        let state = if built.is_ok() { RollupState::Ready } else { failed };
        match built {
            Ok(()) | Err(AttemptError::Query(QueryError::Crowded | QueryError::Cancelled)) => {}
            Err(AttemptError::Segment(error @ segment::SegmentError::Damaged(_))) => {
                self.note_failure(&path, error)
            }
            Err(error) => {
                tracing::warn!("cannot make the rollup of {} for now: {error}", path.display())
            }
        }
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

    /// The segment, and the bytes that its rollup may take: only what the store has not used or set aside.
    fn next_to_roll_up(&self) -> Option<(PathBuf, u64)> {
        let (catalog, now) = (self.catalog(), Instant::now());
        let lacking = catalog.segments.iter().filter(|it| match it.rollup {
            _ if !it.is_sealed || allowance(it.bytes) == 0 => false,
            RollupState::Failed(until) => until <= now,
            state => state == RollupState::Lacking,
        });
        let lacking = Vec::from_iter(lacking.map(|it| (it.path.clone(), allowance(it.bytes))));
        let active = catalog.segments.iter().filter(|it| it.open_from.is_some());
        let (used, reserved) = (catalog.bytes(), active.map(|it| allowance(it.bytes)).sum::<u64>());
        drop(catalog);
        let disk = lacking.first().and_then(|_| self.directory().disk().ok())?;
        let allowed = retention::allowed(self.settings(), used, disk).into_iter().min()?;
        let room = allowed.saturating_sub(used + reserved);
        let (path, wanted) = lacking.into_iter().rfind(|(_, wanted)| room >= wanted / 2)?;
        Some((path, room.min(wanted)))
    }
}
