//! The one data model: frames, stacks, label sets and counts. It imports nothing else of the agent.

mod counters;
mod frame;
mod labels;
mod reason;
mod sample;
mod stack;

pub use self::{
    counters::Counters,
    frame::{Frame, FrameKind, Module},
    labels::Labels,
    reason::Reason,
    sample::Sample,
    stack::Stack,
};
