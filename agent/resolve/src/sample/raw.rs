//! Samples as the kernel gave them.

use std::sync::Arc;

use cairn_ebpf::{
    interpreted::{ChainEnd, Language},
    record::{End, SampleRecord, Source},
    wait::Waiter,
};
use cairn_profile::ProfileType;
use cairn_unwind_tables::{Pc, engines::Note};

use super::{account::Charge, copy::StackCopy};
use crate::{process::ProcessEvent, time::Time};

/// What the rings held. Every event that happened before one of its samples is in it, or in an
/// earlier batch.
#[derive(Default)]
pub struct Batch {
    /// Every event up to this time has been passed on.
    pub until: Time,
    /// By time.
    pub events: Vec<ProcessEvent>,
    /// In no order.
    pub samples: Vec<RawSample>,
    /// By time. Each of their waiters has had its sample in this batch, or in an earlier one.
    pub sweeps: Vec<Sweep>,
    /// For the memory of the events.
    pub charge: Option<Charge>,
}

/// All the waits that were going on at one time, and had been walked before.
pub struct Sweep {
    /// When it began.
    pub time: Time,
    /// Each with what has been sampled of it since.
    pub waiters: Vec<Waiter>,
    /// For their memory.
    pub charge: Option<Charge>,
}

/// One sample.
pub struct RawSample {
    /// Who, when, and how the walk ended.
    pub record: SampleRecord,
    /// Innermost first.
    pub user_frames: Vec<Pc>,
    /// Innermost first.
    pub kernel_frames: Vec<Pc>,
    /// The frames of the interpreter that the thread is in.
    pub interpreted: Option<InterpretedStack>,
    /// If there are any: the low half of each user frame's rsp.
    pub stack_pointers: Vec<u32>,
    /// What its frames in an engine were running, innermost first.
    pub notes: Vec<Note>,
    /// There is one if the walk is deferred, until it is finished.
    pub copy: Option<Box<StackCopy>>,
    /// The path of its cgroup.
    pub cgroup: Option<Arc<str>>,
    /// The kernel's number for that cgroup.
    pub cgroup_number: u64,
    /// For its memory.
    pub charge: Option<Charge>,
}

impl RawSample {
    /// Whether the charge of a sample with `record` and `notes` leaves out its places. They are
    /// charged if it has to wait, or found again from its pcs.
    pub fn is_charged_by_pcs(record: &SampleRecord, notes: &[Note]) -> bool {
        matches!(record.end, End::ROOT | End::DEFERRED | End::OVER_BUDGET) && notes.is_empty()
    }

    /// What the samples of `source` measure.
    pub fn type_of(source: Source) -> ProfileType {
        match source {
            Source::TICK => ProfileType::Cpu,
            Source::GROWTH => ProfileType::Memory,
            _ => ProfileType::OffCpu,
        }
    }
}

/// The chain of frames that an interpreter keeps beside the native stack.
pub struct InterpretedStack {
    /// Innermost first.
    pub frames: Vec<InterpretedFrame>,
    /// Why there are no more.
    pub end: ChainEnd,
}

/// One of those frames.
pub struct InterpretedFrame {
    /// Its function, if that could be read.
    pub function: Option<Arc<FunctionRecord>>,
    /// Where in that it is.
    pub position: u32,
    /// As in [`cairn_ebpf::interpreted::ChainFrame`].
    pub entry: u32,
}

/// What the kernel has copied of an interpreted function. Only its runtime can read it.
#[derive(Debug)]
pub struct FunctionRecord {
    /// Tells it from every other.
    pub key: u64,
    /// Whose it is.
    pub language: Language,
    /// The copy.
    pub bytes: Box<[u8]>,
    /// For its memory, for as long as a sample holds it.
    pub charge: Option<Charge>,
}
