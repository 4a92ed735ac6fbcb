//! What every source does with a sample: filter, describe, walk, submit.

use aya_ebpf::{
    bindings::{BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP},
    helpers::{
        bpf_get_current_uid_gid,
        generated::{bpf_get_smp_processor_id, bpf_ktime_get_ns},
    },
};
use bytemuck::Zeroable;
use cairn_unwind_tables::MAX_FRAMES;

use super::{
    cgroup,
    defer::defer,
    engines, filter, interpreters, lifecycle,
    linux_x86_64::{self, UserContext},
    maps::{config, cpu},
    mirror,
    ring::{ring_level, submit},
    task::{Task, read, read_into},
    verifier::{bounded, fresh},
    walk::walk,
};
use crate::{
    cpu::{Counter, Cpu},
    interpreted::Language,
    record::{End, Header, RootId, SampleRecord},
};

/// How many bytes a CPU submits between looks at the ring's level.
const CHECK_INTERVAL_BYTES: u64 = 16 << 10;

/// The number of the CPU that is running.
#[inline(always)]
pub fn this_cpu() -> u32 {
    // SAFETY: the helper has no preconditions.
    unsafe { bpf_get_smp_processor_id() }
}

/// Monotonic nanoseconds.
#[inline(always)]
pub fn now() -> u64 {
    // SAFETY: the helper has no preconditions.
    unsafe { bpf_ktime_get_ns() }
}

/// Says whether `task`, whose process has `global_pid`, is sampled. If so, the CPU then has who it is
/// and its mapping set.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn identify(cpu_number: u32, task: u64, thread: u32, global_pid: u32) -> u32 {
    let (Some(cpu), task) = (cpu(cpu_number), Task(task)) else { return 0 };
    let leader = if thread == global_pid { task } else { task.leader() };
    let pid = leader.pid(global_pid);
    if pid == 0 && !filter::passes_without_pid() {
        return 0;
    }
    let known = lifecycle::process(global_pid);
    let identity = leader.identity();
    let follow = filter::follow(&known, identity, pid);

    (cpu.set, cpu.interpreter, cpu.engine) = (known.set, known.interpreter, known.engine);
    if known.identity != identity {
        (cpu.set.salt, cpu.interpreter.language) = (0, Language::NONE);
        cpu.engine.language = Language::NONE;
    }
    let sample = &mut cpu.sample;
    sample.set_as_of = known.set.as_of;
    sample.stack_top = known.stack_top;
    (sample.pid, sample.global_pid) = (pid, global_pid);
    (sample.identity, sample.follow) = (identity, follow);
    if !filter::passes(task, follow) {
        return 0;
    }
    read_into(&raw mut sample.comm, leader.0.wrapping_add(config!(offsets.task_comm)));
    if task.0 == leader.0 {
        sample.thread = sample.comm;
    } else {
        read_into(&raw mut sample.thread, task.0.wrapping_add(config!(offsets.task_comm)));
    }
    1
}

/// Begins a sample of [`Task::sampled`], if that passes the filter.
#[inline(always)]
pub fn begin(cpu: &mut Cpu, cpu_number: u32, task: Task) -> bool {
    let (thread, process) = Task::sampled_ids();
    if identify(cpu_number, task.0, thread, process) == 0 {
        return false;
    }
    cpu.sample.header = Header::new(Header::SAMPLE, cpu_number);
    cpu.sample.tid = task.pid(thread).into();
    cpu.sample.time = now();
    cpu.sample.user = u64::from(if mirror::is_used() {
        let credentials = read(task.0, config!(scheduler.task_credentials));
        read(credentials, config!(scheduler.credentials_user))
    } else {
        bpf_get_current_uid_gid() as u32
    });
    cgroup::label(cpu, task);
    cpu.sample.root = RootId::zeroed();
    cpu.sample.user_frames = 0;
    cpu.sample.kernel_frames = 0;
    true
}

/// Takes the user registers of a task that is in the kernel.
#[inline(always)]
pub fn registers_at_entry(cpu: &mut Cpu, task: Task) -> UserContext {
    let Some(room) = cpu.window.first_chunk_mut() else { return UserContext::None };
    linux_x86_64::of_kernel_entry(task, room, &mut cpu.deferral)
}

/// Gives the sample its user frames, or sends what the daemon needs to find them.
#[inline(always)]
pub fn walk_user(cpu: &mut Cpu, cpu_number: u32, task: Task, user: UserContext) {
    match user {
        UserContext::None => {
            // The daemon opens the executable for its build ID.
            cpu.sample.root = task.root();
            cpu.sample.end = End::ROOT;
        }
        UserContext::Abi32Bit => cpu.sample.end = End::ABI_32_BIT,
        UserContext::Abi64Bit => {
            let pages = task.mm().wrapping_add(config!(offsets.mm_exec_vm));
            read_into(&raw mut cpu.sample.executable_pages, pages);
            walk(cpu, cpu_number);
            if fresh(&cpu.engine.language) != Language::NONE {
                engines::finish_notes(cpu_number);
            }
            if fresh(&cpu.sample.end) == End::DEFERRED {
                cpu.sample.program = task.program();
            }
            if fresh(&cpu.interpreter.language) != Language::NONE
                || fresh(&cpu.sample.end) == End::DEFERRED
            {
                interpreters::walk_chain(cpu_number);
            }
        }
    }
    if fresh(&cpu.sample.end) == End::DEFERRED {
        defer(cpu_number);
    }
}

/// Where the sample's kernel frames go.
#[inline(always)]
pub fn room_for_kernel_frames(cpu: &mut Cpu) -> *mut u64 {
    let after_user = u64::from(fresh(&cpu.sample.user_frames));
    cpu.frames[bounded::<{ 2 * MAX_FRAMES as u64 }>(after_user).min(MAX_FRAMES)..].as_mut_ptr()
}

/// Submits the sample and counts it as taken, or as lost too. Says whether there was room.
///
/// The daemon reads the ring on a timer. It is woken only for a process that it should look at
/// while that still lives, when the ring is filling, or when it has gone to sleep for lack of samples.
#[inline(always)]
pub fn deliver(cpu: &mut Cpu) -> bool {
    let frames = fresh(&cpu.sample.user_frames) + fresh(&cpu.sample.kernel_frames);
    let length =
        size_of::<SampleRecord>() + 8 * bounded::<{ 2 * MAX_FRAMES as u64 }>(frames.into());
    let mut urgent = fresh(&cpu.wakes) != 0;
    if urgent {
        cpu.wakes = 0;
    }
    cpu.unchecked_bytes += length as u64;
    if cpu.unchecked_bytes > CHECK_INTERVAL_BYTES {
        cpu.unchecked_bytes = 0;
        urgent |= ring_level() > u64::from(config!(ring_bytes)) / 8;
    }
    let flags = if urgent { BPF_RB_FORCE_WAKEUP } else { BPF_RB_NO_WAKEUP };
    cpu.count(Counter::Taken, cpu.sample.measure.count());
    let has_room = submit(&raw const cpu.sample, length as u64, flags);
    if !has_room {
        cpu.count(Counter::Lost, cpu.sample.measure.count());
    }
    has_room
}
