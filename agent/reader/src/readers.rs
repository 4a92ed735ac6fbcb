//! What the daemon may ask.

use std::{
    cell::RefCell,
    io,
    os::{fd::BorrowedFd, unix::ffi::OsStrExt},
    path::PathBuf,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use cairn_objects::{DebugPlace, Headers};
use cairn_profile::{Frame, Module, Reason};
use cairn_runtimes::RuntimeBuild;
use cairn_unwind_tables::{CfiRow, FileAddress, Rule, Table, lookahead::Resumption};
use foldhash::HashSet;

use crate::{
    debuginfod::Debuginfod,
    interface::{Generated, Input, Locator, Named, ReadError, ReaderLimits},
    lock::lock,
    parent::{
        conversation::Conversation,
        lookups::Lookups,
        pool::{Lane, ReaderPool},
        stuck::{FileIdentity, StuckReaders},
        suspects::Suspects,
    },
    wire::{
        descriptors::Opening,
        request::{AskedFile, ReadRequest},
        values::ReplyParser,
    },
};

/// The paths that one request may try, and more for each address, which may be in a split unit.
const PATHS: usize = 64;
const PATHS_PER_ADDRESS: usize = 16;
/// A debug file and its supplement, each of which may be opened a few times.
const DOWNLOADS: usize = 8;

/// The frames of each position in a function: `None` if it cannot be read, and none if they are hidden.
type FunctionFrames = Vec<Option<Vec<Frame>>>;

/// The processes of which a reader may keep something, and those that it has yet to be told have ended.
#[derive(Default)]
pub(crate) struct KnownProcesses {
    pub living: HashSet<u64>,
    forgotten: Vec<u64>,
}

/// The confined readers. The methods that ask block, and may be called from many threads.
///
/// A reader that crashes, hangs, outgrows its memory or gives a malformed reply is killed. Its
/// request fails with [`ReadError::Lost`], and the next one starts another.
pub struct Readers {
    pool: ReaderPool,
    stuck: StuckReaders,
    suspects: Suspects,
    limits: ReaderLimits,
    debuginfod: Option<Arc<Debuginfod>>,
    pub(crate) processes: Mutex<KnownProcesses>,
    lost: AtomicU64,
    timed_out: AtomicU64,
    evicted_entries: AtomicU64,
    skipped_bytes: AtomicU64,
}

impl Readers {
    /// Starts `program`, which must call [`serve_if_asked`](crate::serve_if_asked). Readers are
    /// forked from that one process, so this process starts no other later, unless that is killed.
    pub fn new(
        program: PathBuf,
        limits: ReaderLimits,
        debuginfod: Option<Arc<Debuginfod>>,
    ) -> Self {
        let (stuck, suspects, processes, lost, timed_out, evicted_entries, skipped_bytes) =
            Default::default();
        let pool = ReaderPool::new(program, limits);
        Self {
            pool,
            stuck,
            suspects,
            limits,
            debuginfod,
            processes,
            lost,
            timed_out,
            evicted_entries,
            skipped_bytes,
        }
    }

    /// Its headers, and its runtime if it has one.
    pub fn headers(&self, file: &Input) -> Result<(Headers, Option<RuntimeBuild>), ReadError> {
        let places = [(Opening::ELF, file.place)];
        let with = self.begin(Lane::Quick, &places)?;
        Ok(self.ask(with, &ReadRequest::Headers, &places, |reply, _| reply.headers())?.0)
    }

    /// Its table, unless that needs more than `cfi_limit` bytes of CFI.
    pub fn table(&self, file: &Input, cfi_limit: u64) -> Result<Table, ReadError> {
        let request = ReadRequest::Table { file: self.asked(file), cfi_limit };
        self.ask_of_file(
            Lane::Table,
            file,
            self.lookups(file.roots, 0),
            &request,
            |reply, shards| reply.table(shards),
        )
    }

    /// The row of CFI for each address. The file's CFI is kept for a while.
    pub fn rows(
        &self,
        file: &Input,
        addresses: &[FileAddress],
    ) -> Result<Vec<Option<CfiRow>>, ReadError> {
        let request = ReadRequest::Rows { file: self.asked(file), addresses: plain(addresses) };
        self.ask_of_file(Lane::Files, file, self.lookups(file.roots, 0), &request, |reply, _| {
            reply.rows(addresses.len())
        })
    }

    /// The frames of each address, which share `module`. With `search_again`, debug data that was
    /// lacking is looked for anew, which needs no address.
    pub fn names(
        &self,
        file: &Input,
        module: &Arc<Module>,
        addresses: &[FileAddress],
        search_again: bool,
    ) -> Result<Named, ReadError> {
        let (count, addresses) = (addresses.len(), plain(addresses));
        let request = ReadRequest::Names {
            file: self.asked(file),
            module: &module.name,
            addresses,
            search_again,
        };
        // A new search tries each split unit that was missing.
        let units = count + if search_again { PATHS } else { 0 };
        let missed = RefCell::new(Some(Vec::new()));
        let lookups = Lookups { missed: Some(&missed), ..self.lookups(file.roots, units) };
        let named = self.ask_of_file(Lane::Files, file, lookups, &request, |reply, _| {
            reply.names(count, module)
        })?;
        Ok(Named { missed: missed.take(), ..named })
    }

    /// Whether one of `places`, which were [missed](Named::missed), has a file now. It takes no reader.
    pub fn has_appeared(&self, roots: &[Locator], places: &[DebugPlace]) -> bool {
        let lookups = self.lookups(roots, 0);
        places.iter().any(|place| lookups.locate(place).is_some())
    }

    /// Whether each probe has the same bytes in `file` and in `memory`, which is an open
    /// `/proc/PID/mem`. A probe is an offset in the one, an address in the other, and a length.
    pub fn is_copy(
        &self,
        file: &Input,
        memory: BorrowedFd,
        probes: &[(u64, u64, u64)],
    ) -> Result<bool, ReadError> {
        let places = [(Opening::ELF, file.place), (Opening::MEMORY, memory)];
        let (with, probes) = (self.begin(Lane::Quick, &places)?, probes.into());
        Ok(self.ask(with, &ReadRequest::IsCopy { probes }, &places, |reply, _| reply.take())?.0)
    }

    /// What the code in `memory` shows at each of `places`, and the CPU time of that. It may stop short.
    pub fn look_ahead(
        &self,
        memory: BorrowedFd,
        places: &[Resumption],
    ) -> Result<(Vec<Rule>, Duration), ReadError> {
        let (count, memory) = (places.len(), [(Opening::MEMORY, memory)]);
        let places = places.iter().map(|place| (place.address, place.follows_call)).collect();
        let with = self.begin(Lane::Quick, &memory)?;
        self.ask(with, &ReadRequest::LookAhead { places }, &memory, |reply, _| reply.rules(count))
    }

    /// Reads what is new in the process's perf map and its jitdump file, given by `O_PATH`, and names
    /// `addresses`. Without the map, it answers from what is kept.
    pub fn generated(
        &self,
        process: u64,
        files: [Option<BorrowedFd>; 2],
        addresses: &[u64],
    ) -> Result<Generated, ReadError> {
        let (count, has_files) = (addresses.len(), files.map(|it| it.is_some()));
        if has_files.contains(&true) {
            lock(&self.processes).living.insert(process);
        } else if !lock(&self.processes).living.contains(&process) {
            return Ok(Generated { names: vec![None; count], took: Duration::ZERO });
        }
        let places = [Opening::TEXT, Opening::JITDUMP].into_iter().zip(files);
        let places = Vec::from_iter(places.filter_map(|(opening, place)| Some((opening, place?))));
        let with = self.begin(Lane::Processes, &places)?;
        let (forgotten, addresses) = (self.forgotten(&with), addresses.into());
        let request = ReadRequest::Generated { process, has_files, addresses, forgotten };
        let ((names, losses), took) =
            self.ask(with, &request, &places, |reply, _| reply.generated(count))?;
        for (total, more) in
            [(&self.evicted_entries, losses.entries), (&self.skipped_bytes, losses.bytes)]
        {
            total.update(Relaxed, Relaxed, |total| total.saturating_add(more));
        }
        Ok(Generated { names, took })
    }

    /// Names positions in functions, each of which is a whole ring record of the kind `CODE`.
    pub fn functions(&self, records: &[(&[u8], &[u32])]) -> Result<Vec<FunctionFrames>, ReadError> {
        let request = ReadRequest::Functions {
            records: records
                .iter()
                .map(|(record, positions)| (*record, positions.to_vec()))
                .collect(),
        };
        let parse = |reply: &mut ReplyParser, _| {
            records.iter().map(|(_, positions)| reply.function(positions.len())).collect()
        };
        Ok(self.ask(self.begin(Lane::Quick, &[])?, &request, &[], parse)?.0)
    }

    /// Lets go of what is kept of a process. It never blocks.
    pub fn forget_process(&self, process: u64) {
        let mut processes = lock(&self.processes);
        if processes.living.remove(&process) {
            processes.forgotten.push(process);
        }
    }

    /// Ends the readers that are idle, or too large. It never blocks, and is for about once a second.
    pub fn expire(&self) {
        let has_processes = !lock(&self.processes).living.is_empty();
        self.pool.expire(has_processes);
        self.stuck.expire();
        self.suspects.expire();
    }

    /// The bytes that all these processes hold, without those of files. It never blocks.
    pub fn memory(&self) -> u64 {
        self.pool.memory() + self.stuck.memory()
    }

    /// The CPU time that all readers and their openers have used.
    pub fn cpu_time(&self) -> Duration {
        Duration::from_nanos(self.pool.cpu_nanoseconds.load(std::sync::atomic::Ordering::Relaxed))
    }

    /// The totals of what has gone wrong, by the names of the counters.
    pub fn faults(&self) -> Vec<(&'static str, u64)> {
        vec![
            ("readers_lost", self.lost.load(Relaxed)),
            ("reads_timed_out", self.timed_out.load(Relaxed)),
            ("perf_map_entries_evicted", self.evicted_entries.load(Relaxed)),
            ("perf_map_bytes_skipped", self.skipped_bytes.load(Relaxed)),
        ]
    }

    /// The processes that the reader of `conversation` has yet to be told have ended.
    pub(crate) fn forgotten(&self, conversation: &Conversation) -> Vec<u64> {
        let take = || std::mem::take(&mut lock(&self.processes).forgotten);
        conversation.lease.keeps.then(take).unwrap_or_default()
    }

    fn asked<'a>(&self, file: &Input<'a>) -> AskedFile<'a> {
        let (path, roots) = (file.path.as_os_str().as_bytes(), file.roots.len() as u8);
        AskedFile { id: file.id, path, roots, has_debuginfod: self.debuginfod.is_some() }
    }

    /// For a request that may need debug files, and those of so many split `units`.
    fn lookups<'a>(&'a self, roots: &'a [Locator], units: usize) -> Lookups<'a> {
        Lookups {
            roots,
            debuginfod: self.debuginfod.as_deref(),
            paths: PATHS + PATHS_PER_ADDRESS * units,
            downloads: DOWNLOADS,
            ..Lookups::default()
        }
    }

    fn ask_of_file<'a, T>(
        &'a self,
        lane: Lane,
        file: &Input,
        lookups: Lookups<'a>,
        request: &ReadRequest,
        parse: impl FnOnce(&mut ReplyParser, Vec<Vec<u8>>) -> Option<T>,
    ) -> Result<T, ReadError> {
        let places = [(Opening::ELF, file.place)];
        let with = Conversation { lookups, ..self.begin(lane, &places)? };
        Ok(self.ask(with, request, &places, parse)?.0)
    }

    pub(crate) fn begin(
        &self,
        lane: Lane,
        places: &[(Opening, BorrowedFd)],
    ) -> Result<Conversation<'_>, ReadError> {
        let unreadable = |why: String| ReadError::Refused(Reason::UnreadableFile, why);
        let files = places.iter().map(|(opening, place)| FileIdentity::of(*opening, *place));
        let files =
            files.collect::<io::Result<Vec<_>>>().map_err(|it| unreadable(it.to_string()))?;
        let (subject, used) =
            (files.first().copied(), Vec::from_iter(files.iter().map(|it| it.backend)));
        if self.stuck.refuses(&used) {
            return Err(unreadable("its file system has stopped answering".into()));
        }
        let is_suspect = subject.is_some_and(|file| self.suspects.contains(&file));
        let Some(lease) = self.pool.lease(if is_suspect { Lane::Suspect } else { lane }) else {
            self.lost.fetch_add(1, Relaxed);
            return Err(ReadError::Lost);
        };
        let (stuck, limit) = (&self.stuck, self.limits.reply_limit());
        Ok(Conversation { lease, stuck, subject, used, lookups: Lookups::default(), limit })
    }

    pub(crate) fn ask<T>(
        &self,
        with: Conversation,
        request: &ReadRequest,
        places: &[(Opening, BorrowedFd)],
        parse: impl FnOnce(&mut ReplyParser, Vec<Vec<u8>>) -> Option<T>,
    ) -> Result<(T, Duration), ReadError> {
        let subject = with.subject;
        let held =
            with.hold(request, places, |reply, shards| reply.outcome(|it| parse(it, shards)));
        let (answer, took) = held.map_err(|error| {
            self.lost.fetch_add(1, Relaxed);
            self.timed_out.fetch_add((error.kind() == io::ErrorKind::TimedOut).into(), Relaxed);
            subject.into_iter().for_each(|file| self.suspects.add(file));
            tracing::debug!("a reader is lost: {error}");
            ReadError::Lost
        })?;
        Ok((answer?, took))
    }
}

fn plain(addresses: &[FileAddress]) -> Vec<u64> {
    addresses.iter().map(|address| address.0).collect()
}
