//! Puts an interpreter's own frames in their places among the native ones.

use std::ops::Range;

use cairn_ebpf::interpreted::{ChainEnd, ChainFrame, Language};
use cairn_profile::{HashedFrame, Reason};
use cairn_runtimes::{ChainRules, Role, chain_of};

/// A step of rsp that is larger leads to another stack.
const MAX_FRAME_BYTES: u32 = 1 << 24;

/// The frames of one link if they could be read, and its entry as the kernel gave it.
type Link<'a> = (Option<&'a [HashedFrame]>, u32);

/// The native frames of one sample. Each list is innermost first.
pub(super) struct NativeFrames<'a> {
    /// Which of the named frames each has become.
    pub named: &'a [Range<usize>],
    /// The low half of each one's rsp.
    pub stack_pointers: &'a [u32],
    /// It may be empty.
    pub roles: &'a [Option<Role>],
}

impl NativeFrames<'_> {
    fn holds(&self, at: usize, entry: u32) -> bool {
        let Some(&[low, high]) = self.stack_pointers.get(at..at + 2) else { return false };
        let size = high.wrapping_sub(low);
        entry > ChainFrame::ENTERED && entry.wrapping_sub(low) < size && size < MAX_FRAME_BYTES
    }

    fn evaluators(&self, from: usize) -> impl Iterator<Item = usize> {
        (from..self.roles.len()).filter(|at| self.roles[*at] == Some(Role::Evaluator))
    }

    fn helpers(&self, among: Range<usize>) -> impl Iterator<Item = usize> {
        among.filter(|at| self.roles.get(*at) == Some(&Some(Role::Helper)))
    }
}

/// The interpreted frames of one sample.
pub(super) struct NamedChain<'a> {
    rules: &'static ChainRules,
    /// Innermost first.
    links: Vec<Link<'a>>,
    end: ChainEnd,
}

impl<'a> NamedChain<'a> {
    pub fn new(language: Language, links: Vec<Link<'a>>, end: ChainEnd) -> Option<Self> {
        Some(Self { rules: chain_of(language)?, links, end })
    }

    /// Puts each run of interpreted frames in the place of the native frame that runs it. `frames` are
    /// outermost first. Returns why they are not whole, given why the native ones are not.
    ///
    /// A run goes by its entry's address, or else takes the next evaluator.
    pub fn merge(
        &self,
        frames: &mut Vec<HashedFrame>,
        native: &NativeFrames,
        incomplete: Option<Reason>,
    ) -> Option<Reason> {
        let (runs, is_whole) = (self.runs(native), self.end == ChainEnd::WHOLE);
        // The innermost evaluator may be about to get its first frame or have lost it, and the reverse.
        let counted = runs.iter().filter(|run| entry_of(run) == ChainFrame::ENTERED).count();
        let spare = match is_whole && incomplete.is_none() && counted > 0 {
            true => native.evaluators(0).count() as isize - counted as isize,
            false => 0,
        };
        let mut next = native.evaluators(0).next().filter(|_| spare == 1).map_or(0, |at| at + 1);
        let (mut last, mut is_broken) = (frames.len(), self.end == ChainEnd::BROKEN);
        // What is settled, innermost first. It is taken from the end of `frames`.
        let mut inner = Vec::with_capacity(last + self.links.len());
        let mut take_out = |place: Range<usize>, inner: &mut Vec<HashedFrame>| {
            inner.extend(frames.drain(place.end..).rev());
            frames.truncate(place.start);
        };
        for (index, run) in runs.into_iter().enumerate() {
            let holder = (next..native.named.len()).find(|at| native.holds(*at, entry_of(run)));
            let place = match holder.or_else(|| native.evaluators(next).next()) {
                // Functions in C can be called with no evaluator.
                _ if (spare == -1 && index == 0) || (is_whole && entry_of(run) == 0) => last..last,
                Some(at) => {
                    let helpers = native.helpers(std::mem::replace(&mut next, at + 1)..at);
                    helpers.for_each(|helper| take_out(native.named[helper].clone(), &mut inner));
                    native.named[at].clone()
                }
                // The native walk did not come as far.
                None if incomplete.is_some() => {
                    next = native.named.len();
                    0..0
                }
                None => {
                    is_broken = true;
                    break;
                }
            };
            let is_hidden = run.iter().all(|(frames, _)| frames.is_some_and(<[_]>::is_empty));
            last = place.start;
            take_out(if is_hidden { last..last } else { place }, &mut inner);
            for (named, _) in run {
                match named {
                    Some(named) => inner.extend(named.iter().rev().cloned()),
                    None => inner.push((self.rules.unread)()),
                }
            }
        }
        frames.extend(inner.into_iter().rev());
        (self.rules.tidy)(frames);
        let own = match self.end {
            ChainEnd::DEPTH_LIMIT => Some(Reason::DepthLimit),
            _ if is_broken => Some(Reason::BrokenChain),
            ChainEnd::WHOLE => native.evaluators(next).next().map(|_| Reason::InterpreterUnread),
            _ => Some(Reason::InterpreterUnread),
        };
        incomplete.or(own)
    }

