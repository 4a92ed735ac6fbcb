//! Takes a sample through the stages, as far as it can go.

use std::{rc::Rc, sync::Arc, time::Duration};

use cairn_ebpf::record::End;
use cairn_profile::{Labels, Reason, Stack};

use super::state::{GENERAL_WALKS, Stages};
use crate::{
    names::{EarlyNotes, KernelFrames, Reading},
    process::AddressSpace,
    request::Request,
    sample::{Charge, RawSample},
    time::Time,
    unwind::{Unwinder, UserFrames, chained_views, check_mappings},
    waiting::Deadline,
};

/// How far a mapping set may lag behind a JIT. The kernel walks its new code, but more slowly.
const PRESUMED_FOR: Duration = Duration::from_secs(2);
/// A sample between the ring and the sink.
pub(crate) struct InProgress {
    pub raw: RawSample,
    /// Once its user frames are final.
    pub walk: Option<UserFrames>,
    /// For that, if the sample's own charge leaves it out.
    walk_charge: Option<Charge>,
    pub early_notes: EarlyNotes,
    /// Whether its notes have been read. Their frames stay while it waits.
    pub has_engine_names: bool,
    /// Once they are named. A module or a BPF program can be replaced while a file is waited for.
    pub kernel: Option<KernelFrames>,
    /// Once the names of its generated code are final.
    pub generated: Option<Option<Rc<Reading>>>,
    /// Whether it has shown that the kernel's mapping set lacks something.
    pub kernel_lags: bool,
}

impl InProgress {
    pub fn new(raw: RawSample) -> Self {
        Self {
            raw,
            walk: None,
            walk_charge: None,
            early_notes: EarlyNotes::default(),
            has_engine_names: false,
            kernel: None,
            generated: None,
            kernel_lags: false,
        }
    }

    /// Makes it ready to wait. Its places take several times the room of its pcs, so in a queue that is
    /// filling it lets go of them, if they can be found again.
    pub fn pack(&mut self) {
        let raw = &mut self.raw;
        let (Some(walk), Some(own), None) = (&mut self.walk, &mut raw.charge, &self.walk_charge)
        else {
            return;
        };
        if !RawSample::is_charged_by_pcs(&raw.record, &raw.notes) {
            return;
        }
        let (bytes, pcs) = (size_of_val(&*walk.places), std::mem::take(&mut walk.finished_pcs));
        let more = size_of_val(&*pcs).saturating_sub(size_of_val(&*raw.user_frames));
        if !pcs.is_empty() && own.grow(more) {
            raw.user_frames = pcs;
        } else if raw.record.end == End::DEFERRED {
            self.walk_charge = own.account().charge(bytes);
            return;
        }
        self.walk_charge = own.account().charge_spare(bytes);
        self.walk.take_if(|_| self.walk_charge.is_none());
    }
}

impl Stages {
    /// The labels and the stack of `sample`, or the first thing that it has to wait for.
    pub fn pass(
        &mut self,
        sample: &mut InProgress,
        space: &mut AddressSpace,
        deadline: Deadline,
    ) -> Result<(Arc<Labels>, Arc<Stack>), Request> {
        let (now, time) = (deadline.now, Time(sample.raw.record.time));
        // A walk that was settled before a wait may be of mappings that have changed since.
        let is_fresh = sample.walk.is_none();
        let walk = match &mut sample.walk {
            Some(walk) => walk,
            None => {
                let as_of = Time(sample.raw.record.set_as_of);
                let walk = match check_mappings(&sample.raw, space, deadline)? {
                    Some(reason) => {
                        UserFrames { incomplete: Some(reason), ..UserFrames::default() }
                    }
                    None => {
                        let generated = space.history.last_generated();
                        sample.kernel_lags |= !sample.raw.user_frames.is_empty()
                            && generated.is_some_and(|it| it.since(as_of) > PRESUMED_FOR);
                        if let Some(stack) = self.known_stack(&sample.raw, space, now) {
                            return Ok((
                                self.labeller.labels(&sample.raw, space, deadline)?,
                                stack,
                            ));
                        }
                        self.unwind(sample, space, deadline)?
                    }
                };
                if space.engine.is_some()
                    || walk.generated().next().is_some()
                    || walk.incomplete == Some(Reason::MappingChanged)
                {
                    self.raced = Some(now);
                }
                // Its memory is charged, and so pays for that of the views.
                sample.raw.copy.take_if(|_| walk.views.is_empty());
                sample.walk.insert(walk)
            }
        };
        let named = (|| {
            // These go first, since they can be read only while the process lives.
            if space.engine.is_some() && !sample.has_engine_names {
                self.names.engines.complete(
                    *space.id,
                    (walk, time),
                    &sample.early_notes,
                    deadline,
                )?;
                (sample.raw.copy, sample.has_engine_names) = (None, true);
            }
            let labels = self.labeller.labels(&sample.raw, space, deadline)?;
            if sample.generated.is_none() && walk.generated().next().is_some() {
                sample.generated = Some(self.generated.get(
                    *space.id,
                    (time, walk.generated()),
                    false,
                    deadline,
                )?);
            }
            let generated = sample.generated.as_ref().and_then(Option::as_deref);
            let kernel = match &mut sample.kernel {
                Some(kernel) => kernel,
                None => sample.kernel.insert(self.names.kernel(&sample.raw, deadline)?),
            };
            Ok((
                labels,
                self.names.stack(walk, (&sample.raw, space), (generated, kernel), deadline)?,
            ))
        })();
        if named.as_ref().is_err_and(|it| is_fresh || matches!(it, Request::Names(..))) {
            self.names.foresee(walk, now);
        }
        let (labels, (stack, is_lasting)) = named?;
        let stack = Arc::new(stack);
        if is_fresh {
            let shards = walk.by_file().flat_map(|(file, addresses)| {
                self.tables.touch(file, addresses, now).map(move |shard| (file, shard))
            });
            let is_lasting = is_lasting && stack.incomplete().is_none();
            is_lasting.then(|| self.stacks.insert(stack.clone(), shards));
        }
        Ok((labels, stack))
    }

