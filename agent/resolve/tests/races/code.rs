//! Made-up libraries. Each is one page, with a function every 256 bytes, of which the first is a root.

use std::sync::Arc;

use cairn_ebpf::interpreted::{Language, Layout};
use cairn_objects::Headers;
use cairn_resolve::{ArenaMemory, Backing, FileId, ObjectFile, Region};
use cairn_runtimes::RuntimeBuild;
use cairn_unwind_tables::{FileAddress, Kind, Row, Rule, Table, elf::Segment};

const PAGE: u64 = 4096;
const FUNCTION: u64 = 256;

/// A library by its inode number, or with zero generated code.
pub type Library = u64;
pub const GENERATED: Library = 0;
/// The one that holds an engine.
pub const JVM: Library = 99;
/// The one that holds an interpreter.
pub const PYTHON: Library = 1 << 20;

/// A function, by the slot of its library and its number there.
pub type Call = (u64, u64);

pub fn address((slot, function): Call) -> u64 {
    0x1000_0000 + slot * 0x100_0000 + function * FUNCTION + 0x10
}

pub fn name(library: Library, address: u64) -> String {
    format!("lib{library}:{}", address % PAGE / FUNCTION)
}

/// Libraries differ in it, so that a walk by the wrong one goes astray.
pub fn frame_bytes(library: Library) -> u64 {
    8 * (1 + library % 5)
}

pub fn region(slot: u64, library: Library) -> Region {
    let start = address((slot, 0)) / PAGE * PAGE;
    Region::new(
        start..start + PAGE,
        0,
        Backing::new(1, library, format!("/lib{library}").as_bytes()),
    )
}

pub fn file(library: Library) -> Arc<ObjectFile> {
    let (address, offset) = (FileAddress(0), 0);
    let segment = Segment {
        kind: 1,
        executable: true,
        address,
        offset,
        file_size: PAGE,
        memory_size: PAGE,
        alignment: PAGE,
    };
    let headers = Headers { segments: vec![segment], ..Headers::default() };
    let place = Ok((address, Layout::default()));
    let runtime = match library {
        JVM => Some(RuntimeBuild::new("Java", Language::JAVA, place)),
        PYTHON => Some(RuntimeBuild::new("Python", Language::PYTHON, place)),
        _ => None,
    };
    Arc::new(ObjectFile::new(FileId(library), format!("/lib{library}").into(), headers, runtime))
}

pub fn table(library: Library) -> Table {
    let rules = [
        (0, Rule::of(Kind::Root)),
        (FUNCTION, Rule::new(Kind::Rsp, 0, frame_bytes(library) as i32, 0)),
    ];
    let rows = rules.map(|(address, rule)| Row { address: FileAddress(address), rule });
    Table::from_rows(&rows, FileAddress(PAGE)).unwrap()
}

/// An arena that no kernel reads.
pub struct Memory(pub Vec<u8>);

impl ArenaMemory for Memory {
    fn read(&self, position: usize, length: usize) -> &[u8] {
        &self.0[position..][..length]
    }

    fn write(&mut self, position: usize, bytes: &[u8]) {
        self.0[position..][..bytes.len()].copy_from_slice(bytes);
    }

    fn erase_word(&mut self, position: usize) {
        self.write(position, &[0; 8]);
    }
}
