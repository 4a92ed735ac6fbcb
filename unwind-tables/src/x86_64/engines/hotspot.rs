//! HotSpot's frames.
//!
//! Its code lies in *blobs*, in up to three heaps. A heap's segment map leads from an address back to
//! the start of its blob, whose header has the size of its frames. A compiled method is an `nmethod`.

use bytemuck::{Pod, Zeroable};

use super::{
    chunks::ChunkLayout,
    note::{Note, NoteKind, Stepped, sampled, slot, word},
    shape::{Shape, ShapeKind},
};
use crate::{
    Thread,
    lookahead::Resumption,
    mix,
    register::{R13, RBX},
};

/// The most heaps of code.
pub const MAX_HEAPS: usize = 3;
/// Each goes back up to 254 segments, so this is enough for 1 MiB of code.
const MAX_HOPS: u32 = 64;
const FREE_SEGMENT: u64 = 0xff;
/// Where an interpreted frame has its `Method`, from rbp.
const METHOD_SLOT: i64 = -24;
/// The most bytes from a method's entry to the end of its prologue.
const PROLOGUE_BYTES: u64 = 64;

/// How the names of blobs begin.
pub mod names {
    /// A compiled method.
    pub const COMPILED: u64 = u64::from_le_bytes(*b"nmethod\0");
    /// The wrapper of a native method.
    pub const NATIVE: u64 = u64::from_le_bytes(*b"native n");
    pub(super) const DISPATCH: u64 = u64::from_le_bytes(*b"vtable c");
    pub(super) const ADAPTERS: u64 = u64::from_le_bytes(*b"I2C/C2I ");
    pub(super) const HANDLES: u64 = u64::from_le_bytes(*b"MethodHa");
    pub(super) const STUBS: u64 = u64::from_le_bytes(*b"StubRout");
}

/// One heap of code.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct CodeHeap {
    /// Its first address.
    pub start: u64,
    /// The bytes that are reserved for it.
    pub bytes: u64,
    /// The address of its segment map.
    pub segment_map: u64,
}

/// Where one JVM has its code, and its structures their members.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct HotSpotLayout {
    /// Those that it lacks are empty.
    pub heaps: [CodeHeap; MAX_HEAPS],
    /// The first address of the interpreter.
    pub interpreter: u64,
    /// `StubRoutines::_call_stub_return_address`
    pub call_stub_return: u64,
    /// The bytes of the interpreter.
    pub interpreter_bytes: u32,
    /// `CodeHeap::_log2_segment_size`
    pub segment_bits: u8,
    /// The size of `HeapBlock`.
    pub block_size: u8,
    /// How far below rbp an interpreted frame has the address of its bytecode.
    pub bytecode_slot: u8,
    /// The size of `ConstMethod`, which its bytecode follows.
    pub const_method_size: u8,
    /// `CodeBlob::_name`
    pub blob_name: u16,
    /// `CodeBlob::_frame_size`
    pub frame_size: u16,
    /// `nmethod::_verified_entry_point`, or `_verified_entry_offset` if there is a `code_offset`.
    pub verified_entry: u16,
    /// `CodeBlob::_code_offset`, or zero.
    pub code_offset: u16,
    /// `nmethod::_osr_entry_point`
    pub loop_entry: u16,
    /// `nmethod::_stub_offset`
    pub stub_offset: u16,
    /// `nmethod::_orig_pc_offset`
    pub original_pc: u16,
    /// `nmethod::_compile_id`
    pub compile_id: u16,
    /// `Klass::_name`
    pub class_name: u16,
    /// `Method::_constMethod`
    pub const_method: u8,
    /// `ConstMethod::_constants`
    pub constants: u8,
    /// `ConstMethod::_code_size`
    pub code_size: u8,
    /// `ConstMethod::_name_index`
    pub name_index: u8,
    /// `ConstantPool::_pool_holder`
    pub pool_holder: u8,
    /// The size of `ConstantPool`, which its entries follow.
    pub pool_size: u8,
    /// `Symbol::_length`
    pub symbol_length: u8,
    /// `Symbol::_body`
    pub symbol_body: u8,
    /// Where a `Symbol` has its count of references, which is two of its first eight bytes.
    pub symbol_count: u8,
    /// Unused.
    pub padding: [u8; 5],
    /// Of virtual threads.
    pub chunks: ChunkLayout,
}

