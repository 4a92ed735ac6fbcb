//! From places to named frames. An address is asked about once while it goes on being sampled.

mod cache;
mod engines;
mod files;
mod functions;
mod generated;
mod late;
mod merge;
mod namer;
mod naming;
mod search;
mod stacks;

pub(crate) use self::{
    engines::EarlyNotes,
    generated::{GeneratedNames, Reading},
    late::{LateSample, LateSamples},
    namer::{KernelFrames, Namer},
    stacks::StackCache,
};
