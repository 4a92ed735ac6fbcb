//! The frames of .NET's runtime, CoreCLR.
//!
//! A map leads from an address to its *section*: a heap of the JIT's, or a ReadyToRun image. Either has a
//! sorted table of *functions*, which are methods and their handlers, with the codes that unwind each.

use bytemuck::{Pod, Zeroable};

use super::note::{Note, NoteKind, word};
use crate::{Kind, Rule, Thread, lookahead::Resumption, lookahead::UNKNOWN, mix};

/// Those of `RangeSection`, `RangeSectionFragment`, `HeapList` and `RealCodeHeader` that are the same in
/// every version, with the names that its contract descriptor has for them.
pub mod members {
    /// Each member's type, name and offset.
    pub const ALL: [(&str, &str, u16); 16] = [
        ("RangeSectionFragment", "Next", 0),
        ("RangeSectionFragment", "RangeBegin", FRAGMENT_START),
        ("RangeSectionFragment", "RangeEndOpen", FRAGMENT_END),
        ("RangeSectionFragment", "RangeSection", FRAGMENT_SECTION),
        ("RangeSection", "RangeBegin", 0),
        ("RangeSection", "Flags", SECTION_FLAGS),
        ("RangeSection", "R2RModule", SECTION_MODULE),
        ("RangeSection", "HeapList", SECTION_HEAP),
        ("CodeHeapListNode", "MapBase", HEAP_START),
        ("CodeHeapListNode", "HeaderMap", HEAP_MAP),
        ("RealCodeHeader", "MethodDesc", HEADER_METHOD),
        ("RealCodeHeader", "NumUnwindInfos", HEADER_COUNT),
        ("RealCodeHeader", "UnwindInfos", HEADER_COUNT + 4),
        ("MethodDesc", "ChunkIndex", 2),
        ("MethodDesc", "Flags", 6),
        ("MethodDescChunk", "!", CHUNK_BYTES),
    ];
    pub(super) const FRAGMENT_START: u16 = 8;
    pub(super) const FRAGMENT_END: u16 = 16;
    pub(super) const FRAGMENT_SECTION: u16 = 24;
    pub(super) const SECTION_FLAGS: u16 = 16;
    /// The module of a ReadyToRun image.
    pub const SECTION_MODULE: u16 = 32;
    pub(super) const SECTION_HEAP: u16 = 40;
    pub(super) const HEAP_START: u16 = 32;
    pub(super) const HEAP_MAP: u16 = 40;
    /// The `MethodDesc` that was compiled.
    pub const HEADER_METHOD: u16 = 24;
    /// The number of its functions, which follow.
    pub const HEADER_COUNT: u16 = 32;
    pub(super) const CHUNK_BYTES: u16 = 24;
}
use members::*;

/// The bytes of a function's entry: where it begins and ends, and where its codes are.
pub const FUNCTION_BYTES: u64 = 12;
/// What stands for an entry, and for a rule, whose page is not in the process's memory. The runtime
/// seldom reads those, and the kernel cannot bring one in. A reader does, by reading it.
pub const ABSENT_FUNCTION: u64 = 1;
/// See [`ABSENT_FUNCTION`].
pub const ABSENT_RULE: Rule = Rule::of(Kind::Complex);
/// What stands for the header of a block of stubs, and for the rule where one of those is interrupted.
pub const STUBS: u64 = 1;
/// See [`STUBS`].
pub const STUB_RULE: Rule = Rule::new(Kind::NoCfi, 0, 16, 0);
/// Each word of a heap's map covers 256 bytes of code, so this is enough for a method of 64 KiB.
const MAX_MAP_WORDS: u32 = 256;
const MAX_FRAGMENTS: u32 = 8;
const MAX_CODES: u32 = 20;
/// Flags of a section.
const COLLECTIBLE: u64 = 1;
const CODE_HEAP: u64 = 2;
/// In the place of a header, a number up to this marks a block of stubs.
const LAST_STUB_KIND: u64 = 0xf;

