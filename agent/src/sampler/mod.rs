//! The daemon's side of the BPF programs: loads them, runs the timers, drains the rings, and keeps
//! shards and mapping sets in the kernel.

mod allocator;
mod arenas;
mod btf;
mod drain;
mod programs;
mod queue;
mod raw;
mod sets;
mod shared;
mod side_band;
mod tables;
mod timer;

pub use self::{
    arenas::{Arenas, Supply},
    drain::{Batch, Drain, Waker},
    programs::{Choice, KernelCounters, Programs},
    queue::Queue,
    raw::{RawSample, StackCopy},
    sets::Sets,
    tables::{Lookup, RETRY_AFTER, Tables},
    timer::Timer,
};
