//! Executable ranges of a process, as the kernel reports them.

use std::{
    ffi::OsStr,
    ops::Range,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use cairn_runtimes::RUNTIMES;

use crate::time::Time;

/// What is behind a mapping, as the kernel names it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Backing {
    /// A file, which may have been deleted, or never have had a path.
    File {
        /// The device of its file system. On overlayfs this is not the one that `stat` gives.
        device: u64,
        /// Its inode number.
        inode: u64,
        /// Its path when it was mapped.
        path: PathBuf,
    },
    /// The kernel's own shared object.
    Vdso,
    /// No file.
    Anonymous,
}

impl Backing {
    /// From the fields of a side-band record or of a line of `/proc/PID/maps`.
    pub fn new(device: u64, inode: u64, name: &[u8]) -> Self {
        let name = name.strip_suffix(b" (deleted)").unwrap_or(name);
        match name {
            b"[vdso]" if inode == 0 => Self::Vdso,
            // Shared and huge anonymous memory has an inode, in a file system of the kernel's own.
            b"/anon_hugepage" | b"/dev/zero" => Self::Anonymous,
            // .NET writes its code through a second mapping of this, so the file always seems new.
            b"/memfd:doublemapper" => Self::Anonymous,
            _ if inode == 0 => Self::Anonymous,
            _ => Self::File { device, inode, path: OsStr::from_bytes(name).into() },
        }
    }

    /// Makes its path count from `root`, if it lies below that.
    pub fn move_into(&mut self, root: &Path) {
        if let Self::File { path, .. } = self
            && let Ok(inside) = path.strip_prefix(root)
        {
            *path = Path::new("/").join(inside);
        }
    }

    /// The path, or what stands for it.
    pub fn path(&self) -> &Path {
        match self {
            Self::File { path, .. } => path,
            Self::Vdso => Path::new("[vdso]"),
            Self::Anonymous => Path::new("[anonymous]"),
        }
    }

    /// The device, or zero.
    pub fn device(&self) -> u64 {
        if let Self::File { device, .. } = self { *device } else { 0 }
    }
}

/// An executable range of a process, as the kernel reported it once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    /// Its addresses.
    pub addresses: Range<u64>,
    /// The offset in the file of its first address.
    pub offset: u64,
    /// What is behind it.
    pub backing: Backing,
    /// Only a `former` region can be anything else.
    pub executable: bool,
    /// Whether it was reported as writable too.
    pub writable: bool,
    /// A region of the file that this one has taken the place of, and so may be a copy of.
    pub former: Option<Box<Region>>,
}

impl Region {
    /// An executable region.
    pub fn new(addresses: Range<u64>, offset: u64, backing: Backing) -> Self {
        Self { addresses, offset, backing, executable: true, writable: false, former: None }
    }

    /// Whether it is memory of no file, and no copy of one.
    pub(super) fn is_generated(&self) -> bool {
        self.backing == Backing::Anonymous && self.former.is_none()
    }

    /// Whether its file is one that lives only in memory.
    fn is_memfd(&self) -> bool {
        self.backing.path().as_os_str().as_bytes().starts_with(b"/memfd:")
    }

    /// Whether its file is of a kind that usually has generated code: a memfd, or an assembly of .NET's.
    pub fn is_seldom_elf(&self) -> bool {
        self.is_memfd() || self.backing.path().as_os_str().as_bytes().ends_with(b".dll")
    }

    /// The last part of its path.
    pub(super) fn name(&self) -> &[u8] {
        self.backing.path().file_name().unwrap_or_default().as_bytes()
    }

    /// Whether its file has a name that those of an interpreter usually have.
    pub(super) fn may_be_an_interpreter(&self) -> bool {
        let mut starts = RUNTIMES.iter().filter_map(|it| it.chain()).flat_map(|it| it.files);
        starts.any(|start| self.name().starts_with(start.as_bytes()))
    }

    /// Whether it has no file, or one of those that programs copy their text to.
    pub fn may_be_a_copy(&self) -> bool {
        let name = self.backing.path().as_os_str().as_bytes();
        let is_scratch = self.is_memfd() || name.windows(4).any(|part| part == b"huge");
        self.backing == Backing::Anonymous || (is_scratch && self.offset == 0)
    }

    /// Notes that it lies where `other` suggests that a file was.
    pub fn succeed(&mut self, other: &Self) {
        let other = other
            .former
            .as_deref()
            .filter(|_| other.backing == Backing::Anonymous)
            .unwrap_or(other);
        if self.former.is_none()
            && matches!(other.backing, Backing::File { .. })
            && !other.is_seldom_elf()
            && other.backing != self.backing
        {
            self.former = Some(Box::new(Self { former: None, ..other.clone() }));
        }
    }

    /// The bytes that it takes in a history.
    pub fn memory(&self) -> usize {
        let former = self.former.as_ref().map_or(0, |former| former.memory());
        size_of::<Self>() + 128 + self.backing.path().as_os_str().len() + former
    }

    /// The offset in the file of `address`.
    pub fn offset_of(&self, address: u64) -> u64 {
        address.wrapping_sub(self.addresses.start).wrapping_add(self.offset)
    }

    /// Whether both show the same bytes wherever they overlap, as far as their names tell.
    pub fn agrees_with(&self, other: &Self) -> bool {
        match (&self.backing, &other.backing) {
            (Backing::File { inode: a, .. }, Backing::File { inode: b, .. }) => {
                // overlayfs may put a layer's number in the high bits of only one.
                *a as u32 == *b as u32 && self.offset_of(0) == other.offset_of(0)
            }
            (a, b) => a == b,
        }
    }
}

/// A region, with what it takes to tell its file from a later one.
#[derive(Clone, Debug)]
pub struct RegionReport {
    /// What the kernel reported.
    pub region: Arc<Region>,
    /// When it did.
    pub seen: Time,
    /// Whether something has been mapped over it since.
    pub is_replaced: bool,
}

impl RegionReport {
    /// The same of the region that this one has taken the place of.
    pub fn former(&self) -> Option<Self> {
        Some(Self { region: Arc::new(self.region.former.as_deref()?.clone()), ..*self })
    }
}

/// Those among `regions`, which were `seen` then, that by their names may hold an interpreter.
pub fn likely_interpreters(regions: Vec<Region>, seen: Time) -> Vec<RegionReport> {
    let likely = regions.into_iter().filter(Region::may_be_an_interpreter).take(4);
    likely.map(|region| RegionReport { region: region.into(), seen, is_replaced: false }).collect()
}

/// The executable regions of a process, read from `/proc` while it ran on.
#[derive(Debug)]
pub struct Snapshot {
    /// When the reading began and ended.
    pub time: Range<Time>,
    /// By address.
    pub regions: Vec<Region>,
    /// Its shared anonymous memory that is not executable. PHP's JIT makes all its code so to add to it.
    pub shared: Vec<Range<u64>>,
    /// The path of the process's executable.
    pub executable: Option<PathBuf>,
}