/// Where one runtime has its map, and its structures their members.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct DotNetLayout {
    /// The address of `ExecutionManager::g_codeRangeMap`.
    pub sections: u64,
    /// `Module.ReadyToRunInfo`
    pub module_image: u16,
    /// `ReadyToRunInfo.RuntimeFunctions`
    pub image_functions: u16,
    /// `ReadyToRunInfo.NumRuntimeFunctions`
    pub image_count: u16,
    /// `DynamicMethodDesc.MethodName`
    pub dynamic_name: u16,
    /// `MethodTable.Module`
    pub type_module: u16,
    /// The way from a module to its file's first byte: `PEAssembly`, `PEImage`, `LoadedImageLayout`.
    pub module_file: [u16; 3],
}

/// What the section at `section` holds.
#[derive(Clone, Copy)]
pub struct SectionFlags(u64);

impl SectionFlags {
    /// Those of `section`.
    #[inline(always)]
    pub fn of(thread: &mut impl Thread, section: u64) -> Self {
        Self(word(thread, section, SECTION_FLAGS))
    }

    /// Whether its code can be freed. Any other stays until the process ends.
    #[inline(always)]
    pub fn is_collectible(self) -> bool {
        self.0 & COLLECTIBLE != 0
    }

    /// Whether the JIT writes to it.
    #[inline(always)]
    pub fn is_heap(self) -> bool {
        self.0 & CODE_HEAP != 0
    }
}

impl DotNetLayout {
    /// The section that holds `address`, or zero. The map has five levels, of eight bits each.
    #[inline(always)]
    pub fn section_at(&self, thread: &mut impl Thread, address: u64) -> u64 {
        // The lowest bit of a pointer says that what it leads to can be freed.
        let mut next = self.sections;
        for shift in [49, 41, 33, 25, 17] {
            next = word(thread, next, (address >> shift & 0xff) as u16 * 8) & !1;
        }
        for _ in 0..MAX_FRAGMENTS {
            if next == 0 {
                break;
            }
            if word(thread, next, FRAGMENT_START) <= address
                && address < word(thread, next, FRAGMENT_END)
            {
                return word(thread, next, FRAGMENT_SECTION);
            }
            next = word(thread, next, 0) & !1;
        }
        0
    }

    /// The table of the functions that may hold an address, and their number. `header` is that of its
    /// method if `section` is a heap, and else zero.
    #[inline(always)]
    pub fn functions(&self, thread: &mut impl Thread, section: u64, header: u64) -> (u64, u32) {
        if header != 0 {
            let count = word(thread, header, HEADER_COUNT) as u32;
            return (header.wrapping_add(u64::from(HEADER_COUNT) + 4), count);
        }
        let module = word(thread, section, SECTION_MODULE);
        let image = word(thread, module, self.module_image);
        (word(thread, image, self.image_functions), word(thread, image, self.image_count) as u32)
    }

    /// The record of the file that `module` was loaded from, which has its address after a word.
    #[inline(always)]
    pub fn file_of(&self, thread: &mut impl Thread, module: u64) -> u64 {
        self.module_file.iter().fold(module, |address, offset| word(thread, address, *offset))
    }

    /// The note of a frame at `address`, in the method with `header`, which can be freed.
    ///
    /// Its records are then soon another's. So the check is of a dynamic method's name, or else of its
    /// file's stamp, which compilers make from the contents.
    #[inline(always)]
    pub fn collectible_note(&self, thread: &mut impl Thread, header: u64, address: u64) -> Note {
        let method = word(thread, header, HEADER_METHOD);
        let head = word(thread, method, 0);
        let mut check = head & 0x0007_0000_00ff_0fff;
        if is_dynamic(head) {
            let name = word(thread, method, self.dynamic_name);
            for offset in (0..128).step_by(8) {
                let text = word(thread, name, offset);
                check = mix(check, text);
                if text.wrapping_sub(0x0101_0101_0101_0101) & !text & 0x8080_8080_8080_8080 != 0 {
                    break;
                }
            }
        } else {
            let class = word(thread, chunk_of(method, head), 0);
            let module = word(thread, class, self.type_module);
            let file = self.file_of(thread, module);
            let start = word(thread, file, 8);
            let headers = word(thread, start, 0x3c) & 0xffff;
            check = mix(check, word(thread, start.wrapping_add(headers), 8));
        }
        Note { address, ..Note::of(NoteKind::COMPILED, method, mix(check, header) as u32) }
    }
}

