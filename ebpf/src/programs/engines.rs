//! Steps from the frames of HotSpot, V8 and .NET, and notes what they run.
//!
//! The work is cut into many functions, so that the verifier adds their paths and does not multiply them.

use aya_ebpf::bindings::BPF_RB_NO_WAKEUP;
use bytemuck::Zeroable;
use cairn_unwind_tables::{
    Pc, Registers, Rule,
    engines::{Note, NoteKind, Shape, ShapeKind, hotspot::HotSpotLayout, v8::V8Layout},
    register::SCRATCH,
};

use super::{
    chunks::remember_innermost,
    dotnet::{dotnet_shape, note_collectible},
    engine_thread::{EngineThread, thread, with_layout},
    lookahead::resumption,
    lookup,
    maps::cpu,
    ring::submit,
    verifier::{bounded, fresh},
};
use crate::{
    cpu::Cpu,
    interpreted::Language,
    record::{End, Header, MAX_NOTES, Notes},
};

/// A function can be named only while its process lives. So the daemon is woken once in so many parts
/// of the process's age, and at its end no larger share of its samples is unread.
const WAKES_PER_AGE: u64 = 128;
/// Twice as often up to this age, since a brief process also has unread samples from its start.
const BRIEF_NANOSECONDS: u64 = 8_000_000_000;

