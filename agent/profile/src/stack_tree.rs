//! Many stacks as one tree. They share most of their frames, so work by node is far less than by frame.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// The node of the stack without frames.
pub const ROOT: u32 = 0;

/// Each node stands for a stack: its parent's, and one frame more. A parent has a lower number.
#[derive(Clone, Debug)]
pub struct StackTree {
    /// The parent and the frame of each.
    nodes: Vec<(u32, u32)>,
    /// The nodes that do not follow their parent directly. Most do.
    branches: HashTable<u32>,
    hasher: RandomState,
}

/// One step of [`StackTree::walk`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Before this node's children.
    Enter(u32),
    /// After them.
    Leave(u32),
}

impl Default for StackTree {
    fn default() -> Self {
        let nodes = vec![(ROOT, u32::MAX)];
        Self { nodes, branches: HashTable::new(), hasher: RandomState::default() }
    }
}

impl StackTree {
    /// The child of `parent` that has `frame`, which is added if it is new.
    #[inline]
    pub fn child(&mut self, parent: u32, frame: u32) -> u32 {
        let (Self { nodes, branches, hasher }, node) = (self, (parent, frame));
        match nodes.get(parent as usize + 1) {
            Some(next) if *next == node => return parent + 1,
            Some(_) => {
                let hash = hasher.hash_one(node);
                if let Some(found) = branches.find(hash, |it| nodes[*it as usize] == node) {
                    return *found;
                }
                let rehash = |it: &u32| hasher.hash_one(nodes[*it as usize]);
                branches.insert_unique(hash, nodes.len() as u32, rehash);
            }
            None => {}
        }
        nodes.push(node);
        nodes.len() as u32 - 1
    }

    /// The node of `frames`, outermost first.
    pub fn stack(&mut self, frames: impl IntoIterator<Item = u32>) -> u32 {
        frames.into_iter().fold(ROOT, |parent, frame| self.child(parent, frame))
    }

    /// The parent and the frame of each node. Those of the root mean nothing.
    #[inline]
    pub fn nodes(&self) -> &[(u32, u32)] {
        &self.nodes
    }

    /// The frames of `node`.
    pub fn path(&self, node: u32) -> StackPath<'_> {
        StackPath { tree: self, node }
    }

    /// Goes through all nodes but the root, depth first. Siblings come as in `order`, which has each node once.
    pub fn walk(&self, order: impl DoubleEndedIterator<Item = u32>) -> impl Iterator<Item = Step> {
        // The first child and the next sibling of each. The root is neither, and so stands for none.
        let mut links = vec![[ROOT; 2]; self.nodes.len()];
        for node in order.rev().filter(|node| *node != ROOT) {
            let parent = self.nodes[node as usize].0 as usize;
            links[node as usize][1] = std::mem::replace(&mut links[parent][0], node);
        }
        let steps = std::iter::successors(Some(Step::Enter(ROOT)), move |step| match *step {
            Step::Enter(node) => Some(match links[node as usize][0] {
                ROOT => Step::Leave(node),
                child => Step::Enter(child),
            }),
            Step::Leave(ROOT) => None,
            Step::Leave(node) => Some(match links[node as usize][1] {
                ROOT => Step::Leave(self.nodes[node as usize].0),
                sibling => Step::Enter(sibling),
            }),
        });
        steps.filter(|(Step::Enter(node) | Step::Leave(node))| *node != ROOT)
    }

    /// The bytes that it takes.
    pub fn memory(&self) -> usize {
        size_of_val(&*self.nodes) + self.branches.allocation_size()
    }
}

/// The frames of one stack.
#[derive(Clone, Copy)]
pub struct StackPath<'a> {
    tree: &'a StackTree,
    /// Its node.
    pub node: u32,
}

impl<'a> StackPath<'a> {
    /// From the leaf to the root.
    pub fn innermost_first(self) -> impl Iterator<Item = u32> + Clone + 'a {
        let at = |node: u32| (node != ROOT).then(|| self.tree.nodes[node as usize]);
        let nodes = &self.tree.nodes;
        let up = move |&(parent, _): &(u32, u32)| (parent != ROOT).then(|| nodes[parent as usize]);
        std::iter::successors(at(self.node), up).map(|(_, frame)| frame)
    }

    /// From the root to the leaf.
    pub fn to_vec(self) -> Vec<u32> {
        let mut frames = Vec::with_capacity(64);
        frames.extend(self.innermost_first());
        frames.reverse();
        frames
    }
}

impl std::fmt::Debug for StackPath<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.to_vec().fmt(f)
    }
}

/// Copies stacks from one tree to something else, and takes each node only once.
#[derive(Default)]
pub struct TreeCopier {
    /// By node: one more than its copy, or zero.
    copies: Vec<u32>,
    /// The nodes of the last stack that had no copy, innermost first, with their frames.
    lacking: Vec<(u32, u32)>,
}

impl TreeCopier {
    /// For a tree of so many nodes.
    pub fn new(nodes: usize) -> Self {
        Self { copies: vec![0; nodes], lacking: Vec::new() }
    }

    /// The copy of `node`, where `root` is that of the root. `nodes` are those of its tree, and
    /// `extend` adds a frame to a copy.
    #[inline]
    pub fn copy(
        &mut self,
        mut node: u32,
        nodes: &[(u32, u32)],
        root: u32,
        mut extend: impl FnMut(u32, u32) -> u32,
    ) -> u32 {
        self.lacking.clear();
        while node != ROOT && self.copies[node as usize] == 0 {
            let (parent, frame) = nodes[node as usize];
            self.lacking.push((std::mem::replace(&mut node, parent), frame));
        }
        let mut copy = if node == ROOT { root } else { self.copies[node as usize] - 1 };
        for &(node, frame) in self.lacking.iter().rev() {
            copy = extend(copy, frame);
            self.copies[node as usize] = copy + 1;
        }
        copy
    }

    /// The same for a stack of a [`StackTree`].
    #[inline]
    pub fn copy_path(
        &mut self,
        path: StackPath<'_>,
        root: u32,
        extend: impl FnMut(u32, u32) -> u32,
    ) -> u32 {
        self.copy(path.node, &path.tree.nodes, root, extend)
    }

    /// Forgets the copies of `path`. Once that is done for each that was copied, it is as new.
    pub fn forget(&mut self, StackPath { tree, mut node }: StackPath<'_>) {
        while std::mem::take(&mut self.copies[node as usize]) != 0 {
            node = tree.nodes[node as usize].0;
        }
    }

    /// The bytes that it takes.
    pub fn memory(&self) -> usize {
        size_of_val(&*self.copies)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn each_stack_has_one_node_in_whatever_order_they_come() {
        let (mut tree, mut known) = (StackTree::default(), BTreeMap::new());
        for number in (0..3000_u32).map(|it| it.wrapping_mul(2_654_435_761) >> 16) {
            let path = Vec::from_iter((0..number % 6).map(|depth| number >> (3 + 2 * depth) & 3));
            let node = tree.stack(path.clone());
            assert_eq!(tree.path(node).to_vec(), path);
            assert_eq!(*known.entry(path).or_insert(node), node);
        }
        let mut order = Vec::from_iter(0..tree.nodes().len() as u32);
        order.sort_by_key(|node| tree.nodes()[*node as usize].1);
        let entered = tree.walk(order.into_iter()).filter_map(|step| match step {
            Step::Enter(node) => Some(tree.path(node).to_vec()),
            Step::Leave(_) => None,
        });
        let entered = Vec::from_iter(entered);
        assert!(entered.is_sorted_by(|a, b| a < b) && entered.len() + 1 == tree.nodes().len());
    }
}
