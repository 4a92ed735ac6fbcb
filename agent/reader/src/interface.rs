//! What the daemon gives to the readers, and what it gets.

use std::{
    io,
    os::fd::{BorrowedFd, OwnedFd},
    path::Path,
    time::Duration,
};

use bytemuck::{Pod, Zeroable};
use cairn_objects::DebugPlace;
use cairn_profile::{Frame, Reason};
use cairn_runtimes::GeneratedName;

/// The memory of all readers together, in bytes.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct ReaderLimits {
    /// What requests in progress may take.
    pub work: u64,
    /// The symbol indices, DWARF and CFI that are kept. One file may take three fifths.
    pub names: u64,
    /// The perf maps that are kept.
    pub generated: u64,
}

impl ReaderLimits {
    /// Past this a reader is killed. It leaves room for what is reserved and never touched.
    pub(crate) fn hard_limit(self) -> u64 {
        [self.work, self.names, self.generated].into_iter().fold(16 << 20, u64::saturating_add)
    }

    /// The most bytes that one answer may take in the daemon.
    pub(crate) fn reply_limit(self) -> usize {
        self.work.clamp(4 << 20, 1 << 30) as usize
    }
}

/// Gives an `O_PATH` descriptor of the regular file at an absolute path.
pub type Locator<'a> = &'a dyn Fn(&Path) -> io::Result<OwnedFd>;

/// The same of the `.pdb` file beside the one that a process has mapped at an address.
pub type SymbolLocator<'a> = &'a dyn Fn(u64) -> Option<OwnedFd>;

/// A file that a process has mapped.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    /// The same exactly while the contents are.
    pub id: u64,
    /// An `O_PATH` descriptor of a regular file or a memfd.
    pub place: BorrowedFd<'a>,
    /// Its path inside its process's root.
    pub path: &'a Path,
    /// Where its debug files may be: inside that root, and then in the daemon's debug directory.
    pub roots: &'a [Locator<'a>],
}

/// Why there is no answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReadError {
    /// The file does not begin like an ELF file.
    #[error("not an ELF file")]
    NotElf,
    /// The file is malformed, too large or unreadable. The words are for the log.
    #[error("{1}")]
    Refused(Reason, String),
    /// The reader died, hung or could not start.
    #[error("its reader died, hung or could not start")]
    Lost,
}

/// The names of addresses in a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Named {
    /// For each address, outermost first. No list is empty.
    pub frames: Vec<Vec<Frame>>,
    /// Whether some debug data was not found, and so may yet be installed or downloaded.
    pub lacks_debug_data: bool,
    /// Whether earlier names may be poorer: debug data has appeared, or the reader has no memory of
    /// the file. Names that lacked no debug data never are.
    pub supersedes: bool,
    /// The places at which debug data was looked for, unless one had a file or they were many.
    pub missed: Option<Vec<DebugPlace>>,
}

/// The names of addresses in generated code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Generated {
    /// For each address.
    pub names: Vec<Option<GeneratedName>>,
    /// The CPU time that they took.
    pub took: Duration,
}
