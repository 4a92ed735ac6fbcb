//! ELF files that are built byte by byte.

use std::io;

use cairn_unwind_tables::{
    Cfi, FileAddress, Table,
    elf::{Elf, Source},
};
use object::elf::{EM_X86_64, ET_DYN, PF_X, PT_LOAD, SHT_PROGBITS};

/// Where the code is, in the file and in memory.
pub const CODE: u64 = 0x1000;
/// `CFA = rsp + 8`, with the return address below it.
pub const ENTERED: &[u8] = &[0x0c, 7, 8, 0x90, 1];

fn fields(fields: &[(u64, usize)]) -> Vec<u8> {
    fields.iter().flat_map(|(value, size)| value.to_le_bytes().into_iter().take(*size)).collect()
}

/// A file with `code`, and then `.debug_frame`, whose header has `flags` and claims `size`.
pub fn file_claiming(code: &[u8], debug_frame: &[u8], flags: u32, size: u64) -> Vec<u8> {
    let mut bytes = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
    bytes.extend(fields(&[(ET_DYN.into(), 2), (EM_X86_64.into(), 2), (1, 4), (0, 8), (64, 8)]));
    bytes.extend(fields(&[(120, 8), (0, 4), (64, 2), (56, 2), (1, 2), (64, 2), (2, 2), (0, 2)]));
    let length = code.len() as u64;
    bytes.extend(fields(&[(PT_LOAD.into(), 4), (PF_X.into(), 4)]));
    bytes.extend(fields(&[CODE, CODE, CODE, length, length, 1].map(|value| (value, 8))));
    for (name, flags, offset, size) in [(0, 0, 248, 14), (1, flags, CODE + length, size)] {
        bytes.extend(fields(&[(name, 4), (SHT_PROGBITS.into(), 4)]));
        bytes.extend(fields(&[flags.into(), 0, offset, size, 0, 1, 0].map(|value| (value, 8))));
    }
    bytes.extend(b"\0.debug_frame\0");
    bytes.resize(CODE as usize, 0);
    [&bytes, code, debug_frame].concat()
}

pub fn file(code: &[u8], debug_frame: &[u8]) -> Vec<u8> {
    file_claiming(code, debug_frame, 0, debug_frame.len() as u64)
}

/// A CIE with `initial` instructions, and an FDE for each offset in the code, size and instructions.
pub fn debug_frame(initial: &[u8], fdes: &[(u64, u64, &[u8])]) -> Vec<u8> {
    let entry = |body: Vec<u8>| [fields(&[(body.len() as u64, 4)]), body].concat();
    let mut bytes = entry([b"\xff\xff\xff\xff\x01\0\x01\x78\x10", initial].concat());
    for &(offset, size, instructions) in fdes {
        let head = fields(&[(0, 4), (CODE + offset, 8), (size, 8)]);
        bytes.extend(entry([&head, instructions].concat()));
    }
    bytes
}

pub fn build(bytes: Vec<u8>) -> (Cfi, Table) {
    let file = Elf::open(bytes).unwrap();
    let cfi = Cfi::read(&file, None).unwrap();
    let table = Table::build(&file, &cfi).unwrap();
    (cfi, table)
}

/// The rule for this offset in the code, as `cairn tables` prints it.
pub fn rule(table: &Table, offset: u64) -> String {
    table.rule_at(FileAddress(CODE + offset)).unwrap().to_string()
}

/// These bytes, and then a hole of a petabyte.
pub struct Sparse(pub Vec<u8>);

impl Source for Sparse {
    fn size(&self) -> io::Result<u64> {
        Ok(1 << 50)
    }

    fn read_into(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        buffer.fill(0);
        io::Read::read(&mut self.0.get(offset as usize..).unwrap_or_default(), buffer).map(drop)
    }
}
