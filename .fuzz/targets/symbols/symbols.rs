//! The modules of the agent that read files. As a dependency, all of it would be instrumented.

#[path = "../../../agent/src/symbols/complaints.rs"]
mod complaints;
#[path = "../../../agent/src/symbols/demangle/mod.rs"]
mod demangle;
#[path = "../../../agent/src/symbols/dwarf/mod.rs"]
mod dwarf;
#[path = "../../../agent/src/symbols/file.rs"]
mod file;
#[path = "../../../agent/src/symbols/link.rs"]
mod link;
#[path = "../../../agent/src/symbols/plt.rs"]
mod plt;
#[path = "../../../agent/src/symbols/search.rs"]
mod search;
#[path = "../../../agent/src/symbols/separate.rs"]
mod separate;
#[path = "../../../agent/src/symbols/table/mod.rs"]
mod table;

use self::debuginfod::Debuginfod;
pub use self::{file::Symbols, search::DebugSearch};

/// Nothing is downloaded, so these types have no values.
mod debuginfod {
    use cairn_unwind_tables::elf::Elf;

    pub enum Debuginfod {}
    pub enum Arrival {}

    impl Debuginfod {
        pub fn cached(&self, _id: &[u8]) -> Option<Elf> {
            match *self {}
        }

        pub fn request(&self, _id: &[u8]) -> Option<Arrival> {
            match *self {}
        }
    }

    impl Arrival {
        pub fn has_arrived(&self) -> bool {
            match *self {}
        }
    }
}
