//! Hands out descriptors of what other processes have mapped. After start-up, only this needs the
//! privilege to look into them.
//!
//! A profiled process chooses its paths. So each is resolved inside that process's root, and is
//! first opened with `O_PATH`, which has no effect on a device or a FIFO.

use std::{
    fs::{self, File},
    io,
    os::fd::{AsRawFd, OwnedFd},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError, Weak},
};

use bytemuck::Zeroable;
use cairn_ebpf::record::RootId;
use foldhash::HashMap;
use rustix::fs::{
    AtFlags, FileType, Mode, OFlags, ResolveFlags, Statx, StatxFlags, open, openat2, statx,
};

use super::{Region, maps};

const LOCATE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// A regular file that has been found, but not yet opened for reading.
pub(super) struct Found {
    place: OwnedFd,
    pub status: Statx,
}

impl Found {
    fn new(place: OwnedFd) -> io::Result<Self> {
        let status = status(&place)?;
        if FileType::from_raw_mode(status.stx_mode.into()) != FileType::RegularFile {
            return Err(io::Error::other("not a regular file"));
        }
        Ok(Self { place, status })
    }

    /// What `pid` has mapped over the start of `region` now. It works for a file with no path.
    pub fn mapped_by(pid: u32, region: &Region) -> io::Result<Self> {
        let link = |directory: &Path, region: &Region| {
            let name = format!("map_files/{:x}-{:x}", region.addresses.start, region.addresses.end);
            open(directory.join(name), LOCATE, Mode::empty())
        };
        let mut error = io::ErrorKind::NotFound.into();
        for directory in maps::task_directories(pid) {
            match link(&directory, region) {
                Ok(place) => return Self::new(place),
                Err(errno) => error = errno.into(),
            }
        }
        Err(error)
    }

    /// The path that it has now, from the daemon's root or else from that of its mount namespace.
    pub fn path(&self) -> io::Result<PathBuf> {
        fs::read_link(self.link())
    }

    pub fn open(&self) -> io::Result<File> {
        // Without `O_NONBLOCK`, an open waits for the holder of a lease.
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
        Ok(open(self.link(), flags, Mode::empty())?.into())
    }

    fn link(&self) -> String {
        format!("/proc/self/fd/{}", self.place.as_raw_fd())
    }
}

/// What the kernel has cached of a file. Asking its file system could wait on a server.
pub(super) fn status(file: impl rustix::fd::AsFd) -> io::Result<Statx> {
    let wanted = StatxFlags::BASIC_STATS | StatxFlags::MNT_ID;
    Ok(statx(file, "", AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC, wanted)?)
}

/// A process's root directory. Holding it keeps its files within reach after the process has gone,
/// and keeps its file system mounted, so it is let go when no address space has it.
#[derive(Debug)]
pub struct Root {
    directory: OwnedFd,
    id: RootId,
}

impl Root {
    /// The root of this process.
    pub fn own() -> io::Result<Self> {
        Self::open(Path::new("/"))
    }

    fn open(path: &Path) -> io::Result<Self> {
        let directory = open(path, LOCATE | OFlags::DIRECTORY, Mode::empty())?;
        let status = status(&directory)?;
        Ok(Self { directory, id: RootId { mount: status.stx_mnt_id, inode: status.stx_ino } })
    }

    /// What the kernel knows it by.
    pub fn id(&self) -> RootId {
        self.id
    }

    /// Opens the regular file at `path`. No symbolic link or `..` leads out of this root.
    pub fn open_file(&self, path: &Path) -> io::Result<File> {
        self.find(path)?.open()
    }

    pub(super) fn find(&self, path: &Path) -> io::Result<Found> {
        let confined = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        Found::new(openat2(&self.directory, path, LOCATE, Mode::empty(), confined)?)
    }
}

/// The roots that are held, so that one process's serves all that share it.
pub struct Roots {
    own: Arc<Root>,
    others: Mutex<HashMap<RootId, Weak<Root>>>,
}

impl Roots {
    /// Holds only the daemon's own root.
    pub fn new() -> io::Result<Self> {
        Ok(Self { own: Arc::new(Root::own()?), others: Mutex::default() })
    }

    /// The daemon's own root.
    pub fn own(&self) -> &Root {
        &self.own
    }

    /// The root that the kernel reported as `id` for `pid`, if it is held or `pid` still has it.
    /// With no report, it is the root that `pid` has now.
    pub fn get(&self, id: RootId, pid: u32) -> Option<Arc<Root>> {
        let others = || self.others.lock().unwrap_or_else(PoisonError::into_inner);
        if id == self.own.id {
            return Some(self.own.clone());
        }
        if let Some(held) = others().get(&id).and_then(Weak::upgrade) {
            return Some(held);
        }
        let root = maps::task_directories(pid).find_map(|task| Root::open(&task.join("root")).ok());
        let root = Arc::new(root.filter(|root| id == RootId::zeroed() || root.id == id)?);
        let mut others = others();
        others.retain(|_, root| root.strong_count() > 0);
        others.insert(root.id, Arc::downgrade(&root));
        Some(root)
    }
}
