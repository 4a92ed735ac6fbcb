//! V8's frames.
//!
//! All keep a frame pointer. Below it a function's frame has its context and its `JSFunction`, and an
//! interpreted one also its bytecode and its place in that. Any other frame has its type there.

use bytemuck::{Pod, Zeroable};

use super::{
    note::{Note, NoteKind, Stepped, sampled, slot, word},
    shape::{Shape, ShapeKind},
};
use crate::{
    Thread,
    lookahead::Resumption,
    mix,
    register::{R9, R12, RBP, RDI},
};

/// From the frame pointer.
const MARK_SLOT: i64 = -8;
const FUNCTION_SLOT: i64 = -16;
/// Where an interpreted frame has its `BytecodeArray`.
pub const BYTECODE_SLOT: i64 = -32;
const POSITION_SLOT: i64 = -40;
/// The last argument of a regular expression's code.
const PATTERN_SLOT: i64 = 32;
const MAX_BYTECODE_BYTES: u64 = 1 << 24;

/// Where one build of V8 has the members of the objects that lead to a function's identity.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct V8Layout {
    /// A bit for each type of frame that runs WebAssembly.
    pub wasm_frames: u64,
    /// A bit for each through which JavaScript calls native code. No generated code has those.
    pub exit_frames: u32,
    /// The type of a regular expression's frame.
    pub pattern_frame: u16,
    /// The source, in the last argument of its code.
    pub pattern_source: u16,
    /// `Map::instance_type`
    pub map_type: u16,
    /// The instance type of a `Script`.
    pub script_type: u16,
    /// `JSFunction::shared`
    pub function_shared: u16,
    /// `SharedFunctionInfo::script`
    pub shared_script: u16,
    /// `SharedFunctionInfo::function_literal_id`, which numbers the functions of a script.
    pub shared_number: u16,
    /// `Script::id`
    pub script_id: u16,
    /// Unused.
    pub padding: [u16; 2],
}

/// Whether `word` points to an object.
#[inline(always)]
pub const fn is_object(word: u64) -> bool {
    word & 7 == 1 && word >> 47 == 0 && word >> 16 != 0
}

/// The word at `offset` of `object`, or zero. A read that faults is slow.
#[inline(always)]
pub fn member(thread: &mut impl Thread, object: u64, offset: u16) -> u64 {
    if is_object(object) { word(thread, object - 1, offset) } else { 0 }
}

impl V8Layout {
    /// The instance type of `object`, or the highest number.
    #[inline(always)]
    pub fn type_of(&self, thread: &mut impl Thread, object: u64) -> u16 {
        let map = member(thread, object, 0);
        if is_object(map) { member(thread, map, self.map_type) as u16 } else { u16::MAX }
    }

    /// The shape of a frame in generated code.
    #[inline(always)]
    pub fn shape(&self, thread: &mut impl Thread, from: Resumption) -> Shape {
        // Baseline code begins with `mov ebx, N` or `xor ebx, ebx`, then `mov r12, BYTECODE` and a call.
        let (within, framed) = (from.address % 32, Shape::new(ShapeKind::V8, self.exit_frames));
        let may_be_entering =
            if from.follows_call { within == 17 || within == 20 } else { within < 20 };
        let head = if may_be_entering { word(thread, from.address - within, 0) } else { 0 };
        let call_end = match head {
            _ if head & 0xff_ff00_0000_00ff == 0xbc_4900_0000_00bb => 20,
            _ if head as u32 == 0xbc49_db33 => 17,
            _ => 0,
        };
        match from.follows_call {
            true if within == call_end && call_end != 0 => {
                Shape::new(ShapeKind::V8_ENTERING, word(thread, from.address - 13, 0) as u32)
            }
            true => framed,
            false if within < call_end => Shape::new(ShapeKind::V8_BARE, 0),
            false => returning_shape(thread, from.address).unwrap_or(framed.after_lookahead()),
        }
    }

    /// Tells the function with this `SharedFunctionInfo` from any other, and stays the same when it is
    /// moved. Zero if it has no script.
    #[inline(always)]
    pub fn check(&self, thread: &mut impl Thread, shared: u64) -> u32 {
        let script = member(thread, shared, self.shared_script);
        if self.type_of(thread, script) != self.script_type {
            return 0;
        }
        let number = member(thread, shared, self.shared_number) as u32;
        mix(mix(0, member(thread, script, self.script_id)), number.into()) as u32 | 1
    }

