//! Names generated code from its process's `jit-PID.dump`, in the format that perf has for that.
//!
//! Most of the file is copies of the code. So only the places of its records are kept, and a name and its
//! lines are read when they are asked for.

mod records;

use std::{fs::File, io, os::unix::fs::MetadataExt};

use cairn_profile::{Frame, FrameKind};

use self::records::{Record, Records};
use crate::{
    entries::{Entries, EntryName},
    runtime::{GeneratedName, Losses, ProcessFiles, ProcessNames, Runtime},
    written::{age_of, last_written},
};

/// The most records that one request takes. Until the rest have been, no name is known to hold.
const MAX_NEW_RECORDS: usize = 1 << 18;

pub(crate) struct JitDumpRuntime;

impl Runtime for JitDumpRuntime {
    fn process_names(&self, process: &ProcessFiles) -> Option<Box<dyn ProcessNames>> {
        process.jitdump.as_ref().map(|_| Box::new(JitDump::default()) as _)
    }
}

/// Where the file tells of one function.
#[derive(Clone, Copy, PartialEq)]
struct Described {
    name: u64,
    /// Its record of lines, or zero.
    lines: u64,
    /// From its addresses to those in that record. It may have moved.
    shift: u64,
}

impl EntryName for Described {
    fn memory(&self) -> usize {
        0
    }
}

/// What has been read of one process's file.
#[derive(Default)]
struct JitDump {
    entries: Entries<Described>,
    /// The file's device and inode, and the time in its header.
    identity: Option<(u64, u64, u64)>,
    /// Where the next record begins.
    done: u64,
    /// The last record of lines, which comes before that of its code, and the address of that code.
    lines: (u64, u64),
    reported: u64,
}

impl ProcessNames for JitDump {
    fn name(
        &mut self,
        process: &ProcessFiles,
        memory_limit: usize,
        addresses: &[u64],
    ) -> io::Result<Vec<Option<GeneratedName>>> {
        let unnamed = vec![None; addresses.len()];
        let Some(file) = &process.jitdump else { return Ok(unnamed) };
        let Some(mut records) = self.catch_up(file, memory_limit)? else { return Ok(unnamed) };
        let name = |address: &u64| {
            let (Described { name, lines, shift }, since) = self.entries.name(*address)?;
            let (file, line) = records.line(*lines, address.wrapping_add(*shift)).unzip();
            let frame = Frame::new(records.text(*name)?, FrameKind::Jit);
            Some((vec![Frame { file, line: line.unwrap_or(0), ..frame }], since.map(age_of)))
        };
        Ok(addresses.iter().map(name).collect())
    }

    fn memory(&self) -> usize {
        size_of::<Self>() + self.entries.memory()
    }

    fn shrink(&mut self) -> bool {
        let before = self.entries.dropped;
        self.entries.shrink();
        self.entries.dropped > before
    }

    fn take_losses(&mut self) -> Losses {
        let reported = std::mem::replace(&mut self.reported, self.entries.dropped);
        Losses { entries: self.reported - reported, bytes: 0 }
    }
}

impl JitDump {
    /// Takes the records that are new. Gives nothing unless those were all, of a file in that format.
    fn catch_up(&mut self, file: &File, limit: usize) -> io::Result<Option<Records>> {
        let status = file.metadata()?;
        let (mut records, written) = (Records::new(file.try_clone()?), last_written(&status)?);
        let Some((first, began)) = records.header() else { return Ok(None) };
        let identity = Some((status.dev(), status.ino(), began));
        if self.identity != identity || status.len() < self.done {
            *self = Self { identity, done: first, ..Self::default() };
        }
        for _ in 0..MAX_NEW_RECORDS {
            if self.done >= status.len() {
                return Ok(Some(records));
            }
            let (size, record) = records.at(self.done).unwrap_or((0, Record::Other));
            // One that is being written comes before its code runs. A file may be padded with zeros.
            if size == 0 || self.done + size.max(records::HEAD_BYTES) > status.len() {
                return Ok(Some(records));
            }
            if size < records::HEAD_BYTES {
                return Ok(None);
            }
            self.take(record, written, limit);
            self.done += size;
        }
        Ok(None)
    }

    fn take(&mut self, record: Record, written: u64, limit: usize) {
        match record {
            Record::Lines { start } => self.lines = (self.done, start),
            Record::Loaded { code, name } => {
                let (lines, start) = std::mem::take(&mut self.lines);
                let lines = if start == code.start { lines } else { 0 };
                self.entries.insert(
                    code,
                    Some(Described { name, lines, shift: 0 }),
                    written,
                    limit,
                );
            }
            Record::Moved { from, code } => {
                let moved = self.entries.name(from.start).map(|(it, _)| Described {
                    shift: it.shift.wrapping_add(from.start).wrapping_sub(code.start),
                    ..*it
                });
                self.entries.insert(code, moved, written, limit);
            }
            Record::Other => {}
        }
    }
}
