//! Tells the kernel which interpreter and which engine a process runs.

use std::rc::Rc;

use bytemuck::Zeroable;
use cairn_ebpf::{
    interpreted::{Layout, MAX_LAYOUTS, ProcessInterpreter, Program},
    record::{End, SampleRecord},
};
use cairn_runtimes::RuntimePlace;

use crate::{message::Command, process::AddressSpace};

/// An interpreter or an engine as the kernel has it, and a hold on the place of its layout.
pub(super) type Taught = (ProcessInterpreter, Option<Rc<Layout>>);

#[derive(Default)]
pub(super) struct Layouts {
    /// What the kernel's map has. Each process that is told of one holds it.
    layouts: Vec<Rc<Layout>>,
    /// Times that it was full.
    pub refusals: u64,
}

impl Layouts {
    /// Its interpreter and its engine.
    pub fn of(&mut self, space: &AddressSpace, commands: &mut Vec<Command>) -> [Taught; 2] {
        let engine = space.engine.as_ref();
        let engine = engine.and_then(|it| {
            Some(RuntimePlace { layout: **it.layout.as_ref()?, ..**it.place.as_ref()? })
        });
        [space.interpreter(), engine].map(|place| {
            place.and_then(|it| self.teach(it, commands)).unwrap_or((Zeroable::zeroed(), None))
        })
    }

    /// Tells where the next processes of its program may have their interpreter. This one may have ended:
    /// those of some programs are never sampled twice.
    pub fn teach_program(
        &mut self,
        space: &AddressSpace,
        sample: &SampleRecord,
        commands: &mut Vec<Command>,
    ) {
        let loaded = sample.program;
        // During an `exec`, a sample can have the new program and the old address space.
        if matches!(sample.end, End::DEFERRED | End::OVER_BUDGET)
            && loaded.code != 0
            && let Some((interpreter, _)) =
                space.interpreter().and_then(|it| self.teach(it, commands))
        {
            commands.push(Command::SetProgram(Program { loaded, interpreter }));
        }
    }

    fn teach(&mut self, place: RuntimePlace, commands: &mut Vec<Command>) -> Option<Taught> {
        let RuntimePlace { language, address, layout } = place;
        let index = self.layouts.iter().position(|known| **known == layout).or_else(|| {
            let unused = self.layouts.iter().position(|it| Rc::strong_count(it) == 1);
            let fresh = Some(self.layouts.len()).filter(|count| *count < MAX_LAYOUTS as usize);
            // A walk that is under way may still use one that has just been let go.
            let index = fresh.or(unused)?;
            commands.push(Command::SetLayout(index as u32, layout));
            self.layouts.splice(index..self.layouts.len().min(index + 1), [Rc::new(layout)]);
            Some(index)
        });
        self.refusals += u64::from(index.is_none());
        let taught = ProcessInterpreter { address, layout: index? as u32, language, padding: 0 };
        Some((taught, Some(self.layouts[index?].clone())))
    }
}
