//! Names for addresses: (file, address) to function, inlined calls and source line, and the same
//! for the kernel. Every file is untrusted. `docs/names.md` has the sources and their limits.

mod complaints;
mod debuginfod;
mod demangle;
mod dwarf;
mod file;
mod kernel;
mod link;
mod plt;
mod search;
mod separate;
mod table;

pub use self::{
    debuginfod::{Debuginfod, DebuginfodLimits},
    file::Symbols,
    kernel::KernelSymbols,
    search::{DebugSearch, Opener, find_debug_file, read_cfi},
};
