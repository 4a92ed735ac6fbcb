//! Puts a sample's stack together from the names that are known, and asks for the others.

use std::collections::{BTreeMap, BTreeSet};

use cairn_profile::{Frame, FrameKind, HashedFrame, Reason, Stack};
use cairn_runtimes::Role;
use cairn_unwind_tables::FileAddress;
use foldhash::{HashMap, HashSet};

use super::{
    cache::FrameCache,
    engines::EngineNames,
    files::FileNames,
    functions::FunctionNames,
    generated::{Reading, is_unnamed},
    merge::NativeFrames,
    naming::Naming,
};
use crate::{
    process::{AddressSpace, FileId, ProcessEngine, is_worth_keeping},
    request::{Reply, Request},
    sample::RawSample,
    time::Time,
    unwind::{Place, UserFrames},
    waiting::Deadline,
};

/// What stands for a time is forgotten at the next [`Namer::expire`].
#[derive(Default)]
pub(crate) struct Namer {
    files: HashMap<FileId, FileNames>,
    kernel: FrameCache<u64>,
    /// Those in modules and BPF programs, which come and go, stand for a time.
    kernel_for_now: FrameCache<u64>,
    pub functions: FunctionNames,
    pub engines: EngineNames,
    limit: u64,
    keeps_addresses: bool,
}

/// The part of a stack that is in the kernel, outermost first.
pub(crate) struct KernelFrames {
    frames: Vec<HashedFrame>,
    is_lasting: bool,
}

impl Namer {
    pub fn new(limit: u64, keeps_addresses: bool) -> Self {
        Self { limit, keeps_addresses, ..Self::default() }
    }

    /// The stack of `sample`, whose user frames are `walk`, and whether its names will last.
    pub fn stack(
        &mut self,
        walk: &UserFrames,
        (sample, space): (&RawSample, &AddressSpace),
        (generated, kernel): (Option<&Reading>, &mut KernelFrames),
        deadline: Deadline,
    ) -> Result<(Stack, bool), Request> {
        let links = sample.interpreted.as_ref().map_or(0, |chain| chain.frames.len());
        let mut naming = Naming {
            frames: Vec::with_capacity(walk.places.len() + links + sample.kernel_frames.len()),
            named: Vec::with_capacity(walk.places.len()),
            is_lasting: kernel.is_lasting,
            has_folded: false,
            awaits_searches: !sample.charge.as_ref().is_some_and(|it| it.account().is_filling()),
            searches: BTreeMap::new(),
            files: &mut self.files,
            engines: &self.engines,
            generated: (generated, Time(sample.record.time)),
            space,
            deadline,
        };
        // These two are the likeliest to be new, and then the rest need not be looked at.
        if let Some(innermost @ [Place::File(_)]) = walk.places.get(..1) {
            naming.add(innermost)?;
            naming.frames.clear();
            naming.named.clear();
        }
        let (mut incomplete, roles) = (walk.incomplete, walk.roles());
        // A child that `vfork` has made sees its parent's chain.
        let chain = match &sample.interpreted {
            Some(chain) if !roles.is_empty() || incomplete.is_some() => {
                self.functions.name(chain, &mut naming)?
            }
            _ => None,
        };
        walk.runs().rev().try_for_each(|run| naming.add(run))?;
        for (device, files) in std::mem::take(&mut naming.searches) {
            deadline.wait(Request::DebugData(device, files))?;
        }
        let is_unread = chain.is_none() && roles.contains(&Some(Role::Evaluator));
        if let Some(chain) = chain {
            naming.named.reverse();
            let native = NativeFrames {
                named: &naming.named,
                stack_pointers: &walk.stack_pointers,
                roles: &roles,
            };
            incomplete = chain.merge(&mut naming.frames, &native, incomplete);
        }
        // An interpreter's own code has given way to its frames.
        let has_role = |at: usize| roles.get(at).is_some_and(Option::is_some);
        let mut places = walk.places.iter().enumerate();
        naming.is_lasting &= places.all(|(at, place)| place.generated().is_none() || has_role(at))
            && (roles.is_empty() || naming.frames.iter().all(|it| it.kind != FrameKind::Jit));
        if is_unread
            || space
                .engine
                .as_ref()
                .is_some_and(|engine| naming.has_folded || hides_frames(engine, &naming.frames))
        {
            incomplete = incomplete.or(Some(Reason::InterpreterUnread));
        }
        naming.frames.append(&mut kernel.frames);
        Ok((Stack::of_hashed(naming.frames, incomplete), naming.is_lasting))
    }

    /// Notes all that `walk` lacks, so that one reading of a file serves every sample that waits.
    pub fn foresee(&mut self, walk: &UserFrames, now: Time) {
        for (file, addresses) in walk.by_file() {
            let FileNames { frames, foreseen, .. } = self.files.entry(file).or_default();
            foreseen.extend(addresses.filter(|address| frames.get(address, now).is_none()));
        }
    }

    /// Adds what has been foreseen to a request about `file`, and says whether the reader is to search.
    pub fn complete(
        &mut self,
        file: FileId,
        addresses: &mut BTreeSet<FileAddress>,
        now: Time,
    ) -> bool {
        let names = self.files.entry(file).or_default();
        let foreseen = std::mem::take(&mut names.foreseen).into_iter();
        addresses.extend(foreseen.filter(|address| names.frames.get(address, now).is_none()));
        let search = names.due_search(now).filter(|search| search.places().is_none());
        search.map(|search| search.begin(now)).is_some()
    }

    /// Says whether the places of `file`'s debug data are still to be looked at, and notes that they are.
    pub fn begin_search(&mut self, file: FileId, now: Time) -> bool {
        let search = self.files.get_mut(&file).and_then(|names| names.due_search(now));
        search.filter(|search| search.places().is_some()).map(|search| search.begin(now)).is_some()
    }

