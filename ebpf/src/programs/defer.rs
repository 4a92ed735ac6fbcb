//! Hands the daemon what it needs to finish a walk: the registers, and a copy of the stack.

use aya_ebpf::bindings::BPF_RB_NO_WAKEUP;
use cairn_unwind_tables::register::RSP;

use super::{
    goroutine::copy_goroutine,
    linux_x86_64::RED_ZONE_BYTES,
    maps::{FAMILIAR, config, cpu},
    pages::{MAX_TRIED_PAGES, copy_pages},
    ring::{ring_level, submit},
    task::{Task, read},
    verifier::fresh,
};
use crate::{
    cpu::Cpu,
    process::familiar_place,
    record::{Deferral, End, FAR_BYTES, Header, PAGE_BYTES},
};

/// The most of the copy to spend on frames that the kernel has already walked.
const MAX_REWALKED_BYTES: u64 = 64 << 10;

/// A process that has lived for so many nanoseconds is worth teaching the kernel at once.
const YOUNG_FOR: u64 = 1_000_000_000;

/// Submits a [`Deferral`] and its pages, or changes the sample's end to say that it could not.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn defer(cpu_number: u32) -> u32 {
    let Some(cpu) = cpu(cpu_number) else { return 0 };
    let task = Task::sampled();
    cpu.sample.root = task.root();
    cpu.sample.stack_top = read(task.mm(), config!(offsets.mm_start_stack));
    let level = ring_level();
    if !is_familiar(cpu) || level > u64::from(config!(ring_bytes)) / 8 {
        cpu.wakes = 1;
    }

    let top = cpu.deferral.registers[RSP as usize];
    let resumes = cpu.frame.rsp.wrapping_sub(top) > MAX_REWALKED_BYTES;
    cpu.deferral.header = Header::new(Header::DEFERRAL, cpu_number);
    cpu.deferral.stopped_at = cpu.frame;
    cpu.deferral.resumes = resumes.into();
    cpu.deferral.thread_pointer = task.thread_pointer();
    // Copies get half of the ring, so that they never crowd out samples.
    if level > u64::from(config!(ring_bytes)) / 2
        || !submit(&cpu.deferral, size_of::<Deferral>() as u64, BPF_RB_NO_WAKEUP)
    {
        cpu.sample.end = End::OVER_BUDGET;
        return 0;
    }

    // The main thread's stack ends at its arguments, and any other's at its thread control block.
    let rsp = if resumes { cpu.frame.rsp } else { top };
    let control_block = fresh(&cpu.deferral.thread_pointer);
    let above = cpu.sample.stack_top.wrapping_sub(rsp).min(control_block.wrapping_sub(rsp));
    let end = rsp.wrapping_add(above.min(MAX_TRIED_PAGES * PAGE_BYTES));
    copy_pages(cpu_number, Header::PAGE.into(), rsp.wrapping_sub(RED_ZONE_BYTES), end);

    // Beyond a very large frame, or a signal handler's stack, the walk goes on near the root.
    let (thread, process) = Task::sampled_ids();
    let top = if thread == process { cpu.sample.stack_top } else { control_block };
    if top.wrapping_sub(rsp) > fresh(&cpu.window_start).wrapping_sub(rsp) {
        copy_pages(cpu_number, Header::FAR_PAGE.into(), top.wrapping_sub(FAR_BYTES), top);
    }
    copy_goroutine(cpu_number, control_block)
}

/// Whether the daemon can finish the sample after its process has ended.
#[inline(always)]
fn is_familiar(cpu: &Cpu) -> bool {
    let program = cpu.sample.program.in_root(&cpu.sample.root);
    cpu.sample.time.wrapping_sub(cpu.sample.identity.start_time) < YOUNG_FOR
        && FAMILIAR.get(familiar_place(program)).is_some_and(|known| fresh(known) == program)
}
