//! Looks for debug data that is not in the profiled file itself.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    time::SystemTime,
};

use cairn_unwind_tables::{Cfi, Error, elf::Elf};

use super::link;

const DEBUG_DIRECTORY: &str = "/usr/lib/debug";

/// Opens a regular file by its absolute path inside one root.
pub type Opener<'a> = &'a dyn Fn(&Path) -> io::Result<File>;

/// Opens the downloaded debug file with a build ID, or else has it downloaded for a later search.
pub type Fetcher<'a> = &'a dyn Fn(&[u8]) -> Option<File>;

/// Where to look for a file's separate debug data.
#[derive(Clone, Copy)]
pub struct DebugSearch<'a> {
    /// The file's own path, inside its process's root.
    pub path: &'a Path,
    /// The only way in which a path that a profiled file suggests is opened: first inside the
    /// process's root, then inside the agent's.
    pub roots: &'a [Opener<'a>],
    /// Asked for what no root has, if the user turned it on.
    pub debuginfod: Option<Fetcher<'a>>,
}

/// Where a search has looked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DebugPlace {
    /// At a path, in the root with this index.
    InRoot(u8, Box<Path>),
    /// Among the downloads, for a build ID.
    Download(Box<[u8]>),
}

impl DebugPlace {
    /// Its bytes.
    pub fn memory(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::InRoot(_, path) => size_of_val(&**path),
                Self::Download(id) => id.len(),
            }
    }
}

/// The separate debug file of `file`, by build ID, by debuglink, or among finished downloads.
pub fn find_debug_file(file: &Elf, search: &DebugSearch<'_>) -> Option<Elf> {
    search.debug_file(file).map(|(_, debug_file)| debug_file)
}

/// The CFI of `file`, with the `.debug_frame` of its debug file if it has none of its own.
/// It is at most `limit` bytes. A debug file that is of no use costs only what it would have added.
pub fn read_cfi(file: &Elf, search: &DebugSearch<'_>, limit: u64) -> Result<Cfi, Error> {
    let lacks_its_own = file.section(".debug_frame").is_none();
    let debug_file = lacks_its_own.then(|| find_debug_file(file, search)).flatten();
    let with_both =
        debug_file.and_then(|debug_file| Cfi::read_within(file, Some(&debug_file), limit).ok());
    with_both.map_or_else(|| Cfi::read_within(file, None, limit), Ok)
}

/// Enough to open a file that passed its checks again, without a descriptor that pins its mount.
#[derive(PartialEq)]
pub(super) enum Bookmark {
    InRoot { path: PathBuf, stamp: (u64, SystemTime), build_id: Option<Vec<u8>> },
    Downloaded { id: Vec<u8> },
}

pub(super) type DebugFile = Option<(Bookmark, Elf)>;

