//! A profile by function.

use super::{
    Dictionary, FunctionIndex, FunctionKey, Profile, ROOT, Weights,
    costs::{self, ClassCost},
};

/// The time that one function took.
#[derive(Clone, Debug)]
pub struct Cost<'a> {
    /// The function.
    pub function: FunctionKey<'a>,
    /// In its own code.
    pub own: Weights,
    /// With its callees. Recursion counts once.
    pub total: Weights,
}

/// The cost of each function: those with the most time of their own first, or in a difference those
/// whose own time changed most.
pub fn hottest(profile: &Profile) -> Vec<Cost<'_>> {
    let FunctionIndex { mut all, of_frame } = FunctionIndex::of(profile);
    // Samples without frames count under this name, so that shares of self time add up.
    all.push(FunctionKey { name: "[unknown]", ..FunctionKey::default() });
    let mut costs = costs::by_class(profile, all.len(), &of_frame);
    for entry in profile.entries().filter(|entry| entry.frames.node == ROOT) {
        costs[all.len() - 1].own += entry.weights;
        costs[all.len() - 1].total += entry.weights;
    }
    let scale = profile.base_scale();
    // A function that is all of both sides has the same share, however much faster it has become.
    let rank = |ClassCost { own, total }: &ClassCost| {
        [own.change(scale), own.change(1.0), total.change(scale)].map(|it| it.abs().round() as u64)
    };
    let sampled = (0..costs.len()).filter(|at| costs[*at].total != Weights::default());
    let mut order = Vec::from_iter(sampled.map(|at| (rank(&costs[at]), at)));
    order.sort_unstable_by(|a, b| b.0.cmp(&a.0).then_with(|| all[a.1].cmp(&all[b.1])));
    let cost = |(_, at): (_, usize)| {
        let ClassCost { own, total } = costs[at];
        Cost { function: std::mem::take(&mut all[at]), own, total }
    };
    order.into_iter().map(cost).collect()
}

/// The values of the profile's `group_by` labels and their weights, in the order of [`hottest`].
pub fn groups(profile: &Profile) -> Vec<(Vec<&str>, Weights)> {
    let mut values = Dictionary::<Vec<&str>>::default();
    let of_label_set = profile.label_sets().iter().map(|label_set| {
        values.index(profile.group_by.iter().map(|name| label_set.labels.get(name)).collect())
    });
    let of_label_set: Vec<_> = of_label_set.collect();
    let mut groups: Vec<_> =
        values.values().iter().map(|it| (it.clone(), Weights::default())).collect();
    for entry in profile.entries() {
        groups[of_label_set[entry.label_set as usize] as usize].1 += entry.weights;
    }
    let scale = profile.base_scale();
    let rank = |weights: &Weights| weights.change(scale).abs().round() as u64;
    groups.sort_unstable_by(|a, b| rank(&b.1).cmp(&rank(&a.1)).then_with(|| a.0.cmp(&b.0)));
    groups
}
