//! Walks an interpreter's own chain of frames. Each language has a module with two functions:
//! `begin` finds the thread's innermost frame, and `take_frame` adds one and goes to its caller.

mod codes;
mod php;
mod python;
mod recall;
mod ruby;
mod ruby_names;
mod structures;

use aya_ebpf::bindings::BPF_RB_NO_WAKEUP;
use cairn_unwind_tables::MAX_FRAMES as MAX_NATIVE_FRAMES;

use super::{
    maps::cpu,
    ring::submit,
    verifier::{bounded, fresh},
};
use crate::{
    cpu::Cpu,
    interpreted::{Chain, ChainEnd, ChainFrame, Language, MAX_FRAMES},
    record::Header,
};

/// The places in a walk's state of the next frame's address, and of an earlier one's with its depth.
const NEXT: usize = 0;
const MARKED: usize = 1;
const MARKED_DEPTH: usize = 2;
/// The rest is the language's own.
const OWN_STATE: usize = 3;

/// Submits the thread's interpreted frames, if it has any, and what places them on its stack.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn walk_chain(cpu_number: u32) -> u32 {
    let Some(cpu) = cpu(cpu_number) else { return 0 };
    let header = Header::new(Header::CHAIN, cpu_number);
    cpu.interpreted.chain = Chain { header, time: cpu.sample.time, end: ChainEnd::WHOLE, cycle: 0 };
    (cpu.interpreted.state, cpu.interpreted.depth, cpu.interpreted.sent_bytes) = Default::default();
    (cpu.interpreted.met, cpu.interpreted.code.head.class.length) = Default::default();
    cpu.interpreted.state[NEXT] = match cpu.interpreter.language {
        Language::NONE => recall::recall_interpreter(cpu_number),
        _ => find_innermost(cpu, cpu_number),
    };
    // Some links of a chain are no frames.
    for step in 0..2 * MAX_FRAMES as u32 {
        if follow_link(cpu_number, step) == 0 {
            break;
        }
    }
    let walk = &mut cpu.interpreted;
    if fresh(&walk.state[NEXT]) != 0 && fresh(&walk.chain.end) != ChainEnd::BROKEN {
        walk.chain.end = ChainEnd::DEPTH_LIMIT;
    }
    let depth = fresh(&walk.depth);
    if depth == 0 {
        return 0;
    }
    cpu.unchecked_bytes += fresh(&walk.sent_bytes) + depth * size_of::<ChainFrame>() as u64;
    cpu.stack_pointers_header = Header::new(Header::STACK_POINTERS, cpu_number);
    let native = u64::from(fresh(&cpu.sample.user_frames)).wrapping_sub(1);
    let length = size_of::<Header>() + 4 * (bounded::<{ MAX_NATIVE_FRAMES as u64 }>(native) + 1);
    if submit(&raw const cpu.stack_pointers_header, length as u64, BPF_RB_NO_WAKEUP) {
        let count = bounded::<{ MAX_FRAMES as u64 }>(depth - 1) + 1;
        let length = size_of::<Chain>() + size_of::<ChainFrame>() * count;
        submit(&raw const cpu.interpreted.chain, length as u64, BPF_RB_NO_WAKEUP);
    }
    0
}

/// The address of the thread's innermost frame in the CPU's interpreter, or zero.
#[inline(always)]
fn find_innermost(cpu: &Cpu, cpu_number: u32) -> u64 {
    match fresh(&cpu.interpreter.language) {
        Language::PYTHON => python::begin(cpu_number),
        Language::RUBY => ruby::begin(cpu_number),
        Language::PHP => php::begin(cpu_number),
        _ => 0,
    }
}

/// Says whether there may be more.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn follow_link(cpu_number: u32, step: u32) -> u32 {
    let Some(cpu) = cpu(cpu_number) else { return 0 };
    let walk = &mut cpu.interpreted;
    let address = walk.state[NEXT];
    if address == 0 || walk.depth >= MAX_FRAMES as u64 {
        return 0;
    }
    // Brent's way to find a cycle: the mark moves up at each power of two.
    if address == walk.state[MARKED] {
        walk.chain.end = ChainEnd::BROKEN;
        walk.chain.cycle = (walk.depth - walk.state[MARKED_DEPTH]) as u32;
        return 0;
    }
    if step & step.wrapping_add(1) == 0 {
        (walk.state[MARKED], walk.state[MARKED_DEPTH]) = (address, walk.depth);
    }
    let is_taken = match cpu.interpreter.language {
        Language::PYTHON => python::take_frame(cpu_number, address),
        Language::RUBY => ruby::take_frame(cpu_number, address),
        Language::PHP => php::take_frame(cpu_number, address),
        _ => 0,
    };
    if is_taken == 0 {
        cpu.interpreted.chain.end = ChainEnd::BROKEN;
    } else if fresh(&cpu.interpreted.state[NEXT]) == 0
        && fresh(&cpu.interpreted.chain.end) == ChainEnd::ONE_OF_SEVERAL
        && fresh(&cpu.interpreter.language) == Language::PYTHON
    {
        cpu.interpreted.state[NEXT] = python::search(cpu_number);
    }
    is_taken
}

impl Cpu {
    #[inline(always)]
    fn push_interpreted(&mut self, frame: ChainFrame) {
        let depth = fresh(&self.interpreted.depth);
        self.interpreted.frames[bounded::<{ MAX_FRAMES as u64 }>(depth)] = frame;
        self.interpreted.depth = depth + 1;
    }

    /// Notes that the native frame around `address` runs the last frame.
    #[inline(always)]
    fn set_entry(&mut self, address: u64) {
        let last = fresh(&self.interpreted.depth).wrapping_sub(1);
        let frame = &mut self.interpreted.frames[bounded::<{ MAX_FRAMES as u64 }>(last)];
        if frame.entry == 0 {
            frame.entry = address as u32 | 1;
        }
    }
}
