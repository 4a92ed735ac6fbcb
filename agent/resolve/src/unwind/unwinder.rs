//! Settles a sample's user frames: checks the kernel's walk against the history, finishes it if
//! it was deferred, and turns each pc into a place in a file.

use std::{cell::Cell, collections::BTreeSet, time::Duration};

use cairn_ebpf::{
    interpreted::hosted,
    record::{End, zero_is_root},
};
use cairn_profile::Reason;
use cairn_unwind_tables::{
    AllRegisters, CfiRow, Code, FileAddress, Kind, Pc, Rule, Stop, WalkEnd,
    engines::{Shape, hosted::HostedLayout},
    lookahead::{Resumption, UNKNOWN},
    walk,
};

use super::{
    frames::{Located, Place, UserFrames},
    lookaheads::Lookaheads,
    rows::RowCache,
    views,
};
use crate::{
    kernel::{Lookup, UnwindTables},
    process::{AddressSpace, Contents, History, Mapping},
    request::{FileLocation, MAX_ITEMS, Request},
    sample::{RawSample, StackCopy},
    time::Time,
    waiting::Deadline,
};

/// How often `/proc` is read for a process because a pc lies in no known mapping.
const REREAD_AFTER: Duration = Duration::from_secs(1);
/// A process of at most this age may be about to end.
const BRIEF_AGE: Duration = Duration::from_secs(2);
/// Unless it has more mappings than this, which would also take too long to open.
const BRIEF_MAPPINGS: usize = 64;
/// What a step of an expression is charged as, and a step by a row of CFI besides.
const COSTS: (Duration, Duration) = (Duration::from_nanos(30), Duration::from_nanos(500));

pub(crate) enum Obstacle {
    Wait(Request),
    Fail(Reason),
}

/// Has `/proc` read if that is due before `sample` is unwound. Says why its mappings are not known,
/// if they are not.
pub(crate) fn check_mappings(
    sample: &RawSample,
    space: &mut AddressSpace,
    deadline: Deadline,
) -> Result<Option<Reason>, Request> {
    if sample.user_frames.is_empty() {
        return Ok((sample.record.end == End::ABI_32_BIT).then_some(Reason::Abi32Bit));
    }
    let (time, now) = (Time(sample.record.time), deadline.now);
    let reason = space.why_unknown_at(time);
    if (reason.is_some() || space.is_due_for_a_check(&sample.record, now))
        && space.is_worth_reading(time, now)
    {
        deadline.wait(Request::Mappings)?;
    }
    Ok(reason)
}

/// One address space, at the moment of one sample.
pub(crate) struct Unwinder<'a> {
    sample: &'a RawSample,
    space: &'a AddressSpace,
    history: &'a History,
    /// The present mapping that was last looked up. The next frame is usually in it too.
    last: Cell<Option<&'a Mapping>>,
    time: Time,
    tables: &'a UnwindTables,
    rows: &'a RowCache,
    lookaheads: &'a Lookaheads,
    deadline: Deadline<'a>,
    /// Whether code may be read and the general unwinder run, and about how long that has run.
    may_evaluate: bool,
    pub spent: Duration,
    /// The frames whose rules have been looked up. A row is seldom needed for only one of them.
    met: Vec<Pc>,
    /// Those of the walk so far, if they are needed.
    stack_pointers: Option<Vec<u32>>,
    /// The frames of the walk of a copy, by depth, if the process has an engine.
    walked: Vec<Option<AllRegisters>>,
}