impl DebugSearch<'_> {
    pub(super) fn debug_file(&self, file: &Elf) -> DebugFile {
        let id = file.build_id();
        let is_match = |candidate: &Elf| {
            id.as_ref().is_none_or(|id| candidate.build_id().is_none_or(|other| other == *id))
                && link::has_same_code(file, candidate)
        };
        let by_id = id.as_ref().and_then(|id| {
            self.first(&[by_id(id)], |candidate| link::has_id(candidate, id) && is_match(candidate))
        });
        let found = by_id.or_else(|| {
            let (name, checksum) = link::debuglink(file)?;
            self.first(&self.debuglink_paths(&name), |candidate| {
                is_match(candidate) && link::checksum(candidate) == Some(checksum)
            })
        });
        // Some packages have debug files with symbols only.
        if found.as_ref().is_some_and(|(_, found)| found.has_dwarf()) {
            return found;
        }
        id.as_ref().and_then(|id| self.download(id)).filter(|(_, file)| is_match(file)).or(found)
    }

    /// The supplement of `holder`, which is the file of `bookmark` or else the profiled one.
    pub(super) fn supplement(&self, holder: &Elf, bookmark: Option<&Bookmark>) -> DebugFile {
        let (path, id) = link::supplement(holder)?;
        let holder_path = match bookmark {
            Some(Bookmark::InRoot { path, .. }) => path,
            _ => self.path,
        };
        let paths = [holder_path.parent().unwrap_or(holder_path).join(path), by_id(&id)];
        self.first(&paths, |candidate| link::has_id(candidate, &id)).or_else(|| self.download(&id))
    }

    /// The files that may hold the split unit which the compiler wrote to `name` in `directory`:
    /// packages first, then single units. `bookmark` is that of the debug file, if there is one.
    pub(super) fn split_files(
        &self,
        bookmark: Option<&Bookmark>,
        directory: &Path,
        name: &Path,
    ) -> impl Iterator<Item = (Bookmark, Elf)> {
        let debug_file = match bookmark {
            Some(Bookmark::InRoot { path, .. }) => Some(path.clone()),
            _ => None,
        };
        let mirrored = self.path.strip_prefix("/").map(|it| Path::new(DEBUG_DIRECTORY).join(it));
        let packed = [Some(self.path.into()), debug_file, mirrored.ok()].into_iter().flatten();
        let mut paths: Vec<_> = packed.map(|path| path.with_added_extension("dwp")).collect();
        // The build may have been moved, or have been told to leave its directory out.
        let beside = self.path.parent().unwrap_or(self.path);
        let bare = name.file_name().unwrap_or_default();
        for path in [beside.join(directory).join(name), beside.join(name), beside.join(bare)] {
            if !paths.contains(&path) {
                paths.push(path);
            }
        }
        self.candidates(paths)
    }

    pub(super) fn reopen(&self, bookmark: &Bookmark) -> Option<Elf> {
        match bookmark {
            Bookmark::Downloaded { id } => Some(self.download(id)?.1),
            Bookmark::InRoot { path, stamp, build_id } => self.roots.iter().find_map(|root| {
                let (now, file) = open(*root, path)?;
                (now == *stamp && file.build_id() == *build_id).then_some(file)
            }),
        }
    }

    fn first(&self, paths: &[PathBuf], is_right: impl Fn(&Elf) -> bool) -> DebugFile {
        self.candidates(paths.into()).find(|(_, file)| is_right(file))
    }

    /// The ELF files at `paths` in the first root, and then those in the next.
    fn candidates(&self, paths: Vec<PathBuf>) -> impl Iterator<Item = (Bookmark, Elf)> {
        self.roots.iter().flat_map(move |root| {
            paths.clone().into_iter().filter(|path| path.is_absolute()).filter_map(|path| {
                let (stamp, file) = open(*root, &path)?;
                Some((Bookmark::InRoot { path, stamp, build_id: file.build_id() }, file))
            })
        })
    }

    fn download(&self, id: &[u8]) -> DebugFile {
        let file = Elf::open(self.debuginfod?(id)?).ok().filter(|file| link::has_id(file, id))?;
        Some((Bookmark::Downloaded { id: id.into() }, file))
    }

    /// The places that gdb tries, and the one from before `/lib` and `/bin` moved into `/usr`.
    fn debuglink_paths(&self, name: &Path) -> Vec<PathBuf> {
        let Some(directory) = self.path.parent() else { return Vec::new() };
        let mirrored =
            ["/", "/usr"].into_iter().filter_map(|prefix| directory.strip_prefix(prefix).ok());
        let mirrored = mirrored.map(|directory| Path::new(DEBUG_DIRECTORY).join(directory));
        let directories = [directory.into(), directory.join(".debug")].into_iter().chain(mirrored);
        directories.map(|directory| directory.join(name)).filter(|path| path != self.path).collect()
    }
}

impl Bookmark {
    pub fn memory(&self) -> usize {
        match self {
            Self::InRoot { path, build_id, .. } => {
                path.capacity() + build_id.as_ref().map_or(0, Vec::len)
            }
            Self::Downloaded { id } => id.len(),
        }
    }
}

fn by_id(id: &[u8]) -> PathBuf {
    let id = link::hex(id);
    format!("{DEBUG_DIRECTORY}/.build-id/{}/{}.debug", &id[..2], &id[2..]).into()
}

fn open(root: Opener, path: &Path) -> Option<((u64, SystemTime), Elf)> {
    let file = root(path).ok()?;
    let metadata = file.metadata().ok()?;
    Some(((metadata.len(), metadata.modified().ok()?), Elf::open(file).ok()?))
}
