//! PHP's frames. It has one thread, and each frame points to its caller's.

use cairn_unwind_tables::register::{R14, R15};

use cairn_unwind_tables::mix;

use super::{
    super::{task::Task, verifier::fresh, window::pointer},
    NEXT, OWN_STATE,
    codes::{self, CLASS, FILE, NAME},
    structures::{fetch, fetched, known_state, member, remember_state, with_layout, words},
};
use crate::{interpreted::ChainFrame, php::PhpLayout};

/// The places in the walk's state of the last frame that was taken. And while those are generators that
/// only yield from it: of the outermost of them, and of the frame that comes after that.
const LAST_FRAME: usize = OWN_STATE;
const OUTER_GENERATOR: usize = OWN_STATE + 1;
const RESUMER: usize = OWN_STATE + 2;

const MAX_DELEGATIONS: u32 = 256;
/// `ZEND_INTERNAL_FUNCTION`, `ZEND_USER_FUNCTION` and `ZEND_EVAL_CODE`.
const IN_C: u8 = 1;
const IN_PHP: u8 = 2;
const EVALUATED: u8 = 4;
/// `ZEND_CALL_TOP`: C has called it.
const TOP: u64 = 1 << 17;
const IS_STRING: u64 = 6;
const IS_OBJECT: u8 = 8;
const INSTRUCTION_BYTES: u64 = 32;

/// The address of the thread's innermost frame, or zero.
#[unsafe(export_name = "begin_php")]
#[inline(never)]
pub extern "C" fn begin(cpu_number: u32) -> u64 {
    let Some((cpu, layout)) = with_layout::<PhpLayout>(cpu_number) else { return 0 };
    // An extension may have threads of its own.
    let (thread, process) = Task::sampled_ids();
    let frame =
        if thread == process { member(cpu.interpreter.address, layout.current_frame) } else { 0 };
    if known_state() != cpu.interpreter.address {
        // The place may be a guess, which has to lead to a function with a name or a file.
        let function = pointer(frame, layout.frame_function.into());
        let text = match pointer(function, 0) as u8 {
            IN_C => layout.function_name,
            IN_PHP | EVALUATED => layout.function_file,
            _ => return 0,
        };
        if string_hash(cpu_number, pointer(function, text.into())) == 0 {
            return 0;
        }
        remember_state(fresh(&cpu.interpreter.address));
    }
    frame
}

/// Adds the frame at `address`, and says whether it could be read.
#[unsafe(export_name = "take_php_frame")]
#[inline(never)]
pub extern "C" fn take_frame(cpu_number: u32, address: u64) -> u32 {
    let Some((cpu, layout)) = with_layout::<PhpLayout>(cpu_number) else { return 0 };
    if !fetch(cpu, address, layout.frame_size) {
        return 0;
    }
    let (function, saved) =
        (fetched(cpu, layout.frame_function), fetched(cpu, layout.frame_instruction));
    let (mut flags, caller) =
        (fetched(cpu, layout.frame_this + 8), fetched(cpu, layout.previous_frame));
    cpu.interpreted.state[NEXT] = caller;
    if function == 0 {
        // With an object, it stands for the generators between the last frame and its caller.
        if flags as u8 == IS_OBJECT && cpu.interpreted.depth != 0 {
            cpu.interpreted.state[OUTER_GENERATOR] = fetched(cpu, layout.frame_this);
            cpu.interpreted.state[RESUMER] = caller;
            return find_delegator(cpu_number);
        }
        return 1;
    }
    cpu.interpreted.state[LAST_FRAME] = address;
    if cpu.interpreted.state[OUTER_GENERATOR] != 0 {
        flags &= !TOP;
        if find_delegator(cpu_number) == 0 {
            return 0;
        }
    }
    // A C function's record is shorter, and may end with its page.
    let is_php = fetch(cpu, function, layout.function_size) && fetched(cpu, 0) as u8 != IN_C;
    if !is_php && fetch(cpu, function, 24) && fetched(cpu, layout.function_name) == 0 {
        // Without arguments it is a fiber's first frame, and its caller is on another stack.
        if flags >> 32 == 0 {
            cpu.interpreted.state[NEXT] = 0;
        }
        return 1;
    }
    let position = if is_php { php_line(cpu_number, address, saved) as u32 } else { 0 };
    let entry = ChainFrame::ENTERED * u32::from(is_php && flags & TOP != 0);
    cpu.push_interpreted(ChainFrame { code: key_of_function(cpu_number), position, entry });
    1
}

