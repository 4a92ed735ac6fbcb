//! Answers the resolver's requests. Each reads another process or a file, and so may take any time.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    os::fd::AsFd,
    path::Path,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use cairn_profile::Reason;
use cairn_reader::{Input, Locator, Named, ReadError, Readers};
use cairn_resolve::{
    Accounts, FileId, FileLocation, FunctionRecord, ObjectFile, ProcessLocation, Reply, Request,
    Time, fingerprint,
};
use cairn_unwind_tables::limits;

use super::{budget::Budget, settings::Settings};
use crate::{
    clock::thread_time,
    kernel_symbols::KernelSymbols,
    lock,
    process::{Engines, FileSearch, Files, PerfMaps, Roots, memory, read_snapshot},
    sampler::whole_record,
};

/// What the workers share.
pub(super) struct Answerer {
    files: Files,
    roots: Roots,
    perf_maps: PerfMaps,
    engines: Engines,
    pub readers: Arc<Readers>,
    kernel_symbols: Mutex<KernelSymbols>,
    /// Their bytes. Reading them holds their lock for long.
    kernel_bytes: AtomicU64,
    budget: Budget,
}

impl Answerer {
    pub fn new(settings: &Settings, budget: Budget) -> io::Result<Self> {
        let readers =
            Readers::new(settings.reader.clone(), budget.readers(), settings.debuginfod.clone());
        let readers = Arc::new(readers);
        Ok(Self {
            files: Files::new(budget.files, readers.clone()),
            roots: Roots::new()?,
            perf_maps: PerfMaps::new(settings.names_jit_code_late, readers.clone()),
            engines: Engines::new(readers.clone()),
            readers,
            kernel_symbols: Mutex::default(),
            kernel_bytes: AtomicU64::default(),
            budget,
        })
    }

    /// The memory to set aside while `request` is answered.
    pub fn room_for(&self, request: &Request) -> u64 {
        match request {
            Request::Table(location, _) => self.room_for_table(&location.file).0,
            Request::Rows(..) => self.budget.cfi,
            Request::Names(..) => self.budget.readers().names / 5 * 3,
            _ => 0,
        }
    }

    /// The reply to a request that was made at `asked`, if it takes no reading.
    pub fn answer_at_once(
        &self,
        request: &Request,
        process: &ProcessLocation,
        asked: Time,
    ) -> Option<Reply> {
        match request {
            // Most new addresses are in the kernel proper.
            Request::KernelNames(addresses) => {
                let mut symbols = self.kernel_symbols.try_lock().ok()?;
                let named = addresses.iter().map(|it| Some((symbols.name_from_memory(*it)?, true)));
                named.collect::<Option<_>>().map(Reply::KernelNames)
            }
            Request::Open(reports) => {
                let (id, root) = self.roots.held(process.sampled_root?)?;
                let search = FileSearch { process, root: Some(&root) };
                let contents = reports.iter().map(|it| self.files.open_at_once(&search, it, asked));
                Some(Reply::Opened(contents.collect::<Option<_>>()?, Some(id)))
            }
            Request::DebugData(_, files) if files.is_empty() => Some(Reply::DebugData(Vec::new())),
            _ => None,
        }
    }

    pub fn answer(&self, request: &Request, process: &ProcessLocation) -> Option<Reply> {
        let (pid, readers) = (process.lineage[0], &self.readers);
        match request {
            Request::Mappings => read_snapshot(pid).ok().map(Reply::Mappings),
            Request::Open(reports) => {
                let held = process
                    .root
                    .as_ref()
                    .filter(|held| process.sampled_root.is_none_or(|id| id == ***held));
                let root = self
                    .roots
                    .get(process.sampled_root, &process.lineage)
                    .or_else(|| self.roots.held(**held?));
                let search = FileSearch { process, root: root.as_ref().map(|(_, root)| &**root) };
                let contents =
                    reports.iter().map(|report| self.files.open(&search, report)).collect();
                Some(Reply::Opened(contents, root.map(|(id, _)| id)))
            }
            Request::Code(places) => {
                let (rules, took) = readers.look_ahead(memory(pid)?.as_fd(), &list(places)).ok()?;
                let shapes = self.engines.ask(process, |engine| engine.shapes(&list(places)));
                let (shapes, more) = shapes.unwrap_or_default();
                Some(Reply::Code(rules, shapes, took + more))
            }
            Request::Engine => self.engines.ask(process, |it| it.layout()).map(Reply::Engine),
            Request::Notes(views) => {
                let (notes, took) = self.engines.ask(process, |it| it.notes(&list(views)))?;
                Some(Reply::Notes(notes, took))
            }
            Request::NotedFrames(notes) => {
                let symbols =
                    |at| self.searching(process, |search| self.engines.symbols(search, at));
                let (frames, took) =
                    self.engines.ask(process, |it| it.frames(&list(notes), &symbols))?;
                Some(Reply::NotedFrames(frames, took))
            }
            Request::Table(location, _) => {
                self.read(location, process, "stacks will end at", |file| {
                    let table = readers.table(file, self.room_for_table(&location.file).1)?;
                    let fingerprint = fingerprint(&table);
                    Ok(Reply::Table(table, fingerprint))
                })
            }
            Request::Rows(location, addresses) => {
                self.read(location, process, "stacks will end at", |file| {
                    readers.rows(file, &list(addresses)).map(Reply::Rows)
                })
            }
            Request::Names(location, addresses, searches) => {
                self.read(location, process, "frames will have no names in", |file| {
                    let named =
                        readers.names(file, &location.file.module, &list(addresses), *searches)?;
                    let Named { frames, lacks_debug_data, supersedes, missed } = named;
                    Ok(Reply::Names { frames, lacks_debug_data, supersedes, missed })
                })
            }
            Request::DebugData(_, files) => self.with_debug_roots(process, |_, roots| {
                let found = files.iter().filter(|(_, places)| readers.has_appeared(roots, places));
                Some(Reply::DebugData(found.map(|(file, _)| *file).collect()))
            }),
            Request::KernelNames(addresses) => {
                let mut symbols = lock(&self.kernel_symbols);
                let frames = symbols.name(&list(addresses)).into_iter();
                self.kernel_bytes.store(symbols.memory() as u64, Relaxed);
                Some(Reply::KernelNames(
                    frames.zip(addresses.iter().map(|it| symbols.is_permanent(*it))).collect(),
                ))
            }
            Request::Generated(addresses, jitdump) => {
                let began = thread_time();
                let (names, took) = self.searching(process, |search| {
                    self.perf_maps.name(search, jitdump.as_ref(), &list(addresses))
                });
                Some(Reply::Generated(names, took + (thread_time() - began)))
            }
            Request::Functions(places) => self.name_functions(places),
            Request::User(user) => {
                Some(Reply::User(nix::unistd::User::from_uid((*user).into()).ok()??.name))
            }
        }
    }

