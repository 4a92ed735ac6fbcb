//! The store and all that answers from it: the API, the commands and the page.

#[path = "../support/mod.rs"]
mod support;

mod agent;
mod api;
mod back_ends;
mod cases;
mod commands;
mod cpus;
mod damage;
mod directory;
mod disk;
mod examples;
mod export;
mod faults;
mod filters;
mod fixture;
mod fleet;
mod keeping;
mod kills;
mod late;
mod lines;
mod made;
mod operating;
mod page;
mod receiver;
mod retention;
mod rollups;
mod saved;
mod singles;
mod sums;
mod types;
