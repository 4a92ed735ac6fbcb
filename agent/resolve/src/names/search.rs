//! When and where to look again for the debug data that a file lacks.
//!
//! Most files never get any. So the places that the reader has tried are looked at without it, for
//! many files at once, and it is asked only when one of them has something.

use std::{sync::Arc, time::Duration};

use cairn_objects::DebugPlace;

use crate::time::Time;

/// The first and the longest pause between searches for a sampled file's debug data.
const PAUSES: (Duration, Duration) = (Duration::from_secs(4), Duration::from_secs(30));
/// A file with more bytes of places, as for its many split units, is left to the reader.
const MAX_BYTES: usize = 4096;

pub(super) struct DebugDataSearch {
    /// From when a sample has it made.
    due: Time,
    pause: Duration,
    /// Where the reader has found nothing, unless those places are too many.
    places: Option<Arc<[DebugPlace]>>,
    /// Whether it may find something, even if those have nothing.
    needs_reader: bool,
}

impl DebugDataSearch {
    pub fn new(now: Time) -> Self {
        let places = Some(Arc::default());
        Self { due: now + PAUSES.0, pause: PAUSES.0, places, needs_reader: true }
    }

    /// It never is for a file that names no place, having no build ID and no link.
    pub fn is_due(&self, now: Time) -> bool {
        self.due <= now && self.places().is_none_or(|places| !places.is_empty())
    }

    /// Whether the longest pause is over.
    pub fn is_overdue(&self, now: Time) -> bool {
        self.due + (PAUSES.1 - self.pause) <= now
    }

    /// The places to look at, if that will do.
    pub fn places(&self) -> Option<&Arc<[DebugPlace]>> {
        self.places.as_ref().filter(|_| !self.needs_reader)
    }

    /// Notes that it is being made.
    pub fn begin(&mut self, now: Time) {
        self.pause = (2 * self.pause).min(PAUSES.1);
        self.due = now + self.pause;
    }

    /// Has the next sample make it.
    pub fn hasten(&mut self) {
        self.due = Time(0);
    }

    pub fn leave_to_reader(&mut self) {
        self.needs_reader = true;
    }

    /// Notes where a reader has looked in vain, and whether that `is_everywhere` that it would look.
    pub fn learn(&mut self, missed: Option<Vec<DebugPlace>>, is_everywhere: bool) {
        self.needs_reader = missed.is_none() || self.needs_reader && !is_everywhere;
        let (Some(known), Some(mut missed)) = (&self.places, missed) else { return };
        missed.retain(|place| !known.contains(place));
        if !missed.is_empty() {
            self.places = Some(known.iter().cloned().chain(missed).collect());
            self.places = self.places.clone().filter(|_| self.memory() <= MAX_BYTES);
        }
    }

    pub fn memory(&self) -> usize {
        self.places.iter().flat_map(|places| places.iter()).map(DebugPlace::memory).sum()
    }
}
