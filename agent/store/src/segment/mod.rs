//! A segment: one SQLite file with all that is needed to read its samples.

mod log;
mod reader;
mod structure;
mod writer;

use std::{
    fs, io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    time::Duration,
};

use rusqlite::{Connection, ErrorCode, OpenFlags};

pub use self::{
    log::damaged_log,
    reader::{Bucket, Dictionaries, SegmentFacts, SegmentReader},
    writer::SegmentWriter,
};
use super::format::Damage;

/// The version of the stored format. It rises whenever an older program could not read a segment.
pub const FORMAT_VERSION: u32 = 2;
/// `cair`, in the header's application ID.
const APPLICATION_ID: u32 = 0x6361_6972;
/// The values of the column `kind`.
const SETS: i64 = 0;
const CODE: i64 = 1;

/// The files beside a segment, by what they add to its name: its rollup, and SQLite's own.
pub const ROLLUP: &str = "-rollup";
const COMPANIONS: [&str; 4] = [ROLLUP, "-wal", "-shm", "-journal"];

/// Why a segment cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum SegmentError {
    /// Its bytes are wrong, and will stay so.
    #[error("{0}")]
    Damaged(String),
    /// A later version wrote it.
    #[error("it has format {0}, and this version reads up to {FORMAT_VERSION}")]
    Newer(u32),
    /// Trying again may help.
    #[error("{0}")]
    Unavailable(String),
}

impl From<Damage> for SegmentError {
    fn from(damage: Damage) -> Self {
        Self::Damaged(damage.to_string())
    }
}

impl From<io::Error> for SegmentError {
    fn from(error: io::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl From<rusqlite::Error> for SegmentError {
    fn from(error: rusqlite::Error) -> Self {
        // The statements are fixed, so a missing table or a value of the wrong type is damage too.
        match error.sqlite_error_code() {
            None
            | Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown) => {
                Self::Damaged(error.to_string())
            }
            Some(_) => Self::Unavailable(error.to_string()),
        }
    }
}

impl From<rusqlite::types::FromSqlError> for SegmentError {
    fn from(error: rusqlite::types::FromSqlError) -> Self {
        Self::Damaged(error.to_string())
    }
}

/// Checks the header without SQLite, which would recover and so change a newer format's file.
///
/// No connection to the file may be open: closing a descriptor drops this process's locks on it.
pub fn check_header(path: &Path) -> Result<(), SegmentError> {
    let mut header = [0; 72];
    match fs::File::open(path)?.read_exact_at(&mut header, 0) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {}
        read => read?,
    }
    let number = |at: usize| u32::from_be_bytes([0, 1, 2, 3].map(|byte| header[at + byte]));
    match (number(68), number(60)) {
        (APPLICATION_ID, 1..=FORMAT_VERSION) => Ok(()),
        (APPLICATION_ID, version) if version > FORMAT_VERSION => Err(SegmentError::Newer(version)),
        _ => Err(Damage("its header is not a segment's").into()),
    }
}

/// Folds the write-ahead log into the file, which can then be read on a full disk. It fails while
/// a query reads the segment.
pub fn seal(path: &Path) -> Result<(), SegmentError> {
    let connection = connect(path)?;
    connection.busy_timeout(Duration::ZERO)?;
    let mode: String =
        connection.query_row("PRAGMA journal_mode = DELETE", [], |row| row.get(0))?;
    if mode == "delete" { Ok(()) } else { Err(SegmentError::Unavailable("it is in use".into())) }
}

/// Where the rollup of the segment at `path` is.
pub fn rollup(path: &Path) -> PathBuf {
    companion(path, ROLLUP)
}

/// The segment's file, and those that may be beside it.
pub fn files(path: &Path) -> impl Iterator<Item = PathBuf> {
    [""].into_iter().chain(COMPANIONS).map(|end| companion(path, end))
}

/// The bytes in all of a segment's files.
pub fn size(path: &Path) -> u64 {
    files(path).filter_map(|file| file.metadata().ok()).map(|metadata| metadata.len()).sum()
}

/// Removes all of a segment's files.
pub fn remove(path: &Path) -> io::Result<()> {
    files(path).try_for_each(|file| match fs::remove_file(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    })
}

fn companion(path: &Path, end: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(end);
    name.into()
}

fn connect(path: &Path) -> Result<Connection, SegmentError> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE
        | OpenFlags::SQLITE_OPEN_NO_MUTEX
        | OpenFlags::SQLITE_OPEN_NOFOLLOW;
    let connection = Connection::open_with_flags(path, flags)?;
    // Rows are read or written once, in order, so a cache would only take memory.
    connection.execute_batch(
        "PRAGMA trusted_schema = OFF; PRAGMA cell_size_check = ON; PRAGMA cache_size = -256;
         PRAGMA temp_store = MEMORY;",
    )?;
    Ok(connection)
}
