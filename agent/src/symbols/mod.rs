//! Names for addresses: (file, address) to function, inlined calls and source line, and the same
//! for the kernel. Every file is untrusted. `docs/names.md` has the sources and their limits.

mod complaints;
mod demangle;
mod file;
mod kernel;
mod search;
mod table;

pub use self::{file::Symbols, kernel::KernelSymbols, search::DebugSearch};
