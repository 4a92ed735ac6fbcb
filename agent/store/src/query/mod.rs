//! Answers questions from the segments.

mod buckets;
mod budget;
mod code;
mod collector;
mod error;
mod hint;
mod merger;
mod profile;
mod ranking;
mod resident;
mod scan;
mod segment;
mod set_filter;
mod singles;
mod timeline;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use cairn_profile::{FunctionPattern, Matcher, ProfileType};

pub use self::{
    budget::{Cancel, MemoryPool, QueryBudget},
    error::QueryError,
};
use super::{BUCKET, Store, TICK, rollup::RollupState, segment::SegmentError, time::widen_to};

/// Which samples a query is about.
#[derive(Clone, Debug)]
pub struct Selection {
    /// What they measure.
    pub profile_type: ProfileType,
    /// When they were taken. It is [widened](Self::widened).
    pub range: Range<SystemTime>,
    /// All of these hold for their labels.
    pub matchers: Vec<Matcher>,
    /// It occurs in the name of one of their frames.
    pub function: Option<FunctionPattern>,
    /// Or else they have a frame at one of these addresses, by build ID.
    pub function_at: BTreeMap<String, BTreeSet<u64>>,
    /// Whether `range` is to a [`TICK`]. Then only the single samples of the last minutes are looked at.
    pub is_exact: bool,
    /// If the single samples can still tell, they had been stored by this time.
    pub stored_by: Option<SystemTime>,
    /// What a profile of them has.
    pub detail: Detail,
}

/// What a profile has only if it is asked to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Detail {
    /// The addresses of frames that lack debug data.
    pub addresses: bool,
    /// The time of each sample, which is known only for the last minutes.
    pub moments: bool,
}

impl Selection {
    /// What its range and its steps are made of.
    pub fn unit(&self) -> Duration {
        if self.is_exact { TICK } else { BUCKET }
    }

    /// The whole units that hold its range.
    pub fn widened(&self) -> Range<SystemTime> {
        widen_to(self.unit(), &self.range)
    }
}

impl From<Range<SystemTime>> for Selection {
    fn from(range: Range<SystemTime>) -> Self {
        let (profile_type, matchers, function, function_at, is_exact, stored_by, detail) =
            Default::default();
        Self { profile_type, range, matchers, function, function_at, is_exact, stored_by, detail }
    }
}

/// Why one attempt at a query stopped.
#[derive(Debug, thiserror::Error)]
pub(crate) enum AttemptError {
    #[error(transparent)]
    Query(#[from] QueryError),
    #[error(transparent)]
    Segment(#[from] SegmentError),
    #[error(transparent)]
    Rollup(SegmentError),
}

/// What the scans of one query share.
struct Attempt<'a> {
    store: &'a Store,
    budget: &'a QueryBudget,
    /// The segments that failed in earlier attempts. Their time is a gap.
    skipped: Vec<PathBuf>,
    /// Those whose rollups did.
    without_rollups: Vec<PathBuf>,
    reading: PathBuf,
}

impl Store {
    /// Runs `query`, and again without any segment or rollup that fails, since part of that has been counted.
    fn attempt<T>(
        &self,
        budget: &QueryBudget,
        query: impl Fn(&mut Attempt<'_>) -> Result<T, AttemptError>,
    ) -> Result<T, QueryError> {
        let (skipped, without_rollups, reading) = Default::default();
        let mut attempt = Attempt { store: self, budget, skipped, without_rollups, reading };
        loop {
            let error = match query(&mut attempt) {
                Ok(answer) => return Ok(answer),
                Err(AttemptError::Query(error)) => return Err(error),
                Err(AttemptError::Segment(error)) => error,
                Err(AttemptError::Rollup(error)) => {
                    tracing::info!("summing up {} again: {error}", attempt.reading.display());
                    self.note_rollup(&attempt.reading, RollupState::Lacking);
                    attempt.without_rollups.push(attempt.reading.clone());
                    continue;
                }
            };
            let path = std::mem::take(&mut attempt.reading);
            self.note_failure(&path, error);
            attempt.skipped.push(path);
        }
    }
}
