//! Loads the programs for waits and for growth.
//!
//! The verifier sees a [`Config`] as constants, so each source has a copy of the object with its own. The
//! copies share all maps but those that a walk works in.
#![allow(unsafe_code)]

use std::{
    io,
    mem::offset_of,
    os::fd::{AsFd, AsRawFd, BorrowedFd},
    sync::{Arc, atomic::Ordering::SeqCst},
};

use anyhow::Context;
use aya::{
    Btf,
    maps::{Array, IterableMap, MapData},
    programs::{BtfTracePoint, Iter, ProgramFd, RawTracePoint},
};
use cairn_ebpf::{
    config::Config,
    cpu::{Cpu, RESIDENT_PLACES},
    mirror::Mirror,
    record::Source,
};
use cairn_profile::{CpuList, ProfileType};
use cairn_resolve::{RawSample, Time};

use super::{
    KernelCounters, Programs, Sizes,
    arenas::BPF_F_MMAPABLE,
    hooks::Hooks,
    programs::refused,
    shared::{CpuMemory, SharedMemory},
    sweeper::SweepPrograms,
};

const SHARED_MAPS: [&str; 13] = [
    "ANCESTORS",
    "ARENAS",
    "EXCLUDED",
    "FAMILIAR",
    "LAYOUTS",
    "PROCESSES",
    "PROGRAMS",
    "RULES",
    "SAMPLES",
    "SENT",
    "THREADS",
    "THROTTLED",
    "WAITS",
];

/// The sources besides the timers. A type that is not recorded has none, and so costs nothing.
#[derive(Default)]
pub(crate) struct Sources {
    /// Those whose programs are attached.
    attached: Vec<Programs>,
    cpus: Vec<(Source, Arc<CpuMemory>)>,
    loaded: Vec<ProgramFd>,
    /// What each CPU needs for them.
    pub hooks: Hooks,
    pub sweep: Option<SweepPrograms>,
}

impl Sources {
    /// Loads those for the types of `first`. They sample nothing until [`Self::begin`].
    pub fn load(first: &Programs) -> anyhow::Result<Self> {
        let (mut sources, types) = (Self::default(), first.sizes.types);
        if types.gives(ProfileType::OffCpu) || types.gives(ProfileType::Memory) {
            let btf = Btf::from_sys_fs().context("cannot read the kernel's BTF")?;
            if types.gives(ProfileType::OffCpu) {
                sources.load_wakes(first, &btf)?;
                sources.load_sweeps(first, &btf)?;
            }
            if types.gives(ProfileType::Memory) {
                sources.load_growth(first, &btf)?;
            }
        }
        Ok(sources)
    }

    /// A reader of their counters, and of those of the ticks. With `statistics` it has the run time too.
    pub fn counters(
        &mut self,
        first: &Programs,
        tick: Option<&ProgramFd>,
        statistics: bool,
    ) -> anyhow::Result<KernelCounters> {
        let own = self.cpus.iter().map(|(source, it)| (RawSample::type_of(*source), it.clone()));
        let all = own.chain([(ProfileType::Cpu, first.map_cpus()?.into())]).collect();
        self.loaded.extend(tick.map(ProgramFd::try_clone).transpose()?);
        Ok(KernelCounters::new(all, Some(std::mem::take(&mut self.loaded)).filter(|_| statistics)))
    }

    /// The memory of those whose samples come at any time.
    pub fn spontaneous(&self) -> impl Iterator<Item = Arc<CpuMemory>> {
        self.cpus.iter().filter(|(source, _)| *source != Source::SWEEP).map(|(_, it)| it.clone())
    }

    /// Samples from `time` on.
    pub fn begin(&self, time: Time, left_out: &CpuList) {
        for (source, cpus) in &self.cpus {
            cpus.words(offset_of!(Cpu, until)).for_each(|until| until.store(u64::MAX, SeqCst));
            for (since, cpu) in cpus.words(offset_of!(Cpu, since)).zip(0..) {
                let is_sampled = *source == Source::SWEEP || !left_out.contains(cpu);
                since.store(if is_sampled { time.0 } else { 0 }, SeqCst);
            }
        }
    }

    /// Samples no more growth, and of waits only the time up to `time`.
    pub fn end(&self, time: Time) {
        for (source, cpus) in &self.cpus {
            cpus.words(offset_of!(Cpu, until)).for_each(|until| until.store(time.0, SeqCst));
            let sinces = cpus.words(offset_of!(Cpu, since)).filter(|_| *source == Source::GROWTH);
            sinces.for_each(|since| since.store(0, SeqCst));
        }
    }