    /// Lets go of what the resolver no longer has, and of the files that are not being `sampled`.
    pub fn expire(&self, sampled: &[FileId], now: Time) {
        self.files.expire(sampled, now);
        self.perf_maps.expire(now);
        self.engines.expire(now);
        self.roots.expire();
        self.readers.expire();
    }

    pub fn accounts(&self) -> Accounts {
        let memory = vec![
            ("files", self.files.memory()),
            ("names", self.kernel_bytes.load(Relaxed)),
            ("readers", self.readers.memory()),
        ];
        Accounts {
            faults: self.readers.faults().into_iter().chain(self.files.faults()).collect(),
            memory,
            ..Accounts::default()
        }
    }

    /// The memory to set aside for building a table, and the most CFI that fits in it.
    fn room_for_table(&self, file: &ObjectFile) -> (u64, u64) {
        let segments = file.headers.segments.iter().filter(|it| it.executable);
        let code = segments.fold(0, |code: u64, it| code.saturating_add(it.file_size));
        // The headers do not tell of code without CFI, or of a debug file's.
        let unforeseen = 4 * code.min(limits::INFERRED_BYTES) + self.budget.work / 4;
        let (cfi, hints) = (file.headers.cfi_bytes.min(self.budget.work), code / 64);
        let memory = (3 * cfi + hints + unforeseen).min(self.budget.work);
        (memory, memory.saturating_sub(hints) / 2)
    }

    fn searching<T>(&self, process: &ProcessLocation, run: impl FnOnce(&FileSearch) -> T) -> T {
        let held = process.root.as_ref().and_then(|id| self.roots.held(**id));
        let root = held.or_else(|| self.roots.get(None, &process.lineage));
        run(&FileSearch { process, root: root.as_ref().map(|(_, root)| &**root) })
    }

    /// Debug files are looked for in the process's root, and then in the daemon's debug directory.
    /// The process chooses its file's path and links, so they lead nowhere else outside its root.
    fn with_debug_roots<T>(
        &self,
        process: &ProcessLocation,
        run: impl FnOnce(&FileSearch, &[Locator]) -> T,
    ) -> T {
        self.searching(process, |search| {
            let in_theirs =
                |path: &Path| search.root.ok_or(io::ErrorKind::NotFound)?.locate_file(path);
            run(search, &[&in_theirs, &|path| self.roots.locate_debug_file(path)])
        })
    }

    fn read(
        &self,
        location: &FileLocation,
        process: &ProcessLocation,
        otherwise: &str,
        read: impl FnOnce(&Input) -> Result<Reply, ReadError>,
    ) -> Option<Reply> {
        let result = self.with_debug_roots(process, |search, roots| {
            self.files.read(search, location, |input| read(&Input { roots, ..input }))
        })?;
        Some(result.unwrap_or_else(|error| {
            tracing::warn!("{otherwise} {:?}: {error}", location.file.path);
            Reply::Refused(match error {
                ReadError::Refused(reason, _) => reason,
                ReadError::NotElf | ReadError::Lost => Reason::UnreadableFile,
            })
        }))
    }

    fn name_functions(&self, places: &BTreeMap<(u64, u32), Arc<FunctionRecord>>) -> Option<Reply> {
        let places = Vec::from_iter(places);
        let functions = Vec::from_iter(places.chunk_by(|(a, _), (b, _)| a.0 == b.0).map(|same| {
            (
                whole_record(same[0].1),
                Vec::from_iter(same.iter().map(|((_, position), _)| *position)),
            )
        }));
        let asked = Vec::from_iter(functions.iter().map(|(record, at)| (&record[..], &at[..])));
        Some(Reply::Functions(self.readers.functions(&asked).ok()?.concat()))
    }
}

fn list<T: Copy>(items: &BTreeSet<T>) -> Vec<T> {
    items.iter().copied().collect()
}