impl<'a> Unwinder<'a> {
    pub fn new(
        sample: &'a RawSample,
        space: &'a AddressSpace,
        (tables, rows, lookaheads): (&'a UnwindTables, &'a RowCache, &'a Lookaheads),
        may_evaluate: bool,
        deadline: Deadline<'a>,
    ) -> Self {
        Self {
            sample,
            space,
            history: &space.history,
            last: Cell::default(),
            time: Time(sample.record.time),
            tables,
            rows,
            lookaheads,
            deadline,
            may_evaluate,
            spent: Duration::ZERO,
            met: Vec::new(),
            stack_pointers: sample.interpreted.as_ref().map(|_| sample.stack_pointers.clone()),
            walked: Vec::new(),
        }
    }

    /// The sample's user frames, or the first thing that they lack.
    pub fn finish(&mut self) -> Result<UserFrames, Request> {
        let (sample, space) = (self.sample, self.space);
        if sample.user_frames.is_empty() {
            return Ok(UserFrames::default());
        }
        let mut frames = sample.user_frames.clone();
        let mut incomplete = match sample.copy.as_deref() {
            Some(copy) if copy.deferral.resumes == 0 => {
                frames.clear();
                self.walk_copy(copy, copy.top(), &mut frames)?
            }
            // It has been finished before, but its mappings may have been shed since.
            None if sample.record.end == End::DEFERRED => frames
                .iter()
                .any(|pc| self.mapping(*pc).is_none())
                .then_some(Reason::MappingChanged),
            copy => match (self.cut_where_stale(sample, &mut frames)?, copy) {
                (Some(Reason::NoMapping), _) => Some(self.unmapped()?),
                (Some(reason), _) => Some(reason),
                (None, Some(copy)) => {
                    frames.pop();
                    self.walk_copy(copy, copy.deferral.stopped_at.into(), &mut frames)?
                }
                (None, None) => self.explain(sample.record.end, &frames)?,
            },
        };
        let mut places = self.places(&frames)?;
        if incomplete.is_none() && places.iter().any(|place| matches!(place, Place::Unusable(..))) {
            incomplete = Some(Reason::UnreadableFile);
        }
        let stack_pointers = self.stack_pointers.take().unwrap_or_default();
        for note in &sample.notes {
            let depth = usize::from(note.depth);
            let is_same = frames.get(depth) == sample.user_frames.get(depth);
            places.get_mut(depth).filter(|_| is_same).into_iter().for_each(|it| it.add_note(*note));
        }
        let walked = std::mem::take(&mut self.walked);
        let is_framed = |pc| matches!(self.rule(pc), Ok(Some(Rule::FRAMED)));
        let views = views::of_walk(sample, space, (&places, &walked), is_framed);
        let is_native = sample.interpreted.is_none() && space.engine.is_none();
        let is_finished = sample.record.end == End::DEFERRED && incomplete.is_none();
        let finished_pcs = if is_native && is_finished { frames } else { Vec::new() };
        Ok(UserFrames { places, stack_pointers, incomplete, views, finished_pcs })
    }

    /// Whether the process was seen to generate code, or the kernel has found a frame in such code.
    pub fn may_have_generated_code(&self) -> bool {
        let mut mappings = self.sample.user_frames.iter().filter_map(|pc| self.mapping(*pc));
        self.history.has_generated() || mappings.any(|mapping| mapping.whole.seems_generated())
    }

    /// Waits for a file that the rest of a brief process's walk may need. Only the device of `known`
    /// is tried: another may hang, and hold up a sample that does not need it.
    pub fn wait_for_files_beside(&self, known: &FileLocation) -> Result<(), Request> {
        let mappings = self.history.present();
        if self.time.since(self.space.began) > BRIEF_AGE || mappings.len() > BRIEF_MAPPINGS {
            return Ok(());
        }
        let unopened = mappings.iter().find(|Mapping { whole, since, .. }| {
            *since <= self.time
                && whole.may_be_opened_ahead()
                && whole.region.backing.device() == known.region.region.backing.device()
        });
        unopened.map_or(Ok(()), |it| self.deadline.wait(Request::Open(vec![it.whole.report()])))
    }

    /// Waits for the places in code without a table that the walk may come to and that have not been
    /// looked at: `needed`, and whatever in the copy could return to generated code. All are read at
    /// once, while the process lives.
    pub fn wait_for_code(&self, needed: Option<Resumption>) -> Result<(), Request> {
        let mut places = BTreeSet::from_iter(needed);
        let mut generated =
            self.history.notable().into_iter().filter(|it| it.whole.seems_generated());
        if let (Some(copy), Some(first)) = (&self.sample.copy, generated.next()) {
            let all = first.addresses.start..=generated.next_back().unwrap_or(first).addresses.end;
            let returns = copy.words().map(|address| Resumption { address, follows_call: true });
            let unread = [copy.top().resumption(true)].into_iter().chain(returns).filter(|place| {
                all.contains(&place.address)
                    && self.lookaheads.get(*self.space.id, *place, self.time).is_none()
                    && self
                        .history
                        .present_at(place.address)
                        .is_some_and(|it| it.whole.seems_generated())
            });
            places.extend(unread.take(MAX_ITEMS / 4));
        }
        if self.may_evaluate && !places.is_empty() {
            self.deadline.wait(Request::Code(places))
        } else {
            Ok(())
        }
    }

    /// The kernel's mapping set always lags. A frame in a newer mapping is itself real, but the
    /// step from it used the rules of other code.
    fn cut_where_stale(
        &self,
        sample: &RawSample,
        frames: &mut Vec<Pc>,
    ) -> Result<Option<Reason>, Request> {
        let as_of = Time(sample.record.set_as_of);
        let stale = frames.iter().enumerate().find_map(|(index, pc)| {
            self.is_stale(*pc, as_of).map(|is_stale| is_stale.then_some(index)).transpose()
        });
        let Some(index) = stale.transpose()? else { return Ok(None) };
        let is_last = index + 1 == frames.len();
        let is_mapped = self.mapping(frames[index]).is_some();
        let reason = match sample.record.end {
            // The kernel took no step from it.
            End::DEFERRED | End::OVER_BUDGET if is_last && is_mapped => {
                return Ok(None);
            }
            End::DEFERRED if is_last => Reason::NoMapping,
            End::OVER_BUDGET if is_last => Reason::DeferredBudget,
            End::STRAY_GUESS if is_last && !is_mapped => Reason::NoCfi,
            _ => Reason::MappingChanged,
        };
        frames.truncate(index + usize::from(is_mapped));
        Ok(Some(reason))
    }

    /// Whether a mapping set from `as_of` had the wrong rule for `pc`. All generated code has one rule.
    fn is_stale(&self, pc: Pc, as_of: Time) -> Result<bool, Request> {
        let Some(mapping) = self.mapping(pc) else { return Ok(true) };
        if !mapping.whole.seems_generated() && !mapping.whole.region.is_seldom_elf() {
            return Ok(mapping.since > as_of && !self.is_copy_of_earlier(mapping, pc, as_of)?);
        }
        match self.locate(mapping, pc) {
            Err(Obstacle::Wait(request)) => Err(request),
            // An open set leaves out a memfd that has not been opened.
            Ok(Some(_)) => Ok(mapping.known_since() > as_of),
            _ => Ok(mapping.since.min(self.history.last_replacement_of_a_file()) > as_of),
        }
    }

    /// Whether `mapping` is a copy of the text that held `pc` at `time`, as on huge pages.
    fn is_copy_of_earlier(&self, mapping: &Mapping, pc: Pc, time: Time) -> Result<bool, Request> {
        let earlier = self.history.at(time, pc.address().0);
        let (Some(earlier), Some(_)) = (earlier, &mapping.whole.region.former) else {
            return Ok(false);
        };
        match (self.locate(mapping, pc), &*earlier.whole.contents.borrow()) {
            (Err(Obstacle::Wait(request)), _) => Err(request),
            (Ok(Some(now)), Contents::Elf { file, bias }) => {
                Ok(file.id == now.file.id && now.address.0.wrapping_add(*bias) == pc.address().0)
            }
            _ => Ok(false),
        }
    }

    /// Why the kernel's walk is incomplete, if it is.
    fn explain(&mut self, end: End, frames: &[Pc]) -> Result<Option<Reason>, Request> {
        let mut obstacle = || match frames.last().map(|last| self.rule(*last)) {
            Some(Err(Obstacle::Wait(request))) => Err(request),
            Some(Err(Obstacle::Fail(reason))) => Ok(Some(reason)),
            _ => Ok(None),
        };
        Ok(Some(match end {
            End::ROOT => return Ok(None),
            End::DEPTH_LIMIT => Reason::DepthLimit,
            End::UNREADABLE => Reason::UnreadableStack,
            End::NO_CFI => Reason::NoCfi,
            End::STRAY_GUESS => Reason::MappingChanged,
            End::UNUSABLE_FILE => obstacle()?.unwrap_or(Reason::UnreadableFile),
            // Asking loads what the kernel lacked, for the next sample.
            End::OVER_BUDGET => obstacle()?.unwrap_or(Reason::DeferredBudget),
            _ => Reason::BadCfi,
        }))
    }

    fn walk_copy(
        &mut self,
        copy: &StackCopy,
        mut top: AllRegisters,
        frames: &mut Vec<Pc>,
    ) -> Result<Option<Reason>, Request> {
        top.thread_pointer = copy.deferral.thread_pointer;
        let (mut beyond_copy, mut last_read) = (false, 0);
        let mut memory = |address| {
            let word = copy.word(address);
            beyond_copy = word.is_none() && !copy.spans(address);
            last_read = address;
            word
        };
        Ok(Some(match walk(top, self, &mut memory, frames) {
            WalkEnd::Stopped(Stop::Root) => return Ok(None),
            WalkEnd::Stopped(Stop::ZeroReturn)
                if zero_is_root(frames.len() as u32, last_read, self.sample.record.stack_top) =>
            {
                return Ok(None);
            }
            WalkEnd::Missing(Obstacle::Wait(request)) => return Err(request),
            WalkEnd::Missing(Obstacle::Fail(reason)) => reason,
            WalkEnd::Stopped(Stop::Unreadable) if beyond_copy => Reason::CopyLimit,
            WalkEnd::Stopped(Stop::Unreadable) => Reason::UnreadableStack,
            WalkEnd::Stopped(Stop::NoCfi) => Reason::NoCfi,
            WalkEnd::Stopped(Stop::TooComplex) if copy.deferral.resumes != 0 => Reason::CopyLimit,
            WalkEnd::Stopped(Stop::BadCfi | Stop::TooComplex | Stop::ZeroReturn) => Reason::BadCfi,
            WalkEnd::DepthLimit => Reason::DepthLimit,
            WalkEnd::NoMapping(_) => self.unmapped()?,
        }))
    }

    /// `mremap` sends no record, so `/proc` may know of a mapping that the history lacks.
    fn unmapped(&self) -> Result<Reason, Request> {
        let rested = self.deadline.now.since(self.space.last_read) > REREAD_AFTER;
        if rested && self.space.is_worth_reading(self.time, self.deadline.now) {
            self.deadline.wait(Request::Mappings)?;
        }
        Ok(Reason::NoMapping)
    }

    fn places(&self, frames: &[Pc]) -> Result<Vec<Place>, Request> {
        let mut places = Vec::with_capacity(frames.len());
        for (pc, mapping) in frames.iter().map_while(|pc| Some((pc, self.mapping(*pc)?))) {
            places.push(match self.locate(mapping, *pc) {
                Ok(Some(located)) => Place::File(located),
                Ok(None) => Place::Generated(pc.address().0),
                Err(Obstacle::Wait(request)) => return Err(request),
                Err(Obstacle::Fail(_)) => Place::Unusable(
                    mapping.whole.clone(),
                    mapping.whole.region.offset_of(pc.address().0),
                ),
            });
        }
        Ok(places)
    }

    fn mapping(&self, pc: Pc) -> Option<&'a Mapping> {
        let address = pc.address().0;
        self.last.get().filter(|it| it.addresses.contains(&address)).or_else(|| {
            self.last.set(self.history.present_at(address).filter(|it| it.since <= self.time));
            self.last.get().or_else(|| self.history.at(self.time, address))
        })
    }

