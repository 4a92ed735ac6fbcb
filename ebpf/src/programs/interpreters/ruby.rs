//! CRuby's frames. Each fiber has an *execution context* with an array of them, which grows down.

use cairn_unwind_tables::{MAX_FRAMES, register::RSP};

use super::{
    super::{task::Task, verifier::bounded, window::pointer},
    NEXT, OWN_STATE,
    ruby_names::{self, DEFINITION, OWNER, T_ARRAY, TYPE_MASK},
    structures::{fetch, fetched, known_state, member, remember_state, with_layout, words},
};
use crate::{
    interpreted::{ChainFrame, MAX_STRUCTURE_BYTES},
    record::End,
    ruby::RubyLayout,
};

/// The place in the walk's state of the fiber's first frame, which stands for no code.
const BOTTOM: usize = OWN_STATE;

/// The words of the thread's vector of local storage that are looked at. glibc has two for each file.
const MAX_STORAGE_WORDS: u64 = 16;
const MAX_STACK_BYTES: u64 = 1 << 28;
const MAX_NESTED_BLOCKS: u32 = 24;

/// The flags of a frame's environment, from `vm_core.h`.
const KIND_MASK: u64 = 0x7fff_0001;
const METHOD: u64 = 0x1111_0001;
const TOP: u64 = 0x4444_0001;
const C_FUNCTION: u64 = 0x5555_0001;
const DUMMY: u64 = 0x7999_0001;
const LOCAL: u64 = 0x2;
const FINISH: u64 = 0x20;
const IN_C: u64 = 0x80;
/// The bits of an internal object's flags that have its type.
const INTERNAL_TYPE_MASK: u64 = 0xf01f;

/// The positions that an index of lines has by themselves. It has blocks of bits for the rest.
const DIRECT_POSITIONS: u64 = 54;

/// The address of the thread's innermost frame, or zero.
///
/// A thread-local variable has its context. No symbol says which, so each is tried.
#[unsafe(export_name = "begin_ruby")]
#[inline(never)]
pub extern "C" fn begin(cpu_number: u32) -> u64 {
    let Some((cpu, _)) = with_layout::<RubyLayout>(cpu_number) else { return 0 };
    if pointer(ruby_names::symbols(cpu), 0) & TYPE_MASK != T_ARRAY {
        return 0;
    }
    let frame = innermost_in(cpu_number, pointer(known_state(), 0));
    if frame != 0 {
        return frame;
    }
    let storage = pointer(Task::sampled().thread_pointer(), 8);
    for place in 1..=MAX_STORAGE_WORDS {
        let frame = search_storage(cpu_number, pointer(storage, 8 * place));
        if frame != 0 {
            return frame;
        }
    }
    0
}

/// The same of the context that one file's thread-local variables have, which begin at `start`.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn search_storage(cpu_number: u32, start: u64) -> u64 {
    let Some((cpu, _)) = with_layout::<RubyLayout>(cpu_number) else { return 0 };
    if !is_pointer(start) || !fetch(cpu, start, MAX_STRUCTURE_BYTES) {
        return 0;
    }
    for offset in (0..MAX_STRUCTURE_BYTES).step_by(8) {
        let frame = innermost_in(cpu_number, fetched(cpu, offset));
        if frame != 0 {
            remember_state(start.wrapping_add(offset.into()));
            return frame;
        }
    }
    0
}

#[inline(always)]
fn is_pointer(word: u64) -> bool {
    word.is_multiple_of(8) && word >> 16 != 0 && word >> 47 == 0
}

/// The innermost frame of `context`, if that is one whose innermost handler of jumps is on the sampled
/// stack. While fibers switch, it is not.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn innermost_in(cpu_number: u32, context: u64) -> u64 {
    let Some((cpu, layout)) = with_layout::<RubyLayout>(cpu_number) else { return 0 };
    if !is_pointer(context) {
        return 0;
    }
    let [stack, size, frame, handler] = words(context);
    let frame_size = u64::from(layout.frame_size);
    let bottom = stack.wrapping_add(size.wrapping_mul(8)).wrapping_sub(frame_size);
    let rsp = cpu.deferral.registers[RSP as usize];
    let root = bounded::<{ MAX_FRAMES as u64 }>(u64::from(cpu.sample.user_frames).wrapping_sub(1));
    let height = match cpu.sample.end {
        End::ROOT => cpu.stack_pointers[root].wrapping_sub(rsp as u32).into(),
        _ => MAX_STACK_BYTES,
    };
    let is_context = size < MAX_STACK_BYTES / 8
        && stack < frame
        && frame < bottom
        && (bottom - frame).checked_rem(frame_size) == Some(0)
        && handler.wrapping_sub(rsp) < height;
    cpu.interpreted.state[BOTTOM] = bottom;
    if is_context { frame } else { 0 }
}

