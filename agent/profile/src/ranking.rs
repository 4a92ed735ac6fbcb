//! The hottest functions and groups of a profile.

use std::{cmp::Reverse, ops::AddAssign, sync::Arc};

use super::{
    Definition, Dictionary, Frame, FunctionIndex, FunctionKey, Labels, Module, Profile, ROOT,
    Weight, Weights,
    costs::{self, ClassCost},
};

/// The first rows of the tables. Those with the most time of their own come first, or in a difference
/// those whose own time changed most.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ranking {
    /// Values of the `group_by` labels.
    pub groups: Vec<(Vec<String>, Weights)>,
    /// How many more of those there are.
    pub groups_omitted: usize,
    /// Functions, or their lines.
    pub functions: Vec<FunctionCost>,
    /// How many more of those there are.
    pub functions_omitted: usize,
}

/// The time that one function took.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FunctionCost {
    /// Its name is its [title](FunctionKey::title), and its file the one that defines it.
    pub function: Frame,
    /// As in its [`FunctionKey`].
    pub file_end: String,
    /// In its own code.
    pub own: Weights,
    /// With its callees. Recursion counts once.
    pub total: Weights,
}

impl FunctionCost {
    /// See [`FunctionKey::place`].
    pub fn place(&self) -> String {
        let module = self.function.module.as_ref().map_or("", |it| &it.name);
        FunctionKey { module, file_end: self.file_end.clone(), ..FunctionKey::default() }.place()
    }
}

/// What the frames with one [`Definition`] take. These add up over any stacks, so those need not be kept.
#[derive(Clone, Copy, Default)]
pub struct DefinitionCost {
    /// As the innermost.
    pub own: Weight,
    /// Anywhere in a stack, which counts once.
    pub total: Weight,
    /// The part of that without a namesake from the same module further out. Where namesakes turn out to be
    /// one function, that has the sum of these.
    pub outermost: Weight,
}

impl AddAssign for DefinitionCost {
    fn add_assign(&mut self, other: Self) {
        self.own += other.own;
        self.total += other.total;
        self.outermost += other.outermost;
    }
}

impl Ranking {
    /// That of `profile`, with at most `limit` rows of each kind.
    pub fn of(profile: &Profile, limit: usize) -> Self {
        let FunctionIndex { mut all, of_frame } = FunctionIndex::of(profile);
        all.push(FunctionKey { name: Definition::NO_FRAMES.name, ..FunctionKey::default() });
        let mut costs = costs::by_class(profile, all.len(), &of_frame);
        let mut label_sets = vec![Weights::default(); profile.label_sets().len()];
        for entry in profile.entries() {
            label_sets[entry.label_set as usize] += entry.weights;
            if entry.frames.node == ROOT {
                costs[all.len() - 1].own += entry.weights;
                costs[all.len() - 1].total += entry.weights;
            }
        }
        let labels = profile.label_sets().iter().map(|it| &*it.labels).zip(label_sets);
        Self::new((&all, &costs), (&profile.group_by, labels), profile.base_scale(), limit)
    }

    /// The same from the `costs` of `definitions`, and from the weights of `labels`.
    pub fn of_sums<'a>(
        definitions: impl Iterator<Item = Definition<'a>> + Clone,
        costs: &[DefinitionCost],
        (group_by, labels): (&[String], impl Iterator<Item = (&'a Labels, Weights)>),
        limit: usize,
    ) -> Self {
        let FunctionIndex { all, of_frame } = FunctionIndex::of_definitions(definitions, None);
        let mut members = vec![0u32; all.len()];
        of_frame.iter().for_each(|function| members[*function as usize] += 1);
        let mut sums = vec![ClassCost::default(); all.len()];
        for (cost, function) in costs.iter().zip(of_frame) {
            let is_alone = members[function as usize] == 1;
            let sum = &mut sums[function as usize];
            sum.own.selected += cost.own;
            sum.total.selected += if is_alone { cost.total } else { cost.outermost };
        }
        Self::new((&all, &sums), (group_by, labels), 1.0, limit)
    }

    fn new<'a>(
        (all, costs): (&[FunctionKey], &[ClassCost]),
        (group_by, labels): (&[String], impl Iterator<Item = (&'a Labels, Weights)>),
        scale: f64,
        limit: usize,
    ) -> Self {
        let size = |change: f64| Reverse(change.abs().round() as u64);
        // A function that is all of both sides has the same share, however much faster it has become.
        let rank = |ClassCost { own, total }: &ClassCost| {
            [own.change(scale), own.change(1.0), total.change(scale)].map(size)
        };
        let sampled = costs.iter().enumerate().filter(|(_, it)| it.total != Weights::default());
        let order = Vec::from_iter(sampled.map(|(at, cost)| (rank(cost), &all[at], at)));
        let (order, functions_omitted) = least(order, limit);
        let functions = order.into_iter().map(|(_, key, at)| {
            let ClassCost { own, total } = costs[at];
            FunctionCost { function: frame(key), file_end: key.file_end.clone(), own, total }
        });

        let (mut values, mut sums) = (Dictionary::<Vec<&str>>::default(), Vec::<Weights>::new());
        for (labels, weights) in labels.filter(|_| !group_by.is_empty()) {
            let at = values.index(group_by.iter().map(|name| labels.get(name)).collect());
            sums.resize(values.values().len(), Weights::default());
            sums[at as usize] += weights;
        }
        let order = values.values().iter().enumerate();
        let order = order.map(|(at, values)| (size(sums[at].change(scale)), values, at));
        let (order, groups_omitted) = least(order.collect(), limit);
        let groups = (order.into_iter())
            .map(|(_, values, at)| (values.iter().map(|it| it.to_string()).collect(), sums[at]));
        Self {
            groups: groups.collect(),
            groups_omitted,
            functions: functions.collect(),
            functions_omitted,
        }
    }
}

/// The `limit` least of `all` in order, and how many others there are.
fn least<T: Ord>(mut all: Vec<T>, limit: usize) -> (Vec<T>, usize) {
    let omitted = all.len().saturating_sub(limit);
    if omitted > 0 {
        all.select_nth_unstable(limit);
        all.truncate(limit);
    }
    all.sort_unstable();
    (all, omitted)
}

fn frame(key: &FunctionKey) -> Frame {
    Frame {
        inlined: key.inlined,
        module: (!key.module.is_empty()).then(|| Arc::new(Module::new(key.module, ""))),
        file: (!key.file.is_empty()).then(|| (*key.file).into()),
        ..Frame::new(key.title(), key.kind)
    }
}
