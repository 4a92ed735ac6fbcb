//! Decides which tasks are sampled.

use super::{
    maps::{ANCESTORS, config},
    task::{Task, read},
    verifier::bounded,
};
use crate::{
    config::MAX_CGROUPS,
    process::{Follow, Identity, Process},
};

/// How far below a chosen cgroup a task may be.
const MAX_CGROUP_DEPTH: u32 = 64;
/// The most cgroup hierarchies: one for each controller, and some named ones.
const MAX_HIERARCHIES: u32 = 32;

/// Whether a process is sampled by descent. `known` is its entry in the map of processes.
#[inline(always)]
pub fn follow(known: &Process, identity: Identity, pid: u32) -> Follow {
    if config!(follows_processes) == 0 {
        return Follow::NO;
    }
    if known.identity.start_time != identity.start_time {
        // SAFETY: the value is copied at once.
        return unsafe { ANCESTORS.get(pid) }.copied().unwrap_or(Follow::NO);
    }
    if known.follow == Follow::AFTER_EXEC && known.identity.exec_count != identity.exec_count {
        return Follow::YES;
    }
    known.follow
}

#[inline(always)]
pub fn passes(task: Task, follow: Follow) -> bool {
    if config!(whole_host) != 0 || follow == Follow::YES {
        return true;
    }
    config!(cgroup_count) != 0 && is_in_chosen_cgroup(task.0) != 0
}

/// The kernel's cgroup helpers see only cgroup v2.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn is_in_chosen_cgroup(task: u64) -> u32 {
    let set: u64 = read(task, config!(offsets.task_cgroups));
    // The daemon sorts the cgroups of v1, if there are any, to the front.
    if config!(cgroups[0].hierarchy) == 0 {
        return is_below_chosen(read(set, config!(offsets.set_default_cgroup)), 0);
    }
    let head = set.wrapping_add(config!(offsets.set_links));
    let mut node = head;
    for _ in 0..MAX_HIERARCHIES {
        node = read(node, 0);
        if node == head {
            break;
        }
        let link = node.wrapping_sub(config!(offsets.link_node));
        let cgroup = read(link, config!(offsets.link_cgroup));
        let root = read(cgroup, config!(offsets.cgroup_root));
        if is_below_chosen(cgroup, read(root, config!(offsets.root_hierarchy))) != 0 {
            return 1;
        }
    }
    0
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn is_below_chosen(mut cgroup: u64, hierarchy: u32) -> u32 {
    for _ in 0..MAX_CGROUP_DEPTH {
        let id = read(read(cgroup, config!(offsets.cgroup_node)), config!(offsets.node_id));
        if is_chosen(hierarchy, id) != 0 {
            return 1;
        }
        // A cgroup begins with its own state, so the parent's state is the parent.
        cgroup = read(cgroup, config!(offsets.cgroup_parent));
        if cgroup == 0 {
            break;
        }
    }
    0
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn is_chosen(hierarchy: u32, id: u64) -> u32 {
    for index in 0..u64::from(config!(cgroup_count)) {
        let index = bounded::<{ MAX_CGROUPS as u64 }>(index);
        if config!(cgroups[index].id) == id && config!(cgroups[index].hierarchy) == hierarchy.into()
        {
            return 1;
        }
    }
    0
}
