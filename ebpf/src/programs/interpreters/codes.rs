//! Keys an interpreter's functions by what they say, and sends each to the daemon once.

use core::mem::offset_of;

use aya_ebpf::bindings::BPF_RB_NO_WAKEUP;
use cairn_unwind_tables::mix;

use super::super::{
    maps::{SENT, config, cpu},
    ring::{ring_level, submit},
    verifier::{bounded, fresh},
    window::copy_from_user,
};
use crate::{
    cpu::Cpu,
    interpreted::{CodeRecord, FILE_BYTES, LINES_BYTES, MET_OBJECTS, NAME_BYTES, Text, slot},
    record::Header,
};

/// The most that one sample sends. Further functions have their names from a later one.
const MAX_SENT_BYTES: u64 = 256 << 10;

/// What every key begins with.
#[inline(always)]
pub fn seed() -> u64 {
    config!(seed)
}

/// The texts of the code being read.
pub const NAME: u32 = 0;
pub const FILE: u32 = 1;
pub const CLASS: u32 = 2;

/// Copies `length` bytes of UTF-8 to one of those. Returns their hash, or zero and leaves it empty.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn read_text(cpu_number: u32, which: u32, address: u64, length: u64) -> u64 {
    let Some(cpu) = cpu(cpu_number) else { return 0 };
    let code = &mut cpu.interpreted.code;
    let (kept, hash);
    if which == FILE {
        kept = length.min(FILE_BYTES as u64);
        let (room, start) = (code.file.as_mut_ptr(), address.wrapping_add(length - kept));
        hash = copy_text::<{ FILE_BYTES as u64 }, { FILE_BYTES as u64 / 8 }>(room, start, kept);
    } else {
        kept = length.min(NAME_BYTES as u64);
        let room = if which == NAME { code.name.as_mut_ptr() } else { code.class.as_mut_ptr() };
        hash = copy_text::<{ NAME_BYTES as u64 }, { NAME_BYTES as u64 / 8 }>(room, address, kept);
    }
    *text(cpu, which) = Text { length: if hash == 0 { 0 } else { kept as u16 }, width: 0 };
    hash
}

#[inline(always)]
pub fn text(cpu: &mut Cpu, which: u32) -> &mut Text {
    let head = &mut cpu.interpreted.code.head;
    match which {
        NAME => &mut head.name,
        FILE => &mut head.file,
        _ => &mut head.class,
    }
}

#[inline(always)]
fn copy_text<const BYTES: u64, const WORDS: u64>(room: *mut u64, address: u64, length: u64) -> u64 {
    let mut hash = mix(seed(), length);
    if length != 0 {
        let last = bounded::<WORDS>((length - 1) / 8);
        // SAFETY: `room` has that many words, which the verifier checks.
        unsafe { room.add(last).write(0) };
        if !copy_from_user::<BYTES>(room.cast(), address, length) {
            return 0;
        }
        for index in 0..WORDS {
            let index = bounded::<WORDS>(index);
            // SAFETY: as above.
            hash = mix(hash, unsafe { room.add(index).read_volatile() });
            if index == last {
                break;
            }
        }
    }
    hash | 1
}

/// What `read` says of the object at `address`, unless this walk has lately met that. Its frame keeps it
/// alive until the walk is over. Of zero it must say zero.
#[inline(always)]
pub fn once(cpu: &mut Cpu, address: u64, read: impl FnOnce(&mut Cpu) -> u64) -> u64 {
    let place = || bounded::<{ MET_OBJECTS as u64 }>(mix(0, address) >> 40);
    if fresh(&cpu.interpreted.met[place()][0]) != address {
        let hash = read(cpu);
        cpu.interpreted.met[place()] = [address, hash];
    }
    fresh(&cpu.interpreted.met[place()][1])
}

/// Whether the daemon has the code with this key.
#[inline(always)]
pub fn is_sent(key: u64) -> bool {
    SENT.get(slot(key)).is_some_and(|sent| fresh(sent) == key)
}

/// Sends the code being read, with `length` bytes of lines from `address` if they are in memory.
#[unsafe(export_name = "send_code")]
#[inline(never)]
pub extern "C" fn send(cpu_number: u32, key: u64, address: u64, length: u64) -> u32 {
    let Some(cpu) = cpu(cpu_number) else { return 0 };
    // Like copies of stacks, they must never crowd out samples.
    if cpu.interpreted.sent_bytes > MAX_SENT_BYTES
        || ring_level() > u64::from(config!(ring_bytes)) / 2
    {
        return 0;
    }
    let code = &mut cpu.interpreted.code;
    code.head.header = Header::new(Header::CODE, cpu.sample.header.cpu);
    (code.head.key, code.head.language) = (key, cpu.interpreter.language);
    let mut length = length.min(LINES_BYTES as u64 - 1);
    if length != 0
        && !copy_from_user::<{ LINES_BYTES as u64 }>(code.lines.as_mut_ptr(), address, length)
    {
        length = 0;
    }
    let length = offset_of!(CodeRecord, lines) + bounded::<{ LINES_BYTES as u64 }>(length);
    cpu.interpreted.sent_bytes += length as u64;
    // Another CPU that sees the key puts its sample in the ring after this.
    if submit(code, length as u64, BPF_RB_NO_WAKEUP)
        && let Some(sent) = SENT.get_ptr_mut(slot(key))
    {
        // SAFETY: it is one word, which is written whole.
        unsafe { sent.write_volatile(key) };
    }
    0
}
