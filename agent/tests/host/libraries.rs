//! Libraries that are large or many. One is built, and the rest are patched copies of it.

use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
    path::Path,
};

use object::{Object, ObjectSection};

use crate::{
    programs::library,
    support::{Chain, Fixture, fixture, from_thread},
};

/// The program `wide`, which loads and calls them.
pub fn caller() -> String {
    fixture("host/wide.c")
}

/// Where it spends its time.
pub fn chain() -> Chain {
    from_thread(&["worker", "hop", "wide_*", "hop", "wide_*", "hop", "wide_*", "hop", "leaf"])
}

pub fn small() -> String {
    with_functions(4, 3).named("small.so").build()
}

/// 1,667 FDEs, so that 600 copies have a million.
pub fn wide() -> String {
    with_functions(1667, 3).named("wide.so").build()
}

/// 300,000 rows: a table of nearly 1 MiB.
pub fn heavy() -> String {
    with_functions(1500, 101).named("heavy.so").build()
}

/// `one.so`, with the functions that `wide.c` calls.
fn with_functions(functions: u32, pushes: u32) -> Fixture {
    let sizes = [format!("-DFUNCTIONS={functions}"), format!("-DPUSHES={pushes}")];
    library("one", 400).flags(&["host/functions.S", &sizes[0], &sizes[1]])
}

/// Writes `0.so` and so on into `directory`, each with a table and a build ID of its own.
pub fn multiply(original: &str, count: u16, directory: &Path) {
    // `DW_CFA_def_cfa_offset 16376`, in functions.S.
    const MARK: [u8; 3] = [0x0e, 0xf8, 0x7f];
    let mut bytes = fs::read(original).unwrap();
    let elf = object::File::parse(&*bytes).unwrap();
    let range = |name| elf.section_by_name(name).unwrap().file_range().unwrap();
    let ((cfi, size), (note, _)) = (range(".eh_frame"), range(".note.gnu.build-id"));
    let mark = bytes[cfi as usize..][..size as usize].windows(3).rposition(|it| it == MARK);
    let (offset_at, id_at) = (cfi as usize + mark.unwrap() + 1, note as usize + 16);
    fs::create_dir(directory).unwrap();
    for number in 0..count {
        let offset = 8 * (number + 16);
        assert!(offset < 1 << 14, "the offset must stay a LEB128 of two bytes");
        bytes[offset_at..][..2].copy_from_slice(&[offset as u8 | 0x80, (offset >> 7) as u8]);
        bytes[id_at..][..2].copy_from_slice(&number.to_le_bytes());
        fs::write(directory.join(format!("{number}.so")), &bytes).unwrap();
    }
}

/// Gives the library a `.debug_info` of 1 GiB: its own unit, and 1,024 sparse copies of 1 MiB.
pub fn inflate_debug_data(path: &Path) {
    const UNIT: u64 = 1 << 20;
    let bytes = fs::read(path).unwrap();
    let elf = object::File::parse(&*bytes).unwrap();
    let section = elf.section_by_name(".debug_info").unwrap();
    let mut unit = section.data().unwrap().to_vec();
    let (start, size) = (bytes.len() as u64, unit.len() as u64 + 1024 * UNIT);

    let file = File::options().write(true).open(path).unwrap();
    file.set_len(start + size).unwrap();
    file.write_all_at(&unit, start).unwrap();
    unit[..4].copy_from_slice(&(UNIT as u32 - 4).to_le_bytes());
    for copy in 0..1024 {
        file.write_all_at(&unit, start + unit.len() as u64 + copy * UNIT).unwrap();
    }
    let e_shoff = u64::from_le_bytes(bytes[40..48].try_into().unwrap());
    let sh_offset = e_shoff + 64 * section.index().0 as u64 + 24;
    file.write_all_at(&[start, size].map(u64::to_le_bytes).concat(), sh_offset).unwrap();
}