    /// The note of a frame. For a function it still lacks its [check](Self::check).
    #[inline(always)]
    pub fn note(&self, thread: &mut impl Thread, at: &Stepped) -> Note {
        if at.is_generated != 0 && at.caller.rsp == at.frame.rsp {
            // Nothing is left of its frame, so only its code can tell its function.
            return self.function_note(thread, 0, at);
        }
        let rbp = if at.caller.rsp == 0 { at.frame.rbp } else { at.caller.rsp.wrapping_sub(16) };
        let size = rbp.wrapping_sub(at.frame.rsp) as i64;
        let position = if size >= -POSITION_SLOT { self.position(thread, rbp, at) } else { 0 };
        if at.is_generated == 0 && position == 0 {
            return Note::NONE;
        }
        // After an epilogue these still lie below rsp.
        let function = slot(thread, rbp, FUNCTION_SLOT);
        let mark = slot(thread, rbp, MARK_SLOT);
        if is_object(mark) {
            return Note { position, ..self.function_note(thread, function, at) };
        }
        let has_type = at.is_generated != 0 && size >= -MARK_SLOT && mark < 128;
        if has_type && mark / 2 == self.pattern_frame.into() {
            let pattern = slot(thread, rbp, PATTERN_SLOT);
            let source = member(thread, pattern, self.pattern_source);
            return Note::of(NoteKind::PATTERN, source, Self::text_check(thread, source));
        }
        let is_wasm = has_type && self.wasm_frames >> (mark / 2 % 64) & 1 != 0;
        if is_wasm { Note::of(NoteKind::WASM, 0, 0) } else { Note::NONE }
    }

    /// Another note, for generated code that may be in its prologue. Its function is in rdi then.
    #[inline(always)]
    pub fn entry_note(&self, thread: &mut impl Thread, at: &Stepped) -> Note {
        let has_pushed = at.caller.rsp.wrapping_sub(at.frame.rsp).wrapping_sub(1) >= 31;
        if at.is_generated == 0 || at.depth > 1 || has_pushed {
            return Note::NONE;
        }
        let function = sampled(thread, RDI);
        self.function_note(thread, function, at)
    }

    /// A string begins with its hash, if it has one yet, its length and its characters.
    #[inline(always)]
    pub fn text_check(thread: &mut impl Thread, string: u64) -> u32 {
        mix(mix(0, member(thread, string, 8)), member(thread, string, 16)) as u32
    }

    /// The `code` of a note.
    #[inline(always)]
    pub fn code_check(thread: &mut impl Thread, address: u64) -> u32 {
        mix(0, word(thread, address & !7, 0)) as u32
    }

    #[inline(always)]
    fn function_note(&self, thread: &mut impl Thread, function: u64, at: &Stepped) -> Note {
        let shared = member(thread, function, self.function_shared);
        if at.is_generated == 0 {
            return Note::of(NoteKind::INTERPRETED, shared, 0);
        }
        let address = at.frame.pc.address().0;
        let code = Self::code_check(thread, address);
        Note { address, code, ..Note::of(NoteKind::COMPILED, shared, 0) }
    }

    /// Where an interpreted frame is, counted from its `BytecodeArray`; zero for a frame that is none.
    #[inline(always)]
    fn position(&self, thread: &mut impl Thread, rbp: u64, at: &Stepped) -> u32 {
        let (saved, bytecode) =
            (slot(thread, rbp, POSITION_SLOT), slot(thread, rbp, BYTECODE_SLOT));
        if saved as u32 != 0 || saved >> 32 >= MAX_BYTECODE_BYTES || !is_object(bytecode) {
            return 0;
        }
        // A bytecode's handler has no frame, and saves its place only before a call.
        let is_in_handler = (at.depth == 1 || (at.depth == 0 && at.is_generated == 0))
            && sampled(thread, RBP) == rbp
            && sampled(thread, R12) == bytecode
            && sampled(thread, R9).wrapping_sub(1) < MAX_BYTECODE_BYTES;
        (if is_in_handler { sampled(thread, R9) } else { saved >> 32 }) as u32
    }
}

/// The shape of a frame that is somewhere in `pop rN; lea rsp, [rsp + 8 * rM]; push rN; ret`.
#[inline(always)]
fn returning_shape(thread: &mut impl Thread, address: u64) -> Option<Shape> {
    let is_lea = |code: u64| code & 0xff_fffc == 0x24_8d48;
    let is_return = |code: u64| code & 0xff_f8ff == 0xc3_5041;
    let (from_push, code) = (word(thread, address - 2, 0), word(thread, address, 0));
    let push = match code {
        _ if code & 0xf8ff == 0x5841 && is_lea(code >> 16) => {
            return Some(Shape::new(ShapeKind::V8_BARE, 0));
        }
        _ if is_lea(code) => code >> 32,
        _ if is_return(code) => code,
        _ => from_push,
    };
    is_return(push).then_some(Shape::new(ShapeKind::V8_RETURNING, (push >> 8) as u32 % 8))
}
