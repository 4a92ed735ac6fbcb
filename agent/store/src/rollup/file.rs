//! Reads and writes the file of a rollup.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, Write},
    ops::Range,
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::Path,
};

use crate::{
    format::{
        Damage,
        blob::{self, Packer, Unpacker},
        rollup::{self, Index, Level, Part},
    },
    segment::{self, SegmentError, SegmentReader},
};

/// What only this rollup has in the keys of its blobs: the segment's ID and its number of buckets.
type Identity = [i64; 2];

fn keys([id, buckets]: Identity, offset: u64) -> [i64; 4] {
    [rollup::VERSION, id, buckets, offset as i64]
}

/// One that is open for reading.
pub(crate) struct Rollup {
    file: File,
    identity: Identity,
    pub index: Index,
}

impl Rollup {
    /// That of the segment at `path`, which `reader` has open.
    pub fn open(path: &Path, reader: &SegmentReader) -> Result<Self, SegmentError> {
        let (file, identity) = (File::open(segment::rollup(path))?, reader.identity()?);
        let (end, mut start) = (file.metadata()?.len().saturating_sub(8), [0; 8]);
        file.read_exact_at(&mut start, end)?;
        let rollup = Self { file, identity, index: Index::default() };
        let index = rollup.read(&(u64::from_le_bytes(start).min(end)..end), rollup::decode)?;
        Ok(Self { index: index?, ..rollup })
    }

    pub fn parts(&self, level: Level) -> impl Iterator<Item = &Part> {
        self.index.parts.iter().filter(move |part| part.level == level)
    }

    /// What `use_bytes` makes of the blob at `bytes`.
    pub fn read<T>(
        &self,
        bytes: &Range<u64>,
        use_bytes: impl FnOnce(&[u8]) -> T,
    ) -> Result<T, SegmentError> {
        let mut blob = vec![0; (bytes.end - bytes.start) as usize];
        self.file.read_exact_at(&mut blob, bytes.start)?;
        Ok(use_bytes(Unpacker::default().unpack(&keys(self.identity, bytes.start), &blob)?))
    }

    /// That of each of the segment's stacks, if there was room for them.
    pub fn fingerprints(&self) -> Result<Option<Vec<u64>>, SegmentError> {
        let Some(part) = self.parts(Level::Fingerprints).next() else { return Ok(None) };
        let words = |bytes: &[u8]| {
            Vec::from_iter(bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes))
        };
        let all = Some(self.read(&part.bytes, words)?).filter(|it| it.len() == self.index.stacks);
        Ok(Some(all.ok_or(Damage("a part is too short"))?))
    }
}

/// One that is being made, in memory.
pub(super) struct Draft {
    identity: Identity,
    packer: Packer,
    pub bytes: Vec<u8>,
    parts: Vec<Part>,
}

impl Draft {
    pub fn new(identity: Identity) -> Self {
        Self { identity, packer: Packer::default(), bytes: Vec::new(), parts: Vec::new() }
    }

    /// Adds all of `parts` with their contents, or none if it would then have more than `limit` bytes.
    pub fn add(&mut self, parts: Vec<(Part, Vec<u8>)>, limit: u64) {
        let before = (self.bytes.len(), self.parts.len());
        for (part, contents) in parts {
            // Little of the totals is read, and the others are mostly hashes.
            let bytes =
                self.pack(&contents, matches!(part.level, Level::ByName | Level::ByContainer));
            self.parts.push(Part { bytes, ..part });
        }
        if self.bytes.len() as u64 > limit {
            self.bytes.truncate(before.0);
            self.parts.truncate(before.1);
        }
    }

    /// Writes it beside the segment at `path`. A torn file fails its checksums, so nothing waits for the disk.
    pub fn write(mut self, path: &Path, stacks: usize, set_records: &[u8]) -> io::Result<()> {
        let index = self.pack(&rollup::encode(stacks, set_records, &self.parts), true);
        self.bytes.extend(index.start.to_le_bytes());
        let path = segment::rollup(path);
        let _ = fs::remove_file(&path);
        let mut file = OpenOptions::new().write(true).create_new(true).mode(0o640).open(&path)?;
        file.write_all(&self.bytes).inspect_err(|_| drop(fs::remove_file(&path)))
    }

    fn pack(&mut self, contents: &[u8], is_compressed: bool) -> Range<u64> {
        let start = self.bytes.len() as u64;
        let keys = keys(self.identity, start);
        self.bytes.extend(match is_compressed {
            true => self.packer.pack(&keys, contents),
            false => blob::plain(&keys, contents),
        });
        start..self.bytes.len() as u64
    }
}
