//! What each function, or each line, of a profile takes.

use std::ops::AddAssign;

use super::{Profile, Weights, stack_tree::ROOT};

/// What the frames of one class take.
#[derive(Clone, Copy, Default)]
pub struct ClassCost {
    /// As the innermost.
    pub own: Weights,
    /// Anywhere in a stack, which counts once.
    pub total: Weights,
}

/// That of each of `classes`. `of_frame` has the class of each of the profile's frames.
pub fn by_class(profile: &Profile, classes: usize, of_frame: &[u32]) -> Vec<ClassCost> {
    // How many frames of each class are around the node at hand.
    let (mut open, mut costs) = (vec![0u32; classes], vec![ClassCost::default(); classes]);
    let ends = profile.entries().map(|entry| entry.frames.node);
    let weight = |entry| profile.entry(entry).weights;
    weigh(profile.stacks().nodes(), ends, weight, |frame, visit| {
        let class = of_frame[frame as usize] as usize;
        match visit {
            Visit::Enter => open[class] += 1,
            Visit::Own(weights) => costs[class].own += weights,
            Visit::Leave(sum) => {
                open[class] -= 1;
                if open[class] == 0 {
                    costs[class].total += sum;
                }
            }
        }
    });
    costs
}

/// What [`weigh`] tells of a node.
pub enum Visit<W> {
    /// It comes before all below it.
    Enter,
    /// A stack of this weight ends at it.
    Own(W),
    /// All below it has been visited. This is the sum of that and its own.
    Leave(W),
}

/// What hangs on the node `parent`: a run of nodes of which each is the child of the one before, or with
/// no nodes the end of a stack.
#[derive(Clone, Copy, Default)]
struct Branch {
    parent: u32,
    nodes: [u32; 2],
    /// The first of the branches that hang on its nodes, or the number of the stack.
    link: u32,
}

/// The most bytes that [`weigh`] takes for each run of nodes, and for each stack.
pub const BRANCH_BYTES: usize = size_of::<Branch>() + size_of::<u32>();

/// Goes depth first through the `nodes` of a [`StackTree`](super::StackTree), and visits their frames.
/// `ends` has the node of each stack. Those at the root count for nothing.
///
/// It goes by runs, which lie together in memory. Links from node to node would miss the caches at each step.
pub fn weigh<W: Copy + Default + AddAssign>(
    nodes: &[(u32, u32)],
    ends: impl Iterator<Item = u32>,
    weight: impl Fn(u32) -> W,
    mut visit: impl FnMut(u32, Visit<W>),
) {
    let branches = branches(nodes, ends);
    // The branches that have been begun, and the frame and the sum so far of each open node.
    let (mut outer, mut path) = (Vec::new(), Vec::<(u32, W)>::new());
    let (mut run, mut node) = (Branch::default(), ROOT);
    loop {
        if let Some(next) = branches.get(run.link as usize).filter(|it| it.parent == node) {
            run.link += 1;
            if next.nodes[0] == next.nodes[1] {
                let Some((frame, sum)) = path.last_mut() else { continue };
                *sum += weight(next.link);
                visit(*frame, Visit::Own(weight(next.link)));
                continue;
            }
            outer.push(std::mem::replace(&mut run, *next));
            node = run.nodes[0];
        } else if node + 1 < run.nodes[1] {
            node += 1;
        } else {
            let (mut sum, depth) = (W::default(), (run.nodes[1] - run.nodes[0]) as usize);
            for (frame, own) in path.drain(path.len() - depth..).rev() {
                sum += own;
                visit(frame, Visit::Leave(sum));
            }
            path.last_mut().into_iter().for_each(|(_, parent)| *parent += sum);
            let Some(back) = outer.pop() else { return };
            (node, run) = (run.parent, back);
            continue;
        }
        let (_, frame) = nodes[node as usize];
        path.push((frame, W::default()));
        visit(frame, Visit::Enter);
    }
}

/// All of them, by their parents.
fn branches(nodes: &[(u32, u32)], ends: impl Iterator<Item = u32>) -> Vec<Branch> {
    let mut all = Vec::<Branch>::new();
    for (node, &(parent, _)) in (0..).zip(nodes).skip(1) {
        match all.last_mut() {
            Some(run) if parent + 1 == node => run.nodes[1] += 1,
            _ => all.push(Branch { parent, nodes: [node, node + 1], link: 0 }),
        }
    }
    let runs = all.len();
    all.extend(ends.zip(0..).map(|(parent, link)| Branch { parent, nodes: [0; 2], link }));
    let mut parents = Vec::from_iter(all.iter().map(|it| it.parent));
    parents.sort_unstable();
    let mut before = 0;
    for run in &mut all[..runs] {
        before += parents[before..].iter().take_while(|it| **it < run.nodes[0]).count();
        run.link = before as u32;
    }
    all.sort_unstable_by_key(|it| it.parent);
    all
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::StackTree;

    #[test]
    fn each_frame_gets_the_weight_of_the_stacks_that_have_it() {
        let (mut tree, mut ends, mut expected) = (StackTree::default(), Vec::new(), [[0; 2]; 4]);
        for weight in 0..2000_u32 {
            let number = weight.wrapping_mul(2_654_435_761) >> 12;
            let path = Vec::from_iter((0..number % 8).map(|depth| number >> (3 + 2 * depth) & 3));
            path.last().into_iter().for_each(|it| expected[*it as usize][0] += weight);
            path.iter().for_each(|it| expected[*it as usize][1] += weight);
            ends.push(tree.stack(path));
        }
        let mut found = [[0; 2]; 4];
        weigh(tree.nodes(), ends.into_iter(), std::convert::identity, |frame, visit| match visit {
            Visit::Enter => {}
            Visit::Own(weight) => found[frame as usize][0] += weight,
            Visit::Leave(sum) => found[frame as usize][1] += sum,
        });
        assert_eq!(found, expected);
    }
}