impl HotSpotLayout {
    /// Whether a heap holds `address`.
    #[inline(always)]
    pub fn is_code(&self, address: u64) -> bool {
        self.heaps.iter().any(|heap| address.wrapping_sub(heap.start) < heap.bytes)
    }

    /// Whether the interpreter does.
    #[inline(always)]
    pub fn is_interpreter(&self, address: u64) -> bool {
        address.wrapping_sub(self.interpreter) < self.interpreter_bytes.into()
    }

    /// The address of the blob that holds `address`, or zero.
    #[inline(always)]
    pub fn blob_at(&self, thread: &mut impl Thread, address: u64) -> u64 {
        let holds = |heap: &&CodeHeap| address.wrapping_sub(heap.start) < heap.bytes;
        let Some(heap) = self.heaps.iter().find(holds) else { return 0 };
        let bits = self.segment_bits % 64;
        let mut segment = (address - heap.start) >> bits;
        for _ in 0..MAX_HOPS {
            // The map may end with its page.
            let place = heap.segment_map.wrapping_add(segment);
            match word(thread, place & !7, 0) >> (place % 8 * 8) & 0xff {
                0 => return heap.start.wrapping_add(segment << bits | u64::from(self.block_size)),
                FREE_SEGMENT => break,
                back => segment = segment.wrapping_sub(back),
            }
        }
        0
    }

    /// The first eight bytes of the name of `blob`.
    #[inline(always)]
    pub fn name_of(&self, thread: &mut impl Thread, blob: u64) -> u64 {
        let name = word(thread, blob, self.blob_name);
        word(thread, name, 0)
    }

    /// The shape of a frame in the interpreter.
    #[inline(always)]
    pub fn interpreter_shape(&self, thread: &mut impl Thread, from: Resumption) -> Shape {
        /// `pop r13; mov rsp, rbx`, which follows `leave`.
        const LEAVES: u64 = 0xe3_8b_48_5d_41;
        /// `mov byte [r15 + N], 0`, which has eight bytes. Java 25 has it before that.
        const UNLOCKS: u64 = 0x87_c6_41;
        if from.follows_call {
            return Shape::new(ShapeKind::INTERPRETED, 0);
        }
        let code = word(thread, from.address, 0);
        let code = if code & 0xff_ffff == UNLOCKS { word(thread, from.address, 8) } else { code };
        let is_leaving = code & 0xff_ffff_ffff == LEAVES;
        let kind = if is_leaving { ShapeKind::LEAVING } else { ShapeKind::INTERPRETING };
        Shape::new(kind, 0)
    }

    /// The shape of a frame in `blob`, which has `name`.
    #[inline(always)]
    pub fn shape(&self, thread: &mut impl Thread, blob: u64, name: u64, from: Resumption) -> Shape {
        let words = word(thread, blob, self.frame_size) as u32;
        let size = if words < 1 << 17 { 8 * words } else { 0 };
        let fixed = if size == 0 { Shape::NONE } else { Shape::new(ShapeKind::FIXED, size) };
        match name {
            _ if from.address == self.call_stub_return => Shape::new(ShapeKind::ENTRY, 0),
            names::STUBS if from.follows_call && !is_after_call(thread, from.address) => {
                Shape::new(ShapeKind::PLANTED, 0)
            }
            names::STUBS if from.follows_call => Shape::new(ShapeKind::GUARD, 0),
            _ if from.follows_call => fixed,
            names::DISPATCH => Shape::new(ShapeKind::UNSAVED, 8),
            names::ADAPTERS | names::HANDLES => Shape::new(ShapeKind::ADAPTER, 0),
            // One of the intrinsics that link method handles.
            names::NATIVE if size == 0 => Shape::new(ShapeKind::ADAPTER, 0),
            names::COMPILED => self.interrupted_shape(thread, blob, from.address, size),
            _ => fixed.after_lookahead(),
        }
    }