/// The note of a frame at `address`, in a method that is never freed.
#[inline(always)]
pub const fn lasting_note(address: u64) -> Note {
    Note { address, ..Note::of(NoteKind::COMPILED, 0, 0) }
}

/// The same where it can be freed, and nothing tells which method it is.
#[inline(always)]
pub const fn unknown_note() -> Note {
    Note::of(NoteKind::COMPILED, 1, 0)
}

/// Whether the `MethodDesc` that begins with `head` has no metadata, but a name of its own.
#[inline(always)]
pub const fn is_dynamic(head: u64) -> bool {
    head >> 48 & 7 == 7
}

/// The chunk of the `MethodDesc` at `method`, which begins with `head`. It begins with its class.
#[inline(always)]
pub const fn chunk_of(method: u64, head: u64) -> u64 {
    method.wrapping_sub(CHUNK_BYTES as u64 + 8 * (head >> 16 & 0xff))
}

/// The header of the last method that begins at or before `address`, in the heap of `section`. Or
/// [`STUBS`], or zero.
///
/// The heap's map has four bits for each 32 bytes, the first in the highest of a word of 32. They are zero,
/// or one more than the quarter of where a method begins. Since .NET 10, a word that is all inside a method
/// has the offset of that instead, with nine more than the rest of that quarter in its last bits.
#[inline(always)]
pub fn header_at(thread: &mut impl Thread, section: u64, address: u64) -> u64 {
    let heap = word(thread, section, SECTION_HEAP);
    let (base, map) = (word(thread, heap, HEAP_START), word(thread, heap, HEAP_MAP));
    let offset = address.wrapping_sub(base);
    let mut place = offset / 256;
    let mut bits = map_word(thread, map, place);
    if bits & 15 <= 8 {
        let shift = 28 - offset / 32 % 8 * 4;
        let is_later = bits >> shift & 15 > offset % 32 / 4 + 1;
        bits &= u64::MAX << (shift + if is_later { 4 } else { 0 });
    }
    for _ in 0..MAX_MAP_WORDS {
        if bits != 0 || place == 0 {
            break;
        }
        place -= 1;
        bits = map_word(thread, map, place);
    }
    let start = match bits & 15 {
        _ if bits == 0 => return 0,
        rest @ 9.. => (bits & !15) + (rest - 9) * 4,
        _ => {
            let last = u64::from((bits & bits.wrapping_neg()).wrapping_sub(1).count_ones() / 4 % 8);
            place * 256 + (7 - last) * 32 + (bits >> (4 * last) & 15).wrapping_sub(1) * 4
        }
    };
    let header = word(thread, base.wrapping_add(start).wrapping_sub(8), 0);
    if header > LAST_STUB_KIND { header } else { header.min(STUBS) }
}

/// The map may end with its page.
#[inline(always)]
fn map_word(thread: &mut impl Thread, map: u64, place: u64) -> u64 {
    let address = map.wrapping_add(place.wrapping_mul(4));
    word(thread, address & !7, 0) >> (address % 8 * 8) & 0xffff_ffff
}

/// The entry among the `count` at `table` whose function holds `offset` of its section. Or zero, or
/// [`ABSENT_FUNCTION`].
#[inline(always)]
pub fn function_at(
    thread: &mut impl Thread,
    (mut table, mut count): (u64, u32),
    offset: u64,
) -> u64 {
    let mut is_absent = 0;
    for _ in 0..24 {
        if count <= 1 {
            break;
        }
        let (half, middle) = (count / 2, table.wrapping_add(u64::from(count / 2) * FUNCTION_BYTES));
        // Without a branch, the verifier has one path to follow.
        let bounds = word(thread, middle, 0);
        let is_after = (bounds & 0xffff_ffff).wrapping_sub(offset + 1) >> 63;
        is_absent |= (bounds >> 32).wrapping_sub(1);
        table = table.wrapping_add(is_after * u64::from(half) * FUNCTION_BYTES);
        count -= half;
    }
    let bounds = word(thread, table, 0);
    if count == 1 && (bounds == 0 || is_absent >> 63 != 0) {
        return ABSENT_FUNCTION;
    }
    if count == 1 && bounds & 0xffff_ffff <= offset && offset < bounds >> 32 { table } else { 0 }
}

