//! What the programs and the daemon share of every interpreter.
//!
//! An interpreter keeps its own chain of frames, which is walked apart from the native stack. A
//! frame names its code by a key. The first sample to meet a key sends a [`CodeRecord`] before it,
//! so the daemon never reads a process's memory, and a process may end at any time.

use bytemuck::{Pod, Zeroable};
use cairn_unwind_tables::engines::hosted::HostedLayout;

use crate::{header::Header, process::LoadedProgram};

/// The most interpreted frames in a sample.
pub const MAX_FRAMES: usize = 1024;
/// The most layouts that are in use at one time.
pub const MAX_LAYOUTS: u32 = 1024;
/// The places after those, for the interpreters of processes that ran before the programs.
pub const EARLY_LAYOUTS: u32 = 16;
/// Added to such a process's pid in the daemon's namespace, it is the key of an entry that has only its
/// interpreter. No pid is as large.
pub const EARLY_PROCESS: u32 = 1 << 31;
/// The keys that the programs remember having sent.
pub const SENT_CODES: usize = 1 << 14;
/// The functions, classes and files that one walk remembers the hashes of.
pub const MET_OBJECTS: usize = 32;
/// The threads whose interpreter's state they remember the address of.
pub const KNOWN_THREADS: usize = 1 << 12;
/// The programs whose interpreter they are told the place of.
pub const KNOWN_PROGRAMS: u32 = 256;

/// The bytes that are kept of a function's name, and of its class's, from their starts.
pub const NAME_BYTES: usize = 256;
/// The bytes that are kept of a file's path, from its end.
pub const FILE_BYTES: usize = 512;
/// The bytes that are kept of a table of lines.
pub const LINES_BYTES: usize = 8192;

/// The place of a function's key among the [`SENT_CODES`].
#[inline(always)]
pub const fn slot(key: u64) -> u32 {
    (key >> 32) as u32 % SENT_CODES as u32
}

/// The place of a program among the [`KNOWN_PROGRAMS`].
#[inline(always)]
pub const fn program_place(program: &LoadedProgram) -> u32 {
    (program.key >> 32) as u32 % KNOWN_PROGRAMS
}

/// Which runtime it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct Language(pub u16);

impl Language {
    /// There is none.
    pub const NONE: Self = Self(0);
    /// CPython.
    pub const PYTHON: Self = Self(1);
    /// Go, of which the programs need not be told.
    pub const GO: Self = Self(2);
    /// HotSpot, which is an engine.
    pub const JAVA: Self = Self(3);
    /// V8, which is one too.
    pub const JAVASCRIPT: Self = Self(4);
    /// CRuby.
    pub const RUBY: Self = Self(5);
    /// PHP.
    pub const PHP: Self = Self(6);
    /// .NET's runtime, which is an engine.
    pub const DOTNET: Self = Self(7);
}

/// Where a runtime has the members of its structures, in its language's own terms.
pub type Layout = [u64; 18];

/// The most bytes that are read of an interpreter's structure at once.
pub const MAX_STRUCTURE_BYTES: u16 = 256;

/// What the layout of every interpreter ends with.
#[inline(always)]
pub fn hosted(layout: &Layout) -> &HostedLayout {
    let [.., last] = bytemuck::must_cast_ref::<_, [HostedLayout; 9]>(layout);
    last
}

/// The interpreter in a process, or its engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct ProcessInterpreter {
    /// Where its state is.
    pub address: u64,
    /// Its index in the map of layouts.
    pub layout: u32,
    /// Which it is.
    pub language: Language,
    /// Unused.
    pub padding: u16,
}

/// Where one process of a program had its interpreter.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Program {
    /// Where it had the rest.
    pub loaded: LoadedProgram,
    /// Its interpreter.
    pub interpreter: ProcessInterpreter,
}

/// One interpreted frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct ChainFrame {
    /// The key of its [`CodeRecord`], or zero if that could not be read.
    pub code: u64,
    /// Where in the code it is.
    pub position: u32,
    /// If native code has called it: the low half of an address in the native frame that runs it,
    /// and so runs the frames inside it too, or [`Self::ENTERED`]. Else zero.
    pub entry: u32,
}

impl ChainFrame {
    /// The `entry` where the interpreter keeps no such address.
    pub const ENTERED: u32 = 1;
}

/// How the walk of a chain ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct ChainEnd(pub u32);

impl ChainEnd {
    /// At its end.
    pub const WHOLE: Self = Self(0);
    /// It has more than [`MAX_FRAMES`].
    pub const DEPTH_LIMIT: Self = Self(1);
    /// At a link that leads nowhere, or back.
    pub const BROKEN: Self = Self(2);
    /// At its end, but not all of the process's interpreters were searched for more.
    pub const ONE_OF_SEVERAL: Self = Self(3);
}

/// How a record of interpreted frames begins. They follow it, innermost first.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Chain {
    /// See [`Header`].
    pub header: Header,
    /// The time of its sample.
    pub time: u64,
    /// How it ended.
    pub end: ChainEnd,
    /// If it led back: the number of frames in the cycle. It may have gone round more than once.
    pub cycle: u32,
}

/// How much of a text there is.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Text {
    /// Its bytes.
    pub length: u16,
    /// The bytes of each character, which is its code point. Zero for UTF-8.
    pub width: u16,
}

/// How the record of a function begins.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct CodeHead {
    /// See [`Header`].
    pub header: Header,
    /// A hash of its name, its file and more. An address would not do: it is soon another's.
    pub key: u64,
    /// Whose it is.
    pub language: Language,
    /// The version of that, which tells how to read the lines.
    pub version: u16,
    /// The line that those count from. In Ruby, the length of a name that could not be read.
    pub first_line: u32,
    /// Its name.
    pub name: Text,
    /// Its file.
    pub file: Text,
    /// Its class, if that is not part of its name.
    pub class: Text,
    /// Whether it is a method of the class itself, where that has another spelling.
    pub is_singleton: u32,
}

/// A function. The record ends after its lines.
#[repr(C)]
pub struct CodeRecord {
    /// What comes first.
    pub head: CodeHead,
    /// Its name, in words so that it can be hashed.
    pub name: [u64; NAME_BYTES / 8],
    /// Its file, likewise.
    pub file: [u64; FILE_BYTES / 8],
    /// Its class, likewise.
    pub class: [u64; NAME_BYTES / 8],
    /// The interpreter's own table of its lines.
    pub lines: [u8; LINES_BYTES],
}

/// What a CPU walks a chain with.
#[repr(C)]
pub struct Walk {
    /// The words that the language's walker keeps between frames.
    pub state: [u64; 13],
    /// The addresses and the hashes of objects that it has met, direct-mapped.
    pub met: [[u64; 2]; MET_OBJECTS],
    /// The bytes of the functions that it has sent.
    pub sent_bytes: u64,
    /// The number of `frames`.
    pub depth: u64,
    /// The record being made.
    pub chain: Chain,
    /// Its frames.
    pub frames: [ChainFrame; MAX_FRAMES],
    /// The function being read.
    pub code: CodeRecord,
}
