//! Finds the debug files that a reader asks for. It has no way of its own to open one.

use std::{
    cell::RefCell,
    ffi::OsStr,
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::Path,
};

use cairn_objects::DebugPlace;

use crate::{
    debuginfod::Debuginfod,
    interface::{Locator, SymbolLocator},
    wire::message::MessageKind,
};

/// The most places that are remembered of one request.
const MAX_MISSED: usize = 64;

/// The debug files that a request may ask for.
#[derive(Default)]
pub(crate) struct Lookups<'a> {
    pub roots: &'a [Locator<'a>],
    pub debuginfod: Option<&'a Debuginfod>,
    pub symbols: Option<SymbolLocator<'a>>,
    /// How many paths, and how many build IDs. Past that, nothing is found.
    pub paths: usize,
    pub downloads: usize,
    /// Gets [`Named::missed`](crate::Named::missed).
    pub missed: Option<&'a RefCell<Option<Vec<DebugPlace>>>>,
}

impl Lookups<'_> {
    /// What a reader's message asks for.
    pub(super) fn find(&mut self, kind: MessageKind, what: &[u8]) -> Option<OwnedFd> {
        let is_download = kind == MessageKind::DOWNLOAD;
        let left = if is_download { &mut self.downloads } else { &mut self.paths };
        *left = left.checked_sub(1)?;
        if kind == MessageKind::SYMBOLS {
            return self.symbols?(u64::from_ne_bytes(what.try_into().ok()?));
        }
        let place = if is_download {
            DebugPlace::Download(what.into())
        } else {
            let (root, path) = what.split_first()?;
            DebugPlace::InRoot(*root, Path::new(OsStr::from_bytes(path)).into())
        };
        let found = self.locate(&place);
        if let Some(mut missed) = self.missed.map(RefCell::borrow_mut) {
            missed.take_if(|missed| found.is_some() || missed.len() == MAX_MISSED);
            if let Some(missed) = missed.as_mut().filter(|missed| !missed.contains(&place)) {
                missed.push(place);
            }
        }
        found
    }

    pub fn locate(&self, place: &DebugPlace) -> Option<OwnedFd> {
        match place {
            DebugPlace::Download(id) => self.debuginfod?.locate(id),
            DebugPlace::InRoot(_, path) if path.is_relative() => None,
            DebugPlace::InRoot(root, path) => self.roots.get(usize::from(*root))?(path).ok(),
        }
    }
}
