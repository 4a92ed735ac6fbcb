//! What goes into the resolver, and what comes out.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, SystemTime},
};

use cairn_ebpf::{
    interpreted::{Layout, Program},
    process::{Identity, Process},
};
use cairn_profile::{Labels, Sample};

use crate::{
    process::{FileId, Snapshot},
    request::{ProcessLocation, Reply, Request, RequestId},
    sample::Batch,
    time::Time,
};

/// What a resolver starts with.
pub struct ResolverSettings {
    /// The CPU time that a sample stands for.
    pub period: Duration,
    /// The time off the CPU that one does.
    pub wait_period: Duration,
    /// How often the size of a process that has grown is told.
    pub resident_interval: Duration,
    /// Of readings that are closer than this, the sink may keep only the highest.
    pub resolution: Duration,
    /// The labels of every sample.
    pub labels: Labels,
    /// The processes that are followed from the start.
    pub running: Vec<u32>,
    /// Whether all others are too, or only their descendants.
    pub follows_all: bool,
    /// Whether samples in JIT code wait for their process's perf map, at most until either has ended.
    pub names_jit_code_late: bool,
    /// Whether all frames in files have their addresses, and not only those that lack debug data.
    pub keeps_addresses: bool,
    /// Its memory.
    pub limits: ResolverLimits,
}

/// The bytes that each part may keep.
#[derive(Clone, Copy, Debug)]
pub struct ResolverLimits {
    /// The processes' mappings.
    pub mappings: u64,
    /// Named frames and stacks.
    pub names: u64,
    /// Rows of CFI, for the general unwinder.
    pub rows: u64,
    /// The labels and stacks of waits that go on.
    pub sleepers: u64,
}

/// Something that has happened.
pub enum Event {
    /// The kernel's rings have been read. With the wall clock's time when the monotonic one was zero.
    Batch(Batch, SystemTime),
    /// No more batches will come.
    End,
    /// A request has been answered.
    Reply(RequestId, Reply),
    /// A request is taking so long that samples should do without. Its reply is still welcome.
    Overdue(RequestId),
    /// The mappings of a process that ran at the start have been read, unasked.
    Scanned(u32, Snapshot),
    /// These pids, of a [`Command::CheckAlive`], had no living thread at that time.
    Gone(Vec<u32>, Time),
    /// These address spaces, of a [`Command::ReadSizes`], have so many resident pages.
    Sizes(Vec<(u64, u64)>),
    /// The kernel had no room for the entry of the address space with this ID.
    ProcessRefused(u64),
    /// Some debug file has been downloaded.
    DebugDataArrived,
    /// The samples so far are wanted now, so their requests for names are not to gather more.
    Hurry,
    /// Time has passed.
    Tick,
}

/// Something to be done, in the order given.
pub enum Command {
    /// Read this, and answer with [`Event::Reply`].
    Ask(RequestId, Arc<Request>, ProcessLocation),
    /// Hand these samples on.
    Deliver(Vec<Resolved>),
    /// Put this layout at that index of the kernel's map.
    SetLayout(u32, Layout),
    /// Tell the kernel where to look for the interpreter in other processes of this program.
    SetProgram(Program),
    /// Put this program, or zero, at that place of the kernel's map of familiar ones.
    SetFamiliar(u32, u64),
    /// Give the kernel its entry for a process.
    SetProcess {
        /// The ID of its address space.
        space: u64,
        /// Its pid in the initial namespace.
        global_pid: u32,
        /// The entry.
        entry: Process,
    },
    /// Remove the kernel's entry if it is still this one and the process has gone. The kernel does
    /// so itself, unless the entry was written after the process was freed.
    RemoveProcess {
        /// Its pid.
        pid: u32,
        /// Its pid in the initial namespace.
        global_pid: u32,
        /// Whose the entry was.
        identity: Identity,
    },
    /// Answer with [`Event::Gone`].
    CheckAlive(Vec<u32>),
    /// Answer with [`Event::Sizes`]. Each is the ID of an address space, and its pid.
    ReadSizes(Vec<(u64, u32)>),
    /// Have these waiting tasks walked again, and count so many samples of them as lost.
    WalkAgain(Vec<u64>, u64),
    /// Read the kernel's rings now.
    Drain,
    /// These files have been sampled since the last such command, so they should stay open.
    KeepOpen(Vec<FileId>),
    /// Publish these figures.
    Report(Accounts),
}

/// A sample that is ready.
pub struct Resolved {
    /// With its names and labels.
    pub sample: Sample,
    /// Whether the kernel left its walk to the daemon.
    pub was_deferred: bool,
}

/// How the resolver is doing.
#[derive(Debug, Default)]
pub struct Accounts {
    /// The totals since the start, by the names of the counters.
    pub faults: Vec<(&'static str, u64)>,
    /// The bytes in use, by the names of the budgets.
    pub memory: Vec<(&'static str, u64)>,
    /// The runtimes that have been met, each with whether it is understood.
    pub runtimes: BTreeMap<String, bool>,
}
