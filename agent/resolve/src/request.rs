//! What has to be read for a sample, and what was found.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem::{Discriminant, discriminant},
    sync::Arc,
    time::Duration,
};

use cairn_ebpf::{interpreted::Layout, record::RootId};
use cairn_objects::DebugPlace;
use cairn_profile::{Frame, Reason};
use cairn_runtimes::{Absence, FrameView, RuntimePlace};
use cairn_unwind_tables::{
    CfiRow, FileAddress, Rule, Table,
    engines::{Note, Shape},
    lookahead::Resumption,
};

use crate::{
    process::{Contents, FileId, ObjectFile, RegionReport, Snapshot},
    sample::FunctionRecord,
    time::Time,
};

/// A request with this many items takes on no more. The samples that brought those ask again.
pub(crate) const MAX_ITEMS: usize = 4096;

/// Something to read, of the process that asks.
#[derive(Debug)]
pub enum Request {
    /// Its mappings.
    Mappings,
    /// What is in these regions, which are all from one device.
    Open(Vec<RegionReport>),
    /// What its code shows at these places, which no table describes.
    Code(BTreeSet<Resumption>),
    /// The unwind table of a file, in which these addresses are needed.
    Table(FileLocation, BTreeSet<FileAddress>),
    /// The full rows of CFI of addresses in a file.
    Rows(FileLocation, BTreeSet<FileAddress>),
    /// The frames of addresses in a file, and whether to look again for debug data that it lacks.
    Names(FileLocation, BTreeSet<FileAddress>, bool),
    /// Whether the debug data of files on this device may have come: each has the places where it was not.
    DebugData(u64, BTreeMap<FileId, Arc<[DebugPlace]>>),
    /// The frames of addresses in the kernel.
    KernelNames(BTreeSet<u64>),
    /// The frames that addresses of its generated code have now, and the region of its jitdump file.
    Generated(BTreeSet<u64>, Option<RegionReport>),
    /// The frames of places in interpreted functions, by key and position.
    Functions(BTreeMap<(u64, u32), Arc<FunctionRecord>>),
    /// The layout of its engine.
    Engine,
    /// The notes that the kernel would have made of these frames.
    Notes(BTreeSet<FrameView>),
    /// The frames of notes, whose depths are zero.
    NotedFrames(BTreeSet<Note>),
    /// The name of a user.
    User(u32),
}

/// What was found. Lists are in the order of the request's.
pub enum Reply {
    /// To [`Request::Mappings`].
    Mappings(Snapshot),
    /// To [`Request::Open`], with the process's root. That is held for as long as its ID is.
    Opened(Vec<Contents>, Option<Arc<RootId>>),
    /// To [`Request::Code`], as far as it was read: what the instructions show and what the process's
    /// engine says, with the CPU time that this took.
    Code(Vec<Rule>, Vec<Shape>, Duration),
    /// To [`Request::Table`], with its [`fingerprint`](crate::fingerprint).
    Table(Table, blake3::Hash),
    /// To [`Request::Rows`].
    Rows(Vec<Option<CfiRow>>),
    /// To [`Request::Names`].
    Names {
        /// Those of each address, outermost first.
        frames: Vec<Vec<Frame>>,
        /// Whether some debug data was not found, and so may yet be installed.
        lacks_debug_data: bool,
        /// Whether the names that were given before may be poorer.
        supersedes: bool,
        /// Where debug data was looked for, if that was all in vain.
        missed: Option<Vec<DebugPlace>>,
    },
    /// To [`Request::DebugData`]: the files for which there is one.
    DebugData(Vec<FileId>),
    /// To [`Request::KernelNames`], each with whether it holds until the next boot.
    KernelNames(Vec<(Frame, bool)>),
    /// To [`Request::Generated`], unless the process tells no names, with the CPU time that it took.
    Generated(Option<Vec<Option<DatedName>>>, Duration),
    /// To [`Request::Functions`]. A place that its runtime hides has an empty list.
    Functions(Vec<Option<Vec<Frame>>>),
    /// To [`Request::Engine`], with its name.
    Engine(Result<(String, Layout), Absence>),
    /// To [`Request::Notes`], with the CPU time that it took.
    Notes(Vec<[Note; 2]>, Duration),
    /// To [`Request::NotedFrames`], likewise.
    NotedFrames(Vec<Option<Vec<Frame>>>, Duration),
    /// To [`Request::User`].
    User(String),
    /// The file is of no use for this, at least for now.
    Refused(Reason),
    /// There is no such thing, or the file has changed.
    Nothing,
    /// It was not begun by the deadline, so nothing has been learned.
    Dropped,
}

