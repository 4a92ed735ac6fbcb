//! Gives one sample's places their names, or asks for the first that is lacking.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use cairn_objects::DebugPlace;
use cairn_profile::{HashedFrame, Module};
use foldhash::HashMap;

use super::{
    engines::EngineNames,
    files::{FileNames, by_address, unnamed},
    generated::{Reading, push_generated},
};
use crate::{
    process::{AddressSpace, FileId},
    request::Request,
    time::Time,
    unwind::{Located, Place},
    waiting::Deadline,
};

/// A stack that is being named.
pub(super) struct Naming<'a> {
    /// Outermost first.
    pub frames: Vec<HashedFrame>,
    /// Which of those each place has become, likewise.
    pub named: Vec<Range<usize>>,
    /// Whether the same places will have the same names for as long as nothing is superseded.
    pub is_lasting: bool,
    /// Whether one `[jit]` stands for several frames.
    pub has_folded: bool,
    /// Whether it waits for a search for debug data that is not yet overdue. With hundreds of files,
    /// each sample would wait for one after another.
    pub awaits_searches: bool,
    /// For each device, the files whose debug data it waits to have looked for, and where.
    pub searches: BTreeMap<u64, BTreeMap<FileId, Arc<[DebugPlace]>>>,
    pub files: &'a mut HashMap<FileId, FileNames>,
    pub engines: &'a EngineNames,
    /// The names of its generated code, and the sample's time.
    pub generated: (Option<&'a Reading>, Time),
    pub space: &'a AddressSpace,
    pub deadline: Deadline<'a>,
}

impl Naming<'_> {
    pub fn wait_or_do_without(&mut self, request: Request) -> Result<(), Request> {
        self.is_lasting = false;
        self.deadline.wait(request)
    }

    /// Adds the frames of one of [`UserFrames::runs`](crate::unwind::UserFrames::runs).
    pub fn add(&mut self, run: &[Place]) -> Result<(), Request> {
        let (before, now) = (self.frames.len(), self.deadline.now);
        match &run[0] {
            Place::File(first) => return self.add_in_file(first, run),
            Place::Unusable(mapped, offset) => {
                let name = mapped.region.backing.path().file_name().unwrap_or_default();
                let module = Module::new(name.to_string_lossy(), "");
                self.frames.push(unnamed(Arc::new(module), *offset).into());
                self.is_lasting = false;
            }
            Place::Noted(first, second) => {
                let known = self.engines.get(*self.space.id, (first, second.as_deref()), now);
                let engine = self.space.engine.as_ref().filter(|_| known.is_none());
                self.frames.extend_from_slice(known.unwrap_or_default());
                self.frames.extend(engine.map(|engine| (engine.rules().unread)()));
                self.is_lasting &= known.is_some();
            }
            Place::Generated(address) => {
                push_generated(&mut self.frames, self.generated.0, *address, self.generated.1);
                self.has_folded |= self.frames.len() == before;
            }
        }
        self.named.push(before..self.frames.len());
        Ok(())
    }

    fn add_in_file(&mut self, first: &Located, run: &[Place]) -> Result<(), Request> {
        let (names, now) = (self.files.entry(first.file.id).or_default(), self.deadline.now);
        names.used = now;
        let search = names.due_search(now);
        let is_search_due = search.is_some();
        let search = search.filter(|search| self.awaits_searches || search.is_overdue(now));
        let awaits_reader = search.as_ref().is_some_and(|search| search.places().is_none());
        if let Some(places) = search.and_then(|search| search.places().cloned()) {
            let device = first.region.region.backing.device();
            self.searches.entry(device).or_default().insert(first.file.id, places);
        }
        for located in run.iter().rev().filter_map(Place::located) {
            let (before, known) = (self.frames.len(), names.frames.get(&located.address, now));
            self.is_lasting &= known.is_some() && !is_search_due;
            if awaits_reader || (known.is_none() && names.unreadable_until <= now) {
                let lacking = known.is_none().then_some(located.address).into_iter().collect();
                self.deadline.wait(Request::Names(located.location(), lacking, false))?;
            }
            match known {
                Some(known) => self.frames.extend(known.iter().cloned()),
                None => self.frames.push(by_address(&located.file, located.address).into()),
            }
            self.named.push(before..self.frames.len());
        }
        Ok(())
    }
}
