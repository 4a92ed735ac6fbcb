//! Who runs, and what was mapped where, when.
//!
//! `/proc` is read once for each process that ran before cairn. After that the history follows
//! perf's side band, and `/proc` is read again only to mend it.

pub mod cgroup;
mod descendants;
mod event;
mod files;
mod history;
mod mapping;
mod maps;
mod open;
mod registry;
mod space;

pub use self::{
    descendants::{all_pids, check_pid, is_alive, visit_descendants},
    event::{Change, Event},
    files::{Contents, FileKey, Files, MappedFile, reason_for},
    history::History,
    mapping::{Backing, Mapping, Origin, Region},
    maps::Snapshot,
    open::{Root, Roots},
    registry::Registry,
    space::AddressSpace,
};