/// Makes the generator that yields from the last frame the next, or else their resumer. Says whether
/// there was one.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn find_delegator(cpu_number: u32) -> u32 {
    let Some((cpu, layout)) = with_layout::<PhpLayout>(cpu_number) else { return 0 };
    let state = &mut cpu.interpreted.state;
    let mut generator = state[OUTER_GENERATOR];
    state[NEXT] = state[RESUMER];
    for _ in 0..MAX_DELEGATIONS {
        let frame = pointer(generator, layout.generator_frame.into());
        if frame == fresh(&state[LAST_FRAME]) {
            if fresh(&state[NEXT]) == fresh(&state[RESUMER]) {
                state[OUTER_GENERATOR] = 0;
            }
            return 1;
        }
        if frame == 0 {
            break;
        }
        (state[NEXT], generator) = (frame, pointer(generator, layout.generator_inner.into()));
    }
    0
}

/// The line of `frame`, whose function has been fetched. The interpreter has its frame in r14 and its
/// instruction in r15, and has `saved` that only if something might ask.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn php_line(cpu_number: u32, frame: u64, saved: u64) -> u64 {
    let Some((cpu, layout)) = with_layout::<PhpLayout>(cpu_number) else { return 0 };
    let first = fetched(cpu, layout.function_instructions);
    let bytes = u64::from(fetched(cpu, layout.function_length) as u32) * INSTRUCTION_BYTES;
    let is_own =
        |at: u64| at.wrapping_sub(first) < bytes && (at - first).is_multiple_of(INSTRUCTION_BYTES);
    let running = cpu.deferral.registers[R15 as usize];
    match cpu.interpreted.depth == 0 && cpu.deferral.registers[R14 as usize] == frame {
        true if is_own(running) => member(running, layout.instruction_line),
        _ if is_own(saved) => member(saved, layout.instruction_line),
        _ => fetched(cpu, layout.function_line),
    }
}

/// The key of the function that has been fetched, or zero. It is sent if need be.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn key_of_function(cpu_number: u32) -> u64 {
    let Some((cpu, layout)) = with_layout::<PhpLayout>(cpu_number) else { return 0 };
    let (file, line) = match fetched(cpu, 0) as u8 {
        IN_C => (0, 0),
        IN_PHP | EVALUATED => {
            (fetched(cpu, layout.function_file), fetched(cpu, layout.function_line) as u32)
        }
        _ => return 0,
    };
    let name = fetched(cpu, layout.function_name);
    let class = pointer(fetched(cpu, layout.function_class), layout.class_name.into());
    let key = mix(mix(string_hash(cpu_number, name), line.into()), string_hash(cpu_number, file));
    let key = mix(key, string_hash(cpu_number, class)) | 1;
    if !codes::is_sent(key) {
        cpu.interpreted.code.head.first_line = line;
        let are_read = read_php_string(cpu_number, name, NAME)
            & read_php_string(cpu_number, file, FILE)
            & read_php_string(cpu_number, class, CLASS);
        if are_read == 0 {
            return 0;
        }
        codes::send(cpu_number, key, 0, 0);
    }
    key
}

/// Zero if there is no string at `address`. The compiler has given each name a hash, though a weak one.
/// The path of evaluated code has none.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn string_hash(cpu_number: u32, address: u64) -> u64 {
    let [head, hash, length, text] = words(address);
    if head >> 32 & 0xf != IS_STRING || length == 0 {
        return 0;
    }
    if hash == 0 {
        return codes::read_text(cpu_number, FILE, address.wrapping_add(24), length);
    }
    let start = text << (64 - 8 * length.min(8));
    mix(mix(codes::seed(), hash), start ^ length) | 1
}

/// Copies the string at `address` to one of the texts. Says whether it could be read, or is absent.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn read_php_string(cpu_number: u32, address: u64, which: u32) -> u32 {
    let [head, _, length] = words(address);
    let is_string = head >> 32 & 0xf == IS_STRING && length < 1 << 20;
    let length = if is_string { length } else { 0 };
    let is_read = codes::read_text(cpu_number, which, address.wrapping_add(24), length) != 0;
    (address == 0 || (is_string && is_read)).into()
}
