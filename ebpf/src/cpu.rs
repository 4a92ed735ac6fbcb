//! The memory that each CPU walks with.
//!
//! It is one element of an ordinary array, because a per-CPU map holds at most 32 KiB. The daemon
//! maps the array to read the counters: a tick that falls inside a BPF system call is dropped.

use cairn_unwind_tables::{
    MAX_FRAMES, Registers,
    cache::Trail,
    engines::{Shape, Stepped, chunks::ChunkWalk},
    lookahead::{CODE_BYTES, Search},
};

use crate::{
    interpreted::{ProcessInterpreter, Walk},
    mapping_set::{MappingSet, Span},
    record::{CgroupPath, Deferral, Header, MAX_KERNEL_FRAMES, Notes, PAGE_BYTES, SampleRecord},
    wait::Wait,
};

/// The number of cgroups that each CPU remembers having announced.
pub const CACHED_CGROUPS: usize = 128;

/// The number of counters of resident pages, and parts of them, whose last values are remembered.
pub const RESIDENT_PLACES: u32 = 1 << 14;
/// The places of [`Cpu::due_at`].
pub const WAIT_PLACES: usize = 128;

/// The words at the start of [`Cpu`], each of which only grows.
#[derive(Clone, Copy, Debug)]
pub enum Counter {
    /// Samples that passed the filter. One of several periods counts for as many.
    Taken,
    /// Samples that the ring had no room for.
    Lost,
    /// Rules that were not in the cache.
    CacheMisses,
    /// The user frames that walks in the kernel came to.
    Frames,
    /// Children or threads that were not followed, because their map was full.
    Unfollowed,
}

/// One CPU's counters, walk in progress, and caches. What every sample touches comes first.
#[repr(C)]
pub struct Cpu {
    /// By [`Counter`].
    pub counters: [u64; 5],
    /// Whether the next sample wakes the daemon, which also sets this before it sleeps for long.
    pub wakes: u64,
    /// Bytes submitted since the ring's level was last looked at.
    pub unchecked_bytes: u64,

    /// The frame that the walk has come to.
    pub frame: Registers,
    /// The mappings that the walk uses.
    pub set: MappingSet,
    /// The address that `window` is a copy of.
    pub window_start: u64,
    /// How many bytes of `window` begin a whole word.
    pub window_words: u64,
    /// The rsp up to which the cache's lines have been fetched ahead.
    pub fetched_up_to: u64,
    /// The number of the last frame that a step without a table gave, or zero.
    pub guessed_depth: u64,
    /// The same of the last of those whose rsp lies just above its callee's frame pointer.
    pub framed_depth: u64,
    /// The same of the last frame that a signal interrupted.
    pub interrupted_depth: u64,
    /// Whether the walk has taken code that is in no span for a JIT's.
    pub has_presumed: u64,
    /// A bit for each of the sampled registers that holds in the present frame.
    pub known_registers: u64,
    /// The interpreter that the process runs.
    pub interpreter: ProcessInterpreter,
    /// Its engine.
    pub engine: ProcessInterpreter,
    /// The span that the last lookup in this walk found.
    pub span: Span,
    /// The sampled registers, ready to be submitted.
    pub deferral: Deferral,

    /// The sample being made.
    pub sample: SampleRecord,
    /// Its frames.
    pub frames: [u64; MAX_FRAMES + MAX_KERNEL_FRAMES + 1],
    /// A copy of the stack, up to the end of a page.
    pub window: [u64; PAGE_BYTES as usize / 8 + 1],
    /// The rules of the frames that it has lately walked.
    pub trail: Trail,
    /// The keys of the cgroups whose paths the daemon has, direct-mapped.
    pub announced_cgroups: [u64; CACHED_CGROUPS],
    /// The path being announced.
    pub cgroup_path: CgroupPath,
    /// How the record of `stack_pointers` begins.
    pub stack_pointers_header: Header,
    /// The low half of each user frame's rsp.
    pub stack_pointers: [u32; MAX_FRAMES],
    /// The walk of the interpreter's own frames.
    pub interpreted: Walk,
    /// The step from code that no table describes.
    pub lookahead: Lookahead,
    /// The step from an engine's frame.
    pub engine_walk: EngineWalk,

    /// Waits and growth are sampled from this monotonic time, or not at all while it is zero.
    pub since: u64,
    /// Waits are sampled up to this one.
    pub until: u64,
    /// See [`thresholds::level`](crate::thresholds::level). For sweeps, the length of a long wait.
    pub due: u64,
    /// The same for each place at which threads wait, by a hash.
    pub due_at: [u64; WAIT_PLACES],
    /// The wait being sampled.
    pub wait: Wait,
    /// Makes it whole cache lines. LLVM cannot copy between members that it knows to be aligned to those.
    pub padding: [u64; 7],
}

const _: [(); 0] = [(); size_of::<Cpu>() % 64];

/// What a CPU knows of the engine's frame that it has come to, and has noted of those before.
#[repr(C)]
pub struct EngineWalk {
    /// The frame.
    pub stepped: Stepped,
    /// Its shape.
    pub shape: Shape,
    /// In HotSpot its blob, and in .NET its section if that can be freed. Or zero.
    pub blob: u64,
    /// How the name of that blob begins, or the header of the method in that section.
    pub blob_name: u64,
    /// Those of a virtual thread.
    pub chunks: ChunkWalk,
    /// The pc of the innermost frame in generated code, and if that is a native method, its caller's.
    pub innermost: [u64; 2],
    /// The notes of this sample, sent or not.
    pub count: u64,
    /// Only of the first CPU: when any sample with notes last woke the daemon.
    pub woke: u64,
    /// Those that have not been sent.
    pub record: Notes,
}

/// What a CPU looks at code with.
#[repr(C)]
pub struct Lookahead {
    /// The instructions followed and the words searched in this walk.
    pub work: u64,
    /// The next word of the stack to search.
    pub cursor: u64,
    /// The address that `code` is a copy of.
    pub code_start: u64,
    /// The verifier wants room for a whole copy at any position.
    pub code: [u8; 2 * CODE_BYTES as usize],
    /// The search in progress.
    pub search: Search,
}
