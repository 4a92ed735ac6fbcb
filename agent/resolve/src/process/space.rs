//! One life of one process: from a `fork` or an `exec` to the next `exec` or the exit.

use std::{
    cell::RefCell,
    rc::{Rc, Weak},
    sync::Arc,
    time::Duration,
};

use cairn_ebpf::{
    process::Identity,
    record::{PAGE_BYTES, RootId, SampleRecord},
};
use cairn_profile::Reason;
use cairn_runtimes::{RUNTIMES, RuntimePlace, chain_of};

use super::{
    engine::ProcessEngine,
    executable_pages::ExecutablePages,
    file::ObjectFile,
    history::History,
    mapping::{Contents, MappedRegion},
    region::{Backing, Region, RegionReport, Snapshot},
};
use crate::time::Time;

const CHECK_INTERVAL: Duration = Duration::from_secs(20);
const PAUSE_PER_MAPPING: Duration = Duration::from_micros(200);

/// A sample that is being worked on keeps its address space, however long ago that ended.
pub(crate) type SharedSpace = Rc<RefCell<AddressSpace>>;
pub(crate) type WeakSpace = Weak<RefCell<AddressSpace>>;

/// An address space, and how well its mappings are known.
#[derive(Debug, Default)]
pub(crate) struct AddressSpace {
    /// Unique among all that this daemon meets.
    pub id: Arc<u64>,
    pub pid: u32,
    /// When it began, or zero if that was not seen.
    pub began: Time,
    /// When an `exec` replaced it, or its process was found gone.
    pub ended: Option<Time>,
    /// When its main thread ended. Others may live on.
    pub(super) exited: Option<Time>,
    pub history: History,
    pub(super) pages: ExecutablePages,
    /// Whether it has mappings that came before the side band.
    pub(super) is_unread: bool,
    /// From when until when side-band records about it may be missing.
    pub(super) gap: Option<(Time, Time)>,
    /// When `/proc` was last asked for its mappings, with or without success.
    pub last_read: Time,
    pub(super) read_took: Duration,
    /// Its root directory, once a file has been opened for it.
    pub root: Option<Arc<RootId>>,
    /// The mapping of its program.
    pub executable: Option<Rc<MappedRegion>>,
    /// Its engine, once that one's file has been opened.
    pub engine: Option<ProcessEngine>,
    /// Its parent, that one's parent and so on, as far as they were seen to fork; then zeros.
    pub(super) ancestors: [u32; 3],
    /// How many of those it is a copy of, with no `exec` in between.
    pub forked_from: u8,
    /// What its samples have said that it is.
    pub identity: Option<Identity>,
    pub(super) sampled: Time,
}

impl AddressSpace {
    /// The process, and its nearest ancestors.
    pub fn lineage(&self) -> impl Iterator<Item = u32> {
        std::iter::once(self.pid).chain(self.ancestors.into_iter().take_while(|pid| *pid != 0))
    }

    /// The files that have been opened for what it has mapped now.
    pub fn files(&self) -> impl Iterator<Item = Arc<ObjectFile>> {
        self.history.present().iter().filter_map(|it| match &*it.whole.contents.borrow() {
            Contents::Elf { file, .. } => Some(file.clone()),
            _ => None,
        })
    }

    /// Whether one of those is an interpreter, be it understood or not.
    pub fn has_chain(&self) -> bool {
        self.history.notable().iter().any(|it| match &*it.whole.contents.borrow() {
            Contents::Elf { file, .. } => {
                file.runtime.as_ref().is_some_and(|it| chain_of(it.language).is_some())
            }
            _ => false,
        })
    }

    /// The first interpreter in those. A program's own symbols win over a library's, and it lies lowest.
    pub fn interpreter(&self) -> Option<RuntimePlace> {
        self.history.notable().iter().find_map(|it| it.whole.contents.borrow().interpreter())
    }

    /// The region by which it shows profilers its jitdump file.
    pub fn jitdump(&self) -> Option<RegionReport> {
        let is_dump = |name: &[u8]| name.starts_with(b"jit-") && name.ends_with(b".dump");
        self.regions().find(|it| is_dump(it.region.name())).map(MappedRegion::report)
    }

    /// Looks for an engine in the files that have been opened, be it for a relative.
    pub fn find_engine(&mut self) {
        self.engine = self.engine.take().or_else(|| {
            self.history.notable().iter().find_map(|it| match &*it.whole.contents.borrow() {
                Contents::Elf { file, bias } => ProcessEngine::of(file, &it.whole.region, *bias),
                _ => None,
            })
        });
    }

    /// Whether it has an engine whose frames the kernel cannot note yet, or a library that may be one.
    pub fn awaits_engine(&self) -> bool {
        self.engine.as_ref().map_or_else(|| self.unopened_engine().is_some(), |it| it.is_starting())
    }