    /// C1 and C2 set up and take down a frame with only a few instructions.
    #[inline(always)]
    fn interrupted_shape(&self, thread: &mut impl Thread, blob: u64, at: u64, size: u32) -> Shape {
        let (bare, pushed) = (Shape::new(ShapeKind::UNSAVED, 8), Shape::new(ShapeKind::FIXED, 16));
        let (entry, loop_entry) = (self.entry(thread, blob), word(thread, blob, self.loop_entry));
        if at <= entry || at >= self.stubs(thread, blob) {
            return bare;
        }
        let (before, code) = (word(thread, at - 8, 0), word(thread, at, 0));
        if at - entry < PROLOGUE_BYTES || at.wrapping_sub(loop_entry) < PROLOGUE_BYTES {
            const PUSH_RBP: u64 = 0x55;
            let is_move = |code| matches!(code & 0xff_ffff, 0xec_8b_48 | 0xe5_89_48);
            let has_pushed = before >> 56 == PUSH_RBP;
            match code & 0xff_ffff {
                _ if code & 0xff == PUSH_RBP => return bare,
                _ if is_move(code) && has_pushed => return pushed,
                // mov [rsp - N], eax
                0x24_84_89 if code >> 48 & 0xff == 0xff => return bare,
                // sub rsp, N
                0xec_83_48 | 0xec_81_48 if has_pushed || is_move(before >> 40) => return pushed,
                0xec_83_48 | 0xec_81_48 => return bare,
                // mov [rsp + N], rbp, after a `sub` that has made room for rbp too
                0x6c_89_48 | 0xac_89_48 if before >> 8 & 0xff_ffff == 0xec_81_48 => {
                    let is_rbps = (before >> 32) as u32 == size.wrapping_sub(8);
                    let kind = if is_rbps { ShapeKind::UNSAVED } else { ShapeKind::FIXED };
                    return Shape::new(kind, size);
                }
                _ => {}
            }
        }
        const POP_RBP: u64 = 0x5d;
        const RETURN: u64 = 0xc3;
        let is_bare = match code & 0xff_ffff {
            _ if code & 0xff == POP_RBP => return pushed,
            _ if code & 0xff == RETURN => true,
            // The poll for a safepoint: cmp rsp, [r15 + N], and then `ja` and `ret`.
            0xa7_3b_49 | 0x67_3b_49 => true,
            _ if matches!(code & 0xffff, 0x87_0f | 0x05_85) => code >> 48 & 0xff == RETURN,
            // Before Java 16: mov r10, the polled page; test [r10], eax; ret.
            0x02_85_41 => code >> 24 & 0xff == RETURN,
            0x97_8b_4d => before >> 56 == POP_RBP && word(thread, at, 7) as u32 == 0xc3_02_85_41,
            _ => code & 0xffff == 0xba_49 && word(thread, at, 10) as u32 == 0xc3_02_85_41,
        };
        if is_bare { bare } else { Shape::new(ShapeKind::FIXED, size) }
    }

    /// Where the `nmethod` at `blob` is entered, once its receiver's class has been checked.
    #[inline(always)]
    pub fn entry(&self, thread: &mut impl Thread, blob: u64) -> u64 {
        let entry = word(thread, blob, self.verified_entry);
        match self.code_offset {
            0 => entry,
            code => blob + u64::from(word(thread, blob, code) as u32) + (entry & 0xffff),
        }
    }

    /// Where its own code ends.
    #[inline(always)]
    fn stubs(&self, thread: &mut impl Thread, blob: u64) -> u64 {
        blob.wrapping_add((word(thread, blob, self.stub_offset) as u32).into())
    }

