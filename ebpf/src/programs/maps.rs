//! The maps, and the configuration.

use aya_ebpf::{
    bindings::{BPF_F_MMAPABLE, bpf_map_type::BPF_MAP_TYPE_ARRAY},
    btf_maps,
    helpers::generated::bpf_map_lookup_elem,
    macros::{btf_map, map},
    maps::{Array, HashMap, PerCpuArray, PerfEventArray, RingBuf},
};

use cairn_unwind_tables::cache::Line;

use crate::{
    config::Config,
    cpu::{Counter, Cpu},
    interpreted::{
        EARLY_LAYOUTS, KNOWN_PROGRAMS, KNOWN_THREADS, Layout, MAX_LAYOUTS, Program, SENT_CODES,
    },
    mapping_set::{Arena, MAX_ARENAS},
    process::{FAMILIAR_PROGRAMS, Follow, MAX_PROCESSES, Process},
    record::Header,
    wait::{Thread, Throttling},
};

/// The daemon overwrites it in the object, so it must be read with [`config`].
#[unsafe(no_mangle)]
// SAFETY: it consists of integers.
pub static CONFIG: Config = unsafe { core::mem::zeroed() };

/// Reads a field of [`CONFIG`].
macro_rules! config {
    ($($field:tt)+) => {
        $crate::programs::verifier::fresh(&$crate::programs::maps::CONFIG.$($field)+)
    };
}
pub(super) use config;

/// The daemon sizes it for the number of CPUs. Each source has its own.
#[map]
static CPUS: Array<Cpu> = Array::with_max_entries(1, BPF_F_MMAPABLE);

/// The cache of rules, which all CPUs share. The daemon sizes it. It is never mapped, but that flag
/// aligns its lines with the processor's.
#[map]
static RULES: Array<Line> = Array::with_max_entries(1, BPF_F_MMAPABLE);

/// What each arena is like. It gives sizes and no types: Linux 6.1 refuses an inner map without
/// BTF, which the daemon's are, if this one has it.
#[repr(C)]
pub struct ArenaMap {
    r#type: *const [i32; BPF_MAP_TYPE_ARRAY as usize],
    key_size: *const [i32; size_of::<u32>()],
    value_size: *const [i32; size_of::<Arena>()],
    max_entries: *const [i32; 1],
    map_flags: *const [i32; BPF_F_MMAPABLE as usize],
}

#[btf_map]
static ARENAS: btf_maps::ArrayOfMaps<ArenaMap, MAX_ARENAS> = btf_maps::ArrayOfMaps::new();

#[map]
pub static PROCESSES: HashMap<u32, Process> = HashMap::with_max_entries(MAX_PROCESSES, 0);

/// The processes to follow that ran before the programs, by their pid in the daemon's namespace,
/// which is all that the daemon knows of them. The daemon sizes it.
#[map]
pub static ANCESTORS: HashMap<u32, Follow> = HashMap::with_max_entries(1, 0);

/// The cgroups whose own tasks are not sampled, by number. The daemon sizes it.
#[map]
pub static EXCLUDED: HashMap<u64, u8> = HashMap::with_max_entries(1, 0);

/// The layouts of the interpreters that run.
#[map]
pub static LAYOUTS: Array<Layout> = Array::with_max_entries(MAX_LAYOUTS + EARLY_LAYOUTS, 0);

/// The keys of the functions that the daemon has been sent, direct-mapped. It erases what it forgets.
#[map]
pub static SENT: Array<u64> = Array::with_max_entries(SENT_CODES as u32, BPF_F_MMAPABLE);

/// By thread, direct-mapped: where its interpreter's state last was, and the rest of its ID above that.
#[map]
pub static THREADS: Array<u64> = Array::with_max_entries(KNOWN_THREADS as u32, 0);

/// By program, direct-mapped: where the last process that the daemon met had its interpreter.
#[map]
pub static PROGRAMS: Array<Program> = Array::with_max_entries(KNOWN_PROGRAMS, 0);

/// Direct-mapped: the programs whose files the daemon knows, and that have only native code.
#[map]
pub static FAMILIAR: Array<u64> = Array::with_max_entries(FAMILIAR_PROGRAMS, 0);

/// The threads whose waits have been sampled, by the address of their task. The daemon sizes it.
#[map]
pub static WAITS: HashMap<u64, Thread> = HashMap::with_max_entries(1, 0);

/// By cgroup, direct-mapped. The daemon sizes it.
#[map]
pub static THROTTLED: Array<Throttling> = Array::with_max_entries(1, 0);

/// By CPU: an event whose output nobody reads, and which interrupts that CPU to say that it has some.
#[map]
pub static BELLS: PerfEventArray<u32> = PerfEventArray::new(0);

/// Direct-mapped: a part of a counter of resident pages, and its last value. The daemon sizes it.
#[map]
pub static RESIDENT: Array<[u64; 2]> = Array::with_max_entries(1, 0);

/// Where the CPU's own variables are, and then the pages that it has touched, by their cause.
#[map]
pub static TOUCHED: PerCpuArray<[u64; 5]> = PerCpuArray::with_max_entries(1, 0);

/// The daemon sizes it for the number of CPUs and the rate.
#[map]
pub static SAMPLES: RingBuf = RingBuf::with_byte_size(4096, 0);

/// The memory of the CPU with this number, which is the one that is running.
#[inline(always)]
pub fn cpu(number: u32) -> Option<&'static mut Cpu> {
    // SAFETY: only that CPU uses the element, and a source cannot interrupt itself.
    // Global functions each take their own reference, and reread fields after calling another.
    CPUS.get_ptr_mut(number).map(|cpu| unsafe { &mut *cpu })
}

#[inline(always)]
pub fn cache_line(index: u32) -> Option<&'static mut Line> {
    // SAFETY: an entry is one word, and is read once, as a whole.
    RULES.get_ptr_mut(index).map(|line| unsafe { &mut *line })
}

#[inline(always)]
pub fn arena(index: u32) -> Option<&'static Arena> {
    let map = core::ptr::from_ref(ARENAS.get(index)?).cast_mut().cast();
    // SAFETY: it is a map whose one value is an arena, and it outlives this run of the program.
    unsafe { bpf_map_lookup_elem(map, core::ptr::from_ref(&0u32).cast()).cast::<Arena>().as_ref() }
}

impl Cpu {
    #[inline(always)]
    pub(super) fn count(&mut self, counter: Counter, number: u64) {
        self.counters[counter as usize] += number;
    }
}

impl Header {
    #[inline(always)]
    pub(super) fn new(tag: u16, cpu: u32) -> Self {
        Self { tag, source: config!(source), cpu }
    }
}
