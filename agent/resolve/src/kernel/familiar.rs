//! Finds the programs whose samples can wait for the next drain.
//!
//! A deferred sample wakes the daemon, since some things can be read only while the process lives. In a
//! build, most samples are the first of their process, and of a program about which all is known.

use std::{sync::Arc, time::Duration};

use cairn_ebpf::{process::familiar_place, record::RootId};
use foldhash::HashMap;

use crate::{message::Command, process::AddressSpace, time::Time};

/// How many processes of a program must have needed nothing but their files.
const PROCESSES: u8 = 3;
/// For how long after a sample. Then its files are closed, and may have gone when they are next wanted.
const FAMILIAR_FOR: Duration = Duration::from_secs(4);

struct Seen {
    program: u64,
    /// The highest ID of its address spaces.
    space: u64,
    /// How many of those have been plain. `None` once one has not.
    plain: Option<u8>,
    /// While it is familiar: when it was last sampled, and its root. If that were let go, the next
    /// container could have the same ID, and be gone before it was opened.
    in_kernel: Option<(Time, Option<Arc<RootId>>)>,
}

/// By their places in the kernel's map, which bounds their number.
#[derive(Default)]
pub(crate) struct FamiliarPrograms(HashMap<u32, Seen>);

impl FamiliarPrograms {
    /// Notes a deferred sample. It `is_plain` if it is whole, and its process runs only native code.
    pub fn note(
        &mut self,
        (program, space): (u64, &AddressSpace),
        is_plain: bool,
        now: Time,
    ) -> Option<Command> {
        let new = || Seen { program, space: 0, plain: Some(0), in_kernel: None };
        let value = |it: &Seen| if it.in_kernel.is_some() { it.program } else { 0 };
        let place = familiar_place(program);
        let seen = self.0.entry(place).or_insert_with(new);
        let before = value(seen);
        if seen.program != program {
            *seen = new();
        }
        let count = seen.plain.filter(|_| is_plain);
        seen.plain = count.map(|count| PROCESSES.min(count + u8::from(*space.id > seen.space)));
        seen.space = seen.space.max(*space.id);
        let root = space.root.clone().or_else(|| seen.in_kernel.take()?.1);
        seen.in_kernel = (seen.plain == Some(PROCESSES)).then_some((now, root));
        (value(seen) != before).then(|| Command::SetFamiliar(place, value(seen)))
    }

    /// Has those that have rested wake the daemon once more.
    pub fn expire(&mut self, now: Time, commands: &mut Vec<Command>) {
        for (place, seen) in &mut self.0 {
            let rested = seen.in_kernel.take_if(|(last, _)| now.since(*last) >= FAMILIAR_FOR);
            commands.extend(rested.map(|_| Command::SetFamiliar(*place, 0)));
        }
    }
}