/// Begins with `cpu.frame`, whose table has `rule`, and returns its [`Shape`].
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn find_shape(cpu_number: u32, rule: u64) -> u64 {
    let Some(cpu) = cpu(cpu_number) else { return 0 };
    let is_generated = bytemuck::cast::<_, Rule>(rule).needs_lookahead();
    cpu.engine_walk.stepped.address = resumption(cpu).address;
    let walk = &mut cpu.engine_walk;
    (walk.stepped.frame, walk.stepped.is_generated) = (cpu.frame, is_generated.into());
    (walk.stepped.depth, walk.blob) = (cpu.sample.user_frames.wrapping_sub(1).min(2), 0);
    if walk.stepped.depth != 0 {
        cpu.known_registers &= u64::from(SCRATCH);
    }
    let shape = match cpu.engine.language {
        Language::JAVA if is_generated => {
            find_blob(cpu_number);
            hotspot_shape(cpu_number)
        }
        Language::DOTNET if is_generated => dotnet_shape(cpu_number),
        Language::JAVASCRIPT if is_generated => v8_shape(cpu_number),
        Language::JAVASCRIPT if fresh(&cpu.sample.user_frames) == 1 => {
            bytemuck::cast(Shape::BUILT_IN)
        }
        _ => 0,
    };
    cpu.engine_walk.shape = bytemuck::cast(shape);
    shape
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn find_blob(cpu_number: u32) -> u32 {
    let Some((cpu, layout)) = with_layout::<HotSpotLayout>(cpu_number) else { return 0 };
    let pc = cpu.frame.pc.address().0;
    if !layout.is_interpreter(pc) {
        cpu.engine_walk.blob = layout.blob_at(&mut thread(cpu), pc);
        cpu.engine_walk.blob_name = layout.name_of(&mut thread(cpu), fresh(&cpu.engine_walk.blob));
    }
    0
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn hotspot_shape(cpu_number: u32) -> u64 {
    let Some((cpu, layout)) = with_layout::<HotSpotLayout>(cpu_number) else { return 0 };
    let (from, walk) = (cpu.engine_walk.stepped.resumption(), &cpu.engine_walk);
    bytemuck::cast(match walk.blob {
        0 if layout.is_interpreter(cpu.frame.pc.address().0) => {
            layout.interpreter_shape(&mut thread(cpu), from)
        }
        0 => Shape::NONE,
        blob => layout.shape(&mut thread(cpu), blob, walk.blob_name, from),
    })
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn v8_shape(cpu_number: u32) -> u64 {
    let Some((cpu, layout)) = with_layout::<V8Layout>(cpu_number) else { return 0 };
    bytemuck::cast(layout.shape(&mut thread(cpu), cpu.engine_walk.stepped.resumption()))
}

/// Says whether the shape has settled the step: `cpu.frame` is the caller, or the walk has ended.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn step_by_shape(cpu_number: u32) -> u32 {
    let Some(cpu) = cpu(cpu_number) else { return 0 };
    let (shape, depth) = (cpu.engine_walk.shape, u64::from(cpu.sample.user_frames));
    let mut thread = EngineThread { cpu, has_registers: depth == 1 };
    let is_code = |address| is_engine_code(cpu_number, address) != 0;
    let Some(caller) = shape.step(cpu.frame, &mut thread, is_code) else { return 0 };
    let depth = u64::from(fresh(&cpu.sample.user_frames));
    if caller.rsp == fresh(&cpu.frame.rbp).wrapping_add(16) {
        cpu.framed_depth = depth + 1;
    }
    cpu.frame = caller;
    1
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn is_engine_code(cpu_number: u32, address: u64) -> u32 {
    let Some((cpu, layout)) = with_layout::<HotSpotLayout>(cpu_number) else { return 0 };
    match cpu.engine.language {
        Language::JAVA => layout.is_code(address).into(),
        _ => lookup::may_be_code(cpu, Pc::interrupted_at(address)).into(),
    }
}

/// Notes the frame that has just been stepped from, and says whether the walk goes on.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn note_frame(cpu_number: u32) -> u32 {
    let Some(cpu) = cpu(cpu_number) else { return 0 };
    let goes_on = cpu.sample.end == End::WALKING;
    cpu.engine_walk.stepped.caller = if goes_on { cpu.frame } else { Registers::zeroed() };
    remember_innermost(cpu);
    match cpu.engine.language {
        Language::JAVA if cpu.engine_walk.blob != 0 => note_blob(cpu_number),
        Language::JAVA => note_interpreted(cpu_number),
        Language::DOTNET if cpu.engine_walk.blob != 0 => note_collectible(cpu_number),
        Language::DOTNET if cpu.engine_walk.stepped.is_generated != 0 => 0,
        Language::DOTNET => return goes_on.into(),
        _ => note_v8(cpu_number, 0) + check_function(cpu_number),
    };
    keep_note(cpu_number);
    if fresh(&cpu.engine.language) == Language::JAVASCRIPT
        && fresh(&cpu.engine_walk.stepped.depth) < 2
    {
        note_v8(cpu_number, 1);
        check_function(cpu_number);
        keep_note(cpu_number);
    }
    goes_on.into()
}

/// The place of the note that is being made.
#[inline(always)]
pub fn note(cpu: &mut Cpu) -> &mut Note {
    let walk = &mut cpu.engine_walk;
    &mut walk.record.notes[bounded::<{ MAX_NOTES as u64 }>(fresh(&walk.count))]
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn note_blob(cpu_number: u32) -> u32 {
    let Some((cpu, layout)) = with_layout::<HotSpotLayout>(cpu_number) else { return 0 };
    let walk = &cpu.engine_walk;
    *note(cpu) = match walk.shape.kind() {
        ShapeKind::PLANTED => Note::HIDDEN,
        _ => layout.note(&mut thread(cpu), walk.blob, walk.blob_name, &walk.stepped),
    };
    0
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn note_interpreted(cpu_number: u32) -> u32 {
    let Some((cpu, layout)) = with_layout::<HotSpotLayout>(cpu_number) else { return 0 };
    *note(cpu) = layout.interpreter_note(&mut thread(cpu), &cpu.engine_walk.stepped);
    0
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn note_v8(cpu_number: u32, is_second: u32) -> u32 {
    let Some((cpu, layout)) = with_layout::<V8Layout>(cpu_number) else { return 0 };
    *note(cpu) = match is_second {
        0 => layout.note(&mut thread(cpu), &cpu.engine_walk.stepped),
        _ => layout.entry_note(&mut thread(cpu), &cpu.engine_walk.stepped),
    };
    0
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn check_function(cpu_number: u32) -> u32 {
    let Some((cpu, layout)) = with_layout::<V8Layout>(cpu_number) else { return 0 };
    let Note { subject, kind, .. } = *note(cpu);
    if kind == NoteKind::COMPILED
        && fresh(&cpu.engine_walk.stepped.caller.rsp) == fresh(&cpu.engine_walk.stepped.frame.rsp)
    {
        // Without a function to tell it by, a name must serve no later sample.
        note(cpu).check = (fresh(&cpu.sample.time) >> 20) as u32;
    } else if matches!(kind, NoteKind::INTERPRETED | NoteKind::COMPILED) {
        let check = layout.check(&mut thread(cpu), subject);
        (note(cpu).check, note(cpu).kind) = (check, if check == 0 { NoteKind::NONE } else { kind });
    }
    0
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn keep_note(cpu_number: u32) -> u32 {
    let Some(cpu) = cpu(cpu_number) else { return 0 };
    if note(cpu).kind != NoteKind::NONE {
        note(cpu).depth = cpu.sample.user_frames.wrapping_sub(1) as u16;
        cpu.engine_walk.count += 1;
        if cpu.engine_walk.count % MAX_NOTES as u64 == 0 {
            send_notes(cpu);
        }
    }
    0
}

#[inline(always)]
fn send_notes(cpu: &mut Cpu) {
    let walk = &mut cpu.engine_walk;
    walk.record.header = Header::new(Header::NOTES, cpu.sample.header.cpu);
    walk.record.time = cpu.sample.time;
    let count = bounded::<{ MAX_NOTES as u64 }>(walk.count.wrapping_sub(1)) + 1;
    let length = (size_of::<Notes>() - size_of::<Note>() * (MAX_NOTES - count)) as u64;
    cpu.unchecked_bytes += length;
    submit(&raw const walk.record, length, BPF_RB_NO_WAKEUP);
}

/// Sends the rest of the sample's notes, and makes ready for the next.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn finish_notes(cpu_number: u32) -> u32 {
    let Some(cpu) = cpu(cpu_number) else { return 0 };
    (cpu.engine_walk.chunks.entry, cpu.engine_walk.innermost[0]) = (0, 0);
    if cpu.engine_walk.count == 0 {
        return 0;
    }
    if cpu.engine_walk.count % MAX_NOTES as u64 != 0 {
        send_notes(cpu);
    }
    cpu.engine_walk.count = 0;
    let now = cpu.sample.time;
    let age = now.wrapping_sub(cpu.sample.identity.start_time);
    let pause = if age < BRIEF_NANOSECONDS { age / 2 } else { age } / WAKES_PER_AGE;
    // One wake-up serves every CPU, so all keep its time in the first one's memory.
    let Some(first) = super::maps::cpu(0) else { return 0 };
    if now.wrapping_sub(fresh(&first.engine_walk.woke)) > pause {
        (first.engine_walk.woke, cpu.wakes) = (now, 1);
    }
    0
}
