//! Takes what has arrived to the disk, and keeps the store inside its limits.

use std::{
    hash::{BuildHasher, RandomState},
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use cairn_profile::{TypeCounts, spans};

use super::{
    Store, StoreSettings,
    catalog::{self, Catalog, CatalogEntry},
    intake::PendingWrite,
    recent::Batch,
    retention::{self, Cause, Clock, RetentionPlan},
    rollup::RollupState,
    scrub::Scrub,
    segment::{self, SegmentError, SegmentFacts, SegmentWriter},
};

/// The one writer of a store. Dropping it closes its segment.
pub struct StoreWriter {
    store: Store,
    active: Option<Active>,
    /// The time of the last write.
    clock: Option<Clock>,
    withheld: TypeCounts,
    scrub: Scrub,
    /// Whether the directory has gone with its mount, so that no later write can succeed.
    pub(super) is_unmounted: bool,
}

struct Active {
    writer: SegmentWriter,
    path: PathBuf,
    age: Duration,
}

impl Store {
    /// Locks the directory and looks at its segments. Samples reach the disk through the writer.
    pub fn open(settings: StoreSettings) -> anyhow::Result<(Self, StoreWriter)> {
        Self::new(settings).map(|store| (store.clone(), StoreWriter::new(store)))
    }
}

impl StoreWriter {
    fn new(store: Store) -> Self {
        Self {
            store,
            active: None,
            clock: None,
            withheld: TypeCounts::default(),
            scrub: Scrub::new(),
            is_unmounted: false,
        }
    }

    pub(super) fn store(&self) -> &Store {
        &self.store
    }

    /// Has the next write tell of samples that were dropped because they might be excluded.
    pub fn withhold(&mut self, samples: impl Into<TypeCounts>) {
        self.withheld = self.withheld + samples.into();
    }

    /// Writes the samples that were added since the last call. `covered` is the time since then,
    /// and `lost` how many samples the profiler lost in it.
    ///
    /// If that fails, the samples are counted as unstored, the time becomes a gap, and the store's
    /// status tells why. The next call tries again.
    pub fn flush(&mut self, covered: Range<SystemTime>, lost: impl Into<TypeCounts>) {
        let is_steady = |last: &Clock| spans::length(&(last.now..covered.start)) < super::BUCKET;
        let steady_for = self.clock.filter(is_steady).map_or(Duration::ZERO, |it| it.steady_for);
        let clock = Clock { now: covered.end, steady_for: steady_for + spans::length(&covered) };
        self.clock = Some(clock);
        let plan = self.hold_directory().and_then(|()| {
            self.review();
            self.make_room(clock)
        });
        let is_last = match (&plan, &self.active) {
            (Ok(plan), Some(Active { writer, path, age })) => {
                let age = *age + spans::length(&covered);
                retention::is_due(self.store.settings(), age, writer.dictionary_bytes)
                    || segment::size(path) >= plan.segment_bytes
            }
            (plan, _) => plan.is_err(),
        };
        let mut intake = self.store.intake();
        let mut batch = intake.take();
        if is_last {
            intake.restart();
        }
        drop(intake);

        let written = plan.and_then(|_| {
            self.write(&mut batch, &covered, lost.into())
                .map_err(|error| format!("cannot write: {error}"))
        });
        if written.is_err() && !is_last {
            // What has arrived meanwhile refers to records that were not written.
            self.store.intake().restart();
        }
        if is_last || written.is_err() {
            self.active = None;
        }
        self.seal();
        self.report(&batch, written.err());
        self.scrub.step(&self.store);
    }

    /// Fails if the directory has been removed or replaced, and takes the one now at its path unless
    /// another agent has. Even then this write fails, since its samples refer to a segment that is gone.
    fn hold_directory(&mut self) -> Result<(), String> {
        const GONE: &str = "the directory was removed or replaced";
        let directory = self.store.directory();
        if directory.is_held().map_err(|error| format!("cannot look at the directory: {error}"))? {
            return Ok(());
        }
        self.active = None;
        let (found, problem) = match directory.take_again(Catalog::read) {
            Ok(found) => (found, GONE.into()),
            Err(error) => {
                self.is_unmounted = error.kind() == std::io::ErrorKind::ReadOnlyFilesystem;
                (Catalog::default(), format!("{GONE}, and cannot be taken again: {error}"))
            }
        };
        // The export goes by the numbers of segments, so those must go on rising.
        let mut catalog = self.store.catalog();
        *catalog = Catalog { last_number: catalog.last_number.max(found.last_number), ..found };
        Err(problem)
    }

    /// Removes what is past the limits, and fails if there is still no room.
    fn make_room(&mut self, clock: Clock) -> Result<RetentionPlan, String> {
        let disk = self
            .store
            .directory()
            .disk()
            .map_err(|error| format!("cannot look at the disk: {error}"))?;
        let (active, closed) = self.listed();
        let plan = retention::plan(self.store.settings(), &closed, active, disk, clock);
        for &(at, cause) in &plan.remove {
            self.store.catalog().forget(&closed[at].path);
            let path = closed[at].path.display();
            match (segment::remove(&closed[at].path), cause) {
                (Err(error), _) => tracing::warn!("cannot remove {path}: {error}"),
                (_, Cause::Age) => tracing::info!("removed {path}: it is past --retention"),
                (_, Cause::Size) => {
                    tracing::info!("removed {path}, to stay within --max-store-size")
                }
                (_, Cause::Disk) => {
                    tracing::warn!("removed {path} early, to keep --min-free-space")
                }
            }
        }
        if !plan.may_write {
            return Err("the disk is full, or down to --min-free-space".into());
        }
        Ok(plan)
    }

    fn write(
        &mut self,
        batch: &mut PendingWrite,
        covered: &Range<SystemTime>,
        lost: TypeCounts,
    ) -> Result<(), SegmentError> {
        let active = match &mut self.active {
            Some(active) => active,
            none => none.insert(create(&self.store, covered.start)?),
        };
        active.writer.write(
            batch,
            covered,
            lost + batch.dropped,
            std::mem::take(&mut self.withheld),
        )?;
        active.writer.trim(self.store.settings().memory / 8);
        active.age += spans::length(covered);

        let (exists, bytes) = (active.path.exists(), segment::size(&active.path));
        let mut catalog = self.store.catalog();
        let Some(listed) = catalog.get(&active.path).filter(|_| exists) else {
            drop(catalog);
            self.forget_removed();
            return Err(SegmentError::Unavailable("its segment was removed or set aside".into()));
        };
        (listed.bytes, listed.open_from) = (bytes, Some(active.writer.open_from()));
        let contents = Arc::make_mut(&mut listed.contents);
        contents.add_span(covered.clone());
        contents.label_names.clone_from(&batch.label_names);
        let buckets = batch.samples.iter().map(|sample| sample.bucket);
        [buckets.clone().min(), buckets.max()]
            .into_iter()
            .flatten()
            .for_each(|it| contents.add_bucket(it));
        let singles = batch.singles.take().map(|singles| Batch {
            segment: contents.id,
            stored: covered.end,
            singles,
        });
        drop(catalog);
        // The rest is for those that the intake holds, in a list that may just have doubled.
        let limit = self.store.settings().recent_memory / 4 * 3;
        self.store.recent().add(singles, covered, limit);
        Ok(())
    }

    /// Seals the closed segments that no query is reading.
    fn seal(&self) {
        for CatalogEntry { path, .. } in self.listed().1.iter().filter(|segment| !segment.is_sealed)
        {
            let is_sealed = segment::seal(path).is_ok();
            let bytes = segment::size(path);
            if let Some(listed) = self.store.catalog().get(path) {
                (listed.is_sealed, listed.bytes, listed.open_from) = (is_sealed, bytes, None);
            }
        }
    }

    /// Tries the unreadable segments again, and forgets the unused files that a user has removed.
    fn review(&self) {
        let lists: [fn(&mut Catalog) -> &mut Vec<PathBuf>; 3] =
            [|it| &mut it.damaged, |it| &mut it.newer, |it| &mut it.unreadable];
        for list in lists {
            let mut gone = list(&mut self.store.catalog()).clone();
            gone.retain(|path| is_gone(path));
            list(&mut self.store.catalog()).retain(|path| !gone.contains(path));
        }
        let paths = self.store.catalog().unreadable.clone();
        for path in paths {
            let inspected = catalog::inspect(self.store.directory(), &path);
            self.store.catalog().file(self.store.directory(), path, inspected);
        }
    }

    fn forget_removed(&self) {
        let segments = self.store.catalog().segments.clone();
        for segment in segments.iter().filter(|it| is_gone(&it.path)) {
            self.store.catalog().note_removal(&segment.path);
        }
    }

    /// The size of the active segment, and the others.
    fn listed(&self) -> (u64, Vec<CatalogEntry>) {
        let mut closed = self.store.catalog().segments.clone();
        let is_active = |it: &mut CatalogEntry| {
            self.active.as_ref().is_some_and(|active| active.path == it.path)
        };
        (closed.extract_if(.., is_active).map(|active| active.bytes).sum(), closed)
    }

    fn report(&self, batch: &PendingWrite, problem: Option<String>) {
        let mut progress = self.store.progress();
        let samples = batch.counts().total();
        let stored = if problem.is_none() { samples } else { 0 };
        progress.stored += stored;
        progress.unstored += samples - stored + batch.dropped.total();
        progress.bucket_memory = self.active.as_ref().map_or(0, |active| active.writer.memory());
        let before = std::mem::replace(&mut progress.problem, problem.clone());
        drop(progress);
        let directory = self.store.directory().path().display();
        match (before, problem) {
            (None, Some(problem)) => tracing::error!(
                "not storing samples in {directory}: {problem}. Sampling and streaming go on, and storing resumes when it can"
            ),
            (Some(_), None) => tracing::info!("storing samples again"),
            _ => {}
        }
    }
}

impl Drop for StoreWriter {
    fn drop(&mut self) {
        self.active = None;
        self.seal();
    }
}

fn is_gone(path: &Path) -> bool {
    path.try_exists().is_ok_and(|exists| !exists)
}

fn create(store: &Store, start: SystemTime) -> Result<Active, SegmentError> {
    let number = store.catalog().last_number + 1;
    let path = store.directory().new_segment(number, start)?;
    let contents = Arc::new(SegmentFacts {
        id: RandomState::new().hash_one(start) as i64,
        sampled: store.settings().sampled.clone(),
        cpus_left_out: store.settings().cpus_left_out.clone(),
        types: store.settings().types,
        ..SegmentFacts::default()
    });
    let writer = SegmentWriter::create(&path, &contents)?;
    let mut catalog = store.catalog();
    catalog.last_number = number;
    catalog.segments.push(CatalogEntry {
        path: path.clone(),
        bytes: 0,
        contents,
        is_sealed: false,
        has_failed: false,
        open_from: Some(1),
        rollup: RollupState::Lacking,
    });
    Ok(Active { writer, path, age: Duration::ZERO })
}
