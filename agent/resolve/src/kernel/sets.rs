//! Tells the kernel what a process has mapped, so that its next walk stays there.

use std::{
    hash::BuildHasher,
    ops::Range,
    rc::{Rc, Weak},
    time::Duration,
};

use bytemuck::Zeroable;
use cairn_ebpf::{
    mapping_set::{HEADER_BYTES, Location, MAX_SPANS, MappingSet, Span, SpanKind},
    process::{Identity, Process},
    record::SampleRecord,
};
use cairn_runtimes::engine_of;
use foldhash::HashMap;

use super::{
    arenas::ResidentSet,
    layouts::{Layouts, Taught},
    tables::{Slot, UnwindTables},
};
use crate::{
    message::Command,
    process::{AddressSpace, Contents, SharedSpace, WeakSpace},
    time::Time,
};

/// A process that has replaced code this recently is left on the deferred path, where each sample
/// is walked with the mappings of its own moment. The kernel's view always lags.
const RESTLESS: Duration = Duration::from_secs(1);

/// For so long after it has mapped memory for generated code, a process is expected to map more.
const GENERATING: Duration = Duration::from_secs(10);

/// How long a set ends walks at a file before the daemon is asked about it again.
const REFUSALS_STAND: Duration = Duration::from_secs(3);

struct Published {
    space: WeakSpace,
    pid: u32,
    global_pid: u32,
    identity: Identity,
    set: Option<Rc<ResidentSet>>,
    as_of: Time,
    /// Its interpreter and its engine.
    runtimes: [Taught; 2],
    is_open: bool,
    /// Whether it ends walks at a file that is worth another try.
    has_refusal: bool,
}

/// The mapping sets that the kernel has, and which process has which.
#[derive(Default)]
pub(crate) struct MappingSets {
    layouts: Layouts,
    by_space: HashMap<u64, Published>,
    by_contents: HashMap<blake3::Hash, Weak<ResidentSet>>,
    salts: (std::hash::RandomState, u64),
    /// Times that the map of processes was full.
    pub refusals: u64,
}

impl MappingSets {
    /// Gives the kernel the mappings of `space`, whose history has reached `now`, for the process
    /// that `sample` came from.
    pub fn publish(
        &mut self,
        shared: &SharedSpace,
        sample: &SampleRecord,
        tables: &mut UnwindTables,
        now: Time,
        commands: &mut Vec<Command>,
    ) {
        let space = &*shared.borrow();
        self.layouts.teach_program(space, sample, commands);
        if space.ended.is_some() || space.why_unknown_at(now).is_some() {
            return;
        }
        let history = &space.history;
        let restless = now.since(history.last_replacement_of_a_file()) < RESTLESS;
        let spans = if restless { Vec::new() } else { spans(space, tables, now).0 };
        let set = self.set_of(&spans, space, tables, now);
        let salt = |set: &Option<Rc<ResidentSet>>| set.as_ref().map(|set| set.salt);
        let (runtimes, is_open) = (self.layouts.of(space, commands), is_open(space, now));
        if let Some(old) = self.by_space.get(&*space.id)
            && (old.identity, salt(&old.set)) == (sample.identity, salt(&set))
            && (&old.runtimes, old.is_open) == (&runtimes, is_open)
            && history.last_generated().is_none_or(|last| last <= old.as_of)
            && (set.is_none()
                || history.present().iter().all(|mapping| mapping.known_since() <= old.as_of))
        {
            return;
        }
        let in_kernel = set.as_ref().and_then(|set| {
            let ResidentSet { salt, span_count, .. } = **set;
            Some(MappingSet {
                salt,
                as_of: now.0,
                location: set.location()?,
                span_count,
                is_open: is_open.into(),
            })
        });
        let entry = Process {
            identity: sample.identity,
            set: in_kernel.unwrap_or(MappingSet::zeroed()),
            interpreter: runtimes[0].0,
            engine: runtimes[1].0,
            stack_top: sample.stack_top,
            follow: sample.follow,
            padding: 0,
        };
        commands.push(Command::SetProcess {
            space: *space.id,
            global_pid: sample.global_pid,
            entry,
        });
        let published = Published {
            space: Rc::downgrade(shared),
            pid: sample.pid,
            global_pid: sample.global_pid,
            identity: sample.identity,
            set,
            as_of: now,
            runtimes,
            is_open,
            has_refusal: spans.iter().any(|span| span.kind == SpanKind::UNUSABLE),
        };
        self.by_space.insert(*space.id, published);
    }

    /// Times that the map of layouts was full.
    pub fn layout_refusals(&self) -> u64 {
        self.layouts.refusals
    }

    /// Notes that the kernel did not take the entry of the address space with this ID.
    pub fn refuse(&mut self, space: u64) {
        self.by_space.remove(&space);
        self.refusals += 1;
    }

