//! What the daemon tells the programs when it loads them.
//!
//! The verifier sees these as constants, and removes the code that they switch off.

use bytemuck::{Pod, Zeroable};

use crate::header::Source;

/// The most cgroups in a filter.
pub const MAX_CGROUPS: usize = 64;

/// The most hierarchies of cgroup v1 that labels are looked for in.
pub const MAX_HIERARCHIES: usize = 4;

/// Settings, and facts about the running kernel.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Config {
    /// Where the kernel's structures have their members.
    pub offsets: Offsets,
    /// Zeros unless waits are sampled.
    pub scheduler: SchedulerOffsets,
    /// Zeros unless growth is.
    pub resident: ResidentOffsets,
    /// What this copy of the programs samples.
    pub source: Source,
    /// Waits are sampled once in two to the power of this many nanoseconds. Zero if they are not.
    pub wait_bits: u8,
    /// The [`grid_bits`](crate::thresholds::grid_bits) of that.
    pub wait_grid_bits: u8,
    /// The nanoseconds that a CPU should leave between two samples of waits, or of growth, in the long run.
    pub pace: u32,
    /// The inode number of the daemon's PID namespace, or zero for the initial one.
    pub pid_namespace: u32,
    /// Whether every process is sampled.
    pub whole_host: u32,
    /// Whether processes are sampled by descent.
    pub follows_processes: u32,
    /// Whether `bpf_task_pt_regs` exists.
    pub has_task_pt_regs: u32,
    /// The size of the sample ring.
    pub ring_bytes: u32,
    /// How many of `cgroups` are in use.
    pub cgroup_count: u32,
    /// Whether the map of excluded cgroups is looked at.
    pub has_exclusions: u32,
    /// The cache of rules has two to the power of this many lines.
    pub cache_line_bits: u32,
    /// Random, so that no process can choose the key of another's code.
    pub seed: u64,
    /// The hierarchies of cgroup v1 to label with, best first, and then zeros.
    pub labelled_hierarchies: [u32; MAX_HIERARCHIES],
    /// The cgroups whose tasks are sampled.
    pub cgroups: [Cgroup; MAX_CGROUPS],
}

/// One cgroup.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Cgroup {
    /// Its hierarchy, as numbered in `/proc/PID/cgroup`. That of cgroup v2 is zero.
    pub hierarchy: u64,
    /// The inode number of its directory.
    pub id: u64,
}

macro_rules! offsets {
    ($(#[$doc:meta])+ $name:ident: $($field:ident = $path:literal,)+) => {
        $(#[$doc])+
        #[derive(Clone, Copy, Debug, Pod, Zeroable)]
        #[repr(C)]
        pub struct $name {
            $(#[doc = concat!("`", $path, "`")] pub $field: u64,)+
        }

        impl $name {
            /// Asks `offset_of` for each member, given as `structure.member.member`. With `#` after
            /// it, the offset is in bits; with `?`, it is zero if there is no such member.
            pub fn resolve<E>(mut offset_of: impl FnMut(&str) -> Result<u64, E>) -> Result<Self, E> {
                Ok(Self { $($field: offset_of($path)?,)+ })
            }
        }
    };
}

offsets! {
    /// The offsets of members in the kernel's structures. Rust emits no CO-RE relocations, so the
    /// daemon reads these from the kernel's BTF.
    Offsets:
    task_flags = "task_struct.flags",
    task_stack = "task_struct.stack",
    task_mm = "task_struct.mm",
    task_pid = "task_struct.pid",
    task_tgid = "task_struct.tgid",
    task_group_leader = "task_struct.group_leader",
    task_thread_pid = "task_struct.thread_pid",
    task_start_time = "task_struct.start_time",
    task_exec_id = "task_struct.self_exec_id",
    task_comm = "task_struct.comm",
    task_fs = "task_struct.fs",
    task_cgroups = "task_struct.cgroups",
    task_fs_base = "task_struct.thread.fsbase",
    mm_start_stack = "mm_struct.start_stack",
    mm_start_code = "mm_struct.start_code",
    mm_mmap_base = "mm_struct.mmap_base",
    mm_exec_vm = "mm_struct.exec_vm",
    mm_exe_file = "mm_struct.exe_file",
    file_inode = "file.f_inode",
    pid_level = "pid.level",
    pid_numbers = "pid.numbers",
    namespace_inode = "pid_namespace.ns.inum",
    fs_root_mount = "fs_struct.root.mnt",
    fs_root_dentry = "fs_struct.root.dentry",
    mount_inner = "mount.mnt",
    mount_id = "mount.mnt_id",
    dentry_inode = "dentry.d_inode",
    inode_number = "inode.i_ino",
    inode_size = "inode.i_size",
    set_default_cgroup = "css_set.dfl_cgrp",
    set_links = "css_set.cgrp_links",
    link_node = "cgrp_cset_link.cgrp_link",
    link_cgroup = "cgrp_cset_link.cgrp",
    cgroup_root = "cgroup.root",
    cgroup_parent = "cgroup.self.parent",
    cgroup_node = "cgroup.kn",
    root_hierarchy = "cgroup_root.hierarchy_id",
    node_id = "kernfs_node.id",
    node_name = "kernfs_node.name",
}

offsets! {
    /// Those of what the scheduler records. The first ones are read at each switch.
    SchedulerOffsets:
    task_queue = "task_struct.se.cfs_rq",
    queue_cpu = "cfs_rq.rq",
    cpu_clock = "rq.clock",
    cpu_idle = "rq.idle",
    task_ran = "task_struct.se.sum_exec_runtime",
    task_delayed = "task_struct.sched_info.run_delay",
    task_arrived = "task_struct.sched_info.last_arrival",
    task_queued = "task_struct.sched_info.last_queued",
    task_on_cpu = "task_struct.on_cpu",
    task_exit_state = "task_struct.exit_state",
    task_is_blocked = "task_struct.sched_contributes_to_load#",
    task_waits_for_io = "task_struct.in_iowait#",
    task_credentials = "task_struct.cred",
    credentials_user = "cred.uid",
    task_group = "task_struct.sched_task_group",
    group_parent = "task_group.parent",
    group_throttled = "task_group.cfs_bandwidth.throttled_time?",
    queue_throttles = "cfs_rq.throttle_count?",
}

offsets! {
    /// Those of the counters of resident pages. Before Linux 6.2 each thread has a part of them,
    /// and since then each CPU.
    ResidentOffsets:
    mm_id = "mm_struct.context.ctx_id",
    task_part = "task_struct.rss_stat.count?",
    counter_sum = "mm_struct.rss_stat.0.count?",
    counter_parts = "mm_struct.rss_stat.0.counters?",
    next_counter_sum = "mm_struct.rss_stat.1.count?",
    old_counters = "mm_struct.rss_stat.count?",
    map_values = "bpf_array.pptrs",
}
