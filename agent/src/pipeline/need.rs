//! What a sample can have to wait for.

use std::{rc::Rc, sync::Arc};

use cairn_unwind_tables::FileAddress;

use crate::process::{FileKey, MappedFile, Origin};

/// Something that a worker has to fetch. One job runs for each at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Need {
    /// The mappings of an address space, from `/proc`.
    Mappings {
        space: u64,
    },
    /// The files that an address space has mapped from one device.
    Files {
        space: u64,
        device: u64,
    },
    Table(FileKey),
    Cfi(FileKey),
    Names(FileKey),
    KernelNames,
}

/// A need, with what one sample wants of it.
pub(super) enum Want {
    Mappings,
    File(Rc<Origin>),
    Table(Arc<MappedFile>, FileAddress),
    Cfi(Arc<MappedFile>),
    Names(Arc<MappedFile>, Vec<FileAddress>),
    KernelNames(Vec<u64>),
}

impl Want {
    /// The need, for a sample from the address space with this ID.
    pub fn need(&self, space: u64) -> Need {
        match self {
            Self::Mappings => Need::Mappings { space },
            Self::File(origin) => Need::Files { space, device: origin.region.backing.device() },
            Self::Table(file, _) => Need::Table(file.key),
            Self::Cfi(file) => Need::Cfi(file.key),
            Self::Names(file, _) => Need::Names(file.key),
            Self::KernelNames(_) => Need::KernelNames,
        }
    }
}

/// Says whether a sample may wait for something, or has to do without.
pub(super) type Patience<'a> = &'a dyn Fn(&Want) -> bool;
