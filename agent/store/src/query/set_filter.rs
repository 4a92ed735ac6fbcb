//! Which sets a query wants, and under which labels it counts them.

use cairn_profile::{Dictionary, Labels, Matcher, ThreadState};

use foldhash::HashMap;

use crate::format::sets::SetDictionary;

/// What a query keeps of the labels.
#[derive(Clone, Copy)]
pub(super) enum Keep<'a> {
    /// Those with these names.
    Labels(&'a [String]),
    /// Every name, each with itself as the value.
    Names,
}

/// The labels that a query has kept, each distinct set once.
#[derive(Default)]
pub(super) struct Keys {
    labels: Dictionary<Labels>,
    pointed_to: usize,
}

impl Keys {
    pub fn all(&self) -> &[Labels] {
        self.labels.values()
    }

    pub fn memory(&self) -> usize {
        self.labels.memory() + self.pointed_to
    }

    fn index(&mut self, labels: &Labels) -> u32 {
        self.labels.index_of(labels, || {
            self.pointed_to += labels.memory();
            labels.clone()
        })
    }
}

/// Decides once for each group of a segment, or for each set if the query looks at pids.
pub(super) struct SetFilter<'a> {
    sets: &'a SetDictionary,
    matchers: &'a [Matcher],
    keep: Keep<'a>,
    /// Whether the samples are CPU time that is seen as wall time.
    is_running: bool,
    by_set: bool,
    decided: Vec<Option<Option<u32>>>,
    /// Whether the query looks at tids. Then it decides for each set and thread.
    by_thread: bool,
    threads: HashMap<(u32, u32), Option<u32>>,
}

impl<'a> SetFilter<'a> {
    pub fn new(
        sets: &'a SetDictionary,
        matchers: &'a [Matcher],
        keep: Keep<'a>,
        is_running: bool,
    ) -> Self {
        let by_set = is_named(Labels::PID, matchers, keep);
        let decided = vec![None; if by_set { sets.all().len() } else { sets.groups() }];
        let by_thread = is_named(Labels::TID, matchers, keep) || matches!(keep, Keep::Names);
        Self {
            sets,
            matchers,
            keep,
            is_running,
            by_set,
            decided,
            by_thread,
            threads: HashMap::default(),
        }
    }

    /// The index among `keys` under which the set with this number counts, if it is wanted. A bucket's `tid`
    /// is zero.
    #[inline]
    pub fn key(&mut self, number: u32, tid: u32, keys: &mut Keys) -> Option<u32> {
        let place = if self.by_set { number } else { self.sets.all()[number as usize].group };
        match self.decided[place as usize] {
            Some(decided) if tid == 0 => decided,
            _ => self.decide(number, tid, keys),
        }
    }

    #[cold]
    fn decide(&mut self, number: u32, tid: u32, keys: &mut Keys) -> Option<u32> {
        let Self { sets, matchers, keep, is_running, .. } = *self;
        let set = sets.all()[number as usize];
        let mut decide = |tid| {
            let labels = sets
                .labels(set, |name| matches!(keep, Keep::Names) || is_named(name, matchers, keep));
            let labels = if tid > 0 { labels.with_tid(tid) } else { labels };
            let labels =
                if is_running { labels.with([ThreadState::Running.label()]) } else { labels };
            matchers.iter().all(|matcher| matcher.matches(&labels)).then(|| {
                keys.index(&match keep {
                    Keep::Labels(names) => labels.only(names),
                    Keep::Names => labels.iter().map(|(name, _)| (name, name)).collect(),
                })
            })
        };
        if self.by_thread && tid > 0 {
            return *self.threads.entry((number, tid)).or_insert_with(|| decide(tid));
        }
        *self.decided[if self.by_set { number } else { set.group } as usize]
            .get_or_insert_with(|| decide(0))
    }

    pub fn memory(&self) -> usize {
        size_of_val(&self.decided[..]) + self.threads.capacity() * 20
    }
}

/// The labels whose values a query looks at.
pub(super) fn named<'a>(matchers: &'a [Matcher], keep: Keep<'a>) -> impl Iterator<Item = &'a str> {
    let kept = if let Keep::Labels(names) = keep { names } else { &[] };
    matchers.iter().map(Matcher::label).chain(kept.iter().map(String::as_str))
}

pub(super) fn is_named(name: &str, matchers: &[Matcher], keep: Keep<'_>) -> bool {
    named(matchers, keep).any(|label| label == name)
}