    /// The links from one entry on to the next, innermost first. Where a thread is in several
    /// interpreters, the kernel gives all of one and then all of another.
    fn runs(&self, native: &NativeFrames) -> Vec<&[Link<'a>]> {
        let mut runs = Vec::from_iter(self.links.split_inclusive(|(_, entry)| *entry != 0));
        let top = native.stack_pointers.first().copied().unwrap_or(0);
        let holder =
            |run: &&[Link]| (0..native.named.len()).find(|at| native.holds(*at, entry_of(run)));
        if !runs.is_sorted_by_key(|run| entry_of(run).wrapping_sub(top))
            && runs.iter().all(|run| holder(run).is_some())
        {
            runs.sort_by_cached_key(holder);
        }
        runs
    }
}

fn entry_of(run: &[Link]) -> u32 {
    run.last().map_or(0, |(_, entry)| *entry)
}

#[cfg(test)]
mod tests {
    use cairn_profile::{Frame, FrameKind};

    use super::*;

    const EVAL: &str = "_PyEval_EvalFrameDefault";

    /// Native frames are 100 bytes each, from 1,000 up. Both lists are innermost first.
    fn merged(
        native: &[&str],
        links: &[(&str, u32)],
        end: ChainEnd,
        reason: Option<Reason>,
    ) -> (String, Option<Reason>) {
        let named = Vec::from_iter(
            links.iter().map(|(name, _)| [Frame::new(*name, FrameKind::Python).into()]),
        );
        let links = links
            .iter()
            .zip(&named)
            .map(|((name, entry), frames)| ((!name.is_empty()).then_some(&frames[..]), *entry));
        let mut frames: Vec<_> =
            native.iter().rev().map(|it| Frame::new(*it, FrameKind::Native).into()).collect();
        let ranges: Vec<_> = (0..native.len()).rev().map(|at| at..at + 1).collect();
        let pointers: Vec<_> = (0..native.len() as u32).map(|at| 1000 + 100 * at).collect();
        let role = |name: &&str| match *name {
            EVAL => Some(Role::Evaluator),
            "core" => Some(Role::Helper),
            _ => None,
        };
        let roles = Vec::from_iter(native.iter().map(role));
        let native = NativeFrames { named: &ranges, stack_pointers: &pointers, roles: &roles };
        let chain = NamedChain::new(Language::PYTHON, links.collect(), end).unwrap();
        let reason = chain.merge(&mut frames, &native, reason);
        (frames.iter().map(|it| &*it.name).collect::<Vec<_>>().join(" "), reason)
    }

    #[test]
    fn a_run_goes_by_its_address_and_needs_no_symbol() {
        let links = [("key", 1150), ("", 0), ("inner", 0), ("outer", 1350)];
        let found =
            merged(&[EVAL, "x+0x1", "sort", "x+0x1", "main"], &links, ChainEnd::WHOLE, None);
        assert_eq!(found, (format!("main outer inner [python] sort key {EVAL}"), None));
    }

    #[test]
    fn the_runs_of_several_interpreters_are_sorted() {
        let links = [("outer", 1350), ("inner", 1150)];
        let found = merged(&["leaf", EVAL, "run", EVAL, "main"], &links, ChainEnd::WHOLE, None);
        assert_eq!(found, ("main outer run inner leaf".into(), None));
    }

    #[test]
    fn runs_without_an_address_are_counted_from_the_root() {
        let links = [("block", 1), ("each", 0), ("top", 1)];
        let whole = |native: &[&str]| merged(native, &links, ChainEnd::WHOLE, None);
        let found = whole(&["core", EVAL, "yield", "core", EVAL, "main"]);
        assert_eq!(found, ("main top each yield block".into(), None));
        assert_eq!(whole(&["yield", EVAL, "main"]), ("main top each yield block".into(), None));
        let found = whole(&[EVAL, "call", EVAL, "yield", EVAL, "main"]);
        assert_eq!(found, (format!("main top each yield block call {EVAL}"), None));
        assert_eq!(whole(&[EVAL; 4]).1, Some(Reason::InterpreterUnread));
        assert_eq!(whole(&["main"]).1, Some(Reason::BrokenChain));
    }

    #[test]
    fn frames_past_the_end_of_the_native_walk_are_kept() {
        let cut = Some(Reason::NoCfi);
        let found =
            merged(&["leaf", "blob"], &[("inner", 5000), ("outer", 6000)], ChainEnd::WHOLE, cut);
        assert_eq!(found, ("outer inner blob leaf".into(), cut));
    }

    #[test]
    fn a_chain_that_does_not_end_well_says_so() {
        let native = ["leaf", EVAL, "main"];
        let found = merged(&native, &[("inner", 0)], ChainEnd::BROKEN, None);
        assert_eq!(found, ("main inner leaf".into(), Some(Reason::BrokenChain)));
        let found = merged(&native, &[("inner", 1150), ("stray", 9000)], ChainEnd::WHOLE, None);
        assert_eq!(found, ("main inner leaf".into(), Some(Reason::BrokenChain)));
        assert_eq!(
            merged(&native, &[("inner", 0)], ChainEnd::DEPTH_LIMIT, None).1,
            Some(Reason::DepthLimit)
        );
    }
}
