//! Finds the interpreter of a process that the daemon has not met: where it found it at its start, or
//! where another process of the same program had it. A wrong guess finds no state that belongs to the
//! thread, and so no frames.

use super::{
    super::{
        linux_x86_64::HUGE_PAGE_BYTES,
        maps::{PROCESSES, PROGRAMS, cpu},
        verifier::fresh,
    },
    find_innermost,
};
use crate::interpreted::{EARLY_PROCESS, program_place};

/// Sets the CPU's interpreter, and returns the address of the thread's innermost frame, or zero.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn recall_interpreter(cpu_number: u32) -> u64 {
    let Some(cpu) = cpu(cpu_number) else { return 0 };
    // SAFETY: the value is copied at once.
    if let Some(early) = unsafe { PROCESSES.get(cpu.sample.pid | EARLY_PROCESS) } {
        cpu.interpreter = early.interpreter;
        let frame = find_innermost(cpu, cpu_number);
        if frame != 0 {
            return frame;
        }
    }
    let own = cpu.sample.program;
    // An entry that is being written is only a wrong guess.
    let Some(last) = PROGRAMS.get(program_place(&own)).filter(|it| it.loaded.key == own.key) else {
        return 0;
    };
    cpu.interpreter = last.interpreter;
    let moved = own.libraries.wrapping_sub(last.loaded.libraries);
    let aligned = moved & !(HUGE_PAGE_BYTES - 1);
    for shift in [
        own.code.wrapping_sub(last.loaded.code),
        moved,
        aligned,
        aligned.wrapping_add(HUGE_PAGE_BYTES),
    ] {
        cpu.interpreter.address = fresh(&last.interpreter.address).wrapping_add(shift);
        let frame = find_innermost(cpu, cpu_number);
        if frame != 0 {
            return frame;
        }
    }
    0
}
