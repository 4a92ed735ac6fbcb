//! Program headers.

use std::ops::Range;

use object::{LittleEndian as LE, elf};

use crate::FileAddress;

/// No process has an address this high, so sums of smaller numbers cannot overflow.
const ADDRESS_LIMIT: u64 = 1 << 56;

/// One program header. Its address, offset and sizes are each below 2^56.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Segment {
    /// One of the `PT_` constants.
    pub kind: u32,
    /// Whether the loader maps it executable.
    pub executable: bool,
    /// Where it is loaded.
    pub address: FileAddress,
    /// Where its bytes begin in the file.
    pub offset: u64,
    /// How many bytes the file has of it.
    pub file_size: u64,
    /// How many bytes it has in memory.
    pub memory_size: u64,
    /// What its address is a multiple of.
    pub alignment: u64,
}

impl Segment {
    pub(super) fn from_header(header: &elf::ProgramHeader64<LE>) -> Option<Self> {
        let bounded = |field: &object::U64<LE>| Some(field.get(LE)).filter(|v| *v < ADDRESS_LIMIT);
        Some(Self {
            kind: header.p_type.get(LE),
            executable: header.p_flags.get(LE) & elf::PF_X != 0,
            address: FileAddress(bounded(&header.p_vaddr)?),
            offset: bounded(&header.p_offset)?,
            file_size: bounded(&header.p_filesz)?,
            memory_size: bounded(&header.p_memsz)?,
            alignment: header.p_align.get(LE),
        })
    }

    /// The addresses whose bytes come from the file.
    pub fn addresses(&self) -> Range<FileAddress> {
        self.address..FileAddress(self.address.0 + self.file_size)
    }
}