    /// A region that has not been opened, and that by its name may hold an engine or an interpreter. A walk that
    /// begins in generated code comes to it only at its end.
    pub fn unopened_engine(&self) -> Option<&MappedRegion> {
        let mapped = self.history.notable().into_iter().map(|it| &*it.whole);
        mapped.clone().find(|it| it.seems_generated())?;
        mapped.filter(|it| it.may_be_opened_ahead()).find(|it| {
            let mut engines = RUNTIMES.iter().filter_map(|runtime| runtime.engine_rules());
            engines.any(|engine| it.region.name().starts_with(engine.library.as_bytes()))
                || it.region.may_be_an_interpreter()
                || self
                    .executable
                    .as_ref()
                    .is_some_and(|program| program.region.backing == it.region.backing)
        })
    }

    /// Every region that a sample may be found in, some more than once.
    pub fn regions(&self) -> impl Iterator<Item = &MappedRegion> {
        self.history.remembered().map(|it| &*it.whole).chain(self.executable.as_deref())
    }

    /// Why the history cannot be believed for `time` without reading `/proc` first, if it cannot.
    pub fn why_unknown_at(&self, time: Time) -> Option<Reason> {
        match self.gap {
            _ if self.is_unread => Some(Reason::ProcessGone),
            Some((since, _)) if since <= time => Some(Reason::RecordsLost),
            _ => None,
        }
    }

    /// Whether `/proc` may know more about `time`, and may be asked `now`.
    ///
    /// Reading it holds up the process's own `mmap` calls, so a large one is read less often.
    pub fn is_worth_reading(&self, time: Time, now: Time) -> bool {
        let time = self.gap.map_or(time, |(_, until)| until.max(time));
        let pause = PAUSE_PER_MAPPING * self.history.present().len() as u32;
        self.ended.is_none() && self.last_read < time && now.since(self.last_read) >= pause
    }

    /// Whether to read its mappings before `sample` is named. `munmap` and `mremap` send no record.
    pub fn is_due_for_a_check(&mut self, sample: &SampleRecord, now: Time) -> bool {
        let read = self.last_read;
        let differs = self.pages.differ(Time(sample.time), sample.executable_pages, read);
        // A JIT that makes its code writable to change it has another count all the time.
        (differs && now.since(read) > 20 * self.read_took)
            || now.since(read.max(self.began)) > CHECK_INTERVAL.max(2000 * self.read_took)
    }

    /// Merges what `/proc` showed, unless that may have been another address space of the same pid.
    pub fn merge(&mut self, mut snapshot: Snapshot) {
        let read = snapshot.time.clone();
        (self.last_read, self.read_took) = (read.start, read.end.since(read.start));
        if read.start < self.began || self.ended.is_some_and(|ended| ended <= read.end) {
            return;
        }
        let path = snapshot.executable.take();
        self.history.merge(
            snapshot,
            self.gap.map(|(since, _)| since),
            self.pages.take_difference(),
        );
        let mut regions = self.history.present().iter().map(|mapping| &mapping.whole);
        let executable = regions.find_map(|it| match &it.region.former {
            _ if Some(it.region.backing.path()) == path.as_deref() => Some(it.clone()),
            Some(former) if Some(former.backing.path()) == path.as_deref() => {
                Some(MappedRegion::new((**former).clone(), it.seen))
            }
            _ => None,
        });
        if executable.is_some() || self.gap.is_some() {
            self.executable = executable;
        }
        self.is_unread = false;
        // Records that were lost after the reading began are still missing.
        let still_missing = self.gap.filter(|(_, until)| *until > read.start);
        self.gap = still_missing.map(|(since, until)| (since.max(read.start), until));
    }

    /// Records a side-band report.
    pub(super) fn map(&mut self, time: Time, region: Region) {
        let start = region.addresses.start;
        // An `exec` maps the program before its interpreter.
        let is_program = matches!(region.backing, Backing::File { .. })
            && self.why_unknown_at(time).is_none()
            && self.executable.is_none()
            && self.last_read == Time(0);
        if !region.writable {
            self.pages.add(time, self.history.bytes_unmapped_in(&region.addresses) / PAGE_BYTES);
        }
        if !self.history.map(time, region) {
            self.mark_gap(time, time);
        } else if is_program {
            self.executable = self.history.at(time, start).map(|it| it.whole.clone());
        }
    }

    /// What a child has of it, which is all but its own ID, pid and beginning.
    pub(super) fn fork(&self) -> Self {
        Self {
            history: self.history.fork(),
            pages: self.pages.fork(),
            is_unread: self.is_unread,
            gap: self.gap,
            root: self.root.clone(),
            executable: self.executable.clone(),
            engine: self.engine.clone(),
            ancestors: [self.pid, self.ancestors[0], self.ancestors[1]],
            forked_from: (self.forked_from + 1).min(3),
            ..Self::default()
        }
    }

    pub(super) fn end_by(&mut self, time: Time) {
        self.ended = Some(self.ended.map_or(time, |ended| ended.min(time)));
    }

    /// Lets go of its mappings. They are read again if it is sampled.
    pub(super) fn shed(&mut self, now: Time) {
        (self.history, self.is_unread) = (History::after(now), true);
    }

    pub(super) fn memory(&self) -> u64 {
        (size_of::<Self>() + 128 + self.history.memory() + self.pages.memory()) as u64
    }

    pub(super) fn mark_gap(&mut self, since: Time, until: Time) {
        let (old_since, old_until) = self.gap.unwrap_or((since, until));
        self.gap = Some((since.min(old_since), until.max(old_until)));
    }
}