    /// Samples nothing more.
    pub fn stop(&mut self) {
        let sinces = self.cpus.iter().flat_map(|(_, cpus)| cpus.words(offset_of!(Cpu, since)));
        sinces.for_each(|since| since.store(0, SeqCst));
        self.attached.clear();
    }

    fn load_wakes(&mut self, first: &Programs, btf: &Btf) -> anyhow::Result<()> {
        let mut copy = self.copy(first, Source::WAKE, first.sizes, 1)?;
        let wake: &mut RawTracePoint = copy.program("cairn_wake")?.try_into()?;
        wake.load().map_err(|error| refused("cairn_wake", error))?;
        wake.attach("irq_work_entry").context("cannot attach to irq_work_entry")?;
        self.loaded.push(wake.fd()?.try_clone()?);
        self.attach(&mut copy, ("cairn_switch", "sched_switch"), btf)?;
        self.hooks.ring_bells_of(copy.take_map("BELLS")?)?;
        self.keep(copy);
        Ok(())
    }

    fn load_sweeps(&mut self, first: &Programs, btf: &Btf) -> anyhow::Result<()> {
        let mut copy = self.copy(first, Source::SWEEP, Sizes { cpus: 1, ..first.sizes }, 1)?;
        let mirror: Array<MapData, [u8; size_of::<Mirror>()]> = Array::create(1, BPF_F_MMAPABLE)?;
        replace(copy.descriptor(".bss")?, mirror.map().fd().as_fd())?;
        let list: &mut Iter = copy.program("cairn_list")?.try_into()?;
        list.load("task", btf).map_err(|error| refused("cairn_list", error))?;
        self.loaded.push(list.fd()?.try_clone()?);
        let visit: &mut RawTracePoint = copy.program("cairn_visit")?.try_into()?;
        visit.load().map_err(|error| refused("cairn_visit", error))?;
        self.loaded.push(visit.fd()?.try_clone()?);
        let (cpu, mirror) =
            (copy.map_cpus()?, SharedMemory::map(mirror.map().fd(), size_of::<Mirror>())?);
        copy.close_maps();
        self.sweep = Some(SweepPrograms { programs: copy, cpu, mirror });
        Ok(())
    }

    fn load_growth(&mut self, first: &Programs, btf: &Btf) -> anyhow::Result<()> {
        let mut copy = self.copy(first, Source::GROWTH, first.sizes, RESIDENT_PLACES)?;
        self.attach(&mut copy, ("cairn_growth", "rss_stat"), btf)?;
        if first.config.resident.task_part != 0 {
            let program = copy.load_for_timer("cairn_fault")?;
            self.loaded.push(program.try_clone()?);
            self.hooks.after_faults = Some(program);
        }
        self.keep(copy);
        Ok(())
    }

    fn copy(
        &mut self,
        first: &Programs,
        source: Source,
        sizes: Sizes,
        resident_places: u32,
    ) -> anyhow::Result<Programs> {
        let entries =
            [("PROCESSES", 1), ("LAYOUTS", 1), ("SENT", 1), ("RESIDENT", resident_places)];
        let copy = Programs::with_maps(Config { source, ..first.config }, sizes, &entries)?;
        for name in SHARED_MAPS {
            replace(copy.descriptor(name)?, first.descriptor(name)?)?;
        }
        self.cpus.push((source, copy.map_cpus()?.into()));
        Ok(copy)
    }

    fn attach(
        &mut self,
        copy: &mut Programs,
        (name, tracepoint): (&str, &str),
        btf: &Btf,
    ) -> anyhow::Result<()> {
        let program: &mut BtfTracePoint = copy.program(name)?.try_into()?;
        program.load(tracepoint, btf).map_err(|error| refused(name, error))?;
        program.attach().with_context(|| format!("cannot attach to {tracepoint}"))?;
        self.loaded.push(program.fd()?.try_clone()?);
        Ok(())
    }

    fn keep(&mut self, mut copy: Programs) {
        copy.close_maps();
        self.attached.push(copy);
    }
}

/// A program that has yet to be loaded names its maps by descriptor. So it gets whichever map has that
/// number by then. aya shares maps only through a mounted BPF file system.
fn replace(descriptor: BorrowedFd, by: BorrowedFd) -> io::Result<()> {
    // SAFETY: the descriptor stays open and stays a map, and its owner only ever closes it.
    let done = unsafe { libc::dup3(by.as_raw_fd(), descriptor.as_raw_fd(), libc::O_CLOEXEC) };
    if done < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