    /// The ELF file that `pc` is in, if it is in one, and its address there.
    fn locate(&self, mapping: &Mapping, pc: Pc) -> Result<Option<Located>, Obstacle> {
        let mapped = &mapping.whole;
        match mapped.contents.borrow().seen_from(*self.space.id, self.deadline.now) {
            Contents::Failed { reason, .. } => Err(Obstacle::Fail(*reason)),
            Contents::Unopened => Err(self.lack(Request::Open(vec![mapped.report()]))),
            Contents::Raw => Ok(None),
            Contents::Elf { file, bias } => {
                let address = FileAddress(pc.address().0.wrapping_sub(*bias));
                Ok(Some(Located { file: file.clone(), address, region: mapped.clone() }))
            }
        }
    }

    fn lack(&self, request: Request) -> Obstacle {
        self.deadline
            .wait(request)
            .map_or_else(Obstacle::Wait, |()| Obstacle::Fail(Reason::UnreadableFile))
    }
}

impl Code for Unwinder<'_> {
    type Missing = Obstacle;

    fn rule(&mut self, pc: Pc) -> Result<Option<Rule>, Obstacle> {
        let Some(mapping) = self.mapping(pc) else { return Ok(None) };
        self.met.push(pc);
        let rule = match self.locate(mapping, pc)? {
            None => None,
            Some(located) => {
                match self.tables.rule(&located.file.id, located.address, self.deadline.now) {
                    Lookup::Found(rule) => rule,
                    Lookup::Unloaded => {
                        return Err(
                            self.lack(Request::Table(located.location(), [located.address].into()))
                        );
                    }
                    Lookup::Unusable(reason) => return Err(Obstacle::Fail(reason)),
                }
            }
        };
        Ok(rule.or(Some(Rule::of(Kind::NoCfi))))
    }

    fn look_ahead(&mut self, from: Resumption) -> Result<Rule, Obstacle> {
        match self.lookaheads.get(*self.space.id, from, self.time) {
            Some((rule, _)) => Ok(rule),
            None => self.wait_for_code(Some(from)).map(|()| UNKNOWN).map_err(Obstacle::Wait),
        }
    }

    fn shape(&mut self, from: Resumption) -> Shape {
        self.lookaheads.get(*self.space.id, from, self.time).map_or(Shape::NONE, |(_, shape)| shape)
    }

    fn hosted(&mut self) -> Option<(HostedLayout, u64)> {
        self.space.interpreter().map(|place| (*hosted(&place.layout), place.address))
    }

    fn is_generated(&mut self, pc: Pc) -> bool {
        self.mapping(pc).is_some_and(|mapping| mapping.whole.seems_generated())
    }

    fn is_executable(&mut self, pc: Pc) -> bool {
        self.history.present_at(pc.address().0).is_some()
    }

    fn note(&mut self, depth: usize, frame: &AllRegisters) {
        if let Some(pointers) = &mut self.stack_pointers {
            pointers.truncate(depth);
            pointers.push(frame.compact().rsp as u32);
        }
        if self.space.engine.as_ref().is_some_and(|engine| engine.layout.is_some()) {
            self.walked.resize(depth, None);
            self.walked.push(Some(*frame));
        }
    }

    fn note_steps(&mut self, steps: u64) {
        self.spent += COSTS.0 * steps as u32 + COSTS.1;
    }

    fn row(&mut self, pc: Pc) -> Result<Option<(CfiRow, FileAddress)>, Obstacle> {
        let Some(mapping) = self.mapping(pc) else { return Ok(None) };
        let Some(located) = self.locate(mapping, pc)? else { return Ok(None) };
        if !self.may_evaluate {
            return Err(Obstacle::Fail(Reason::DeferredBudget));
        }
        let known = |it: &Located| self.rows.get(it.file.id, it.address, self.deadline.now);
        if let Some(row) = known(&located) {
            return Ok(row.map_err(Obstacle::Fail)?.map(|row| (row.clone(), located.address)));
        }
        let met = self.met.iter().filter_map(|pc| self.locate(self.mapping(*pc)?, *pc).ok()?);
        let lacking = met.filter(|it| it.file.id == located.file.id && known(it).is_none());
        Err(self.lack(Request::Rows(located.location(), lacking.map(|it| it.address).collect())))
    }
}