/// What generated code is called.
pub struct DatedName {
    /// Outermost first.
    pub frames: Vec<Frame>,
    /// If it has taken the place of other code, by when it had. Otherwise zero.
    pub since: Time,
}

/// A file, and the region through which it can be opened again.
#[derive(Clone, Debug)]
pub struct FileLocation {
    /// The file.
    pub file: Arc<ObjectFile>,
    /// The region.
    pub region: RegionReport,
}

/// Where to look for the things of the process that asks.
#[derive(Clone, Debug)]
pub struct ProcessLocation {
    /// The ID of its address space. What is kept for that can go when nothing else holds this.
    pub space: Arc<u64>,
    /// The process, its parent and so on.
    pub lineage: Vec<u32>,
    /// How many of those have its mappings, being itself or what it is a fork of.
    pub alike: usize,
    /// When it started.
    pub started: Time,
    /// The root that is held for it.
    pub root: Option<Arc<RootId>>,
    /// Its root as the kernel saw it at a sample.
    pub sampled_root: Option<RootId>,
    /// A time, a little before its samples, at which it had the files mapped.
    pub time: Time,
    /// Whether it has lately replaced code, and so may have done it again before that is known.
    pub is_restless: bool,
    /// Its engine, unless that is not understood.
    pub engine: Option<Arc<RuntimePlace>>,
}

impl ProcessLocation {
    /// That of a process which has not been sampled, and had its files mapped at `time`.
    pub fn running(pid: u32, time: Time) -> Self {
        Self {
            space: Arc::default(),
            lineage: vec![pid],
            alike: 1,
            started: Time(0),
            root: None,
            sampled_root: None,
            time,
            is_restless: false,
            engine: None,
        }
    }
}

/// The kind of a request, and what it is about. One request with each ID is out at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RequestId(Discriminant<Request>, u64, u64);

impl Request {
    /// Its ID, for a sample from the address space with this one.
    pub(crate) fn id(&self, space: u64) -> RequestId {
        let (subject, part) = match self {
            Self::Mappings | Self::Code(_) | Self::Generated(..) => (space, 0),
            Self::Engine | Self::Notes(_) | Self::NotedFrames(_) => (space, 0),
            Self::Open(reports) => (space, reports[0].region.backing.device()),
            Self::DebugData(device, _) => (space, *device),
            Self::Table(it, _) | Self::Rows(it, _) | Self::Names(it, ..) => (it.file.id.0, 0),
            Self::KernelNames(_) | Self::Functions(_) => (0, 0),
            Self::User(user) => ((*user).into(), 0),
        };
        RequestId(discriminant(self), subject, part)
    }

    /// Takes on what `other`, which has the same ID, asks for.
    pub(crate) fn absorb(&mut self, other: Self) {
        match (self, other) {
            (Self::Open(all), Self::Open(mut more)) if all.len() < MAX_ITEMS => {
                more.retain(|new| !all.iter().any(|old| Arc::ptr_eq(&old.region, &new.region)));
                all.append(&mut more);
            }
            (Self::Code(all), Self::Code(more)) if all.len() + more.len() <= MAX_ITEMS => {
                all.extend(more)
            }
            (Self::Table(_, all), Self::Table(_, more))
            | (Self::Names(_, all, _), Self::Names(_, more, _)) => all.extend(more),
            (Self::Rows(_, all), Self::Rows(_, more)) if all.len() < MAX_ITEMS => all.extend(more),
            (Self::DebugData(_, all), Self::DebugData(_, more)) => all.extend(more),
            (Self::KernelNames(all), Self::KernelNames(more)) => all.extend(more),
            (Self::Generated(all, _), Self::Generated(more, _)) if all.len() < 4 * MAX_ITEMS => {
                all.extend(more)
            }
            (Self::Functions(all), Self::Functions(more)) if all.len() < MAX_ITEMS => {
                all.extend(more)
            }
            (Self::Notes(all), Self::Notes(more)) if all.len() < MAX_ITEMS / 2 => all.extend(more),
            (Self::NotedFrames(all), Self::NotedFrames(more)) if all.len() < MAX_ITEMS / 2 => {
                all.extend(more)
            }
            _ => {}
        }
    }
}
