//! Names for addresses: (file, address) to function, inlined calls and source line, and the same
//! for the kernel. Every file is untrusted. `docs/internals/names.md` has the sources.
//!
//! It never knows of processes, samples or BPF.
#![forbid(unsafe_code)]

mod complaints;
mod demangle;
mod dwarf;
mod file;
mod headers;
mod link;
mod plt;
mod search;
mod separate;
mod table;

pub use self::{
    demangle::demangle,
    file::Symbols,
    headers::Headers,
    link::{has_id, hex},
    search::{DebugPlace, DebugSearch, Fetcher, Opener, find_debug_file, read_cfi},
};
