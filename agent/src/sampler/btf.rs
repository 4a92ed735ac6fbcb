//! Finds the offsets of members in the running kernel's structures.

use std::{fs::File, io, os::fd::AsRawFd};

use anyhow::Context;
use btf_rs::{Backend, Btf, Struct, Type};
use cairn_ebpf::config::Offsets;
use rustix::fs::{MemfdFlags, memfd_create};

const VMLINUX: &str = "/sys/kernel/btf/vmlinux";

/// What the programs need to know of the running kernel.
pub struct KernelTypes {
    pub offsets: Offsets,
    pub has_task_pt_regs: bool,
}

impl KernelTypes {
    pub fn read() -> anyhow::Result<Self> {
        // The backend that parses lazily maps its file, which sysfs allows only since Linux 6.16.
        let mut copy = File::from(memfd_create("btf", MemfdFlags::CLOEXEC)?);
        io::copy(&mut File::open(VMLINUX)?, &mut copy)?;
        let path = format!("/proc/self/fd/{}", copy.as_raw_fd());
        let btf = Btf::from_file_with_backend(path, Backend::Mmap)?;
        let offsets = Offsets::resolve(|path| {
            offset(&btf, path).with_context(|| format!("the kernel has no {path}"))
        })?;
        let helper = btf.resolve_ids_by_name("bpf_task_pt_regs");
        Ok(Self { offsets, has_task_pt_regs: helper.is_ok_and(|ids| !ids.is_empty()) })
    }
}

/// `path` is `structure.member.member`. Drivers reuse names, so each structure of that name is tried.
fn offset(btf: &Btf, path: &str) -> Option<u64> {
    let (name, members) = path.split_once('.')?;
    let mut candidates = btf.resolve_types_by_name(name).ok()?.into_iter();
    candidates.find_map(|candidate| {
        let (offset, _) =
            members.split('.').try_fold((0, candidate), |(offset, outer), name| {
                let (inner_offset, inner) = member(btf, &as_structure(btf, outer)?, name)?;
                Some((offset + inner_offset, inner))
            })?;
        Some(offset)
    })
}

/// Looks inside anonymous structures and unions too, as C does.
fn member(btf: &Btf, structure: &Struct, name: &str) -> Option<(u64, Type)> {
    structure.members.iter().find_map(|candidate| {
        let offset = u64::from(candidate.bit_offset() / 8);
        match btf.resolve_name(candidate).unwrap_or_default().as_str() {
            "" => {
                let anonymous = as_structure(btf, btf.resolve_chained_type(candidate).ok()?)?;
                member(btf, &anonymous, name).map(|(inner, found)| (offset + inner, found))
            }
            found if found == name => Some((offset, btf.resolve_chained_type(candidate).ok()?)),
            _ => None,
        }
    })
}

fn as_structure(btf: &Btf, found: Type) -> Option<Struct> {
    match found {
        Type::Struct(structure) | Type::Union(structure) => Some(structure),
        Type::Typedef(_) | Type::Const(_) | Type::Volatile(_) | Type::TypeTag(_) => {
            as_structure(btf, btf.resolve_chained_type(found.as_btf_type()?).ok()?)
        }
        _ => None,
    }
}
