//! The resolver on a made-up host, where the test decides what happens when.

mod budgets;
mod code;
mod debug_data;
mod engines;
mod generated;
mod host;
mod lives;
mod replies;
mod shuffled;
mod waits;
mod world;