    /// Has the reader search for the debug data of `files`, when they are next sampled.
    pub fn find_debug_data(&mut self, files: &[FileId]) {
        for file in files {
            if let Some(search) = self.files.get_mut(file).and_then(|names| names.search.as_mut()) {
                search.leave_to_reader();
                search.hasten();
            }
        }
    }

    /// Notes that `file` was sampled, and says whether its names stand without a search.
    pub fn touch(&mut self, file: FileId, now: Time) -> bool {
        self.files.get_mut(&file).is_some_and(|names| {
            names.used = now;
            names.due_search(now).is_none()
        })
    }

    /// Says whether names that were given have gone.
    pub fn learn_file(
        &mut self,
        file: FileId,
        asked: (&BTreeSet<FileAddress>, bool),
        mut reply: Reply,
        now: Time,
    ) -> bool {
        if let Reply::Names { frames, .. } = &mut reply {
            let outermost =
                frames.iter_mut().zip(asked.0).filter_map(|(it, at)| Some((it.first_mut()?, at)));
            let kept = outermost.filter(|(it, _)| self.keeps_addresses || it.lacks_debug_data());
            kept.for_each(|(frame, address)| frame.address = address.0);
        }
        self.files.entry(file).or_default().learn(asked, reply, now)
    }

    pub fn learn_kernel(
        &mut self,
        addresses: &BTreeSet<u64>,
        named: Vec<(Frame, bool)>,
        now: Time,
    ) {
        let named = named.into_iter().chain(std::iter::repeat((in_kernel(), false)));
        for (address, (frame, is_permanent)) in addresses.iter().zip(named) {
            let cache = if is_permanent { &mut self.kernel } else { &mut self.kernel_for_now };
            cache.insert(*address, [frame], now);
        }
    }

    /// Has each file that lacks debug data look for it when it is next sampled.
    pub fn search_soon(&mut self) {
        self.files.values_mut().flat_map(|names| &mut names.search).for_each(|it| it.hasten());
    }

    /// Forgets the addresses that were least recently sampled, if they are past the limit. Those
    /// from `needed_since` on stay, or the samples that wait would never have all theirs at once.
    pub fn trim(&mut self, needed_since: impl FnOnce() -> Option<Time>) {
        if self.memory() <= self.limit {
            return;
        }
        let of_files = self.files.values().flat_map(|names| names.frames.uses());
        let mut uses = Vec::from_iter(
            of_files
                .chain(self.kernel.uses())
                .chain(self.functions.frames.uses())
                .chain(self.engines.frames.uses()),
        );
        uses.sort_unstable();
        let mut room = Some(self.limit as usize / 2);
        let too_old = uses.into_iter().rfind(|(_, bytes)| {
            room = room.and_then(|room| room.checked_sub(*bytes));
            room.is_none()
        });
        let kept_from = too_old.map_or(Time(0), |(used, _)| Time(used.0 + 1));
        let kept_from = needed_since().map_or(kept_from, |since| kept_from.min(since));
        self.files.values_mut().for_each(|names| names.frames.forget_before(kept_from));
        self.files.retain(|_, names| {
            names.frames.memory() > 0 || !names.foreseen.is_empty() || names.used >= kept_from
        });
        self.kernel.forget_before(kept_from);
        self.functions.frames.forget_before(kept_from);
        self.engines.frames.forget_before(kept_from);
    }

    pub fn expire(&mut self, now: Time) {
        self.engines.expire(now);
        self.functions.expire();
        self.kernel_for_now = FrameCache::default();
    }

    pub fn sweep(&mut self, now: Time, is_mapped: impl Fn(&FileId) -> bool) {
        self.files.retain(|id, names| is_worth_keeping(now.since(names.used), is_mapped(id)));
        for names in self.files.values_mut() {
            names.frames.sweep(now);
            names.foreseen = HashSet::default();
        }
        self.kernel.sweep(now);
        self.functions.frames.sweep(now);
        self.engines.frames.sweep(now);
    }

    pub fn memory(&self) -> u64 {
        let files: u64 = self.files.values().map(FileNames::memory).sum();
        files
            + self.kernel.memory()
            + self.kernel_for_now.memory()
            + self.functions.frames.memory()
            + self.engines.frames.memory()
    }

    pub fn kernel(&self, sample: &RawSample, deadline: Deadline) -> Result<KernelFrames, Request> {
        let frames = Vec::with_capacity(sample.kernel_frames.len());
        let (mut named, mut lacking) = (KernelFrames { frames, is_lasting: true }, BTreeSet::new());
        for address in sample.kernel_frames.iter().rev().map(|pc| pc.address().0) {
            let lasting = self.kernel.get(&address, deadline.now);
            named.is_lasting &= lasting.is_some();
            match lasting.or_else(|| self.kernel_for_now.get(&address, deadline.now)) {
                Some(known) => named.frames.extend_from_slice(known),
                None => {
                    lacking.insert(address);
                    named.frames.push(in_kernel().into());
                }
            }
        }
        if !lacking.is_empty() {
            deadline.wait(Request::KernelNames(lacking))?;
        }
        Ok(named)
    }
}

/// Whether one of `frames` stands for functions that `engine` was running. Its evaluator may be the
/// innermost while it sets up a frame.
fn hides_frames(engine: &ProcessEngine, frames: &[HashedFrame]) -> bool {
    let outer = &frames[..frames.len().saturating_sub(1)];
    outer.iter().any(|frame| Some(&*frame.name) == engine.rules().evaluator)
        || (engine.layout.is_none() && frames.iter().any(|frame| is_unnamed(frame)))
}

fn in_kernel() -> Frame {
    Frame::new("[kernel]", FrameKind::Kernel)
}
