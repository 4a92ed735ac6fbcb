//! What each function, or each line, of a profile takes.

use super::{Profile, Step, Weights, stack_tree::ROOT};

/// What the frames of one class take.
#[derive(Clone, Copy, Default)]
pub(super) struct ClassCost {
    /// As the innermost.
    pub own: Weights,
    /// Anywhere in a stack, which counts once.
    pub total: Weights,
}

/// That of each of `classes`. `of_frame` has the class of each of the profile's frames.
pub(super) fn by_class(profile: &Profile, classes: usize, of_frame: &[u32]) -> Vec<ClassCost> {
    let nodes = profile.stacks().nodes();
    let class = |node: u32| of_frame[nodes[node as usize].1 as usize] as usize;
    // Most nodes have no weight of their own. They share the first.
    let (mut places, mut weights) = (vec![0; nodes.len()], vec![Weights::default()]);
    let mut costs = vec![ClassCost::default(); classes];
    for entry in profile.entries().filter(|entry| entry.frames.node != ROOT) {
        let place = &mut places[entry.frames.node as usize];
        if *place == 0 {
            *place = weights.len() as u32;
            weights.push(Weights::default());
        }
        weights[*place as usize] += entry.weights;
        costs[class(entry.frames.node)].own += entry.weights;
    }
    // How many frames of each class are around the node at hand, and the sums so far of those nodes.
    let (mut open, mut sums) = (vec![0u32; classes], Vec::new());
    for step in profile.stacks().walk(0..nodes.len() as u32) {
        match step {
            Step::Enter(node) => {
                open[class(node)] += 1;
                sums.push(weights[places[node as usize] as usize]);
            }
            Step::Leave(node) => {
                let (class, sum) = (class(node), sums.pop().unwrap_or_default());
                open[class] -= 1;
                if open[class] == 0 {
                    costs[class].total += sum;
                }
                sums.last_mut().into_iter().for_each(|parent| *parent += sum);
            }
        }
    }
    costs
}
