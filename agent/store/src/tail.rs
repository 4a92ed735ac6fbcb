//! The buckets by their place in the order of writing, for export.
//!
//! It remembers what it has read of a segment, so that following one costs only what is new.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, anyhow, ensure};
use cairn_profile::{Profile, ProfileType};

use crate::{
    MemoryPool, QueryBudget, QueryError, Store, directory,
    query::AttemptError,
    segment::{Bucket, Dictionaries, SegmentError, SegmentReader},
    time, whole_bucket,
};

/// A budget must have a deadline.
const NEVER: Duration = Duration::from_secs(1 << 32);
/// How many rows back one of the same time is looked for. Samples are never that late.
const NEARBY: usize = 256;
const TOO_LARGE: &str = "it is too large. Raise --query-memory";

/// A place in the order of writing. Unlike a time, it passes over no sample that came late.
#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    /// The number of a segment.
    pub segment: u64,
    /// How many of its buckets lie before.
    pub bucket: usize,
}

/// The numbers of a store's segments, at one moment.
pub struct Segments {
    /// Those that can be read.
    pub readable: BTreeSet<u64>,
    /// Those that may become so.
    pub waiting: BTreeSet<u64>,
    /// The number that the next will have.
    pub next: u64,
}

/// The samples of one type in one bucket.
pub struct StoredBucket {
    /// They have all their labels.
    pub profile: Profile,
    /// Where they are.
    pub position: Position,
    /// Whether an earlier one may be of the same type and time.
    pub is_supplement: bool,
}

/// Reads single buckets.
pub struct Tail {
    store: Store,
    pool: Arc<MemoryPool>,
    followed: BTreeMap<u64, Followed>,
    too_large: BTreeSet<u64>,
}

struct Followed {
    path: PathBuf,
    began: Option<SystemTime>,
    /// Of the buckets that will not change any more.
    keys: Vec<[i64; 4]>,
    starts: Vec<SystemTime>,
    is_closed: bool,
    dictionaries: Option<(Dictionaries, QueryBudget)>,
}

impl Tail {
    /// What it remembers takes memory from `pool`.
    pub fn new(store: Store, pool: Arc<MemoryPool>) -> Self {
        Self { store, pool, followed: BTreeMap::new(), too_large: BTreeSet::new() }
    }

    /// The store that it reads.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// The segments that there are now.
    pub fn segments(&self) -> Segments {
        let catalog = self.store.catalog();
        let waiting = catalog.unreadable.iter().chain(&catalog.newer);
        Segments {
            readable: catalog
                .segments
                .iter()
                .filter_map(|it| directory::number(&it.path))
                .collect(),
            waiting: waiting.filter_map(|path| directory::number(path)).collect(),
            next: catalog.last_number + 1,
        }
    }

    /// Forgets what it has read of the other segments.
    pub fn retain(&mut self, is_wanted: impl Fn(u64) -> bool) {
        self.followed.retain(|segment, _| is_wanted(*segment));
    }

    /// When each finished bucket of `segment` starts, and whether those are all that it will have.
    pub fn starts(&mut self, segment: u64) -> anyhow::Result<(&[SystemTime], bool)> {
        ensure!(!self.too_large.contains(&segment), "cannot read segment {segment}: {TOO_LARGE}");
        let listed = (self.store.catalog().segments.iter())
            .rfind(|it| directory::number(&it.path) == Some(segment))
            .cloned()
            .with_context(|| format!("segment {segment} has been removed"))?;
        let followed = self.followed.entry(segment).or_insert_with(|| {
            let (keys, starts, is_closed, dictionaries) = Default::default();
            Followed { path: listed.path, began: None, keys, starts, is_closed, dictionaries }
        });
        followed.began = listed.contents.covered.as_ref().map(|it| it.start);
        let open_from = listed.open_from.unwrap_or(i64::MAX);
        if !followed.is_closed && open_from > followed.keys.len() as i64 + 1 {
            self.read(segment, |reader, it| {
                let mut keys = reader.keys_after(it.keys.len())?;
                keys.retain(|[id, ..]| *id < open_from);
                it.starts.extend(keys.iter().map(|[_, time, ..]| time::from_milliseconds(*time)));
                it.keys.extend(keys);
                it.is_closed = listed.open_from.is_none();
                Ok(())
            })?;
        }
        let followed = &self.followed[&segment];
        Ok((&followed.starts, followed.is_closed))
    }

