//! Finds the programs whose samples can wait for the next drain.
//!
//! A deferred sample wakes the daemon, since some things can be read only while the process lives. In a
//! build, most samples are the first of their process, and of a program about which all is known.

use cairn_ebpf::process::familiar_place;
use foldhash::HashMap;

use crate::message::Command;

/// How many processes of a program must have needed nothing but their files.
const PROCESSES: u8 = 3;

#[derive(Clone, Copy)]
struct Seen {
    program: u64,
    /// The ID of its last address space.
    space: u64,
    /// How many of those have been plain. `None` once one has not.
    plain: Option<u8>,
}

/// By their places in the kernel's map, which bounds their number.
#[derive(Default)]
pub(crate) struct FamiliarPrograms(HashMap<u32, Seen>);

impl FamiliarPrograms {
    /// Notes a deferred sample. It `is_plain` if it is whole, and its process runs only native code.
    pub fn note(&mut self, program: u64, space: u64, is_plain: bool) -> Option<Command> {
        let (place, new) = (familiar_place(program), Seen { program, space: 0, plain: Some(0) });
        let in_kernel = |it: &Seen| if it.plain == Some(PROCESSES) { it.program } else { 0 };
        let seen = self.0.entry(place).or_insert(new);
        let before = in_kernel(seen);
        if seen.program != program {
            *seen = new;
        }
        let is_another = std::mem::replace(&mut seen.space, space) != space;
        let count = seen.plain.filter(|_| is_plain);
        seen.plain = count.map(|count| PROCESSES.min(count + u8::from(is_another)));
        (in_kernel(seen) != before).then(|| Command::SetFamiliar(place, in_kernel(seen)))
    }
}
