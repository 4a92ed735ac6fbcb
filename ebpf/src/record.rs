//! What the sampling programs write to the ring.
//!
//! A sample is one record: a [`SampleRecord`] and its frames. If its walk is deferred, a [`Deferral`] and
//! some [`Page`]s come before it. Records of other CPUs may lie in between. A [`CgroupPath`] comes
//! before the first sample that refers to it, and the records of [`interpreted`](crate::interpreted)
//! and [`Notes`] before theirs.

use bytemuck::{Pod, Zeroable};
pub use cairn_unwind_tables::PAGE_BYTES;
use cairn_unwind_tables::{Pc, Registers, engines::Note, register};

pub use crate::header::{Header, Source};
use crate::process::{Follow, Identity, LoadedProgram};

/// The most pages copied from rsp up for a deferred walk: 128 KiB, wherever in a page they begin.
pub const MAX_COPIED_PAGES: u64 = (128 << 10) / PAGE_BYTES + 1;
/// The bytes copied from the far end of the thread's own stack, if those pages do not reach it.
/// Thread-local storage comes first there.
pub const FAR_BYTES: u64 = 64 << 10;
/// The most kernel frames in a sample.
pub const MAX_KERNEL_FRAMES: usize = 127;

/// The most bytes in the path of a cgroup. Of a longer one, the outer part is left out.
pub const MAX_CGROUP_PATH_BYTES: u64 = 2048;
/// A cgroup's key changes every 2^33 nanoseconds, about 9 s, so the daemon can forget old ones.
pub const CGROUP_EPOCH_BITS: u32 = 33;

/// How the walk in the kernel ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct End(pub u32);

impl End {
    /// It has not ended. No record says this.
    pub const WALKING: Self = Self(0);
    /// The last frame is a root, or the task has no user context.
    pub const ROOT: Self = Self(1);
    /// There are more frames than a sample holds.
    pub const DEPTH_LIMIT: Self = Self(2);
    /// A page of the stack is not in memory.
    pub const UNREADABLE: Self = Self(3);
    /// The last frame has no CFI, and neither its code nor rbp shows its caller.
    pub const NO_CFI: Self = Self(4);
    /// A step without a table gave the last frame, which lies in no span and so is no frame.
    pub const STRAY_GUESS: Self = Self(5);
    /// The last frame's CFI makes no sense.
    pub const BAD_CFI: Self = Self(6);
    /// The last frame's file is of no use.
    pub const UNUSABLE_FILE: Self = Self(7);
    /// The task runs 32-bit code.
    pub const ABI_32_BIT: Self = Self(8);
    /// The daemon can go on, from the records before this one.
    pub const DEFERRED: Self = Self(9);
    /// The daemon could have gone on, but the ring had no room for a copy of the stack.
    pub const OVER_BUDGET: Self = Self(10);
}

/// Tells one process's root directory from another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct RootId {
    /// The ID of its mount.
    pub mount: u64,
    /// Its inode number.
    pub inode: u64,
}

/// What a sample's thread was doing, or which pages it has touched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Cause(pub u16);

impl Cause {
    /// A sleep that a signal would end.
    pub const SLEEPING: Self = Self(0);
    /// One that it would not.
    pub const BLOCKED: Self = Self(1);
    /// One of those that the kernel counts as a wait for I/O.
    pub const BLOCKED_ON_IO: Self = Self(2);
    /// Pages of a file. These three are numbered as the kernel's counters of resident pages are.
    pub const FILE_PAGES: Self = Self(0);
    /// Anonymous pages.
    pub const ANONYMOUS_PAGES: Self = Self(1);
    /// Pages of shared memory.
    pub const SHARED_PAGES: Self = Self(3);
}

/// Growth is sampled once in two to the power of this many pages.
pub const GROWTH_PAGE_BITS: u32 = 4;

/// What a sample stands for, in periods of its source.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Measure {
    /// Those of `cause`.
    pub periods: u32,
    /// Those after a sleep, or without one, in which the thread waited for a CPU.
    pub runnable: u32,
    /// The thread, in the initial PID namespace, if its wait goes on.
    pub thread: u32,
    /// See [`Cause`].
    pub cause: Cause,
    /// Whether the thread's cgroup was held to its quota meanwhile.
    pub is_throttled: u16,
    /// For a wait, the nanoseconds in which the periods lie. For growth, the process's resident pages.
    pub extent: u64,
}

