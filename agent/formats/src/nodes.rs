//! The nodes of the call tree that the viewer draws: the hottest, and one for the rest of each parent.

use cairn_profile::{Profile, StackTree, Weights};
use foldhash::HashMap;
use serde::Serialize;

use super::{
    named::{Group, Top, groups},
    value::ValueEntry,
};

/// Parallel arrays. A parent comes before its children, and each weight is the node's own.
#[derive(Serialize)]
pub(super) struct Nodes {
    pub parent: Vec<i32>,
    pub function: Vec<u32>,
    pub samples: Vec<u64>,
    #[serde(flatten)]
    values: ValueEntry<Vec<u64>>,
    #[serde(flatten)]
    base_values: Option<ValueEntry<Vec<u64>>>,
}

/// The node that a stack counts for, and whether it is its own.
type Target = (i32, bool);

struct Pruner<F> {
    nodes: Nodes,
    /// The least heat of a node that is shown, and how many more with just that may be.
    least: (u64, usize),
    /// By parent, the child that stands for the rest.
    rests: HashMap<i32, i32>,
    name_of_rest: F,
    omitted: usize,
}

impl Nodes {
    /// About `limit` of them, and how many subtrees are left out. The frames of `heads` are names, and
    /// the numbers in `tops` are its nodes.
    pub fn of(
        profile: &Profile,
        (heads, tops, names): (&StackTree, &[Top], &[u32]),
        limit: usize,
        name_of_rest: impl FnMut() -> u32,
    ) -> (Self, usize) {
        let (scale, profile_type) = (profile.base_scale(), profile.summary.profile_type);
        let heat = |entry: u32| {
            let Weights { selected, base } = profile.entry(entry).weights;
            if base.value == 0 {
                selected.value
            } else {
                selected.value.max(base.scaled(scale).value)
            }
        };
        let own =
            profile.entries().zip(0..).map(|(it, at)| (tops[it.label_set as usize].0, heat(at)));
        let of_heads = heats(heads, own);
        let of_group = |it: &Group| {
            heats(&it.tree, it.entries.iter().map(|&(entry, node)| (node, heat(entry))))
        };
        let others = groups(profile, tops, names).flat_map(|it| of_group(&it).into_iter().skip(1));
        let least = least_of_hottest(of_heads[1..].iter().copied().chain(others), limit);

        let nodes = Self {
            parent: Vec::new(),
            function: Vec::new(),
            samples: Vec::new(),
            values: ValueEntry::new(profile_type, Vec::new()),
            base_values: (profile.base.is_some() && !profile.has_empty_base())
                .then(|| ValueEntry::of_base(profile_type, Vec::new())),
        };
        let mut pruner =
            Pruner { nodes, least, rests: HashMap::default(), name_of_rest, omitted: 0 };
        let of_heads = pruner.add(heads, &of_heads, (-1, true));
        for group in groups(profile, tops, names) {
            let targets = pruner.add(&group.tree, &of_group(&group), of_heads[group.head as usize]);
            for (entry, node) in group.entries {
                pruner.nodes.weigh(targets[node as usize].0 as usize, profile.entry(entry).weights);
            }
        }
        (pruner.nodes, pruner.omitted)
    }

    fn push(&mut self, parent: i32, function: u32) -> i32 {
        self.parent.push(parent);
        self.function.push(function);
        self.samples.push(0);
        self.values.value.push(0);
        self.base_values.iter_mut().for_each(|base| base.value.push(0));
        self.parent.len() as i32 - 1
    }

    fn weigh(&mut self, node: usize, Weights { selected, base }: Weights) {
        let add = |sums: &mut [u64], more| sums[node] = sums[node].saturating_add(more);
        add(&mut self.samples, selected.samples);
        add(&mut self.values.value, selected.value);
        self.base_values.iter_mut().for_each(|values| add(&mut values.value, base.value));
    }
}

impl<F: FnMut() -> u32> Pruner<F> {
    /// Hangs `tree` under `root`, and returns the target of each of its nodes.
    fn add(&mut self, tree: &StackTree, heats: &[u64], root: Target) -> Vec<Target> {
        let mut targets = Vec::with_capacity(heats.len());
        targets.push(root);
        for (&(parent, name), &heat) in tree.nodes().iter().zip(heats).skip(1) {
            let ((parent, is_shown), (least, ties)) = (targets[parent as usize], &mut self.least);
            targets.push(if !is_shown {
                (parent, false)
            } else if heat > *least || (heat == *least && *ties > 0) {
                *ties -= usize::from(heat == *least);
                (self.nodes.push(parent, name), true)
            } else {
                self.omitted += 1;
                let rest = || self.nodes.push(parent, (self.name_of_rest)());
                (*self.rests.entry(parent).or_insert_with(rest), false)
            });
        }
        targets
    }
}

/// That of each node with all below it, from what some have of their `own`.
fn heats(tree: &StackTree, own: impl Iterator<Item = (u32, u64)>) -> Vec<u64> {
    let mut heats = vec![0u64; tree.nodes().len()];
    own.for_each(|(node, heat)| heats[node as usize] = heats[node as usize].saturating_add(heat));
    for (node, &(parent, _)) in tree.nodes().iter().enumerate().skip(1).rev() {
        heats[parent as usize] = heats[parent as usize].saturating_add(heats[node]);
    }
    heats
}

/// The least of the `limit` highest `heats`, and how many of those have it.
fn least_of_hottest(heats: impl Iterator<Item = u64>, limit: usize) -> (u64, usize) {
    let keep_highest = |kept: &mut Vec<u64>| {
        if kept.len() > limit {
            kept.select_nth_unstable_by(limit, |a, b| b.cmp(a));
            kept.truncate(limit);
        }
    };
    let mut kept = Vec::new();
    for heat in heats {
        kept.push(heat);
        if kept.len() >= 2 * limit {
            keep_highest(&mut kept);
        }
    }
    keep_highest(&mut kept);
    let least = kept.iter().copied().min().unwrap_or(0);
    (least, kept.iter().filter(|heat| **heat == least).count())
}
