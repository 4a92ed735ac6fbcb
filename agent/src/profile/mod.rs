//! The one data model: frames, stacks, label sets and counts. It imports nothing else of the agent.

mod counters;
mod frame;
mod labels;
mod matcher;
mod merged;
mod reason;
mod sample;
mod stack;

pub use self::{
    counters::Counters,
    frame::{Frame, FrameKind, Module},
    labels::Labels,
    matcher::{Matcher, MatcherError},
    merged::{Entry, Profile, ProfileType, Weight},
    reason::Reason,
    sample::Sample,
    stack::Stack,
};
