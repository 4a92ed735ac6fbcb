//! The two address spaces, as two types, so that mixing them is a compile error.

use bytemuck::{Pod, Zeroable};

/// An address in a running process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct ProcessAddress(pub u64);

/// An address as the ELF file's headers count them, which is how `nm` and `readelf` print them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct FileAddress(pub u64);