    /// The note of a frame in `blob`, which has `name`.
    #[inline(always)]
    pub fn note(&self, thread: &mut impl Thread, blob: u64, name: u64, at: &Stepped) -> Note {
        let mut address = at.frame.pc.address().0;
        if !matches!(name, names::COMPILED | names::NATIVE) {
            return Note { address, ..Note::of(NoteKind::STUB, blob, name as u32) };
        }
        if name == names::COMPILED && address >= self.stubs(thread, blob) {
            // The method is on its way to call the interpreter, and is the next frame.
            if at.address == address {
                return Note::HIDDEN;
            }
            // A frame that is to be deoptimized returns to a stub, and keeps where it would have returned.
            let offset = word(thread, blob, self.original_pc) as i32;
            address = slot(thread, at.frame.rsp, offset.into()).wrapping_sub(1);
        }
        let id = word(thread, blob, self.compile_id) as u32;
        Note { address, ..Note::of(NoteKind::COMPILED, blob, id) }
    }

    /// The note of a frame that is in no blob, and so perhaps in the interpreter.
    #[inline(always)]
    pub fn interpreter_note(&self, thread: &mut impl Thread, at: &Stepped) -> Note {
        if !self.is_interpreter(at.frame.pc.address().0) {
            return Note::NONE;
        }
        let (rbp, r13) = (at.frame.rbp, if at.depth == 0 { sampled(thread, R13) } else { 0 });
        let has_no_frame = at.depth == 0 && at.caller.rbp == rbp;
        if has_no_frame && at.caller.rsp != r13 {
            // It has left its method.
            return Note::of(NoteKind::STUB, 0, 0);
        }
        let saved = slot(thread, rbp, -i64::from(self.bytecode_slot));
        let method = match has_no_frame || at.frame.rsp > rbp.wrapping_add_signed(METHOD_SLOT) {
            true => sampled(thread, RBX),
            false => slot(thread, rbp, METHOD_SLOT),
        };
        self.method_note(thread, method, [r13, if has_no_frame { 0 } else { saved }])
    }

    /// The note of a frame that runs `method`, at the first of `places` that is in its bytecode.
    ///
    /// The memory of a class that has been unloaded soon holds another of the same form. So the check
    /// is of the symbols of both names, each of which has a random number.
    #[inline(always)]
    pub fn method_note(&self, thread: &mut impl Thread, method: u64, places: [u64; 2]) -> Note {
        let constant = word(thread, method, self.const_method.into());
        let pool = word(thread, constant, self.constants.into());
        let size = word(thread, constant, self.code_size.into()) & 0xffff;
        let index = word(thread, constant, self.name_index.into()) & 0xffff;
        let name = word(thread, pool.wrapping_add(8 * index), self.pool_size.into());
        let class = word(thread, pool, self.pool_holder.into());
        let class = word(thread, class, self.class_name);
        let check = mix(self.symbol_check(thread, name), self.symbol_check(thread, class) ^ size);

        let code = constant.wrapping_add(self.const_method_size.into());
        let [first, second] = places.map(|place| place.wrapping_sub(code));
        let position = if first < size { first } else { second };
        let position = if position < size { position as u32 } else { 0 };
        Note { position, ..Note::of(NoteKind::INTERPRETED, method, check as u32) }
    }

    /// Generated names differ at their ends.
    #[inline(always)]
    fn symbol_check(&self, thread: &mut impl Thread, symbol: u64) -> u64 {
        let head = word(thread, symbol, 0);
        let length = head >> (self.symbol_length % 8 * 8) & 0xffff;
        let head = head & !(0xffff << (self.symbol_count % 8 * 8));
        // The bytes after a short text belong to nothing.
        let head = if length < 2 { head << 8 } else { head };
        let end = symbol.wrapping_add(length).wrapping_add(self.symbol_body.into());
        let tail = if length < 8 { 0 } else { word(thread, end.wrapping_sub(8), 0) };
        mix(mix(symbol, head), tail)
    }
}

/// Whether a direct call, or one through a register, ends at `address`.
#[inline(always)]
pub fn is_after_call(thread: &mut impl Thread, address: u64) -> bool {
    let before = word(thread, address.wrapping_sub(8), 0);
    before >> 24 & 0xff == 0xe8 || before >> 48 & 0xf8ff == 0xd0ff
}
