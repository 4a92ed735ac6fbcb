//! CPython's frames. The sampled thread is stopped, so its own chain holds still. But it may be
//! half-way through changing it, and any process can pose as an interpreter.

use cairn_unwind_tables::mix;

use super::{
    super::{
        task::Task,
        verifier::fresh,
        window::{peek, pointer},
    },
    NEXT, OWN_STATE,
    codes::{self, FILE, NAME},
    structures::{fetch, fetched, known_state, member, remember_state, with_layout},
};
use crate::{
    cpu::Cpu,
    interpreted::{ChainEnd, ChainFrame},
    python::PythonLayout,
};

/// The places in the walk's state of the `cframe` of the next entry, of the type that code objects
/// have been found to have, and of the last file with its hash.
const C_FRAME: usize = OWN_STATE;
const CODE_TYPE: usize = OWN_STATE + 1;
const LAST_FILE: usize = OWN_STATE + 2;
const LAST_FILE_HASH: usize = OWN_STATE + 3;
/// Of the innermost frame of the `cframe` before that one.
const OUTER_FRAME: usize = OWN_STATE + 4;
/// Of the search for the thread's states: the next one, the next interpreter, and the steps so far.
const NEXT_STATE: usize = OWN_STATE + 5;
const NEXT_INTERPRETER: usize = OWN_STATE + 6;
const SEARCHED: usize = OWN_STATE + 7;

/// The most interpreters and threads' states that are looked at.
const MAX_SEARCHED: u64 = 1024;

/// The same in every version with the GIL: `ob_type`, `ob_size`, `tp_basicsize`, and a bytes object's
/// contents.
const TYPE: u16 = 8;
const SIZE: u16 = 16;
const BASIC_SIZE: u16 = 32;
const BYTES: u16 = 32;
/// The least `owner` of a frame that only marks an entry from C, on the C stack.
const OWNED_BY_C: u8 = 3;

/// The address of the thread's innermost frame, or zero.
///
/// Its state is looked for by its ID. The interpreter's own pointer to it is cleared while the
/// thread is without the GIL.
#[unsafe(export_name = "begin_python")]
#[inline(never)]
pub extern "C" fn begin(cpu_number: u32) -> u64 {
    let Some((cpu, layout)) = with_layout::<PythonLayout>(cpu_number) else { return 0 };
    let interpreter = member(cpu.interpreter.address, layout.first_interpreter);
    if interpreter == 0 {
        return 0;
    }
    let is_alone = member(interpreter, layout.next_interpreter) == 0;
    cpu.interpreted.chain.end = if is_alone { ChainEnd::WHOLE } else { ChainEnd::ONE_OF_SEVERAL };
    let known = if is_alone { frame_of(cpu_number, known_state()) } else { 0 };
    if known != 0 {
        return known;
    }
    let state = &mut cpu.interpreted.state;
    (state[NEXT_INTERPRETER], state[NEXT_STATE], state[SEARCHED]) = (interpreter, 0, 0);
    search(cpu_number)
}

/// The innermost frame of the thread's next state, or zero. It has one in each interpreter that it
/// has entered.
#[unsafe(export_name = "search_python")]
#[inline(never)]
pub extern "C" fn search(cpu_number: u32) -> u64 {
    for _ in 0..MAX_SEARCHED {
        let frame = pass_state(cpu_number);
        if frame != 1 {
            return frame;
        }
    }
    0
}

/// Takes one step of that search. Returns what it has found, or 1 if it goes on.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn pass_state(cpu_number: u32) -> u64 {
    let Some((cpu, layout)) = with_layout::<PythonLayout>(cpu_number) else { return 0 };
    let walk = &mut cpu.interpreted;
    let (state, interpreter) = (walk.state[NEXT_STATE], walk.state[NEXT_INTERPRETER]);
    walk.state[SEARCHED] += 1;
    if walk.state[SEARCHED] > MAX_SEARCHED {
        return 0;
    }
    if state != 0 {
        walk.state[NEXT_STATE] = member(state, layout.next_thread);
        let frame = frame_of(cpu_number, state);
        if frame != 0 {
            remember_state(state);
        }
        return frame.max(1);
    }
    if interpreter == 0 {
        walk.chain.end = ChainEnd::WHOLE;
        return 0;
    }
    walk.state[NEXT_STATE] = member(interpreter, layout.first_thread);
    walk.state[NEXT_INTERPRETER] = member(interpreter, layout.next_interpreter);
    1
}

