//! What the store knows of its segments without opening them.

use std::{
    collections::BTreeSet,
    io,
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use cairn_profile::spans;

use super::{
    directory::{DataDirectory, number},
    rollup::{Rollup, RollupState},
    segment::{self, SegmentError, SegmentFacts, SegmentReader},
};

/// A segment that this version can read.
#[derive(Clone, Debug)]
pub(super) struct CatalogEntry {
    pub path: PathBuf,
    pub bytes: u64,
    pub contents: Arc<SegmentFacts>,
    pub is_sealed: bool,
    /// Whether the last try to read it failed, for a cause that may pass.
    pub has_failed: bool,
    /// While it is being written, the ID of the first bucket that may still change.
    pub open_from: Option<i64>,
    pub rollup: RollupState,
}

/// What [`inspect`] found.
pub(super) struct Inspected {
    listed: Result<CatalogEntry, SegmentError>,
    /// Where the segment's write-ahead log is kept, if that was damaged.
    damaged_log: Option<PathBuf>,
}

#[derive(Default)]
pub(super) struct Catalog {
    /// The oldest first.
    pub segments: Vec<CatalogEntry>,
    pub damaged: Vec<PathBuf>,
    pub newer: Vec<PathBuf>,
    /// Those that could not be read so far, and are tried again.
    pub unreadable: Vec<PathBuf>,
    pub last_number: u64,
}

impl Catalog {
    /// Looks at each segment, recovers those that a kill left open, and sets damaged ones aside.
    pub fn read(directory: &DataDirectory) -> io::Result<Self> {
        let (paths, damaged) = (directory.segments()?, directory.damaged()?);
        let last_number = paths.iter().chain(&damaged).filter_map(|path| number(path)).max();
        let mut catalog =
            Self { damaged, last_number: last_number.unwrap_or(0), ..Self::default() };
        for path in paths {
            let inspected = inspect(directory, &path);
            if let Err(error @ SegmentError::Unavailable(_)) = &inspected.listed {
                tracing::warn!("cannot read {} for now: {error}", path.display());
            }
            catalog.file(directory, path, inspected);
        }
        Ok(catalog)
    }

    /// Puts a segment on the list that [`inspect`] has shown it to belong on.
    pub fn file(&mut self, directory: &DataDirectory, path: PathBuf, inspected: Inspected) {
        self.unreadable.retain(|other| *other != path);
        self.damaged.extend(inspected.damaged_log.filter(|log| !self.damaged.contains(log)));
        match inspected.listed {
            Ok(listed) if self.contents().any(|other| other.id == listed.contents.id) => {
                self.set_aside(directory, &path, "it is a copy of another");
            }
            Ok(listed) => {
                let end =
                    |it: &CatalogEntry| it.contents.covered.as_ref().map(|covered| covered.end);
                let before = self.segments.iter().rposition(|other| end(other) <= end(&listed));
                self.segments.insert(before.map_or(0, |at| at + 1), listed);
            }
            Err(SegmentError::Damaged(why)) => self.set_aside(directory, &path, &why),
            Err(error @ SegmentError::Newer(_)) => {
                tracing::warn!("leaving {} untouched: {error}", path.display());
                self.newer.push(path);
            }
            Err(SegmentError::Unavailable(_)) => self.unreadable.push(path),
        }
    }

    pub fn get(&mut self, path: &Path) -> Option<&mut CatalogEntry> {
        self.segments.iter_mut().rfind(|segment| segment.path == path)
    }

    pub fn forget(&mut self, path: &Path) {
        self.segments.retain(|segment| segment.path != path);
    }

    /// Forgets a segment that something else has removed.
    pub fn note_removal(&mut self, path: &Path) {
        tracing::warn!("{} has been removed, so its time is a gap", path.display());
        self.forget(path);
    }

    /// If it cannot be moved, it stays where it is and is not used.
    pub fn set_aside(&mut self, directory: &DataDirectory, path: &Path, why: &str) {
        self.forget(path);
        let aside = directory.set_aside(path).unwrap_or_else(|error| {
            tracing::warn!("cannot move {}: {error}", path.display());
            path.into()
        });
        tracing::error!("a segment cannot be used, and is set aside as {}: {why}", aside.display());
        self.damaged.push(aside);
    }

    /// The segments that may hold something of `range`.
    pub fn touching(&self, range: &Range<SystemTime>) -> impl Iterator<Item = &CatalogEntry> {
        let touches = |extent: &Range<SystemTime>| !spans::overlap(extent, range).is_empty();
        self.segments.iter().filter(move |it| it.contents.extent.as_ref().is_some_and(touches))
    }

    /// From the first covered moment to the last.
    pub fn covered(&self) -> Option<Range<SystemTime>> {
        self.contents().filter_map(|it| it.covered.clone()).reduce(|a, b| spans::hull(Some(a), b))
    }

    pub fn label_names(&self) -> BTreeSet<String> {
        let names: BTreeSet<_> = self.contents().flat_map(|it| &it.label_names).collect();
        names.into_iter().cloned().collect()
    }

    pub fn bytes(&self) -> u64 {
        self.segments.iter().map(|segment| segment.bytes).sum()
    }

    fn contents(&self) -> impl Iterator<Item = &SegmentFacts> {
        self.segments.iter().map(|segment| &*segment.contents)
    }
}

/// Reads what a segment that is not in the catalog holds, and seals it.
pub(super) fn inspect(directory: &DataDirectory, path: &Path) -> Inspected {
    let log = segment::check_header(path).and_then(|()| Ok(segment::damaged_log(path)?));
    let damaged_log = log.as_ref().ok().and_then(Option::as_ref).map(|log| {
        // If there is no room for a copy, the segment stands for it.
        let copy = directory.copy_aside(log).unwrap_or_else(|_| path.into());
        tracing::error!(
            "the write-ahead log of {} is damaged, so its last samples may be lost. Their time is a gap. See {}",
            path.display(),
            copy.display()
        );
        copy
    });
    Inspected { listed: log.and_then(|_| list(path)), damaged_log }
}

fn list(path: &Path) -> Result<CatalogEntry, SegmentError> {
    let reader = SegmentReader::open(path)?;
    let (contents, has_rollup) = (reader.contents()?.into(), Rollup::open(path, &reader).is_ok());
    drop(reader);
    let is_sealed = segment::seal(path).is_ok();
    Ok(CatalogEntry {
        path: path.into(),
        bytes: segment::size(path),
        contents,
        is_sealed,
        has_failed: false,
        open_from: None,
        rollup: if has_rollup { RollupState::Ready } else { RollupState::Lacking },
    })
}