/// The rule at `address` by the codes of `function`, whose section begins at `base`. They tell what each
/// instruction of its prologue has done.
#[inline(always)]
pub fn rule_by_codes(thread: &mut impl Thread, base: u64, function: u64, address: u64) -> Rule {
    const PUSH: u64 = 0;
    const LARGE: u64 = 1;
    const SMALL: u64 = 2;
    const RBP: u64 = 5;
    let done = address.wrapping_sub(base).wrapping_sub(word(thread, function, 0) & 0xffff_ffff);
    let codes = base.wrapping_add(word(thread, function, 4) >> 32);
    let mut next = codes.wrapping_add(4);
    let head = word(thread, codes, 0);
    // It begins with its version.
    if head & 7 == 0 {
        return ABSENT_RULE;
    }
    let end = next.wrapping_add(2 * (head >> 16 & 0xff));
    // The verifier would follow each sum of constants by itself, so the size counts from a number that
    // it does not know.
    let (mut top, mut has_rbp) = (codes.wrapping_add(8), 0);
    for _ in 0..MAX_CODES {
        if next >= end {
            // rbp is the first to be pushed.
            let size = top.wrapping_sub(codes);
            return if size < 1 << 24 {
                Rule::new(Kind::Rsp, 0, size as i32, -16 * has_rbp)
            } else {
                UNKNOWN
            };
        }
        let code = word(thread, next, 0);
        if code == 0 {
            return ABSENT_RULE;
        }
        let (has_run, detail) = (u64::from(code & 0xff <= done), code >> 12 & 15);
        let (slots, bytes) = match code >> 8 & 15 {
            PUSH => {
                has_rbp |= i16::from(detail == RBP) * has_run as i16;
                (1, 8)
            }
            LARGE if detail == 0 => (2, 8 * (code >> 16 & 0xffff)),
            LARGE => (3, code >> 16 & 0xffff_ffff),
            SMALL => (1, 8 * detail + 8),
            // It has a frame pointer, and goes on to move rsp.
            3 | 11 if has_run != 0 => return Rule::FRAMED,
            3 => (1, 0),
            4 | 8 => (2, 0),
            _ => (3, 0),
        };
        (next, top) = (next.wrapping_add(2 * slots), top.wrapping_add(has_run * bytes));
    }
    UNKNOWN
}

/// The rule if `from` is in an epilogue of `function`, past what makes room for locals. Nothing else pops.
#[inline(always)]
pub fn rule_in_epilogue(
    thread: &mut impl Thread,
    base: u64,
    function: u64,
    from: Resumption,
) -> Rule {
    if from.follows_call {
        return UNKNOWN;
    }
    let (mut address, mut size, mut rbp_offset) = (from.address, 8, 0);
    for _ in 0..8 {
        let code = word(thread, address, 0);
        let length = match code & 0xf8 {
            0x58 => 1,
            _ if code & 0xf8ff == 0x5841 => 2,
            _ => {
                let target = address.wrapping_add_signed(i64::from((code >> 8) as i32) + 5);
                let (bounds, target) = (word(thread, function, 0), target.wrapping_sub(base));
                let leaves = size > 8
                    || code & 0xff == 0xc3
                    // A tail call: through a cell, with a prefix that a switch lacks, or to elsewhere.
                    || code & 0xffff == 0x25ff
                    || code & 0x38_fff8 == 0x20_ff48
                    || (code & 0xff == 0xe9 && (target < bounds & 0xffff_ffff || target >= bounds >> 32));
                return if leaves { Rule::new(Kind::Rsp, 0, size, rbp_offset) } else { UNKNOWN };
            }
        };
        rbp_offset = if code & 0xff == 0x5d { -16 } else { rbp_offset };
        (address, size) = (address.wrapping_add(length), size + 8);
    }
    UNKNOWN
}