impl Measure {
    /// All of its periods.
    #[inline(always)]
    pub const fn count(&self) -> u64 {
        self.periods as u64 + self.runnable as u64
    }
}

/// One sample. Its user frames follow it, innermost first, and then its kernel frames likewise.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct SampleRecord {
    /// See [`Header`].
    pub header: Header,
    /// Monotonic nanoseconds.
    pub time: u64,
    /// What it stands for. With no periods, it only shows the daemon what the kernel lacks.
    pub measure: Measure,
    /// Which address space of `pid` it was.
    pub identity: Identity,
    /// The `as_of` of the mapping set that it was walked with, or zero.
    pub set_as_of: u64,
    /// The process, in the daemon's PID namespace.
    pub pid: u32,
    /// The process, in the initial PID namespace.
    pub global_pid: u32,
    /// The thread, in the daemon's PID namespace.
    pub tid: u64,
    /// How the walk ended.
    pub end: End,
    /// Whether the process is sampled by descent.
    pub follow: Follow,
    /// The number of user frames.
    pub user_frames: u32,
    /// The number of kernel frames.
    pub kernel_frames: u32,
    /// The real user ID, in the initial namespace.
    pub user: u64,
    /// The key of its [`CgroupPath`].
    pub cgroup: u64,
    /// The name of the process.
    pub comm: [u8; 16],
    /// The name of the thread.
    pub thread: [u8; 16],
    /// Where the main thread's stack ends.
    pub stack_top: u64,
    /// How many of its pages are executable and not writable, if there are user frames.
    pub executable_pages: u64,
    /// The process's root, if the walk is deferred or there is no user context; else zero.
    pub root: RootId,
    /// Its program, if the walk is deferred or over budget.
    pub program: LoadedProgram,
}

/// Whether a zero return address, found near `rsp` in the frame with this number from one, marks a
/// root.
///
/// Libraries that make stacks of their own end them so. But the main thread's stack ends at the
/// entry point, and an innermost frame may be assembly that has pushed what its CFI does not know.
#[inline(always)]
pub const fn zero_is_root(frame: u32, rsp: u64, stack_top: u64) -> bool {
    frame > 1 && !matches!(stack_top.wrapping_sub(rsp), 64..0x80_0000)
}

/// The path of a cgroup. The record ends after its last name.
#[repr(C)]
pub struct CgroupPath {
    /// See [`Header`].
    pub header: Header,
    /// What samples call it.
    pub key: u64,
    /// What the map of excluded cgroups calls it.
    pub number: u64,
    /// Innermost first, each followed by a zero byte.
    pub names: [u8; MAX_CGROUP_PATH_BYTES as usize + 256],
}

/// The most notes in one record.
pub const MAX_NOTES: usize = 64;

/// What a sample's frames in an engine were running, innermost first. The record ends after its last
/// note, and a deep stack has several.
#[repr(C)]
pub struct Notes {
    /// See [`Header`].
    pub header: Header,
    /// The time of its sample.
    pub time: u64,
    /// A frame may have two, of which the first that can be read holds.
    pub notes: [Note; MAX_NOTES],
}

/// Where a deferred walk begins.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Deferral {
    /// See [`Header`].
    pub header: Header,
    /// The pc of the top frame.
    pub pc: Pc,
    /// The registers of the top frame, by DWARF number.
    pub registers: [u64; register::COUNT],
    /// The frame at which the kernel stopped.
    pub stopped_at: Registers,
    /// Whether the copy begins at `stopped_at`, because the top frame is too far from it.
    pub resumes: u64,
    /// What the thread's local storage counts from.
    pub thread_pointer: u64,
}

/// Part of a page of a stack.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Page {
    /// See [`Header`].
    pub header: Header,
    /// The address of the first byte.
    pub address: u64,
    /// How many of `bytes` were copied.
    pub length: u64,
    /// The copy.
    pub bytes: [u8; PAGE_BYTES as usize],
}