/// Adds the frame at `address`, and says whether it could be read.
#[unsafe(export_name = "take_ruby_frame")]
#[inline(never)]
pub extern "C" fn take_frame(cpu_number: u32, address: u64) -> u32 {
    let Some((cpu, layout)) = with_layout::<RubyLayout>(cpu_number) else { return 0 };
    let caller = address.wrapping_add(layout.frame_size.into());
    cpu.interpreted.state[NEXT] = if caller < cpu.interpreted.state[BOTTOM] { caller } else { 0 };
    let [instruction, _, code, _, environment] = words(address);
    let flags = find_method(cpu_number, environment);
    let mut frame = ChainFrame { code: 0, position: 0, entry: 0 };
    let body = match flags & KIND_MASK {
        _ if flags & 1 == 0 => return 0,
        C_FUNCTION => Some((0, 0)),
        // These hold a place for a block in C, or for a file that is being loaded.
        kind if flags & IN_C != 0 || kind == DUMMY || (kind == TOP && instruction == 0) => {
            return 1;
        }
        _ => {
            frame.entry = ChainFrame::ENTERED * u32::from(flags & FINISH != 0);
            (fetch_body(cpu_number, code) != 0).then(|| {
                frame.position = line_at(cpu_number, instruction) as u32;
                (code, fetched(cpu, layout.body_path))
            })
        }
    };
    if let Some((code, path)) = body {
        frame.code = ruby_names::key_of(cpu, cpu_number, code, path, flags & KIND_MASK == METHOD);
    }
    cpu.push_interpreted(frame);
    1
}

/// Returns the flags of `environment`, and notes the method that its code is written in, if any.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn find_method(cpu_number: u32, environment: u64) -> u64 {
    let Some((cpu, _)) = with_layout::<RubyLayout>(cpu_number) else { return 0 };
    (cpu.interpreted.state[OWNER], cpu.interpreted.state[DEFINITION]) = (0, 0);
    let [mut method, mut outer, own_flags] = words(environment.wrapping_sub(16));
    let mut flags = own_flags;
    for _ in 0..MAX_NESTED_BLOCKS {
        if flags & (LOCAL | 1) != 1 {
            break;
        }
        [method, outer, flags] = words((outer & !3).wrapping_sub(16));
    }
    if matches!(flags & KIND_MASK, METHOD | C_FUNCTION) {
        // Once the method has set `$~`, what holds that takes the entry's place and points to it.
        let inner = note_method(cpu_number, method);
        if inner != 0 {
            note_method(cpu_number, inner);
        }
    }
    own_flags
}

/// Notes the method whose entry is at `address`. If that is some other object, returns its first member.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn note_method(cpu_number: u32, address: u64) -> u64 {
    let Some((cpu, layout)) = with_layout::<RubyLayout>(cpu_number) else { return 0 };
    if !fetch(cpu, address, 40) {
        return 0;
    }
    if fetched(cpu, 0) & INTERNAL_TYPE_MASK != layout.method_type.into() {
        return fetched(cpu, 8);
    }
    cpu.interpreted.state[OWNER] = fetched(cpu, layout.method_class);
    cpu.interpreted.state[DEFINITION] = fetched(cpu, layout.method_definition);
    0
}

/// Fetches the body of the code at `address`, and says whether there is one.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn fetch_body(cpu_number: u32, address: u64) -> u32 {
    let Some((cpu, layout)) = with_layout::<RubyLayout>(cpu_number) else { return 0 };
    let is_code =
        fetch(cpu, address, 24) && fetched(cpu, 0) & INTERNAL_TYPE_MASK == layout.code_type.into();
    (is_code && fetch(cpu, fetched(cpu, layout.code_body), layout.body_size)).into()
}

/// The line of the instruction before `next` in that body. YJIT stores `next` only for a call, so it
/// may be anything, and then the line is the first.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn line_at(cpu_number: u32, next: u64) -> u64 {
    let Some((cpu, layout)) = with_layout::<RubyLayout>(cpu_number) else { return 0 };
    let position = (next.wrapping_sub(fetched(cpu, layout.body_instructions)) / 8).wrapping_sub(1);
    let is_inside = position < (fetched(cpu, layout.body_words) as u32).into();
    let count = u64::from(fetched(cpu, layout.body_lines + 16) as u32);
    let entry = match is_inside && count > 1 {
        true => entries_up_to(fetched(cpu, layout.body_lines + 24), position).wrapping_sub(1),
        false => 0,
    };
    if entry >= count {
        return 0;
    }
    let entry = fetched(cpu, layout.body_lines).wrapping_add(entry * u64::from(layout.line_size));
    // A script's first instructions have the line -1 or 0.
    (member(entry, 0) as i32).max(0) as u64
}

/// How many entries of lines begin at or before `position`, by the `succ_index_table` at `index`.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn entries_up_to(index: u64, position: u64) -> u64 {
    let Some(rest) = position.checked_sub(DIRECT_POSITIONS) else {
        // Nine counts of seven bits are in each word.
        return member(index.wrapping_add(position / 9 * 8), 0) >> (position % 9 * 7) & 0x7f;
    };
    // A block has the count before it, that before each of its words but the first, and eight words.
    let block = index.wrapping_add(DIRECT_POSITIONS / 9 * 8).wrapping_add(rest / 512 * 80);
    let ([before, before_words], word) = (words(block), rest % 512 / 64);
    let before_word = if word == 0 { 0 } else { before_words >> (9 * (word - 1)) & 0x1ff };
    let bits = member(block.wrapping_add(8 * word), 16) << (63 - rest % 64);
    u64::from(before as u32) + before_word + u64::from(bits.count_ones())
}
