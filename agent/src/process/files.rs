//! Finds the file behind a region, and makes sure that it is that file.

use std::{
    fmt,
    fs::File,
    io,
    os::unix::fs::FileExt,
    path::PathBuf,
    sync::{Arc, LazyLock, Mutex, PoisonError, Weak},
    time::{Duration, SystemTime},
};

use cairn_unwind_tables::{Error, FileAddress, elf::Elf};
use foldhash::HashMap;
use rustix::fs::{Statx, StatxTimestamp};

use super::{
    Backing, Region, Root, Snapshot,
    open::{self, Found},
};
use crate::{
    clock::Time,
    profile::{Module, Reason},
};

/// Tells one state of one file from any other. What was read of a file is kept under this.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct FileKey {
    /// The device of its file system.
    pub device: u64,
    inode: u64,
    size: u64,
    modified: (i64, u32),
    changed: (i64, u32),
}

impl From<&Statx> for FileKey {
    fn from(status: &Statx) -> Self {
        Self {
            device: rustix::fs::makedev(status.stx_dev_major, status.stx_dev_minor),
            inode: status.stx_ino,
            size: status.stx_size,
            modified: (status.stx_mtime.tv_sec, status.stx_mtime.tv_nsec),
            changed: (status.stx_ctime.tv_sec, status.stx_ctime.tv_nsec),
        }
    }
}

/// An open ELF file. It is closed when no remembered mapping has it.
pub struct MappedFile {
    /// What it was when it was opened.
    pub key: FileKey,
    /// Its headers, and its bytes.
    pub elf: Elf,
    /// Its path for the first process that mapped it.
    pub path: PathBuf,
    /// Its name and build ID.
    pub module: Arc<Module>,
    descriptor: Option<Arc<File>>,
}

impl MappedFile {
    fn new(key: FileKey, elf: Elf, backing: &Backing, descriptor: Option<Arc<File>>) -> Arc<Self> {
        let path = backing.path().to_owned();
        let module = Module {
            name: path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            build_id: elf.build_id().iter().flatten().map(|byte| format!("{byte:02x}")).collect(),
        };
        Arc::new(Self { key, elf, path, module: Arc::new(module), descriptor })
    }

    /// Whether it has been written since it was opened, so that what was read may be another's.
    pub fn is_rewritten(&self) -> bool {
        let status = self.descriptor.as_ref().and_then(|file| open::status(file).ok());
        let now = status.map_or(self.key, |status| FileKey::from(&status));
        (now.size, now.modified) != (self.key.size, self.key.modified)
    }

    /// What to subtract from an address in `region` to get the address in this file.
    fn bias(&self, region: &Region) -> Option<u64> {
        let (offset, length) = (region.offset, region.addresses.end - region.addresses.start);
        let overlapping = self.elf.loaded_segments().filter(|segment| {
            segment.offset < offset.saturating_add(length)
                && offset < segment.offset + segment.file_size
        });
        // Segments can share a page of the file. The loader maps each from its first page to its
        // last, and a fixed-position executable at its own addresses.
        let candidates = overlapping.map(|segment| {
            let bias = region.addresses.start.wrapping_sub(offset);
            let bias = bias.wrapping_add(segment.offset).wrapping_sub(segment.address.0);
            let first = segment.offset & !0xfff;
            let pages = (segment.offset + segment.file_size).next_multiple_of(0x1000) - first;
            ((!segment.executable, bias != 0, first != offset, pages != length), bias)
        });
        candidates.min_by_key(|(misfit, _)| *misfit).map(|(_, bias)| bias)
    }
}

impl fmt::Debug for MappedFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.fmt(f)
    }
}

/// What is in a region.
#[derive(Clone, Debug)]
pub enum Contents {
    /// It has not been looked at.
    Unopened,
    /// Code that is not from an ELF file.
    Raw,
    /// Part of an ELF file.
    Elf {
        /// The file.
        file: Arc<MappedFile>,
        /// The address in the process minus the address in the file.
        bias: u64,
    },
    /// A file that could not be used.
    Failed {
        /// Why not.
        reason: Reason,
        /// When it was tried.
        at: Time,
    },
}

impl Contents {
    /// The file, and where it has the process's `address`.
    pub fn locate(&self, address: u64) -> Option<(&Arc<MappedFile>, FileAddress)> {
        let Self::Elf { file, bias } = self else { return None };
        Some((file, FileAddress(address.wrapping_sub(*bias))))
    }
}

