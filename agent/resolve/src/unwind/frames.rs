//! A sample's user frames, before they have names.

use std::{rc::Rc, sync::Arc};

use cairn_profile::Reason;
use cairn_runtimes::{FrameView, JitFrames, Role, chain_of};
use cairn_unwind_tables::{
    FileAddress, Pc,
    engines::{Note, NoteKind},
};

use crate::{
    process::{FileId, MappedRegion, ObjectFile},
    request::FileLocation,
};

/// An address in a file, and the region through which the file can be opened again.
pub(crate) struct Located {
    pub file: Arc<ObjectFile>,
    pub address: FileAddress,
    pub region: Rc<MappedRegion>,
}

impl Located {
    pub fn location(&self) -> FileLocation {
        FileLocation { file: self.file.clone(), region: self.region.report() }
    }
}

/// Where a frame's code is. No address in a process goes further than its name.
pub(crate) enum Place {
    File(Located),
    /// At this offset of a file that could not be used.
    Unusable(Rc<MappedRegion>, u64),
    /// At this address of code that was generated at run time.
    Generated(u64),
    /// In an engine, at the first of these notes that can be read. Their depths are zero.
    Noted(Note, Option<Box<Note>>),
}

#[derive(Default)]
pub(crate) struct UserFrames {
    /// Innermost first.
    pub places: Vec<Place>,
    /// The low half of each one's rsp, if the sample has interpreted frames.
    pub stack_pointers: Vec<u32>,
    pub incomplete: Option<Reason>,
    /// The frames of an engine that the kernel has not noted, each with its place.
    pub views: Vec<(usize, FrameView)>,
    /// Those of a deferred walk that has reached the root, if all of this follows from them.
    pub finished_pcs: Vec<Pc>,
}

impl UserFrames {
    pub fn in_files(&self) -> impl Iterator<Item = &Located> {
        self.places.iter().filter_map(Place::located)
    }

    /// Each run of frames in one file. Every other frame is a run by itself.
    pub fn runs(&self) -> impl DoubleEndedIterator<Item = &[Place]> {
        self.places.chunk_by(|a, b| {
            a.located().zip(b.located()).is_some_and(|(a, b)| Arc::ptr_eq(&a.file, &b.file))
        })
    }

    /// The file and the addresses of each run that has some.
    pub fn by_file(&self) -> impl Iterator<Item = (FileId, impl Iterator<Item = FileAddress>)> {
        self.runs().filter_map(|run| {
            let addresses = run.iter().filter_map(Place::located).map(|it| it.address);
            Some((run[0].located()?.file.id, addresses))
        })
    }

    pub fn generated(&self) -> impl Iterator<Item = u64> + Clone {
        self.places.iter().filter_map(Place::generated)
    }

    /// What each frame does for an interpreter's chain. It is empty if none is in an interpreter's file.
    pub fn roles(&self) -> Vec<Option<Role>> {
        let mut builds = self.in_files().filter_map(|it| it.file.runtime.as_ref());
        let Some(rules) = builds.find_map(|it| chain_of(it.language)) else { return Vec::new() };
        let own = |at: usize| {
            let located = self.places.get(at)?.located()?;
            Some((located.file.runtime.as_ref()?, located.address))
        };
        let in_file = |at| {
            let (build, address) = own(at)?;
            build.roles.iter().find(|(code, _)| code.contains(&address)).map(|(_, role)| *role)
        };
        let role = |(at, place): (usize, &Place)| match rules.jit {
            _ if place.generated().is_none() => in_file(at),
            JitFrames::None => None,
            JitFrames::Called => own(at + 1).and(Some(Role::Helper)),
            JitFrames::JumpedTo => Some(in_file(at + 1).map_or(Role::Evaluator, |_| Role::Helper)),
        };
        self.places.iter().enumerate().map(role).collect()
    }

    pub fn notes(&self) -> impl Iterator<Item = (&Note, Option<&Note>)> {
        self.places.iter().filter_map(Place::notes)
    }
}

impl Place {
    /// Takes on a note of this frame. Code in a file is an engine's own, unless it is interpreting.
    pub fn add_note(&mut self, note: Note) {
        let note = Note { depth: 0, ..note };
        match self {
            _ if note.kind == NoteKind::NONE => {}
            Self::File(_) if note.kind != NoteKind::INTERPRETED => {}
            Self::Noted(_, second) => *second = Some(note.into()),
            _ => *self = Self::Noted(note, None),
        }
    }

    pub fn located(&self) -> Option<&Located> {
        if let Self::File(located) = self { Some(located) } else { None }
    }

    pub fn notes(&self) -> Option<(&Note, Option<&Note>)> {
        if let Self::Noted(first, second) = self { Some((first, second.as_deref())) } else { None }
    }

    pub fn generated(&self) -> Option<u64> {
        if let Self::Generated(address) = self { Some(*address) } else { None }
    }
}
