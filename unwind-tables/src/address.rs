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

/// An address inside the instruction that a frame is running.
///
/// It is what rules and names are looked up by, and is never a bare return address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct Pc(u64);

impl Pc {
    /// The frame that a sample or a signal stopped at `address`.
    #[inline(always)]
    pub const fn interrupted_at(address: u64) -> Self {
        Self(address)
    }

    /// The frame that will go on at `address`. A call can be a function's last instruction, so
    /// its return address may belong to the next function; the byte before it does not.
    #[inline(always)]
    pub const fn returning_to(address: u64) -> Self {
        Self(address.wrapping_sub(1))
    }

    /// The address to look up.
    #[inline(always)]
    pub const fn address(self) -> ProcessAddress {
        ProcessAddress(self.0)
    }
}
