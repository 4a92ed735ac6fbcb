//! Why a file could not be used.

/// Why a file, or a part of it, could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The system refused a read.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// The file does not begin like an ELF file.
    #[error("not an ELF file")]
    NotElf,
    /// The file is ELF, but not 64-bit x86.
    #[error("not an x86_64 ELF file")]
    WrongMachine,
    /// The named part reaches past the end of the file.
    #[error("the file is truncated in its {0}")]
    Truncated(&'static str),
    /// The named part makes no sense.
    #[error("malformed {0}")]
    Malformed(&'static str),
    /// The named quantity is past a limit.
    #[error("{what} exceeds the limit of {limit}")]
    TooLarge {
        /// What was counted.
        what: &'static str,
        /// The most that is accepted.
        limit: u64,
    },
}
