//! The one data model: frames, stacks, label sets and counts.
//!
//! It never knows where a sample comes from or where it goes, and uses no other crate of cairn's.
#![forbid(unsafe_code)]

mod builds;
pub mod costs;
mod counters;
mod cpu_list;
mod derived;
mod dictionary;
mod difference;
mod frame;
mod function;
mod function_pattern;
mod label_list;
mod labels;
mod library;
pub mod lines;
mod matcher;
mod matcher_error;
mod matcher_text;
mod merged;
mod pattern;
pub mod places;
pub mod pod_labels;
mod profile_type;
mod profile_types;
pub mod quotes;
mod ranking;
mod reason;
mod recorder;
mod regression;
mod resident;
mod sample;
pub mod spans;
mod stack;
mod stack_tree;
mod summary;
mod timeline;
mod wait;
mod weight;

pub use self::{
    counters::Counters,
    cpu_list::CpuList,
    derived::Replacement,
    dictionary::Dictionary,
    difference::{Base, Normalization},
    frame::{Frame, FrameKind, Module},
    function::{Definition, FunctionIndex, FunctionKey},
    function_pattern::FunctionPattern,
    label_list::LabelList,
    labels::Labels,
    matcher::Matcher,
    matcher_error::MatcherError,
    matcher_text::MatcherText,
    merged::{LabelSet, Moment, Profile, ProfileEntry},
    profile_type::ProfileType,
    profile_types::{ProfileTypes, TypeCounts},
    ranking::{DefinitionCost, FunctionCost, Ranking},
    reason::Reason,
    recorder::Recorder,
    regression::Growth,
    resident::ResidentSize,
    sample::{Sample, Sink},
    stack::{HashedFrame, Stack},
    stack_tree::{ROOT, StackPath, StackTree, Step, TreeCopier},
    summary::Summary,
    timeline::{Series, Timeline},
    wait::{ThreadState, WaitingFor},
    weight::{Weight, Weights},
};
