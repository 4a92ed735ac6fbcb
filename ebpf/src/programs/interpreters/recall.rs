//! Finds the interpreter of a process that has not been sampled yet: where the daemon found it at its
//! start, or where the last process of the same program had it. A wrong guess finds no state that belongs to the thread, and so no frames.

use cairn_unwind_tables::mix;

use super::{
    super::{
        linux_x86_64::HUGE_PAGE_BYTES,
        maps::{PROCESSES, PROGRAMS, config, cpu},
        task::{Task, read},
        verifier::fresh,
    },
    find_innermost,
};
use crate::interpreted::{EARLY_PROCESS, KNOWN_PROGRAMS, Program};

/// The sampled process's program and its entry, and where its code and its libraries begin.
#[inline(always)]
fn program() -> Option<(u64, &'static mut Program, u64, u64)> {
    let task = Task::sampled();
    let (mm, key) = (task.mm(), mix(config!(seed), task.executable()));
    let entry = PROGRAMS.get_ptr_mut((key >> 32) as u32 % KNOWN_PROGRAMS)?;
    let (code, libraries) = (config!(offsets.mm_start_code), config!(offsets.mm_mmap_base));
    // SAFETY: it consists of integers, and a mix of two CPUs' writes is only a wrong guess.
    Some((key, unsafe { &mut *entry }, read(mm, code), read(mm, libraries)))
}

/// Notes that the sampled process has the CPU's interpreter.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn remember_interpreter(cpu_number: u32) -> u32 {
    let (Some(cpu), Some((key, entry, code, libraries))) = (cpu(cpu_number), program()) else {
        return 0;
    };
    *entry = Program { key, code, libraries, interpreter: cpu.interpreter };
    0
}

/// Sets the CPU's interpreter, and returns the address of the thread's innermost frame, or zero.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn recall_interpreter(cpu_number: u32) -> u64 {
    let (Some(cpu), Some((key, last, code, libraries))) = (cpu(cpu_number), program()) else {
        return 0;
    };
    // SAFETY: the value is copied at once.
    if let Some(early) = unsafe { PROCESSES.get(cpu.sample.pid | EARLY_PROCESS) } {
        cpu.interpreter = early.interpreter;
        let frame = find_innermost(cpu, cpu_number);
        if frame != 0 {
            return frame;
        }
    }
    if last.key != key {
        return 0;
    }
    cpu.interpreter = last.interpreter;
    let moved = libraries.wrapping_sub(last.libraries);
    let aligned = moved & !(HUGE_PAGE_BYTES - 1);
    for shift in
        [code.wrapping_sub(last.code), moved, aligned, aligned.wrapping_add(HUGE_PAGE_BYTES)]
    {
        cpu.interpreter.address = fresh(&last.interpreter.address).wrapping_add(shift);
        let frame = find_innermost(cpu, cpu_number);
        if frame != 0 {
            return frame;
        }
    }
    0
}