    /// One of the buckets of [`Self::starts`], unless it holds no samples but readings.
    pub fn bucket(&mut self, position: Position) -> anyhow::Result<Option<StoredBucket>> {
        // The newest is needed again soon, whatever is read meanwhile.
        let older = self.followed.iter_mut().rev().skip(1);
        older.filter(|(it, _)| **it != position.segment).for_each(|(_, it)| it.dictionaries = None);
        let budget = QueryBudget::new(self.pool.clone(), Instant::now() + NEVER);
        self.read(position.segment, |reader, it| {
            let (known, budget) = it.dictionaries.get_or_insert((Dictionaries::default(), budget));
            reader.catch_up(known, |bytes| budget.hold(bytes).map_err(AttemptError::from))?;
            let mut found = None;
            let key @ [_, time, profile_type, _] = it.keys[position.bucket];
            visit(reader, key, true, |bucket| {
                found = Some(whole_bucket::profile(&bucket, &known.sets, &known.code)?);
                Ok(())
            })?;
            budget.hold(known.memory() + found.as_ref().map_or(0, Profile::memory))?;
            let mut earlier = it.keys[..position.bucket].iter().rev().take(NEARBY);
            let is_supplement = earlier.any(|key| key[1..3] == [time, profile_type])
                || Some(it.starts[position.bucket]) < it.began;
            Ok(found.map(|profile| StoredBucket { profile, position, is_supplement }))
        })
    }

    /// How many samples these buckets of `segment` hold.
    pub fn samples(&mut self, segment: u64, buckets: &[usize]) -> anyhow::Result<u64> {
        self.read(segment, |reader, it| {
            let mut sum = 0;
            for &bucket in buckets {
                visit(reader, it.keys[bucket], false, |bucket| {
                    sum += whole_bucket::samples(&bucket)?;
                    Ok(())
                })?;
            }
            Ok(sum)
        })
    }

    /// After a failure, what was read of the segment may be half of a row, and is forgotten.
    fn read<T>(
        &mut self,
        segment: u64,
        read: impl FnOnce(&SegmentReader, &mut Followed) -> Result<T, AttemptError>,
    ) -> anyhow::Result<T> {
        let mut followed = self.followed.remove(&segment).context("the segment is not followed")?;
        let reader = SegmentReader::open(&followed.path).map_err(AttemptError::from);
        let why = match reader.and_then(|reader| read(&reader, &mut followed)) {
            Ok(found) => {
                self.store.note_success(&followed.path);
                self.followed.insert(segment, followed);
                return Ok(found);
            }
            Err(AttemptError::Query(QueryError::TooLarge)) => {
                self.too_large.insert(segment);
                TOO_LARGE.into()
            }
            Err(AttemptError::Query(_)) => {
                self.followed.values_mut().for_each(|it| it.dictionaries = None);
                "queries hold all of --query-memory".into()
            }
            Err(AttemptError::Segment(error) | AttemptError::Rollup(error)) => {
                let why = error.to_string();
                self.store.note_failure(&followed.path, error);
                why
            }
        };
        Err(anyhow!("cannot read segment {segment}: {why}"))
    }
}

fn visit(
    reader: &SegmentReader,
    key: [i64; 4],
    with_stacks: bool,
    visit: impl FnMut(Bucket<'_>) -> Result<(), SegmentError>,
) -> Result<(), SegmentError> {
    if key[2] == i64::from(ProfileType::Resident.number()) {
        return Ok(());
    }
    reader.bucket(key, with_stacks, &mut Default::default(), visit)
}
