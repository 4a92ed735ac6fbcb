//! A profile's stacks by the names that an output shows, which make more of them alike.

use cairn_profile::{Profile, ROOT, StackTree, TreeCopier};

/// What stands above the frames of a label set: the number of its head, and the name that marks it as
/// incomplete.
pub(super) type Top = (u32, Option<u32>);

/// The stacks under one head.
pub(super) struct Group {
    pub head: u32,
    /// Its frames are names.
    pub tree: StackTree,
    /// The index of each entry, and its node.
    pub entries: Vec<(u32, u32)>,
}

/// One group at a time, by the numbers of their heads: together they can be far larger than the profile.
/// `tops` are by label set, and `names` by frame.
pub(super) fn groups(
    profile: &Profile,
    tops: &[Top],
    names: &[u32],
) -> impl Iterator<Item = Group> {
    let top = move |entry: u32| tops[profile.entry(entry).label_set as usize];
    let mut order = Vec::from_iter(0..profile.entries().len() as u32);
    order.sort_by_cached_key(|entry| top(*entry));
    let (mut copier, mut done) = (TreeCopier::new(profile.stacks().nodes().len()), 0);
    std::iter::from_fn(move || {
        let group = order[done..].chunk_by(|a, b| top(*a).0 == top(*b).0).next()?;
        let (mut tree, mut entries) = (StackTree::default(), Vec::with_capacity(group.len()));
        for alike in group.chunk_by(|a, b| top(*a) == top(*b)) {
            let root = top(alike[0]).1.map_or(ROOT, |mark| tree.child(ROOT, mark));
            let mut extend = |node, frame: u32| tree.child(node, names[frame as usize]);
            entries.extend(alike.iter().map(|&entry| {
                (entry, copier.copy_path(profile.entry(entry).frames, root, &mut extend))
            }));
            alike.iter().for_each(|entry| copier.forget(profile.entry(*entry).frames));
        }
        done += group.len();
        Some(Group { head: top(group[0]).0, tree, entries })
    })
}
