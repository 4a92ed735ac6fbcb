//! What the daemon may ask about the engine of a process.

use std::{os::fd::BorrowedFd, time::Duration};

use cairn_ebpf::interpreted::Layout;
use cairn_profile::Frame;
use cairn_runtimes::{Absence, FrameView, RuntimePlace};
use cairn_unwind_tables::{
    engines::{Note, Shape},
    lookahead::Resumption,
};

use crate::{
    interface::{ReadError, SymbolLocator},
    lock::lock,
    parent::{conversation::Conversation, lookups::Lookups, pool::Lane},
    readers::Readers,
    wire::{
        descriptors::Opening, engines::EngineQuestion, request::ReadRequest, values::ReplyParser,
    },
};

impl Readers {
    /// What answers for the engine at `place` in a process, whose `memory` is an open `/proc/PID/mem`.
    pub fn engine<'a>(
        &'a self,
        process: u64,
        place: &'a RuntimePlace,
        memory: BorrowedFd<'a>,
    ) -> EngineReader<'a> {
        EngineReader { readers: self, process, place, memory, symbols: None }
    }
}

/// Asks about the engine of one process. Each list comes with its CPU time, and is empty if the engine
/// is not there.
#[derive(Clone, Copy)]
pub struct EngineReader<'a> {
    readers: &'a Readers,
    process: u64,
    place: &'a RuntimePlace,
    memory: BorrowedFd<'a>,
    symbols: Option<SymbolLocator<'a>>,
}

/// The most `.pdb` files that one request may ask for.
const MAX_SYMBOL_FILES: usize = 128;

type Timed<T> = Result<(Vec<T>, Duration), ReadError>;

impl EngineReader<'_> {
    /// Its name and version, and what the kernel needs.
    pub fn layout(&self) -> Result<Result<(String, Layout), Absence>, ReadError> {
        Ok(self.ask(EngineQuestion::Layout, |reply| reply.engine())?.0)
    }

    /// The shape of the frame at each of `places`.
    pub fn shapes(&self, places: &[Resumption]) -> Timed<Shape> {
        let question = places.iter().map(|place| (place.address, place.follows_call)).collect();
        self.list(EngineQuestion::Shapes(question), |reply| reply.plain(places.len()))
    }

    /// The notes of each frame.
    pub fn notes(&self, views: &[FrameView]) -> Timed<[Note; 2]> {
        self.list(EngineQuestion::Notes(bytemuck::cast_slice(views)), |it| it.plain(views.len()))
    }

    /// The frames of each note that still holds, outermost first.
    pub fn frames(&self, notes: &[Note], symbols: SymbolLocator) -> Timed<Option<Vec<Frame>>> {
        let reader = EngineReader { symbols: Some(symbols), ..*self };
        reader.list(EngineQuestion::Frames(bytemuck::cast_slice(notes)), |it| it.noted(notes.len()))
    }

    fn list<T>(
        &self,
        question: EngineQuestion,
        parse: impl FnOnce(&mut ReplyParser) -> Option<Vec<T>>,
    ) -> Timed<T> {
        self.ask(question, |reply| reply.engine()?.map_or(Some(Vec::new()), |_| parse(reply)))
    }

    fn ask<T>(
        &self,
        question: EngineQuestion,
        parse: impl FnOnce(&mut ReplyParser) -> Option<T>,
    ) -> Result<(T, Duration), ReadError> {
        let (Self { readers, process, place, .. }, memory) =
            (*self, [(Opening::MEMORY, self.memory)]);
        lock(&readers.processes).living.insert(process);
        let lookups =
            Lookups { symbols: self.symbols, paths: MAX_SYMBOL_FILES, ..Lookups::default() };
        let with = Conversation { lookups, ..readers.begin(Lane::Processes, &memory)? };
        let (place, forgotten) =
            ((place.language.0, place.address, place.layout), readers.forgotten(&with));
        let request = ReadRequest::Engine { process, place, question, forgotten };
        readers.ask(with, &request, &memory, |reply, _| parse(reply))
    }
}
