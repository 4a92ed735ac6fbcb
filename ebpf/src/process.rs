//! What the kernel side knows of a process.

use bytemuck::{Pod, Zeroable};
use cairn_unwind_tables::mix;

use crate::{interpreted::ProcessInterpreter, mapping_set::MappingSet, record::RootId};

/// The most processes that are followed by descent, or walked in the kernel, at one time.
pub const MAX_PROCESSES: u32 = 32_768;

/// The places in the map of familiar programs, whose young processes do not wake the daemon.
pub const FAMILIAR_PROGRAMS: u32 = 1024;

/// The place there of a program, as [`LoadedProgram::in_root`] gives it.
#[inline(always)]
pub const fn familiar_place(program: u64) -> u32 {
    (program >> 32) as u32 % FAMILIAR_PROGRAMS
}

/// Which program a process runs, and where in its memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct LoadedProgram {
    /// A hash of the program's inode.
    pub key: u64,
    /// Where its code begins. It is zero until the end of the `exec`.
    pub code: u64,
    /// The address below which its libraries lie.
    pub libraries: u64,
}

impl LoadedProgram {
    /// A hash of the program and of `root`, where its libraries come from.
    #[inline(always)]
    pub fn in_root(&self, root: &RootId) -> u64 {
        mix(self.key, root.mount)
    }
}

/// Whether a process is sampled because of its ancestry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Follow(u32);

impl Follow {
    /// It is not.
    pub const NO: Self = Self(0);
    /// It is, and so are its children.
    pub const YES: Self = Self(1);
    /// It is not, but each of its children is from its `exec`.
    pub const COMMANDS: Self = Self(2);
    /// It is once it has called `exec`.
    pub const AFTER_EXEC: Self = Self(3);
}

/// Tells one address space from every other that has had the same pid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Identity {
    /// When the process started, in monotonic nanoseconds.
    pub start_time: u64,
    /// Rises with each `exec`.
    pub exec_count: u64,
}

/// An entry of the `PROCESSES` map, whose key is the pid in the initial namespace.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Process {
    /// Whom the entry is about. `set` holds only until the next `exec`.
    pub identity: Identity,
    /// Its mappings.
    pub set: MappingSet,
    /// The interpreter that it runs, if any. That too holds until the next `exec`.
    pub interpreter: ProcessInterpreter,
    /// The same of its engine.
    pub engine: ProcessInterpreter,
    /// Where the main thread's stack ends and its arguments begin.
    pub stack_top: u64,
    /// Whether it is sampled by descent.
    pub follow: Follow,
    /// Unused.
    pub padding: u32,
}
