//! The places where libc begins a new stack.

use std::ops::Range;

use iced_x86::{FlowControl, Mnemonic, Register};

use super::gaps::{Gaps, is_padding};
use crate::{Cfi, elf::Elf};

/// How glibc's `__start_context` begins: `mov rsp, rbx; mov rdi, [rsp]; test rdi, rdi`.
const START_CONTEXT: &[u8] = b"\x48\x89\xdc\x48\x8b\x3c\x24\x48\x85\xff";
const ENDBR64: &[u8] = b"\xf3\x0f\x1e\xfa";
/// The sizes that it has in different versions lie in this range.
const START_CONTEXT_BYTES: Range<u32> = 24..64;
const RET: u8 = 0xc3;
/// The most functions that are compared with it.
const MAX_CANDIDATES: usize = 1 << 16;

/// If the `syscall` at `start` is a `clone`, the end of the instructions that parent and child
/// both run. They test rax, and branch to a root if it is zero.
pub(super) fn clone_window(gaps: &Gaps, start: u32, is_root: impl Fn(u32) -> bool) -> Option<u32> {
    let mut instructions = gaps.decode(start).skip(1);
    let test = instructions.next()?;
    if test.mnemonic() != Mnemonic::Test || test.op0_register().full_register() != Register::RAX {
        return None;
    }
    let branches =
        instructions.take(2).take_while(|it| it.flow_control() == FlowControl::ConditionalBranch);
    branches.into_iter().find_map(|branch| {
        let child = match branch.mnemonic() {
            Mnemonic::Je => branch.near_branch_target().try_into().ok()?,
            Mnemonic::Jne => branch.next_ip32(),
            _ => return None,
        };
        is_root(child).then_some(branch.next_ip32())
    })
}

/// Whether the switch of stacks that ends at `end` is how musl's loader starts the program. It has
/// dropped all its frames by then, and unlike `longjmp` it has an endless loop after the jump.
pub(super) fn starts_program(gaps: &Gaps, end: u32) -> bool {
    let next = gaps.decode(end).take(4).find(|instruction| !is_padding(instruction));
    next.is_some_and(|it| it.is_jmp_short() && it.near_branch_target() == it.ip())
}

/// The function that `makecontext` plants as a coroutine's return address, from the byte before it.
/// Its CFI claims that it was called.
pub(super) fn coroutine_root(file: &Elf, cfi: &Cfi) -> Option<Range<u32>> {
    // Only a file with glibc in it has both.
    let candidates = cfi.pieces.iter().filter(|piece| {
        cfi.has_signal_frame
            && piece.start > 0
            && START_CONTEXT_BYTES.contains(&(piece.end - piece.start))
    });
    candidates.take(MAX_CANDIDATES).find_map(|piece| {
        let (offset, _) = file.locate(cfi.address(piece.start - 1))?;
        let bytes = file.read("code", offset, 16, 16).ok()?;
        let (before, code) = bytes.split_first()?;
        let matches = code.strip_prefix(ENDBR64).unwrap_or(code).starts_with(START_CONTEXT);
        (matches && *before != RET).then_some(piece.start - 1..piece.end)
    })
}
