//! A segment's stacks, which are read only if a query needs them.

use std::cell::OnceCell;

use super::{AttemptError, QueryError};
use crate::{format::code::StackDictionary, rollup::Rollup, segment::SegmentReader};

/// Is told the bytes that are taken so far, and may end the query.
pub(super) type Hold<'a> = &'a dyn Fn(usize) -> Result<(), QueryError>;

pub(super) struct SegmentCode<'a> {
    pub reader: &'a SegmentReader,
    pub rollup: Option<&'a Rollup>,
    dictionary: OnceCell<StackDictionary>,
    memory_limit: usize,
}

impl<'a> SegmentCode<'a> {
    pub fn new(reader: &'a SegmentReader, rollup: Option<&'a Rollup>, memory_limit: usize) -> Self {
        Self { reader, rollup, dictionary: OnceCell::new(), memory_limit }
    }

    pub fn dictionary(&self, hold: Hold) -> Result<&StackDictionary, AttemptError> {
        if let Some(known) = self.dictionary.get() {
            return Ok(known);
        }
        let read = self.reader.code(|bytes| hold(bytes).map_err(AttemptError::from))?;
        Ok(self.dictionary.get_or_init(|| read))
    }

    /// How many it has.
    pub fn stacks(&self, hold: Hold) -> Result<usize, AttemptError> {
        self.rollup.map_or_else(|| Ok(self.dictionary(hold)?.stacks()), |it| Ok(it.index.stacks))
    }

    /// See [`StackDictionary::fingerprints`]. It is empty if they would have to be made for the sake of a
    /// few `wanted` stacks, or in more than half of the query's memory.
    pub fn fingerprints(&self, wanted: usize, hold: Hold) -> Result<Vec<u64>, AttemptError> {
        let stored = self.rollup.map(Rollup::fingerprints).transpose();
        if let Some(stored) = stored.map_err(AttemptError::Rollup)?.flatten() {
            return Ok(stored);
        }
        let dictionary = self.dictionary(hold)?;
        let bytes = dictionary.memory_with_fingerprints();
        if wanted < dictionary.stacks() / 4 || bytes > self.memory_limit / 2 {
            return Ok(Vec::new());
        }
        hold(bytes)?;
        Ok(dictionary.fingerprints())
    }

    pub fn memory(&self) -> usize {
        self.dictionary.get().map_or(0, StackDictionary::memory)
    }
}