    fn known_stack(
        &mut self,
        sample: &RawSample,
        space: &AddressSpace,
        now: Time,
    ) -> Option<Arc<Stack>> {
        let known = self.stacks.get(sample, space)?;
        let stands = known.shards.iter().all(|(file, address)| {
            self.tables.touch(*file, [*address].into_iter(), now).for_each(drop);
            self.sampled_files.insert(*file);
            self.names.touch(*file, now)
        });
        stands.then(|| known.stack.clone())
    }

    fn unwind(
        &mut self,
        sample: &mut InProgress,
        space: &mut AddressSpace,
        deadline: Deadline,
    ) -> Result<UserFrames, Request> {
        let (raw, now) = (&sample.raw, deadline.now);
        wait_for_engine(space, raw, deadline)?;
        sample.kernel_lags |=
            space.engine.as_mut().is_some_and(|it| std::mem::take(&mut it.is_news));
        let may_evaluate = self.allowances.get(&*space.id).is_none_or(|it| !it.is_spent(now));
        let known = (&self.tables, &self.rows, &self.lookaheads);
        let mut unwinder = Unwinder::new(raw, space, known, may_evaluate, deadline);
        let walk = unwinder.finish();
        if !unwinder.spent.is_zero() {
            self.allowances.entry(*space.id).or_insert(GENERAL_WALKS).spend(unwinder.spent, now);
        }
        match &walk {
            Ok(walk) => {
                let is_deferred = raw.copy.is_some() || raw.record.end == End::OVER_BUDGET;
                sample.kernel_lags |=
                    is_deferred || walk.incomplete == Some(Reason::MappingChanged);
                for (file, addresses) in walk.by_file() {
                    self.tables.touch(file, addresses, now).for_each(drop);
                    self.sampled_files.insert(file);
                }
            }
            // The process may end before a large table is built, and its container's files go with it.
            Err(Request::Table(needed, _)) => {
                unwinder.wait_for_code(None)?;
                let views = (chained_views(raw, space), Time(raw.record.time));
                self.names.engines.foresee(*space.id, views, &mut sample.early_notes, deadline)?;
                if unwinder.may_have_generated_code() {
                    let nothing = (Time(raw.record.time), std::iter::empty());
                    self.generated.get(*space.id, nothing, false, deadline)?;
                }
                unwinder.wait_for_files_beside(needed)?;
                // An interpreter's frames are in no copy, so the kernel learns of it before any table.
                sample.kernel_lags |= space.has_chain();
            }
            Err(_) => {}
        }
        walk
    }
}

/// Waits to learn of the engine that `sample` may be in.
fn wait_for_engine(
    space: &mut AddressSpace,
    sample: &RawSample,
    deadline: Deadline,
) -> Result<(), Request> {
    let (time, is_deferred) = (Time(sample.record.time), sample.copy.is_some());
    is_deferred.then(|| space.find_engine());
    let request = match &space.engine {
        Some(engine) => engine.is_due(time, is_deferred).then_some(Request::Engine),
        None if is_deferred => space.unopened_engine().map(|it| Request::Open(vec![it.report()])),
        None => None,
    };
    request.map_or(Ok(()), |request| deadline.wait(request))
}
