//! The daemon's side: starts readers, talks to them, and ends them.

pub(crate) mod conversation;
pub(crate) mod lookups;
pub(crate) mod pool;
mod process;
mod reader;
mod spawner;
pub(crate) mod stuck;
pub(crate) mod suspects;
