//! The data directory: its lock, and the names of the files in it.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
    sync::Mutex,
    time::SystemTime,
};

use anyhow::{anyhow, bail};
use rustix::fs::{Access, StatVfsMountFlags, access, statvfs};

use super::{lock::lock, segment};

const SEGMENTS: &str = "segments";
const DAMAGED: &str = "damaged";
const EXTENSION: &str = "sqlite";
/// That of a damaged write-ahead log whose segment is still in use.
const LOG_EXTENSION: &str = "wal";

/// A data directory that no other agent uses.
pub(super) struct DataDirectory {
    path: PathBuf,
    /// None while the path leads to a directory that this store has not locked.
    lock: Mutex<Option<Lock>>,
}

/// Keeps other agents out of one directory, wherever that is moved.
struct Lock(File);

/// The size of a file system, and how much of it is free, in bytes.
#[derive(Clone, Copy)]
pub(super) struct Disk {
    pub size: u64,
    pub free: u64,
}

impl DataDirectory {
    /// Makes the directory if need be, and locks it. The lock ends with the process.
    pub fn lock(path: &Path) -> anyhow::Result<Self> {
        let refuse = |error: io::Error| {
            let path = path.display();
            anyhow!(
                "cannot keep data in {path}: {error}. Give a directory that this user can write to with --data-dir"
            )
        };
        make(path).map_err(refuse)?;
        let real = path.canonicalize().map_err(refuse)?;
        access(&real, Access::WRITE_OK).map_err(|errno| refuse(errno.into()))?;
        match Lock::take(&real) {
            Ok(lock) => Ok(Self { path: real, lock: Some(lock).into() }),
            Err(TryLockError::Error(error)) => Err(refuse(error)),
            Err(TryLockError::WouldBlock) => bail!(
                "cannot keep data in {}: another agent uses it. Stop that one, or give another --data-dir",
                path.display()
            ),
        }
    }

    /// Whether the path still leads to the directory that is locked. If not, the lock is let go.
    pub fn is_held(&self) -> io::Result<bool> {
        let found = match self.path.metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            found => Some(found?),
        };
        // A mount goes on showing a directory that has been removed.
        let found = found.filter(|it| it.nlink() > 0);
        let identity = |it: fs::Metadata| (it.dev(), it.ino());
        let mut held = lock(&self.lock);
        if held.as_ref().map(|it| it.0.metadata()).transpose()?.map(identity) != found.map(identity)
        {
            *held = None;
        }
        Ok(held.is_some())
    }

    /// Makes the directory again if need be, and locks it. It stays locked only if `read` succeeds.
    ///
    /// If it was mounted for the agent, as by systemd or a kubelet, only they can bring it back. The
    /// error is then [`io::ErrorKind::ReadOnlyFilesystem`].
    pub fn take_again<T>(&self, read: impl FnOnce(&Self) -> io::Result<T>) -> io::Result<T> {
        make(&self.path)?;
        let is_read_only = statvfs(&self.path)?.f_flag.contains(StatVfsMountFlags::RDONLY);
        if is_read_only || self.path.metadata()?.nlink() == 0 {
            return Err(io::ErrorKind::ReadOnlyFilesystem.into());
        }
        let taken = Lock::take(&self.path).map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::other("another agent uses it"),
            TryLockError::Error(error) => error,
        })?;
        read(self).inspect(|_| *lock(&self.lock) = Some(taken))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The segments, in the order in which they were made. Drafts that a kill left are removed, and so
    /// are the rollups of segments that have gone.
    pub fn segments(&self) -> io::Result<Vec<PathBuf>> {
        self.list(SEGMENTS, "new")?.iter().try_for_each(|draft| segment::remove(draft))?;
        let mut rollups = self.list(SEGMENTS, &format!("{EXTENSION}{}", segment::ROLLUP))?;
        rollups.retain(|rollup| !rollup.with_extension(EXTENSION).exists());
        rollups.into_iter().try_for_each(fs::remove_file)?;
        self.list(SEGMENTS, EXTENSION)
    }

    /// The segments and logs that have been set aside.
    pub fn damaged(&self) -> io::Result<Vec<PathBuf>> {
        Ok([self.list(DAMAGED, EXTENSION)?, self.list(DAMAGED, LOG_EXTENSION)?].concat())
    }

    /// The path for a segment with this number that starts at `start`.
    pub fn new_segment(&self, number: u64, start: SystemTime) -> io::Result<PathBuf> {
        let folder = self.path.join(SEGMENTS);
        make(&folder)?;
        let start = jiff::Timestamp::try_from(start).unwrap_or_default().strftime("%Y%m%dT%H%M%SZ");
        Ok(folder.join(format!("{number:08}-{start}.{EXTENSION}")))
    }

    /// Moves all of a segment's files out of the way, and returns its new path.
    pub fn set_aside(&self, path: &Path) -> io::Result<PathBuf> {
        let folder = self.path.join(DAMAGED);
        make(&folder)?;
        let mut aside = folder.join(path.file_name().unwrap_or_default());
        while aside.exists() {
            aside.set_extension(format!("again.{EXTENSION}"));
        }
        let pairs = segment::files(path).zip(segment::files(&aside));
        pairs.filter(|(from, _)| from.exists()).try_for_each(|(from, to)| fs::rename(from, to))?;
        Ok(aside.clone())
    }

    /// Keeps a copy of a write-ahead log, which recovery will remove, and returns its path.
    pub fn copy_aside(&self, log: &Path) -> io::Result<PathBuf> {
        let folder = self.path.join(DAMAGED);
        make(&folder)?;
        let aside = folder.join(log.file_name().unwrap_or_default()).with_extension(LOG_EXTENSION);
        fs::copy(log, &aside).map(|_| aside)
    }

    pub fn disk(&self) -> io::Result<Disk> {
        let disk = statvfs(&self.path)?;
        let [size, free] =
            [disk.f_blocks, disk.f_bavail].map(|it| it.saturating_mul(disk.f_frsize));
        // Some file systems have no size to tell.
        Ok(Disk { size, free: if size == 0 { u64::MAX / 2 } else { free } })
    }

    fn list(&self, folder: &str, extension: &str) -> io::Result<Vec<PathBuf>> {
        let entries = match fs::read_dir(self.path.join(folder)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let mut paths = Vec::new();
        for entry in entries {
            let entry = entry?;
            let path = entry.path();
            let is_ours =
                number(&path).is_some() && path.extension().is_some_and(|it| it == extension);
            if is_ours && entry.file_type()?.is_file() {
                paths.push(path);
            }
        }
        paths.sort_by_key(|path| number(path));
        Ok(paths)
    }
}

impl Lock {
    fn take(path: &Path) -> Result<Self, TryLockError> {
        let directory = File::open(path).map_err(TryLockError::Error)?;
        directory.try_lock().map(|()| Self(directory))
    }
}

impl Drop for Lock {
    /// Closing would not do while a child that another thread has forked shares the descriptor.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

/// The number that a segment's name begins with.
pub(super) fn number(path: &Path) -> Option<u64> {
    path.file_name()?.to_str()?.split_once('-')?.0.parse().ok()
}

fn make(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o750).create(path)
}
