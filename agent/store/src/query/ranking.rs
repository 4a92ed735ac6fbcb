//! The hottest functions of a selection. Only one segment's stacks are held at a time, so any range fits.

use std::{
    mem::take,
    time::{Duration, SystemTime},
};

use cairn_profile::{Definition, DefinitionCost, FrameKind, Ranking, Summary, Weight};
use foldhash::HashMap;

use super::{
    AttemptError, QueryBudget, QueryError, Selection,
    code::{Hold, SegmentCode},
    collector::{Collector, Hit, Scanned},
    set_filter::{Keep, Keys},
};
use crate::{
    Store,
    format::{
        Damage,
        functions::{self, FunctionSum},
        texts::Texts,
    },
};

/// What ranking a function takes, at most.
const BYTES_TO_RANK: usize = 400;

impl Store {
    /// The `limit` hottest functions of `selection`, and as many groups by the labels in `group_by`.
    pub fn ranking(
        &self,
        selection: &Selection,
        group_by: &[String],
        limit: usize,
        budget: &QueryBudget,
    ) -> Result<(Summary, Ranking), QueryError> {
        self.attempt(budget, |attempt| {
            let mut ranker = Ranker::default();
            let Scanned { summary, keys, .. } =
                attempt.scan(selection, Keep::Labels(group_by), &mut ranker)?;
            let mut summary = attempt.explain(selection, summary)?;
            summary.resident = attempt.resident(selection)?;
            let Ranker { functions, by_key, .. } = ranker;
            budget
                .hold(functions.memory() + keys.memory() + functions.costs.len() * BYTES_TO_RANK)?;
            let labels = keys.all().iter().zip(by_key).filter(|(_, it)| *it != Weight::default());
            let groups = (group_by, labels.map(|(labels, weight)| (labels, weight.into())));
            Ok((
                summary,
                Ranking::of_sums(functions.definitions(), &functions.costs, groups, limit),
            ))
        })
    }
}

#[derive(Default)]
struct Ranker {
    functions: FunctionTable,
    by_key: Vec<Weight>,
    /// What the segment at hand has given.
    by_stack: Vec<Weight>,
    sums: Vec<Vec<FunctionSum>>,
}

impl Collector for Ranker {
    const WANTS_STACKS: bool = true;
    const TAKES_FUNCTIONS: bool = true;
    type When = ();
    /// The key.
    type Place = u32;

    fn when(&self, _: SystemTime, _: Duration) {}

    #[inline]
    fn place(&mut self, hit: Hit<'_>, keys: &Keys) -> u32 {
        if self.by_key.len() < keys.all().len() {
            self.by_key.resize(keys.all().len(), Weight::default());
        }
        hit.key
    }

    #[inline]
    fn add(&mut self, (_, key): (&(), u32), stack: u32, weight: Weight) {
        if self.by_stack.len() <= stack as usize {
            self.by_stack.resize(stack as usize + 1, Weight::default());
        }
        self.by_stack[stack as usize] += weight;
        self.by_key[key as usize] += weight;
    }

    fn add_functions(&mut self, sums: Vec<FunctionSum>) {
        self.sums.push(sums);
    }

    fn end_segment(&mut self, code: &SegmentCode, hold: Hold) -> Result<(), AttemptError> {
        if !self.by_stack.is_empty() {
            let code = code.dictionary(&|bytes| hold(self.memory() + bytes))?;
            hold(self.memory() + code.memory() + functions::memory_for(code))?;
            if self.by_stack.len() > code.stacks() {
                return Err(AttemptError::Rollup(Damage("a stack is missing").into()));
            }
            self.sums.push(functions::sums(code, &take(&mut self.by_stack)));
        }
        let held = self.memory();
        for sums in take(&mut self.sums) {
            let unknown = self.functions.add_to_known(sums);
            if unknown.is_empty() {
                continue;
            }
            let code = code.dictionary(&|bytes| hold(held + bytes))?;
            for FunctionSum { fingerprint, frame, cost } in unknown {
                if frame.is_some_and(|it| it as usize >= code.frames()) {
                    return Err(AttemptError::Rollup(Damage("a frame is missing").into()));
                }
                let definition = frame.map_or(Definition::NO_FRAMES, |it| code.definition(it));
                self.functions.insert(fingerprint, definition, cost);
            }
        }
        Ok(hold(self.memory() + code.memory())?)
    }

    fn memory(&self) -> usize {
        let sums: usize = self.sums.iter().map(|it| size_of_val(&**it)).sum();
        let weights = self.by_key.capacity() + self.by_stack.capacity();
        self.functions.memory() + sums + weights * size_of::<Weight>()
    }
}

/// What each definition has taken so far.
#[derive(Default)]
struct FunctionTable {
    /// By fingerprint.
    numbers: HashMap<u64, u32>,
    costs: Vec<DefinitionCost>,
    kinds: Vec<(FrameKind, bool)>,
    /// Four for each: its name, module, build ID and file.
    texts: Texts,
}

impl FunctionTable {
    /// Returns the others. With a loop for each table, many accesses to memory are under way at once.
    fn add_to_known(&mut self, mut sums: Vec<FunctionSum>) -> Vec<FunctionSum> {
        let numbers = sums.iter().map(|it| self.numbers.get(&it.fingerprint).copied());
        let mut numbers = Vec::from_iter(numbers).into_iter();
        sums.retain(|sum| {
            numbers.next().flatten().map(|number| self.costs[number as usize] += sum.cost).is_none()
        });
        sums
    }

    fn insert(&mut self, fingerprint: u64, it: Definition<'_>, cost: DefinitionCost) {
        self.numbers.insert(fingerprint, self.costs.len() as u32);
        self.costs.push(cost);
        self.kinds.push((it.kind, it.inlined));
        // Builds count only in Go, and so need not be kept for the rest.
        let build_id = if it.kind == FrameKind::Go { it.build_id } else { "" };
        [it.name, it.module, build_id, it.file].into_iter().for_each(|text| self.texts.push(text));
    }

    fn definitions(&self) -> impl Iterator<Item = Definition<'_>> + Clone {
        self.kinds.iter().zip(0..).map(|(&(kind, inlined), number)| {
            let [name, module, build_id, file] =
                [0, 1, 2, 3].map(|at| self.texts.get(4 * number + at));
            Definition { name, kind, inlined, module, build_id, file }
        })
    }

    fn memory(&self) -> usize {
        let arrays = size_of_val(&*self.costs) + size_of_val(&*self.kinds);
        17 * self.numbers.capacity() + arrays + self.texts.memory()
    }
}