/// Every 64-bit process has the same vDSO as the daemon.
static VDSO: LazyLock<Option<Arc<MappedFile>>> = LazyLock::new(|| {
    let regions = Snapshot::read(std::process::id()).ok()?.regions;
    let addresses = &regions.iter().find(|region| region.backing == Backing::Vdso)?.addresses;
    let mut image = vec![0; (addresses.end - addresses.start) as usize];
    File::open("/proc/self/mem").ok()?.read_exact_at(&mut image, addresses.start).ok()?;
    Some(MappedFile::new(FileKey::default(), Elf::open(image).ok()?, &Backing::Vdso, None))
});

/// The files that are open, so that each is open once however many processes map it.
#[derive(Default)]
pub struct Files(Mutex<HashMap<FileKey, Weak<MappedFile>>>);

impl Files {
    /// Opens what `pid` was `seen` to have in `region`. This can wait on a file system.
    pub fn open(&self, pid: u32, root: Option<&Root>, region: &Region, seen: Time) -> Contents {
        let opened = match region.backing {
            Backing::Anonymous => return Contents::Raw,
            Backing::Vdso => VDSO.clone().ok_or(Error::Malformed("vDSO")),
            Backing::File { inode, .. } => self.open_file(pid, root, region, inode, seen),
        };
        match opened {
            Ok(file) => {
                file.bias(region).map_or(Contents::Raw, |bias| Contents::Elf { file, bias })
            }
            Err(Error::NotElf) => Contents::Raw,
            Err(error) => {
                tracing::debug!(pid, "cannot use {:?}: {error}", region.backing.path());
                Contents::Failed { reason: reason_for(&error), at: Time::now() }
            }
        }
    }

    /// Drops the entries of closed files.
    pub fn sweep(&self) {
        self.lock().retain(|_, file| file.strong_count() > 0);
    }

    fn open_file(
        &self,
        pid: u32,
        root: Option<&Root>,
        region: &Region,
        inode: u64,
        seen: Time,
    ) -> Result<Arc<MappedFile>, Error> {
        let path = region.backing.path();
        // overlayfs may put a layer's number in the high bits, and keeps the old number of a file
        // that it has copied up.
        let same_inode = |found: &Found| found.status.stx_ino as u32 == inode as u32;
        let same_path = |found: &Found| found.path().is_ok_and(|now| now == path);
        let mapped = Found::mapped_by(pid, region).ok().filter(|f| same_inode(f) || same_path(f));
        // Inode numbers are reused at once, so a file's times must show that it is not newer than
        // the mapping. One that is still mapped may have been unlinked, which changes its ctime.
        let (written, found) = match mapped {
            Some(found) => (found.status.stx_mtime, found),
            None => {
                let found = root.ok_or(io::Error::other("its process is gone"))?.find(path)?;
                if !same_inode(&found) {
                    return Err(io::Error::other("another file has its path").into());
                }
                (found.status.stx_ctime, found)
            }
        };
        let key = FileKey::from(&found.status);
        let known = self.lock().get(&key).and_then(Weak::upgrade);
        let file = match known {
            Some(file) => file,
            None => {
                let descriptor = Arc::new(found.open()?);
                let elf = Elf::open(descriptor.clone())?;
                let file = MappedFile::new(key, elf, &region.backing, Some(descriptor));
                self.lock().insert(key, Arc::downgrade(&file));
                file
            }
        };
        if (seen.on_wall_clock()..=SystemTime::now()).contains(&system_time(written)) {
            return Err(io::Error::other("it has been written since it was mapped").into());
        }
        Ok(file)
    }

    fn lock(&self) -> std::sync::MutexGuard<'_, HashMap<FileKey, Weak<MappedFile>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn system_time(stamp: StatxTimestamp) -> SystemTime {
    let since_epoch = Duration::new(stamp.tv_sec.clamp(0, 1 << 40) as u64, stamp.tv_nsec);
    SystemTime::UNIX_EPOCH + since_epoch
}

/// How a stack that needs a file is marked, when reading the file gave `error`.
pub fn reason_for(error: &Error) -> Reason {
    match error {
        Error::Io(_) => Reason::UnreadableFile,
        _ => Reason::MalformedFile,
    }
}