/// The innermost frame of the state at `state`, if it is the thread's. One that has been freed has none.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn frame_of(cpu_number: u32, state: u64) -> u64 {
    let Some((cpu, layout)) = with_layout::<PythonLayout>(cpu_number) else { return 0 };
    if state == 0 || member(state, layout.thread_id) != Task::sampled().thread_pointer() {
        return 0;
    }
    let c_frame = if layout.c_frame == 0 { 0 } else { member(state, layout.c_frame) };
    enter(cpu, layout, c_frame);
    member(if matches!(layout.version, 11 | 12) { c_frame } else { state }, layout.current_frame)
}

/// Adds the frame at `address`, and says whether it could be read.
#[unsafe(export_name = "take_python_frame")]
#[inline(never)]
pub extern "C" fn take_frame(cpu_number: u32, address: u64) -> u32 {
    let Some((cpu, layout)) = with_layout::<PythonLayout>(cpu_number) else { return 0 };
    if !fetch(cpu, address, layout.frame_size) {
        return 0;
    }
    cpu.interpreted.state[NEXT] = fetched(cpu, layout.previous_frame);
    let mark = fetched(cpu, layout.frame_mark);
    if layout.version >= 12 && mark as u8 >= OWNED_BY_C {
        cpu.set_entry(address);
        return 1;
    }
    // Since 3.14 the low bits are tags.
    let code = fetched(cpu, layout.frame_code) & !7;
    let position = position_in(cpu_number, code) as u32;
    let key = codes::once(cpu, code, |_| key_of(cpu_number, code));
    cpu.push_interpreted(ChainFrame { code: key, position, entry: 0 });
    // `throw` links a suspended generator's frame into the chain with no entry of its own.
    let is_entry = match fresh(&layout.version) {
        ..10 => mark as u8 != 0 || fresh(&cpu.interpreted.depth) == 1,
        10 => (mark as i32) < 0 || fresh(&cpu.interpreted.depth) == 1,
        11 => fresh(&cpu.interpreted.state[NEXT]) == fresh(&cpu.interpreted.state[OUTER_FRAME]),
        _ => false,
    };
    if is_entry {
        let c_frame = fresh(&cpu.interpreted.state[C_FRAME]);
        cpu.set_entry(c_frame);
        enter(cpu, layout, pointer(c_frame, layout.previous_c_frame.into()));
    }
    // 3.9 does not link that frame to its caller.
    (is_entry || fresh(&layout.version) != 9 || fresh(&cpu.interpreted.state[NEXT]) != 0).into()
}

/// How many bytes into the instructions of `code` the frame is that has been fetched.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn position_in(cpu_number: u32, code: u64) -> u64 {
    let Some((cpu, layout)) = with_layout::<PythonLayout>(cpu_number) else { return 0 };
    let (instruction, copy) =
        (fetched(cpu, layout.frame_position), fetched(cpu, layout.frame_copy));
    match layout.version {
        ..10 => instruction,
        10 => instruction.wrapping_mul(2),
        // The list begins with its length.
        _ if layout.frame_copy != 0 && copy as u32 != 0 => {
            let copies = member(code, layout.code_copies);
            instruction.wrapping_sub(pointer(copies, 8 + 8 * (copy & 0xffff)))
        }
        _ => instruction.wrapping_sub(code).wrapping_sub(layout.code_size.into()),
    }
}

/// The next frames are those that run under `c_frame`.
#[inline(always)]
fn enter(cpu: &mut Cpu, layout: &PythonLayout, c_frame: u64) {
    cpu.interpreted.state[C_FRAME] = c_frame;
    if layout.version == 11 {
        cpu.interpreted.state[OUTER_FRAME] =
            member(member(c_frame, layout.previous_c_frame), layout.current_frame);
    }
}

