//! Reads the kernel's structures, at the offsets that the daemon found.

use core::mem::MaybeUninit;

use aya_ebpf::helpers::{
    bpf_get_current_pid_tgid,
    generated::{bpf_get_current_task, bpf_probe_read_kernel},
};
use bytemuck::Pod;
use cairn_unwind_tables::mix;

use super::{
    maps::config,
    mirror,
    verifier::{bounded, fresh},
};
use crate::{
    process::{Identity, LoadedProgram},
    record::RootId,
};

/// `MAX_PID_NS_LEVEL` in the kernel.
const MAX_NAMESPACE_DEPTH: u64 = 32;

/// Fills `value` from the kernel's memory, or with zeros if the address is bad.
#[inline(always)]
pub fn read_into<T: Pod>(value: *mut T, address: u64) {
    // SAFETY: the helper checks the source, and the verifier the destination.
    unsafe { bpf_probe_read_kernel(value.cast(), size_of::<T>() as u32, address as *const _) };
}

/// The member at `offset` of the kernel's structure at `base`, or zero.
#[inline(always)]
pub fn read<T: Pod>(base: u64, offset: u64) -> T {
    let mut value = MaybeUninit::uninit();
    read_into(value.as_mut_ptr(), base.wrapping_add(offset));
    // SAFETY: the helper writes every byte, even when it fails.
    unsafe { value.assume_init() }
}

/// Whether the member at this offset in bits, of the kernel's structure at `base`, is set.
#[inline(always)]
pub fn is_set(base: u64, bit: u64) -> bool {
    read::<u8>(base, bit / 8) >> (bit % 8) & 1 != 0
}

/// The same as [`read`] with no call, if the verifier knows the type of `base`.
#[inline(always)]
pub fn load<T: Copy>(base: *const u8, offset: u64) -> T {
    // SAFETY: the verifier checks the member against the kernel's BTF, and a fault gives zero.
    unsafe { base.wrapping_add(offset as usize).cast::<T>().read_volatile() }
}

/// `pointer` as a plain number, which the verifier lets a program do anything with.
#[inline(always)]
pub fn address_of<T>(pointer: *const T) -> u64 {
    read(&raw const pointer as u64, 0)
}

/// The address of a `task_struct`.
#[derive(Clone, Copy)]
pub struct Task(pub u64);

impl Task {
    #[inline(always)]
    pub fn current() -> Self {
        // SAFETY: the helper has no preconditions.
        Self(unsafe { bpf_get_current_task() })
    }

    /// The one that is being walked.
    #[inline(always)]
    pub fn sampled() -> Self {
        if mirror::is_used() { Self(fresh(&mirror::mirror().task)) } else { Self::current() }
    }

    /// The same as [`Self::ids`] for that one.
    #[inline(always)]
    pub fn sampled_ids() -> (u32, u32) {
        if mirror::is_used() {
            return Self::sampled().ids();
        }
        let ids = bpf_get_current_pid_tgid();
        (ids as u32, (ids >> 32) as u32)
    }

    /// Those of the thread and of its process, in the initial namespace.
    #[inline(always)]
    pub fn ids(self) -> (u32, u32) {
        (read(self.0, config!(offsets.task_pid)), read(self.0, config!(offsets.task_tgid)))
    }

    #[inline(always)]
    pub fn leader(self) -> Self {
        Self(read(self.0, config!(offsets.task_group_leader)))
    }

    /// The process's pid in the initial namespace, if this is its leader.
    #[inline(always)]
    pub fn global_pid_if_leader(self) -> Option<u32> {
        let (thread, process) = self.ids();
        (thread == process).then_some(process)
    }

    #[inline(always)]
    pub fn mm(self) -> u64 {
        read(self.0, config!(offsets.task_mm))
    }

    #[inline(always)]
    pub fn program(self) -> LoadedProgram {
        let mm = self.mm();
        let inode = read(read(mm, config!(offsets.mm_exe_file)), config!(offsets.file_inode));
        LoadedProgram {
            // An inode's address is soon reused, as for each of the programs that `configure` builds.
            key: mix(mix(config!(seed), inode), read(inode, config!(offsets.inode_size))),
            code: read(mm, config!(offsets.mm_start_code)),
            libraries: read(mm, config!(offsets.mm_mmap_base)),
        }
    }

    /// What its thread-local storage counts from. In glibc and musl it is also its `pthread_t`.
    #[inline(always)]
    pub fn thread_pointer(self) -> u64 {
        read(self.0, config!(offsets.task_fs_base))
    }

    /// Of a leader.
    #[inline(always)]
    pub fn identity(self) -> Identity {
        Identity {
            start_time: read(self.0, config!(offsets.task_start_time)),
            exec_count: read(self.0, config!(offsets.task_exec_id)),
        }
    }

    /// Its ID as the daemon sees it, or zero if the daemon cannot see it. A leader's is its process's.
    #[inline(always)]
    pub fn pid(self, global_pid: u32) -> u32 {
        if config!(pid_namespace) == 0 { global_pid } else { pid_in_namespace(self.0) }
    }

    #[inline(always)]
    pub fn root(self) -> RootId {
        let fs = read(self.0, config!(offsets.task_fs));
        let inner: u64 = read(fs, config!(offsets.fs_root_mount));
        let mount = inner.wrapping_sub(config!(offsets.mount_inner));
        let dentry = read(fs, config!(offsets.fs_root_dentry));
        RootId {
            mount: read::<u32>(mount, config!(offsets.mount_id)).into(),
            inode: read(read(dentry, config!(offsets.dentry_inode)), config!(offsets.inode_number)),
        }
    }
}

/// `bpf_get_ns_current_pid_tgid` would fail for a task in a namespace below the daemon's.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn pid_in_namespace(task: u64) -> u32 {
    let pid: u64 = read(task, config!(offsets.task_thread_pid));
    let deepest: u32 = read(pid, config!(offsets.pid_level));
    for level in 1..MAX_NAMESPACE_DEPTH + 1 {
        // The mask keeps the compiler from folding both bounds into one that the verifier loses.
        if bounded::<{ 2 * MAX_NAMESPACE_DEPTH }>(level) > deepest as usize {
            break;
        }
        // `struct upid` is the number, padding, and a pointer to its namespace.
        let [number, namespace]: [u64; 2] = read(pid, config!(offsets.pid_numbers) + 16 * level);
        if read::<u32>(namespace, config!(offsets.namespace_inode)) == config!(pid_namespace) {
            return number as u32;
        }
    }
    0
}
