//! Where debug data that is not in the profiled file itself may be.

use std::{fs::File, io, path::Path};

/// Opens a regular file by its absolute path inside one root.
pub type Opener<'a> = &'a dyn Fn(&Path) -> io::Result<File>;

/// Where to look for a file's separate debug data.
#[derive(Clone, Copy)]
pub struct DebugSearch<'a> {
    /// The file's own path, inside its process's root.
    pub path: &'a Path,
    /// The only way in which a path that a profiled file suggests is opened: first inside the
    /// process's root, then inside the agent's.
    pub roots: &'a [Opener<'a>],
}
