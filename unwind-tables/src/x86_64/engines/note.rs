//! What is noted of a frame, to name it by.

use bytemuck::{Pod, Zeroable};

use crate::{Pc, Registers, Thread, lookahead::Resumption};

/// What a [`Note`] is about.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct NoteKind(pub u16);

impl NoteKind {
    /// There is no note.
    pub const NONE: Self = Self(0);
    /// A function that is being interpreted, at a position in its bytecode.
    pub const INTERPRETED: Self = Self(1);
    /// The machine code of a function.
    pub const COMPILED: Self = Self(2);
    /// Machine code of the engine's own.
    pub const STUB: Self = Self(3);
    /// A regular expression.
    pub const PATTERN: Self = Self(4);
    /// WebAssembly.
    pub const WASM: Self = Self(5);
    /// A link between two frames, which is not shown.
    pub const HIDDEN: Self = Self(6);
}

/// What one frame was running. Only its engine can read it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct Note {
    /// The address of the engine's record of it.
    pub subject: u64,
    /// The address in its machine code, or zero.
    pub address: u64,
    /// The position in its bytecode.
    pub position: u32,
    /// Tells it from whatever is at `subject` later.
    pub check: u32,
    /// Some of the code at `address`, which tells one compilation of a function from the next.
    pub code: u32,
    /// What it is.
    pub kind: NoteKind,
    /// The number of frames inside it.
    pub depth: u16,
}

impl Note {
    /// The lack of one.
    pub const NONE: Self = Self::of(NoteKind::NONE, 0, 0);
    /// The only one of its kind.
    pub const HIDDEN: Self = Self::of(NoteKind::HIDDEN, 0, 0);

    #[inline(always)]
    pub(super) const fn of(kind: NoteKind, subject: u64, check: u32) -> Self {
        Self { subject, address: 0, position: 0, check, code: 0, kind, depth: 0 }
    }
}

/// A frame, and the step that was taken from it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct Stepped {
    /// The frame.
    pub frame: Registers,
    /// Its caller, or zeros if that was not found.
    pub caller: Registers,
    /// Where it goes on.
    pub address: u64,
    /// The number of frames inside it, up to two.
    pub depth: u32,
    /// Whether its code is in no table.
    pub is_generated: u32,
}

impl Stepped {
    /// Where the frame goes on, and how.
    #[inline(always)]
    pub fn resumption(&self) -> Resumption {
        let is_past_pc = self.address != self.frame.pc.address().0;
        Resumption { address: self.address, follows_call: is_past_pc && self.depth != 0 }
    }
}

/// The word at `address`, or zero.
#[inline(always)]
pub(super) fn word(thread: &mut impl Thread, address: u64, offset: u16) -> u64 {
    thread.peek(address.wrapping_add(offset.into())).unwrap_or(0)
}

/// The word of the stack at `offset` from `base`, or zero.
#[inline(always)]
pub(super) fn slot(thread: &mut impl Thread, base: u64, offset: i64) -> u64 {
    thread.read(base.wrapping_add_signed(offset)).unwrap_or(0)
}

/// The sampled value of a register, or zero.
#[inline(always)]
pub(super) fn sampled(thread: &impl Thread, number: u8) -> u64 {
    thread.register(number).unwrap_or(0)
}

#[inline(always)]
pub(super) const fn caller(address: u64, rsp: u64, rbp: u64) -> Registers {
    Registers { pc: Pc::returning_to(address), rsp, rbp }
}