/// The key of the code object at `address`, or zero if there is none. It is sent if need be.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn key_of(cpu_number: u32, address: u64) -> u64 {
    let Some((cpu, layout)) = with_layout::<PythonLayout>(cpu_number) else { return 0 };
    if !fetch(cpu, address, layout.code_size)
        || !is_alive(layout, [fetched(cpu, 0), fetched(cpu, 8), fetched(cpu, 16)])
    {
        return 0;
    }
    // Its type's size tells that it is code, and that the layout is right.
    let kind = fetched(cpu, TYPE + layout.longer_head);
    if kind == 0 || kind != fresh(&cpu.interpreted.state[CODE_TYPE]) {
        if member(kind, BASIC_SIZE + layout.longer_head) != layout.code_size.into() {
            return 0;
        }
        cpu.interpreted.state[CODE_TYPE] = kind;
    }
    let name = read_string(cpu_number, fetched(cpu, layout.code_name), NAME);
    let file = fetched(cpu, layout.code_file);
    if file == 0 || fresh(&cpu.interpreted.state[LAST_FILE]) != file {
        cpu.interpreted.state[LAST_FILE_HASH] = read_string(cpu_number, file, FILE);
        cpu.interpreted.state[LAST_FILE] = file;
    }
    if name == 0 {
        return 0;
    }
    let (lines, first_line) =
        (fetched(cpu, layout.code_lines), fetched(cpu, layout.code_first_line) as u32);
    let place = mix(mix(fresh(&cpu.interpreted.state[LAST_FILE_HASH]), first_line.into()), lines);
    let size = fetched(cpu, SIZE + layout.longer_head);
    let key = mix(mix(name, place), size << 8 | u64::from(layout.version)) | 1;
    if !codes::is_sent(key) {
        let head = &mut cpu.interpreted.code.head;
        (head.version, head.first_line) = (layout.version, first_line);
        let lines = lines.wrapping_add(layout.longer_head.into());
        codes::send(cpu_number, key, lines.wrapping_add(BYTES.into()), member(lines, SIZE));
    }
    key
}

/// Copies the string at `address` to one of the texts of the code being read. Returns its hash, or zero.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn read_string(cpu_number: u32, address: u64, which: u32) -> u64 {
    let Some((cpu, layout)) = with_layout::<PythonLayout>(cpu_number) else { return 0 };
    // Without the GIL this begins at the shared count of references, which may be zero.
    let words = peek::<[u64; 5]>(address.wrapping_add(layout.longer_head.into()));
    let [references, _, characters, _, state] = words.unwrap_or_default();
    let is_alive = layout.longer_head != 0 || is_alive(layout, [references, 0, 0]);
    // From the lowest bit: interned (2 bits, or 8), the width of a character (3), compact, ASCII.
    let state = state >> if layout.longer_head != 0 && layout.version >= 14 { 8 } else { 2 };
    let (width, is_compact, is_ascii) = (state & 7, state & 8 != 0, state & 16 != 0);
    let start =
        address.wrapping_add(if is_ascii { layout.ascii_size } else { layout.unicode_size }.into());
    if !is_alive || !is_compact || characters >= 1 << 20 {
        codes::text(cpu, which).length = 0;
        return 0;
    }
    let hash = codes::read_text(cpu_number, which, start, characters * width);
    codes::text(cpu, which).width = width as u16;
    hash.wrapping_mul(2 * width + 1)
}

/// Whether an object with these first words has references. Once it is freed, the first is zero or a
/// link. Without the GIL it has a count for its own thread, and one above two flags for the others.
#[inline(always)]
fn is_alive(layout: &PythonLayout, [first, own, shared]: [u64; 3]) -> bool {
    match layout.longer_head {
        0 => first as u32 != 0 && (first >> 32) as u16 == 0,
        _ => own >> 32 != 0 || shared >> 2 != 0,
    }
}