    /// Withdraws the sets of forgotten address spaces, and those whose refusals are due for a retry.
    pub fn expire(&mut self, now: Time, commands: &mut Vec<Command>) {
        self.by_space.retain(|_, published| {
            if published.space.strong_count() > 0 {
                let due = published.has_refusal && now.since(published.as_of) > REFUSALS_STAND;
                published.set.take_if(|_| due).inspect(|set| set.withdraw());
                return true;
            }
            let Published { pid, global_pid, identity, .. } = *published;
            commands.push(Command::RemoveProcess { pid, global_pid, identity });
            false
        });
        self.by_contents.retain(|_, set| set.strong_count() > 0);
    }

    fn set_of(
        &mut self,
        spans: &[Span],
        space: &AddressSpace,
        tables: &mut UnwindTables,
        now: Time,
    ) -> Option<Rc<ResidentSet>> {
        if spans.is_empty() || spans.len() > MAX_SPANS as usize {
            return None;
        }
        let bytes: &[u8] = bytemuck::cast_slice(spans);
        let contents = blake3::hash(bytes);
        let shared = self.by_contents.get(&contents).and_then(Weak::upgrade);
        if let Some(set) = shared.filter(|set| set.location().is_some()) {
            return Some(set);
        }
        self.salts.1 += 1;
        let salt = self.salts.0.hash_one(self.salts.1).max(1);
        let mut header = [0; HEADER_BYTES as usize];
        header[..8].copy_from_slice(&salt.to_ne_bytes());
        let stored = tables.store(&[&header, bytes].concat(), space.pid, now)?;
        // Making room may have evicted one of the very shards that the spans name.
        let (still, slots) = self::spans(space, tables, now);
        let set = Rc::new(ResidentSet {
            salt,
            span_count: spans.len() as u16,
            stored: Some(stored).into(),
        });
        if still != spans {
            return None;
        }
        for slot in slots {
            let mut sets = slot.sets.borrow_mut();
            if sets.len() == sets.capacity() {
                sets.retain(|set| set.strong_count() > 0);
            }
            sets.push(Rc::downgrade(&set));
        }
        self.by_contents.insert(contents, Rc::downgrade(&set));
        Some(set)
    }
}

/// Whether the kernel is to take an address in no span for generated code.
fn is_open(space: &AddressSpace, now: Time) -> bool {
    let is_generating = space.history.last_generated().is_some_and(|it| now.since(it) < GENERATING);
    is_generating && !space.awaits_engine()
}

/// The spans that cover `mappings`, and the resident shards that they name.
fn spans<'t>(
    space: &AddressSpace,
    tables: &'t UnwindTables,
    now: Time,
) -> (Vec<Span>, Vec<&'t Slot>) {
    let (mut spans, mut resident) = (Vec::<Span>::new(), Vec::new());
    let mut add = |Range { start, end }, kind, shard_start, origin| match spans.last_mut() {
        _ if start >= end => {}
        Some(last) if last.end == start && last.kind == kind && kind != SpanKind::SHARD => {
            last.end = end
        }
        _ => spans.push(Span { start, end, shard_start, origin, kind }),
    };
    let absent = |reason: Option<_>| reason.map_or(SpanKind::UNLOADED, |_| SpanKind::UNUSABLE);
    let history = &space.history;
    let (is_open, awaits_engine) = (is_open(space, now), space.awaits_engine());
    for mapping in history.present() {
        let Range { start: mut done, end } = mapping.addresses;
        let rest = match mapping.whole.contents.borrow().seen_from(*space.id, now) {
            // Only a copy of the stack could name the frames of an engine that the kernel does not know.
            Contents::Raw if awaits_engine => SpanKind::UNLOADED,
            Contents::Elf { file, .. }
                if awaits_engine
                    && file.runtime.as_ref().is_some_and(|it| engine_of(it.language).is_some()) =>
            {
                SpanKind::UNLOADED
            }
            Contents::Raw => SpanKind::NO_CFI,
            // The kernel presumes as much of what an open set lacks, and defers only if it is wrong.
            _ if is_open && mapping.whole.seems_generated() => continue,
            Contents::Failed { .. } => SpanKind::UNUSABLE,
            Contents::Unopened => SpanKind::UNLOADED,
            Contents::Elf { file, bias } => {
                tables.slots(&file.id, now).map_or_else(absent, |slots| {
                    for slot in slots {
                        let shard_start = slot.addresses.start.0.wrapping_add(*bias);
                        let shard_end = slot.addresses.end.0.wrapping_add(*bias);
                        let covered = shard_start.max(done)..shard_end.min(end);
                        if covered.is_empty() {
                            continue;
                        }
                        add(done..covered.start, SpanKind::NO_CFI, 0, Location(0));
                        done = covered.end;
                        match slot.origin(now) {
                            Ok(origin) => {
                                add(covered, SpanKind::SHARD, shard_start, origin);
                                resident.push(slot);
                            }
                            Err(reason) => add(covered, absent(reason), 0, Location(0)),
                        }
                    }
                    SpanKind::NO_CFI
                })
            }
        };
        add(done..end, rest, 0, Location(0));
    }
    (spans, resident)
}
